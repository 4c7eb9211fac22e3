"""Models that each release saved, and what it computed from them."""

import dataclasses
import hashlib
import json

import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from tests.support.depth import shaded
from tests.support.footage import SAMPLES
from tests.support.models import uncompiled, weight_layout
from tests.support.traffic import traffic
from tests.support.training import weights

WEIGHT_PATHS = json.loads((SAMPLES / "models/weight_paths.json").read_text())


def test_a_saved_motion_model_predicts_and_forecasts_the_same():
    """The clip glides and bounces, cuts to a noisy still, and glides again, so every threshold acts."""
    model = pk.load_model(SAMPLES / "models/precnet_motion_v1.keras")
    want = np.load(SAMPLES / "models/precnet_motion_v1.npz")
    np.testing.assert_allclose(
        keras.ops.convert_to_numpy(model(want["frames"])), want["prediction"], atol=2e-5
    )
    assert float(model.losses[0]) == pytest.approx(want["loss"], rel=1e-4)
    np.testing.assert_allclose(pk.forecast(model, want["frames"], 3), want["forecast"], atol=5e-5)


def test_a_saved_warp_model_predicts_and_forecasts_the_same():
    """On the same clip. This pins the constants of `layers/frozen/precnet_warp`, which no file holds."""
    model = pk.load_model(SAMPLES / "models/precnet_warp_v2.keras")
    frames = np.load(SAMPLES / "models/precnet_motion_v1.npz")["frames"]
    got = keras.ops.convert_to_numpy(model.network(frames, extrap_start_time=8))[:, [3, 5, 7, 10]]
    np.testing.assert_allclose(got, np.load(SAMPLES / "models/precnet_warp_v2.npy"), atol=2e-4)


@pytest.mark.slow
def test_a_saved_flow_model_with_signals_forecasts_the_same():
    """On the same clip, with a row that is missing."""
    model, want = (
        pk.load_model(SAMPLES / "models/precnet_flow_v3.keras"),
        np.load(SAMPLES / "models/precnet_flow_v3.npz"),
    )
    frames = np.load(SAMPLES / "models/precnet_motion_v1.npz")["frames"]
    assert model.spec.signals == ("steering", "speed")
    with uncompiled():
        got = pk.forecast(model, frames, 2, signals=want["signals"])
    np.testing.assert_allclose(got, want["forecast"], atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("sample", ["preludenet_motion_v2", "preludenet_sfm_v3"])
def test_a_saved_depth_model_gives_the_same_depth_and_motion(sample):
    """Where two depths match almost equally well, rounding decides between them. So a few may differ."""
    model = pk.load_model(SAMPLES / f"models/{sample}.keras")
    with uncompiled():
        units = pk.probe(model, np.load(SAMPLES / "packaged/street.npz")["frames"][None], ["depth", "motion"])
    for name, want in np.load(SAMPLES / f"models/{sample}.npz").items():
        assert np.quantile(np.abs(units[name][0, 2:, ::5, ::7] / want - 1), 0.95) < 1e-3, name


@pytest.mark.parametrize("preset", WEIGHT_PATHS)
def test_weights_keep_their_paths_in_a_file_and_their_order_in_a_checkpoint(preset, tmp_path):
    model = pk.build_model(preset)
    if preset == "precnet_motion":  # These are the paths of the network that the name meant in 0.2.0.
        model = pk.PredictiveModel(pk.layers.PreCNetMotion((3, 8, 16), (8, 16, 24), return_sequences=True))
    assert weight_layout(model, tmp_path) == WEIGHT_PATHS[preset]


def test_a_saved_muon_goes_on_as_it_would_have():
    model, (clip, stored) = keras.saving.load_model(SAMPLES / "models/preludenet_muon_v1.keras"), shaded(3)
    model.run_eagerly, model.jit_compile = True, False
    model.train_on_batch(clip[None], np.float32(stored[None] / 256))
    np.testing.assert_allclose(weights(model), np.load(SAMPLES / "resumed_v2.npz")["muon"], atol=1e-4)


@pytest.mark.parametrize(("name", "step"), [("normal_v1", 4), ("normal_v2", 2), ("normal_v3", 4)])
def test_what_was_saved_as_normal_scores_new_frames_the_same(model, name, step):
    """This pins the meaning of the features, which the file does not hold."""
    monitor = pk.Monitor(model, SAMPLES / f"{name}.npz")
    want = json.loads((SAMPLES / f"{name}.json").read_text())
    scores = [monitor.observe(frame).score for frame in traffic(20, 1)[:, ::step, ::step]]
    np.testing.assert_allclose([monitor.threshold, *scores], [want["threshold"], *want["scores"]], rtol=1e-3)


def test_what_was_normal_for_the_earlier_default_model_finds_it(motion, model):
    earlier = pk.load_model("precnet_motion_030")
    digest = hashlib.sha256(b"".join(each.tobytes() for each in earlier.network.get_weights())).hexdigest()
    normal = dataclasses.replace(pk.Normal.load(SAMPLES / "normal_v2.npz"), model_digest=digest)
    np.testing.assert_array_equal(weights(normal.model_for(motion)), weights(earlier))
    with pytest.raises(InputError, match="another model"):
        normal.model_for(model)
