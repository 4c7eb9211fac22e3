"""NetCDF and HDF5 files of measurements, whole or one for each time step."""

import sys

import h5py
import numpy as np
import pytest

from precnet_keras.data_utils import FrameSet, InputError, read_footage
from tests.support.footage import assert_refused, recordings
from tests.support.weather import clock_of, dataset, minutes, only, rain

xarray = pytest.importorskip("xarray")
RAIN = rain(6)
PACKED = {"rain": {"dtype": "int16", "scale_factor": 0.5, "add_offset": -32.0, "_FillValue": -1}}


def save(data, path, split=False, **options):
    if not split:
        data.to_netcdf(path.with_suffix(".NC"), **options)
        return path.with_suffix(".NC")
    path.mkdir(exist_ok=True)
    for number in range(data.sizes["time"]):  # The names run against the times, and do not hold them.
        data.isel(time=number).to_netcdf(path / f"scan{9 - number}.nc", **options)
    return path


@pytest.mark.parametrize(("split", "engine"), [(False, "h5netcdf"), (False, "scipy"), (True, "h5netcdf")])
def test_scale_fill_value_units_and_times_are_applied(precnet, tmp_path, out, split, engine):
    path = save(dataset(RAIN[:3]), tmp_path / "a", split, engine=engine, encoding=PACKED)
    assert "at one frame every 5 min" in precnet("prepare", path, "--out", out).out
    with FrameSet(out / "X_train.hkl") as frames:
        np.testing.assert_array_equal(frames.read_stored(0, 3)[..., 0], RAIN[:3])
        assert (frames.format.units, frames.format.fps, len(frames.recordings)) == ("dBZ", 1 / 300, 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.transpose("y", "x", "time"),
        lambda data: data.expand_dims(height=[1500.0], axis=1),
        lambda data: data.rename(time="when", y="lat", x="lon"),
        lambda data: data.isel(time=[3, 0, 5, 1, 2, 4]),
        lambda data: data.convert_calendar("360_day", align_on="date"),
        lambda data: data.assign_coords(time=("time", 5.0 * np.arange(6), {"units": "minutes"})),
        lambda data: data.assign(altitude=data.rain[0].drop_vars("time")),
        lambda data: dataset(RAIN, [0, 5.05, 10, 14.98, 20.03, 25.01]),
    ],
)
def test_other_layouts_give_the_same_frames(tmp_path, change):
    shown, [clip] = read_footage(save(change(dataset(RAIN)), tmp_path / "a"))
    np.testing.assert_array_equal([frame.pixels[..., 0] for frame in clip.frames], RAIN)
    assert shown.fps == 1 / 300


@pytest.mark.parametrize(("split", "interval"), [(False, None), (True, None), (False, 300)])
def test_an_absent_scan_is_a_missing_frame_and_a_long_pause_starts_a_recording(tmp_path, split, interval):
    path = save(dataset(RAIN, [0, 5, 15, 20, 300, 305]), tmp_path / "a", split)
    found, said = recordings(path, interval=interval)
    first, second = (frames[..., 0] for frames in found.values())
    np.testing.assert_array_equal(first, np.insert(RAIN[:4], 2, np.nan, axis=0))
    np.testing.assert_array_equal(second, RAIN[4:])
    assert "1 absent frame will count as missing" in said and "a new recording starts" in said


def test_each_member_is_a_recording_and_a_model_thins_to_its_own_interval(tmp_path):
    path = save(xarray.concat([dataset(RAIN), dataset(RAIN + 1)], "member"), tmp_path / "a")
    found = [frames[..., 0] for frames in recordings(path, fps=1 / 600)[0].values()]
    np.testing.assert_array_equal(found, [RAIN[::2], RAIN[::2] + 1])


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda data: data, ["--variable", "snow"], ["'snow'", "rain (6, 13, 19)"]),
        (lambda data: data.assign(snow=data.rain), [], ["--variable", "rain", "snow"]),
        (lambda data: data.drop_vars("time").rename(time="level"), [], ["no time axis", "level (6)"]),
        (lambda data: data.expand_dims(level=2), [], ["level (2)", "--axes"]),
        (lambda data: dataset(RAIN, [0, 5, 10, 17, 22, 27]), [], ["uneven", "5 min", "7 min", "--interval"]),
        (lambda data: data.assign_coords(time=[0, 2, 4, 7, 9, 11]), [], ["uneven", "are 2 apart"]),
        (lambda data: dataset(RAIN, [0, 5, 5, 10, 15, 20]), [], ["the same time"]),
        (lambda data: data * np.nan, [], ["nothing in it was measured"]),
    ],
)
def test_bad_files(precnet, tmp_path, out, change, options, words):
    path = save(change(dataset(RAIN)), tmp_path / "a")
    assert_refused(precnet("prepare", path, "--out", out, *options), out, "a.NC", *words)


def test_the_cures_work(tmp_path):
    uneven = save(dataset(RAIN, [0, 5, 10, 17, 22, 27]), tmp_path / "a")
    np.testing.assert_array_equal(only(uneven, interval=300), RAIN)
    levels = save(dataset(RAIN).drop_vars("time").rename(time="level"), tmp_path / "b")
    np.testing.assert_array_equal(only(levels, axes="THW"), RAIN)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data.assign_coords(x=data.x + 50), ["scan8.nc", "other coordinates"]),
        (lambda data: data.isel(x=slice(9)), ["scan8.nc is 13x9", "one size"]),
        (lambda data: data.assign(rain=data.rain.assign_attrs(units="mm")), ["is in mm", "dBZ"]),
        (lambda data: data.rename(rain="snow"), ["scan8.nc holds snow", "--variable"]),
    ],
)
def test_scans_that_differ(precnet, tmp_path, out, change, words):
    folder = save(dataset(RAIN[:3]), tmp_path / "a", split=True)
    change(dataset(RAIN).isel(time=1)).to_netcdf(folder / "scan8.nc")
    assert_refused(precnet("prepare", folder, "--out", out), out, *words)


def test_events_on_different_grids_are_resized_only_if_asked(precnet, prepared, tmp_path, out):
    save(dataset(RAIN), tmp_path / "a")
    save(dataset(rain(2, (20, 30))), tmp_path / "b")
    assert_refused(precnet("prepare", tmp_path, "--out", out), out, "b.NC is 20x30", "13x19", "--size")
    assert prepared(tmp_path, "--size", "8x8")[0].shape == (8, 8, 8, 1)


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_a_file_that_is_cut_off_or_lacks_its_extra(precnet, tmp_path, out, monkeypatch, engine):
    path = save(dataset(RAIN), tmp_path / "a", engine=engine)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "xarray", None)
        assert_refused(precnet("prepare", path, "--out", out), out, ".[netcdf]")
    path.write_bytes(path.read_bytes()[:3000])
    assert_refused(precnet("prepare", path, "--out", out), out, "a.NC", "cut off")


def test_hdf5_scans_in_the_odim_format_are_timed_by_their_names(tmp_path):
    for frame, stamp in zip(RAIN[:3], ["202405312350", "202405312355", "202406010005"], strict=True):
        with h5py.File(tmp_path / f"comp_{stamp}.h5", "w") as file:
            file["dataset1/data1/data"] = np.nan_to_num(2 * (frame + 32), nan=255).astype("u1")
            stated = {"quantity": np.bytes_("DBZH"), "gain": 0.5, "offset": -32.0, "nodata": 255.0}
            file.create_group("dataset1/data1/what").attrs.update(stated)
    np.testing.assert_array_equal(only(tmp_path), np.insert(RAIN[:3], 2, np.nan, axis=0))
    shown, _ = read_footage(tmp_path)
    assert (shown.units, shown.fps) == ("dBZ", 1 / 300)


def test_one_hdf5_file_with_cf_attributes_and_a_time_axis(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["run/rain"], file["run/time"] = np.nan_to_num(RAIN * 2, nan=-1).astype("i2"), 10 * np.arange(6)
        file["run/rain"].attrs.update({"scale_factor": 0.5, "_FillValue": -1, "units": "mm", "gain": 7})
        file["run/rain"].attrs["missing_value"] = "none"
        file["run/time"].attrs["units"] = "minutes since 2024-06-01"
    np.testing.assert_array_equal(only(tmp_path / "a.h5"), RAIN)
    assert clock_of(tmp_path / "a.h5")[1] == "2024-06-01 00:10"
    shown, _ = read_footage(tmp_path / "a.h5")
    assert (shown.units, shown.fps) == ("mm", 1 / 600)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.transpose("time", "x", "y"),
        lambda data: data.rename(y="lat", x="lon").transpose("time", "lon", "lat"),
        lambda data: (
            data.rename(y="a", x="b")
            .assign_coords(b=("b", data.x.values, {"units": "degree_E"}))
            .transpose("b", ...)
        ),
        lambda data: (
            data.rename(y="a", x="b").assign_coords(a=("a", data.y.values, {"axis": "Y"})).transpose(..., "a")
        ),
    ],
)
@pytest.mark.parametrize("split", [False, True])
def test_rows_are_north_to_south_whichever_dimension_comes_first(tmp_path, change, split):
    np.testing.assert_array_equal(only(save(change(dataset(RAIN[:2])), tmp_path / "a", split)), RAIN[:2])


@pytest.mark.parametrize(
    ("units", "step"),
    [("secs", 300), ("hrs", 1 / 12), ("Minutes", 5), ("nanoseconds", 300 * 10**9), ("msecs", 300_000)],
)
def test_units_of_time_in_any_spelling(tmp_path, units, step):
    time = "time", step * np.arange(1, 7), {"units": f"{units} since 2024-06-01T13:55:00.000000000+02:00"}
    assert clock_of(
        save(dataset(RAIN).assign_coords(time=time), tmp_path / "a", engine="h5netcdf")
    ) == minutes(0, 30)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("stated", [False, True])
def test_a_forecast_from_grib_is_timed_by_when_it_is_valid(tmp_path, split, stated):
    since = {"units": "minutes since 2024-06-01 11:00"}
    data = dataset(RAIN[:3]).drop_vars("time").rename(time="step")
    data.coords["time"] = (), 0, since | {"standard_name": "forecast_reference_time"}
    data.coords["step"] = "step", [60, 65, 70], {"units": "minutes", "standard_name": "forecast_period"}
    if stated:
        data.coords["valid_time"] = "step", [60, 65, 70], since | {"standard_name": "time"}
    for name, part in [(f"{9 - n}.nc", data.isel(step=n)) for n in range(3)] if split else [("a.nc", data)]:
        part.to_netcdf(tmp_path / name)
    assert clock_of(tmp_path) == minutes(0, 15)
    np.testing.assert_array_equal(only(tmp_path), RAIN[:3])


@pytest.mark.parametrize(
    ("name", "variable"), [("a.nc", None), ("a.nc", "/Grid/Radar/rain"), ("a.HDF5", "rain")]
)
def test_a_variable_in_a_group_has_the_coordinates_of_its_parents(tmp_path, name, variable):
    data = dataset(RAIN).transpose("time", "x", "y")
    data.coords.to_dataset().to_netcdf(tmp_path / name, group="Grid", engine="h5netcdf")
    data.drop_vars(data.coords).to_netcdf(tmp_path / name, "a", group="Grid/Radar", engine="h5netcdf")
    np.testing.assert_array_equal(only(tmp_path / name, variable=variable), RAIN)
    assert clock_of(tmp_path / name, variable=variable) == minutes(0, 30)


@pytest.mark.parametrize("name", ["a.nc", "a.h5"])
@pytest.mark.parametrize(
    ("dtype", "stated"),
    [
        ("f4", {"valid_range": [3.0, 200.0]}),
        ("f4", {"valid_min": 3, "valid_max": 200}),
        ("u1", {"valid_range": np.uint8([3, 200])}),
        (
            "i2",
            {"valid_range": np.int16([3, 200]), "scale_factor": np.float32(0.1), "add_offset": np.float32(7)},
        ),
        ("i2", {"valid_range": np.int16([3, 200]), "scale_factor": -0.3}),
        ("i2", {"valid_range": [0.3, 20.0], "scale_factor": 0.1}),
        ("i1", {"valid_range": np.uint8([3, 200]).view("i1"), "scale_factor": 0.5, "_Unsigned": "true"}),
    ],
)
def test_values_outside_the_valid_range_are_missing(tmp_path, name, dtype, stated):
    counts = np.arange(240).reshape(2, 10, 12)
    if name == "a.nc" or "_Unsigned" in stated:  # HDF5 has unsigned types of its own.
        name = "a.nc"
        data = dataset(counts).assign(rain=(("time", "y", "x"), counts.astype(dtype), stated))
        data.to_netcdf(tmp_path / name, engine="h5netcdf")
    else:
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("rain", data=counts.astype(dtype)).attrs.update(stated)
    values = counts * float(stated.get("scale_factor", 1)) + stated.get("add_offset", 0)
    expected = np.where((counts >= 3) & (counts <= 200), values, np.nan)
    np.testing.assert_allclose(only(tmp_path / name), expected, rtol=1e-6)


@pytest.mark.parametrize("split", [False, True])
def test_an_interval_replaces_the_spacing_but_not_the_order_or_the_clock(tmp_path, split):
    path = save(dataset(RAIN, [0, 5, 10, 17, 22, 27]).isel(time=slice(None, None, -1)), tmp_path / "a", split)
    np.testing.assert_array_equal(only(path, interval=300), RAIN)
    assert clock_of(path, interval=300)[-1] == minutes(27, 28)[0]


@pytest.mark.parametrize(
    ("key", "variable"), [("2024060112{:02}", None), ("2024-06-01T12:{:02}:00/rain", None), ("s{}", "s*")]
)
@pytest.mark.parametrize("name", ["a.h5", "a.npz"])
def test_each_scan_may_be_an_array_of_its_own(tmp_path, name, key, variable):
    scans = {key.format(5 * number): RAIN[number] for number in (3, 0, 5, 1, 2, 4)}
    if name == "a.npz":
        np.savez_compressed(tmp_path / name, **scans)
    else:
        with h5py.File(tmp_path / name, "w") as file:
            file.update(scans | {"altitude": RAIN[0]})
    np.testing.assert_array_equal(only(tmp_path / name, variable=variable), RAIN)
    if variable:
        with pytest.raises(InputError, match="a pattern"):
            only(tmp_path / name)
    else:
        assert clock_of(tmp_path / name) == minutes(0, 30)


def test_a_link_to_another_file_is_not_followed(precnet, tmp_path, out):
    path = save(dataset(RAIN), tmp_path / "a", engine="h5netcdf")
    with h5py.File(path, "a") as file:
        file["snow"] = h5py.ExternalLink(str(save(dataset(RAIN), tmp_path / "b")), "rain")
    assert_refused(precnet("prepare", path, "--variable", "snow", "--out", out), out, "links to other files")


@pytest.mark.real_data
def test_the_bureau_of_meteorologys_scans(shared):
    folder = shared / "data/radar/as_delivered/netcdf"
    expected = [xarray.load_dataset(path).precipitation for path in sorted(folder.iterdir())]
    np.testing.assert_array_equal(only(folder), expected)
    assert clock_of(folder) == [f"2020-10-31 {time}" for time in ("04:50", "05:00", "05:10", "05:20")]
