"""NetCDF files, through xarray, which applies their scale and fill value."""

import hashlib
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from precnet_keras.data_utils.axes import axis_letter, find_axes
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.source import Grid
from precnet_keras.data_utils.readers.timing import seconds_in
from precnet_keras.data_utils.readers.variables import (
    Array,
    choose_variables,
    numbers_of,
    require_extra,
    stack_of,
    text_of,
)
from precnet_keras.data_utils.types import EPOCH

SUFFIXES = frozenset({".nc", ".nc4", ".netcdf"})
_LAZILY = {"decode_times": False, "decode_timedelta": False, "cache": False}
_REFERENCES = ("bounds", "grid_mapping", "cell_measures", "formula_terms", "climatology")
_FORECAST = ("forecast_reference_time", "forecast_period")
_DEGREES = re.compile(r"degrees?_?(?:(n)|e)", re.IGNORECASE)


def _open(path: Path, group: str = "") -> Any:
    """One group of a file. Version 4 of the format is HDF5, and version 3 has no groups."""
    hdf5 = {"engine": "h5netcdf", "group": group or None, "phony_dims": "sort"}
    options = hdf5 if h5py.is_hdf5(path) else {"engine": "scipy"}
    return require_extra("netcdf", path).open_dataset(path.absolute(), **options, **_LAZILY)


def open_group(path: Path, group: str) -> Any:
    """A group as a lazy `xarray.Dataset`, with the coordinates that it inherits, and times as numbers."""
    file = _open(path, group)
    if group:
        with open_group(path, group.rpartition("/")[0]) as parent:
            for name, x in parent.variables.items():
                if name not in file and (name in parent.coords or x.ndim < 2):
                    fits = all(file.sizes.get(dim) == length for dim, length in x.sizes.items())
                    file.coords.update({name: x.load()} if fits else {})
    # Unlike xarray's own `decode_coords="all"`, this finds those of a parent, and lets one be absent.
    named = [text_of(x.attrs.get(key, "")) for x in file.variables.values() for key in _REFERENCES]
    for name in {word.strip(":").rpartition("/")[2] for word in " ".join(named).split()} & set(file):
        file.coords[name] = file.variables[name]
    return file


def open_netcdf(path: Path, groups: list[str], variable: str | None, axes: str | None) -> Array:
    """One variable of a file that has these groups."""
    shapes: dict[str, tuple[int, ...]] = {}
    for group in groups:
        with open_group(path, group) as file:
            numeric = (x for x in file.data_vars.values() if x.dtype.kind in "buif")
            shapes |= {f"{group}/{x.name}".strip("/"): x.shape for x in numeric}
    return stack_of({name: _array(path, name, axes) for name in choose_variables(shapes, variable, path)})


def _array(path: Path, variable: str, axes: str | None) -> Array:
    group, _, name = variable.rpartition("/")
    with open_group(path, group) as file:
        data = file[name]
        given = dict(zip(data.dims, find_axes(data.shape, axes, path), strict=True)) if axes else None
        letters = given or _letters(data, path)
        dims = {letter: str(dim) for dim, letter in letters.items()}
        single = {dim: 0 for dim in data.dims if dim not in letters}
        times, calendar, timed = _times(file.isel(single), dims.get("T"), path)
        places = b"".join(np.float32(data[dims[letter]]).tobytes() for letter in "HW")
        grid = Grid(variable, hashlib.blake2b(places).hexdigest(), path, dims)
        units = text_of(data.attrs.get("units", "")) or (None if data.dtype == np.uint8 else "")
        order = "".join(letters[dim] for dim in data.dims if dim in letters)
        shape = data.isel(single).shape

    def read(index: tuple[Any, ...]) -> np.ndarray:
        with _open(path, group) as file:
            data = file.variables[name].isel(single)
            return within_valid_range(data[index].values, data.encoding | data.attrs)

    return Array(shape, read, order, units, times, calendar, grid, timed)


def within_valid_range(values: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
    """Unpacked values, with NaN for those outside the range that CF attributes call valid."""
    stored, (scale, offset) = np.dtype(attributes["dtype"]), packing(attributes)
    both = numbers_of(attributes, "valid_range")
    for name, at, sign in (("valid_min", 0, -1), ("valid_max", 1, 1)):
        if not (stated := both[at:] or numbers_of(attributes, name)):
            continue
        values, limit = values.astype(np.result_type(values, np.float32), copy=False), float(stated[0])
        if limit < 0 and text_of(attributes.get("_Unsigned", "")).lower() == "true":
            limit += 256**stored.itemsize
        if stored.kind == "f" or stated[0].dtype.kind != "f":  # A float that limits integers is not packed.
            limit, sign = limit * scale + offset, sign if scale > 0 else -sign
        limit += 0 if stored.kind == "f" else sign * abs(scale) / 2  # Unpacking rounds.
        values = np.where(sign * values > sign * values.dtype.type(limit), np.nan, values)
    return values


def packing(attributes: dict[str, Any]) -> tuple[float, float]:
    """The scale and the offset that CF attributes state."""
    scale, offset = numbers_of(attributes, "scale_factor") or [1], numbers_of(attributes, "add_offset") or [0]
    return float(scale[0]), float(offset[0])


def letter_of(name: object, variable: Any) -> str:
    """The letter of the axis that a coordinate describes, by its CF attributes or else its name."""
    axis, role, units = (text_of(variable.attrs.get(key, "")) for key in ("axis", "standard_name", "units"))
    if degrees := _DEGREES.match(units):
        return "H" if degrees[1] else "W"
    return "T" if " since " in units else axis_letter(axis) or axis_letter(role) or axis_letter(str(name))


def _letters(data: Any, path: Path) -> dict[Any, str]:
    """The letter of each dimension, less those of length 1 that mean nothing to footage."""
    letters = {dim: letter_of(dim, data[dim]) for dim in data.dims}
    long = [dim for dim in data.dims if data.sizes[dim] > 1 or data.ndim == 2]
    plane = [dim for dim in long if letters[dim] in ("", "H", "W")]
    time = [dim for dim in (*long, *data.dims) if letters[dim] == "T"][:1]
    others = {dim: letters[dim] for dim in (*long, *time) if dim not in plane}
    if len(plane) == 2 and len(set(others.values())) == len(others):
        transposed = letters[plane[0]] == "W" or letters[plane[1]] == "H"
        return others | dict(zip(plane, "WH" if transposed else "HW", strict=True))
    dims = ", ".join(f"{dim} ({length})" for dim, length in data.sizes.items())
    problem = "are not time, rows and columns" if time else "include no time axis"
    raise InputError(
        f"{data.name} in {path} has the dimensions {dims}, which {problem}. Pass --axes with a "
        "letter for each: N recordings, T time, H, W, C channels."
    )


def _times(file: Any, dim: str | None, path: Path) -> tuple[np.ndarray | None, str | None, bool]:
    """The `clock` of the times for which the frames are valid, if they are stated."""
    found = {name: x for name, x in file.variables.items() if x.dims == (dim,) or x.size == 1}
    found = {name: x for name, x in found.items() if x.dtype.kind in "uif" and letter_of(name, x) == "T"}
    roles = {name: text_of(x.attrs.get("standard_name", name)) for name, x in found.items()}

    def rank(name: str) -> tuple[bool, ...]:
        units = text_of(found[name].attrs.get("units", ""))
        known = bool(seconds_in(units.partition(" ")[0]))
        return (
            known,
            name == "valid_time",
            roles[name] not in _FORECAST,
            roles[name] == "time",
            " since " in units,
        )

    best = max(
        (name for name, x in found.items() if x.size == file.sizes.get(dim, 1)), key=rank, default=None
    )
    parts = {role: found[name] for name, role in roles.items() if role in _FORECAST}
    if best and roles[best] in _FORECAST and len(parts) == 2:
        start, period = (parts[role] for role in _FORECAST)
        issued, calendar, timed = clock(start.values, start.attrs, path)
        return issued + clock(period.values, period.attrs, path)[0], calendar, timed
    return clock(found[best].values, found[best].attrs, path) if best else (None, None, False)


def clock(values: np.ndarray, attributes: Any, path: Path) -> tuple[np.ndarray, str | None, bool]:
    """CF times as seconds, their calendar if they count from `EPOCH`, and whether their unit is known."""
    unit, _, origin = text_of(attributes.get("units", "")).partition(" since ")
    seconds = np.ravel(values).astype(np.float64) * (seconds_in(unit) or 1)
    if not (origin and seconds_in(unit)):
        return seconds, None, bool(seconds_in(unit))
    require_extra("netcdf", path)
    import cftime

    calendar = text_of(attributes.get("calendar", "standard")).lower()
    try:
        start = cftime.num2date(0, f"seconds since {origin}", calendar)
    except (ValueError, TypeError):  # It is no date, as in "seconds since launch".
        return seconds, None, True
    return cftime.date2num(start, EPOCH, calendar) + seconds, calendar, True
