"""ConvLSTM (Shi and others, 2015) as the video benchmarks use it: one stack on patches, and no peepholes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Cell, Unit, Units, patch_level, pyramid, sizes
from precnet_keras.layers.convolution import ConvLSTM, Convolution
from precnet_keras.layers.network import Network, arguments_for
from precnet_keras.layers.resampling import from_patches, to_patches


class StackState(NamedTuple):
    """The lists have one map a layer."""

    hidden: list[Tensor]
    memory: list[Tensor]
    prediction: Tensor


class StackedConvLSTMCell(Cell):
    """One step of `StackedConvLSTM`."""

    default_loss = "l2"

    def __init__(self, channels: int, widths: Sequence[int], size: int, patch: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.channels, self.patch, self.level = channels, patch, patch_level(patch)
        self.widths = sizes("widths", widths, max(len(widths), 1))
        inputs = (channels * patch**2, *self.widths[:-1])
        self.stack = [self.layer(f"layer_{i}", inputs[i], units, size) for i, units in enumerate(self.widths)]
        self.decoder = Convolution([self.widths[-1]], inputs[0], 1, name="decoder", dtype=self.dtype_policy)

    def layer(self, name: str, inputs: int, units: int, size: int) -> Any:
        """One layer of the stack."""
        lstm = ConvLSTM([inputs], units, size, "tanh", "sigmoid", name=name, dtype=self.dtype_policy)
        lstm.start_remembering()
        return lstm

    def correct(self, state: Any, frame: Tensor) -> tuple[Any, Units]:
        hidden, memory, units = list(state.hidden), list(state.memory), Units()
        below = to_patches(frame, self.patch)
        for i, lstm in enumerate(self.stack):
            below, memory[i] = lstm.update(hidden[i], memory[i], below)
            below = hidden[i] = units.tap(f"R{i}", below)
        return StackState(hidden, memory, state.prediction), units

    def predict(self, state: Any) -> tuple[Any, Units]:
        units, frame = Units(), from_patches(self.decoder.convolve(state.hidden[-1]), self.patch)
        return state._replace(prediction=units.tap("Ahat0", frame)), units

    def stand_in(self, state: Any) -> Tensor:
        return state.prediction

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> Any:
        maps = [pyramid(batch, height // self.patch, width // self.patch, [each])[0] for each in self.widths]
        return StackState(maps, list(maps), *pyramid(batch, height, width, [self.channels]))

    def units(self) -> dict[str, Unit]:
        layers = {f"R{i}": Unit(self.level, each, True) for i, each in enumerate(self.widths)}
        return {"Ahat0": Unit(0, self.channels, False), **layers}


@keras.saving.register_keras_serializable(package="precnet_keras")
class StackedConvLSTM(Network):
    """A stack of ConvLSTMs over a whole clip. Its prediction is not clipped.

    Args:
        channels: Of a frame.
        widths: The channels of each layer.
        size: Side of the kernels.
        patch: The stack takes each square of this side as one pixel.
        **kwargs: See `Network`. The units are `Ahat0`, and `R` followed by a layer for its hidden state.
    """

    cell_class: type[Cell] = StackedConvLSTMCell

    def __init__(
        self, channels: int, widths: Sequence[int], size: int = 5, patch: int = 4, **kwargs: Any
    ) -> None:
        super().__init__(self.cell_class, arguments_for(StackedConvLSTMCell, locals()), **kwargs)
