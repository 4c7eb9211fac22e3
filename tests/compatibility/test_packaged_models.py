"""What each packaged model computed when it was released, and how its weights are laid out."""

import json

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.catalog import pretrained
from tests.support.footage import SAMPLES
from tests.support.models import uncompiled, weight_layout

PINNED = SAMPLES / "packaged"
UNITS = {
    "precnet_motion": ["Ahat0", "uncertainty", "flowhat"],
    "precnet_motion_030": ["Ahat0", "uncertainty", "flowhat"],
    "preludenet_motion": ["Ahat0", "depth", "motion", "scale"],
    "preludenet_tiny": ["Ahat0", "depth"],
}


@uncompiled()
def outputs(name):
    """On a simulated street whose fourth frame has a hole. Depth is pinned by its logarithm."""
    model, clip = pk.load_model(name), np.load(PINNED / "street.npz")["frames"][None] / np.float32(255)
    clip = clip[..., : model.spec.channels]
    clip[:, 3, 20:26, 30:50] = np.nan
    units = pk.probe(model, clip, UNITS.get(name, "Ahat0"))
    units = {key: np.log(x[:, 2:]) if key == "depth" else x[:, 2:] for key, x in units.items()}
    units["forecast"] = pk.forecast(model, clip, 3)
    if model.network.cell.member_units:
        units["members"] = pk.forecast(model, clip, 2, members=2, seed=1)[:, :, 1]
    return {key: x[0, :, ::5, ::7] for key, x in units.items()}


@uncompiled()
def large_forecast(name):
    """Frames that it sees at half their size."""
    clip = np.load(PINNED / "street.npz")["frames"][:4, :, :64].repeat(6, 1).repeat(5, 2)
    return pk.forecast(pk.load_model(name), clip[None], 2)[0, :, ::13, ::11]


@pytest.mark.slow
@pytest.mark.parametrize("name", pretrained.PACKAGED)
def test_it_computes_the_same(name):
    got, want = outputs(name), np.load(PINNED / f"{name}.npz")
    assert got.keys() == want.keys()
    # Where two depths match almost equally well, rounding decides between them. So a few values may differ.
    share, bound = (0.95, 1e-3) if name == "preludenet_motion" else (1, 1e-4)
    for key in want:
        assert np.quantile(np.abs(got[key] - want[key]), share) < bound, key


@pytest.mark.slow
@pytest.mark.parametrize("name", [pretrained.DEFAULT, pretrained.EARLIER])
def test_large_frames_are_forecast_the_same(name):
    np.testing.assert_allclose(large_forecast(name), np.load(PINNED / f"{name}_large.npy"), atol=1e-4)


@pytest.mark.parametrize("name", pretrained.PACKAGED)
def test_its_weights_keep_their_paths_and_their_order(name, tmp_path):
    want = json.loads((PINNED / "weight_paths.json").read_text())[name]
    assert weight_layout(pk.load_model(name), tmp_path) == want
