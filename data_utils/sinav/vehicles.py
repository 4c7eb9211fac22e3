"""Cars and vans, and the traffic that they make."""

import numpy as np

from precnet_keras.data_utils.sinav.palette import GLASS, PAINT, pick
from precnet_keras.data_utils.sinav.route import CLEARANCE, TRAFFIC_SPEED, Journey, Road
from precnet_keras.data_utils.sinav.solids import (
    Label,
    Shape,
    assemble,
    half_extents,
    make_solids,
    rotation,
    vectors,
)
from precnet_keras.data_utils.sinav.textures import Pattern

_WHEEL = 0.34
_SILL = 0.26
# Lamps and number plates: the end (+1 is the front), the place across, and the colour.
_FITTINGS = np.array(
    [
        (1, 0.68, 0.85, 0.85, 0.75),
        (1, -0.68, 0.85, 0.85, 0.75),
        (1, 0, 0.02, 0.02, 0.02),
        (-1, 0.68, 0.55, 0.02, 0.01),
        (-1, -0.68, 0.55, 0.02, 0.01),
        (-1, 0, 0.75, 0.75, 0.7),
    ]
)


def _boxes(centre: np.ndarray, half: np.ndarray, colour: np.ndarray, taper: tuple = (0, 0)) -> np.ndarray:
    return make_solids(
        Shape.BOX, Label.VEHICLE, centre, half, colour, tint=colour * 0.75, pattern=Pattern.PAINT, taper=taper
    )


def vehicles(rng: np.random.Generator, count: int) -> np.ndarray:
    """`count` vehicles at the origin, facing along x: solids (count, pieces)."""
    van = rng.random((count, 1)) < 0.25
    long = rng.uniform(1.9, 2.35, (count, 1)) + 0.35 * van
    wide = rng.uniform(0.83, 0.93, (count, 1)) + 0.08 * van
    waist = rng.uniform(0.86, 1.02, (count, 1)) + 0.4 * van
    top = waist + rng.uniform(0.46, 0.58, (count, 1)) + 0.2 * van
    cabin = long * np.where(van, 0.84, rng.uniform(0.62, 0.74, (count, 1)))
    back, rise = -0.12 * long, (top - waist) / 2
    paint, glass = pick(rng, PAINT, count)[:, None], pick(rng, GLASS, count)[:, None]

    flank = (waist - _SILL) / 2
    body = _boxes(vectors(0, 0, _SILL + flank), vectors(long, wide, flank), paint, (0.04, 0.06))
    bumpers = _boxes(vectors(0 * long, 0, _SILL + 0.07), vectors(long + 0.06, wide + 0.01, 0.1), paint * 0.2)
    windows = _boxes(vectors(back, 0, waist + rise), vectors(cabin, wide * 0.92, rise), glass, (0.34, 0.16))
    pillar = _boxes(vectors(back, 0, waist + rise), vectors(0.07, wide * 0.935, rise), paint, (0, 0.16))
    roof = _boxes(vectors(back, 0, top + 0.01), vectors(cabin * 0.68, wide * 0.8, 0.04), paint, (0.06, 0.06))
    centre = vectors(_FITTINGS[:, 0] * long * 0.975, _FITTINGS[:, 1] * wide, waist - 0.22)
    fittings = _boxes(centre, np.array([0.05, 0.19, 0.075]), _FITTINGS[:, 2:])

    # Each axle is one long cylinder for the tyres, with a thinner and longer one for the hubs.
    radius = _WHEEL * np.array([1, 1, 0.55, 0.55])
    wheels = make_solids(
        Shape.CYLINDER,
        Label.VEHICLE,
        vectors(long * (0.62, -0.62, 0.62, -0.62), 0, _WHEEL),
        vectors(radius, radius, wide + np.array([0.03, 0.03, 0.04, 0.04])),
        np.array([[0.015], [0.015], [0.35], [0.35]]),
        axes=rotation(0, np.pi / 2),
    )
    return assemble(body, bumpers, windows, pillar, roof, fittings, wheels)


def draw_traffic(
    rng: np.random.Generator, road: Road, journey: Journey, times: np.ndarray, lanes: dict[float, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Fill the lanes with vehicles, none of which ever meets the agent.

    Args:
        lanes: Each lane's offset from the centre line, and its direction: 1 with the agent, -1 against it.

    Returns:
        Their solids, each in the frame of its own body; and the x, y and heading of every body at every
        step, (steps, bodies, 3). Body 0 is the still world.
    """
    driven = journey.speed.mean() * times[-1]
    lane_tracks = []
    for offset, direction in lanes.items():
        # One speed for a whole lane, so that its vehicles keep their distance from one another.
        pace = max(journey.speed.mean() + rng.uniform(-2, 3), 2)
        velocity = pace if direction > 0 else -rng.uniform(4, TRAFFIC_SPEED)
        gained = driven - velocity * times[-1]
        slots = np.arange(min(gained, 0) - 60, max(gained, 0) + 160, 13)
        slots = slots[rng.random(len(slots)) < rng.uniform(0.15, 0.45)]
        track = road.follow(offset, slots + rng.uniform(-2.5, 2.5, len(slots)) + velocity * times[:, None])
        track[..., 2] += np.pi if direction < 0 else 0.0
        lane_tracks.append(track)
    tracks = np.concatenate(lane_tracks, axis=1)
    return clear_of_agent(vehicles(rng, tracks.shape[1]), tracks, journey)


def clear_of_agent(fleet: np.ndarray, tracks: np.ndarray, journey: Journey) -> tuple[np.ndarray, np.ndarray]:
    """The solids and bodies of the vehicles whose tracks, (steps, vehicles, 3), never meet the agent."""
    # The agent as each vehicle sees it. A whole step is tested, since a fast one could jump a vehicle.
    to_agent = (journey.track[:, None, :2] - tracks[..., :2]) @ (1, 1j) * np.exp(-1j * tracks[..., 2])
    seen = np.stack([to_agent.real, to_agent.imag], axis=-1)
    bounds = (np.abs(fleet["centre"]) + half_extents(fleet)).max(axis=1)[:, :2] + (4 * CLEARANCE, CLEARANCE)
    meets = (np.minimum(seen[1:], seen[:-1]) < bounds) & (np.maximum(seen[1:], seen[:-1]) > -bounds)
    clear = ~meets.all(axis=-1).any(axis=0)

    fleet = fleet[clear]
    fleet["body"] = np.arange(1, len(fleet) + 1)[:, None]
    return fleet.ravel(), np.concatenate([np.zeros((len(tracks), 1, 3)), tracks[:, clear]], axis=1)
