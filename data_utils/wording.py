"""Counts, times and lists, as messages word them."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from precnet_keras.data_utils.types import EPOCH, FrameFormat


def counted(count: int, noun: str) -> str:
    """Such as `1 frame` or `1,200 frames`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(steps: int, fps: float) -> str:
    """How long so many frames last, such as `90 min`, in the unit that suits one frame."""
    units = ((86400, "d"), (3600, "h"), (60, "min"))
    seconds, unit = next((each for each in units if each[0] * fps < 1.01), (1, "s"))
    return f"{steps / fps / seconds:.4g} {unit}"


def rate(fps: float) -> str:
    """Such as `10 fps`, or for slow footage `one frame every 5 min`."""
    return f"{fps:.4g} fps" if fps > 0.1 else f"one frame every {duration(1, fps)}"


def lead_time(ahead: int, frame_format: FrameFormat) -> str:
    """Such as `+30 min` for measurements with a known interval, and otherwise `+6`."""
    fps = frame_format.measured and frame_format.fps
    return f"+{duration(ahead, fps) if fps else ahead}"


def clock_time(seconds: float, calendar: str, fps: float) -> str:
    """Such as `2024-06-01 12:55`, for a time since `EPOCH`. Seconds show if frames are not minutes apart."""
    layout = "%Y-%m-%d %H:%M:%S" if round(1 / fps, 3) % 60 else "%Y-%m-%d %H:%M"
    if calendar == "standard" and 0 <= seconds < 1e11:  # Radar formats are read without cftime.
        return (datetime(1970, 1, 1) + timedelta(seconds=round(seconds))).strftime(layout)
    import cftime

    return cftime.num2date(round(seconds), EPOCH, calendar).strftime(layout)


def some_of(names: Sequence[object], most: int = 4) -> str:
    """The first few names, and how many others there are."""
    shown = ", ".join(map(str, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def lengths(recordings: Sequence[tuple[str, int]]) -> str:
    """The first few recordings, each with its number of frames."""
    return some_of([f"{name} ({counted(count, 'frame')})" for name, count in recordings])
