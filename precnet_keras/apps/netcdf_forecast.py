"""A forecast as a NetCDF file, with the coordinates of the file that it continues."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from precnet_keras.data_utils.readers import netcdf
from precnet_keras.data_utils.readers.source import Grid, Source
from precnet_keras.data_utils.transforms import covering_size
from precnet_keras.data_utils.types import SOFTWARE, FrameFormat

_DIMS = {"T": "time", "H": "y", "W": "x", "C": "channel"}
_KEPT = ("long_name", "standard_name", "cell_methods")
"""The attributes of a variable that are true of its forecast too."""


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
    xarray, grid = netcdf.require_extra(path), source.grid
    dims = _DIMS | dict(grid.dims if grid else {})
    time, name = dims["T"], grid.variable if grid else "forecast"
    dataset, attributes, encoding = _coordinates(grid, frame_format) if grid else (xarray.Dataset(), {}, {})
    units = {"units": frame_format.units} if frame_format.units else {}
    values = np.stack(forecast)
    axes = [dims[letter] for letter in ("THW" if values.shape[3] == 1 else "THWC")]
    dataset[name] = xarray.Variable(axes, values.reshape(values.shape[: len(axes)]), attributes | units)
    if uncertainty:
        about = {"long_name": "expected absolute error"} | units
        dataset[f"{name}_uncertainty"] = xarray.Variable(axes[:3], np.stack(uncertainty)[..., 0], about)
    for variable in dataset.data_vars.values():
        variable.encoding = encoding | {"zlib": True}

    steps = np.arange(1, len(values) + 1)
    dataset.coords["frames_ahead"] = (time, steps)
    if fps:
        leads = np.round(steps / fps, 6)
        dataset.coords["lead_time"] = (time, leads, {"standard_name": "forecast_period", "units": "seconds"})
    if fps and source.fps and source.start is not None:
        issued = round(source.start + last_seen / source.fps, 6)
        clock = (
            {"units": netcdf.EPOCH, "calendar": grid.calendar} if grid and grid.calendar else {"units": "s"}
        )
        dataset.coords[time] = (time, issued + leads, clock | {"standard_name": "time"})
        dataset.coords["forecast_reference_time"] = ((), issued, clock)
    dataset.attrs = {"source": SOFTWARE}
    dataset.to_netcdf(path, engine="h5netcdf")
    with path.open("ab") as file:  # Readers ignore what follows the data.
        file.write(SOFTWARE.encode())


def _coordinates(grid: Grid, frame_format: FrameFormat) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The source's coordinates that do not change in time, and the variable's attributes and encoding."""
    with netcdf.open_dataset(grid.path) as file:
        data, changing = file[grid.variable], {grid.dims.get("T"), grid.dims.get("N")}
        attributes = {key: data.attrs[key] for key in _KEPT if key in data.attrs}
        encoding = {key: value for key, value in data.encoding.items() if key == "grid_mapping"}
        gone = [name for name, x in file.coords.items() if changing & set(x.dims) or netcdf.is_time(name, x)]
        dataset = file.coords.to_dataset().drop_vars(gone).load()
        own = data.sizes[grid.dims["H"]], data.sizes[grid.dims["W"]]
    dataset.encoding = {}
    size = frame_format.height, frame_format.width
    if own == size:
        return dataset, attributes, encoding
    dataset = dataset.drop_vars(
        [x.encoding.pop("bounds", "") for x in dataset.variables.values()], errors="ignore"
    )
    cover = covering_size(own, size) if frame_format.fit == "crop" else size
    for letter, length, scaled, kept in zip("HW", own, cover, size, strict=True):
        centres = (np.arange(kept) + (scaled - kept) // 2 + 0.5) * length / scaled - 0.5
        dataset = _at(dataset, grid.dims[letter], centres)
    return dataset, attributes, encoding


def _at(dataset: Any, dim: str, places: np.ndarray) -> Any:
    """The coordinates at fractional places along one dimension, on the line through the nearest two."""
    xarray, moved = netcdf.require_extra(dim), {}
    for name, x in dataset.variables.items():
        if dim in x.dims:
            below = np.clip(np.floor(places), 0, x.sizes[dim] - 2).astype(int)
            one, other = (x.to_base_variable().isel({dim: at}) for at in (below, below + 1))
            values = one + (other - one) * xarray.Variable(dim, places - below)
            moved[name] = (values.dims, values.values, x.attrs)
    return dataset.drop_vars(moved).assign_coords(moved)
