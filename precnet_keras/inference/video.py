"""Run a model along footage and then past it, a frame at a time."""

import dataclasses
import itertools
import math
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from precnet_keras.data_utils.depth_maps import require_square_pixels
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.prefetch import prefetched
from precnet_keras.data_utils.io.progress import frame_bar, note
from precnet_keras.data_utils.loading import Data, is_raw, name_of, open_footage, select_recordings
from precnet_keras.data_utils.preprocessing import DEFAULT_FPS
from precnet_keras.data_utils.readers.live import LiveSource
from precnet_keras.data_utils.signals import KEY, columns_for
from precnet_keras.data_utils.transforms import check_channels, resize, with_channels
from precnet_keras.data_utils.types import Frame
from precnet_keras.inference.forecaster import Forecastable, as_forecaster, require_finite, signal_columns
from precnet_keras.inference.members import Members
from precnet_keras.inference.unit_stream import Units, UnitStream
from precnet_keras.models.predictive import PredictiveModel

Model = PredictiveModel | str | os.PathLike[str]
_WARM_UP = 10  # frames that a model sees before the first one asked for, so that it has settled
_MOST_STEPS, _NEXT = 10_000, "next signals"
_TIME_LAPSE_FPS = 5.0
_AHEAD_BYTES, _MOST_AHEAD = 50_000_000, 16  # of frames as floats
T = TypeVar("T")


def as_model(model: Model) -> PredictiveModel:
    """One of our models, which has units, from itself or from its path or name."""
    forecaster = as_forecaster(model)
    if not isinstance(forecaster.model, PredictiveModel):
        raise InputError(
            f"{forecaster.name} is not one of this package's networks, so it has no units to read."
        )
    return forecaster.model


def stretched(frame: np.ndarray, model: PredictiveModel) -> np.ndarray:
    """A whole frame at the size and with the channels that a model was trained on, as depth needs.

    For a network that needs square pixels, the height keeps its proportion to that width.
    """
    trained, channels = model.frame_format, model.network.cell.channels
    check_channels(frame.shape[2], channels, "The footage")
    if trained:
        size = (
            model.spec.whole_view(frame.shape) if model.spec.whole_width else (trained.height, trained.width)
        )
        frame = resize(frame, size, "stretch")
    return with_channels(frame, channels)


class PredictedFrame(NamedTuple):
    """A model's units for one frame of a recording.

    Attributes:
        frame, actual: The true frame as it was read, and as the network takes it. None once the recording
            has ended.
        ahead: How far into the forecast this is, or 0 while the model is still being shown frames.
        blank: Whether it was predicted before the model had seen any frame.
        covered: Where any frame so far has had a value, or None if that is everywhere.
        last_seen: For a forecast, the number of the frame that it follows.
    """

    recording: str
    frame: Frame | None
    actual: np.ndarray | None
    units: Units
    ahead: int = 0
    blank: bool = False
    covered: np.ndarray | None = None
    last_seen: int = 0


class Video:
    """Footage as a model is to see it. It can be run once.

    Args:
        recording: The name of one of several recordings. By default the newest or first, or with `every` all.
        stretch: Stretch each frame to the size that the model was trained on, after it has been read.
        own_rate: Keep a file's rate, if the model can follow it and was not fine-tuned at another.
        told: Signals that the stream's `step` takes by their names, for each frame itself.
        **reading: For `read_footage`.

    Attributes:
        forecaster, model: What to run, which is ready for this footage, and its model.
        span: The footage's lowest and highest value.
        sources: What each of the `clips` is read from.
    """

    def __init__(
        self,
        model: Forecastable,
        source: Data,
        recording: str | None = None,
        *,
        every: bool = False,
        stretch: bool = False,
        own_rate: bool = False,
        told: Sequence[str] = (),
        **reading: Any,
    ) -> None:
        self.name, self._stretch = name_of(source), stretch
        self.forecaster = forecaster = as_forecaster(model)
        if reading.get("size") and not stretch:
            forecaster.require_room(*reading["size"])
        spec = forecaster.spec
        reading = {"like": spec.format, "channels": spec.channels} | reading
        reading["size"] = reading.get("size") or spec.size
        if own_rate and spec.fastest and not forecaster.model.trained_on and is_raw(source):
            reading["fps"] = reading.get("fps") or spec.fastest
        self.frame_format, found, self.span, sources, counts = open_footage(source, **reading)
        forecaster.suit(self.frame_format, self.span)
        self.model, clips = forecaster.model, list(found)
        names = self.frame_format.signals
        self._told = dict(zip(told, columns_for(told, names, self.name), strict=True)) if told else {}
        self._columns = [] if told else signal_columns([forecaster], self.frame_format, self.name, note)[0]
        numbers = select_recordings(sources, recording, self.name, every)
        self.clips = [clips[n] for n in numbers]
        self.sources, self._counts = [sources[n] for n in numbers], [counts[n] for n in numbers]
        self._live = isinstance(source, LiveSource)

    def length(self, start: int = 0, count: int | None = None, steps: int = 0) -> int | None:
        """The most steps that `run` takes with these arguments, or None if the source is live."""
        wanted = math.inf if count is None else count + min(start, _WARM_UP)
        return None if self._live else sum(int(min(held, wanted)) + steps for held in self._counts)

    def ahead(self, frames: Iterable[T]) -> Generator[T, None, None]:
        """Frames, or what is made of them, from a thread that works while the caller does.

        A live source has a thread of its own, and reading further ahead would only delay its results. Very
        large frames are not worth their memory.
        """
        shape = self.frame_format
        count = _AHEAD_BYTES // (4 * shape.height * shape.width * shape.channels)
        yield from prefetched(frames, min(count, _MOST_AHEAD)) if count and not self._live else frames

    def play_fps(self) -> float:
        """The frame rate for a movie of this footage."""
        rates = list(dict.fromkeys(clip.fps for clip in self.clips if clip.fps))
        if rates and self.frame_format.measured and rates[0] < 1:  # Nobody watches weather in real time.
            return _TIME_LAPSE_FPS
        if not rates:
            note(f"{self.name} states no frame rate, so it plays at {DEFAULT_FPS:g} fps.")
        elif max(rates) > 1.05 * min(rates):
            note(f"The recordings in {self.name} differ in frame rate, and all play at {rates[0]:.4g} fps.")
        return rates[0] if rates else DEFAULT_FPS

    def run(
        self,
        stream: UnitStream,
        start: int = 0,
        count: int | None = None,
        steps: int = 0,
        plan: np.ndarray | None = None,
        members: Members | None = None,
    ) -> Iterator[PredictedFrame]:
        """For each recording, `count` frames from the one numbered `start`, and then `steps` of forecast.

        `plan` has the signals of the forecast, in place of those of any frames that follow. With `members`,
        the forecast has those among its units.
        """
        for name, value, least in (("steps", steps, 0), ("start", start, 0), ("frames", count, 1)):
            if value is not None and value < least:
                raise InputError(f"{name} must be {least} or more, but got {value}.")
        if steps > _MOST_STEPS:
            raise InputError(f"A forecast can have {_MOST_STEPS:,} steps at most, but got {steps:,}.")
        empty = True
        with frame_bar(0 if start and not count else self.length(0, count, steps) or 0, "Predicting") as bar:
            for clip in self.clips:
                frames = self._with_next_rows(self.ahead(clip.frames))
                for each in self._along(stream, clip.name, frames, start, count, steps, plan, members):
                    for name in each.units if isinstance(self.model, PredictiveModel) else ():
                        require_finite(each.units[name], "The model")
                    bar.update()
                    empty = False
                    yield each
                    del each  # A large frame and its units must not outlive their turn.
        if empty:
            raise InputError(f"{self.name} has no frame from number {start} on. Start earlier.")

    def _with_next_rows(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        """Each frame with the signals of the one after it, as its extra `_NEXT`, if the model takes any."""
        if not self._columns:
            yield from frames
            return
        for frame, after in itertools.pairwise(itertools.chain(frames, [None])):
            assert frame is not None
            row = {_NEXT: after.extras[KEY][self._columns]} if after else {}
            yield dataclasses.replace(frame, extras={**frame.extras, **row})

    def _along(
        self,
        stream: UnitStream,
        name: str,
        frames: Iterator[Frame],
        start: int,
        count: int | None,
        steps: int,
        plan: np.ndarray | None,
        members: Members | None,
    ) -> Iterator[PredictedFrame]:
        before: deque[Frame] = deque(maxlen=_WARM_UP)
        for first in frames:
            if first.index >= start:
                break
            before.append(first)
        else:
            return
        stream.reset()
        blank, covered = (
            not before,
            np.zeros(first.pixels.shape, bool) if first.pixels.dtype.kind == "f" else None,
        )
        warm_up = (before.popleft() for _ in range(len(before)))
        for frame in itertools.chain(warm_up, itertools.islice(itertools.chain([first], frames), count)):
            actual = self._pixels(frame)
            if covered is not None:
                covered = covered | ~np.isnan(frame.pixels)
                covered = None if covered.all() else covered
            told = {name: frame.extras[KEY][column] for name, column in self._told.items()}
            units = stream.step(actual, frame.extras.get(_NEXT), **told)
            if frame.index >= start:
                yield PredictedFrame(name, frame, actual, units, 0, blank, covered)
                blank = False
            del actual, units
        coming: deque[np.ndarray | None] = deque([None])  # The first was given with the last frame.
        rows = (coming.popleft() for _ in range(steps)) if plan is None else plan
        forecast = stream.ensemble(members, steps, rows) if members else stream.extrapolate(rows)
        for ahead in range(1, steps + 1):
            units, unseen = next(forecast), next(frames, None)
            coming.append(unseen.extras.get(_NEXT) if unseen else None)
            truth = self._pixels(unseen) if unseen else None
            yield PredictedFrame(name, unseen, truth, units, ahead, False, covered, frame.index)
            del units, truth

    def _pixels(self, frame: Frame) -> np.ndarray:
        if self.forecaster.spec.whole_width:
            require_square_pixels(frame.extras, frame.pixels.shape, self.name)
        pixels = self.frame_format.to_network(frame.pixels)
        return stretched(pixels, self.model) if self._stretch else pixels
