"""Small measurements with missing values, and NetCDF files of them."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from precnet_keras.data_utils.loading import open_footage
from tests.support.footage import recordings

START = np.datetime64("2024-06-01T12:00", "ns")
REPORTED = Path(__file__).parents[1] / "samples/reported"


def rain(count, size=(13, 19), seed=0):
    """Half-steps from 0 to 50, of which the top left corner is never measured."""
    values = np.random.default_rng(seed).integers(0, 101, (count, *size)) / np.float32(2)
    values[:, :3, :4] = np.nan
    return values.astype("float32")


def only(path, **options):
    """The frames of the one recording at a path, which has one channel."""
    [frames] = recordings(path, **options)[0].values()
    return frames.squeeze(3)


def clock_of(path, **options):
    """The date of each frame of the one recording at a path."""
    [source] = open_footage(path, report=str, **options).sources
    assert source.calendar
    return [str(np.datetime64(round(time / 60), "m")).replace("T", " ") for time in source.times]


def minutes(start, stop):
    """The dates of frames five minutes apart, counted from `START`."""
    return [f"2024-06-01 12:{minute:02}" for minute in range(start, stop, 5)]


def write_hdf5(path, nodes):
    """A file of these arrays, and of groups with these attributes. Text is stored as radar services do."""
    with h5py.File(path, "w") as file:
        for name, node in nodes.items():
            if isinstance(node, dict):
                stated = {key: np.bytes_(x) if isinstance(x, str) else x for key, x in node.items()}
                file.require_group(name).attrs.update(stated)
            else:
                file[name] = node
    return path


def odim(counts, time="120000", where=None, **what):
    """The nodes of an ODIM composite of 1 June 2024."""
    return {
        "what": {"object": "COMP", "date": "20240601", "time": time},
        "where": where or {},
        "dataset1/data1/data": counts,
        "dataset1/data1/what": {"quantity": "DBZH"} | what,
    }


def knmi(counts, formula="GEO=0.01*PV+0.0", parameter="ACCUMULATED_PRECIPITATION_[MM]", minute=0, **stated):
    """The nodes of a KNMI composite of 1 June 2024, on the Dutch grid but with pixels of 100 by 153 km."""
    projection = "+proj=stere +lat_0=90 +lon_0=0.0 +lat_ts=60.0 +a=6378.137 +b=6356.752 +x_0=0 +y_0=0"
    sizes = {"geo_pixel_size_x": [100.0], "geo_pixel_size_y": [-153.0], "geo_dim_pixel": "KM,KM"}
    fills = {
        "calibration_missing_data": [stated.get("missing", 65535)],
        "calibration_out_of_image": [stated.get("outside", 65535)],
    }
    return {
        "overview": {"product_datetime_end": f"01-JUN-2024;12:{minute:02}:00.000"},
        "geographic": sizes | {"geo_column_offset": [0.0], "geo_row_offset": [3650 / 153]},
        "geographic/map_projection": {"projection_proj4_params": stated.get("projection", projection)},
        "image1": {"image_geo_parameter": parameter},
        "image1/calibration": fills | {"calibration_formulas": formula},
        "image1/image_data": counts,
    }


def write_geotiff(path, bands, about=None, **profile):
    """A GeoTIFF of (bands, height, width) on a Finnish grid of 1 km. `about` has its scales and units."""
    rasterio = pytest.importorskip("rasterio")
    place = {"crs": "EPSG:3067", "transform": rasterio.Affine(1000, 0, 100_000, 0, -1000, 7_000_000)}
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=bands.dtype, **place | profile
    ) as file:
        file.write(bands)
        for name, value in (about or {}).items():
            setattr(file, name, value)
    return path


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
