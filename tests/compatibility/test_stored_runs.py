"""Unfinished runs of every released format go on, and end with the weights that their own release gave."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from precnet_keras.training.trainer import Trainer
from tests.support import depth
from tests.support.footage import SAMPLES
from tests.support.training import QUICK, Watched, plan_only, train_small, variables

RESUMED = np.load(SAMPLES / "resumed_v2.npz")


def test_version_1_resumes_and_a_worse_epoch_does_not_replace_its_best_model(data, tmp_path):
    folder = shutil.copytree(SAMPLES / "run", tmp_path / "run")
    best, lines = (folder / "model.keras").read_bytes(), []
    with Watched(data, lambda _, __, clip: clip * 3) as glaring:
        run = train_small(glaring, folder, report=lines.append)
    assert "Resuming from step 3 of 9." in lines
    assert [epoch.step for epoch in run.history] == [3, 6, 9] and run.best.step == 3
    assert (folder / "model.keras").read_bytes() == best


@pytest.mark.slow
@pytest.mark.parametrize("name", ["motion", "depth"])
def test_version_2_resumes_exactly(data, depth_data, tmp_path, name):
    folder = shutil.copytree(SAMPLES / f"run_v2_{name}", tmp_path / "run")
    arguments = {
        "motion": {"data": data, "init": SAMPLES / "models/precnet_motion_v1.keras", "clip_length": 4},
        "depth": {"data": depth_data, "preset": depth.small_model(), "clip_length": 3},
    }[name] | {"out": folder, "steps": 4, "steps_per_epoch": 2}
    with pytest.raises(InputError, match="batch_size was 2, now 3"):
        pk.train(**arguments, batch_size=3)
    assert [epoch.step for epoch in pk.train(**arguments).history] == [2, 4]
    np.testing.assert_allclose(variables(folder), RESUMED[name], atol=1e-4)


def version_3(name, data, depth_data):
    """The arguments of a stored run: Adam from a preset, Muon with frozen layers, and a blended head."""
    return {
        "preset": {"data": data, "preset": "precnet_tiny", "widths": (3, 4), "clip_length": 3},
        "warp": {"data": data, "init": SAMPLES / "models/precnet_warp_v2.keras", "clip_length": 4},
        "depth": {
            "data": depth_data,
            "init": SAMPLES / "models/preludenet_v1.keras",
            "clip_length": 3,
            "blend": 0.5,
        },
    }[name] | {"steps": 4, "steps_per_epoch": 2}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["preset", "warp", "depth"])
def test_version_3_resumes_exactly(data, depth_data, tmp_path, name):
    folder, lines = shutil.copytree(SAMPLES / f"run_v3_{name}", tmp_path / "run"), []
    pk.train(**version_3(name, data, depth_data), out=folder, report=lines.append)
    assert "Resuming from step 2 of 4." in lines
    np.testing.assert_allclose(variables(folder), np.load(SAMPLES / "resumed_v3.npz")[name], atol=1e-4)


VERSION_4 = {"recipe": replace(QUICK, schedule="trapezoid", muon=True, shot_length=7, crop=None), "steps": 6}


def test_version_4_resumes_exactly_in_the_middle_of_its_shots(data, tmp_path):
    folder, lines = shutil.copytree(SAMPLES / "run_v4", tmp_path / "run"), []
    train_small(data, folder, **VERSION_4, report=lines.append)
    assert "Resuming from step 3 of 6." in lines
    np.testing.assert_allclose(variables(folder), np.load(SAMPLES / "resumed_v4.npy"), atol=1e-4)


@pytest.mark.parametrize(("version", "parameters"), [(1, 277_323), (2, 1_060_468)])
def test_a_run_goes_on_with_the_preset_as_it_was(depth_data, tmp_path, version, parameters):
    shutil.copy(SAMPLES / f"settings/preludenet_tiny_v{version}.json", tmp_path / "settings.json")
    (tmp_path / "checkpoint.npz").write_bytes(b"unread")
    with pytest.MonkeyPatch.context() as patch:
        sizes = []
        patch.setattr(Trainer, "restore", lambda self, _: sizes.append(self.model.count_params()))
        plan_only(depth_data, tmp_path, preset="preludenet_tiny", steps=5)
    assert sizes == [parameters]


def test_a_run_from_precnet_motion_goes_on_with_the_network_that_the_name_then_meant(data, tmp_path):
    folder, models = shutil.copytree(SAMPLES / "run_v2_motion", tmp_path / "run"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "restore", lambda self, _: models.append(self.model))
        plan_only(data, folder, init="precnet_motion", clip_length=4, steps=4, steps_per_epoch=2)
    assert [(each.count_params(), len(each.non_trainable_weights)) for each in models] == [(118_241, 6)]
