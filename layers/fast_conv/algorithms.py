"""Three ways to compute one convolution. Each holds the weights in the form that it reads."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor, fixed
from precnet_keras.layers.fast_conv import mode, winograd
from precnet_keras.layers.resampling import join, upsample


def _biased(result: Tensor, bias: Tensor) -> Tensor:
    return ops.reshape(ops.cast(result, "float32"), (*ops.shape(result)[:3], *bias.shape)) + bias


class Direct(NamedTuple):
    """The backend's own convolution: the reference, and the fastest on an accelerator."""

    kernel: Tensor
    bias: Tensor

    def apply(self, maps: Sequence[Tensor], coarse: Sequence[bool]) -> Tensor:
        x = join(maps, coarse)
        return _biased(ops.conv(x, self.kernel, padding="same", data_format="channels_last"), self.bias)


class ShiftAdd(NamedTuple):
    """One matrix product for all the kernel's taps, then a sum of shifted slices.

    It suits few output channels, and multiplies a coarse map before it is upsampled. It also keeps the
    convolution operator out of the time loop, where XLA's gradient for it is 30 times slower on a CPU.
    """

    kernel: Tensor
    bias: Tensor

    def apply(self, maps: Sequence[Tensor], coarse: Sequence[bool]) -> Tensor:
        size, _, inputs, outputs = self.kernel.shape
        batch, height, width, _ = ops.shape(maps[0])
        taps = ops.reshape(ops.transpose(self.kernel, (2, 0, 1, 3)), (inputs, size * size * outputs))
        ends = np.cumsum([x.shape[-1] for x in maps]).tolist()
        products = []
        for x, small, end in zip(maps, coarse, ends, strict=True):
            product = ops.matmul(ops.reshape(x, (-1, x.shape[-1])), taps[end - x.shape[-1] : end])
            product = ops.reshape(product, (*ops.shape(x)[:3], taps.shape[-1]))
            products.append(upsample(product) if small else product)
        margin = [(size - 1) // 2, size // 2]
        padded = ops.pad(sum(products[1:], products[0]), [[0, 0], margin, margin, [0, 0]])
        padded = ops.reshape(padded, (batch, height + size - 1, width + size - 1, size, size * outputs))
        rows = [padded[:, i : i + height, :, i] for i in range(size)]
        row = sum(rows[1:], rows[0])
        columns = [row[:, :, j : j + width, j * outputs : (j + 1) * outputs] for j in range(size)]
        return _biased(sum(columns[1:], columns[0]), self.bias)


class Winograd(NamedTuple):
    """Winograd's method, for wide 3x3 convolutions in float32."""

    kernel: Tensor
    bias: Tensor
    transformed: Tensor
    transposed: Tensor  # for the backward pass

    def apply(self, maps: Sequence[Tensor], coarse: Sequence[bool]) -> Tensor:
        return winograd.convolve(maps, coarse, self.transformed, self.transposed, self.bias)


Kernel: TypeAlias = Direct | ShiftAdd | Winograd


def for_small_maps(kernel: Kernel, training: bool) -> Kernel:
    """The form that is quickest to compile. Inside a loop, though, the gradient of `Direct` is slow."""
    slow = training and mode.may_be_looped() and not isinstance(kernel, Direct)
    return (ShiftAdd if slow else Direct)(kernel.kernel, kernel.bias)


def for_a_loop(kernel: Kernel) -> Kernel:
    """With no gradient for the form that it does not read, for which a loop would sum zeros."""
    return kernel._replace(kernel=fixed(kernel.kernel)) if isinstance(kernel, Winograd) else kernel
