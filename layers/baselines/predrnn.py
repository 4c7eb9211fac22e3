"""PredRNN (Wang and others, 2017): a second memory that rises through the stack, and returns to its foot."""

from typing import Any, NamedTuple

import keras
from keras import ops

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.baselines.convlstm import StackedConvLSTM, StackedConvLSTMCell
from precnet_keras.layers.cell import Units
from precnet_keras.layers.convolution import Convolution
from precnet_keras.layers.resampling import to_patches

_FORGET_BIAS = 1.0


class PredRNNState(NamedTuple):
    """The lists have one map a layer."""

    hidden: list[Tensor]
    memory: list[Tensor]
    prediction: Tensor
    zigzag: Tensor  # the spatiotemporal memory, as the top layer left it


class SpatiotemporalLSTM(keras.layers.Layer):
    """An LSTM with two memories, which one output gate reads."""

    def __init__(self, inputs: int, units: int, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def part(name: str, *shape: Any, gates: int = 1) -> Convolution:
            return Convolution(*shape, gates=gates, name=f"{self.name}_{name}", dtype=self.dtype_policy)

        self.in_time = part("time", [units, inputs], units, size, gates=4)
        self.in_depth = part("depth", [units, inputs], units, size, gates=3)
        self.peephole, self.mix = (
            part("peephole", [2 * units], units, size),
            part("mix", [2 * units], units, 1),
        )
        self.build()

    def build(self, input_shape: Any = None) -> None:
        """Its parts have made their weights already."""

    def update(
        self, hidden: Tensor, memory: Tensor, zigzag: Tensor, below: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The new hidden state and the two memories."""
        *gates, read = ops.unstack(self.in_time.convolve(hidden, below), 4, axis=3)
        memory = _renewed(memory, *gates)
        zigzag = _renewed(zigzag, *ops.unstack(self.in_depth.convolve(zigzag, below), 3, axis=3))
        both = ops.concatenate([memory, zigzag], axis=-1)
        return (
            ops.sigmoid(read + self.peephole.convolve(both)) * ops.tanh(self.mix.convolve(both)),
            memory,
            zigzag,
        )


def _renewed(memory: Tensor, write: Tensor, keep: Tensor, candidate: Tensor) -> Tensor:
    return ops.sigmoid(keep + _FORGET_BIAS) * memory + ops.sigmoid(write) * ops.tanh(candidate)


class PredRNNCell(StackedConvLSTMCell):
    """One step of `PredRNN`."""

    def layer(self, name: str, inputs: int, units: int, size: int) -> Any:
        if units != self.widths[0]:
            raise InputError(
                f"PredRNN's layers share a memory, and so one width. Received: widths={self.widths}"
            )
        return SpatiotemporalLSTM(inputs, units, size, name=name, dtype=self.dtype_policy)

    def correct(self, state: Any, frame: Tensor) -> tuple[Any, Units]:
        hidden, memory, units = list(state.hidden), list(state.memory), Units()
        below, zigzag = to_patches(frame, self.patch), state.zigzag
        for i, lstm in enumerate(self.stack):
            below, memory[i], zigzag = lstm.update(hidden[i], memory[i], zigzag, below)
            below = hidden[i] = units.tap(f"R{i}", below)
        return PredRNNState(hidden, memory, state.prediction, zigzag), units

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> Any:
        hidden, memory, prediction = super().initial_state(batch, height, width)
        return PredRNNState(hidden, memory, prediction, hidden[0])


@keras.saving.register_keras_serializable(package="precnet_keras")
class PredRNN(StackedConvLSTM):
    """PredRNN over a whole clip, with the arguments and the units of `StackedConvLSTM`."""

    cell_class = PredRNNCell
