"""Small measurements with missing values, and NetCDF files of them."""

import numpy as np
import pytest

START = np.datetime64("2024-06-01T12:00", "ns")


def rain(count, size=(13, 19), seed=0):
    """Half-steps from 0 to 50, of which the top left corner is never measured."""
    values = np.random.default_rng(seed).integers(0, 101, (count, *size)) / np.float32(2)
    values[:, :3, :4] = np.nan
    return values.astype("float32")


def dataset(values, minutes=None, units="dBZ"):
    """Frames at these minutes after `START`, by default every five, on a grid of 2 km."""
    xarray = pytest.importorskip("xarray")
    minutes = 5 * np.arange(len(values)) if minutes is None else np.asarray(minutes)
    return xarray.Dataset(
        {"rain": (("time", "y", "x"), values, {"units": units})},
        {
            "time": START + (minutes * 60).astype("timedelta64[s]"),
            "y": ("y", 100 - 2.0 * np.arange(values.shape[1]), {"units": "km"}),
            "x": 2.0 * np.arange(values.shape[2]),
        },
    )
