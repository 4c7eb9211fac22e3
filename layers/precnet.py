"""PreCNet (Straka, Svoboda and Hoffmann, 2023): Algorithm 1 of the paper."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras

from precnet_keras.layers.activations import Tensor, activation_named, hard_sigmoid
from precnet_keras.layers.cell import Cell, Unit, Units, patch_level, pyramid, sizes
from precnet_keras.layers.convolution import BottleneckLSTM, Coarse, ConvLSTM, Convolution
from precnet_keras.layers.network import Network, arguments_for, stretched
from precnet_keras.layers.resampling import from_patches, pool, to_patches


class PreCNetState(NamedTuple):
    """The paper's letters. Each field has one map a level."""

    R: list[Tensor]  # representation: the hidden state of the level's LSTMs
    C: list[Tensor]  # their cell state
    Ahat: list[Tensor]  # the level's prediction of A
    A: list[Tensor]  # the frame, or the pooled representation of the level below
    E: list[Tensor]  # the error between the two


class PreCNetCell(Cell):
    """One step of PreCNet. The arguments are those of `PreCNet`."""

    def __init__(
        self,
        stack_sizes: Sequence[int],
        R_stack_sizes: Sequence[int],
        Ahat_filt_sizes: Sequence[int],
        R_filt_sizes: Sequence[int],
        pixel_max: float = 1.0,
        error_activation: str = "relu",
        Ahat_activation: str = "relu",
        LSTM_activation: str = "tanh",
        LSTM_inner_activation: str = "hard_sigmoid",
        single_lstm: bool = False,
        patch: int = 1,
        bottleneck: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.halvings = patch_level(patch)
        levels = max(len(stack_sizes), 1)
        self.A_sizes = A = sizes("stack_sizes", stack_sizes, levels)
        self.R_sizes = R = sizes("R_stack_sizes", R_stack_sizes, levels)
        Ahat_filt_sizes = sizes("Ahat_filt_sizes", Ahat_filt_sizes, levels)
        R_filt_sizes = sizes("R_filt_sizes", R_filt_sizes, levels)
        if R[:-1] != A[1:]:
            raise ValueError(
                "Each level predicts the representation below it, so `R_stack_sizes[i]` must equal "
                f"`stack_sizes[i + 1]`. Received: stack_sizes={A}, R_stack_sizes={R}"
            )
        self.channels, self.top = A[0], levels - 1
        self.error_units = tuple(f"Ebu{level}" for level in range(levels))
        if type(self) is PreCNetCell and patch == 1:  # a subclass may add something that depends on position
            self.reach = sum(
                size // 2 * 2**i
                for stack in (Ahat_filt_sizes, R_filt_sizes[:-1])
                for i, size in enumerate(stack)
            )
        self.pixel_max, self.single_lstm, self.patch = pixel_max, single_lstm, patch
        self.error_activation = error_activation
        self.activate = activation_named(Ahat_activation)

        def lstm(name: str, level: int, *inputs: int | Coarse) -> ConvLSTM | BottleneckLSTM:
            shape = (inputs, R[level], R_filt_sizes[level], LSTM_activation, LSTM_inner_activation)
            kind = BottleneckLSTM if bottleneck else ConvLSTM
            return kind(*shape, name=f"{name}_{level}", dtype=self.dtype_policy)

        A, lower = (A[0] * patch**2, *A[1:]), range(self.top)
        if single_lstm:
            self.down = [lstm("down", i, Coarse(2 * A[i + 1]), 2 * A[i]) for i in lower]
            self.up = []
        else:
            self.down = [lstm("down", i, Coarse(2 * A[i + 1])) for i in lower]
            self.up = [lstm("up", i, 2 * A[i]) for i in lower]
        self.down.append(lstm("down", self.top, 2 * A[-1]))
        self.decoders = [
            Convolution([R[i]], A[i], Ahat_filt_sizes[i], name=f"ahat_{i}", dtype=self.dtype_policy)
            for i in range(levels)
        ]

    def predict(self, state: PreCNetState) -> tuple[PreCNetState, Units]:
        R, C, Ahat, A, E = map(list, state)
        units = Units()
        for i in reversed(range(self.levels)):
            errors = [E[i]] if i == self.top else [E[i + 1], E[i]] if self.single_lstm else [E[i + 1]]
            R[i], C[i] = self.down[i].update(R[i], C[i], *errors)
            R[i], C[i] = units.tap(f"Rtd{i}", R[i]), units.tap(f"Ctd{i}", C[i])
            if i > 0:
                Ahat[i] = units.tap(f"Ahat{i}", self.activate(self.decoders[i].convolve(R[i])))
                E[i] = units.tap(f"Etd{i}", self.error(Ahat[i], units.tap(f"Atd{i}", A[i])))
        Ahat[0] = self.clipped(from_patches(self.decoders[0].convolve(R[0]), self.patch), units)
        return PreCNetState(R, C, Ahat, A, E), units

    def correct(self, state: PreCNetState, frame: Tensor) -> tuple[PreCNetState, Units]:
        R, C, Ahat, A, E = map(list, state)
        units = Units()
        # The paper compares the frame at the foot of the top-down phase, so these go by two names.
        A[0] = units.tap("Abu0", units.tap("Atd0", frame))
        E[0] = to_patches(units.tap("Ebu0", units.tap("Etd0", self.error(Ahat[0], A[0]))), self.patch)
        for i in range(self.top):
            if self.single_lstm:
                R[i], C[i] = self.down[i].update(R[i], C[i], E[i + 1], E[i])
            else:
                R[i], C[i] = self.up[i].update(R[i], C[i], E[i])
            R[i], C[i] = units.tap(f"Rbu{i}", R[i]), units.tap(f"Cbu{i}", C[i])
            A[i + 1] = units.tap(f"Abu{i + 1}", pool(R[i]))
            E[i + 1] = units.tap(f"Ebu{i + 1}", self.error(Ahat[i + 1], A[i + 1]))
        return PreCNetState(R, C, Ahat, A, E), units

    def stand_in(self, state: PreCNetState) -> Tensor:
        return state.Ahat[0]

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> PreCNetState:
        depths = (self.channels * self.patch**2, *self.A_sizes[1:])
        R, C, A, E = (
            pyramid(batch, height // self.patch, width // self.patch, each)
            for each in (self.R_sizes, self.R_sizes, depths, [2 * a for a in depths])
        )
        A[0] = from_patches(A[0], self.patch)
        return PreCNetState(R, C, A, list(A), E)

    def start_safely(self) -> None:
        """Smooth gates also start by remembering."""
        self.start_grey(self.decoders[0])
        for each in self.convolutions():
            if isinstance(each, ConvLSTM) and each.gate is not hard_sigmoid:
                each.start_remembering()

    def units(self) -> dict[str, Unit]:
        """With patches, every map but those of the frame itself is that much coarser."""
        return {
            name: unit._replace(level=unit.level + self.halvings) if unit.level or name[0] in "RC" else unit
            for name, unit in precnet_units(self.A_sizes, self.R_sizes).items()
        }


def precnet_units(A_sizes: Sequence[int], R_sizes: Sequence[int]) -> dict[str, Unit]:
    """The units of both phases, for levels of these channels."""
    units = {"Z0": Unit(0, A_sizes[0], False)}
    for i, (A, R) in enumerate(zip(A_sizes, R_sizes, strict=True)):
        units |= {f"Rtd{i}": Unit(i, R, False), f"Ctd{i}": Unit(i, R, False), f"Ahat{i}": Unit(i, A, False)}
        units |= {f"Atd{i}": Unit(i, A, i == 0), f"Etd{i}": Unit(i, 2 * A, i == 0)}
        units |= {f"Abu{i}": Unit(i, A, True), f"Ebu{i}": Unit(i, 2 * A, True)}
        if i < len(A_sizes) - 1:
            units |= {f"Rbu{i}": Unit(i, R, True), f"Cbu{i}": Unit(i, R, True)}
    return units


@keras.saving.register_keras_serializable(package="precnet_keras")
class PreCNet(Network):
    """PreCNet over a whole clip, with the constructor of the authors' layer.

    Args:
        stack_sizes: Channels of the target A at each level. The first is the frame's.
        R_stack_sizes: Channels of the representation R. `R_stack_sizes[i]` equals `stack_sizes[i + 1]`.
        Ahat_filt_sizes: Kernel size of each level's decoder.
        R_filt_sizes: Kernel size of each level's LSTMs.
        pixel_max: Predicted pixels are clipped to this.
        error_activation: Rectifies the two halves of an error.
        Ahat_activation: Follows the decoders above level 0.
        LSTM_activation: Squashes the candidate and the cell state.
        LSTM_inner_activation: Squashes the gates. `hard_sigmoid` is `clip(0.2x + 0.5, 0, 1)`.
        output_mode, extrap_start_time, **kwargs: See `Network`. The units are `Rtd`, `Ctd`, `Ahat`, `Atd`,
            `Etd`, `Abu`, `Ebu`, `Rbu` and `Cbu` followed by a level; the top level has no `Rbu` or `Cbu`.
        single_lstm: Give each level one LSTM, which runs in both phases and reads the newest error from
            above and the level's own.
        patch: The bottom level takes each square of this side as one pixel. The paper's is 1. At 4, every
            map has a sixteenth of the pixels, and a convolution sees four times as far.
        bottleneck: Use `BottleneckLSTM`s, which are cheaper than the paper's.
    """

    cell_class: type[Cell] = PreCNetCell

    def __init__(
        self,
        stack_sizes: Sequence[int],
        R_stack_sizes: Sequence[int],
        Ahat_filt_sizes: Sequence[int],
        R_filt_sizes: Sequence[int],
        pixel_max: float = 1.0,
        error_activation: str = "relu",
        Ahat_activation: str = "relu",
        LSTM_activation: str = "tanh",
        LSTM_inner_activation: str = "hard_sigmoid",
        output_mode: str = "error",
        extrap_start_time: int | None = None,
        *,
        single_lstm: bool = False,
        patch: int = 1,
        bottleneck: bool = False,
        **kwargs: Any,
    ) -> None:
        architecture = arguments_for(PreCNetCell, locals())
        super().__init__(self.cell_class, architecture, output_mode, extrap_start_time, **kwargs)

    @classmethod
    def resized(
        cls, arguments: Mapping[str, Any], channels: int, widths: Sequence[int] | None
    ) -> dict[str, Any]:
        """`widths` are the channels of each level's representation."""
        R = tuple(widths or arguments["R_stack_sizes"])
        A = (channels, *(R[:-1] if widths else arguments["stack_sizes"][1:]))
        filters = {
            key: stretched(value, len(R)) for key, value in arguments.items() if widths and "filt" in key
        }
        return {**arguments, **filters, "stack_sizes": A, "R_stack_sizes": R}
