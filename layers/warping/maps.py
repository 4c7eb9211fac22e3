"""Quick arithmetic on maps of (batch, height, width, channels) whose sides are even."""

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion.optical_flow import sides
from precnet_keras.layers.replaceable import replaceable
from precnet_keras.layers.resampling import merge_squares, smooth, stored

QUIET = 1e-3
"""A difference of brightness that is too small to matter: a quarter of a grey level."""


@replaceable
def shrink(x: Tensor) -> Tensor:
    """The mean of every 2x2 square."""
    return 0.25 * merge_squares(x, ops.add)


@replaceable
def enlarge(x: Tensor) -> Tensor:
    """Twice the size, by bilinear interpolation. XLA takes the gradient of a resizing slowly."""
    batch, height, width, channels = ops.shape(x)
    left, right = sides(x, 2)
    x = ops.stack([x + 0.25 * (left - x), x + 0.25 * (right - x)], 3)
    x = ops.reshape(x, (batch, height, 2 * width, channels))
    above, below = sides(x, 1)
    x = ops.stack([x + 0.25 * (above - x), x + 0.25 * (below - x)], 2)
    return ops.reshape(x, (batch, 2 * height, 2 * width, channels))


def total(x: Tensor) -> Tensor:
    """The sum over a few channels."""
    first, *others = ops.split(x, x.shape[-1], axis=-1)  # XLA reduces so short an axis slowly
    return sum(others, first)


def grey(x: Tensor) -> Tensor:
    """The mean over the channels."""
    return total(x) / x.shape[-1]


def overall(x: Tensor) -> Tensor:
    """The mean over the picture, as (batch, 1, 1, channels)."""
    return ops.mean(x, axis=(1, 2), keepdims=True)


def dot(a: Tensor, b: Tensor) -> Tensor:
    """The scalar product of two flows."""
    return a[..., :1] * b[..., :1] + a[..., 1:] * b[..., 1:]


def blend(x: Tensor, other: Tensor, share: Tensor) -> Tensor:
    """`x` exactly where `share` is 0, and `other` where it is 1."""
    return x + share * (other - x)


def soften(x: Tensor, shares: list[Tensor]) -> Tensor:
    """Mix a map with its blur, which is mixed with a wider blur, and so on."""
    if not shares:
        return x
    coarse = soften(smooth(shrink(x)) if len(shares) == 1 else shrink(x), [shrink(s) for s in shares[1:]])
    return blend(x, enlarge(coarse), shares[0])


def sampling_blur(flow: Tensor) -> Tensor:
    """How much of its curvature along each axis a picture gains by being sampled between its pixels."""
    between = flow - ops.floor(flow)
    return 0.5 * between * (1 - between)


def within_range(x: Tensor, picture: Tensor) -> Tensor:
    """Clipped to [0, 1]. Measurements may lie outside that, and then their forecast may go as far."""
    low = ops.minimum(ops.min(picture, axis=(1, 2, 3), keepdims=True), 0.0)
    high = ops.maximum(ops.max(picture, axis=(1, 2, 3), keepdims=True), 1.0)
    return ops.minimum(ops.maximum(x, low), high)


def enlarge_stored(x: Tensor) -> Tensor:
    """`enlarge`, between two maps that are each computed once."""
    return stored(enlarge(stored(x)))
