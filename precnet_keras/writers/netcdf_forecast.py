"""A forecast as a CF NetCDF file, with the coordinates and the clock of the source that it continues."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from precnet_keras import __version__
from precnet_keras.data_utils import ownership
from precnet_keras.data_utils.rain import DBZ, rain_units
from precnet_keras.data_utils.readers.source import Georeference, Source
from precnet_keras.data_utils.readers.variables import require_extra
from precnet_keras.data_utils.types import EPOCH, SOFTWARE, FrameFormat
from precnet_keras.writers import coordinates

_DIMS = {"T": "time", "H": "y", "W": "x", "C": "channel"}
_ABOUT = {"Conventions": "CF-1.9", "title": "Forecast", "history": f"precnet {__version__} predict"}


def write_netcdf(
    path: Path,
    forecast: Sequence[np.ndarray],
    uncertainty: Sequence[np.ndarray],
    source: Source,
    frame_format: FrameFormat,
    last_seen: int,
    fps: float | None,
) -> None:
    """Write frames of (height, width, channels) in the data's units, and any expected errors of one channel.

    Args:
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
        name, (dataset, attributes) = grid.variable.rpartition("/")[2], coordinates.of_netcdf(grid)
    elif grid and isinstance(grid.place, Georeference):
        dataset, attributes = coordinates.of_georeference(grid.place, source.frame_size(), source.label)
    dataset = coordinates.resized(dataset, (dims["H"], dims["W"]), source.frame_size(), frame_format)
    for dim, axis in ((dims["H"], "Y"), (dims["W"], "X")):
        if dim in dataset.coords and "standard_name" in dataset[dim].attrs:
            dataset[dim].attrs.setdefault("axis", axis)
    shared = {"units": frame_format.units} if frame_format.units else {}
    encoding = {"zlib": True} | {key: attributes.pop(key) for key in ["grid_mapping"] if key in attributes}
    if rain_units(attributes.pop("units", frame_format.units)) != rain_units(frame_format.units):
        attributes = {}  # It has been converted.
    if rain_units(frame_format.units) == DBZ:
        attributes.setdefault("standard_name", "equivalent_reflectivity_factor")

    values = np.stack(forecast)
    axes = [dims[letter] for letter in ("THW" if values.shape[3] == 1 else "THWC")]
    attributes = {"long_name": name} | attributes | shared
    dataset[name] = xarray.Variable(axes, values.reshape(values.shape[: len(axes)]), attributes, encoding)
    if uncertainty:
        errors, about = np.stack(uncertainty)[..., 0], {"long_name": "expected absolute error"} | shared
        dataset[f"{name}_uncertainty"] = xarray.Variable(axes[:3], errors, about, encoding)
    dataset.coords.update(_times(dims["T"], len(values), source, last_seen, fps))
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
