"""A pinhole camera that moves through a still world.

Its axes are x to the right, y down and z forward. A vector is a tuple of three tensors that broadcast. A
motion is (batch, 1, 1, 6): the camera's translation in metres and its rotation vector in radians, in the axes
of the frame before. So a point that is now at X was then at `rotated(X, rotation) + translation`.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from keras import ops

from precnet_keras.backend.current import BACKEND
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.resampling import stored

Vector: TypeAlias = tuple[Tensor, Tensor, Tensor]

HEIGHT = 1.65
"""Metres above the ground. Everything is computed for this height, and scaled to the true one at the end."""
WIDTH = 416
"""The width in pixels that the windows of the matching suit."""
LEAST_Z = 0.05
"""A point is projected as if it were at least this far ahead."""
SLACK = 0.01
"""Pixels around the frame that count as inside, so that rounding cannot put the outermost ones outside."""


def parts(vectors: Tensor) -> Vector:
    """The three channels of a map."""
    return vectors[..., 0:1], vectors[..., 1:2], vectors[..., 2:3]


def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def dot(a: Vector, b: Vector) -> Tensor:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def rotated(vector: Vector, rotation: Vector) -> Vector:
    """Rodrigues's formula, as a series that is exact to five digits up to 15 degrees."""
    squared, once = dot(rotation, rotation), cross(rotation, vector)
    twice = cross(rotation, once)
    x, y, z = (vector[i] + (1 - squared / 6) * once[i] + (0.5 - squared / 24) * twice[i] for i in range(3))
    return x, y, z


def inverted(motion: Tensor) -> Tensor:
    """The motion that leads back."""
    back = -motion[..., 3:]
    return ops.concatenate([*rotated(parts(-motion[..., :3]), parts(back)), back], axis=-1)


def composed(latest: Tensor, before: Tensor) -> Tensor:
    """One motion for two in a row. The rotation is right to second order."""
    turn, earlier_turn = latest[..., 3:], before[..., 3:]
    shift = ops.concatenate(rotated(parts(latest), parts(earlier_turn)), axis=-1) + before[..., :3]
    twist = 0.5 * ops.concatenate(cross(parts(earlier_turn), parts(turn)), axis=-1)
    return ops.concatenate([shift, turn + earlier_turn + twist], axis=-1)


def stretched(motion: Tensor, factor: Tensor) -> Tensor:
    """The same motion in a world that is so many times as large."""
    return ops.concatenate([factor * motion[..., :3], motion[..., 3:]], axis=-1)


def counted(count: Tensor) -> Tensor:
    """0, 1, 2 and so on, as floats."""
    return ops.cast(ops.arange(count, dtype="int32"), "float32")


def place_of_least(x: Tensor) -> Tensor:
    """The first place of the least value along the last axis, as a float. ONNX cannot hold `ops.argmin`."""
    least = x <= ops.min(x, axis=-1, keepdims=True)
    return ops.min(ops.where(least, counted(x.shape[-1]), x.shape[-1] - 1.0), axis=-1, keepdims=True)


def products(a: Tensor, b: Tensor) -> Tensor:
    """`a` transposed times `b`, for each clip. An accelerator's matrix product keeps too few bits."""
    if BACKEND.on_cpu_path():
        return ops.swapaxes(a, 1, 2) @ b
    return ops.sum(a[..., None] * b[:, :, None], axis=1)


def solved(system: Tensor, sides: int = 1) -> Tensor:
    """Gauss-Jordan elimination of (batch, n, n + sides) positive definite equations."""
    count = system.shape[1]
    for i, unit in enumerate(np.eye(count, dtype=bool)):
        pivot = system[:, i : i + 1] / system[:, i : i + 1, i : i + 1]
        system = ops.where(unit[:, None], pivot, system - system[:, :, i : i + 1] * pivot)
    return system[:, :, -1] if sides == 1 else system[:, :, -sides:]


class Camera(NamedTuple):
    """The focal length and the size of the frame before any padding, in pixels. Each is (batch, 1, 1, 1)."""

    focal: Tensor
    height: Tensor
    width: Tensor

    def scaled(self, factor: float) -> "Camera":
        """The camera of a map that is `factor` times the size."""
        return Camera(self.focal * factor, self.height * factor, self.width * factor)

    def rays(self, like: Tensor) -> Vector:
        """The point at a depth of 1 that each pixel of a map sees."""
        _, height, width, _ = ops.shape(like)
        x = (counted(width)[:, None] - (self.width - 1) / 2) / self.focal
        y = (counted(height)[:, None, None] - (self.height - 1) / 2) / self.focal
        return x, y, 1.0

    def pixels(self, point: Vector) -> tuple[Tensor, Tensor]:
        """The row and the column at which a point is seen."""
        scale = self.focal / ops.maximum(point[2], LEAST_Z)
        return point[1] * scale + (self.height - 1) / 2, point[0] * scale + (self.width - 1) / 2

    def sees(self, row: Tensor, column: Tensor, slack: float = 0.0) -> Tensor:
        """1 inside the frame or within `slack` pixels of it, and 0 outside."""
        bottom, right = self.height - 1 + slack, self.width - 1 + slack
        inside = (row >= -slack) & (row <= bottom) & (column >= -slack) & (column <= right)
        return ops.cast(inside, "float32")

    def flow(self, inverse_depth: Tensor, motion: Tensor) -> Tensor:
        """The flow back to the frame before, for a map of inverse depth."""
        rays = self.rays(inverse_depth)
        (row, column), (new_row, new_column) = (
            self.pixels(earlier(rays, inverse_depth, motion)),
            self.pixels(rays),
        )
        return ops.concatenate([row - new_row, column - new_column], axis=-1)


def earlier(rays: Vector, inverse_depth: Tensor, motion: Tensor) -> Vector:
    """Where the points at these inverse depths were before the motion, divided by their depth now."""
    turned, shift = rotated(rays, parts(motion[..., 3:])), parts(motion)
    return (
        turned[0] + inverse_depth * shift[0],
        turned[1] + inverse_depth * shift[1],
        turned[2] + inverse_depth * shift[2],
    )


def ground_inverse_depth(rays: Vector, horizon: Tensor) -> Tensor:
    """The inverse depth of level ground, whose horizon is at this y. It is negative above the horizon."""
    return (rays[1] - horizon) * ops.rsqrt(1 + horizon * horizon) / HEIGHT


def sample(image: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """Read a one-channel map at (batch, ...) places: bilinear, with the edges repeated."""
    batch, height, width, _ = ops.shape(image)
    row, column = (
        stored(ops.clip(x, 0.0, ops.cast(side, "float32") - 1.001))
        for x, side in ((row, height), (column, width))
    )
    top, left = ops.floor(row), ops.floor(column)
    first = ops.arange(batch, dtype="int32")[:, None, None, None] * height
    index = (first + ops.cast(top, "int32")) * width + ops.cast(left, "int32")
    index = ops.clip(index, 0, (batch * height - 1) * width - 2)  # NaN would give any index at all
    pixels = ops.reshape(image, (-1,))
    a, b, c, d = (ops.take(pixels, index + offset, axis=0) for offset in (0, 1, width, width + 1))
    upper, lower = a + (column - left) * (b - a), c + (column - left) * (d - c)
    return stored(upper + (row - top) * (lower - upper))
