"""A forecast as a CF NetCDF file, with the coordinates and the clock of the source that it continues."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from precnet_keras import __version__
from precnet_keras.data_utils import ownership
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.rain import DBZ, rain_units
from precnet_keras.data_utils.readers import netcdf
from precnet_keras.data_utils.readers.source import Georeference, Grid, Source
from precnet_keras.data_utils.readers.variables import require_extra
from precnet_keras.data_utils.transforms import covering_size
from precnet_keras.data_utils.types import EPOCH, SOFTWARE, FrameFormat

_DIMS = {"T": "time", "H": "y", "W": "x", "C": "channel"}
_ABOUT = {"Conventions": "CF-1.9", "title": "Forecast", "history": f"precnet {__version__} predict"}
_KEPT = ("long_name", "standard_name", "cell_methods", "grid_mapping", "units")
"""The attributes of a variable that are true of its forecast too."""
_NAMES_A_FILE = re.compile(
    r"\b(init|nadgrids|geoidgrids|file|grids)\s*=\s*(?!epsg:\d|@null\b)", re.IGNORECASE
)


def write_netcdf(
    path: Path,
    forecast: Sequence[np.ndarray],
    uncertainty: Sequence[np.ndarray],
    chances: Mapping[float, Sequence[np.ndarray]],
    source: Source,
    frame_format: FrameFormat,
    last_seen: int,
    fps: float | None,
) -> None:
    """Write frames of (height, width, channels) in the data's units, and any expected errors of one channel.

    Args:
        forecast: Each frame may have a first axis of members.
        chances: By threshold, the chance of reaching it in each frame.
        last_seen: The number in the source of the frame that the forecast follows.
        fps: The rate of the forecast's frames.
    """
    xarray, grid = require_extra("netcdf", path), source.grid
    dims = _DIMS | dict(grid.dims if grid else {})
    if dims["T"] == "step":  # It counted from the start of another forecast, but is to hold dates.
        dims["T"] = "time"
    dataset, name = xarray.Dataset(), "forecast"
    attributes: dict[str, Any] = {}
    if grid and grid.path:
        name, (dataset, attributes) = grid.variable.rpartition("/")[2], _of_netcdf(grid)
    elif grid and isinstance(grid.place, Georeference):
        dataset, attributes = _of_georeference(grid.place, source.frame_size(), source.label)
    dataset = _resized(dataset, (dims["H"], dims["W"]), source.frame_size(), frame_format)
    for dim, axis in ((dims["H"], "Y"), (dims["W"], "X")):
        if dim in dataset.coords and "standard_name" in dataset[dim].attrs:
            dataset[dim].attrs.setdefault("axis", axis)
    shared = {"units": frame_format.units} if frame_format.units else {}
    encoding = {"zlib": True} | {key: attributes.pop(key) for key in ["grid_mapping"] if key in attributes}
    if rain_units(attributes.pop("units", frame_format.units)) != rain_units(frame_format.units):
        attributes = {}  # It has been converted.
    if rain_units(frame_format.units) == DBZ:
        attributes.setdefault("standard_name", "equivalent_reflectivity_factor")

    axes = [dims[letter] for letter in ("THW" if forecast[0].shape[-1] == 1 else "THWC")]

    def variable(first: list[str], values: np.ndarray, about: dict[str, Any]) -> Any:
        return xarray.Variable([*first, *axes], values if len(axes) == 4 else values[..., 0], about, encoding)

    values = np.stack(forecast, axis=-4)
    dataset[name] = variable(
        ["realization"] * (values.ndim - 4), values, {"long_name": name} | attributes | shared
    )
    if values.ndim == 5:
        about = {"standard_name": "realization", "units": "1"}
        dataset.coords["realization"] = "realization", np.arange(len(values), dtype=np.int32), about
    if chances:
        about = {"long_name": "chance of reaching the threshold", "units": "1"}
        dataset[f"{name}_probability"] = variable(["threshold"], np.array([*chances.values()]), about)
        dataset.coords["threshold"] = "threshold", [*chances], {"long_name": "threshold"} | shared
    if uncertainty:
        errors, about = np.stack(uncertainty)[..., 0], {"long_name": "expected absolute error"} | shared
        dataset[f"{name}_uncertainty"] = xarray.Variable(axes[:3], errors, about, encoding)
    dataset.coords.update(_times(dims["T"], len(forecast), source, last_seen, fps))
    for each in dataset.coords.values():
        each.encoding["_FillValue"] = None
    dataset.attrs = _ABOUT | {"source": SOFTWARE}
    dataset.to_netcdf(path, engine="h5netcdf", unlimited_dims=[dims["T"]])
    ownership.tag(path)


def _times(dim: str, count: int, source: Source, last_seen: int, fps: float | None) -> dict[str, Any]:
    """How far ahead each frame is and, if the source has a clock, when it is valid and when it was issued."""
    steps = np.arange(1, count + 1, dtype=np.int32)
    times: dict[str, Any] = {"frames_ahead": (dim, steps, {"long_name": "frames ahead", "units": "1"})}
    if not fps:
        return times
    leads = np.round(steps / fps, 6)
    times["lead_time"] = dim, leads, {"standard_name": "forecast_period", "units": "seconds"}
    if source.times is not None:
        issued = round(float(source.times[last_seen]), 6)
        clock = {"units": EPOCH, "calendar": source.calendar} if source.calendar else {"units": "s"}
        times[dim] = dim, issued + leads, clock | {"standard_name": "time", "axis": "T"}
        times["forecast_reference_time"] = (), issued, clock | {"standard_name": "forecast_reference_time"}
    return times


def _of_netcdf(grid: Grid) -> tuple[Any, dict[str, Any]]:
    """The coordinates of a NetCDF variable that do not change in time, and the variable's attributes."""
    assert grid.path
    group, _, name = grid.variable.rpartition("/")
    with netcdf.open_group(grid.path, group) as file:
        data, changing = file[name], {grid.dims.get("T"), grid.dims.get("N")}
        kept = [x for x in data.coords.values() if not changing & set(x.dims)]
        kept = [x for x in kept if netcdf.letter_of(x.name, x) != "T"]
        kept += [file[x.attrs["bounds"]] for x in kept if x.attrs.get("bounds") in file]
        dataset = type(file)(coords={x.name: x.variable.load() for x in kept})
    for x in dataset.variables.values():
        x.encoding = {}
    attributes = {key: data.attrs[key] for key in _KEPT if key in data.attrs}
    mapping = " ".join(word.rpartition("/")[2] for word in attributes.pop("grid_mapping", "").split())
    if mapping and all(word.strip(":") in dataset for word in mapping.split()):
        attributes["grid_mapping"] = mapping
    return dataset, attributes


def _of_georeference(place: Georeference, size: tuple[int, int], name: object) -> tuple[Any, dict[str, Any]]:
    """The centres of a regular grid's rows and columns, its projection, and the attribute that names that."""
    import pyproj
    import xarray

    dataset, corner, spacing = xarray.Dataset(), place.corner, np.array(place.spacing)
    about = [{"long_name": f"{axis} coordinate", "axis": axis.upper()} for axis in "xy"]
    if place.projection:
        try:
            if _NAMES_A_FILE.search(place.projection):
                raise pyproj.exceptions.CRSError("it names another file")
            with warnings.catch_warnings(action="ignore"):  # About old spellings, and what CF cannot say.
                crs = pyproj.CRS(place.projection)
                mapping, crs = crs.to_cf(), (crs.is_bound and crs.source_crs) or crs
                if "grid_mapping_name" not in mapping:  # Web Mercator is Mercator on a sphere.
                    mapping = pyproj.CRS(crs.to_proj4().replace("+nadgrids=@null", "")).to_cf() | mapping
            if place.in_degrees and crs.is_projected:
                corner = pyproj.Transformer.from_crs(crs.geodetic_crs, crs, always_xy=True).transform(*corner)
                spacing /= crs.axis_info[0].unit_conversion_factor
        except pyproj.exceptions.ProjError as error:
            raise InputError(f"{name} has a projection that cannot be used: {error}") from error
        if mapping.get("grid_mapping_name") == "polar_stereographic" and "standard_parallel" in mapping:
            mapping["latitude_of_projection_origin"] = np.copysign(90.0, mapping["standard_parallel"])
        dataset.coords["crs"], about = ((), np.int32(0), mapping), _axes(crs)
    dataset.coords["x"] = "x", corner[0] + spacing[0] * (np.arange(size[1]) + 0.5), about[0]
    dataset.coords["y"] = "y", corner[1] + spacing[1] * (np.arange(size[0]) + 0.5 - place.row), about[1]
    return dataset, {"grid_mapping": "crs"} if place.projection else {}


def _axes(crs: Any) -> list[dict[str, str]]:
    """The CF attributes of x and of y."""
    if crs.is_geographic:
        names, units = ("longitude", "latitude"), ("degrees_east", "degrees_north")
    else:
        metres = crs.axis_info[0].unit_conversion_factor
        unit = {1: "m", 1000: "km"}.get(metres, f"{metres} m")
        names, units = ("projection_x_coordinate", "projection_y_coordinate"), (unit, unit)
    return [{"standard_name": x, "units": y, "axis": z} for x, y, z in zip(names, units, "XY", strict=True)]


def _resized(dataset: Any, dims: tuple[str, str], own: tuple[int, int], frame_format: FrameFormat) -> Any:
    """The coordinates of a grid of size `own`, at the pixels of frames in this format."""
    size = frame_format.height, frame_format.width
    if own == size:
        return dataset
    dataset = dataset.drop_vars(
        [x.attrs.pop("bounds", "") for x in dataset.variables.values()], errors="ignore"
    )
    cover = covering_size(own, size) if frame_format.fit == "crop" else size
    for dim, length, scaled, kept in zip(dims, own, cover, size, strict=True):
        dataset = _at(dataset, dim, (np.arange(kept) + (scaled - kept) // 2 + 0.5) * length / scaled - 0.5)
    return dataset


def _at(dataset: Any, dim: str, places: np.ndarray) -> Any:
    """The coordinates at fractional places along one dimension, on the line through the nearest two."""
    import xarray

    moved = {}
    for name, x in dataset.variables.items():
        if dim in x.dims:
            below = np.clip(np.floor(places), 0, x.sizes[dim] - 2).astype(int)
            one, other = (x.to_base_variable().isel({dim: at}) for at in (below, below + 1))
            values = one + (other - one) * xarray.Variable(dim, places - below)
            moved[name] = (values.dims, values.values, x.attrs)
    return dataset.drop_vars(moved).assign_coords(moved)
