"""A seeded world: its scene and the camera's journey, before any rendering; and the names of its clips."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.sinav.light import SCALES, Light, daylight
from precnet_keras.data_utils.sinav.rooms import draw_room
from precnet_keras.data_utils.sinav.route import Journey, draw_journey, draw_road, draw_speed
from precnet_keras.data_utils.sinav.scenery import draw_scenery
from precnet_keras.data_utils.sinav.settings import Settings, require, require_whole
from precnet_keras.data_utils.sinav.solids import check_solids, rotation
from precnet_keras.data_utils.sinav.streets import draw_street
from precnet_keras.data_utils.sinav.terrain import LANE, Terrain, draw_terrain
from precnet_keras.data_utils.sinav.vehicles import draw_traffic

SPLITS = ("train", "test")
_NEW_STEERING = 0.3  # its chance at each frame
_NAME = re.compile(rf"seed(\d+)-({'|'.join(SPLITS)})-world(\d+)-({'|'.join(SCALES)})(\d+)")


@dataclass(frozen=True, eq=False)
class World:
    """A scene and a journey through it. The ground is z = 0, z is up, and lengths are metres.

    Attributes:
        solids: The pieces of all its objects; see `make_solids`.
        bodies: (steps, bodies, 3): x, y and heading of the still world (body 0) and of each moving vehicle.
        light: Its own daylight, which the two scales start from.
    """

    split: str
    number: int
    seed: int
    settings: Settings
    terrain: Terrain
    journey: Journey
    solids: np.ndarray
    bodies: np.ndarray
    light: Light

    def __post_init__(self) -> None:
        # The compiled ray caster checks no bounds, so a world that was put together by hand is checked here.
        steps = (len(self.journey.poses), len(self.bodies))
        require(
            set(steps) == {self.settings.frames + 1}, "The journey", "one step longer than the clip", steps
        )
        check_solids(self.solids, bodies=self.bodies.shape[1])

    @property
    def name(self) -> str:
        return f"seed{self.seed}-{self.split}-world{self.number:04d}"

    def name_at(self, scale: str, level: int) -> str:
        """The name of its clip at one level of a light scale."""
        return str(ClipName(self.seed, self.split, self.number, scale, level))


class ClipName(NamedTuple):
    """Which world a clip shows and under what light, as in `seed0-test-world0007-shadows03`."""

    seed: int
    split: str
    world: int
    scale: str
    level: int

    @classmethod
    def parse(cls, name: str) -> "ClipName":
        """Read a name as `str` writes it."""
        if not (found := _NAME.fullmatch(name)):
            raise InputError(f"{name!r} is not a simulated recording. Make a set with precnet simulate.")
        return cls(int(found[1]), found[2], int(found[3]), found[4], int(found[5]))

    def __str__(self) -> str:
        return f"seed{self.seed}-{self.split}-world{self.world:04d}-{self.scale}{self.level:02d}"


def require_source(split: str, seed: int) -> None:
    """Refuse a split or a seed that names no worlds."""
    require(split in SPLITS, "The split", " or ".join(SPLITS), split)
    require_whole("seed", seed, 0, 2**64 - 1)


def make_world(
    number: int = 0, settings: Settings | None = None, *, split: str = "train", seed: int = 0
) -> World:
    """World `number` of a split. Every (seed, split, number) has a random stream to itself."""
    require_whole("number", number, 0, 2**32 - 1)
    require_source(split, seed)
    world = _unsteered(number, settings or Settings(), split, seed)
    if not world.settings.steering:
        return world
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(SPLITS.index(split), number, 1)))
    rates = rng.uniform(-1, 1, world.settings.frames) * world.settings.steering
    return steered(world, rates[np.cumsum(rng.random(len(rates)) < _NEW_STEERING) % len(rates)])


def steered(world: World, rates: ArrayLike) -> World:
    """The same world, with the camera turning further left on its way to each frame, in degrees a second."""
    require(np.shape(rates) == (world.settings.frames,), "The steering", "a number for each frame", rates)
    turn = np.radians(np.cumsum(np.append(0, rates))) / world.settings.fps
    poses = world.journey.poses.copy()
    poses[:, :3, :3] = rotation(2, turn) @ poses[:, :3, :3]
    return replace(world, journey=replace(world.journey, poses=poses, yaw=world.journey.yaw + turn))


def _unsteered(number: int, settings: Settings, split: str, seed: int) -> World:
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(SPLITS.index(split), number)))
    light = daylight(rng)
    if settings.streets or settings.rooms:
        draw = draw_room if settings.rooms else draw_street
        return World(split, number, seed, settings, *draw(rng, settings), light)

    side = rng.choice([-1, -1, -1, 1])  # mostly, traffic keeps to the right
    layout = rng.choice(["road", "track", "open"], p=[0.6, 0.15, 0.25])
    if layout == "open":
        lanes = {float(way * side * rng.uniform(6, 12)): way for way in (1, -1)}
        own_lane, weave, half_width, town = 0.0, 2.0, 0.0, 0.0
    else:
        each_way = 2 if layout == "road" and rng.random() < 0.25 else 1
        lanes = {float(way * side * LANE * (lane + 0.5)): way for lane in range(each_way) for way in (1, -1)}
        own_lane, weave = side * LANE * (rng.integers(each_way) + 0.5), 0.5
        half_width, town = LANE * each_way + 0.3, rng.uniform(0, 1 if layout == "road" else 0.2)

    speed = draw_speed(rng, settings)
    road = draw_road(rng, settings, speed)
    journey = draw_journey(rng, settings, road, speed, own_lane, weave)
    terrain = draw_terrain(rng, road, half_width, paved=layout == "road")
    traffic, bodies = draw_traffic(rng, road, journey, settings.times, lanes)
    scenery = draw_scenery(rng, road, journey, list(lanes), half_width, town)
    solids = np.concatenate([scenery, traffic], dtype=scenery.dtype)
    return World(split, number, seed, settings, terrain, journey, solids, bodies, light)
