"""The coordinates and the map projection of a source's grid, as CF variables."""

import re
import warnings
from typing import Any

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers import netcdf
from precnet_keras.data_utils.readers.source import Georeference, Grid
from precnet_keras.data_utils.transforms import covering_size
from precnet_keras.data_utils.types import FrameFormat

_KEPT = ("long_name", "standard_name", "cell_methods", "grid_mapping", "units")
"""The attributes of a variable that are true of its forecast too."""
_NAMES_A_FILE = re.compile(
    r"\b(init|nadgrids|geoidgrids|file|grids)\s*=\s*(?!epsg:\d|@null\b)", re.IGNORECASE
)


def of_netcdf(grid: Grid) -> tuple[Any, dict[str, Any]]:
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


def of_georeference(place: Georeference, size: tuple[int, int], name: object) -> tuple[Any, dict[str, Any]]:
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


def resized(dataset: Any, dims: tuple[str, str], own: tuple[int, int], frame_format: FrameFormat) -> Any:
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
