import csv
import dataclasses
import json
import math
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import precnet_keras as pk
from precnet_keras.data_utils import FrameSet, InputError
from precnet_keras.recipes import RECIPES, Recipe
from precnet_keras.training.trainer import Trainer, steps_in
from tests.support.models import dtype_policy, smallest
from tests.support.training import (
    QUICK,
    contents,
    drifting,
    small_model,
    train_small,
    variables,
    weights,
    write_frames,
)

SAMPLE = Path(__file__).parents[1] / "samples" / "run"


def test_validation_is_the_saved_model_on_each_clip_of_the_tails(unbroken):
    tails = drifting(50)[-5:], drifting(60, seed=1)[-6:]
    clips = np.float32([tail[at : at + 4] for tail in tails for at in range(len(tail) - 3)]) / 255
    predicted = unbroken.model.predict(clips, verbose=0)
    best = unbroken.best
    assert best.val_mse == min(epoch.val_mse for epoch in unbroken.history)
    assert best.val_mse == pytest.approx(np.mean((predicted - clips)[:, 2:] ** 2), rel=1e-4)
    assert best.val_loss == pytest.approx(np.mean(abs(predicted - clips)[:, 1:]) / 2, rel=1e-4)
    assert best.copy_last_mse == pytest.approx(np.mean((clips[:, 1:3] - clips[:, 2:]) ** 2), rel=1e-4)
    assert unbroken.beats_copying and "beats copying" in str(unbroken)


def test_the_folder_records_the_run(unbroken, data):
    folder = Path(unbroken.folder)
    assert contents(folder).keys() == {
        "settings.json",
        "checkpoint.npz",
        "model.keras",
        "last.keras",
        "log.csv",
        "loss.png",
    }
    rows = list(csv.DictReader((folder / "log.csv").read_text().splitlines()))
    assert [row["step"] for row in rows] == ["3", "6", "9"]
    assert [float(row["loss"]) for row in rows] == pytest.approx([e.loss for e in unbroken.history], rel=1e-5)
    assert np.asarray(Image.open(folder / "loss.png")).std() > 0
    record = json.loads((folder / "settings.json").read_text())
    assert (record["steps"], record["settings"]["seed"], record["versions"]["keras"]) == (
        9,
        0,
        keras.__version__,
    )
    with FrameSet(data) as frames:
        assert unbroken.model.frame_format == frames.format
        assert unbroken.model.trained_on == tuple(map(frames.fingerprint, frames.recordings))


def test_steps_are_those_of_plain_adam_on_the_schedule_and_extrapolation_saves_a_plain_model(tmp_path):
    clip = drifting(5)
    data = write_frames(tmp_path, [clip])
    write_frames(tmp_path, [drifting(5, seed=1)], "val")
    recipe = Recipe(init="safe", clip_length=5, extrap_start_time=2, batch_size=1, turn=0.5)
    run = train_small(data.parent, tmp_path / "run", recipe=recipe, steps=4)

    model = small_model()
    forecaster = model.variant(extrap_start_time=2)
    forecaster.compile(keras.optimizers.Adam())
    losses = []
    for rate in (1e-3, 1e-3, 1e-4, 1e-4):
        forecaster.optimizer.learning_rate = rate
        forecaster.reset_metrics()
        losses.append(forecaster.train_on_batch(clip[None]))
    np.testing.assert_allclose(weights(run.model), weights(model), atol=1e-5)
    assert run.best.loss == pytest.approx(np.mean(losses), rel=1e-4)
    other = drifting(5, seed=1) / 255
    assert run.best.copy_last_mse == pytest.approx(np.mean((other[2:] - other[1]) ** 2), rel=1e-4)
    assert keras.saving.load_model(tmp_path / "run/model.keras").extrap_start_time is None


def test_the_command_fine_tunes_on_raw_footage_and_admits_defeat(precnet, unbroken, tmp_path):
    still = np.repeat(drifting(1, seed=2), 30, axis=0)
    np.save(tmp_path / "still é.npy", still)
    command = ["train", tmp_path / "still é.npy", "--init", unbroken.folder, "--out", tmp_path / "my run"]
    command += ["--steps", 2, "--rate", 1e-6]
    status, out, _ = precnet(*command)
    lines = out.splitlines()
    assert status == 0
    assert all(word in lines[0] for word in ("CPU", "precnet_tiny", "recipe cpu"))
    assert "does NOT beat copying" in lines[-1]
    tuned = pk.load_model(tmp_path / "my run/last.keras")
    assert 0 < abs(weights(tuned) - weights(unbroken.model)).max() < 1e-5
    assert tuned.trained_on[:2] == unbroken.model.trained_on and len(tuned.trained_on) == 3
    assert (tuned.frame_format.height, tuned.frame_format.width) == (8, 8)

    before = contents(tmp_path / "my run")
    status, out, _ = precnet(*command)
    assert status == 0 and "is already finished" in out
    status, _, err = precnet(*command, "--seed", 1)
    assert status == 1 and "other settings (seed was 0, now 1)" in err
    np.save(tmp_path / "still é.npy", 255 - still)
    assert "data hash was" in precnet(*command).err
    assert contents(tmp_path / "my run") == before


@given(st.floats(1, 1e4), st.floats(0.01, 5), st.floats(0, 30), st.integers(1, 300))
def test_a_budget_gets_the_most_steps_that_fit(seconds, step, pause, epoch):
    def takes(steps):
        return steps * step + math.ceil(steps / epoch) * pause

    steps = steps_in(seconds, step, pause, epoch)
    assert (steps == 1 or takes(steps) <= seconds + 1e-6) and takes(steps + 1) > seconds - 1e-6


def test_minutes_become_steps_once_and_tensorboard_gets_the_epochs(data, tmp_path):
    reading = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")

    run = train_small(data, tmp_path, steps=None, minutes=0.02, tensorboard=True)
    steps = json.loads((tmp_path / "settings.json").read_text())["steps"]
    assert run.history[-1].step == steps
    assert train_small(data, tmp_path, steps=None, minutes=0.02).history == run.history
    [events] = (tmp_path / "tensorboard").iterdir()
    logged = [
        (event.step, value.tensor.float_val[0])
        for event in reading.EventFileLoader(str(events)).Load()
        for value in event.summary.value
        if value.tag == "val_mse"
    ]
    np.testing.assert_allclose(logged, [(epoch.step, epoch.val_mse) for epoch in run.history], rtol=1e-6)
    np.testing.assert_array_equal(
        weights(run.model), weights(train_small(data, tmp_path / "by steps", steps=steps).model)
    )


def test_the_last_model_is_kept_beside_the_best(unbroken):
    last = weights(pk.load_model(f"{unbroken.folder}/last.keras"))
    np.testing.assert_array_equal(last, variables(unbroken.folder)[: len(last)])


def test_fine_tuning_that_only_harms_keeps_the_starting_weights(data, unbroken, out):
    run = train_small(data, out, preset=unbroken.model, steps=3, rate=1.0)
    assert [epoch.step for epoch in run.history] == [0, 3] and "the starting model" in str(run)
    assert run.best.val_mse == pytest.approx(unbroken.best.val_mse, rel=1e-5)
    np.testing.assert_array_equal(weights(run.model), weights(unbroken.model))
    assert (weights(pk.load_model(out / "last.keras")) != weights(run.model)).any()

    (out / "model.keras").unlink()
    with pytest.raises(pk.data_utils.InputError, match=r"from step 0, is missing or damaged.*last\.keras"):
        train_small(data, out, preset=unbroken.model, steps=3, rate=1.0)


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-50])])
def test_a_finished_run_restores_a_lost_model_from_its_checkpoint(data, unbroken, out, spoil):
    assert unbroken.best.step == 9
    spoil(shutil.copytree(unbroken.folder, out) / "model.keras")
    restored = train_small(data, out).model
    np.testing.assert_array_equal(weights(restored), weights(unbroken.model))
    assert restored.frame_format == unbroken.model.frame_format


def test_a_run_whose_checkpoint_was_deleted_is_not_trained_over(data, unbroken, out):
    (shutil.copytree(unbroken.folder, out) / "checkpoint.npz").unlink()
    before = contents(out)
    with pytest.raises(pk.data_utils.InputError, match=r"checkpoint\.npz is gone"):
        train_small(data, out)
    assert contents(out) == before


def test_a_log_that_another_program_holds_open_does_not_stop_the_run(data, out, monkeypatch):
    replace, lines = Path.replace, []

    def as_on_windows(draft, target):
        if Path(target).name == "log.csv":
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        train_small(data, out, steps=6, report=lines.append)
    assert sum("open in another program" in line for line in lines) == 1
    train_small(data, out, steps=6)
    assert len((out / "log.csv").read_text().splitlines()) == 3


def test_the_loss_that_a_model_was_compiled_with_is_added(tmp_path, out):
    clip, model = drifting(4)[None], smallest()
    model.compile(loss="mse", loss_weights=2.0)
    errors = np.array(model(clip)) - clip / 255
    run = train_small(clip, out, preset=model, val=clip, steps=1, crop=None, flip=False)
    assert run.best.loss == pytest.approx(np.abs(errors[:, 1:]).mean() / 2 + 2 * np.mean(errors**2), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_validates_and_saves(data, unbroken, out, policy):
    with dtype_policy(policy):
        run = train_small(data, out)
    assert run.model.network.compute_dtype == policy.removeprefix("mixed_")
    assert run.best.val_mse == pytest.approx(unbroken.best.val_mse, rel=0.05)


def test_the_commands_choices_are_saved_and_a_changed_preset_does_not_break_resuming(
    precnet, data, tmp_path, out, monkeypatch
):
    (tmp_path / "mine.py").write_text(
        "def cubic(actual, predicted):\n    return abs(actual - predicted) ** 3\n"
    )
    command = ["train", data, "--out", out, "--steps", 2, "--steps-per-epoch", 1, "--clip-length", 3]
    command += ["--loss", f"{tmp_path}/mine.py:cubic", "--widths", "2,3", "--level-weights", 1, 0.5]
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_finish", lambda *_: None)
        assert precnet(*command).status == 0
    changed = pk.PRESETS["precnet_tiny"]._replace(architecture=pk.PRESETS["precnet_single_lstm"].architecture)
    monkeypatch.setitem(pk.PRESETS, "precnet_tiny", changed)
    monkeypatch.setitem(RECIPES, "cpu", dataclasses.replace(RECIPES["cpu"], muon=True, rate=0.5))
    assert "already finished" in precnet(*command).out
    model = pk.load_model(out / "last.keras")
    assert (model.level_weights, model.pixel_loss.name) == ((1, 0.5), "cubic")
    assert (model.network.architecture["R_stack_sizes"], model.network.cell.single_lstm) == ([2, 3], False)
    assert "widths was [2, 3], now [4, 4]" in precnet(*command, "--widths", 4, 4).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--clip-length", 61], "has 60 frames"),
        (["--val", "absent.mp4"], "absent.mp4 does not exist"),
        (["--init", "absent.keras"], "absent.keras does not exist"),
        (["--init", "a.keras", "--preset", "precnet"], "not both"),
        (["--strategy", "tpu"], "tpu:NAME"),
        (["--strategy", "multi-worker"], "TF_CONFIG|KERAS_BACKEND"),
        (["--extrap-start-time", 99], "extrap_start_time"),
        (["--seed", 2**32], "seed"),
        (["--batch-size", 10**8], "of memory is free"),
        (["--loss", "l3"], "l1, l2, rmse, rmse_ssim"),
        (["--level-weights", 1], "3 numbers"),
        (["--preset", "absent"], "The presets are"),
        (["--init", "precnet_motion", "--widths", 4], "its own --widths"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(precnet, data, tmp_path, options, cause):
    status, _, err = precnet("train", data, "--out", tmp_path / "new/run", *options)
    assert status == 1 and err.count("\n") == 1 and any(each in err for each in cause.split("|"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["model.keras", "settings.json"])
def test_other_peoples_files_are_left_alone(precnet, data, tmp_path, name):
    (tmp_path / name).write_text("mine")
    for out in (tmp_path, tmp_path / name):
        status, _, err = precnet("train", data, "--out", out, "--steps", 1)
        assert status == 1 and "Choose another --out" in err
    assert contents(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_damaged_checkpoint_is_not_taken_for_a_new_run(data, tmp_path, keep):
    checkpoint = shutil.copytree(SAMPLE, tmp_path / "run") / "checkpoint.npz"
    checkpoint.write_bytes(checkpoint.read_bytes()[: int(keep * checkpoint.stat().st_size)])
    with pytest.raises(pk.data_utils.InputError, match=r"checkpoint.npz is damaged"):
        train_small(data, checkpoint.parent)


def test_two_runs_cannot_share_a_folder(data, tmp_path):
    with pytest.raises(pk.data_utils.InputError, match="in use"):
        train_small(data, tmp_path, report=lambda _: pk.train(data, tmp_path, recipe=QUICK, steps=1))


def test_a_blended_model_lies_that_share_of_the_way_from_its_start(data, out):
    recipe, start = dataclasses.replace(QUICK, blend=0.25), weights(small_model())
    run = train_small(data, out, preset=None, init=small_model(), recipe=recipe, steps=3)
    trained, last = variables(out)[: len(start)], pk.load_model(out / "last.keras")
    assert np.abs(trained - start).max() > 1e-3
    np.testing.assert_allclose(weights(last), start + 0.25 * (trained - start), atol=1e-6)
    tails = drifting(50)[-5:], drifting(60, seed=1)[-6:]
    clips = np.float32([tail[at : at + 4] for tail in tails for at in range(len(tail) - 3)]) / 255
    assert run.history[-1].val_mse == pytest.approx(np.mean(np.square(last(clips) - clips)[:, 2:]), rel=1e-4)


@pytest.mark.parametrize(
    ("limit", "options", "share"),
    [
        (1000, {}, 0.5),
        (25, {}, None),
        (1000, {"blend": 1.0}, 1.0),
        (1000, {"signals": np.arange(60.0)[:, None]}, None),
        (1000, {"data": lambda _, length: drifting(length)}, None),
    ],
)
def test_half_of_a_fine_tuning_is_kept_only_on_little_footage(limit, options, share, out, monkeypatch):
    monkeypatch.setattr(Trainer, "_fit", lambda _, start, stop, __: (stop - start, 0.1))
    recipe, lines = dataclasses.replace(QUICK, little_footage=limit), []
    options = {"data": drifting(60), "report": lines.append} | options
    pk.train(out=out, init=small_model(), recipe=recipe, steps=1, **options)
    assert json.loads((out / "settings.json").read_text())["recipe"]["blend"] == share
    assert any("keeps 50%" in line for line in lines) == (share == 0.5)


def test_a_finished_run_goes_on_for_more_steps_but_not_for_fewer_or_with_other_settings(data, out):
    first, lines = train_small(data, out, steps=4), []
    last = (out / "last.keras").read_bytes()
    for refused in ({"steps": 3}, {"steps": 7, "seed": 1}):
        with pytest.raises(InputError, match="other settings"):
            train_small(data, out, **refused)
    run = train_small(data, out, steps=7, report=lines.append)
    assert "Resuming from step 4 of 7." in lines and run.history[:2] == first.history
    assert [epoch.step for epoch in run.history] == [3, 4, 6, 7]
    assert run.history[2].loss == pytest.approx(run.history[1].loss, rel=0.2)  # a mean of 2 steps, not of 3
    assert (out / "last.keras").read_bytes() != last
    train_small(data, out, steps=7, report=lines.append)
    assert any("already finished, after 7 steps" in line for line in lines)


def test_twice_the_minutes_are_twice_the_steps(data, out, monkeypatch):
    monkeypatch.setattr(Trainer, "steps_that_fit", lambda *_: 3)
    monkeypatch.setattr(Trainer, "_fit", lambda _, start, stop, __: (stop - start, 0.1))
    for minutes in (1, 2):
        assert train_small(data, out, steps=None, minutes=minutes).history[-1].step == 3 * minutes
