"""Generated clips, mixed sources, and long shots with carried state."""

import dataclasses
import json
import signal
from contextlib import ExitStack

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import precnet_keras as pk
from precnet_keras.backend.hardware import Hardware
from precnet_keras.cli.main import main
from precnet_keras.data_utils import InputError
from precnet_keras.optimizers import learning_rate_at
from precnet_keras.recipes import RECIPES, Recipe
from precnet_keras.training import config
from precnet_keras.training.data import Batches, open_splits
from precnet_keras.training.shots import TURNS, CarryingModel, Opening
from tests.support.footage import write_images
from tests.support.training import QUICK, drifting, small_model, train_small, variables, write_frames


def counting(rng, length):
    """The first channel holds the frame's number, and the others tell the clip from any other."""
    clip = np.zeros((length, 4, 6, 3), "uint8") + rng.integers(0, 256, 3, "uint8")
    clip[..., 0] = np.arange(length)[:, None, None]
    return clip


def drift(rng, length):
    return drifting(length, rng.integers(2**31))


def batches(data, recipe, seed=0):
    sources, held_out = open_splits(ExitStack(), data, None, recipe)
    return Batches(sources, recipe, seed), held_out


def marks(clips):
    return [tuple(each) for each in np.rint(255 * clips[:, 0, 0, 0, 1:]).astype(int)]


def test_generated_clips_never_come_again_and_are_not_those_of_the_validation():
    recipe = Recipe(clip_length=3, batch_size=50, validation_clips=20)
    (ours, held_out), (again, _), (other, _) = (batches(counting, recipe, seed) for seed in (0, 0, 1))
    drawn = [mark for step in range(4) for mark in marks(ours.read(step)["clips"])]
    drawn += marks(np.stack([held_out.example(3 * at, 3, [])["clips"] for at in range(20)]))
    assert len(set(drawn + marks(other.read(0)["clips"]))) > 265  # of 270, and a few agree by chance
    assert marks(again.read(3)["clips"]) == drawn[150:200]


def test_sources_are_mixed_by_their_shares_at_a_size_that_fits_all(tmp_path):
    stored = write_frames(tmp_path, [np.full((40, 8, 5, 3), 255, "uint8")])
    mixed, held_out = batches([(stored, 3), (counting, 1)], Recipe(clip_length=3, batch_size=400))
    clips = mixed.read(0)["clips"]
    assert clips.shape == (400, 3, 4, 5, 3) and held_out.frames.path == stored
    assert 270 < (clips[:, 0, 0, 0, 0] == 1).sum() < 330


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda rng, length: counting(rng, 2), "with a length of 4"),
        (lambda rng, length: counting(rng, length) * 1.0, r"floats in \[0, 1\]"),
        (lambda rng, length: counting(rng, length)[:, : rng.integers(2, 5)], "and then of"),
        ([(counting, 1), (drift, 0)], "above zero"),
        (None, "Give the footage"),
    ],
)
def test_a_bad_source_is_refused_with_the_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        train_small(data, tmp_path / "run")


@given(st.integers(3, 6), st.sampled_from([None, 2]), st.integers(0, 9))
def test_each_clip_of_a_shot_begins_where_the_network_stopped_seeing(length, seen, more):
    recipe = Recipe(clip_length=length, extrap_start_time=seen, shot_length=length + more, batch_size=2)
    shots, before = batches(counting, recipe)[0], {}
    for step in range(4 * TURNS):
        batch, earlier = shots.read(step), before.get(step % TURNS)
        before[step % TURNS] = clips = batch["clips"]
        if earlier is None:
            assert (batch["opening"] == Opening.NOTHING).all()
        elif (batch["opening"] == Opening.CLIP_BEFORE).all():
            np.testing.assert_array_equal(clips[:, 0], earlier[:, seen or length - 1])
        else:
            assert not clips[:, 0, ..., 0].any() and marks(clips) != marks(earlier)
            assert 255 * earlier[0, -1, 0, 0, 0] + recipe.stride > recipe.span - 1.5


@pytest.mark.parametrize("seen", [None, 2])
def test_a_carried_clip_has_the_loss_of_the_end_of_the_whole_shot(seen):
    recipe = Recipe(clip_length=4, extrap_start_time=seen, shot_length=7, batch_size=2)
    plain, stride = small_model(), recipe.stride
    shot = np.stack([drifting(stride + 4, seed) for seed in (0, 1)]) / np.float32(255)
    model = CarryingModel(**plain.arguments() | {"extrap_start_time": seen})
    model.play(recipe, (8, 8))
    model.compile(keras.optimizers.SGD(0.0))
    for turn in range(TURNS):  # The other turns play other shots.
        model.train_on_batch({"clips": shot[:, :4] * (turn == 0), "opening": np.zeros(2, "int32")})
    model.reset_metrics()
    opening = np.array([Opening.CLIP_BEFORE, Opening.NOTHING], "int32")
    loss = model.train_on_batch({"clips": shot[:, stride:], "opening": opening})

    def error(clip, start):
        predicted = keras.ops.convert_to_numpy(plain.network(clip, extrap_start_time=seen and start + seen))
        return np.abs(predicted - clip)[:, -3:].mean() / 2

    assert loss == pytest.approx((error(shot[:1], stride) + error(shot[1:, stride:], 0)) / 2, rel=1e-5)


@pytest.mark.slow
def test_a_run_on_generated_shots_resumes_exactly(tmp_path):
    arguments = {"shot_length": 13, "steps": 12, "steps_per_epoch": 9, "crop": None}
    train_small(drift, tmp_path / "whole", **arguments)

    def stop(line):
        if line.startswith("Step 9"):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train_small(drift, tmp_path / "broken", **arguments, report=stop)
    run = train_small(drift, tmp_path / "broken", **arguments)
    np.testing.assert_array_equal(variables(tmp_path / "broken"), variables(tmp_path / "whole"))
    assert run.model.count_params() == small_model().count_params()


def test_shots_are_refused_on_several_devices():
    with pytest.raises(InputError, match="--strategy one"):
        config.check_batch(dataclasses.replace(QUICK, shot_length=9), Hardware("gpu", 2))


@pytest.mark.slow
def test_the_command_mixes_footage_with_a_function(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "made.py").write_text("def clip(rng, length):\n    return rng.random((length, 8, 8, 3))\n")
    write_frames(tmp_path / "data", [drifting(40)])
    command = ["train", "data", "made.py:clip", "--out", "run", "--widths", "2", "--steps", "1"]
    assert main([*command, "--shares", "1"]) == 1 and "for each DATA" in capsys.readouterr().err
    assert (
        main([*command, "--shares", "3", "1"]) == 0 and "frames and made.py:clip" in capsys.readouterr().out
    )
    assert [
        each["share"]
        for each in json.loads((tmp_path / "run/settings.json").read_text())["settings"]["mixed"]
    ] == [3, 1]
    assert main([*command, "--shares", "1", "1"]) == 1 and "other settings" in capsys.readouterr().err


def test_the_trapezoid_climbs_holds_and_falls():
    recipe = Recipe(schedule="trapezoid", rate=1.0, final_rate=0.0, turn=0.1)
    rates = learning_rate_at(recipe, np.array([0, 9, 40, 70, 99]), 100)
    np.testing.assert_allclose(rates, [0.1, 1, 1, 0.5, 1 / 60], rtol=1e-5)


@pytest.fixture
def videos(tmp_path):
    texture = np.kron(np.random.default_rng(0).integers(0, 256, (17, 30, 3)), np.ones((8, 8, 1)))
    return write_images(tmp_path / "videos", [np.uint8(texture[:, t : t + 200]) for t in range(30)])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "size"), [("everyday", (48, 64)), ("everyday_motion", (96, 128))])
def test_the_everyday_recipes_make_moving_clips_that_stand_for_whole_frames(videos, name, size):
    recipe = dataclasses.replace(RECIPES[name], batch_size=8)
    with ExitStack() as stack:
        [source], _ = open_splits(stack, videos, None, recipe)
        clips = Batches([source], recipe, 0).read(0)["clips"]
    assert clips.shape == (8, recipe.clip_length, *size, 3) and 0 <= np.nanmin(clips) < np.nanmax(clips) <= 1
    one, four = (np.nanmean(np.abs(clips[:, gap:] - clips[:, :-gap])) for gap in (1, 4))
    assert 0.005 < one < 0.7 * four
    assert source.frames.meant_for == pk.load_model("precnet_motion").frame_format


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("name", ["everyday_motion", "simulated_depth"])
def test_a_packaged_models_recipe_teaches_every_weight(videos, tmp_path, name):
    data = videos if name == "everyday_motion" else None
    pk.train(
        data, tmp_path / "run", recipe=name, steps=24, batch_size=2, validation_clips=2, weight_decay=None
    )
    keras.utils.set_random_seed(0)
    first, last = pk.build_model(RECIPES[name].preset), pk.load_model(tmp_path / "run/last.keras")
    assert [
        b.path for a, b in zip(first.weights, last.weights, strict=True) if (a.numpy() == b.numpy()).all()
    ] == []
    ours, packaged = last.frame_format, pk.load_model(RECIPES[name].preset).frame_format
    assert (ours.height, ours.width, ours.fps) == (packaged.height, packaged.width, packaged.fps)
