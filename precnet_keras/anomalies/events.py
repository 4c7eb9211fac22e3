"""Group the frames that reach the threshold into events."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

_PLACE_SHARE = 0.6  # an event's place is where the map has this share of its highest score


class ScoredFrame(NamedTuple):
    """A frame's number and time in its recording, its mean squared prediction error, and its score."""

    frame: int
    seconds: float | None
    error: float
    score: float
    recording: str


class Event(NamedTuple):
    """A stretch of one recording that reached the threshold.

    Attributes:
        frame, seconds, error: Of its first frame.
        score: Its highest.
        last_frame, last_seconds: Of the last frame that reached the threshold.
        left, top, right, bottom: Its place when it scored highest, as shares of the picture's sides.
        thumbnail: The file that shows that moment, within the output folder.
    """

    frame: int
    seconds: float | None
    error: float
    score: float
    recording: str
    last_frame: int
    last_seconds: float | None
    left: float
    top: float
    right: float
    bottom: float
    thumbnail: str


class Change(NamedTuple):
    """An event's "start" or "end", and the row and the picture of its highest frame so far."""

    state: str
    event: Event
    peak: ScoredFrame
    picture: np.ndarray


def _place(scores: np.ndarray) -> dict[str, Any]:
    regions, _ = ndimage.label(scores >= _PLACE_SHARE * scores.max())
    rows, columns = ndimage.find_objects(regions)[regions.flat[scores.argmax()] - 1]
    height, width = scores.shape
    edges = columns.start / width, rows.start / height, columns.stop / width, rows.stop / height
    return {
        name: round(edge, 3) for name, edge in zip(("left", "top", "right", "bottom"), edges, strict=True)
    }


class EventFinder:
    """Follows the scores frame by frame. An event ends after `hold` frames below the threshold."""

    def __init__(self, threshold: float, hold: int) -> None:
        self._threshold, self._hold = threshold, hold
        self._count = self._quiet = 0
        self._open: Change | None = None

    def add(self, row: ScoredFrame, scores: np.ndarray, picture: np.ndarray) -> Change | None:
        """Take in the next frame and its map, and say whether an event starts or ends with it."""
        if row.score < self._threshold:
            self._quiet += 1
            return self.close() if self._quiet >= self._hold else None
        self._quiet = 0
        if self._open is None:
            self._count += 1
            thumbnail = f"events/{self._count:04}.png"
            event = Event(*row, row.frame, row.seconds, **_place(scores), thumbnail=thumbnail)
            self._open = Change("start", event, row, picture)
            return self._open
        event = self._open.event._replace(last_frame=row.frame, last_seconds=row.seconds)
        if row.score > event.score:
            event = event._replace(score=row.score, **_place(scores))
            self._open = self._open._replace(peak=row, picture=picture)
        self._open = self._open._replace(event=event)
        return None

    def close(self) -> Change | None:
        """End the event that is going on, if there is one."""
        ended, self._open = self._open, None
        return ended and ended._replace(state="end")
