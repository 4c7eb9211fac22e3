"""A world at one moment, ready for rays. Points are measured from the camera, along the world's axes."""

import math
from typing import NamedTuple

import numpy as np

from precnet_keras.data_utils.sinav.light import Light
from precnet_keras.data_utils.sinav.solids import rotation
from precnet_keras.data_utils.sinav.tracer.bounds import PLACED, place
from precnet_keras.data_utils.sinav.tracer.grid import SPREAD_CELLS, TILE, Grid, make_grid
from precnet_keras.data_utils.sinav.tracer.vector import Vector
from precnet_keras.data_utils.sinav.world import World

DRAW_DISTANCE = 500.0


class View(NamedTuple):
    eye: Vector
    to_ray: np.ndarray  # from (x, y, 1) on the screen to a ray whose parameter is the depth
    to_screen: np.ndarray
    bodies: np.ndarray
    solids: np.ndarray
    placed: np.ndarray
    screen: Grid


class Lamps(NamedTuple):
    to_sun: np.ndarray  # rows: two directions across the sun's rays, and the one towards it
    sun: Grid
    overhead: Grid
    heading: Vector
    headlight_range: float


class Moment:
    """The solids of a world at one of its `Settings.times`, as the camera sees them."""

    def __init__(self, world: World, step: int, light: Light) -> None:
        pose, (height, width) = world.journey.poses[step], world.settings.size
        eye = (float(pose[0, 3]), float(pose[1, 3]), float(pose[2, 3]))
        to_screen = world.settings.intrinsics @ pose[:3, :3].T
        to_ray = pose[:3, :3] @ np.linalg.inv(world.settings.intrinsics)
        turn = rotation(2, math.radians(light.azimuth)) @ rotation(1, math.radians(90 - light.elevation))
        self._to_sun = np.ascontiguousarray(turn.T)
        self._heading = float(world.journey.track[step, 2])
        self._headlight_range = float(light.headlight_range)

        placed, self._boxes = np.empty(len(world.solids), PLACED), np.empty((3, len(world.solids), 4))
        place(world.solids, world.bodies[step], eye, to_screen, self._to_sun, placed, self._boxes)
        self._drawn = np.flatnonzero(np.abs(placed["near"]) < DRAW_DISTANCE)
        in_front = self._drawn[np.argsort(placed["near"][self._drawn], kind="stable")]
        screen = make_grid(self._boxes[0], height // TILE + 1, width // TILE + 1, in_front)
        self.view = View(eye, to_ray, to_screen, world.bodies[step], world.solids, placed, screen)

    def lamps(self) -> Lamps:
        """What shading needs beyond the view."""
        low = self._drawn[self.view.placed["gloom"][self._drawn] > 0]
        return Lamps(
            self._to_sun,
            make_grid(self._boxes[1], SPREAD_CELLS, SPREAD_CELLS, self._drawn),
            make_grid(self._boxes[2], SPREAD_CELLS, SPREAD_CELLS, low),
            (math.cos(self._heading), math.sin(self._heading), 0.0),
            self._headlight_range,
        )
