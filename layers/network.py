"""A cell as a Keras layer over whole clips, with the output modes of the original programs."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from precnet_keras.backend.start import start_backend
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.data_utils.wording import counted
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Cell, layers_in
from precnet_keras.layers.frames import guard, to_unit_range
from precnet_keras.layers.resampling import cells_across
from precnet_keras.layers.rollout import Carry, Clamps, Readout, Rollout
from precnet_keras.layers.steering import Signal, Steering

_MOST_ITERATIONS = 1000


class InputSpec(NamedTuple):
    """The frames that something which forecasts can take. None leaves a matter open.

    Attributes:
        channels: How many they have. One that takes three also takes grey frames.
        format: The size, rate and range of the footage that it was trained on.
        size: The only height and width that it takes.
        seen: How many of the latest frames it looks at, if it remembers no others.
        ahead: How many frames it makes at once from those.
        any_size: It brings large frames to its own scale by itself, so it is best given them whole.
        fastest: It can follow footage at any rate up to so many frames a second.
        signals: The names of the signals that it takes beside the frames.
        whole_width: It needs the camera's whole view with square pixels, and by default this many columns.
        whole_pixels: That view keeps its number of pixels instead, whatever its shape: this, or the format's.
    """

    channels: int | None = None
    format: FrameFormat | None = None
    size: tuple[int, int] | None = None
    seen: int | None = None
    ahead: int = 1
    any_size: bool = False
    fastest: float | None = None
    signals: tuple[str, ...] = ()
    whole_width: int | None = None
    whole_pixels: int | None = None

    @property
    def usual_format(self) -> FrameFormat:
        """The footage that it was trained on, or else the default one that it can take."""
        default = FrameFormat(*self.size) if self.size else FrameFormat()
        return self.format or dataclasses.replace(default, channels=self.channels or default.channels)

    def whole_view(self, shape: Sequence[int]) -> tuple[int, int]:
        """The size at which it sees all of a frame of this shape, with square pixels."""
        width = self.format.width if self.format else self.whole_width or shape[1]
        if self.whole_pixels:
            pixels = self.format.height * self.format.width if self.format else self.whole_pixels
            width = max(1, round((pixels * shape[1] / shape[0]) ** 0.5))
        return max(1, round(shape[0] * width / shape[1])), width


def _mean(unit: Tensor) -> Tensor:
    return ops.mean(unit, axis=(1, 2, 3))


def _plain(value: Any) -> Any:
    """What JSON can hold of a NumPy value, or of a sequence or a mapping of Keras's own."""
    return dict(value) if isinstance(value, Mapping) else np.asarray(value).tolist()


def arguments_for(cell_class: type[Cell], given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a layer's arguments, as `locals()` gives them, that its cell takes."""
    return {
        name: given[name]
        for name in inspect.signature(cell_class.__init__).parameters
        if name not in ("self", "kwargs")
    }


def stretched(values: Sequence[Any], count: int) -> tuple[Any, ...]:
    """One value a level, for another number of levels. The last is repeated."""
    return (*values, *[values[-1]] * count)[:count]


class Network(keras.layers.Layer):
    """The base of `PreCNet` and its relatives: what `keras.layers.LSTM` is to `LSTMCell`.

    Args:
        cell_class, architecture: The cell is `cell_class(**architecture)`. The architecture is saved as
            JSON, and given back to the constructor of the subclass by name.
        output_mode: `prediction`; `error`, the mean of each level's error unit; `all`, the flattened
            prediction followed by those means; or the name of a unit.
        extrap_start_time: From this step, counted from 0, the network is fed its own prediction.
        return_sequences: Return every step, not only the last.
        recompute: Run each step again in the backward pass, which saves most of the memory of training.
        data_format: Only `channels_last`.
        cell: Another layer's cell, to share its weights.
        frozen: The places in `weights` of those that are not trained, which is how a file keeps them so.
        trained_side: The short side of the frames that it was trained on, for a network that takes any size.
        iterations: Run the two phases this many times on each frame before time moves on. Units are those of
            the last iteration, but `error` is that of the first, before the network has taken the frame in.
        signals: The `Signal`s that it takes beside the frames.

    Attributes:
        needs: What the architecture asks of its frames.
        driver: The kind of `Rollout` that runs the cell.

    Call arguments:
        clips: (batch, time, height, width, channels), as uint8 or as floats in [0, 1]. Any length and size.
            NaN marks a missing pixel.
        output_mode: Overrides the layer's. A list of modes gives a dict, from one pass.
        extrap_start_time: Overrides the layer's.
        training: Changes the speed, never the result.
        signals: (batch, time, columns). The prediction of frame t reads rows 1 to t. NaN is missing.
        carry: For a clip that goes on from an earlier one.

    Output shape:
        (batch, time, ...) with `return_sequences`, otherwise (batch, ...). Step t of `prediction` is made
        from the frames before t.
    """

    needs = InputSpec()
    driver = Rollout

    def __init__(
        self,
        cell_class: Callable[..., Cell],
        architecture: Mapping[str, Any],
        output_mode: str | None = None,
        extrap_start_time: int | None = None,
        *,
        return_sequences: bool = False,
        recompute: bool = False,
        data_format: str | None = None,
        cell: Cell | None = None,
        trainable: bool = True,
        frozen: Sequence[int] = (),
        trained_side: int | None = None,
        iterations: int = 1,
        signals: Sequence[Sequence[Any]] = (),
        **kwargs: Any,
    ) -> None:
        start_backend()
        super().__init__(autocast=False, **kwargs)
        if data_format not in (None, "channels_last"):
            raise ValueError(f"Frames must be channels last. Received: data_format={data_format!r}")
        if extrap_start_time is not None and extrap_start_time < 0:
            raise ValueError(f"`extrap_start_time` counts steps from 0. Received: {extrap_start_time}")
        self.cell = cell or cell_class(**architecture, name="cell", dtype=self.dtype_policy)
        self._signals = json.dumps([Signal(*each) for each in signals])
        if signals and not cell:
            units = {name: (self.cell.units()[name].channels, x) for name, x in self.cell.steered().items()}
            self.cell.steering = Steering(self.signals, units, name="steering")
        self.cell.build()
        self.iterations = self.checked_iterations(iterations)
        if not trainable:  # Keras passes it on to inner layers only when it changes, after they are made.
            self.trainable = False
        self._freeze(frozen)
        self._architecture = json.dumps(dict(architecture), default=_plain)
        self.output_mode = output_mode or ("error" if self.cell.error_units else "prediction")
        self.extrap_start_time, self.trained_side = extrap_start_time, trained_side
        self.return_sequences, self.recompute = return_sequences, recompute
        self.input_spec = keras.InputSpec(ndim=5, axes={-1: self.cell.channels})
        self._readouts(self.output_mode)

    def build(self, input_shape: Any) -> None:
        """The cell has made its weights already."""

    def call(
        self,
        clips: Tensor,
        output_mode: str | Sequence[str] | None = None,
        extrap_start_time: int | None = None,
        training: bool = False,
        carry: Carry | None = None,
        signals: Tensor | None = None,
    ) -> Any:
        if signals is not None:
            if signals.ndim != 3 or signals.shape[2] not in (len(self.signals), None):
                raise InputError(
                    f"This network takes {counted(len(self.signals), 'signal')}, as (batch, time, columns), "
                    f"but got {tuple(signals.shape)}. `model.with_signals` gives a model some."
                )
            if None not in (signals.shape[1], clips.shape[1]) and signals.shape[1] != clips.shape[1]:
                raise InputError(
                    f"The clips have {clips.shape[1]} frames, but {signals.shape[1]} rows of signals."
                )
            signals = ops.cast(signals, "float32")
        modes = output_mode or self.output_mode
        wanted = [modes] if isinstance(modes, str) else modes
        readouts = {key: readout for mode in wanted for key, readout in self._readouts(mode).items()}
        start = self.extrap_start_time if extrap_start_time is None else extrap_start_time
        spoiled = guard(clips, self.cell.pixel_max)
        kept = self.rollout(readouts).run(
            to_unit_range(clips), start, self.recompute, training, carry, signals
        )
        if spoiled is not None:
            kept = {key: value + spoiled for key, value in kept.items()}
        if not self.return_sequences:
            kept = {key: value[:, -1:] for key, value in kept.items()}
        outputs = {mode: self._assemble(mode, kept) for mode in wanted}
        if not self.return_sequences:
            outputs = {mode: value[:, 0] for mode, value in outputs.items()}
        return outputs[modes] if isinstance(modes, str) else outputs

    def compute_output_spec(
        self,
        clips: Tensor,
        output_mode: str | Sequence[str] | None = None,
        extrap_start_time: int | None = None,
        training: bool = False,
        carry: Carry | None = None,
        signals: Tensor | None = None,
    ) -> Any:
        mode = output_mode or self.output_mode
        if not isinstance(mode, str):
            return {each: self.compute_output_spec(clips, each) for each in mode}
        return keras.KerasTensor(self._shape(clips.shape, mode), "float32")

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> tuple[int | None, ...]:
        return self._shape(input_shape, self.output_mode)

    def get_config(self) -> dict[str, Any]:
        frozen = [place for place, weight in enumerate(self.weights) if not weight.trainable]
        return {
            "name": self.name,
            "trainable": self.trainable,
            **({"frozen": frozen} if frozen and self.trainable else {}),
            **({"trained_side": self.trained_side} if self.trained_side else {}),
            **({"iterations": self.iterations} if self.iterations > 1 else {}),
            **({"signals": json.loads(self._signals)} if self.signals else {}),
            "dtype": keras.dtype_policies.serialize(self.dtype_policy),
            **self.architecture,
            "output_mode": self.output_mode,
            "extrap_start_time": self.extrap_start_time,
            "return_sequences": self.return_sequences,
            "recompute": self.recompute,
        }

    @classmethod
    def resized(
        cls, arguments: Mapping[str, Any], channels: int, widths: Sequence[int] | None
    ) -> dict[str, Any]:
        """A preset's arguments, changed for frames of `channels` and, if given, for other `widths`.

        By default those are the constructor's arguments of the same names.
        """
        return {**arguments, "channels": channels, **({"widths": widths} if widths else {})}

    def rollout(self, readouts: Mapping[str, Readout], clamps: Clamps | None = None) -> Rollout:
        """What runs the cell through time, and keeps these units."""
        return self.driver(self.cell, readouts, clamps, self.trained_side, self.iterations)

    def checked_iterations(self, iterations: int) -> int:
        """The number, if the cell can run so many."""
        if not (isinstance(iterations, Integral) and 1 <= iterations <= _MOST_ITERATIONS):
            raise InputError(f"Iterations must be from 1 to {_MOST_ITERATIONS:,}, but got {iterations!r}.")
        if iterations > 1 and not self.cell.settles:
            raise InputError(
                f"{type(self).__name__} would take a repeated frame for a stop, so it cannot settle. "
                "PreCNet and PredNet can."
            )
        return int(iterations)

    @property
    def spec(self) -> InputSpec:
        """The frames that it takes."""
        return self.needs._replace(channels=self.cell.channels, signals=tuple(x.name for x in self.signals))

    @property
    def signals(self) -> list[Signal]:
        """Those that it takes."""
        return [Signal(*each) for each in json.loads(self._signals)]

    @property
    def architecture(self) -> dict[str, Any]:
        """The cell's arguments."""
        return json.loads(self._architecture)

    @property
    def widest_convolution(self) -> int:
        """Its input channels times its output channels."""
        return max(
            (each.kernel.shape[2] * each.kernel.shape[3] for each in self.cell.convolutions()), default=0
        )

    def twin(self) -> Self:
        """Another layer with the same settings and the very same weights."""
        return type(self)(**self.get_config(), cell=self.cell)

    def copy(self, **changes: Any) -> Self:
        """Another layer with a copy of the weights, frozen where these are, and changes to its settings."""
        config = self.get_config() | changes
        if "trainable" in changes:
            config.pop("frozen", None)
        copy = type(self).from_config(config)
        ours, theirs = self.get_weights(), copy.get_weights()  # Those for signals come last, and may be new.
        copy.set_weights(ours[: len(theirs)] + theirs[len(ours) :])
        return copy

    def _freeze(self, places: Sequence[int]) -> None:
        """Freeze these weights, and every inner layer that has no others."""
        weights = self.weights
        for place in places:
            weights[place].trainable = False
        for layer in [self.cell, *layers_in(self.cell)] if places else ():
            if layer.weights and not layer.trainable_weights:
                layer.trainable = False

    def _readouts(self, mode: str) -> dict[str, Readout]:
        units = self.cell.units()
        means = {f"mean {name}": Readout(name, _mean, "first") for name in self.cell.error_units}
        prediction = {"Ahat0": Readout("Ahat0")}
        modes = {"prediction": prediction} | ({"error": means, "all": prediction | means} if means else {})
        modes |= {name: {name: Readout(name)} for name in units}
        if mode not in modes:
            raise ValueError(f"`output_mode` must be one of {', '.join(modes)}. Received: {mode!r}")
        return modes[mode]

    def _assemble(self, mode: str, kept: dict[str, Tensor]) -> Tensor:
        if mode == "error":
            return ops.stack([kept[key] for key in self._readouts(mode)], axis=-1)
        if mode == "all":
            batch, time, height, width, channels = ops.shape(kept["Ahat0"])
            flat = ops.reshape(kept["Ahat0"], (batch, time, height * width * channels))
            return ops.concatenate([flat, self._assemble("error", kept)], axis=-1)
        return kept["Ahat0" if mode == "prediction" else mode]

    def _shape(self, input_shape: Sequence[Any], mode: str) -> tuple[int | None, ...]:
        batch, time, height, width, channels = input_shape
        leading = (batch, time) if self.return_sequences else (batch,)
        if mode == "error":
            return (*leading, self.cell.levels)
        if mode == "all":
            return (*leading, height and width and height * width * channels + self.cell.levels)
        [(name, *_)] = self._readouts(mode).values()
        unit = self.cell.units()[name]
        stride = self.rollout({}).stride(unit, height or 1, width or 1)
        return (*leading, *(side and cells_across(side, stride) for side in (height, width)), unit.channels)
