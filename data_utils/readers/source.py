"""A recording that has been found but not yet decoded."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.types import Frame

Scaling = tuple[float, float]
"""A scale and an offset: the network sees `(value - offset) / scale`."""


class Grid(NamedTuple):
    """Where the coordinates of a NetCDF variable are.

    Attributes:
        dims: The name of each of its dimensions, by its letter of NTHWC.
        calendar: That of its times, if they are dates.
        digest: It tells these rows and columns from others.
    """

    path: Path
    variable: str
    dims: Mapping[str, str]
    calendar: str | None
    digest: str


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
        start: The time of its first frame in seconds, on the file's own clock.
        grid: Its coordinates, if it is from NetCDF.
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
    start: float | None = None
    grid: Grid | None = None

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
