"""A user's Keras model, and a user's function, through the doors that our networks use."""

import json

import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.cli.main import main
from precnet_keras.data_utils import InputError
from precnet_keras.layers import FeedForward
from tests.support.exports import onnx_stream
from tests.support.models import noise
from tests.support.training import drifting, plan_only, variables, write_frames

MIX = np.array([[0.5, 0.0], [0.2, 0.3], [0.1, 0.6]], "float32")  # from three frames to the next two
CLIPS = noise(2, 9, 5, 6, 3)


def mixer(size=(None, None)):
    seen = keras.Input((3, *size, 3))
    mix = keras.layers.Dense(2, use_bias=False)
    frames = keras.ops.moveaxis(mix(keras.ops.moveaxis(seen, 1, -1)), -1, 1)
    mix.set_weights([MIX])
    return keras.Model(seen, frames)


def by_hand(seen, steps):
    frames = np.concatenate([seen[:, :1], seen[:, :1], seen], axis=1)
    for _ in range(0, steps, 2):
        frames = np.concatenate([frames, np.einsum("bthwc,ts->bshwc", frames[:, -3:], MIX)], axis=1)
    return frames[:, seen.shape[1] + 2 :][:, :steps]


@pytest.fixture(scope="module", params=["function", "keras", "network"])
def forecaster(request):
    network = pk.PredictiveModel(FeedForward.of(mixer(), 10))
    return {"function": by_hand, "keras": mixer(), "network": network}[request.param]


def test_streams_and_forecasts_are_those_of_the_model_fed_its_own_frames(forecaster):
    stream, floats = pk.Stream(forecaster), CLIPS / 255
    for t in range(4):
        np.testing.assert_allclose(
            stream.observe(CLIPS[:, t]), by_hand(floats[:, : t + 1], 1)[:, 0], atol=1e-6
        )
        np.testing.assert_allclose(stream.forecast(5), by_hand(floats[:, : t + 1], 5), atol=1e-6)
    np.testing.assert_allclose(pk.forecast(forecaster, CLIPS[:, :3], 5), by_hand(floats[:, :3], 5), atol=1e-6)
    with pytest.raises(InputError, match="no unit"):
        pk.forecast(forecaster, CLIPS[:, :3], clamp={"Rtd1": 0})


def test_whole_clips_give_the_same_and_a_missing_pixel_keeps_its_last_value():
    model, floats = pk.PredictiveModel(FeedForward.of(mixer(), 10)), np.float32(CLIPS / 255)
    floats[:, 3, 1] = floats[:, 2, 1]
    holed = floats.copy()
    holed[:, 3, 1] = np.nan
    np.testing.assert_allclose(
        model.predict_on_batch(holed)[:, 5], by_hand(floats[:, :5], 1)[:, 0], atol=1e-6
    )
    forecast = model.variant(extrap_start_time=4).predict_on_batch(holed)
    np.testing.assert_allclose(forecast[:, 4:], by_hand(floats[:, :4], 5), atol=1e-6)


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([keras.layers.Dense(2)], "must return one frame or several"),
        ([keras.layers.Lambda(lambda x: x[:, -1])], "use no Lambda"),
        (None, "only a Keras model can be trained"),
    ],
)
def test_what_cannot_be_trained_is_refused_at_once(tmp_path, layers, cause):
    model = keras.Sequential([keras.Input((3, 8, 8, 3)), *layers]) if layers else by_hand
    with pytest.raises(InputError, match=cause):
        pk.train(drifting(40), tmp_path / "run", init=model)
    assert not list(tmp_path.iterdir())


def test_a_run_resumes_with_new_random_weights_but_not_with_another_shape(tmp_path):
    def untrained(width):
        layers = [keras.layers.Dense(width), keras.layers.Dense(3)]
        return keras.Sequential([keras.Input((3, 8, 8, 3)), *layers])

    for _ in range(2):
        plan_only(drifting(40), tmp_path, preset=untrained(4), steps=2)
    with pytest.raises(InputError, match="other settings"):
        pk.train(drifting(40), tmp_path, preset=untrained(5), steps=2)


USERS_FILE = """
import keras

seen = keras.Input((2, 8, 8, 3))
x = keras.layers.Reshape((8, 8, 6))(keras.layers.Permute((2, 3, 1, 4))(seen))
x = keras.layers.BatchNormalization(momentum=0.8)(keras.layers.Conv2D(12, 3, padding="same")(x))
x = keras.layers.Conv2D(3, 1, kernel_initializer="zeros")(keras.layers.Dropout(0.01)(x))
model = keras.Model(seen, x)
"""


@pytest.mark.slow
def test_a_users_model_is_trained_resumed_scored_streamed_and_exported(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(USERS_FILE)
    write_frames(tmp_path / "data", [drifting(300)])
    np.save("new.npy", new := drifting(12, seed=1))
    train = ["train", "data", "--preset", "mine.py:model", "--out", "run", "--no-flip", "--rate", "0.02"]
    assert main([*train, "--steps", "5"]) == 0
    early = variables("run")
    assert main([*train, "--steps", "300"]) == 0 and "Resuming from step 5 of 300" in capsys.readouterr().out
    assert (variables("run") != early).any()

    assert main(["evaluate", "run", "new.npy", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["clips"] == 4 and scores["model"]["mse"] < 0.15 * scores["copy_last"]["mse"]
    want = pk.load_model("run").network.cell.model.predict_on_batch(new[None, -2:] / 255)
    assert main(["predict", "new.npy", "--model", "run", "--steps", "1", "--out", "next.npy"]) == 0
    np.testing.assert_allclose(np.load("next.npy")[-1:], 255 * want, atol=1e-2)
    assert main(["predict", "new.npy", "--model", "mine.py:model", "--out", "untrained.gif"]) == 0

    pytest.importorskip("tf2onnx")
    assert main(["export", "run", "--steps", "3", "--out", "step.onnx"]) == 0
    *_, last = onnx_stream("step.onnx", new / np.float32(255))
    np.testing.assert_allclose(last["forecast"], pk.forecast("run", new[None], 3), atol=1e-4)
    np.testing.assert_allclose(last["prediction"], want, atol=1e-4)


@pytest.mark.slow
def test_a_model_of_several_frames_exports(tmp_path):
    pytest.importorskip("tf2onnx")
    pk.export(mixer((5, 6)), tmp_path / "step.onnx", steps=5)
    *_, last = onnx_stream(tmp_path / "step.onnx", CLIPS[0] / np.float32(255))
    np.testing.assert_allclose(last["forecast"], by_hand(CLIPS[:1] / 255, 5), atol=1e-5)
    with pytest.raises(InputError, match="takes only frames of 5x6"):
        pk.export(mixer((5, 6)), tmp_path / "other.onnx", (8, 8))
