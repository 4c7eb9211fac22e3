"""3x3 convolution in a quarter of the multiplications: Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

The map is cut into overlapping 6x6 tiles. After a change of basis, each of a tile's 36 entries needs only
one matrix product over the channels, and a second change of basis gives 4x4 outputs. Tiles are laid out
entry first, as (36, tiles, channels), so that those products are one batched call.
"""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.fast_conv import mode
from precnet_keras.layers.replaceable import replaceable
from precnet_keras.layers.resampling import cells_across, join, merge_squares

_OUT, _IN = 4, 6
_NOISE = 2e-6
_VECTOR = 16  # floats
_POINTS = np.array([0, 0.75, -0.75, 1.5, -1.5])  # They round half as much as the usual 0, 1, -1, 2 and -2.


def _evaluation(terms: int) -> np.ndarray:
    """From the coefficients of a polynomial to its values at the points and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


# The factors make the input transform exact, with a 1 in each row, and are taken out of the kernel's.
_FACTORS = np.append(np.prod(_POINTS[:, None] - _POINTS + np.eye(_IN - 1), axis=1), 1)[:, None]
_INPUT = np.round(np.linalg.inv(_evaluation(_IN)).T * _FACTORS, 10)
_KERNEL = _evaluation(3) / _FACTORS
_OUTPUT = _evaluation(_OUT).T


def transform_kernel(kernel: Tensor) -> Tensor:
    """(3, 3, inputs, outputs) -> (36, inputs, outputs), with the column's entry varying slowest."""
    return _both_axes(_KERNEL, ops.swapaxes(kernel, 0, 1))


def transpose_kernel(transformed: Tensor) -> Tensor:
    """The form that the backward pass reads. Products are slower if their last side is not whole vectors."""
    spare = -transformed.shape[1] % _VECTOR
    return ops.pad(ops.swapaxes(ops.stop_gradient(transformed), 1, 2), [[0, 0], [0, 0], [0, spare]])


def convolve(
    maps: Sequence[Tensor], coarse: Sequence[bool], transformed: Tensor, transposed: Tensor, bias: Tensor
) -> Tensor:
    """The size-preserving convolution of maps stacked along their channels. The first is not coarse.

    The result's channels have the shape of `bias`.
    """

    def rule(upstream: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        return None, *_backward(inputs[3:], coarse, inputs[0], upstream)

    result = _forward(maps, coarse, transformed, bias)
    return mode.with_gradient(result, [transposed, transformed, bias, *maps], rule)


def _forward(maps: Sequence[Tensor], coarse: Sequence[bool], transformed: Tensor, bias: Tensor) -> Tensor:
    tiles = _tiles(_pad(join(maps, coarse)), _INPUT)
    result = _untile(ops.matmul(tiles, transformed), _OUTPUT, maps[0])
    return denoised(ops.reshape(result, (*ops.shape(result)[:3], *bias.shape))) + bias


@replaceable
def denoised(result: Tensor) -> Tensor:
    """With zero for what is only rounding noise from the rest of its tile.

    Over a black background a fresh model sits exactly on the ties of ReLU and pooling. The noise would break
    them at random, and so change the gradient.
    """
    return ops.hard_shrink(result, _NOISE)


def _backward(
    maps: Sequence[Tensor], coarse: Sequence[bool], transposed: Tensor, upstream: Tensor
) -> tuple[Tensor, ...]:
    """The gradients of the transformed kernel, the bias and each map.

    That of the maps is `upstream` convolved with the mirrored kernel, which is the same method with mirrored
    transforms. That of the kernel pairs the same tiles with the maps. So the forward pass keeps no tiles.
    """
    batch, height, width, _ = ops.shape(maps[0])
    rows, columns = cells_across(height, _OUT), cells_across(width, _OUT)
    padded = _pad(upstream)
    bias = ops.sum(padded, axis=(0, 1, 2))
    tiles = _tiles(padded, _INPUT[:, ::-1])
    stacked = _untile(ops.matmul(tiles, transposed), _OUTPUT[::-1], maps[0])
    ends = np.cumsum([x.shape[-1] for x in maps]).tolist()
    parts = [stacked[..., end - x.shape[-1] : end] for x, end in zip(maps, ends, strict=True)]
    parts = [merge_squares(x, operator.add) if small else x for x, small in zip(parts, coarse, strict=True)]

    x = join(maps, coarse)
    channels = x.shape[-1]
    x = ops.pad(x, [[0, 0], [0, rows * _OUT - height], [0, columns * _OUT - width], [0, 0]])
    # Channels before tiles, since XLA has its fast product only for that order.
    x = ops.transpose(ops.reshape(x, (batch, rows, _OUT, columns, _OUT, channels)), (4, 2, 5, 0, 1, 3))
    x = _both_axes(_OUTPUT[::-1].T, ops.reshape(x, (_OUT, _OUT, channels, batch * rows * columns)))
    return ops.matmul(x, tiles), bias, *parts


def _untile(products: Tensor, matrix: np.ndarray, like: Tensor) -> Tensor:
    """From (36, tiles, channels) to a map of the size of `like`."""
    batch, height, width, _ = ops.shape(like)
    rows, columns, channels = cells_across(height, _OUT), cells_across(width, _OUT), products.shape[-1]
    blocks = _both_axes(matrix, ops.reshape(products, (_IN, _IN, -1, channels)))
    blocks = ops.reshape(blocks, (_OUT, _OUT, batch, rows, columns, channels))
    blocks = ops.transpose(blocks, (2, 3, 1, 4, 0, 5))
    return ops.reshape(blocks, (batch, rows * _OUT, columns * _OUT, channels))[:, :height, :width]


def _both_axes(matrix: np.ndarray, x: Tensor) -> Tensor:
    """Apply a matrix to the first two axes of four, in one product, and merge those axes."""
    both = np.kron(matrix, matrix).astype("float32")
    return ops.reshape(ops.matmul(both, ops.reshape(x, (both.shape[1], -1))), (len(both), *ops.shape(x)[2:]))


def _pad(x: Tensor) -> Tensor:
    """With zeros, to whole tiles and a margin of one."""
    margins = [[1, 1 + cells_across(side, _OUT) * _OUT - side] for side in ops.shape(x)[1:3]]
    return ops.pad(x, [[0, 0], *margins] + [[0, 0]] * (x.ndim - 3))


def _tiles(x: Tensor, matrix: np.ndarray) -> Tensor:
    """The transformed tiles of a padded map.

    XLA fuses sums of strided slices, and so spares a copy of every tile. Without it each sum is a pass over
    memory, so the tiles are copied, and transformed in one product.
    """
    channels = math.prod(x.shape[3:])
    if not mode.fused():
        places = _places(*x.shape[:3])
        return _both_axes(matrix, ops.take(ops.reshape(x, (-1, channels)), places, axis=0))
    x = _combine(matrix, [x[:, i : i + 1 - _IN or None : _OUT] for i in range(_IN)])
    x = ops.reshape(x, (*ops.shape(x)[:4], channels))
    x = _combine(matrix, [x[:, :, :, i : i + 1 - _IN or None : _OUT] for i in range(_IN)])
    return ops.reshape(x, (_IN * _IN, -1, channels))


@functools.lru_cache(32)
def _places(batch: int, height: int, width: int) -> np.ndarray:
    """Which pixel of a padded map each entry of each tile is, as (column, row, tile)."""
    pixels = np.arange(batch * height * width).reshape(batch, height, width)
    tiles = np.lib.stride_tricks.sliding_window_view(pixels, (_IN, _IN), (1, 2))[:, ::_OUT, ::_OUT]
    return tiles.transpose(4, 3, 0, 1, 2).reshape(_IN, _IN, -1)


def _combine(matrix: np.ndarray, parts: Sequence[Tensor]) -> Tensor:
    sums = []
    for row in matrix.tolist():
        terms = [x if factor == 1 else factor * x for factor, x in zip(row, parts, strict=True) if factor]
        sums.append(functools.reduce(operator.add, terms))
    return ops.stack(sums)
