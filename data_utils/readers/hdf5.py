"""HDF5 files, through h5py: plain arrays, those with CF attributes, and radar composites."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from precnet_keras.data_utils.axes import axis_letter
from precnet_keras.data_utils.io.errors import InputError, UnclearInput
from precnet_keras.data_utils.missing import calibrated
from precnet_keras.data_utils.readers import netcdf, radar
from precnet_keras.data_utils.readers.timing import seconds_in
from precnet_keras.data_utils.readers.variables import Array, choose_variables, numbers_of, stack_of, text_of
from precnet_keras.data_utils.store.hickle_file import open_hdf5, require_inside

SUFFIXES = frozenset({".h5", ".hdf5", ".hdf", ".hd5", ".he5"})


def open_scans(path: Path, variable: str | None, axes: str | None) -> Array:
    """One array of an HDF5 or NetCDF file, or its scans. NetCDF 4 is HDF5 whose dimensions have scales."""
    named_netcdf = path.suffix.lower() in netcdf.SUFFIXES
    if not h5py.is_hdf5(path) and named_netcdf:
        return netcdf.open_netcdf(path, [""], variable, axes)
    if not h5py.is_hdf5(path) and path.suffix.lower() == ".hdf":
        raise UnclearInput(f"{path} is not HDF5. If it is HDF4, convert it to NetCDF first.")
    with open_hdf5(path) as file:
        nodes = {"": file}
        file.visititems(nodes.__setitem__)  # It follows no links.
        data = {name: x for name, x in nodes.items() if isinstance(x, h5py.Dataset) and x.shape}
        data = {name: x for name, x in data.items() if x.dtype.kind in "buif"}
        if named_netcdf or any(x.ndim > 1 and all(map(len, x.dims)) for x in data.values()):
            for node in nodes.values():
                links = [node.get(key, getlink=True) for key in node] if isinstance(node, h5py.Group) else []
                if any(isinstance(link, h5py.ExternalLink) for link in links):
                    raise InputError(f"{path} links to other files, which is not allowed.")
                require_inside(node, path)
            groups = {name.rpartition("/")[0] for name, x in data.items() if x.ndim > 1}
            return netcdf.open_netcdf(path, sorted(groups), variable, axes)
        fields = radar.fields(nodes)
        named = [name for name, quantity in fields.items() if variable in (None, quantity)]
        shapes = {name: data[name].shape for name in named or data}
        arrays = {}
        for name in choose_variables(shapes, None if named else variable, path):
            array = Array(require_inside(data[name], path).shape, partial(_read, path, name))
            arrays[name] = radar.composite(array, nodes, name, path) or _with_cf(array, data, name, path)
        return stack_of(arrays)


def _read(path: Path, name: str, index: tuple[Any, ...]) -> np.ndarray:
    with open_hdf5(path) as file:
        return file[name][index]


def _with_cf(stored: Array, data: Mapping[str, h5py.Dataset], name: str, path: Path) -> Array:
    """An array with its CF attributes applied, its axes' labels, and any data set of times beside it."""
    attributes = {**data[name].attrs, "dtype": data[name].dtype}
    fills = numbers_of(attributes, "_FillValue", "missing_value", "nodata")

    def read(index: tuple[Any, ...]) -> np.ndarray:
        values = calibrated(stored.read(index), *netcdf.packing(attributes), fills)
        return netcdf.within_valid_range(values, attributes)

    letters = "".join(axis_letter(axis.label) for axis in data[name].dims)
    axes = letters if len(set(letters)) == len(stored.shape) and {"H", "W"} <= set(letters) else None
    array = Array(stored.shape, read, axes, text_of(attributes.get("units", "")) or None)
    group = name[: name.rfind("/") + 1]
    for time in (data[key] for key in (f"{group}time", f"{group}times", "time", "times") if key in data):
        unit = seconds_in(text_of(time.attrs.get("units", "")).partition(" ")[0])
        if unit and time.ndim == 1 and len(time) in stored.shape:
            times, calendar, _ = netcdf.clock(require_inside(time, path)[()], time.attrs, path)
            return replace(array, times=times, calendar=calendar)
    return array
