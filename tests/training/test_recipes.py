import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from precnet_keras.recipes import RECIPES, Recipe
from precnet_keras.training.choices import choose_recipe, network_of, suit_rate
from precnet_keras.training.hardware import Hardware
from precnet_keras.training.schedule import rate_at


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
    rates = rate_at(recipe, np.array([0, drop - 1, drop, steps - 1]), steps)
    np.testing.assert_allclose(rates, [rate, rate, 1e-4, 1e-4], rtol=1e-6)


@given(st.integers(10, 3000))
def test_one_cycle_climbs_to_its_rate_and_comes_back(steps):
    recipe = Recipe(schedule="one_cycle", rate=0.01, final_rate=0.001, turn=0.2)
    rates = np.array(rate_at(recipe, np.minimum(np.arange(3001), steps), steps))
    peak = round(0.2 * steps)
    assert rates[peak] == pytest.approx(0.01) and rates[steps] == pytest.approx(0.001)
    assert (np.diff(rates[: peak + 1]) >= 0).all() and (np.diff(rates[peak:]) <= 1e-9).all()


def test_the_default_recipe_suits_the_devices():
    assert choose_recipe(None, {}, Hardware("cpu")).preset == "precnet_tiny"
    assert choose_recipe(None, {}, Hardware("cpu"), "PreCNetMotion").name == "motion"
    on_eight = choose_recipe(None, {}, Hardware("gpu", 8))
    assert (on_eight.preset, on_eight.batch_size) == ("precnet", 8)


@pytest.mark.parametrize(("batch", "replicas", "advice"), [(10, 4, "8 or 12"), (4, 8, "8")])
def test_an_uneven_batch_is_refused_with_the_nearest_sizes(batch, replicas, advice):
    with pytest.raises(InputError, match=rf"--batch-size {advice}\.$"):
        choose_recipe("kitti", {"batch_size": batch}, Hardware("gpu", replicas))


def test_the_full_model_gets_about_the_papers_rate_on_a_cpu_unless_one_is_given():
    full = pk.build_model("precnet")
    assert 3e-4 <= suit_rate(RECIPES["cpu"], full, trained=False).rate <= 1e-3
    assert suit_rate(choose_recipe("cpu", {"rate": 0.02}, Hardware("cpu")), full, trained=True).rate == 0.02
    assert suit_rate(RECIPES["kitti"], full, trained=True) == RECIPES["kitti"]


@pytest.mark.parametrize(
    "change",
    [{"batch_size": 0}, {"clip_length": 1}, {"crop": (0, 4)}, {"extrap_start_time": 10}, {"rate": np.nan}],
)
def test_a_bad_recipe_names_its_field(change):
    with pytest.raises(InputError, match=next(iter(change))):
        dataclasses.replace(RECIPES["kitti"], **change)


def test_a_subclass_of_a_network_is_trained_as_that_network():
    class Mine(pk.layers.PreludeNet):
        pass

    assert network_of(pk.PredictiveModel(Mine((3, 4), (4,), return_sequences=True))) == "PreludeNet"
