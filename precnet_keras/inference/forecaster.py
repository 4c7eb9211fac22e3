"""The one contract for whatever forecasts frames: our models, other Keras models, functions and baselines."""

import inspect
import itertools
import os
import pkgutil
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import keras
import numpy as np

from precnet_keras.backend import policy
from precnet_keras.checkpoints import as_frame_model, first_network, load_model, read_keras
from precnet_keras.data_utils.io import user_code
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.missing import ever_measured, gaps_filled
from precnet_keras.data_utils.normalization import Span
from precnet_keras.data_utils.signals import columns_for
from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.inference.clamps import Clamp
from precnet_keras.inference.headroom import for_data
from precnet_keras.inference.members import KEY, USUAL, Members, require_members
from precnet_keras.inference.unit_stream import NetworkStream, UnitStream, WindowStream, require_room
from precnet_keras.layers.cell import Unit
from precnet_keras.layers.feed_forward import FeedForward
from precnet_keras.layers.frames import MEASUREMENTS, as_floats, in_channels
from precnet_keras.layers.network import InputSpec
from precnet_keras.models.predictive import PredictiveModel

Forecastable: TypeAlias = "Forecaster | keras.Model | Callable[..., Any] | str | os.PathLike[str]"
"""What `as_forecaster` takes."""

SEEN = 10
"""How many frames are shown before a forecast, where nothing says otherwise."""

_FAR, _MOST_FAR = 10, 0.01  # A forecast with this share so many times out of range is on another scale.


def require_finite(values: np.ndarray, name: str) -> np.ndarray:
    """A model's output, unless it holds NaN or infinity."""
    if not np.isfinite(values).all():
        raise InputError(f"{name} predicts NaN. Its training may have diverged.")
    return values


class Forecaster:
    """A function `(seen, steps)` from frames to those that follow. Subclasses do the same with a model.

    Attributes:
        name: What messages and tables call it.
        model: The Keras model behind it, if there is one.
        spec, accepted: The frames that it takes, and the range of their values.
        units: What its streams can return. `Ahat0` is the predicted frame.
        batch_size: How many clips it is best given at once.
        notes: What a reader of its scores should know.
    """

    model: Any = None
    spec, accepted = InputSpec(), MEASUREMENTS
    units: Mapping[str, Unit] = {"Ahat0": Unit(0, 0, False)}
    batch_size = 1
    notes: Sequence[str] = ()
    _clipped = _values = 0

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function

    def forecast(
        self, seen: np.ndarray, steps: int, bounded: bool = False, signals: np.ndarray | None = None
    ) -> np.ndarray:
        """The frames that follow, as floats: (batch, seen, H, W, C) -> (batch, steps, H, W, C).

        Args:
            bounded: Whether the frames are pictures, which are clipped to [0, 1].
            signals: (batch, seen + steps, columns), if it takes them.
        """
        return self._called(seen, steps, None, bounded, signals)[0]

    def ensemble(
        self,
        seen: np.ndarray,
        steps: int,
        members: Members,
        bounded: bool = False,
        signals: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The forecast, and its members as (batch, members, steps, H, W, C) if it has any."""
        if type(self).forecast is not Forecaster.forecast:
            return self.forecast(seen, steps, bounded, signals), None
        return self._called(seen, steps, members, bounded, signals)

    def _called(
        self, seen: np.ndarray, steps: int, members: Members | None, bounded: bool, signals: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The function gets `members` and `seed` if it takes them. Its forecast is its members' mean."""
        members, taken = members or Members(USUAL), inspect.signature(self.function).parameters
        more: dict[str, Any] = {"members": members.count, "seed": members.seed}
        more = {key: x for key, x in more.items() if "members" in taken and key in taken}
        more |= {} if signals is None else {"signals": signals.copy()}
        result = self.function(as_floats(seen), steps, **more)
        if getattr(result, "ndim", 0) != 6 or not result.shape[1]:
            return self._frames(result, seen, bounded, steps), None
        futures = np.stack(
            [self._frames(x, seen, bounded, steps) for x in np.asarray(result).swapaxes(0, 1)], 1
        )
        return futures.mean(axis=1), futures

    @property
    def takes_signals(self) -> bool:
        """Whether its spec names signals, or it is a function with an argument of that name."""
        named = self.model is None and "signals" in inspect.signature(self.function).parameters
        return bool(self.spec.signals or named)

    def stream(self, units: Sequence[str], clamp: Clamp = None, steps: int | None = None) -> UnitStream:
        """It takes a frame at a time, and returns these units. The arguments are those of `NetworkStream`."""
        if clamp:
            raise InputError(f"{self.name} has no units to hold.")
        return WindowStream(self, self.spec.seen or SEEN)

    def member_units(self) -> Sequence[str]:
        """Those that a stream should return if it is to give members. A model that has none is refused."""
        require_members(self.model is None, self.name)
        return ()

    def network_model(self, use: str) -> PredictiveModel:
        """The same as one of our models, which it must be to be `trained` or `exported`."""
        raise InputError(f"{self.name} is a function, and only a Keras model can be {use}.")

    def suit(self, frame_format: FrameFormat, span: Span) -> None:
        """Get ready for footage of this format, whose values have this span."""

    def require_room(self, height: int, width: int) -> None:
        """Refuse frames so large that it could not run on them."""

    def _frames(self, result: Any, seen: np.ndarray, bounded: bool, steps: int | None = None) -> np.ndarray:
        """A result as new float32 frames with a time axis, unless it is not a forecast of `steps` frames."""
        given = np.asarray(None if isinstance(result, Mapping | tuple) else result)
        frames = given[:, None] if given.ndim == 4 else given
        count = steps or (frames.shape[1] if frames.ndim == 5 and frames.size else 1)
        wanted = (len(seen), count, *seen.shape[2:])
        if frames.shape != wanted:
            got = given.shape if given.ndim else f"a {type(result).__name__}"
            raise InputError(
                f"{self.name} must return frames as (batch, steps, height, width, channels), here {wanted}, "
                f"but gave {got}."
            )
        if frames.dtype != np.uint8 and "float" not in frames.dtype.name:
            raise InputError(f"{self.name} must return floats in [0, 1], or uint8, but gave {frames.dtype}.")
        frames = as_floats(frames)
        known = require_finite(frames[np.broadcast_to(ever_measured(seen), wanted)], self.name)
        far = np.abs(known) > _FAR * np.nanmax(np.abs(as_floats(seen)), initial=1)
        if far.sum() > _MOST_FAR * known.size:
            raise InputError(
                f"{self.name} must return frames in [0, 1], but gave {known.min():g} to {known.max():g}. "
                "Scale them."
            )
        if not bounded:
            return frames
        self._clipped += int(np.count_nonzero((known < 0) | (known > 1)))
        self._values += known.size
        return frames.clip(0, 1)

    @property
    def clipped(self) -> float:
        """The share of the values forecast so far that lay outside [0, 1], and were clipped."""
        return self._clipped / max(self._values, 1)


class KerasForecaster(Forecaster):
    """Any Keras model from the frames seen to the next frame, or to several.

    To go further than it does, its predictions join the frames seen, and the oldest drop out. Missing
    values are filled in for it, since one NaN would spread through its whole output. A colour model
    takes grey frames as three equal channels, and the mean of its own is scored.
    """

    def __init__(self, name: str, model: keras.Model) -> None:
        super().__init__(name, self._run)
        self.model, self._inputs = model, getattr(model, "inputs", None) or []
        if len(self._inputs) > 1:
            raise InputError(f"{name} takes {len(self._inputs)} inputs, but is given only frames.")
        if self._inputs and len(self._inputs[0].shape) == 5:
            _, seen, height, width, channels = self._inputs[0].shape
            self.spec = InputSpec(channels, size=height and width and (height, width), seen=seen)

    def forecast(
        self, seen: np.ndarray, steps: int, bounded: bool = False, signals: np.ndarray | None = None
    ) -> np.ndarray:
        shown = as_floats(in_channels(seen, 3) if self.spec.channels == 3 else seen)
        frames, length = np.stack(list(map(gaps_filled, shown))), seen.shape[1]
        while frames.shape[1] < length + steps:
            more = self._frames(self._run(frames[:, -length:].copy()), shown, bounded)
            if more.shape[1] == length > 1:
                self.notes = [
                    f"{self.name} returns as many frames as it sees, and they are scored as the frames that "
                    "follow. If its entry t predicts frame t + 1, score a model that returns only the last."
                ]
            frames = np.concatenate([frames, more], axis=1)
        return in_channels(frames[:, length : length + steps], seen.shape[-1])

    def network_model(self, use: str) -> PredictiveModel:
        return PredictiveModel(FeedForward.of(self.model, SEEN), name=self.model.name)

    def _run(self, frames: np.ndarray) -> Any:
        for each in self._inputs:
            sides = itertools.zip_longest(each.shape[1:], frames.shape[1:], fillvalue=0)
            if any(wanted != given and not (wanted is None and given) for wanted, given in sides):
                raise InputError(
                    f"{self.name} takes inputs of shape {tuple(each.shape)}, but would get {frames.shape}. "
                    "See --seen and --size."
                )
            if each.dtype == "uint8":
                frames = np.rint(frames * 255).astype(np.uint8)
        return self.model.predict_on_batch(frames)


class ModelForecaster(Forecaster):
    """One of our models, with the units in `clamp` held."""

    def __init__(self, name: str, model: PredictiveModel, clamp: Clamp = None) -> None:
        self.name, self.model, self.clamp = name, model, clamp
        self.spec, self.accepted, self.units = model.spec, model.accepted_range, model.network.cell.units()
        self.batch_size = policy.plan(model.network, "stream").micro_batch or 1
        for unit in set(clamp or ()) - set(self.units):
            raise InputError(f"{name} has no unit {unit!r}. Its units are: {', '.join(self.units)}.")

    def forecast(
        self, seen: np.ndarray, steps: int, bounded: bool = False, signals: np.ndarray | None = None
    ) -> np.ndarray:
        return self._along(seen, steps, None, bounded, signals)["Ahat0"]

    def ensemble(
        self,
        seen: np.ndarray,
        steps: int,
        members: Members,
        bounded: bool = False,
        signals: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        made = self._along(
            seen, steps, members if self.model.network.cell.member_units else None, bounded, signals
        )
        return made["Ahat0"], made.get(KEY)

    def _along(
        self, seen: np.ndarray, steps: int, members: Members | None, bounded: bool, signals: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        stream = self.stream([*dict.fromkeys(["Ahat0", *(self.member_units() if members else ())])])
        shapes = {"Ahat0": ()} | ({KEY: (members.count,)} if members else {})
        made = {
            key: np.empty((len(seen), *x, steps, *seen.shape[2:]), "float32") for key, x in shapes.items()
        }
        for batch in stream.batches(len(seen)):
            stream.skim(seen[batch], None if signals is None else signals[batch])
            rows = [] if signals is None else [None, *signals[batch, seen.shape[1] + 1 :].swapaxes(0, 1)]
            coming = stream.ensemble(members, steps, rows) if members else stream.extrapolate(rows)
            for t, units in zip(range(steps), coming, strict=False):
                for key, frames in made.items():
                    frames[batch, ..., t, :, :, :] = in_channels(units[key], seen.shape[-1])
        if bounded:
            made = {
                key: self._frames(x, seen, True) if key != KEY else x.clip(0, 1) for key, x in made.items()
            }
        return made

    def stream(self, units: Sequence[str], clamp: Clamp = None, steps: int | None = None) -> NetworkStream:
        return NetworkStream(self.model, units, clamp or self.clamp, steps=steps)

    def member_units(self) -> Sequence[str]:
        require_members(bool(units := self.model.network.cell.member_units), self.name)
        return units

    def network_model(self, use: str) -> PredictiveModel:
        return self.model

    def suit(self, frame_format: FrameFormat, span: Span) -> None:
        self.model = for_data(self.model, frame_format, span)
        self.units = self.model.network.cell.units()

    def require_room(self, height: int, width: int) -> None:
        require_room(self.model.network, 1, height, width)


def as_forecaster(given: Forecastable, name: str | None = None, clamp: Clamp = None) -> Forecaster:
    """A model, a function, anything that `load_model` reads, any `.keras` file, or `FILE.py:NAME`.

    Args:
        clamp: Units to hold, if it is one of our models.
    """
    if isinstance(given, Forecaster):
        return given
    name = name or label(given)
    given = _imported(given) if isinstance(given, str) and not os.path.exists(given) else given
    given = _load(given) if isinstance(given, str | os.PathLike) else given
    if isinstance(given, PredictiveModel):
        return ModelForecaster(name, given, clamp)
    if not callable(given):
        raise InputError(f"Expected a model, a path or a function, but got {type(given).__name__}.")
    return KerasForecaster(name, given) if isinstance(given, keras.Model) else Forecaster(name, given)


def signal_columns(
    forecasters: Sequence[Forecaster], data: FrameFormat, name: str, report: Callable[[str], object]
) -> list[list[int]]:
    """For each forecaster, the places of its signals among the data's. A line says what is unused."""
    for each in () if data.signals else forecasters:
        if each.spec.signals:
            report(
                f"{each.name} takes signals, but {name} has none, so they count as missing. See --signals."
            )
    if data.signals and not any(each.takes_signals for each in forecasters):
        report(f"The signals of {name} are not used, since no model here was trained with any.")
    return [
        columns_for(each.spec.signals or data.signals, data.signals, name)
        if data.signals and each.takes_signals
        else []
        for each in forecasters
    ]


def label(given: Any) -> str:
    """What to call something that forecasts, unless the user says."""
    if isinstance(given, str | os.PathLike):
        return str(given)
    return getattr(given, "__name__", None) or getattr(given, "name", None) or type(given).__name__


def _load(source: str | os.PathLike[str]) -> keras.Model:
    """What `load_model` reads, or any other Keras model in a `.keras` file. No code is run from the file."""
    if Path(source).suffix.lower() != ".keras" or not zipfile.is_zipfile(source):
        return load_model(source)
    model = read_keras(Path(source))
    ours = isinstance(model, PredictiveModel) or _only_wraps_our_network(model)
    return as_frame_model(model, source) if ours else model


def _only_wraps_our_network(model: keras.Model) -> bool:
    """Whether a model is one of our networks, wired up by hand to return its frames or its errors."""
    if (network := first_network(model)) is None:
        return False
    returns_frames = any(len(each.shape) >= 4 for each in getattr(model, "outputs", ()))
    return not returns_frames or model.count_params() == network.count_params()


def _imported(text: str) -> Any:
    """What `FILE.py:NAME` or `MODULE:NAME` stands for. Any other text is returned as it is."""
    if not user_code.names_code(text) and not re.fullmatch(r"[A-Za-z_][\w.]+:[A-Za-z_][\w.]*", text):
        return text
    try:
        found = user_code.load_object(text) if user_code.names_code(text) else pkgutil.resolve_name(text)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"{text} cannot be imported: {error}") from error
    if not callable(found):
        raise InputError(f"{text} names no function.")
    return found
