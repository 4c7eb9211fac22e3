"""3x3 convolution in a quarter of the multiplications: Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

The map is cut into overlapping 6x6 tiles. After a change of basis, each of a tile's 36 entries needs only
one matrix product over the channels, and a second change of basis gives 4x4 outputs. Tiles are laid out
entry first, as (36, tiles, channels), so that those products are one batched call.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np
from keras import ops

from precnet_keras.layers.gates import Tensor
from precnet_keras.layers.resampling import cells_across

_OUT, _IN = 4, 6
_NOISE = 2e-6
_WIDE = 240  # output channels


def _evaluation(terms: int) -> np.ndarray:
    """From the coefficients of a polynomial to its values at 0, 1, -1, 2, -2 and infinity."""
    return np.vstack([np.vander([0, 1, -1, 2, -2], terms, increasing=True), np.eye(terms)[-1]])


# The factors make the input transform whole numbers, many of them 1, and are taken out of the kernel's.
_FACTORS = np.array([4, -6, -6, 24, 24, 1])[:, None]
_INPUT = np.rint(np.linalg.inv(_evaluation(_IN)).T * _FACTORS)
_KERNEL = _evaluation(3) / _FACTORS
_OUTPUT = _evaluation(_OUT).T
# A tile of an upsampled map reads a, b, b, c, c, d, so the small map is transformed as it is.
_COARSE_INPUT = _INPUT @ np.eye(4)[[0, 1, 1, 2, 2, 3]]


def transform_kernel(kernel: Tensor) -> Tensor:
    """(3, 3, inputs, outputs) -> (36, inputs, outputs), with the column's entry varying slowest."""
    return _both_axes(_KERNEL, ops.swapaxes(kernel, 0, 1))


def convolve(maps: Sequence[Tensor], coarse: Sequence[bool], transformed: Tensor) -> Tensor:
    """The size-preserving convolution of maps stacked along their channels. The first is not coarse."""
    batch, height, width, _ = ops.shape(maps[0])
    rows, columns, outputs = cells_across(height, _OUT), cells_across(width, _OUT), transformed.shape[-1]
    fine = [x for x, small in zip(maps, coarse, strict=True) if not small]
    if len(fine) == len(maps):
        maps, coarse = [ops.concatenate(fine, axis=-1)], [False]
    tiles = [
        _tiles(x, _COARSE_INPUT if small else _INPUT, rows, columns, outputs >= _WIDE)
        for x, small in zip(maps, coarse, strict=True)
    ]
    products = ops.matmul(ops.concatenate(tiles, axis=-1), transformed)
    blocks = _both_axes(_OUTPUT, ops.reshape(products, (_IN, _IN, -1, outputs)))
    blocks = ops.transpose(
        ops.reshape(blocks, (_OUT, _OUT, batch, rows, columns, outputs)), (2, 3, 1, 4, 0, 5)
    )
    result = ops.reshape(blocks, (batch, rows * _OUT, columns * _OUT, outputs))[:, :height, :width]
    # Over a black background a fresh model sits exactly on the ties of ReLU and pooling. Rounding noise
    # from the rest of the tile would break them at random, and so change the gradient.
    return result - ops.stop_gradient(ops.where(ops.abs(result) < _NOISE, result, 0.0))


def _both_axes(matrix: np.ndarray, x: Tensor) -> Tensor:
    """Apply a matrix to the first two axes of four, in one product, and merge those axes."""
    both = np.kron(matrix, matrix).astype("float32")
    return ops.reshape(ops.matmul(both, ops.reshape(x, (both.shape[1], -1))), (len(both), -1, x.shape[-1]))


def _tiles(x: Tensor, matrix: np.ndarray, rows: Tensor, columns: Tensor, wide: bool) -> Tensor:
    """The transformed tiles.

    A wide layer sums strided slices, which XLA fuses, and so spares a copy of every tile. A narrow one is
    faster, and quicker to compile, with that copy and one matrix product.
    """
    _, height, width, channels = ops.shape(x)
    side = matrix.shape[1]
    stride = side - 2
    x = ops.pad(x, [[0, 0], [1, 1 + rows * stride - height], [1, 1 + columns * stride - width], [0, 0]])
    mix = functools.partial(_combine, matrix) if wide else ops.stack
    x = mix([x[:, i : i + 1 - side or None : stride] for i in range(side)])
    x = mix([x[:, :, :, i : i + 1 - side or None : stride] for i in range(side)])
    if wide:
        return ops.reshape(x, (_IN * _IN, -1, channels))
    return _both_axes(matrix, ops.reshape(x, (side, side, -1, channels)))


def _combine(matrix: np.ndarray, parts: Sequence[Tensor]) -> Tensor:
    sums = []
    for row in matrix.tolist():
        terms = [x if factor == 1 else factor * x for factor, x in zip(row, parts, strict=True) if factor]
        sums.append(functools.reduce(operator.add, terms) if terms else ops.zeros_like(parts[0]))
    return ops.stack(sums)
