"""Score every frame of some footage, find the events, and write it all to a folder."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from precnet_keras.anomalies import sudden
from precnet_keras.anomalies.events import Change, Event, EventFinder, ScoredFrame
from precnet_keras.anomalies.labels import Accuracy, Grader, read_labels
from precnet_keras.anomalies.monitor import Monitor, Observation
from precnet_keras.anomalies.normal import (
    FALSE_ALARMS,
    FRAMES_FOR_PLACES,
    HOLD,
    Normal,
    as_normal,
    require_rate,
)
from precnet_keras.anomalies.report import Report, json_line
from precnet_keras.anomalies.watching import WARM_UP, Shown, recording_names, whole_video
from precnet_keras.catalog.pretrained import DEFAULT
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.progress import frame_bar, note
from precnet_keras.data_utils.loading import Data
from precnet_keras.data_utils.readers import live
from precnet_keras.data_utils.types import Clip, Frame
from precnet_keras.data_utils.wording import counted, lengths
from precnet_keras.inference.video import Model, Video, as_model
from precnet_keras.visualization.colours import frame_image, heat_image
from precnet_keras.visualization.layouts import error_panel
from precnet_keras.visualization.panels import Panel, compose
from precnet_keras.writers import formats
from precnet_keras.writers.outputs import new_outputs


class Findings(list[Event]):
    """The events, in order, and what else a run found. `summary.json` holds the same attributes.

    Attributes:
        threshold: The score that made an event.
        frames: How many frames were scored.
        skipped, reconnections: Of a live source.
        accuracy: With labels, that of the `"score"`, and that of `"frame_difference"` as a baseline.
    """

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold
        self.frames = self.skipped = self.reconnections = 0
        self.accuracy: dict[str, Accuracy] = {}

    def to_dict(self) -> dict[str, Any]:
        """The attributes and the number of events, ready for JSON."""
        accuracy = {name: each._asdict() for name, each in self.accuracy.items()}
        return {"events": len(self)} | vars(self) | {"accuracy": accuracy}


def surprise(
    source: Data,
    out: str | os.PathLike[str],
    model: Model = DEFAULT,
    *,
    normal: Normal | Data | None = None,
    labels: str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    false_alarms: float | None = None,
    video: bool = False,
    on_event: Callable[[str], object] | None = None,
    overwrite: bool = True,
    recording: str | None = None,
    **reading: Any,
) -> Findings:
    """Score every recording of `source`, write the results into the folder `out`, and return the events.

    Args:
        source: Footage, or a live source: `-`, a camera, or a stream's address.
        normal: Normal footage of the same camera, or what was learned from some. With it, the events are what
            differs from that footage. Without it, they are what is sudden.
        labels: A CSV file with the columns `recording`, `first` and `last`, to measure the accuracy by.
        threshold: The score that makes an event. By default 4.5, or with `normal` the one for `false_alarms`.
        false_alarms: With `normal`, how many an hour to allow. By default 10.
        video: Also write `heatmap.mp4`.
        on_event: Gets a line of JSON as each event starts, and another as it ends.
        overwrite: Replace a folder that this package wrote, unless a file in it has been changed or added.
        recording: Score only the one of this name.
        **reading: `size`, `fps` and the options that describe an array, as for `write_predictions`.
    """
    is_live = live.is_live(source)
    if threshold is not None and false_alarms is not None:
        raise InputError("Give either a threshold or a rate of false alarms, since one sets the other.")
    if labels is not None and is_live:
        raise InputError("Labels need recorded footage, but this source is live.")
    with new_outputs([Path(out)], source=source, overwrite=overwrite) as [folder]:
        grader = None if labels is None else Grader(read_labels(labels, recording_names(source, **reading)))
        model = as_model(model)
        if normal is not None:
            normal = as_normal(normal, model, **reading)
            reading = _as_learned(normal, reading)
        with live.opened(source) as source:
            footage = whole_video(model, source, recording, **reading)
            monitor = Monitor(footage.model, normal, false_alarms=false_alarms, size=reading.get("size"))
            if threshold is not None:
                monitor.threshold = threshold
            if normal:
                require_rate(footage.clips, normal.frame_format.fps)
                _explain(normal, monitor.threshold, None if threshold else false_alarms or FALSE_ALARMS)
            with Report(folder, is_live) as report:
                if normal:
                    normal.save(folder / "normal.npz")
                feed = source if isinstance(source, live.LiveSource) else None
                run = _Run(footage, feed, monitor, report, grader, on_event)
                heat_map = {folder / "heatmap.mp4": run.heat_map} if video else {}
                formats.write(run.scored(), heat_map, footage.play_fps)
                title = footage.name if len(footage.clips) > 1 else footage.clips[0].name
                report.finish(run.findings.to_dict(), title)
    return run.findings


def _as_learned(normal: Normal, reading: dict[str, Any]) -> dict[str, Any]:
    """The options that read new footage as the normal footage was read."""
    learned = normal.frame_format
    size = learned.height, learned.width
    if tuple(reading.get("size") or size) != size:
        raise InputError(
            f"What is normal was learned at {size[0]}x{size[1]}. Leave out --size, or learn again."
        )
    return reading | {"like": learned, "size": normal.reading_size, "fps": reading.get("fps") or learned.fps}


def _explain(normal: Normal, threshold: float, false_alarms: float | None) -> None:
    """Say what was learned, and what more normal footage would add."""
    rate = "" if false_alarms is None else f", for {false_alarms:g} false alarms an hour"
    note(f"Learned from {counted(normal.frames, 'normal frame')}. The threshold is {threshold:.2f}{rate}.")
    if normal.frames < FRAMES_FOR_PLACES:
        note(f"With fewer than {FRAMES_FOR_PLACES}, where things are and which way they go is not judged.")
    if false_alarms and false_alarms * normal.hours < 1:
        note(f"The threshold is extrapolated. Measuring it takes {60 / false_alarms:.3g} normal minutes.")


class _Run:
    """One pass along the footage, which hands each frame's score to all that need it."""

    def __init__(
        self,
        footage: Video,
        feed: live.LiveSource | None,
        monitor: Monitor,
        report: Report,
        grader: Grader | None,
        on_event: Callable[[str], object] | None,
    ) -> None:
        self._footage, self._feed, self._monitor = footage, feed, monitor
        self._report, self._grader, self._on_event = report, grader, on_event
        self._finder = EventFinder(monitor.threshold, HOLD if monitor.normal else sudden.HOLD)
        self.findings = Findings(monitor.threshold)

    def scored(self) -> Iterator[tuple[ScoredFrame, Observation]]:
        counts = []
        with frame_bar(self._footage.length() or 0, "Watching") as bar:
            for clip in self._footage.clips:
                before = self.findings.frames
                for each in self._along(clip):
                    self.findings.frames += 1
                    bar.update()
                    yield each
                counts.append((clip.name, self.findings.frames - before))
        short = [each for each in counts if each[1] <= WARM_UP]
        if self._feed:
            self.findings.skipped, self.findings.reconnections = self._feed.skipped, self._feed.reconnections
        elif short == counts:
            raise InputError(
                f"{self._footage.name} has {counted(max(count for _, count in counts), 'frame')} in a row at "
                f"this rate, but the first {WARM_UP} are a warm-up. Pass a higher --fps, or a longer video."
            )
        if short:
            note(f"Too short to get past the warm-up of {WARM_UP} frames: {lengths(short)}.")
        if self._grader:
            self.findings.accuracy = self._grader.accuracy()

    def _shown(self, clip: Clip) -> Iterator[tuple[Frame, Shown]]:
        for frame in self._footage.ahead(clip.frames):
            if self._feed and self._feed.after_gap:
                self._monitor.skip()
            yield frame, self._monitor.show(self._footage.frame_format.to_network(frame.pixels))

    def _along(self, clip: Clip) -> Iterator[tuple[ScoredFrame, Observation]]:
        """Decoding, the network and scoring each have a thread, unless the source is live."""
        monitor = self._monitor
        monitor.reset()
        self._report.begin(clip.name)
        for number, (frame, shown) in enumerate(self._footage.ahead(self._shown(clip))):
            if shown.age == 0:  # An event does not last across lost frames.
                self._announce(self._finder.close())
            seen = monitor.score(shown, shown.frame.shape[:2])
            error = float(np.mean(np.square(monitor.prediction - monitor.frame)))
            row = ScoredFrame(frame.index, frame.seconds, error, seen.score, clip.name)
            self._report.add_frame(row)
            self._announce(self._finder.add(row, seen.map, monitor.frame))
            if self._grader:
                self._grader.add(clip.name, frame.index, monitor.frame, seen.score, number >= WARM_UP)
            yield row, seen
        self._announce(self._finder.close())

    def _announce(self, change: Change | None) -> None:
        if change is None:
            return
        self._report.add_event(change)
        if change.state == "end":
            self.findings.append(change.event)
        if self._on_event:
            self._on_event(json_line(change))

    def heat_map(self, scored: tuple[ScoredFrame, Observation]) -> np.ndarray:
        """The latest frame, beside the score of each place if there is normal footage, and else its error."""
        (row, seen), monitor = scored, self._monitor
        label, top = f"Frame {row.frame}: score {row.score:.1f}", 1.5 * monitor.threshold
        actual = Panel(frame_image(monitor.frame), label, row.score >= monitor.threshold)
        if monitor.normal:
            beside = Panel(heat_image(seen.map, 0, top), f"Score, 0 to {top:.1f}")
        else:
            beside = error_panel(monitor.frame, monitor.prediction)
        return compose([[actual, beside]], row.recording)
