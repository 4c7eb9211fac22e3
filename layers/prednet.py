"""PredNet (Lotter, Kreiman and Cox, 2017)."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras

from precnet_keras.layers.activations import Tensor, activation_named
from precnet_keras.layers.cell import Cell, Unit, Units, pyramid, sizes
from precnet_keras.layers.convolution import Coarse, ConvLSTM, Convolution
from precnet_keras.layers.network import Network, arguments_for, stretched
from precnet_keras.layers.resampling import pool


class PredNetState(NamedTuple):
    """The paper's letters. Each list has one map a level."""

    R: list[Tensor]  # representation: the hidden state of the level's LSTM
    C: list[Tensor]  # its cell state
    E: list[Tensor]  # the error between the level's input and its prediction
    prediction: Tensor  # of the coming frame
    previous: Tensor  # the prediction of the step before


class PredNetCell(Cell):
    """One step of PredNet. The arguments are those of `PredNet`."""

    def __init__(
        self,
        stack_sizes: Sequence[int],
        R_stack_sizes: Sequence[int],
        A_filt_sizes: Sequence[int],
        Ahat_filt_sizes: Sequence[int],
        R_filt_sizes: Sequence[int],
        pixel_max: float = 1.0,
        error_activation: str = "relu",
        A_activation: str = "relu",
        LSTM_activation: str = "tanh",
        LSTM_inner_activation: str = "hard_sigmoid",
        stale_feedback: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        levels = max(len(stack_sizes), 1)
        self.A_sizes = A = sizes("stack_sizes", stack_sizes, levels)
        self.R_sizes = R = sizes("R_stack_sizes", R_stack_sizes, levels)
        A_filt_sizes = sizes("A_filt_sizes", A_filt_sizes, levels - 1)
        Ahat_filt_sizes = sizes("Ahat_filt_sizes", Ahat_filt_sizes, levels)
        R_filt_sizes = sizes("R_filt_sizes", R_filt_sizes, levels)
        self.channels, self.pixel_max, self.stale_feedback = A[0], pixel_max, stale_feedback
        self.error_units = tuple(f"E{level}" for level in range(levels))
        if type(self) is PredNetCell:  # a subclass may add something that depends on position
            self.reach = Ahat_filt_sizes[0] // 2 + sum(
                size // 2 * 2**i for i, size in enumerate(R_filt_sizes[:-1])
            )
        self.error_activation = error_activation
        self.activate = activation_named(A_activation)
        policy = self.dtype_policy
        self.lstms = [
            ConvLSTM(
                [2 * A[i], *map(Coarse, R[i + 1 : i + 2])],
                R[i],
                R_filt_sizes[i],
                LSTM_activation,
                LSTM_inner_activation,
                name=f"lstm_{i}",
                dtype=policy,
            )
            for i in range(levels)
        ]
        self.decoders = [
            Convolution([R[i]], A[i], Ahat_filt_sizes[i], name=f"ahat_{i}", dtype=policy)
            for i in range(levels)
        ]
        self.encoders = [
            Convolution([2 * A[i]], A[i + 1], A_filt_sizes[i], name=f"a_{i}", dtype=policy)
            for i in range(levels - 1)
        ]

    def predict(self, state: PredNetState) -> tuple[PredNetState, Units]:
        R, C = list(state.R), list(state.C)
        units = Units()
        for i in reversed(range(self.levels)):
            R[i], C[i] = self.lstms[i].update(R[i], C[i], state.E[i], *R[i + 1 : i + 2])
            R[i], C[i] = units.tap(f"R{i}", R[i]), units.tap(f"C{i}", C[i])
        return PredNetState(R, C, state.E, self.draw(R[0], units), state.prediction), units

    def draw(self, R: Tensor, units: Units) -> Tensor:
        """The prediction of the bottom level's input, from its representation."""
        return self.clipped(self.decoders[0].convolve(R), units)

    def correct(self, state: PredNetState, frame: Tensor) -> tuple[PredNetState, Units]:
        units = Units()
        E = [units.tap("E0", self.error(state.prediction, units.tap("A0", frame)))]
        for i in range(1, self.levels):
            A = units.tap(f"A{i}", pool(self.activate(self.encoders[i - 1].convolve(E[i - 1]))))
            Ahat = units.tap(f"Ahat{i}", self.activate(self.decoders[i].convolve(state.R[i])))
            E.append(units.tap(f"E{i}", self.error(Ahat, A)))
        return state._replace(E=E), units

    def stand_in(self, state: PredNetState) -> Tensor:
        return state.previous if self.stale_feedback else state.prediction

    def expected(self, state: PredNetState) -> Tensor:
        return state.prediction

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> PredNetState:
        R = pyramid(batch, height, width, self.R_sizes)
        E = pyramid(batch, height, width, [2 * a for a in self.A_sizes])
        [black] = pyramid(batch, height, width, self.A_sizes[:1])
        return PredNetState(R, list(R), E, black, black)

    def start_safely(self) -> None:
        self.start_grey(self.decoders[0])

    def units(self) -> dict[str, Unit]:
        units = {"Z0": Unit(0, self.channels, False)}
        for i, (A, R) in enumerate(zip(self.A_sizes, self.R_sizes, strict=True)):
            units |= {f"R{i}": Unit(i, R, False), f"C{i}": Unit(i, R, False), f"Ahat{i}": Unit(i, A, i > 0)}
            units |= {f"A{i}": Unit(i, A, True), f"E{i}": Unit(i, 2 * A, True)}
        return units


@keras.saving.register_keras_serializable(package="precnet_keras")
class PredNet(Network):
    """PredNet over a whole clip, with the constructor of the authors' layer.

    Args:
        stack_sizes: Channels of the input A at each level. The first is the frame's.
        R_stack_sizes: Channels of the representation R.
        A_filt_sizes: Kernel size of the convolution from each level's error to the next level's input.
        Ahat_filt_sizes: Kernel size of each level's decoder.
        R_filt_sizes: Kernel size of each level's LSTM.
        pixel_max: Predicted pixels are clipped to this.
        error_activation: Rectifies the two halves of an error.
        A_activation: Follows the convolutions that make A and Ahat above level 0.
        LSTM_activation: Squashes the candidate and the cell state.
        LSTM_inner_activation: Squashes the gates. `hard_sigmoid` is `clip(0.2x + 0.5, 0, 1)`.
        output_mode, extrap_start_time, **kwargs: See `Network`. The units are `R`, `C`, `Ahat`, `A` and `E`
            followed by a level.
        stale_feedback: When extrapolating, feed it the prediction of the frame before, as the authors do.
            Their fine-tuned weights need that. To any others it looks like a stop, and the forecast zigzags.
    """

    cell_class: type[Cell] = PredNetCell

    def __init__(
        self,
        stack_sizes: Sequence[int],
        R_stack_sizes: Sequence[int],
        A_filt_sizes: Sequence[int],
        Ahat_filt_sizes: Sequence[int],
        R_filt_sizes: Sequence[int],
        pixel_max: float = 1.0,
        error_activation: str = "relu",
        A_activation: str = "relu",
        LSTM_activation: str = "tanh",
        LSTM_inner_activation: str = "hard_sigmoid",
        output_mode: str = "error",
        extrap_start_time: int | None = None,
        *,
        stale_feedback: bool = True,
        **kwargs: Any,
    ) -> None:
        architecture = arguments_for(PredNetCell, locals())
        super().__init__(self.cell_class, architecture, output_mode, extrap_start_time, **kwargs)

    @classmethod
    def resized(
        cls, arguments: Mapping[str, Any], channels: int, widths: Sequence[int] | None
    ) -> dict[str, Any]:
        """`widths` are the channels of each level above the frame's. R stays equal to A where it was."""
        A = (channels, *(widths or arguments["stack_sizes"][1:]))
        tied = widths or tuple(arguments["R_stack_sizes"]) == tuple(arguments["stack_sizes"])
        counts = {"A_filt_sizes": len(A) - 1, "Ahat_filt_sizes": len(A), "R_filt_sizes": len(A)}
        filters = {key: stretched(arguments[key], count) for key, count in counts.items() if widths}
        return {
            **arguments,
            **filters,
            "stack_sizes": A,
            "R_stack_sizes": A if tied else arguments["R_stack_sizes"],
        }
