"""Optical flow from tensor operations: warping, and coarse-to-fine Lucas-Kanade.

A flow is (batch, height, width, 2): for each pixel, the (down, right) offset of where it came from.
"""

from collections.abc import Sequence

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.replaceable import replaceable
from precnet_keras.layers.resampling import (
    halve,
    merge_squares,
    opaque_zeros,
    pad_to_multiple,
    smooth,
    stored,
    upsample,
)


def positions(flow: Tensor) -> tuple[Tensor, Tensor]:
    """The row and the column that each pixel reads."""
    _, height, width, _ = ops.shape(flow)
    rows, columns = (ops.cast(ops.arange(side), "float32") for side in (height, width))
    return rows[:, None, None] + flow[..., :1], columns[:, None] + flow[..., 1:]


@replaceable
def warp(x: Tensor, flow: Tensor) -> Tensor:
    """Sample a map along a flow: bilinear, with the edges repeated."""
    batch, height, width, channels = ops.shape(x)
    (row, down, rows), (column, across, right) = map(_between, positions(flow), (height, width))
    corner = (ops.arange(batch, dtype="int32")[:, None, None] * height + row) * width + column
    # Each neighbour is read from a shifted view of the pixels, so that one index serves all four.
    pixels, below = ops.reshape(x, (-1, channels)), rows * width
    count = batch * height * width - below - right
    a, b, c, d = (
        ops.take(pixels[at : at + count], corner, axis=0) for at in (0, right, below, below + right)
    )
    return _part_way(_part_way(a, b, across), _part_way(c, d, across), down)


def _between(position: Tensor, side: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pixel before each position, the share of the way to the next, and 1 if there is more than one."""
    position, step = stored(ops.clip(position, 0.0, ops.cast(side - 1, "float32"))), 1 - 1 // side
    low = ops.stop_gradient(ops.minimum(ops.floor(position), ops.cast(side - 1 - step, "float32")))
    index = ops.cast(low[..., 0], "int32")  # NaN gives any index, so it is clipped again
    return ops.clip(index, 0, side - 1 - step), position - low, step


def _part_way(a: Tensor, b: Tensor, share: Tensor) -> Tensor:
    """It is exact at both ends, and wherever the two are equal."""
    return ops.where(share == 1, b, a + share * (b - a))


def sides(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Each pixel's two neighbours along axis 1 or 2, with the edges repeated."""
    if axis == 1:
        return ops.concatenate([x[:, :1], x[:, :-1]], 1), ops.concatenate([x[:, 1:], x[:, -1:]], 1)
    return ops.concatenate([x[:, :, :1], x[:, :, :-1]], 2), ops.concatenate([x[:, :, 1:], x[:, :, -1:]], 2)


def slope(x: Tensor, axis: int) -> Tensor:
    """The first derivative along axis 1 or 2."""
    before, after = sides(x, axis)
    return 0.5 * (after - before)


def curvature(x: Tensor, axis: int) -> Tensor:
    """The second derivative along axis 1 or 2."""
    before, after = sides(x, axis)
    return before + after - 2 * x


def normal_equations(now: Tensor, before: Tensor, flow: Tensor, valid: Tensor, contrast: float) -> Tensor:
    """Each pixel's part in Lucas and Kanade's equations for a better flow, as the channels yy, yx, xx, y, x.

    A pixel counts less where it is far from matching, or its slope is below `contrast`, and only if `valid`.
    """
    moved = warp(before, flow)
    both, error = 0.5 * (now + moved), moved - now
    dy, dx = slope(both, 1), slope(both, 2)
    weight = valid / (contrast**2 + dy * dy + dx * dx + error * error)
    target = dy * flow[..., :1] + dx * flow[..., 1:] - error
    return weight * ops.concatenate([dy * dy, dy * dx, dx * dx, dy * target, dx * target], axis=-1)


def solve_flow(sums: Sequence[Tensor], stiffness: float, pull: Sequence[Tensor] = (0.0, 0.0)) -> Tensor:
    """The flow that solves a window's summed equations. `pull` is `stiffness` times a flow to stay near."""
    yy, yx, xx, y, x = sums
    yy, xx, y, x = yy + stiffness, xx + stiffness, y + pull[0], x + pull[1]
    return ops.concatenate([xx * y - yx * x, yy * x - yx * y], axis=-1) / (yy * xx - yx * yx)


def _double(x: Tensor) -> Tensor:
    """Smooth upsampling."""
    return smooth(upsample(x))


def _refine(now: Tensor, before: Tensor, coarse: Tensor, contrast: float, stiffness: float) -> Tensor:
    """One Lucas-Kanade step on a flow that has a vector for every 2x2 pixels."""
    _, height, width, _ = ops.shape(now)
    flow = _double(coarse)
    row, column = positions(flow)
    inside = (row >= 0) & (row <= ops.cast(height - 1, "float32"))
    inside = inside & (column >= 0) & (column <= ops.cast(width - 1, "float32"))
    terms = normal_equations(now, before, flow, ops.cast(inside, "float32"), contrast)
    sums = ops.split(smooth(smooth(0.25 * merge_squares(terms, ops.add))), 5, axis=-1)
    return solve_flow(sums, stiffness, ops.split(stiffness * smooth(coarse), 2, axis=-1))


def estimate(now: Tensor, before: Tensor, rounds: Sequence[int], contrast: float, stiffness: float) -> Tensor:
    """The flow that warps the grey image `before` into `now`. It has no gradient.

    Args:
        rounds: How many refinements each size gets, from the finest.
        contrast: Gradients weaker than this count for less.
        stiffness: The pull towards the neighbours' flow.
    """
    _, height, width, _ = ops.shape(now)
    pyramid = [pad_to_multiple(ops.stop_gradient(ops.concatenate([now, before], axis=-1)), 2 ** len(rounds))]
    for _ in rounds[1:]:
        pyramid.append(halve(smooth(pyramid[-1])))
    flow = opaque_zeros(halve(pyramid[-1]))
    for level, pair in reversed(list(enumerate(pyramid))):
        for _ in range(rounds[level]):
            flow = _refine(pair[..., :1], pair[..., 1:], flow, contrast, stiffness)
        flow = _double(flow) * (2 if level else 1)
    return ops.stop_gradient(flow[:, :height, :width])
