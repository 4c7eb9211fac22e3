"""Scores in the data's own units, where some pixels are missing."""

import json
import runpy

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras import metrics
from precnet_keras.data_utils import FrameFormat, InputError
from tests.support.manual import ROOT
from tests.support.scoring import SIZE, noise, repeat_last, store
from tests.support.training import plan_only
from tests.support.weather import rain

RAIN = rain(12)
CLIPS = RAIN.reshape(3, 4, *SIZE)


def stored(folder, values, **options):
    return store(folder, values[..., None], fps=1 / 300, units="dBZ", **options)


def test_errors_are_pooled_over_measured_pixels_by_lead_time(tmp_path):
    clips = CLIPS.copy()
    clips[0, 2, 5:] = clips[1, 3] = np.nan  # Frames differ in how much is measured, so pooling matters.
    data = stored(tmp_path, clips.reshape(12, *SIZE))
    report = pk.evaluate(repeat_last, data, "multi-frame", seen=2, horizon=2, thresholds=20)
    errors = clips[:, 1:2] - clips[:, 2:]
    for scores in (report.model, report.copy_last):
        assert scores.rmse == pytest.approx(np.sqrt(np.nanmean(errors**2, axis=(0, 2, 3))), rel=1e-5)
        assert scores.mae == pytest.approx(np.nanmean(abs(errors), axis=(0, 2, 3)), rel=1e-5)
    assert report.model.mse[1] == pytest.approx(np.nanmean(errors[:, 1] ** 2) / 50**2, rel=1e-5)
    text, plain = str(report), json.loads(json.dumps(report.to_dict(), allow_nan=False))
    for fact in ("RMSE (dBZ)", "CSI 20 dBZ", "\n+10 min", "every 5 min", "no measured pixel: 1 of 6 frames"):
        assert fact in text
    assert plain["lead_seconds"] == [300, 600] and plain["format"]["units"] == "dBZ"
    at_20 = (f"{name}_20" for name in ("csi", "fss", "pod", "far", "bias"))
    assert plain["metrics"] == ["mse", "psnr", "ssim", "rmse", "mae", *at_20]
    assert len(report.to_csv().splitlines()) == 1 + 4 * 6


@pytest.mark.parametrize(("threshold", "window"), [(20, 5), (0.5, 1), (43.5, 8)])
def test_csi_and_fss_are_pystepss(tmp_path, threshold, window):
    verification = pytest.importorskip("pysteps.verification")
    data = stored(
        tmp_path, RAIN, scale=77.7, offset=-3.3
    )  # Many values equal the threshold, and must stay so.
    report = pk.evaluate(repeat_last, data, seen=3, thresholds=[threshold], window=window)
    table, fss = verification.det_cat_fct_init(threshold), verification.fss_init(threshold, window)
    for guess, truth in CLIPS[:, 2:].astype(float):
        verification.det_cat_fct_accum(table, guess, truth)
        verification.fss_accum(fss, guess, truth)
    scores = report.model.values
    assert scores[f"csi_{threshold}"] == pytest.approx(verification.det_cat_fct_compute(table, "CSI")["CSI"])
    assert scores[f"fss_{threshold}"] == pytest.approx(verification.fss_compute(fss))


def test_values_under_a_mask_change_no_score(model):
    clips, mask = noise(8).reshape(2, 4, *SIZE, 3) / 255, noise(8, seed=1).reshape(2, 4, *SIZE, 3) > 250
    mask[:, :, 0], mask[0, 1], mask[:, 2:, :12, :12] = True, True, False
    one, other, unmasked = (
        pk.evaluate(model, data, "multi-frame", seen=2, horizon=2, thresholds=0.5).to_dict()
        for data in (np.ma.array(clips, mask=mask), np.ma.array(np.where(mask, 1e9, clips), mask=mask), clips)
    )
    assert one == other and None not in one["model"]["rmse"] and one["model"] != unmasked["model"]


def test_copying_holds_the_last_measured_value_and_a_predictor_must_fill_such_gaps(tmp_path):
    values = RAIN[:4].copy()
    values[2] = np.nan
    data = stored(tmp_path, values)
    report = pk.evaluate(lambda seen, steps: seen[:, :1], data, seen=3)
    assert report.copy_last.mae == pytest.approx(np.nanmean(abs(values[1] - values[3])), rel=1e-5)
    with pytest.raises(InputError, match="repeat_last predicts NaN"):
        pk.evaluate(repeat_last, data, seen=3)
    with pytest.raises(InputError, match="measured both before and after"):
        pk.evaluate(repeat_last, stored(tmp_path / "b", values[2:]), seen=1)


def test_a_storm_beyond_the_training_range_is_neither_clipped_nor_refused(model, tmp_path):
    network = model.network.copy()
    for weight in network.weights:  # Every prediction is then far above 1 before the clip.
        weight.assign(0 * weight + (3 if weight.ndim == 1 else 0))
    trained = model.variant(network=network, frame_format=FrameFormat(*SIZE, scale=5, units="dBZ"))
    report = pk.evaluate([trained, repeat_last], stored(tmp_path, RAIN), seen=3)
    assert report.model.mae == pytest.approx(np.nanmean(abs(3 * 5 - CLIPS[:, 3])), rel=1e-5)
    expected = np.nanmean(abs(CLIPS[:, 2] - CLIPS[:, 3]))
    assert [report.models[1].mae, report.copy_last.mae] == pytest.approx([expected] * 2, rel=1e-5)


def test_a_model_of_pictures_is_scored_in_the_range_of_a_model_of_measurements(model, tmp_path):
    tuned = model.variant(frame_format=FrameFormat(*SIZE, scale=80, units="dBZ", own_grid=True))
    report = pk.evaluate({"before": model, "after": tuned}, stored(tmp_path, RAIN[:4]), seen=3)
    assert (report.format.scale, report.format.channels) == (80, 1)
    assert report.models[0].rmse == report.models[1].rmse


def test_a_model_that_is_trained_on_measurements_has_headroom(tmp_path, out):
    lines = plan_only(stored(tmp_path, RAIN), out, preset="precnet_tiny", horizon=2)
    network = json.loads((out / "settings.json").read_text())["model"]["config"]["network"]["config"]
    assert network["pixel_max"] == 50, lines


def test_ssim_counts_only_windows_that_are_wholly_measured():
    actual, predicted = noise(2, (30, 40), 1) / 255
    holed = np.where(np.arange(40)[:, None] < 25, actual, np.nan)
    for metric in (metrics.ssim, metrics.mse):
        assert metric(holed, predicted) == pytest.approx(metric(actual[:, :25], predicted[:, :25]))


def test_the_nowcast_benchmark_pools_forecasts_that_start_after_10_and_16_frames(
    tmp_path, monkeypatch, capsys
):
    benchmark, event = runpy.run_path(str(ROOT / "benchmarks/nowcast.py")), rain(28)
    np.save(tmp_path / "event.npy", event)
    monkeypatch.setitem(benchmark["main"].__globals__, "PEERS", {"Copy": benchmark["PEERS"]["Copy"]})
    monkeypatch.setattr("sys.argv", ["nowcast.py", str(tmp_path)])
    benchmark["main"]()
    row = capsys.readouterr().out.splitlines()[-1].split(" | ")
    for cell, frames in zip(row[1:3], ([15, 21], [21, 27]), strict=True):
        guess, truth = event[[9, 15]], event[frames]
        csi = np.sum((guess > 20) & (truth > 20)) / np.sum((guess > 20) | (truth > 20))
        assert cell == f"{np.sqrt(np.nanmean((guess - truth) ** 2)):.2f} / {csi:.3f}"
