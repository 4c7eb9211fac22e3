"""A furnished room, and a camera that is carried through it by hand."""

import numpy as np

from precnet_keras.data_utils.sinav.palette import PAINT, ROOFS, STONE, WALLS, pick
from precnet_keras.data_utils.sinav.route import Journey, camera_poses, draw_road, sway
from precnet_keras.data_utils.sinav.settings import Settings
from precnet_keras.data_utils.sinav.solids import Label, Shape, half_extents, make_solids, rotation, vectors
from precnet_keras.data_utils.sinav.terrain import Terrain, draw_terrain
from precnet_keras.data_utils.sinav.textures import Pattern

_COLOURS = np.concatenate([PAINT, WALLS, WALLS, STONE, ROOFS])
_CLEARANCE = 0.45  # metres that everything keeps from the camera
_FASTEST = 1.2  # metres a second
_ON_THE_SPOT = 0.12  # the share of the journeys in which the camera only turns
_PLAIN = 0.55  # the share of the surfaces that have hardly any texture
_PLAINER = 3.5  # the most that their grain is enlarged, as a logarithm


def draw_room(
    rng: np.random.Generator, settings: Settings
) -> tuple[Terrain, Journey, np.ndarray, np.ndarray]:
    """The terrain, journey, solids and bodies of a `World`."""
    half = np.array([*rng.uniform(1.6, 4.5, 2), rng.uniform(1.25, 1.8)])
    journey = _hand_held(rng, settings, half)
    things = np.concatenate([_furniture(rng, half), _on_the_walls(rng, half)])
    gaps = np.abs(journey.poses[:, None, :3, 3] - things["centre"]) - half_extents(things)
    clear = np.linalg.norm(gaps.clip(min=0), axis=-1).min(axis=0) > _CLEARANCE
    terrain = draw_terrain(rng, draw_road(rng, settings, journey.speed), 0.0, paved=False)
    solids = np.concatenate([_shell(rng, half), things[clear]], dtype=things.dtype)
    return terrain, journey, solids, np.zeros((len(settings.times), 1, 3))


def _hand_held(rng: np.random.Generator, settings: Settings, half: np.ndarray) -> Journey:
    """It drifts any way at an uneven pace, looks about, and trembles."""
    times = settings.times

    def waves(shortest: float, longest: float, count: int = 3) -> np.ndarray:
        return np.stack([sway(rng, times, shortest, longest) for _ in range(count)], axis=-1)

    pace = 0.0 if rng.random() < _ON_THE_SPOT else np.exp(rng.uniform(np.log(0.04), np.log(_FASTEST)))
    reach = np.array([*(half[:2] - 0.9), 0.3]) * np.minimum(1, 3 * pace)
    period = 2 * np.pi * reach[:2].mean() / max(pace, 1e-3) + 1
    places = reach * waves(0.7 * period, 1.5 * period) + (0.002 + 0.04 * pace) * waves(0.6, 2.0)
    places += [*(rng.uniform(-1, 1, 2) * (half[:2] - 0.9 - reach[:2])), rng.uniform(0.9, 1.7)]
    inwards = np.degrees(np.arctan2(-places[0, 1], -places[0, 0]))
    turns = np.radians(settings.pan * rng.uniform(0.2, 1.5) * np.array([1, 0.3, 0.15]) * waves(4, 10))
    turns += np.radians(rng.uniform(0.1, 1.5) * waves(0.4, 1.5))
    yaw, pitch, roll = (
        turns + np.radians([inwards + rng.normal(0, 50), rng.uniform(-8, 35), rng.normal(0, 3)])
    ).T
    speed = np.linalg.norm(np.gradient(places, times, axis=0), axis=1)
    return Journey(vectors(*places.T[:2], yaw), camera_poses(places, yaw, pitch, roll), speed, yaw)


def _things(
    rng: np.random.Generator,
    centre: np.ndarray,
    half: np.ndarray,
    shape: object = Shape.BOX,
    yaw: object = 0.0,
) -> np.ndarray:
    count = len(centre)
    plain, colour = rng.random(count) < _PLAIN, pick(rng, _COLOURS, count)
    shapes = np.broadcast_to(np.asarray(shape), count)
    made = make_solids(
        shapes,
        Label.CUBOID,
        centre,
        half,
        colour,
        tint=np.where(plain[:, None], colour, pick(rng, _COLOURS, count)),
        pattern=np.where(plain, Pattern.PAINT, rng.integers(Pattern.MOTTLE, Pattern.SOIL + 1, count)),
        repeat=np.exp(rng.uniform(-0.5, 1.6, count) + _PLAINER * plain * rng.random(count)),
        axes=rotation(2, np.broadcast_to(np.asarray(yaw), count)),
    )
    made["label"] = np.select(
        [shapes == Shape.BOX, shapes == Shape.CYLINDER], [Label.CUBOID, Label.CYLINDER], Label.SPHEROID
    )
    return made


def _shell(rng: np.random.Generator, half: np.ndarray) -> np.ndarray:
    """The floor and the walls; and a ceiling, unless the walls are tall and the light comes in from above."""
    lit = rng.random() < 0.6
    size, sides = half * (1, 1, 1 + lit), np.concatenate([-np.eye(3)[::-1], np.eye(3)])[: 6 - lit]
    thin = 0.02
    shell = _things(rng, sides * (size + thin) + (0, 0, size[2] + 1e-3), np.where(sides, thin, size + thin))
    shell["label"][0] = Label.GROUND
    return shell


def _furniture(rng: np.random.Generator, half: np.ndarray) -> np.ndarray:
    """Cupboards, and tables and chairs on legs, with small things on top."""
    count = int(half[0] * half[1] * rng.uniform(1, 3))
    top = vectors(*rng.uniform(0.2, 0.8, (2, count)) ** 1.2, rng.choice([0.22, 0.37, 0.37, 0.45, 0.9], count))
    place, legged = rng.uniform(-1, 1, (count, 2)) * half[:2], rng.random(count) < 0.5
    yaw = rng.uniform(0, np.pi, count) * (rng.random(count) < 0.4)
    thickness = np.where(legged, 0.02, top[:, 2])

    def on(owners: np.ndarray, offsets: np.ndarray, z: np.ndarray) -> np.ndarray:
        turned = np.einsum("nij,nj->ni", rotation(2, yaw[owners])[:, :2, :2], offsets * top[owners, :2])
        return vectors(*(place[owners] + turned).T, z)

    bodies = _things(
        rng, vectors(*place.T, 2 * top[:, 2] - thickness), vectors(*top.T[:2], thickness), yaw=yaw
    )
    owners = np.flatnonzero(legged).repeat(4)
    corners = np.resize([(0.9, 0.9), (0.9, -0.9), (-0.9, 0.9), (-0.9, -0.9)], (len(owners), 2))
    legs = _things(
        rng, on(owners, corners, top[owners, 2]), vectors(0.022, 0.022, top[owners, 2]), Shape.CYLINDER
    )
    owners = rng.integers(count, size=4 * count)
    small = rng.uniform(0.03, 0.16, (len(owners), 1)) * rng.uniform(0.3, 1.6, (len(owners), 3))
    centres = on(owners, rng.uniform(-0.8, 0.8, (len(owners), 2)), 2 * top[owners, 2] + small[:, 2])
    shapes = rng.choice([Shape.BOX, Shape.BOX, Shape.CYLINDER, Shape.BALL], len(owners))
    clutter = _things(rng, centres, small, shapes, rng.uniform(0, np.pi, len(owners)))
    return np.concatenate([bodies, legs, clutter], dtype=bodies.dtype)


def _on_the_walls(rng: np.random.Generator, half: np.ndarray) -> np.ndarray:
    """Pictures and doors, which are flat, and shelves and cabinets, which are not."""
    count = rng.integers(8, 30)
    across = np.eye(3)[rng.integers(2, size=count)]
    centre = np.where(across, rng.choice([-1, 1], (count, 1)), rng.uniform(-1, 1, (count, 3))) * half + (
        0,
        0,
        half[2],
    )
    depth = np.where(rng.random((count, 1)) < 0.6, 0.01, rng.uniform(0.1, 0.5, (count, 1)))
    return _things(rng, centre, np.where(across, depth, rng.uniform(0.08, 0.6, (count, 3))))
