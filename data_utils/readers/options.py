"""What the user says about data, and recordings as they are then read."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.missing import NO_ECHO_DBZ, calibrated
from precnet_keras.data_utils.readers.signal_tables import with_signals
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.types import Frame

_ROW = re.compile(r"(\d+(?:\.\d*e\+\d\d|\.0*)?)(?:\s*[,;]\s*|\s+)([-+]?(?:\d*[.,]?\d+(?:e[-+]?\d+)?|nan))")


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
        signals: A CSV file with the signals of every frame; `beside`, for one beside each video or folder of
            frames; or an array with a row for each frame.
    """

    axes: str | None = None
    variable: str | None = None
    missing: float | Sequence[float] | None = None
    data_units: str | None = None
    interval: float | None = None
    no_echo: float | Sequence[float] | None = None
    palette: str | os.PathLike[str] | None = None
    zr: Sequence[float] | None = None
    signals: str | os.PathLike[str] | np.ndarray | None = None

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
        return _read_table(Path(self.palette or ""))

    def applied_to_all(self, sources: Sequence[Source]) -> list[Source]:
        """`applied` to each of all the recordings that were found, which then get their signals."""
        found = list(map(self.applied, sources))
        return found if self.signals is None else with_signals(found, self.signals)

    def applied(self, source: Source) -> Source:
        """A recording with the values, units and interval that the user gave."""
        units = source.units if self.data_units is None else self.data_units
        dry = [] if self.no_echo is None else np.ravel(self.no_echo).tolist()
        floor = NO_ECHO_DBZ if (units or "").lower() == "dbz" else 0

        def recoded(frame: Frame) -> Frame:
            name = frame.origin or source.label
            values = _looked_up(frame.pixels, self._table, name) if self.palette else frame.pixels
            return replace(frame, pixels=calibrated(values, 1, 0, self.codes, dry, floor))

        if self.recodes:  # A stated range may have been wide only to hold the codes.
            source, units = source.mapped(recoded, scaling=None), units or ""
        return replace(source, units=units, fps=1 / self.interval if self.interval else source.fps)


def _read_table(path: Path) -> dict[float, float]:
    """The value of each index. A row holds the two, and any lines before the first row are a heading."""
    table: dict[float, float] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        text = line.partition("#")[0].replace('"', "").replace("\N{MINUS SIGN}", "-").lower().strip()
        row = _ROW.fullmatch(text.rstrip(",; \t"))
        # A comma cannot both part the columns and mark the decimals, unless the value is quoted.
        if row and float(row[1]) not in table and line.partition('"')[0].rstrip(",; \t").count(",") < 2:
            table[float(row[1])] = float(row[2].replace(",", "."))
        elif text.strip(",; \t") and (table or re.match(r"[-+\d][\d.e+]*[,;\s]+[-+.\d]", text)):
            raise InputError(
                f"Line {number} of {path} is {line[:40]!r}, but each row needs an index of its own and then "
                "its value or nan, such as 17,0.25."
            )
    if not table:
        raise InputError(f"{path} has no row of an index and its value, such as 17,0.25, in UTF-8.")
    return table


def _looked_up(indices: np.ndarray, table: dict[float, float], name: object) -> np.ndarray:
    """The value of each pixel of a picture of indices. NaN stays."""
    if indices.shape[2] > 1:
        raise InputError(f"--palette is for pictures of indices, but {name} has {indices.shape[2]} channels.")
    present, places = np.unique(indices, return_inverse=True)
    if unknown := [index for index in present.tolist() if index not in table and index == index]:
        raise InputError(
            f"{name} uses the index {unknown[0]:g}, which --palette does not list. Give it a value, or nan."
        )
    values = np.array([table.get(index, np.nan) for index in present.tolist()], np.float32)
    return values[places].reshape(indices.shape)
