"""The vehicles that move."""

import numpy as np

from precnet_keras.data_utils.sinav.route import CLEARANCE, TRAFFIC_SPEED, Journey, Road
from precnet_keras.data_utils.sinav.solids import half_extents
from precnet_keras.data_utils.sinav.vehicles import vehicles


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
