"""What is shown of a prediction: numbers in the source's units, a bare picture, or labelled panels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from precnet_keras.data_utils.wording import clock_time, duration, lead_time
from precnet_keras.inference.members import KEY
from precnet_keras.inference.video import PredictedFrame, Video
from precnet_keras.metrics import Threshold
from precnet_keras.visualization.colours import CHANCE, Palette
from precnet_keras.visualization.layouts import within
from precnet_keras.visualization.panels import Panel, compose, strip, with_bars

PANELS = ("actual", "predicted", "error", "uncertainty")
_ERRORS, _MEMBERS_SHOWN = PANELS[2:], 2


class Views:
    """Shows these `panels` of each prediction that is made along some footage.

    After them come the first few `members`, and the chance of reaching each of the `thresholds`. Until the
    forecast begins, every member is the prediction.
    """

    def __init__(
        self, video: Video, panels: Sequence[str], members: int = 0, thresholds: Sequence[float] = ()
    ) -> None:
        self._format, self._count = video.frame_format, members
        self._members = {f"Member {at + 1}": at for at in range(min(members, _MEMBERS_SHOWN))}
        levels = (Threshold.of(each, self._format, np.dtype(float)) for each in thresholds)
        self._chances = {f"Chance of {each.label}": each.level for each in levels}
        self._panels = [*panels, *self._members, *self._chances]
        self._palette = Palette.of(video.frame_format, video.span)
        self._bars = self._palette.bars(
            bool({"actual", "predicted"} & set(panels)), bool({*_ERRORS} & set(panels))
        )
        self._bars += [CHANCE] * bool(thresholds)
        self._dtype = np.dtype(np.float32)
        self._dated = {
            source.name: (source.times, source.calendar, clip.fps)
            for source, clip in zip(video.sources, video.clips, strict=True)
            if source.times is not None and source.calendar and clip.fps
        }

    def numbers(self, each: PredictedFrame, name: str) -> np.ndarray:
        """What is `predicted`, or its `uncertainty`, in the source's units; or all `members` or `chances`."""
        if name == "chances":
            return np.stack([self._map(each, chance) for chance in self._chances])
        if each.frame:  # float64 where the source has more precision than float32
            self._dtype = np.result_type(each.frame.pixels.dtype, np.float32)
        values = self._map(each, name).astype(self._dtype)
        values *= self._format.scale
        if name != "uncertainty":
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
        if name in self._members:
            return self._map(each, KEY)[self._members[name]]
        if name in self._chances:
            members = self._map(each, KEY)
            chance = np.mean(members >= self._chances[name], axis=0, dtype=np.float32)
            return np.where(np.isnan(members[0]), members[0], chance)
        if name == KEY and not each.ahead:
            return np.broadcast_to(one := self._map(each, "predicted"), (self._count or 1, *one.shape))
        values = each.units["Ahat0" if name == "predicted" else name]
        if values.shape[-1] > self._format.channels:  # A colour model was shown one channel.
            values = values.mean(axis=-1, keepdims=True)
        if each.covered is None:
            return values
        covered = each.covered if name != "uncertainty" else each.covered.any(axis=2, keepdims=True)
        return np.where(covered, values, np.float32(np.nan))

    def _image(self, name: str, values: np.ndarray) -> np.ndarray:
        if name in self._chances:
            return self._palette.chance(values)
        return (self._palette.error if name in _ERRORS else self._palette.frame)(values)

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
        return self._palette.label(name.title()) if name in _ERRORS else name[0].upper() + name[1:]

    def _clock(self, each: PredictedFrame) -> str:
        """The date and time for which a prediction is valid, or nothing if the source has no dates."""
        if each.recording not in self._dated:
            return ""
        times, calendar, fps = self._dated[each.recording]
        seen = each.frame.index if each.frame and not each.ahead else each.last_seen
        return clock_time(times[seen] + each.ahead / fps, calendar, fps)

    def _lead(self, each: PredictedFrame) -> str:
        return f"Forecast {lead_time(each.ahead, self._format)}"
