"""What is shown of a prediction: numbers in the source's units, a bare picture, or labelled panels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from precnet_keras.data_utils.wording import clock_time, duration, lead_time
from precnet_keras.inference.video import PredictedFrame, Video
from precnet_keras.visualization.colours import Palette
from precnet_keras.visualization.layouts import within
from precnet_keras.visualization.panels import Panel, compose, strip, with_bars

PANELS = ("actual", "predicted", "error", "uncertainty")


class Views:
    """Shows these `panels` of each prediction that is made along some footage."""

    def __init__(self, video: Video, panels: Sequence[str]) -> None:
        self._format, self._panels = video.frame_format, panels
        self._palette = Palette.of(video.frame_format, video.span)
        self._bars = self._palette.bars(
            bool({"actual", "predicted"} & set(panels)), bool({"error", "uncertainty"} & set(panels))
        )
        self._dtype = np.dtype(np.float32)
        self._dated = {
            source.name: (source.times, source.calendar, clip.fps)
            for source, clip in zip(video.sources, video.clips, strict=True)
            if source.times is not None and source.calendar and clip.fps
        }

    def numbers(self, each: PredictedFrame, name: str) -> np.ndarray:
        """What is predicted, or its uncertainty, in the source's units."""
        if each.frame:  # float64 where the source has more precision than float32
            self._dtype = np.result_type(each.frame.pixels.dtype, np.float32)
        values = self._map(each, name).astype(self._dtype)
        values *= self._format.scale
        if name == "predicted":
            values += self._format.offset
        return values

    def picture(self, each: PredictedFrame, side: int | None) -> np.ndarray:
        """One panel as a bare frame, or several side by side under a title. `side` limits their size."""
        if len(self._panels) == 1:
            values = self._map(each, self._panels[0])
            return self._image(self._panels[0], within(values, side) if side else values)
        title = each.recording
        if each.frame:
            title += f", frame {each.frame.index}"
            if (seconds := each.frame.seconds) and each.recording not in self._dated:
                slow = self._format.measured and (self._format.fps or 1) < 1
                title += f", {duration(1, 1 / seconds)}" if slow else f", {seconds:.2f} s"
        if clock := self._clock(each):
            title += f", {clock} UTC"
        row = self._row(self.shrunk(each, side or max(self._format.height, self._format.width)))
        return with_bars(compose([row], title), self._bars)

    def shrunk(self, each: PredictedFrame, side: int) -> PredictedFrame:
        """The same with a small map for each panel as its units, and nothing of full size."""
        names = [name for name in self._panels if each.actual is not None or name not in ("actual", "error")]
        maps = {name: within(self._map(each, name), side) for name in names}
        frame = each.frame and replace(each.frame, pixels=np.empty(0), extras={})
        return each._replace(frame=frame, actual=None, units=maps, covered=None)

    def strip(self, shrunk: Sequence[PredictedFrame]) -> np.ndarray:
        """A column for each of these predictions, and a row for each panel."""
        headings = [f"Frame {x.frame.index}" if x.frame and not x.ahead else self._lead(x) for x in shrunk]
        title = shrunk[0].recording
        if first := self._clock(shrunk[0]):
            daily = (self._format.fps or 1) <= 1 / 86400
            clocks = [self._clock(each).split()[0 if daily else 1] for each in shrunk]
            leads = [f" ({lead_time(x.ahead, self._format)})" if x.ahead else "" for x in shrunk]
            headings, title = list(map(str.__add__, clocks, leads)), f"{title}, from {first} UTC"
        rows = zip(map(self._label, self._panels), zip(*map(self._row, shrunk), strict=True), strict=True)
        return with_bars(strip(headings, list(rows), title), self._bars)

    def _map(self, each: PredictedFrame, name: str) -> np.ndarray:
        """A panel's (height, width, channels) as the network sees it."""
        if name in ("actual", "error"):
            assert each.actual is not None
            if name == "actual":
                return each.actual
            errors = each.actual - self._map(each, "predicted")
            return np.abs(errors, out=errors)
        values = each.units["Ahat0" if name == "predicted" else name]
        if values.shape[2] > self._format.channels:  # A colour model was shown one channel.
            values = values.mean(axis=2, keepdims=True)
        if each.covered is None:
            return values
        covered = each.covered if name == "predicted" else each.covered.any(axis=2, keepdims=True)
        return np.where(covered, values, np.float32(np.nan))

    def _image(self, name: str, values: np.ndarray) -> np.ndarray:
        return (self._palette.frame if name in ("actual", "predicted") else self._palette.error)(values)

    def _row(self, shrunk: PredictedFrame) -> list[Panel]:
        labels = {name: self._label(name) for name in self._panels}
        if shrunk.ahead:
            labels |= {"actual": "Actual, unseen", "predicted": self._lead(shrunk)}
        return [
            Panel(
                self._image(name, shrunk.units[name]), labels[name], name == "predicted" and shrunk.ahead > 0
            )
            if name in shrunk.units
            else Panel(None, "Footage has ended" if name == "actual" else "")
            for name in self._panels
        ]

    def _label(self, name: str) -> str:
        return name.title() if name in ("actual", "predicted") else self._palette.label(name.title())

    def _clock(self, each: PredictedFrame) -> str:
        """The date and time for which a prediction is valid, or nothing if the source has no dates."""
        if each.recording not in self._dated:
            return ""
        times, calendar, fps = self._dated[each.recording]
        seen = each.frame.index if each.frame and not each.ahead else each.last_seen
        return clock_time(times[seen] + each.ahead / fps, calendar, fps)

    def _lead(self, each: PredictedFrame) -> str:
        return f"Forecast {lead_time(each.ahead, self._format)}"
