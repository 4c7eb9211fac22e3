"""Changes of size and of layout for maps of shape (batch, height, width, channels)."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from keras import ops

from precnet_keras.backend.current import BACKEND
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.fast_conv import mode
from precnet_keras.layers.replaceable import replaceable


def pool(x: Tensor) -> Tensor:
    """2x2 max pooling. At a tie the whole gradient goes to the first of the four, as in the originals."""
    if not mode.fused():
        return ops.max_pool(x, 2, 2, data_format="channels_last")
    # XLA's own gradient for pooling is a scatter, which is slow on a CPU.
    return merge_squares(x, lambda first, second: ops.where(first >= second, first, second))


def merge_squares(x: Tensor, merge: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Halve a map: in each 2x2 square, merge left with right and then top with bottom."""
    batch, height, width, channels = ops.shape(x)
    squares = ops.reshape(x, (batch, height // 2, 2, width // 2, 2, channels))
    return merge(*ops.unstack(merge(*ops.unstack(squares, 2, axis=4)), 2, axis=2))


def upsample(x: Tensor) -> Tensor:
    """Repeat every pixel 2x2."""
    batch, height, width, channels = ops.shape(x)
    x = x[:, :, None, :, None]
    if all(isinstance(side, int) for side in (batch, height, width)):
        x = ops.broadcast_to(x, (batch, height, 2, width, 2, channels))
    else:  # Inside a loop, XLA cannot take the gradient of a broadcast to a shape that varies.
        x = ops.concatenate([ops.concatenate([x, x], 4)] * 2, 2)
    return ops.reshape(x, (batch, 2 * height, 2 * width, channels))


def smooth(x: Tensor) -> Tensor:
    """A 3x3 box blur, which at an edge averages the pixels that there are.

    A pooling with `same` padding would count them in a constant of the map's size, and XLA takes a minute to
    fold those on large frames.
    """
    _, height, width, _ = ops.shape(x)
    x = ops.average_pool(ops.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 1, data_format="channels_last")

    def share(side: Tensor) -> Tensor:
        place = ops.arange(side, dtype="int32")
        return 3 / ops.cast(ops.minimum(place + 1, side - 1) - ops.maximum(place - 1, 0) + 1, "float32")

    return x * share(height)[:, None, None] * share(width)[:, None]


def halve(x: Tensor) -> Tensor:
    """The mean of every 2x2 square."""
    return ops.average_pool(x, 2, 2, data_format="channels_last")


def opaque_zeros(like: Tensor) -> Tensor:
    """Zeros that XLA does not take for a constant, and so computes nothing from while it compiles."""
    return ops.minimum(ops.abs(ops.stop_gradient(like)), 0.0)


@replaceable
def stored(x: Tensor) -> Tensor:
    """The same map, computed once.

    XLA would compute a cheap map afresh for each neighbour that reads it, but it never repeats a division.
    """
    return x / (1 + opaque_zeros(x)) if BACKEND.has_xla() and BACKEND.on_cpu_path() else x


def join(maps: Sequence[Tensor], coarse: Sequence[bool]) -> Tensor:
    """Stack maps along their channels, with the coarse ones upsampled."""
    return ops.concatenate([upsample(x) if small else x for x, small in zip(maps, coarse, strict=True)], -1)


def named_channels(x: Tensor, widths: Mapping[str, int]) -> dict[str, Tensor]:
    """The parts of a map, which lie side by side in this order and have these numbers of channels."""
    ends = np.cumsum([*widths.values()])[:-1].tolist()
    return dict(zip(widths, ops.split(x, ends, axis=-1), strict=True))


def to_patches(x: Tensor, side: int) -> Tensor:
    """Stack the pixels of every square of this side along the channels."""
    if side == 1:
        return x
    batch, height, width, channels = ops.shape(x)
    x = ops.swapaxes(ops.reshape(x, (batch, height // side, side, width // side, side * channels)), 2, 3)
    return ops.reshape(x, (batch, height // side, width // side, side * side * channels))


@replaceable
def from_patches(x: Tensor, side: int) -> Tensor:
    """The inverse of `to_patches`."""
    if side == 1:
        return x
    batch, height, width, channels = ops.shape(x)
    x = ops.swapaxes(ops.reshape(x, (batch, height, width, side, channels // side)), 2, 3)
    return ops.reshape(x, (batch, height * side, width * side, channels // side**2))


def cells_across(pixels: Tensor, stride: Tensor) -> Tensor:
    """How many cells of `stride` pixels it takes to cover `pixels`."""
    return (pixels + stride - 1) // stride


def pad_to_multiple(x: Tensor, multiple: Tensor) -> Tensor:
    """Repeat the bottom and right edges until both sides are multiples of `multiple`."""
    for axis in (1, 2):
        side = ops.shape(x)[axis]
        if not (isinstance(side, int) and isinstance(multiple, int)) or side % multiple:
            positions = ops.arange(cells_across(side, multiple) * multiple, dtype="int32")
            x = ops.take(x, ops.minimum(positions, side - 1), axis=axis)
    return x


def crop(x: Tensor, height: Tensor, width: Tensor, stride: Tensor) -> Tensor:
    """The part of a map, `stride` times coarser than the frame, that lies over the unpadded frame."""
    return x[:, : cells_across(height, stride), : cells_across(width, stride)]


def widen(x: Tensor, height: int, width: int) -> Tensor:
    """Grow the map of one clip to this size by repeating its middle row and column.

    It is two products, which are exact on a CPU and, unlike gathers, cost XLA nothing to compile.
    """

    def repeating(held: int, side: int) -> np.ndarray:
        positions = np.arange(side)
        return np.eye(held, dtype="f")[np.maximum(np.minimum(positions, held // 2), positions - side + held)]

    _, rows, columns, channels = x.shape
    x = ops.matmul(np.tile(repeating(columns, width), (rows, 1, 1)), x[0])
    x = ops.matmul(repeating(rows, height), ops.reshape(x, (rows, width * channels)))
    return ops.reshape(x, (1, height, width, channels))
