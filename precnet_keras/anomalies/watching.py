"""How footage is shown to a model that watches it: whole, and at the scale that it knows."""

from typing import Any, NamedTuple

import numpy as np

from precnet_keras.data_utils.loading import Data, open_footage, own_size
from precnet_keras.data_utils.transforms import covering_size, resize
from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.inference.forecaster import require_finite
from precnet_keras.inference.headroom import for_range
from precnet_keras.inference.unit_stream import Units, UnitStream
from precnet_keras.inference.video import Video
from precnet_keras.layers.frames import as_floats
from precnet_keras.models.predictive import PredictiveModel

WARM_UP = 10
"""Frames at the start of a recording that score 0, while the model settles."""

SETTLING = 4
"""Frames that the model needs to pick up the motion. After frames were lost, these score 0."""


class Shown(NamedTuple):
    """A frame that a model has taken in.

    Attributes:
        given: As it was given, at any size.
        frame: At the model's size, as floats, with missing pixels as they were predicted.
        age: How many frames in a row the model saw before it.
        actual, predicted: The frame and its prediction in the frame's own light. `given`, `frame` and `units`
            may have been brought to the camera's usual light.
        match: The share of the edges in the camera's usual picture that it shows.
        shade: The logarithm of the light that was undone in each cell, beside that of the whole frame.
    """

    given: np.ndarray
    frame: np.ndarray
    units: Units
    age: int
    actual: np.ndarray
    predicted: np.ndarray
    match: float = 1.0
    shade: np.ndarray | float = 0.0


def whole_size(own: tuple[int, int], model: PredictiveModel) -> tuple[int, int]:
    """The size at which a whole frame has the scale that a model was trained on. It is never enlarged."""
    trained = model.frame_format or FrameFormat()
    return min(own, covering_size(own, (trained.height, trained.width)))


def _facts(reading: dict[str, Any]) -> dict[str, Any]:
    """The options that say what the footage is, without those that change it."""
    return {key: value for key, value in reading.items() if key not in ("size", "fps", "report")}


def frame_size(model: PredictiveModel, source: Data, **reading: Any) -> tuple[int, int]:
    """The size that a source's frames have before any resizing."""
    if own := own_size(source, **_facts(reading)):
        return own
    stored = whole_video(model, source, report=lambda _: None, **_facts(reading)).frame_format
    return stored.height, stored.width


def whole_video(model: PredictiveModel, source: Data, recording: str | None = None, **reading: Any) -> Video:
    """Every recording of a source, or the one named, uncropped. `reading` is for `read_footage`."""
    if not reading.get("size"):
        own = own_size(source, recording, **_facts(reading))
        reading["size"] = own and whole_size(own, model)
    video = Video(model, source, recording, every=True, fit="stretch", **reading)
    video.model = for_range(model, video.frame_format, video.span)  # Raised peaks would pass for errors.
    return video


def recording_names(source: Data, **reading: Any) -> list[str]:
    """The names of a source's recordings."""
    return [each.name for each in open_footage(source, report=lambda _: None, **reading).sources]


def show(stream: UnitStream, given: np.ndarray, size: tuple[int, int], age: int) -> Shown:
    """Show a frame to the model at `size`."""
    frame = resize(given if given.dtype == np.uint8 else given.astype(np.float32), size, "stretch")
    units = stream.step(frame)
    predicted = require_finite(units["Ahat0"], "The model")
    frame = as_floats(frame) if frame.dtype == np.uint8 else np.where(np.isnan(frame), predicted, frame)
    return Shown(given, frame, units, age, frame, predicted)
