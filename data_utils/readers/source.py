"""A recording that has been found but not yet decoded."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.types import Frame

Scaling = tuple[float, float]
"""A scale and an offset: the network sees `(value - offset) / scale`."""


class Georeference(NamedTuple):
    """Where a regular grid lies on the Earth.

    Attributes:
        projection: As PROJ reads it, or "" if it is unknown.
        corner: The x and y of the grid's left edge, at the upper edge of this `row`.
        spacing: From one column to the next, and from one row to the next.
        in_degrees: Whether the corner is a longitude and a latitude, and a projected spacing is in metres.
    """

    projection: str
    corner: tuple[float, float]
    spacing: tuple[float, float]
    row: int = 0
    in_degrees: bool = False


class Grid(NamedTuple):
    """What a field is called in its file, and where it lies.

    Attributes:
        place: It tells these rows and columns from others. For NetCDF, it is a digest of the coordinates.
        path, dims: The NetCDF file, and the name of each dimension by its letter of NTHWC.
    """

    variable: str
    place: Georeference | str | None
    path: Path | None = None
    dims: Mapping[str, str] = {}


@dataclass(frozen=True)
class Source:
    """One recording, which can be read any number of times.

    Attributes:
        name: What a set calls it.
        label: What messages call it: its path.
        count: How many evenly spaced frames it has.
        fps: Their rate, if known.
        read: `read(k)` yields frames 0, k, 2k and so on, skipping what work it can for the others.
        size: The height and width of its frames, if that is known without decoding one.
        keeps_size: Whether it is an array or a stack, which is not resized unless the user or a model asks.
        scaling: The scale and offset of its values, if the file states them.
        files: The file of each frame, if they are separate pictures.
        folder: The name of those files' folder, within the one that the user gave.
        fit: How its frames were brought to their size, if it is from a stored set.
        remark: A sentence that the user should read about it.
        units: Those of its values, if they are stated, or "" if it is only known that they are measurements.
        resized: Whether it is from a stored set whose frames may have been resized.
        times: That of each frame in seconds, if its files state them.
        calendar: That of its times, if they are dates, which count from `EPOCH`.
        grid: Its coordinates, if it is from a format that has them.
        signals: The names of those that its frames carry.
    """

    name: str
    label: str
    count: int
    fps: float | None
    read: Callable[[int], Iterator[Frame]]
    size: tuple[int, int] | None = None
    keeps_size: bool = False
    scaling: Scaling | None = None
    files: Sequence[Path] = ()
    folder: str = ""
    fit: str | None = None
    remark: str | None = None
    units: str | None = None
    resized: bool = False
    times: np.ndarray | None = None
    calendar: str | None = None
    grid: Grid | None = None
    signals: tuple[str, ...] = ()

    def mapped(self, change: Callable[[Frame], Frame], **attributes: Any) -> "Source":
        """The recording with each frame changed as it is read, and with these other attributes."""
        return replace(self, read=lambda step: map(change, self.read(step)), **attributes)

    def first_pixels(self) -> np.ndarray:
        """Its first frame."""
        for frame in self.read(1):
            return frame.pixels
        raise InputError(f"{self.label} holds no frames that can be decoded.")

    def is_grey(self) -> bool:
        """Whether it has one channel. Of separate pictures it reads a few, since a blank one may be grey."""
        frames = self.read(max(1, self.count // 8)) if self.files else islice(self.read(1), 1)
        return all(frame.pixels.shape[2] == 1 for frame in frames)

    def frame_size(self) -> tuple[int, int]:
        """The height and width of its first frame."""
        height, width = self.size or self.first_pixels().shape[:2]
        return height, width


def newest(sources: Sequence[Source]) -> int:
    """The number of the recording that ends last if all are dated, and otherwise 0."""
    ends = [each.times[-1] for each in sources if each.calendar and each.times is not None]
    return int(np.argmax(ends)) if len(ends) == len(sources) else 0


def numbered(sources: list[Source]) -> list[Source]:
    """The recordings of one file, told apart as `name[0]`, `name[1]` and so on if there are several."""
    if len(sources) == 1:
        return sources
    return [
        replace(source, name=f"{source.name}[{at}]", label=f"{source.label}[{at}]")
        for at, source in enumerate(sources)
    ]


def shared_units(sources: Iterable[Source]) -> str | None:
    """The units that these recordings state, which must agree."""
    stated = {source.units: source.label for source in sources if source.units is not None}
    if len(named := [units for units in stated if units]) > 1:
        one, other = named[:2]
        raise InputError(
            f"{stated[one]} is in {one}, but {stated[other]} is in {other}. Convert one of them, or pass "
            "--data-units if both names mean the same."
        )
    return max(stated, default=None)


def widest_scaling(stated: Iterable[Scaling | None]) -> Scaling | None:
    """The scaling that holds all these ranges, or None if any is unknown."""
    distinct = set(stated)
    known = [scaling for scaling in distinct if scaling]
    if len(known) < len(distinct):
        return None
    if len(known) == 1:
        return known[0]
    low = min(offset for _, offset in known)
    return max(offset + scale for scale, offset in known) - low, low
