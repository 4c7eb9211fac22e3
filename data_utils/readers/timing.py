"""Space frames evenly in time: those of a video or an animation, and scans that each state their time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.types import Frame
from precnet_keras.data_utils.wording import counted, duration

T = TypeVar("T")

_SECONDS = {
    **dict.fromkeys(("ns", "nsec", "nanosecond"), 1e-9),
    **dict.fromkeys(("us", "usec", "microsec", "microsecond", "\N{GREEK SMALL LETTER MU}s"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86400.0),
    "week": 604800.0,
}

_MOST_SKIPPED = 3
"""How many scans in a row may be absent before a new recording starts."""
_JITTER = 0.2
"""How far from its place a scan may be, as a share of the usual interval."""
_MAX_REPEATS = 100
"""How many evenly spaced frames an uneven video may become, for each frame that it holds."""


def seconds_in(unit: str) -> float:
    """The length of a unit of time, however files spell it, or 0 if it is none."""
    unit = unit.strip().casefold()
    return _SECONDS.get(unit) or _SECONDS.get(unit.removesuffix("s"), 0.0)


def _usual_rate(seconds: np.ndarray, stated: float | None) -> tuple[float | None, bool]:
    """The usual rate of frames at these times, and whether they all keep to it."""
    gaps = np.diff(seconds)
    if not len(gaps) or not np.median(gaps) > 0:
        return stated, True
    gap = gaps.mean()
    even = np.abs(seconds - seconds[0] - gap * np.arange(len(seconds))).max() < 0.4 * gap
    if not even:
        middle = np.quantile(gaps, 0.5, method="lower") or np.median(gaps)
        gap = gaps[np.abs(gaps - middle) <= 0.35 * middle].mean()
    # Times are rounded, often to a millisecond, so the stated rate is the more exact where the two agree.
    return (stated if stated and abs(stated * gap - 1) < 0.01 else round(float(1 / gap), 6)), bool(even)


def _nearest(seconds: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.searchsorted((seconds[1:] + seconds[:-1]) / 2, wanted - 1e-9)


def evenly_spaced(
    name: str,
    label: str,
    seconds: np.ndarray,
    stated: float | None,
    decode: Callable[[], Iterator[T]],
    pixels_of: Callable[[T], np.ndarray],
    resample: float | None = None,
) -> Source:
    """A recording of frames at these times. Where they are uneven, each step gets the nearest frame.

    Args:
        seconds: The time of each frame, in order, or NaN where it is not stated.
        stated: The rate that the file states.
        decode: Yields every frame. Only those that are kept go through `pixels_of`.
        resample: Space the frames at this rate, whatever their own.
    """
    fps, even = _usual_rate(seconds, stated)
    seconds = seconds - seconds[0]
    if not (np.isfinite(seconds).all() and seconds[-1] > 0):
        seconds = np.arange(len(seconds)) / (fps or 1)
    count = len(seconds)
    if resample and resample != fps:
        fps, even = resample, False
    if fps and not even:
        count = int(seconds[-1] * fps + 0.5) + 1
        if count > _MAX_REPEATS * len(seconds):
            raise InputError(
                f"{label} has {len(seconds)} frames over {seconds[-1]:.0f} s, too uneven to space at "
                f"{fps:g} fps. Cut it at its pauses."
            )

    def read(step: int) -> Iterator[Frame]:
        if even or not fps:
            for index, frame in islice(enumerate(decode()), 0, None, step):
                yield Frame(pixels_of(frame), index, index / fps if fps else None)
            return
        uses = np.bincount(_nearest(seconds, np.arange(0, count, step) / fps))
        for index, (repeats, frame) in enumerate(zip(uses, decode(), strict=False)):
            if repeats:
                yield from [Frame(pixels_of(frame), index, float(seconds[index]))] * int(repeats)

    return Source(name, label, count, fps, read)


def by_their_times(
    whole: Source,
    seconds: np.ndarray,
    take: Callable[[list[int]], Iterator[Frame]],
    interval: float | None,
    timed: bool = True,
) -> list[Source]:
    """The recordings among scans at these times. A scan that is absent becomes a missing frame.

    Args:
        whole: All the scans, in the order of `seconds`.
        take: Yields the scans of these numbers.
        interval: The user's word that scans are this far apart, even if their times are uneven.
        timed: False if the times are in no known unit, so that they give the spacing but no rate.
    """
    if not np.isfinite(seconds).all():
        if interval:
            return [whole]
        raise InputError(f"{whole.label} has a frame whose time is missing. Pass --interval to ignore times.")
    if not np.ptp(seconds) and (interval or len(seconds) == 1):
        return [replace(whole, times=seconds if timed and len(seconds) == 1 else None)]
    order = np.argsort(seconds, kind="stable")
    gaps = np.diff(seconds[order])
    cure = "Resample it, or pass --interval to take the frames as evenly spaced."
    if not (interval or gaps.all()):
        raise InputError(f"{whole.label} has two frames for the same time. {cure}")
    usual = float(np.quantile(gaps[gaps > 0], 0.5, method="lower"))
    if timed and abs(usual - (whole_minutes := 60 * round(usual / 60))) < 0.02 * usual:
        usual = whole_minutes  # Scans end a few seconds early or late, and stored times are rounded.
    steps = np.maximum(1, np.rint(gaps / usual)).astype(int)
    breaks = steps > _MOST_SKIPPED + 1
    uneven = gaps[~breaks & (np.abs(gaps / usual - steps) > _JITTER)]
    if len(uneven) and interval:
        steps = np.ones_like(steps)
    elif len(uneven):
        most, odd = (duration(1, 1 / gap) if timed else f"{gap:g}" for gap in (usual, uneven[0]))
        raise InputError(
            f"{whole.label} has uneven times: most frames are {most} apart, but two are {odd}. {cure}"
        )
    blank = None
    if (steps[~breaks] > 1).any():
        first = whole.first_pixels()
        if first.dtype.kind == "f":
            blank = np.full_like(first, np.nan)
        else:  # Integers cannot hold NaN.
            breaks = steps > 1
    places = np.cumsum([0, *steps])

    def read(numbers: dict[int, int], step: int) -> Iterator[Frame]:
        wanted = range(0, max(numbers) + 1, step)
        scans = take([numbers[index] for index in wanted if index in numbers])
        for index in wanted:
            frame = next(scans) if index in numbers or blank is None else Frame(blank, index)
            yield replace(frame, index=index, seconds=index * (interval or usual) if timed else None)

    sources = []
    for run in np.split(np.arange(len(order)), np.flatnonzero(breaks) + 1):
        numbers = dict(zip((places[run] - places[run[0]]).tolist(), order[run].tolist(), strict=True))
        count = max(numbers) + 1
        remarks = []
        if count > len(run):
            remarks.append(f"{counted(count - len(run), 'absent frame')} will count as missing.")
        if run[0]:
            remarks.append("the times jump, so a new recording starts here.")
        files = [whole.files[number] for number in order[run]] if whole.files else ()
        times = seconds[order[run]] if len(uneven) else seconds[order[run[0]]] + usual * np.arange(count)
        sources.append(
            replace(
                whole,
                count=count,
                fps=1 / usual if timed else None,
                read=partial(read, numbers),
                files=files,
                remark=" Also, ".join(remarks) or None,
                times=times if timed else None,
            )
        )
    return sources
