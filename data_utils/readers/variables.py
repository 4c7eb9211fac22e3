"""What a file of named arrays says about them: which is footage, its axes, its calibration and its times."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from precnet_keras.data_utils.io.errors import UnclearInput
from precnet_keras.data_utils.missing import as_missing
from precnet_keras.data_utils.wording import some_of

_AXIS_LABELS = {
    **dict.fromkeys(("n", "batch", "clip", "sequence", "recording"), "N"),
    **dict.fromkeys(("member", "realization", "ensemble", "number"), "N"),
    **dict.fromkeys(("t", "time", "frame", "step", "valid_time"), "T"),
    **dict.fromkeys(("y", "h", "height", "row"), "H"),
    **dict.fromkeys(("x", "w", "width", "column"), "W"),
    **dict.fromkeys(("c", "channel", "band"), "C"),
}
_ODIM_UNITS = {"DBZH": "dBZ", "DBZV": "dBZ", "TH": "dBZ", "RATE": "mm/h", "ACRR": "mm"}


def choose_variable(shapes: Mapping[str, tuple[int, ...]], variable: str | None, path: Path) -> str:
    """The array that the user named, or else the only one that could be footage."""
    pictures = [name for name, shape in shapes.items() if len(shape) >= 2]
    listed = some_of([f"{name} {shapes[name]}" for name in pictures], 10)
    if not pictures:
        raise UnclearInput(f"{path} holds no array of numbers with a height and a width.")
    if variable is not None:
        if variable.strip("/") not in shapes:
            raise UnclearInput(f"{path} has no array called {variable!r}. --variable picks from: {listed}.")
        return variable.strip("/")
    likely = [name for name in pictures if len(shapes[name]) >= 3] or pictures
    if len(likely) > 1:
        raise UnclearInput(f"{path} holds several arrays. Pass --variable with one of: {listed}.")
    return likely[0]


def axis_letter(label: str) -> str:
    """The letter of an axis with this name, or nothing if the name does not tell."""
    return _AXIS_LABELS.get(label.lower().removesuffix("s"), "")


def text_of(value: Any) -> str:
    """An attribute as text. Files store it as bytes or as a string, alone or in an array."""
    first = next(iter(np.ravel(value)), "")
    text = first.decode(errors="replace") if isinstance(first, bytes) else first
    return "" if isinstance(text, h5py.Empty) else str(text).strip()


@dataclass(frozen=True)
class Calibration:
    """How the numbers in an HDF5 data set become measurements.

    Attributes:
        gain, offset: A measurement is `gain * number + offset`.
        fills: The numbers that stand for no measurement.
        dry: The numbers that stand for no rain.
        remark: A sentence that the user should read.
    """

    gain: float = 1.0
    offset: float = 0.0
    fills: tuple[float, ...] = ()
    dry: tuple[float, ...] = ()
    units: str | None = None
    remark: str | None = None

    @classmethod
    def of(cls, data: h5py.Dataset) -> Self:
        """As stated under the CF conventions, or in the radar formats of ODIM and of KNMI."""
        groups = (data.parent.parent.get("what"), data.parent.get("what"), data.parent.get("calibration"))
        nodes = [*(group for group in groups if isinstance(group, h5py.Group)), data]
        names = {name: node for node in nodes for name in node.attrs}

        def numbers(*keys: str) -> tuple[float, ...]:
            found = (np.ravel(names[key].attrs[key]) for key in keys if key in names)
            return tuple(float(x) for each in found if each.dtype.kind in "uif" for x in each)

        def text(key: str) -> str:
            return text_of(names[key].attrs[key]) if key in names else ""

        # On a data set of another kind, `gain` and `offset` may be the settings of a camera.
        odim = "quantity" in names and names["quantity"] is not data
        gain, offset = ("gain", "offset") if odim else ("scale_factor", "add_offset")
        formula = text("calibration_formulas")
        return cls(
            (*numbers(gain), 1.0)[0],
            (*numbers(offset), 0.0)[0],
            numbers(
                "_FillValue",
                "missing_value",
                "nodata",
                "calibration_missing_data",
                "calibration_out_of_image",
            ),
            numbers("undetect") if text("quantity") in ("RATE", "ACRR") else (),
            text("units") or _ODIM_UNITS.get(text("quantity")),
            f"the values are the stored numbers, PV in the file's formula {formula}." if formula else None,
        )

    def apply(self, stored: np.ndarray) -> np.ndarray:
        """The measurements, with NaN where there is none."""
        if (self.gain, self.offset, self.fills, self.dry) == (1, 0, (), ()):
            return stored
        values = as_missing(stored, self.fills)
        measured = np.where(np.isin(stored, self.dry), 0, values.astype(np.float64) * self.gain + self.offset)
        return measured.astype(np.result_type(values, np.float32))
