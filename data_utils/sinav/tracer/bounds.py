"""Place the solids at one moment, and bound them as the camera, the sun and the sky see them."""

import math

import numpy as np

from precnet_keras.data_utils.sinav.tracer.grid import spread, to_tiles
from precnet_keras.data_utils.sinav.tracer.intersect import BALL
from precnet_keras.data_utils.sinav.tracer.jit import inline, kernel
from precnet_keras.data_utils.sinav.tracer.vector import (
    Record,
    Vector,
    along,
    dot,
    scaled,
    times,
    turned,
    vector,
)

PLACED = np.dtype(
    [
        ("shape", "i8"),
        ("taper", "f8", 2),
        ("near", "f8"),  # no part of it has less depth
        ("sunward", "f8"),  # no part of it is further towards the sun
        ("centre", "f8", 3),  # from the camera, along the world's axes
        ("to_own", "f8", (3, 3)),  # from the world's axes to its own space
        ("eye", "f8", 3),  # the camera, in its own space
        ("gloom", "f8"),  # how much of the sky it hides from the ground below it
    ],
    align=True,
)
GLOOM_REACH = 0.9  # metres beyond a solid over which the ground is darkened
_NEAREST = 1e-3
Axes = tuple[Vector, Vector, Vector]


@inline
def _extent(direction: Vector, axes: Axes, round_: bool) -> float:
    a, b, c = dot(direction, axes[0]), dot(direction, axes[1]), dot(direction, axes[2])
    return math.sqrt(a * a + b * b + c * c) if round_ else abs(a) + abs(b) + abs(c)


@inline
def _corner(centre: Vector, axes: Axes, bits: int) -> Vector:
    point = along(centre, axes[0], (bits & 1) * 2.0 - 1)
    return along(along(point, axes[1], (bits & 2) - 1.0), axes[2], (bits & 4) / 2 - 1)


@inline
def _on_screen(centre: Vector, axes: Axes, side: int, round_: bool) -> tuple[float, float]:
    """The range of pixels covered along one side of the screen. Arguments are (x z, y z, z)."""
    across, deep = (axes[0][side], axes[1][side], axes[2][side]), (axes[0][2], axes[1][2], axes[2][2])
    if round_:  # the two planes through the camera that touch the ellipsoid
        a, b = centre[2] ** 2 - dot(deep, deep), centre[side] * centre[2] - dot(across, deep)
        root = math.sqrt(max(b * b - a * (centre[side] ** 2 - dot(across, across)), 0.0))
        return (b - root) / a, (b + root) / a
    low, high = math.inf, -math.inf
    for bits in range(8):
        point = _corner(centre, axes, bits)
        if point[2] >= _NEAREST:
            low, high = min(low, point[side] / point[2]), max(high, point[side] / point[2])
            continue
        for axis in range(3):  # a corner behind the camera counts where its edges come into view
            other = _corner(centre, axes, bits ^ (1 << axis))
            if other[2] >= _NEAREST:
                share = (_NEAREST - point[2]) / (other[2] - point[2])
                pixel = (point[side] + share * (other[side] - point[side])) / _NEAREST
                low, high = min(low, pixel), max(high, pixel)
    return low, high


@inline
def _half_axis(solid: Record, axis: int, cos: float, sin: float) -> Vector:
    direction = solid.axes[0, axis], solid.axes[1, axis], solid.axes[2, axis]
    return scaled(turned(direction, cos, sin), solid.half[axis])


@kernel
def place(
    solids: np.ndarray,
    bodies: np.ndarray,
    eye: Vector,
    to_screen: np.ndarray,
    to_sun: np.ndarray,
    placed: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """Fill `placed`, and `boxes` (3, solids, 4) with the bounds seen from camera, sun and above."""
    for index in range(len(solids)):
        solid, out = solids[index], placed[index]
        cos, sin = math.cos(bodies[solid.body, 2]), math.sin(bodies[solid.body, 2])
        shift = bodies[solid.body, 0] - eye[0], bodies[solid.body, 1] - eye[1], -eye[2]
        centre = along(turned(vector(solid.centre), cos, sin), shift, 1.0)
        axes = _half_axis(solid, 0, cos, sin), _half_axis(solid, 1, cos, sin), _half_axis(solid, 2, cos, sin)
        round_ = solid.shape >= BALL

        out.shape, out.taper[0], out.taper[1] = solid.shape, solid.taper[0], solid.taper[1]
        for axis in range(3):
            row = scaled(axes[axis], 1 / solid.half[axis] ** 2)
            out.to_own[axis, 0], out.to_own[axis, 1], out.to_own[axis, 2] = row
            out.centre[axis], out.eye[axis] = centre[axis], -dot(row, centre)
        forward, sun = vector(to_screen[2]), vector(to_sun[2])
        depth = _extent(forward, axes, round_)
        out.near = dot(forward, centre) - depth
        out.sunward = dot(sun, centre) + _extent(sun, axes, round_)

        # Only upright or rounded things of some bulk darken the ground, and less the higher they hang.
        gap = centre[2] + eye[2] - _extent((0.0, 0.0, 1.0), axes, round_)
        bulk = min(solid.half[0], solid.half[1], 1.0)
        counts = bulk > 0.3 and (round_ or solid.axes[2, 2] > 0.99)
        out.gloom = 0.6 * bulk * max(1 - max(gap, 0.0) / 1.5, 0.0) if counts else 0.0

        seen = times(to_screen, axes[0]), times(to_screen, axes[1]), times(to_screen, axes[2])
        for side in range(2):
            low, high = math.inf, -math.inf
            if out.near + 2 * depth > 0:
                low, high = _on_screen(times(to_screen, centre), seen, side, round_ and out.near > _NEAREST)
            boxes[0, index, 2 * side], boxes[0, index, 2 * side + 1] = to_tiles(low), to_tiles(high)
            for grid in range(1, 3):
                direction = vector(to_sun[side]) if grid == 1 else (1.0 - side, 1.0 * side, 0.0)
                reach = _extent(direction, axes, round_) + 1.5 * GLOOM_REACH * (grid - 1)
                boxes[grid, index, 2 * side] = spread(dot(direction, centre) - reach)
                boxes[grid, index, 2 * side + 1] = spread(dot(direction, centre) + reach)
