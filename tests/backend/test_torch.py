"""What is particular to PyTorch. The tests of parity and of every cell run on it too."""

import os
import subprocess
import sys
from unittest import mock

import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from precnet_keras.layers.fast_conv import winograd
from tests.support.models import lively, noise, small
from tests.support.training import weights

if keras.backend.backend() != "torch":
    pytest.skip("needs KERAS_BACKEND=torch", allow_module_level=True)

import torch

CLIPS = noise(3, 3, 8, 8, 3)


def loader(clips):
    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(clips)), batch_size=3)


def test_a_data_loader_trains_as_its_array_does_and_is_checked():
    one, other = small(), small()
    for model, data in ((one, CLIPS), (other, loader(CLIPS))):
        model.compile(keras.optimizers.SGD(1.0))
        model.fit(data, shuffle=False, verbose=0)
    np.testing.assert_array_equal(weights(one), weights(other))
    assert (weights(one) != weights(small())).any()
    with pytest.raises(InputError, match="must lie in"):
        other.fit(loader(np.float32(CLIPS)), verbose=0)


def test_a_loop_of_ones_own_with_an_optimiser_of_pytorch_takes_the_step_that_fit_takes():
    fitted, looped = small(), small()
    fitted.compile(keras.optimizers.SGD(1.0))
    fitted.train_on_batch(CLIPS)
    looped(torch.tensor(CLIPS))
    sum(looped.losses).backward()
    torch.optim.SGD(looped.parameters(), 1.0).step()
    np.testing.assert_allclose(weights(looped), weights(fitted), atol=1e-6)


@pytest.mark.slow
def test_a_saved_model_goes_on_with_its_optimiser_on_jax_without_pytorch(tmp_path):
    pytest.importorskip("jax")
    model = small()
    model.compile("adam")
    model.train_on_batch(CLIPS)
    model.save(tmp_path / "m.keras")
    np.save(tmp_path / "clips.npy", CLIPS)
    script = """
import sys, keras, numpy as np, precnet_keras
model = keras.saving.load_model("m.keras")
assert "torch" not in sys.modules
model.train_on_batch(np.load("clips.npy"))
np.save("weights.npy", np.concatenate([each.ravel() for each in model.get_weights()]))
"""
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"KERAS_BACKEND": "jax"}, check=True
    )
    model.train_on_batch(CLIPS)
    np.testing.assert_allclose(np.load(tmp_path / "weights.npy"), weights(model), atol=1e-4)


def test_a_stream_takes_tensors_and_keeps_nothing_for_gradients():
    model, saved = small(), []
    stream, frames = pk.Stream(model), torch.tensor(CLIPS[0] / 255, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        predictions = [stream.observe(frame) for frame in frames.unbind()[:2]]
    assert not saved
    np.testing.assert_allclose(predictions, model.predict(CLIPS[:1], verbose=0)[0, 1:], atol=1e-6)


def test_large_clips_that_go_one_at_a_time_give_the_step_of_the_whole_batch():
    clips, whole, apart = noise(2, 3, 128, 160, 3), small(), small(recompute=True)
    for model in (whole, apart):
        model.compile(keras.optimizers.SGD(1.0))
    assert apart.train_on_batch(clips) == pytest.approx(whole.train_on_batch(clips), rel=1e-5)
    np.testing.assert_allclose(weights(apart), weights(whole), atol=1e-5)


@pytest.mark.parametrize("recompute", [False, True])
def test_a_wide_network_takes_tiles_and_gives_the_plain_step(recompute, monkeypatch):
    steps, convolve = {}, winograd.convolve
    for jit_compile in (False, "auto"):
        monkeypatch.setattr(winograd, "convolve", tiled := mock.Mock(side_effect=convolve))
        model = lively("precnet_tiny", widths=(80, 80), recompute=recompute)
        model.compile(keras.optimizers.SGD(1.0), jit_compile=jit_compile)
        model.train_on_batch(CLIPS)
        steps[jit_compile] = weights(model), model.predict(CLIPS, verbose=0)
        assert tiled.called == bool(jit_compile)
    for plain, fast in zip(*steps.values(), strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-4)


@pytest.mark.parametrize("name", ["precnet_motion", "preludenet_motion"])
def test_no_network_passes_a_tensor_through_numpy(name, monkeypatch):
    """That works on a CPU, but fails on a GPU."""
    model = pk.load_model(name)
    if name == "precnet_motion":
        model = model.with_network(keep_peaks=True)
    monkeypatch.delattr(torch.Tensor, "__array__")
    monkeypatch.delattr(torch.Tensor, "__array_wrap__")
    model(torch.tensor(noise(1, 3, 32, 32, 3)))
    sum(model.losses).backward()
    assert any(weight.grad is not None and weight.grad.any() for weight in model.parameters())
