"""What the user says about data, and recordings as they are then read."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.missing import NO_ECHO_DBZ, calibrated
from precnet_keras.data_utils.readers.palette import looked_up, read_table
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.types import Frame


@dataclass(frozen=True)
class ArrayOptions:
    """What the user says about the data.

    Attributes:
        axes: The order of an array's axes, in letters of NTHWC.
        variable: The array to read from a `.npz`, HDF5 or NetCDF file, or a pattern for its scans.
        missing: A value, or several, that stand for a missing one. NaN and a file's own fill value always do.
        data_units: Those of the values, such as "dBZ", in place of any that the data states.
        interval: The seconds from one frame to the next, in place of the spacing that the data states.
        no_echo: A value, or several, that stand for dry ground.
        palette: A file that gives the value of each index of a picture's palette.
        zr: The a and b of Z = a R^b, by which rain is converted to a model's units, or else to dBZ.
    """

    axes: str | None = None
    variable: str | None = None
    missing: float | Sequence[float] | None = None
    data_units: str | None = None
    interval: float | None = None
    no_echo: float | Sequence[float] | None = None
    palette: str | os.PathLike[str] | None = None
    zr: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.interval is not None and not 0 < self.interval < math.inf:
            raise InputError(f"The interval must be seconds above zero, but got {self.interval!r}.")
        if self.zr is not None and not (len(self.zr) == 2 and all(0 < x < math.inf for x in self.zr)):
            raise InputError(f"A Z-R relation is two numbers above zero, but got {self.zr!r}.")

    @property
    def codes(self) -> list[float]:
        """`missing` as a list."""
        return [] if self.missing is None else np.ravel(self.missing).tolist()

    @property
    def recodes(self) -> bool:
        """Whether some values stand for others."""
        return bool(self.codes or self.palette or self.no_echo is not None)

    @cached_property
    def _table(self) -> dict[float, float]:
        return read_table(Path(self.palette or ""))

    def applied(self, source: Source) -> Source:
        """A recording with the values, units and interval that the user gave."""
        read, units = source.read, source.units if self.data_units is None else self.data_units
        dry = [] if self.no_echo is None else np.ravel(self.no_echo).tolist()
        floor = NO_ECHO_DBZ if (units or "").lower() == "dbz" else 0

        def recoded(step: int) -> Iterator[Frame]:
            for frame in read(step):
                name = frame.origin or source.label
                values = looked_up(frame.pixels, self._table, name) if self.palette else frame.pixels
                yield replace(frame, pixels=calibrated(values, 1, 0, self.codes, dry, floor))

        if self.recodes:  # A stated range may have been wide only to hold the codes.
            source, units = replace(source, read=recoded, scaling=None), units or ""
        return replace(source, units=units, fps=1 / self.interval if self.interval else source.fps)
