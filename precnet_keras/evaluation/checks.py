"""Whether some data suits some models, and what a reader must know before trusting their scores."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.loading import Data, open_data
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.wording import rate, some_of
from precnet_keras.models.predictive import PredictiveModel

Models = Mapping[str, PredictiveModel]


@contextmanager
def open_test_data(data: Data, models: Models, **reading: Any) -> Iterator[FrameSet]:
    """Data in the format of the first model that has one, unless the models would each need another scale.

    A model that knows only pictures takes measurements in any range, so one that knows them goes first.
    """
    formats = {name: model.frame_format for name, model in models.items() if model.frame_format}
    measuring = {name: each for name, each in formats.items() if each.own_grid}
    like = next(iter((measuring or formats).values()), None)
    if like and reading.get("channels"):
        like = replace(like, channels=reading["channels"])
    with open_data(data, prefer=("test",), like=like, **reading) as frames:
        if measuring and frames.format.units is not None:
            formats = {name: each for name, each in formats.items() if each.measured}
        ranges = {name: (each.offset, each.offset + each.scale) for name, each in formats.items()}
        if frames.dtype != "uint8" and not isinstance(data, np.ndarray) and len(set(ranges.values())) > 1:
            listed = ", ".join(f"{name} on {low:g} to {high:g}" for name, (low, high) in ranges.items())
            raise InputError(f"The models were trained on different ranges ({listed}). Score them apart.")
        yield frames


def audit(frames: FrameSet, models: Models, shortest: int) -> tuple[dict[str, list[str]], list[str]]:
    """The scored recordings that each model was trained on, and notes on how the data suits the models.

    Recordings of under `shortest` frames are not scored.
    """
    scored = [each for each in frames.recordings if each.stop - each.start >= shortest]
    any_known = any(model.trained_on for model in models.values())
    forms = (1, 3) if frames.stored_channels == 1 else (None,)  # A colour model trains on grey as colour.
    prints = [(x.name, {frames.fingerprint(x, each) for each in forms}) for x in scored] if any_known else []
    trained, notes = {}, []
    for name, model in models.items():
        known = set(model.trained_on)
        trained[name] = seen = [recording for recording, marks in prints if marks & known]
        if seen:
            notes.append(
                f"{name} was trained on {len(seen)} of the {len(scored)} recordings scored "
                f"({some_of(seen, 3)}), so these scores flatter it."
            )
        fps = model.frame_format and model.frame_format.fps
        if fps and frames.format.fps and abs(frames.format.fps / fps - 1) > 0.05:
            notes.append(f"{name} was trained at {rate(fps)}, but is scored at {rate(frames.format.fps)}.")
    if short := len(frames.recordings) - len(scored):
        notes.append(
            f"Left out for having under {shortest} frames: {short} of {len(frames.recordings)} recordings."
        )
    return trained, notes
