"""NetCDF files, through xarray, which applies their scale and fill value."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from precnet_keras.data_utils.axes import find_axes
from precnet_keras.data_utils.io.errors import InputError, UnclearInput
from precnet_keras.data_utils.readers.source import Grid
from precnet_keras.data_utils.readers.timing import SECONDS
from precnet_keras.data_utils.readers.variables import axis_letter, choose_variable, text_of
from precnet_keras.data_utils.store.hickle_file import open_hdf5, require_inside

SUFFIXES = frozenset({".nc", ".nc4", ".netcdf"})
EPOCH = "seconds since 1970-01-01"


def require_extra(path: object) -> Any:
    """The xarray module, or a refusal that says how to get it."""
    try:
        import cftime  # noqa: F401
        import h5netcdf  # noqa: F401
        import xarray
    except ImportError as error:
        raise UnclearInput(
            f'{path} needs the netcdf extra: pip install ".[netcdf]" in a clone of precnet-keras.'
        ) from error
    return xarray


def open_dataset(path: Path) -> Any:
    """A file as an `xarray.Dataset` that is read lazily, with its times left as numbers."""
    engine = "h5netcdf" if h5py.is_hdf5(path) else "scipy"  # Version 4 of the format is HDF5.
    options = {"decode_times": False, "decode_timedelta": False, "decode_coords": "all", "cache": False}
    return require_extra(path).open_dataset(path.absolute(), engine=engine, **options)


def is_time(name: object, variable: Any) -> bool:
    """Whether a variable or a coordinate holds dates, or is named or marked as time."""
    return " since " in text_of(variable.attrs.get("units", "")) or _is_the_time(name, variable)


def _is_the_time(name: object, variable: Any) -> bool:
    marks = (text_of(variable.attrs.get(key, "")) for key in ("standard_name", "axis"))
    return axis_letter(str(name)) == "T" or not {"time", "T"}.isdisjoint(marks)


class NetCdf:
    """One variable of a file, with the attributes and methods of the other kinds of array file."""

    remark = None

    def __init__(self, path: Path, variable: str | None, axes: str | None) -> None:
        self.path = path
        if h5py.is_hdf5(path):
            with open_hdf5(path) as hdf5:
                hdf5.visititems(lambda _, node: require_inside(node, path) and None)
        with open_dataset(path) as file:
            shapes = {str(name): x.shape for name, x in file.data_vars.items() if x.dtype.kind in "buif"}
            self._name = choose_variable(shapes, variable, path)
            data = file[self._name]
            if axes:
                letters = dict(zip(data.dims, find_axes(data.shape, axes, path), strict=True))
            else:
                letters = self._letters(data)
            self._single = {dim: 0 for dim in data.dims if dim not in letters}
            self.axes = "".join(letters[dim] for dim in data.dims if dim in letters)
            self.shape = data.isel(self._single).shape
            self.units = text_of(data.attrs.get("units", "")) or (None if data.dtype == np.uint8 else "")
            dims = {letter: str(dim) for dim, letter in letters.items()}
            self.times, self.timed, calendar = _times(file, dims.get("T"))
            places = (np.float32(data[dims[letter]]).tobytes() for letter in "HW")
            digest = hashlib.blake2b(b"".join(places), digest_size=8).hexdigest()
            self.grid = Grid(path, self._name, dims, calendar, digest)

    def _letters(self, data: Any) -> dict[Any, str]:
        """The letter of each dimension, less those of length 1 that mean nothing to footage."""
        if data.ndim == 2 and not any(is_time(dim, data[dim]) for dim in data.dims):
            return dict(zip(data.dims, "HW", strict=True))
        letters = {dim: "T" if is_time(dim, data[dim]) else axis_letter(str(dim)) for dim in data.dims}
        long = [dim for dim in data.dims if data.sizes[dim] > 1]
        others = [dim for dim in long if letters[dim] in ("", "H", "W")]
        time = [dim for dim in (*long, *data.dims) if letters[dim] == "T"][:1]
        letters = {dim: letters[dim] for dim in (*long, *time) if dim not in others}
        if len(others) == 2 and len(set(letters.values())) == len(letters):
            return letters | dict(zip(others, "HW", strict=True))
        dims = ", ".join(f"{dim} ({length})" for dim, length in data.sizes.items())
        problem = "are not time, rows and columns" if time else "include no time axis"
        raise InputError(
            f"{self._name} in {self.path} has the dimensions {dims}, which {problem}. Pass --axes with a "
            "letter for each: N recordings, T time, H, W, C channels."
        )

    @contextmanager
    def open(self) -> Iterator[Any]:
        with open_dataset(self.path) as file:
            yield file.variables[self._name].isel(self._single)

    def decode(self, frames: np.ndarray) -> np.ndarray:
        return frames

    def release(self) -> None:
        """Nothing is kept open."""


def _times(file: Any, dim: str | None) -> tuple[np.ndarray | None, bool, str | None]:
    """The frames' times, if stated; whether they are seconds; and their calendar if they start at `EPOCH`."""
    import cftime

    found = [
        (name, x)
        for name, x in file.variables.items()
        if (x.dims == (dim,) if dim else x.size == 1) and x.dtype.kind in "uif" and is_time(name, x)
    ]
    # The time for which a frame is valid comes before others, such as the start of an accumulation.
    found.sort(key=lambda pair: (not _is_the_time(*pair), " since " not in str(pair[1].attrs.get("units"))))
    for _, time in found:
        units, values = text_of(time.attrs.get("units", "")), np.ravel(time.values).astype(np.float64)
        if not (step := SECONDS.get(units.partition(" ")[0].lower())):
            continue
        if " since " not in units:
            return values * step, True, None
        calendar = text_of(time.attrs.get("calendar", "standard"))
        origin = cftime.num2date(0, f"seconds since {units.partition(' since ')[2]}", calendar)
        return cftime.date2num(origin, EPOCH, calendar) + values * step, True, calendar
    return (np.ravel(found[0][1].values).astype(np.float64) if found else None), False, None
