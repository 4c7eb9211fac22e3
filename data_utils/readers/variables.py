"""An array in a file of any format, with what the file says about it, and which of several is footage."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from natsort import natsorted

from precnet_keras.data_utils.io.errors import UnclearInput
from precnet_keras.data_utils.readers.series import date_in
from precnet_keras.data_utils.readers.source import Grid
from precnet_keras.data_utils.wording import some_of

_EXTRAS = {"netcdf": ("cftime", "h5netcdf", "pyproj", "xarray"), "geotiff": ("rasterio",)}


@dataclass(frozen=True)
class Array:
    """An array that stays in its file. Attributes that a `Source` has too mean the same.

    Attributes:
        read: Gives the values, calibrated, at a slice or a sorted list for each axis.
        timed: False if the `times` are in no known unit, so that they give the spacing but no rate.
        clips: The frames of each recording, if the file lists them.
        release: Lets go of whatever `read` has kept.
    """

    shape: tuple[int, ...]
    read: Callable[[tuple[Any, ...]], np.ndarray]
    axes: str | None = None
    units: str | None = None
    times: np.ndarray | None = None
    calendar: str | None = None
    grid: Grid | None = None
    timed: bool = True
    clips: Sequence[range] = ()
    release: Callable[[], object] = lambda: None


def require_extra(extra: str, path: object) -> Any:
    """The main library of an extra, or a refusal that says how to get it."""
    try:
        return [importlib.import_module(name) for name in _EXTRAS[extra]][-1]
    except ImportError as error:
        raise UnclearInput(
            f'{path} needs the {extra} extra: pip install ".[{extra}]" in a clone of precnet-keras.'
        ) from error


def choose_variables(shapes: Mapping[str, tuple[int, ...]], variable: str | None, path: Path) -> list[str]:
    """The array that the user named, or else the only one that could be footage.

    Arrays of one shape are the scans of a recording if a pattern names them, or if each is named by its date.
    """
    pictures = [name for name, shape in shapes.items() if len(shape) >= 2]
    listed = some_of([f"{name} {shapes[name]}" for name in pictures], 10)
    if not pictures:
        raise UnclearInput(f"{path} holds no array of numbers with a height and a width.")
    if variable is None:
        dated = [name for name in pictures if date_in(name) is not None]
        chosen = [name for name in pictures if len(shapes[name]) >= 3] or (dated[1:] and dated) or pictures
        scans = len(set(map(date_in, chosen)) - {None}) == len(chosen)
    else:
        wanted, scans = variable.strip("/"), "*" in variable
        chosen = [name for name in pictures if fnmatchcase(name, wanted) or name.endswith(f"/{wanted}")]
        if not (chosen := [wanted] if wanted in shapes else chosen):
            raise UnclearInput(f"{path} has no array called {variable!r}. --variable picks from: {listed}.")
    if len(chosen) > 1 and not (scans and len({shapes[name] for name in chosen}) == 1):
        raise UnclearInput(
            f"{path} holds several arrays. Pass --variable with one of: {listed}. If each is one frame, pass "
            "a pattern for them, such as 'scan*'."
        )
    return natsorted(chosen)


def stack_of(scans: Mapping[str, Array]) -> Array:
    """Arrays of one shape as the frames of one, at the dates in their names."""
    arrays, dates = list(scans.values()), list(map(date_in, scans))
    if len(arrays) == 1:
        return arrays[0]

    def read(index: tuple[Any, ...]) -> np.ndarray:
        return np.stack([arrays[at].read(index[1:]) for at in np.arange(len(arrays))[index[0]]])

    first, times = arrays[0], None if None in dates else np.array(dates)
    axes = f"T{first.axes or 'HW'}" if len(first.shape) == 2 else None
    return Array((len(arrays), *first.shape), read, axes, first.units, times, "standard", first.grid)


def text_of(value: Any) -> str:
    """An attribute as text. Files store it as bytes or as a string, alone or in an array."""
    first = next(iter(np.ravel(value)), "")
    text = first.decode(errors="replace") if isinstance(first, bytes) else first
    return "" if isinstance(text, h5py.Empty) else str(text).strip()


def numbers_of(attributes: Mapping[str, Any], *names: str) -> list[Any]:
    """The numbers in those of these attributes that are there."""
    found = (np.ravel(attributes[name]) for name in names if name in attributes)
    return [number for each in found if each.dtype.kind in "uif" for number in each]
