"""The convolution and the recurrent units of our cells, which never know how they are computed."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple

import keras
from keras import ops

from precnet_keras.layers.activations import Tensor, activation_named, gated, normalised
from precnet_keras.layers.fast_conv import mode, winograd
from precnet_keras.layers.fast_conv.algorithms import Direct, Kernel, ShiftAdd, Winograd
from precnet_keras.layers.fast_conv.mode import holding

_FEWEST_TILED = 16  # output channels
_LEAST_UNFUSED = 4000  # input channels times output channels, from which tiles gain without XLA
_BOTTLENECK_GAIN = 1.5  # It makes up for what the SiLU takes from the signal.
_prepared: ContextVar[dict[int, Kernel]] = ContextVar("prepared")


class Coarse(NamedTuple):
    """Marks an input of half the height and width, which is read as if upsampled."""

    channels: int


class Convolution(keras.layers.Layer):
    """A size-preserving convolution, with bias, of several maps stacked along their channels.

    Args:
        inputs: The channels of each input map, as a number or as `Coarse(number)`.
        filters: Output channels of each gate.
        size: Side of the kernel.
        gates: How many convolutions are fused side by side. Each starts as its own Glorot-uniform kernel.
        gain: A factor on the kernel at the start of training.
    """

    def __init__(
        self,
        inputs: Sequence[int | Coarse],
        filters: int,
        size: int,
        *,
        gates: int = 1,
        gain: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.coarse = tuple(isinstance(part, Coarse) for part in inputs)
        self.widths = tuple(part.channels if isinstance(part, Coarse) else part for part in inputs)
        self.filters, self.size, self.gates = filters, size, gates
        self.gain = gain
        self.build()

    def build(self, input_shape: Any = None) -> None:
        channels, outputs = sum(self.widths), self.gates * self.filters
        limit = self.gain * (6 / (self.size**2 * (channels + self.filters))) ** 0.5
        self.kernel = self.add_weight(
            name="kernel",
            shape=(self.size, self.size, channels, outputs),
            initializer=keras.initializers.RandomUniform(-limit, limit),
            autocast=False,
        )
        self.bias = self.add_weight(
            name="bias",
            shape=(outputs,),
            initializer="zeros",
            autocast=False,
        )

    def prepare(self) -> Kernel:
        """The weights in the form that is fastest here, so that a clip pays for the change only once."""
        kernel = ops.cast(ops.convert_to_tensor(self.kernel), self.compute_dtype)
        bias = ops.reshape(self.bias, (self.gates, -1) if self.gates > 1 else (-1,))
        if kernel.shape[-1] == 1:  # The same values. PyTorch's gradient fails on the strides that they had.
            kernel = ops.moveaxis(ops.reshape(kernel, (1, *kernel.shape[:-1])), 0, -1)
        _, _, inputs, outputs = kernel.shape
        gains = outputs >= _FEWEST_TILED if mode.fused() else inputs * outputs >= _LEAST_UNFUSED
        if mode.fast() and gains and self.size == 3 and self.compute_dtype == "float32":
            transformed = winograd.transform_kernel(kernel)
            return Winograd(kernel, bias, transformed, winograd.transpose_kernel(transformed))
        return (ShiftAdd if mode.fused() else Direct)(kernel, bias)

    def convolve(self, *maps: Tensor) -> Tensor:
        """The result as float32, whatever precision the products are taken in.

        Several gates get an axis of their own, before the last. XLA would not vectorise their gradients if
        they lay side by side.
        """
        kernel = _prepared.get({}).get(id(self)) or self.prepare()
        return kernel.apply([ops.cast(x, self.compute_dtype) for x in maps], self.coarse)


class ConvLSTM(Convolution):
    """An LSTM without peepholes whose four gates (input, forget, candidate, output) are one convolution.

    It owns no state, so two of them can share one.

    Args:
        inputs: The channels of each map that the gates read after the hidden state.
        units: Channels of the hidden state and of the cell state.
        size: Side of the kernel.
        activation: Name of the activation of the candidate and of the cell state.
        gate_activation: Name of the activation of the other three gates.
    """

    def __init__(
        self,
        inputs: Sequence[int | Coarse],
        units: int,
        size: int,
        activation: str = "tanh",
        gate_activation: str = "hard_sigmoid",
        **kwargs: Any,
    ) -> None:
        super().__init__([units, *inputs], units, size, gates=4, **kwargs)
        self.squash = activation_named(activation)
        self.gate = activation_named(gate_activation)

    def start_remembering(self) -> None:
        """Give an untrained forget gate a bias of 1 (Jozefowicz and others, 2015)."""
        self.bias.assign(ops.repeat(ops.array([0.0, 1.0, 0.0, 0.0]), self.filters))

    def update(self, hidden: Tensor, memory: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The new hidden state and cell state."""
        write, keep, candidate, read = ops.unstack(self.convolve(hidden, *inputs), 4, axis=3)
        memory = gated(self.gate, keep, memory) + gated(self.gate, write, self.squash(candidate))
        return gated(self.gate, read, self.squash(memory)), memory


class BottleneckLSTM(keras.layers.Layer):
    """A `ConvLSTM` at about a third of the cost: one normalised convolution, a SiLU, and 1x1 gates.

    The arguments are those of `ConvLSTM`.
    """

    def __init__(
        self, inputs: Sequence[int | Coarse], units: int, size: int, *activations: str, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        shared: dict[str, Any] = {"gain": _BOTTLENECK_GAIN, "dtype": self.dtype_policy}
        self.mix = Convolution([units, *inputs], units, size, name=f"{self.name}_mix", **shared)
        self.lstm = ConvLSTM([], units, 1, *activations, name=f"{self.name}_gates", **shared)
        self.build()

    def build(self, input_shape: Any = None) -> None:
        """Its parts have made their weights already."""

    def update(self, hidden: Tensor, memory: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The new hidden state and cell state."""
        return self.lstm.update(ops.silu(normalised(self.mix.convolve(hidden, *inputs))), memory)


class GatedUpdate(Convolution):
    """A recurrent unit with one gate, which chooses between what it holds and a new value in [-1, 1].

    Attributes:
        opening: Added to the gate's drive.
    """

    opening = 0.0

    def __init__(self, inputs: Sequence[int | Coarse], units: int, size: int, **kwargs: Any) -> None:
        super().__init__([units, *inputs], units, size, gates=2, **kwargs)

    def update(self, hidden: Tensor, *inputs: Tensor) -> Tensor:
        """The new hidden state."""
        gate, candidate = ops.unstack(self.convolve(hidden, *inputs), 2, axis=3)
        return hidden + ops.sigmoid(gate + self.opening) * (ops.tanh(candidate) - hidden)


class BottleneckGRU(keras.layers.Layer):
    """A `GatedUpdate` whose 1x1 gates read one 3x3 convolution of the hidden state and any input.

    That convolution is normalised, because under Muon it grows until every gate is saturated.
    """

    def __init__(self, inputs: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        shared: dict[str, Any] = {"gain": _BOTTLENECK_GAIN, "dtype": self.dtype_policy}
        self.mix = Convolution([units + inputs], units, 3, name=f"{self.name}_mix", **shared)
        self.gates = Convolution([units], units, 1, gates=2, name=f"{self.name}_gates", **shared)
        self.build()

    def build(self, input_shape: Any = None) -> None:
        """Its parts have made their weights already."""

    def update(self, hidden: Tensor, *inputs: Tensor, advice: Tensor = 0.0) -> Tensor:
        """The new hidden state. `advice` is added to the old one, where the convolution reads it."""
        mixed = normalised(self.mix.convolve(ops.concatenate([hidden + advice, *inputs], axis=-1)))
        gate, candidate = ops.unstack(self.gates.convolve(ops.silu(mixed)), 2, axis=3)
        return hidden + ops.sigmoid(gate) * (ops.tanh(candidate) - hidden)


def using(convolutions: Sequence[Convolution], kernels: Sequence[Kernel]) -> AbstractContextManager[None]:
    """Make each convolution read its prepared kernel, and so no variable, inside the block."""
    return holding(_prepared, dict(zip(map(id, convolutions), kernels, strict=True)))
