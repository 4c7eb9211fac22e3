"""The folder that `surprise` writes. Each row and each event is on disk as soon as it is known."""

import csv
import heapq
import json
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from precnet_keras.anomalies.events import Change, Event, ScoredFrame
from precnet_keras.visualization.colours import frame_image
from precnet_keras.visualization.panels import ACCENT, inert
from precnet_keras.visualization.plots import Peak, timeline
from precnet_keras.writers import formats

_PEAKS = 6  # events that the timeline has pictures of
_MOST_POINTS = 4000
_THUMBNAIL_SIDE = 480
_FORMATS = {"seconds": ".3f", "last_seconds": ".3f", "error": ".6g", "score": ".3f"}


def json_line(change: Change) -> str:
    """An event's start or end as one line of JSON, with the time by this computer's clock."""
    fields = change.event._asdict()
    fields |= {key: float(format(fields[key], form)) for key, form in _FORMATS.items() if fields[key]}
    now = datetime.now().astimezone().isoformat(timespec="milliseconds")
    return json.dumps({"state": change.state, "time": now} | fields)


def _cells(row: ScoredFrame | Event) -> list[str]:
    fields = row._replace(recording=inert(row.recording))._asdict()
    return ["" if value is None else format(value, _FORMATS.get(key, "")) for key, value in fields.items()]


def _thumbnail(change: Change) -> np.ndarray:
    """The frame, with a box around the event."""
    image, event = Image.fromarray(frame_image(change.picture)), change.event
    zoom = max(1, _THUMBNAIL_SIDE // max(image.size))
    width, height = zoom * image.width, zoom * image.height
    image = image.resize((width, height), Image.Resampling.BICUBIC)
    box = event.left * width, event.top * height, event.right * width, event.bottom * height
    ImageDraw.Draw(image).rectangle(box, outline=ACCENT, width=2)
    return np.asarray(image)


class Report(ExitStack):
    """Writes into a new folder, in constant memory. It is a context manager.

    Args:
        live: Also write `events.jsonl`.
    """

    def __init__(self, folder: Path, live: bool) -> None:
        super().__init__()
        self._folder = folder
        folder.mkdir()
        self._frames, self._events = (csv.writer(self._open(name)) for name in ("surprise.csv", "events.csv"))
        self._frames.writerow(ScoredFrame._fields)
        self._events.writerow(Event._fields)
        self._lines = self._open("events.jsonl") if live else None
        self._timed, self._count, self._stride = True, 0, 1
        self._points: list[tuple[float, float]] = []  # the highest score of every `_stride` frames
        self._starts: list[tuple[float, str]] = []
        self._peaks: list[tuple[float, str, Peak]] = []
        self._offset = self._at = 0.0

    def _open(self, name: str) -> Any:
        return self.enter_context((self._folder / name).open("w", 1, "utf-8", newline=""))

    def begin(self, recording: str) -> None:
        """Start on a recording. On the timeline it follows the one before."""
        self._offset = self._at
        self._starts.append((self._at, recording))

    def add_frame(self, row: ScoredFrame) -> None:
        self._frames.writerow(_cells(row))
        self._timed &= row.seconds is not None
        self._at = self._position(row)
        if self._count % self._stride == 0:
            if len(self._points) == _MOST_POINTS:
                pairs = zip(self._points[::2], self._points[1::2], strict=True)
                self._points = [max(pair, key=lambda point: point[1]) for pair in pairs]
                self._stride *= 2
            self._points.append((self._at, row.score))
        elif row.score > self._points[-1][1]:
            self._points[-1] = self._at, row.score
        self._count += 1

    def _position(self, row: ScoredFrame) -> float:
        return self._offset + (row.frame if row.seconds is None else row.seconds)

    def add_event(self, change: Change) -> None:
        event, thumbnail = change.event, _thumbnail(change)
        (self._folder / event.thumbnail).parent.mkdir(exist_ok=True)
        formats.save_png(thumbnail, self._folder / event.thumbnail)
        if self._lines:
            self._lines.write(json_line(change) + "\n")
        if change.state == "end":
            self._events.writerow(_cells(event))
            peak = Peak(
                self._position(change.peak), event.score, event.recording, change.peak.frame, thumbnail
            )
            keep = heapq.heappush if len(self._peaks) < _PEAKS else heapq.heappushpop
            keep(self._peaks, (event.score, event.thumbnail, peak))

    def finish(self, summary: Mapping[str, Any], title: str) -> None:
        """Write `summary.json` and `timeline.png`."""
        (self._folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
        peaks = sorted((peak for *_, peak in self._peaks), key=lambda peak: peak.at)
        axis = "Seconds" if self._timed else "Frame"
        picture = timeline(np.array(self._points), peaks, summary["threshold"], axis, title, self._starts)
        formats.save_png(picture, self._folder / "timeline.png")
