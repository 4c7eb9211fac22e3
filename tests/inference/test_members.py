"""Members through every door. What the packaged model's members are worth is in `test_warping.py`."""

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from precnet_keras.writers.predict import write_predictions
from tests.support.models import small, stripes, uncompiled

CLIPS = stripes(2, 3, 16, 24)


def wander(seen, steps, members, seed):
    """Each member keeps an offset of its own from the last frame."""
    offsets = np.random.default_rng(seed).uniform(-0.1, 0.1, (members, 1, 1, 1, 1))
    return seen[:, None, -1:] + offsets + np.zeros((steps, 1, 1, 1))


@pytest.mark.slow
def test_a_seed_fixes_each_member_whatever_the_door_the_batch_and_their_number(motion):
    with uncompiled():
        futures = pk.forecast(motion, CLIPS, 2, members=3, seed=1)
        stream = pk.Stream(motion)
        for frame in CLIPS[1]:
            predicted = stream.observe(frame)
        np.testing.assert_allclose(stream.forecast(2, members=2, seed=1), futures[1, :2], atol=1e-6)
        other = stream.forecast(1, members=1, seed=2)
        np.testing.assert_array_equal(stream.prediction, predicted)
    assert futures.shape == (2, 3, 2, 16, 24, 3) and futures.min() >= 0 and futures.max() <= 1
    assert min(np.abs(futures[1, 0, 0] - each).max() for each in (futures[1, 1, 0], other[0, 0])) > 1e-3


def test_a_functions_members_pass_through_and_their_mean_is_its_forecast():
    want = wander(CLIPS / 255, 2, 12, 0)
    np.testing.assert_allclose(pk.forecast(wander, CLIPS, 2, members=12), want, atol=1e-6)
    np.testing.assert_allclose(pk.forecast(wander, CLIPS, 2), want.mean(axis=1), atol=1e-6)
    stream = pk.Stream(wander)
    stream.observe(CLIPS[0, -1])
    np.testing.assert_allclose(stream.forecast(2, members=12), want[0], atol=1e-6)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (small, {"members": 2}, "no members"),
        (lambda: lambda seen, steps: seen[:, :1], {"members": 2}, "no members"),
        (lambda: wander, {"members": 0}, "from 1 to"),
        (lambda: wander, {"members": 2, "seed": -1}, "seed"),
    ],
)
def test_members_that_cannot_be_had_are_refused(model, options, cause):
    with pytest.raises(InputError, match=cause):
        pk.forecast(model(), CLIPS, 1, **options)


@pytest.fixture
def scans(tmp_path):
    values = np.random.default_rng(0).uniform(0, 50, (3, 16, 24)).astype("float32")
    values[:, 0, :2], values[:, 1, 0] = (0, 50), np.nan
    np.save(tmp_path / "scans.npy", values)
    return tmp_path / "scans.npy", wander(values[None, ..., None] / 50, 2, 5, 3)[0] * 50


def test_an_array_gains_a_first_axis_of_members_or_of_thresholds(scans, tmp_path):
    source, want = scans
    write_predictions(wander, source, tmp_path / "next.npy", 2, members=5, seed=3)
    written = np.load(tmp_path / "next.npy")
    assert written.shape == (5, 5, 16, 24, 1)
    np.testing.assert_allclose(written[:, 3:], want, atol=1e-4)
    write_predictions(wander, source, tmp_path / "next.npy", 2, members=5, seed=3, thresholds=(20, 30))
    chances = [np.where(np.isnan(want[0]), np.nan, (want >= level).mean(axis=0)) for level in (20, 30)]
    np.testing.assert_allclose(np.load(tmp_path / "next.npy")[:, 3:], chances, atol=1e-6)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["next.npy", "scans.npy"]


def test_netcdf_has_realizations_and_probabilities(scans, tmp_path):
    xarray, (source, want) = pytest.importorskip("xarray"), scans
    write_predictions(wander, source, tmp_path / "next.nc", 2, members=5, seed=3, thresholds=20)
    with xarray.open_dataset(tmp_path / "next.nc", engine="h5netcdf") as file:
        assert file["forecast"].dims == ("realization", "time", "y", "x")
        np.testing.assert_allclose(file["forecast"], want[..., 0], atol=1e-4)
        chance = file["forecast_probability"].sel(threshold=20)[:, 2:]
        np.testing.assert_allclose(chance, (want[:, :, 2:, :, 0] >= 20).mean(axis=0), atol=1e-6)


def test_the_command_draws_chances_and_refuses_what_a_file_cannot_hold(precnet, scans, tmp_path):
    command = ("predict", scans[0], "--model", f"{__name__}:wander", "--thresholds", "20,30", "--out")
    assert precnet(*command, tmp_path / "chances.png").status == 0
    refused = precnet(*command, tmp_path / "chances.tif")
    assert refused.status and ".npy" in refused.err and not (tmp_path / "chances.tif").exists()
