import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import precnet_keras as pk
from tests.support.scoring import REFERENCE, RGB, noise, store, write_movie
from tests.support.weather import rain


def test_json_holds_each_model_and_nothing_else_is_printed(precnet, model, tmp_path):
    data, other = store(tmp_path, noise(11)), REFERENCE / "prednet_rgb_weights.hdf5"
    status, out, _ = precnet("evaluate", RGB, other, data, "--json", "--figures", tmp_path)
    result = json.loads(out)
    assert (status, result["clips"], result["model"]) == (0, 1, result["models"][0])
    assert [each["name"] for each in result["models"]] == [str(RGB), str(other)]
    assert result["model"]["mse"] == pytest.approx(pk.evaluate(model, data).model.mse)
    assert result["models"][1]["mse"] != pytest.approx(result["model"]["mse"])
    assert {"mse", "psnr", "ssim"} <= result["copy_last"].keys() & result["flow"].keys()
    assert (tmp_path / "next-frame.png").is_file()


def test_awkward_names_stay_text_in_markdown_and_figures(precnet, model, tmp_path, monkeypatch):
    monkeypatch.setattr("precnet_keras.inference.forecaster.load_model", lambda _: model)  # It is compiled.
    monkeypatch.chdir(tmp_path)
    shutil.copy(RGB, "_é|$^^$.h5")
    store("$^^$", noise(12))
    options = ("--protocol", "multi-frame", "--horizon", 2, "--markdown", "--figures", "new")
    status, out, _ = precnet("evaluate", "_é|$^^$.h5", "$^^$", *options)
    assert status == 0
    assert r"| Ahead | \_é\|\$^^\$.h5 | Copy last frame | Optical flow |" in out
    for name in ("horizon.png", "multi-frame.png"):
        with Image.open(tmp_path / "new" / name) as picture:
            picture.verify()


def test_too_few_frames_says_how_to_get_more(precnet, tmp_path):
    video = tmp_path / "clip.mp4"
    write_movie(video, noise(14, (16, 16)), 25)
    status, out, err = precnet("evaluate", RGB, video)
    assert (status, out) == (1, "")
    assert err.splitlines()[-1] == (
        f"precnet: {video} has 7 frames at 12.5 fps, but next-frame scoring needs 11. "
        "Pass --fps 25 to keep every frame."
    )
    assert (
        "Prepare it with --fps 30" in precnet("evaluate", RGB, store(tmp_path, noise(5), source_fps=30)).err
    )


def test_existing_figures_are_refused_before_scoring(precnet, tmp_path):
    (tmp_path / "next-frame.png").write_text("mine")
    status, out, err = precnet("evaluate", RGB, store(tmp_path, noise(11)), "--figures", tmp_path)
    assert (status, out, (tmp_path / "next-frame.png").read_text()) == (1, "", "mine")
    assert "next-frame.png already exists" in err


MINE = """
import precnet_keras as pk

def black(seen, steps):
    print("chatter")
    return 0 * seen[:, :steps]

def peak(predicted, actual):
    return abs(predicted - actual).max()

level = pk.Metric("brightness", lambda predicted, actual: predicted.mean())
"""


def test_a_users_function_and_metrics_with_the_scores_of_each_clip(precnet, tmp_path):
    mine, table = tmp_path / "my, work.py", tmp_path / "clips.CSV"
    mine.write_text(MINE)
    takes = noise(4), noise(9, seed=1)
    command = "evaluate", f"{mine}:black", store(tmp_path, *takes), "--per-clip", table, "--json"
    options = "--protocol", "multi-frame", "--seen", 2, "--horizon", 2
    metrics = "--metrics", "MAE,psnr", f"{mine}:peak", f"{mine}:level"
    result = json.loads(precnet(*command, *options, *metrics).out)
    assert result["metrics"] == ["mse", "mae", "psnr", "peak", "brightness"]
    assert result["model"]["brightness"] == [0, 0] and result["model"]["parameters"] is None
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert len(rows) == 4 * 3 * 2
    assert [(row["recording"], row["start"], row["ahead"]) for row in rows[3:6]] == [
        ("take1", "0", "2"),
        ("take1", "4", "1"),
        ("take1", "4", "2"),
    ]
    assert float(rows[5]["mae"]) == pytest.approx(takes[1][7].mean() / 255)
    assert np.mean([float(row["mse"]) for row in rows[:6:2]]) == pytest.approx(result["model"]["mse"][0])
    assert "already exists" in precnet(*command).err


def test_measurements_are_described_and_scored_at_thresholds(precnet, tmp_path):
    mine, data = tmp_path / "mine.py", tmp_path / "rain.npy"
    mine.write_text(MINE)
    np.save(data, np.nan_to_num(rain(6), nan=-9999))
    described = "--missing", -9999, "--data-units", "dBZ", "--interval", "10min"
    scoring = "--protocol", "multi-frame", "--seen", 3, "--horizon", 3, "--thresholds", "20,35", -5
    out = precnet("evaluate", f"{mine}:black", data, *described, *scoring, "--figures", tmp_path / "new").out
    rmse = next(line for line in out.splitlines() if line.startswith("+30 min")).split()[2]
    assert float(rmse) == pytest.approx(np.sqrt(np.nanmean(rain(6)[5] ** 2)), abs=0.005)
    assert all(f"\nCSI {level} dBZ " in out for level in (20, 35, -5))
    assert (tmp_path / "new/horizon.png").is_file()
