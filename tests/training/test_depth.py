import dataclasses
import json
from pathlib import Path

import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import FrameSet, InputError
from precnet_keras.depth import estimate_depth
from precnet_keras.models.heads import DepthHead
from precnet_keras.recipes import RECIPES
from precnet_keras.training.data import Batches, Split
from tests.support.depth import read_shade, shaded, small_model, write_depth_set
from tests.support.footage import assert_refused
from tests.support.training import start, variables, wait, write_frames

QUICK = dataclasses.replace(RECIPES["depth_cpu"], clip_length=3, steps_per_epoch=60, rate=0.01, turn=0.1)


def train(depth_data, out, **arguments):
    defaults = {
        "preset": small_model(),
        "recipe": QUICK,
        "steps": 120,
        "depth_delayed": True,
        "report": print,
    }
    return pk.train(depth_data, out, **defaults | arguments)


@pytest.fixture(scope="module")
def run(depth_data, tmp_path_factory):
    return train(depth_data, tmp_path_factory.mktemp("run"))


def test_a_run_learns_depth_and_validates_it_beside_the_mean(run):
    takes = [shaded(30, seed) for seed in (1, 2)]
    mean = np.concatenate([depth[:24] for _, depth in takes]).mean(axis=0) / 256
    truth = np.stack([depth[-1] for _, depth in takes]) / 256
    ours = estimate_depth(run.model, [frames[-3:] for frames, _ in takes])[:, -1]
    for score, guess in ((run.best.val_abs_rel, ours), (run.best.mean_abs_rel, mean)):
        assert score == pytest.approx(np.mean(abs(guess - truth) / truth), rel=1e-3)
    assert run.best.val_abs_rel < 0.6 * run.best.mean_abs_rel and "beats the mean depth" in str(run)
    np.testing.assert_allclose(run.model.heads["depth"].baseline, mean, atol=0.006)
    assert run.model.frame_format.fit == "stretch"
    assert Path(run.folder, "log.csv").read_text().splitlines()[0].endswith("val_abs_rel,mean_abs_rel")


@pytest.mark.slow
def test_a_stopped_run_resumes_exactly_and_only_as_the_same_variant(depth_data, run, tmp_path):
    def stop(line):
        if line.startswith("Step 120"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(depth_data, tmp_path, report=stop)
    with pytest.raises(InputError, match="depth_delayed was True, now False"):
        train(depth_data, tmp_path, depth_delayed=False)
    train(depth_data, tmp_path)
    np.testing.assert_array_equal(variables(tmp_path), variables(run.folder))


def mirrored(depth_data, out):
    import tensorflow as tf

    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_visible_devices([cpu])
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    one, two = (train(depth_data, out / name, strategy=name, steps=3).best for name in ("one", "mirrored"))
    np.testing.assert_allclose(*(list(each.columns().values())[2:] for each in (one, two)), rtol=1e-3)
    np.testing.assert_allclose(variables(out / "one"), variables(out / "mirrored"), atol=1e-3)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="needs TensorFlow")
@pytest.mark.slow
@pytest.mark.thorough
def test_two_devices_train_as_one_does(depth_data, tmp_path):
    assert wait(start(mirrored, depth_data, tmp_path)) == 0


def test_fine_tuning_can_change_the_variant_but_not_the_weights_shape(precnet, depth_data, run, out):
    command = "train", depth_data, "--init", run.folder, "--out", out, "--steps", 1, "--clip-length", 3
    assert_refused(precnet(*command, "--frames-at-once", 2), out, "--frames-at-once 1")
    assert_refused(
        precnet("train", depth_data, "--out", out, "--preset", "prednet_tiny", "--static"),
        out,
        "--static is not",
    )
    assert "recipe depth_cpu" in precnet(*command, "--static", "--depth-error", "log", "--exposure", 1).out
    model = pk.load_model(out)
    assert (model.static, model.still_steps, model.heads["depth"].error) == (True, 3, "log")
    assert json.loads((out / "settings.json").read_text())["recipe"]["exposure"] == 1


def test_validation_needs_depth(depth_data, tmp_path, out):
    frames, depth = shaded(5)
    for val in (write_frames(tmp_path, [frames], "a"), write_depth_set(tmp_path, "b", (frames, 0 * depth))):
        with pytest.raises(InputError, match=val.name):
            train(depth_data, out, val=val)


def batches(depth_data, **changes):
    frames = FrameSet(depth_data / "X_train.hkl")
    recipe = dataclasses.replace(QUICK, batch_size=40, **changes)
    batch = Batches([Split(frames, frames.recordings, frames.recordings)], recipe, 0, [DepthHead()]).read(0)
    return batch["clips"], batch["depth"]


def test_crops_keep_the_height_and_depth_follows_crops_and_flips(depth_data):
    clips, depth = batches(depth_data, crop=(4, 7))
    assert clips.shape == (40, 3, 8, 7, 3)
    np.testing.assert_allclose(read_shade(clips), depth, rtol=1e-5)


def test_exposure_is_one_gain_a_clip_and_leaves_depth_alone(depth_data):
    (plain, depth), (varied, same) = batches(depth_data), batches(depth_data, exposure=2.2)
    gains = np.where(varied < 1, varied / plain, np.nan).reshape(40, -1)
    assert np.nanstd(gains, axis=1).max() < 1e-5 and varied.max() == 1 and (depth == same).all()
    assert 0.5 <= np.nanmin(gains) < 0.6 and 1.7 < np.nanmax(gains) <= 2


def test_the_recipes():
    paper = RECIPES["preludenet_kitti"]
    assert (paper.epochs, paper.steps_per_epoch, paper.clip_length, paper.crop, paper.muon) == (
        150,
        250,
        10,
        None,
        False,
    )
