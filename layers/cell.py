"""The contract between an architecture and the time loop."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, TypeAlias

import keras
import numpy as np
from keras import ops

from precnet_keras.backend.current import BACKEND
from precnet_keras.layers.activations import Tensor, activation_named, split_error
from precnet_keras.layers.convolution import Convolution
from precnet_keras.layers.fast_conv.mode import holding

State: TypeAlias = Any
WHOLE_FRAME = 14
"""The level of a unit that has one value for the whole frame."""

_clamps: ContextVar[Mapping[str, Tensor]] = ContextVar("clamps")
_changes: ContextVar[Mapping[str, Callable[[Tensor], Tensor]]] = ContextVar("changes")


class Unit(NamedTuple):
    """A named map that a cell computes at every step.

    Attributes:
        level: The map is `2 ** level` times coarser than the frame.
        channels: Its depth.
        sees_frame: Whether entry t depends on frame t: `correct` computes it, or the `predict` after that.
    """

    level: int
    channels: int
    sees_frame: bool


class Units(dict[str, Tensor]):
    """The named maps of one phase."""

    def tap(self, name: str, value: Tensor) -> Tensor:
        """Record a map, and return the one to carry on with: the same, unless it is steered or clamped."""
        if change := _changes.get({}).get(name):
            value = change(value)
        clamp = _clamps.get({}).get(name)
        if clamp is not None:
            clamp = ops.convert_to_tensor(clamp, "float32")
            for axis in (-3, -2)[max(0, 3 - clamp.ndim) :]:
                if 1 < clamp.shape[axis] < value.shape[axis]:  # The unit is padded, and the clamp is not.
                    places = np.minimum(np.arange(value.shape[axis]), clamp.shape[axis] - 1)
                    clamp = ops.take(clamp, places, axis=clamp.ndim + axis)
            value = ops.where(ops.isnan(clamp), value, clamp)
        self[name] = value
        return value


def clamping(clamps: Mapping[str, Tensor]) -> AbstractContextManager[None]:
    """Hold units at the given values inside the block. Values broadcast, and NaN leaves an entry free."""
    return holding(_clamps, clamps)


def steering(changes: Mapping[str, Callable[[Tensor], Tensor]]) -> AbstractContextManager[None]:
    """Pass units through these functions inside the block."""
    return holding(_changes, changes)


class Cell(keras.layers.Layer):
    """One time step of a network that predicts each frame before it sees it.

    A state is a named tuple whose fields are float32 maps or lists of them. Heights and widths are
    multiples of `coarsest`; the time loop pads frames to make them so.

    A subclass sets `channels`, and defines `units`, `initial_state`, `predict`, `correct` and `stand_in`.
    One of its units is `Ahat0`, the predicted frame. It may hold any Keras layers that have no state but
    their weights. Only `Convolution` and `ConvLSTM` get the fast CPU path.

    Attributes:
        channels: Channels of a frame.
        pixel_max: Predicted pixels are clipped to this.
        error_activation: The name of the activation that rectifies the two halves of an error.
        error_units: The error unit of each level after the frame has been seen, if it has such units.
        results: The units that users want beside the prediction and the heads', which an export puts out.
        self_taught: How it learns a head's unit from data that has no targets, by that unit.
        settles: Whether its two phases can run several times on one frame. One that measures motion cannot.
        elementwise: Whether much of a step is small operations on each pixel, which only XLA makes fast.
        side_units: The units that `side_loss` reads.
        member_units: Those from which it draws members, by `noise_shapes` and `draw_member`, if it can.
        default_loss: The name of the pixel loss that it is trained by, unless another is chosen.
        reach: Set it only if the first top-down phase gives the same values at every pixel that is further
            than this from an edge. That phase is then computed on a small frame.
    """

    channels: int
    pixel_max: float = 1.0
    error_activation: str = "relu"
    error_units: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    self_taught: ClassVar[Mapping[str, str]] = {}
    settles: bool = True
    elementwise: bool = False
    side_units: tuple[str, ...] = ()
    member_units: tuple[str, ...] = ()
    default_loss: str = "l1"
    reach: int | None = None

    @property
    def levels(self) -> int:
        """How many levels the loss can weigh."""
        return max(1, len(self.error_units))

    @property
    def coarsest(self) -> int:
        """How many pixels of the frame one pixel of the top level spans."""
        return 2 ** max(unit.level for unit in self.units().values() if unit.level < WHOLE_FRAME)

    def units(self) -> dict[str, Unit]:
        """Every unit, by name."""
        raise NotImplementedError

    def steered(self) -> dict[str, float]:
        """The units that signals change, each with a factor on how fast that is learned.

        By default they are the top-down representations, or else any, or else the predicted frame.
        """
        named = {name: unit for name, unit in self.units().items() if name.startswith("R")}
        return dict.fromkeys([x for x in named if not named[x].sees_frame] or named, 3.0) or {"Ahat0": 0.3}

    def convolutions(self) -> list[Convolution]:
        """Every `Convolution` that the cell holds, at any depth."""
        return [layer for layer in layers_in(self) if isinstance(layer, Convolution)]

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> State:
        """The state before the first frame."""
        raise NotImplementedError

    def predict(self, state: State) -> tuple[State, Units]:
        """The top-down phase. It gets no frame, so it cannot leak one."""
        raise NotImplementedError

    def first_predict(self, state: State) -> tuple[State, Units]:
        """The top-down phase before any frame. By default it is like the others."""
        return self.predict(state)

    def correct(self, state: State, frame: Tensor) -> tuple[State, Units]:
        """The bottom-up phase."""
        raise NotImplementedError

    def stand_in(self, state: State) -> Tensor:
        """What takes the place of the frame when extrapolating."""
        raise NotImplementedError

    def observe(
        self, state: State, frame: Tensor, measured: Tensor, extrapolate: Tensor
    ) -> tuple[State, Units]:
        """The bottom-up phase for a frame that may be missing, in part or whole.

        A missing pixel is no evidence: it takes its predicted value, so its error is zero.

        Args:
            frame: It is 0 where it is missing.
            measured: Booleans of the frame's shape.
            extrapolate: Whether the frame is to be ignored, as a tensor or a plain `bool`.
        """
        return self.correct(state, self.shown(state, frame, measured, extrapolate))

    def shown(self, state: State, frame: Tensor, measured: Tensor, extrapolate: Tensor) -> Tensor:
        """The frame that `observe` corrects by."""
        return ops.where(extrapolate, self.stand_in(state), ops.where(measured, frame, self.expected(state)))

    def expected(self, state: State) -> Tensor:
        """The prediction of the coming frame. By default it is the stand-in."""
        return self.stand_in(state)

    def error(self, prediction: Tensor, target: Tensor) -> Tensor:
        """The error units for a prediction and its target."""
        return split_error(prediction, target, activation_named(self.error_activation))

    def clipped(self, drive: Tensor, units: Units) -> Tensor:
        """The predicted frame `Ahat0`, from its value `Z0` before the clip."""
        return units.tap("Ahat0", ops.minimum(ops.relu(units.tap("Z0", drive)), self.pixel_max))

    def side_loss(self, units: Mapping[str, Tensor], cuts: Tensor) -> Tensor:
        """A further loss, as (batch, time), for training on long shots. `cuts` marks where one begins."""
        return ops.zeros_like(cuts, "float32")

    def start_safely(self) -> None:
        """Change the first weights, where the usual ones make training fail. By default, do nothing."""

    def start_grey(self, decoder: Convolution) -> None:
        """Move an untrained cell's prediction from black, where its ReLU is about to die, to mid-grey."""
        decoder.bias.assign(ops.full(decoder.bias.shape, self.pixel_max / 2))

    def build(self, input_shape: Any = None) -> None:
        """Keras's own layers make their weights when they are first called, so take one small step."""
        if not all(layer.built for layer in layers_in(self)):
            side = 8 * self.coarsest
            state, _ = self.predict(self.initial_state(1, side, side))
            self.correct(state, ops.zeros((1, side, side, self.channels)))


def layers_in(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """The layers among a layer's attributes, and among theirs, each once."""
    found = []
    for child in keras.tree.flatten([x for name, x in BACKEND.attributes(layer).items() if name[0] != "_"]):
        if isinstance(child, keras.layers.Layer):
            found += [child, *layers_in(child)]
    return list({id(each): each for each in found}.values())


def pyramid(batch: Tensor, height: Tensor, width: Tensor, channels: Sequence[int]) -> list[Tensor]:
    """One map of zeros a level, each half the size of the one before."""
    return [
        ops.zeros((batch, height // 2**level, width // 2**level, depth), "float32")
        for level, depth in enumerate(channels)
    ]


def sizes(name: str, values: Sequence[int], count: int) -> tuple[int, ...]:
    """Check a constructor argument that lists channel counts or kernel sizes."""
    if len(values) != count or not all(isinstance(value, Integral) and value > 0 for value in values):
        raise ValueError(f"`{name}` must hold {count} positive whole numbers. Received: {name}={values}")
    return tuple(map(int, values))


def patch_level(patch: int) -> int:
    """Check a constructor's `patch`, and return the level of a map that has one pixel for each."""
    if patch not in (1, 2, 4, 8):
        raise ValueError(f"`patch` must be 1, 2, 4 or 8. Received: patch={patch}")
    return int(patch).bit_length() - 1
