"""Any Keras model from the latest frames to those that follow, as one of our networks."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from precnet_keras.backend.base import Outputs
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Cell, Unit, Units
from precnet_keras.layers.frames import is_measured
from precnet_keras.layers.network import InputSpec, Network
from precnet_keras.layers.resampling import pad_to_multiple
from precnet_keras.layers.rollout import Carry, Rollout


class Window(NamedTuple):
    """Frames lie along the second axis. The counts are (batch, 1, 1, 1, 1)."""

    frames: Tensor  # the latest, oldest first
    forecast: Tensor  # what the model made, from the coming frame on
    left: Tensor  # how much of that is unspent
    started: Tensor


class WindowCell(Cell):
    """One step of a network that remembers only its last `seen` frames, and makes `ahead` frames at once.

    A subclass sets those, `channels` and perhaps `size`, and defines `forecast`. Until it has seen enough
    frames, the first one is repeated. A missing pixel keeps its last value.
    """

    default_loss = "l2"
    settles = False
    seen: int
    ahead: int
    size: tuple[int, int] | None = None

    def forecast(self, frames: Tensor, training: bool = False) -> Tensor:
        """(batch, seen, height, width, channels) -> (batch, ahead, height, width, channels)."""
        raise NotImplementedError

    def units(self) -> dict[str, Unit]:
        return {"Ahat0": Unit(0, self.channels, False)}

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> Window:
        frames, forecast = (
            ops.zeros((batch, count, height, width, self.channels), "float32")
            for count in (self.seen, self.ahead)
        )
        zero = ops.zeros((batch, 1, 1, 1, 1), "float32")
        return Window(frames, forecast, zero, zero)

    def first_predict(self, state: Window) -> tuple[Window, Units]:
        return state, Units(Ahat0=state.forecast[:, 0])

    def predict(self, state: Window) -> tuple[Window, Units]:
        spent = ops.max(state.left) < 1
        if self.ahead == 1:
            forecast = self.forecast(state.frames)
        else:
            rest = ops.concatenate([state.forecast[:, 1:], state.forecast[:, :1]], axis=1)
            forecast = ops.cond(spent, lambda: self.forecast(state.frames), lambda: rest)
        left, units = ops.where(spent, float(self.ahead), state.left) - 1, Units()
        forecast = ops.concatenate([units.tap("Ahat0", forecast[:, 0])[:, None], forecast[:, 1:]], axis=1)
        return state._replace(forecast=forecast, left=left), units

    def correct(self, state: Window, frame: Tensor) -> tuple[Window, Units]:
        frames = ops.concatenate([state.frames[:, 1:], frame[:, None]], axis=1)
        frames = ops.where(state.started > 0, frames, frame[:, None])
        return Window(frames, state.forecast, 0 * state.left, ops.ones_like(state.started)), Units()

    def observe(
        self, state: Window, frame: Tensor, measured: Tensor, extrapolate: Tensor
    ) -> tuple[Window, Units]:
        after, units = super().observe(state, frame, measured, extrapolate)
        return after._replace(left=ops.where(extrapolate, state.left, after.left)), units

    def stand_in(self, state: Window) -> Tensor:
        return state.forecast[:, 0]

    def expected(self, state: Window) -> Tensor:
        return state.frames[:, -1]


class WindowRollout(Rollout):
    """A clip that ends in a forecast runs the model only for that, which is how it is trained.

    Each entry before the forecast is then the frame before it.
    """

    def run(
        self,
        clips: Tensor,
        extrap_start_time: int | None = None,
        recompute: bool = False,
        training: bool = False,
        carry: Carry | None = None,
        signals: Tensor | None = None,
    ) -> Outputs:
        cell, length = self.cell, clips.shape[1]
        if not (extrap_start_time and length and extrap_start_time < length):
            return super().run(clips, extrap_start_time, recompute, training, carry, signals)
        seen = ops.unstack(clips[:, :extrap_start_time], extrap_start_time, axis=1)
        seen = [pad_to_multiple(frame, self.multiple) for frame in seen]
        frames = [ops.zeros_like(seen[0])]
        for frame in seen:
            frames.append(ops.where(is_measured(frame), frame, frames[-1]))
        predicted, steps = frames[:-1], self._steps(ops.shape(clips)[0], length, extrap_start_time, signals)
        while len(predicted) < length:
            window = [*[frames[1]] * cell.seen, *frames[1:]][-cell.seen :]
            made = ops.unstack(cell.forecast(ops.stack(window, axis=1), training), cell.ahead, axis=1)
            for frame, (course, changes) in zip(made, steps[len(predicted) :], strict=False):
                frames.append(changes["Ahat0"](frame) if changes else frame)
                predicted.append(self.steering.moved(course, frames[-1]) if self.steering else frame)
        _, _, height, width, _ = ops.shape(clips)
        return {key: ops.stack(predicted[:length], axis=1)[:, :, :height, :width] for key in self.readouts}

    def _steps(self, batch: Tensor, length: int, seen: int, signals: Tensor | None) -> list[tuple[Any, Any]]:
        """For each frame of a clip, the course of any signals and their changes."""
        if self.steering is None:
            return [(None, None)] * length
        steps = [(self.steering.blank(batch), None)]
        for t in range(1, length):
            steps.append(
                self.steering.step(steps[-1][0], None if signals is None else signals[:, t], t <= seen)
            )
        return steps


class WindowNetwork(Network):
    """The network of a `WindowCell`."""

    driver = WindowRollout

    @property
    def spec(self) -> InputSpec:
        return super().spec._replace(size=self.cell.size, seen=self.cell.seen, ahead=self.cell.ahead)


class FeedForwardCell(WindowCell):
    """One step of `FeedForward`."""

    def __init__(self, model: Mapping[str, Any], shape: Sequence[Any], uint8: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.model, self.uint8 = keras.saving.deserialize_keras_object(copy.deepcopy(model)), uint8
        self.seen, height, width, self.channels = shape
        self.size = height and width and (height, width)
        given = (self.seen, *(self.size or (64, 64)), self.channels)
        made = self.model(keras.KerasTensor((1, *given), "uint8" if uint8 else "float32"))
        found: Any = getattr(made, "shape", ())
        if len(found) not in (4, 5) or any(
            a not in (b, None) for a, b in zip(found[-3:], given[1:], strict=True)
        ):
            raise InputError(
                f"{self.model.name} must return one frame or several like those that it takes, but for "
                f"{(1, *given)} it gives {found or type(made).__name__}."
            )
        self.ahead = (found[1] or self.seen) if len(found) == 5 else 1

    def forecast(self, frames: Tensor, training: bool = False) -> Tensor:
        given = ops.cast(ops.round(255 * ops.clip(frames, 0, 1)), "uint8") if self.uint8 else frames
        made = self.model(given, training=training)
        scale = 255 if keras.backend.standardize_dtype(made.dtype) == "uint8" else 1
        batch, _, *frame = ops.shape(frames)
        return ops.reshape(ops.cast(made, "float32") / scale, (batch, self.ahead, *frame))


@keras.saving.register_keras_serializable(package="precnet_keras")
class FeedForward(WindowNetwork):
    """A Keras model of yours, with all that our networks have: training, streams and exports. `of` makes one.

    Args:
        model: The config of a model from (batch, seen, height, width, channels) to the next frame, or to
            several. To go further than it does, its forecast joins the frames seen, and the oldest drop out.
        shape, uint8: Its input's last four sides, and its type.
        **kwargs: See `Network`. `cell.model` is the model itself.
    """

    def __init__(
        self, model: Mapping[str, Any], shape: Sequence[Any], uint8: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(FeedForwardCell, {"model": model, "shape": shape, "uint8": uint8}, **kwargs)

    @classmethod
    def of(cls, model: keras.Model, seen: int) -> "FeedForward":
        """A network with a copy of a model. It sees `seen` frames, unless the model's input has a length."""
        inputs = getattr(model, "inputs", None)
        shape = inputs[0].shape if inputs else (model.get_build_config() or {}).get("input_shape", ())
        if len(inputs or ()) > 1 or len(shape) != 5 or not shape[-1]:
            raise InputError(
                f"{model.name} must have one input of (batch, time, height, width, channels). Build it on a "
                "keras.Input, or call it once."
            )
        config = keras.saving.serialize_keras_object(model) | {"compile_config": None}
        uint8 = bool(inputs and inputs[0].dtype == "uint8")
        try:
            network = cls(
                config, (shape[1] or seen, *shape[2:]), uint8, return_sequences=True, name="network"
            )
        except (NotImplementedError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"{model.name} could not be loaded from a file. Register its own layers with "
                "keras.saving.register_keras_serializable, and use no Lambda."
            ) from error
        network.cell.model.set_weights(model.get_weights())
        return network
