import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.backend.hardware import Hardware
from precnet_keras.data_utils import FrameFormat, FrameSet, InputError
from precnet_keras.optimizers import learning_rate_at
from precnet_keras.recipes import RECIPES
from precnet_keras.training import config
from tests.support.footage import SAMPLES
from tests.support.models import smallest
from tests.support.training import drifting, plan_only, write_frames
from tests.support.weather import rain


@pytest.mark.parametrize(
    ("name", "epochs", "fast_epochs", "rate", "clip_length", "extrapolation"),
    [
        ("kitti", 1000, 900, 1e-3, 10, None),
        ("bdd_41k", 1000, 900, 1e-3, 10, None),
        ("bdd_2m", 10_000, 9900, 5e-4, 10, None),
        ("prednet_kitti", 150, 75, 1e-3, 10, None),
        ("prednet_extrap", 150, 75, 1e-3, 15, 10),
    ],
)
def test_the_papers_recipes(name, epochs, fast_epochs, rate, clip_length, extrapolation):
    recipe = RECIPES[name]
    assert (recipe.epochs, recipe.clip_length, recipe.extrap_start_time) == (
        epochs,
        clip_length,
        extrapolation,
    )
    assert (recipe.batch_size, recipe.steps_per_epoch * 4, recipe.validation_clips) == (4, 500, 100)
    assert (recipe.init, recipe.crop, recipe.flip, recipe.adapt_rate) == ("paper", None, False, False)
    drop, steps = fast_epochs * 125, epochs * 125
    rates = learning_rate_at(recipe, np.array([0, drop - 1, drop, steps - 1]), steps)
    np.testing.assert_allclose(rates, [rate, rate, 1e-4, 1e-4], rtol=1e-6)


def choose_recipe(recipe, changes, hardware, start=None):
    chosen = config.choose_recipe(config.Request(recipe, changes, {}, start), hardware)
    config.check_batch(chosen, hardware)
    return chosen


@pytest.mark.parametrize(
    ("start", "on_cpu", "on_gpu"),
    [
        (None, "cpu", "accelerator"),
        ("precnet_motion", "motion", "motion"),
        ("preludenet", "depth_cpu", "depth_accelerator"),
    ],
)
def test_the_default_recipe_suits_the_architecture_and_the_devices(start, on_cpu, on_gpu):
    assert choose_recipe(None, {}, Hardware("cpu"), start) == RECIPES[on_cpu]
    assert choose_recipe(None, {}, Hardware("gpu", 8), start) == dataclasses.replace(
        RECIPES[on_gpu], batch_size=8
    )


def test_multi_step_keeps_what_the_architecture_needs(motion):
    assert choose_recipe("multi_step", {}, Hardware("cpu")) == RECIPES["multi_step"]
    recipe = choose_recipe("multi_step", {}, Hardware("cpu"), motion)
    assert (recipe.muon, recipe.crop, recipe.keep, recipe.extrap_start_time) == (True, (96, 128), "sway", 5)


@pytest.mark.parametrize(
    ("start", "changes", "length", "first"),
    [
        (None, {"horizon": 12}, 17, 5),
        ("prednet", {"horizon": 3, "clip_length": 11}, 11, 8),
        ("precnet_motion", {"horizon": 1}, 10, None),
        ("precnet_motion", {"clip_length": 5}, 5, 3),
        ("precnet_motion", {"clip_length": 3}, 3, None),
    ],
)
def test_the_horizon_is_the_number_of_frames_forecast(start, changes, length, first):
    recipe = choose_recipe(None, changes, Hardware("cpu"), start)
    assert (recipe.clip_length, recipe.extrap_start_time) == (length, first)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"horizon": 0}, "1 or more"),
        ({"clip_length": 6}, "7 or more"),
        ({"extrap_start_time": 3}, "not both"),
    ],
)
def test_a_horizon_that_cannot_be_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        choose_recipe(None, {"horizon": 5} | changes, Hardware("cpu"))


def test_an_earlier_motion_model_keeps_its_recipe():
    earlier = pk.load_model(SAMPLES / "models/precnet_motion_v1.keras")
    assert choose_recipe(None, {}, Hardware("cpu"), earlier) == RECIPES["motion"]


@pytest.mark.parametrize(("batch", "replicas", "advice"), [(10, 4, "8 or 12"), (4, 8, "8")])
def test_an_uneven_batch_is_refused_with_the_nearest_sizes(batch, replicas, advice):
    with pytest.raises(InputError, match=rf"--batch-size {advice}\.$"):
        choose_recipe("kitti", {"batch_size": batch}, Hardware("gpu", replicas))


def test_the_full_model_gets_about_the_papers_rate_on_a_cpu_unless_one_is_given():
    full = pk.build_model("precnet")
    assert 3e-4 <= config.scale_learning_rate(RECIPES["cpu"], full, fine_tunes=False).rate <= 1e-3
    assert (
        config.scale_learning_rate(
            choose_recipe("cpu", {"rate": 0.02}, Hardware("cpu")), full, fine_tunes=True
        ).rate
        == 0.02
    )
    assert config.scale_learning_rate(RECIPES["kitti"], full, fine_tunes=True) == RECIPES["kitti"]


@pytest.mark.parametrize(
    "change",
    [{"batch_size": 0}, {"clip_length": 1}, {"crop": (0, 4)}, {"extrap_start_time": 10}, {"rate": np.nan}],
)
def test_a_bad_recipe_names_its_field(change):
    with pytest.raises(InputError, match=next(iter(change))):
        dataclasses.replace(RECIPES["kitti"], **change)


def test_a_subclass_of_a_network_gets_that_networks_recipe():
    class Mine(pk.layers.PreludeNet):
        pass

    model = pk.PredictiveModel(Mine((3, 4), (4,), return_sequences=True))
    assert choose_recipe(None, {}, Hardware("cpu"), model) == RECIPES["depth_cpu"]


def frozen(settings):
    return settings["model"]["config"]["network"]["config"].get("frozen", [])


def planned(data, out, **arguments):
    plan_only(data, out, steps=1, clip_length=4, **arguments)
    return json.loads((out / "settings.json").read_text())


@pytest.mark.parametrize("argument", ["preset", "init"])
def test_a_trained_model_is_fine_tuned_however_it_is_given(data, out, motion, argument):
    settings = planned(data, out, **{argument: motion})
    assert settings["recipe"]["rate"] == pytest.approx(6e-4)
    assert {motion.weights[index].path.split("/")[-2] for index in frozen(settings)} == {
        "sway_0",
        "sway_1",
        "sway_2",
    }


def test_an_untrained_model_is_not(data, out):
    settings = planned(data, out, preset=pk.build_model("precnet_motion"))
    assert (settings["recipe"]["rate"], frozen(settings)) == (3e-3, [])


def network_of(settings):
    return settings["model"]["config"]["network"]["class_name"]


def test_with_no_model_named_pictures_fine_tune_the_default_and_measurements_do_not(data, tmp_path):
    np.save(tmp_path / "rain.npy", rain(30))
    pictures = planned(data, tmp_path / "pictures")
    assert (network_of(pictures), len(frozen(pictures))) == ("PreCNetFlow", 6)
    assert planned(data, tmp_path / "pictures") == pictures
    assert network_of(planned(tmp_path / "rain.npy", tmp_path / "rain")) == "PreCNet"
    assert network_of(planned(data, tmp_path / "shaped", widths=(3, 4))) == "PreCNet"


def test_init_also_names_the_recipes_field(data, out):
    assert planned(data, out, init="paper")["recipe"]["init"] == "paper"


def test_a_run_named_like_the_model_that_it_starts_from_resumes(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, again = (planned(data, Path("precnet_motion"), init="precnet_motion") for _ in range(2))
    assert first == again


def test_an_open_set_is_brought_to_the_models_units(tmp_path, out):
    model = smallest(channels=1, frame_format=FrameFormat(8, 8, 1, scale=100.0, offset=-20.0))
    path = write_frames(tmp_path, [np.float32(drifting(20)[..., :1] / 25)])
    with FrameSet(path) as frames:
        own, settings = frames.format, planned(frames, out, init=model, val=frames)["settings"]
        assert frames.format == own
    assert {(settings[key]["scale"], settings[key]["offset"]) for key in ("data", "validation")} == {
        (100, -20)
    }


@pytest.mark.parametrize(
    ("channels", "changes", "kept"),
    [
        (1, {"horizon": 2}, True),
        (1, {}, False),
        (3, {"horizon": 2}, False),
        (1, {"horizon": 2, "keep_peaks": False}, False),
    ],
)
def test_only_a_nowcast_of_a_map_keeps_its_peaks(tmp_path, out, channels, changes, kept):
    np.save(tmp_path / "rain.npy", np.stack([rain(30)] * channels, axis=-1))
    settings = planned(tmp_path / "rain.npy", out, init="precnet_motion", **changes)
    assert settings["model"]["config"]["network"]["config"]["keep_peaks"] == kept
    assert (settings["model"]["config"]["pixel_loss"] == "rmse") == (channels == 1 and "horizon" in changes)
    assert len(frozen(settings)) == 6
