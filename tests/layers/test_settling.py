"""Settling and lesions, against the plain network on repeated frames and against the cell stepped by hand."""

import keras
import numpy as np
import pytest
from keras import ops

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from precnet_keras.layers.cell import clamping
from tests.support.models import lively, stripes
from tests.support.training import drifting, train_small

CLIPS = stripes(2, 4, 6, 8) / np.float32(255)
NAMES = {"precnet_tiny": ("Rtd1", "Ebu0"), "prednet_tiny": ("R1", "E0")}  # a top-down and a bottom-up unit


@pytest.fixture(scope="module", params=NAMES)
def model(request):
    return lively(request.param, widths=(3, 4) if request.param == "precnet_tiny" else (4,))


def plain(model, clips, modes):
    return keras.tree.map_structure(ops.convert_to_numpy, model.network(clips, output_mode=list(modes)))


def test_iterations_are_the_plain_network_on_repeated_frames(model):
    down, up = NAMES[model.name]
    want = plain(model, CLIPS.repeat(3, axis=1), ["Ahat0", "error", down, up])
    want = {name: x.reshape(2, 4, 3, *x.shape[2:]) for name, x in want.items()}
    every = pk.probe(model, CLIPS, [down, up], iterations=3, every_iteration=True)
    settling = model.with_network(iterations=3)
    for name in (down, up):
        np.testing.assert_allclose(every[name], want[name], atol=1e-5)
    for got in (pk.probe(settling, CLIPS, ["Ahat0", down, up]), plain(settling, CLIPS, want)):
        for name, value in got.items():  # The first iteration's predictions have not seen the frame.
            np.testing.assert_allclose(value, want[name][:, :, -1 if name == up else 0], atol=1e-5)


def test_a_forecast_and_a_missing_pixel_hold_one_prediction_through_the_iterations(model):
    settling, holed = model.with_network(iterations=2), CLIPS[:1, :2].copy()
    holed[:, 1, 2:] = np.nan

    def after(clip):
        return plain(model, np.concatenate([clip.repeat(2, axis=1), clip[:, :1]], axis=1), ["Ahat0"])[
            "Ahat0"
        ][:, -1:]

    clip = np.concatenate(
        [holed[:, :1], np.where(np.isnan(holed[:, 1:]), after(holed[:, :1]), holed[:, 1:])], axis=1
    )
    for _ in range(2):
        clip = np.concatenate([clip, after(clip)], axis=1)
    np.testing.assert_allclose(pk.forecast(settling, holed, 2), clip[:, 2:], atol=1e-5)


def test_training_with_iterations_follows_the_gradient_of_repeated_frames_and_is_saved(model, tmp_path):
    settling, repeated = model.with_network(iterations=2), model.with_network()
    settling.compile(keras.optimizers.SGD(1.0), jit_compile=keras.backend.backend() != "torch")
    repeated.compile(keras.optimizers.SGD(1.0))
    weights = np.tile([7 / 3, 0], (2, 4)).astype("float32")  # the first showing of each frame
    losses = (
        settling.train_on_batch(CLIPS),
        repeated.train_on_batch(CLIPS.repeat(2, axis=1), sample_weight=weights),
    )
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    for before, ours, want in zip(*(each.get_weights() for each in (model, settling, repeated)), strict=True):
        np.testing.assert_allclose(ours - before, want - before, atol=1e-5)
    settling.save(tmp_path / "model.keras")
    assert pk.load_model(tmp_path / "model.keras").network.iterations == 2


@pytest.mark.slow
def test_a_run_takes_iterations(tmp_path):
    assert train_small(drifting(30), tmp_path, steps=1, iterations=2).model.network.iterations == 2


def test_a_network_that_measures_motion_refuses_them(motion):
    with pytest.raises(InputError, match="cannot settle"):
        pk.probe(motion, CLIPS, "Ahat0", iterations=2)
    with pytest.raises(InputError, match="from 1 to"):
        pk.build_model("precnet_tiny", iterations=0)


@pytest.mark.parametrize("iterations", [1, 2])
def test_a_lesion_holds_just_its_frames(model, iterations):
    down, up = NAMES[model.name]
    cell, clip, want = model.network.cell, CLIPS[:1], []
    state = cell.initial_state(1, *clip.shape[2:4])
    for t in range(4):
        for _ in range(iterations):
            with clamping(({down: 0.0} if t == 1 else {}) | ({up: 0.5} if t >= 2 else {})):
                state, units = cell.predict(state)
                state, more = cell.correct(state, ops.array(clip[:, t]))
            want.append({name: ops.convert_to_numpy(x) for name, x in (units | more).items()})
    clamp = {down: pk.Lesion(1, 2), up: pk.Lesion(2, value=0.5)}
    got = pk.probe(model, clip, ["Ahat0", down, up], clamp=clamp, iterations=iterations, every_iteration=True)
    for name, value in got.items():
        np.testing.assert_allclose(
            value[0].reshape(len(want), -1), [x[name].ravel() for x in want], atol=1e-5
        )


def test_a_recording_can_be_played_into_other_clips_until_it_ends(model):
    down, _ = NAMES[model.name]
    uneven = CLIPS[:, :, :5, :7]
    recording = pk.probe(model, uneven, down)[down]
    got = pk.probe(model, uneven[::-1], down, clamp={down: recording[:, :3]})[down]
    np.testing.assert_array_equal(got[:, :3], recording[:, :3])
    assert np.abs(got[:, 3] - recording[:, 3]).max() > 1e-3
    for wrong in (recording[..., :3], recording[[0, 1, 1]], pk.Lesion(3, 3), np.inf):
        with pytest.raises(InputError, match=down):
            pk.probe(model, uneven, down, clamp={down: wrong})
