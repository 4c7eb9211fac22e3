"""Forecasts of radar scans: when they are issued, where they lie, and the clock in their pictures."""

import numpy as np
import pytest

from precnet_keras.data_utils import FrameFormat, InputError
from precnet_keras.writers import predict, views
from tests.support.weather import REPORTED, START, dataset, knmi, odim, rain, write_geotiff, write_hdf5

xarray, pyproj = pytest.importorskip("xarray"), pytest.importorskip("pyproj")
COUNTS = np.arange(35, dtype="u2").reshape(5, 7)
OPERA = "+proj=laea +lat_0=55.0 +lon_0=10.0 +x_0=1950000.0 +y_0=-2100000.0 +units=m +ellps=WGS84"
CORNERS = {"LL_lon": -10.4345768, "LL_lat": 31.7462153, "UR_lon": 57.8119648, "UR_lat": 67.6210371}
SCALES = {"xscale": 3_800_000 / 7, "yscale": 4_400_000 / 5}


class Persistence:
    """A stream that predicts the last frame that it saw, so that no network has to be compiled."""

    def __init__(self, model, units, clamp, steps):
        self.reset = lambda: None

    def step(self, frame, signals=None):
        self.units = {"Ahat0": np.nan_to_num(frame)}
        return self.units

    def extrapolate(self, signals):
        while True:
            yield self.units


@pytest.fixture
def forecast(model, monkeypatch, tmp_path_factory):
    monkeypatch.setattr("precnet_keras.inference.forecaster.NetworkStream", Persistence)

    def run(source, name="out.nc", model=model, **options):
        path = predict.write_predictions(
            model, source, tmp_path_factory.mktemp("out") / name, 2, **options
        ).path
        return xarray.load_dataset(path, decode_timedelta=False) if name == "out.nc" else None

    return run


def corners(result):
    """The longitude and latitude of the lower left and the upper right corner, by the CF attributes alone."""
    stated = {key: x for key, x in result[result.forecast.grid_mapping].attrs.items() if key != "crs_wkt"}
    crs = pyproj.CRS.from_cf(stated)
    x, y = ([1.5 * each[0] - each[1] / 2, 1.5 * each[-1] - each[-2] / 2] for each in (result.x, result.y))
    degrees = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform(x, y[::-1])
    return np.transpose(degrees).ravel()


@pytest.mark.parametrize(
    ("name", "options", "minute"),
    [("order.nc", {"interval": 300}, 55), ("outage.nc", {}, 115), ("outage.nc", {"interval": 300}, 115)],
)
def test_a_forecast_follows_the_newest_scan(forecast, name, options, minute):
    result, issued = forecast(REPORTED / name, **options), START + np.timedelta64(minute, "m")
    assert result.forecast_reference_time == issued
    np.testing.assert_array_equal(result.time, issued + np.array([5, 10], "m8[m]"))
    np.testing.assert_allclose(
        result.rain[0], xarray.load_dataset(REPORTED / name).rain.sel(time=issued), 1e-5
    )


@pytest.mark.parametrize(
    "where",
    [
        {"projdef": OPERA} | SCALES,
        {"projdef": OPERA, "UL_lon": -39.5357864, "UL_lat": 67.0228328} | SCALES,
        {"projdef": f"{OPERA} +towgs84=0,0,0 +no_defs"} | SCALES,
        {"projdef": "+proj=longlat +ellps=WGS84", "xscale": 1000.0, "yscale": 1000.0},
    ],
)
def test_an_odim_forecast_lies_between_the_files_corners(forecast, tmp_path, where):
    for time in ("115500", "120000"):
        write_hdf5(tmp_path / f"{time}.h5", odim(COUNTS, time, where | CORNERS, gain=0.5))
    result = forecast(tmp_path)
    np.testing.assert_allclose(corners(result), list(CORNERS.values()), atol=1e-4)
    assert (result.forecast.units, result.forecast_reference_time) == ("dBZ", START)


@pytest.mark.parametrize("radii", ["+a=6378.14 +b=6356.75 y_0=0", "+a=6378137 +b=6356752 +units=km"])
def test_a_knmi_forecast_has_the_corners_of_the_dutch_grid(forecast, tmp_path, radii):
    projection = f"+proj=stere +lat_0=90 +lon_0=0 +lat_ts=60 {radii}"
    result = forecast(write_hdf5(tmp_path / "a.h5", knmi(COUNTS, projection=projection)), interval=300)
    np.testing.assert_allclose(corners(result), [0, 49.362, 10.856, 55.389], atol=1e-3)
    np.testing.assert_allclose(result.forecast[0], COUNTS / 100, atol=1e-6)
    assert (result.forecast.units, result.crs.latitude_of_projection_origin) == ("mm", 90)


def test_a_projection_that_names_a_file_is_refused(forecast, tmp_path):
    where = {"projdef": f"+init={tmp_path}/grids:1"} | CORNERS | SCALES
    with pytest.raises(InputError, match="names another file"):
        forecast(write_hdf5(tmp_path / "a.h5", odim(COUNTS, where=where)))


def test_a_shrunk_geotiff_forecast_has_the_centres_of_its_own_pixels(forecast, tmp_path):
    result = forecast(write_geotiff(tmp_path / "a.tif", rain(1, (8, 12))), size=(4, 6))
    np.testing.assert_allclose(result.x, 101_000 + 2000 * np.arange(6))
    np.testing.assert_allclose(result.y, 6_999_000 - 2000 * np.arange(4))
    assert (result.crs.grid_mapping_name, result.crs.longitude_of_central_meridian) == (
        "transverse_mercator",
        27,
    )


def test_web_mercator_has_a_cf_name(forecast, tmp_path):
    crs = forecast(write_geotiff(tmp_path / "a.tif", rain(1), crs="EPSG:3857")).crs
    assert (crs.grid_mapping_name, crs.semi_minor_axis) == ("mercator", 6378137)


def test_a_converted_forecast_says_what_it_now_holds(forecast, model, tmp_path):
    source = dataset(np.full((2, 13, 19), 10.0), units="mm/h")
    source.rain.attrs["standard_name"] = "rainfall_rate"
    source.to_netcdf(tmp_path / "a.nc")
    tuned = model.variant(frame_format=FrameFormat(scale=60, units="dBZ", own_grid=True))
    result = forecast(tmp_path / "a.nc", model=tuned, zr=(100, 2)).rain
    np.testing.assert_allclose(result, 40, 1e-6)
    assert (result.units, result.standard_name) == ("dBZ", "equivalent_reflectivity_factor")


def test_pictures_show_the_clock_time(forecast, monkeypatch):
    words, strip, compose = [], views.strip, views.compose
    monkeypatch.setattr(views, "strip", lambda *parts: words.extend([*parts[0], parts[2]]) or strip(*parts))
    monkeypatch.setattr(views, "compose", lambda *parts: words.append(parts[1]) or compose(*parts))
    forecast(REPORTED / "odim_time", "a.png", start=3, frames=1)
    assert words == ["23:55", "00:00 (+5 min)", "00:05 (+10 min)", "odim_time, from 2024-06-01 23:55 UTC"]
    forecast(REPORTED / "order.nc", "a.gif", start=11)
    assert words[4:6] == ["order.nc, frame 11, 2024-06-01 12:55 UTC", "order.nc, 2024-06-01 13:00 UTC"]
