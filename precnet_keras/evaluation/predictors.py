"""Whatever can be scored, behind one interface: our models, Keras models, functions and baselines."""

import itertools
import os
import pkgutil
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from precnet_keras.checkpoints import as_frame_model, first_network, load_model, read_keras
from precnet_keras.data_utils.io import user_code
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.missing import ever_measured, gaps_filled
from precnet_keras.depth import DepthStream
from precnet_keras.inference.probing import list_units
from precnet_keras.inference.stream import Units, forecast
from precnet_keras.inference.video import Model, require_finite, stretched
from precnet_keras.models.predictive import PredictiveModel

Scorable = Model | Callable[..., Any]
Scorables = Scorable | Sequence[Scorable] | Mapping[str, Scorable]
Read = Callable[[int], np.ndarray]
"""Gives a frame of one recording by its number, as floats in [0, 1]."""

_FAR, _MOST_FAR = 10, 0.01  # A forecast with this share so many times out of range is on another scale.


class Predictor:
    """A function under the name that it has in a table.

    Attributes:
        model: The Keras model behind it, if there is one.
        channels: How many it takes, if that is known.
        notes: What a reader of its scores should know.
    """

    model: Any = None
    channels: int | None = None
    notes: Sequence[str] = ()
    _clipped = _values = 0

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self._function = name, function

    def forecast(self, seen: np.ndarray, steps: int, bounded: bool = True) -> np.ndarray:
        """The frames that follow: (batch, seen, H, W, C) -> (batch, steps, H, W, C).

        Args:
            bounded: Whether the frames are pictures, which are clipped to [0, 1].
        """
        return self._frames(self._function(seen.copy(), steps), seen, bounded, steps)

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
        frames = frames.astype(np.float32) / (255 if frames.dtype == np.uint8 else 1)
        known = require_finite(frames[np.broadcast_to(ever_measured(seen), wanted)], self.name)
        far = np.abs(known) > _FAR * np.nanmax(np.abs(seen), initial=1)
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

    def depths(self, read: Read, wanted: Sequence[int], units: Sequence[str] = ()) -> Iterator[Units]:
        """For each `wanted` frame, in rising order, its `depth` and any of these `units` that there are."""
        frames = np.stack([read(number) for number in range(wanted[-1] + 1)])
        depth = np.asarray(self._function(frames))
        depth = depth[..., 0] if depth.ndim == 4 and depth.shape[3] == 1 else depth
        if depth.ndim != 3 or len(depth) != len(frames) or not depth.size or depth.dtype.kind not in "uif":
            raise InputError(
                f"{self.name} must return metres as (time, height, width), but for {len(frames)} frames it "
                f"gave {depth.dtype} of shape {depth.shape}."
            )
        if not np.isfinite(depth[list(wanted)]).all():
            raise InputError(f"{self.name} gave NaN or infinity for depth. Clip it to a finite distance.")
        return ({"depth": depth[number]} for number in wanted)


class KerasPredictor(Predictor):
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
        self.channels = self._inputs[0].shape[-1] if self._inputs else None

    def forecast(self, seen: np.ndarray, steps: int, bounded: bool = True) -> np.ndarray:
        frames, length = np.stack(list(map(gaps_filled, seen))), seen.shape[1]
        while frames.shape[1] < length + steps:
            more = self._frames(self._run(frames[:, -length:].copy()), seen, bounded)
            if more.shape[1] == length > 1:
                self.notes = [
                    f"{self.name} returns as many frames as it sees, and they are scored as the frames that "
                    "follow. If its entry t predicts frame t + 1, score a model that returns only the last."
                ]
            frames = np.concatenate([frames, more], axis=1)
        return frames[:, length : length + steps]

    def _run(self, frames: np.ndarray) -> Any:
        grey = (frames.shape[-1], self.channels) == (1, 3)
        frames = frames.repeat(3, axis=-1) if grey else frames
        for each in self._inputs:
            sides = itertools.zip_longest(each.shape[1:], frames.shape[1:], fillvalue=0)
            if any(wanted != given and not (wanted is None and given) for wanted, given in sides):
                raise InputError(
                    f"{self.name} takes inputs of shape {tuple(each.shape)}, but would get {frames.shape}. "
                    "See --seen and --size."
                )
            if each.dtype == "uint8":
                frames = np.rint(frames * 255).astype(np.uint8)
        result = self.model.predict_on_batch(frames)
        if grey and isinstance(result, np.ndarray) and result.shape[-1:] == (3,):
            return result.mean(axis=-1, keepdims=True) / (255 if result.dtype == np.uint8 else 1)
        return result


class ModelPredictor(Predictor):
    """One of our models, with the units in `silence` held at zero."""

    def __init__(self, name: str, model: PredictiveModel, silence: Sequence[str] = ()) -> None:
        self.name, self.model, self._clamp = name, model, dict.fromkeys(silence, 0)
        self.channels = model.network.cell.channels
        for unit in set(silence) - set(list_units(model)):
            raise InputError(f"{name} has no unit {unit!r}. Its units are: {', '.join(list_units(model))}.")

    def forecast(self, seen: np.ndarray, steps: int, bounded: bool = True) -> np.ndarray:
        frames = forecast(self.model, seen, steps, self._clamp)
        require_finite(frames[np.broadcast_to(ever_measured(seen), frames.shape)], self.name)
        return frames

    def depths(self, read: Read, wanted: Sequence[int], units: Sequence[str] = ()) -> Iterator[Units]:
        stream = DepthStream(
            self.model, [each for each in list_units(self.model) if each in units], self.name
        )
        chosen = set(wanted)
        for number in wanted if stream.repeats else range(wanted[-1] + 1):
            found = stream.step(stretched(read(number), self.model))
            if number in chosen:
                yield found | {"depth": require_finite(found["depth"][..., 0], self.name)}


def as_predictors(scorables: Scorables, taken: Sequence[str], silence: Sequence[str] = ()) -> list[Predictor]:
    """One thing to score, a list, or a dict of them by label, under distinct names that are not `taken`."""
    if isinstance(scorables, Mapping):
        pairs = [(str(name), each) for name, each in scorables.items()]
    else:
        several = isinstance(scorables, Sequence) and not isinstance(scorables, str)
        pairs = [(_label(each), each) for each in (scorables if several else [scorables])]  # type: ignore[union-attr]
    if not pairs:
        raise InputError("There is no model to score.")
    named: dict[str, Predictor] = {}
    for name, each in pairs:
        while name in named or name in taken:
            name += f" ({len(named) + 1})"
        each = _imported(each) if isinstance(each, str) and not os.path.exists(each) else each
        each = _load(each) if isinstance(each, str | os.PathLike) else each
        if isinstance(each, PredictiveModel):
            named[name] = ModelPredictor(name, each, silence)
        elif callable(each):
            named[name] = (
                KerasPredictor(name, each) if isinstance(each, keras.Model) else Predictor(name, each)
            )
        else:
            raise InputError(f"Expected a model, a path or a function, but got {type(each).__name__}.")
    return list(named.values())


def models_of(predictors: Sequence[Predictor]) -> dict[str, PredictiveModel]:
    """Those that are our models, by name."""
    return {each.name: each.model for each in predictors if isinstance(each, ModelPredictor)}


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


def _label(each: Any) -> str:
    if isinstance(each, str | os.PathLike):
        return str(each)
    return getattr(each, "__name__", None) or getattr(each, "name", None) or type(each).__name__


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
