"""What a GPU runs, which is direct convolutions under XLA, on a CPU."""

import subprocess
import sys

import keras
import numpy as np
import pytest

import precnet_keras as pk
from tests.support.marks import thorough_for
from tests.support.models import TINY, dtype_policy, lively, stripes
from tests.support.references import FILES, FOLDER, by_original_name, expected, fit_gradients

pytestmark = pytest.mark.slow
# The networks that measure flow take a minute for each shape. `benchmarks/accelerator.py` compiles those.
QUICK_TO_COMPILE = ["precnet", "single_lstm", "prednet", "preludenet"]


@pytest.fixture(autouse=True)
def accelerator_path(monkeypatch):
    monkeypatch.setenv("PRECNET_PATH", "accelerator")


def narrow(name):
    """The smallest of each architecture that still has two levels, since compiling is most of the time."""
    preset, changes = TINY[name]
    return lively(preset, **changes | {"widths": (2,) if name in ("prednet", "preludenet") else (2, 2)})


def batch(model, *shape):
    clips = stripes(*shape)
    return (clips, np.float32(1 + clips[..., 0] / 8)) if model.heads else (clips,)


def fit(model, shapes, **options):
    """The loss and the weights after a step on each shape. A generator leaves the sizes open when tracing."""
    model.compile(keras.optimizers.SGD(0.1), **options)
    history = model.fit((batch(model, *shape) for shape in shapes), shuffle=False, verbose=0).history
    return history["loss"][0], np.concatenate([each.ravel() for each in model.get_weights()])


@pytest.mark.parametrize("name", thorough_for(QUICK_TO_COMPILE, "single_lstm"))
def test_a_short_batch_of_another_size_trains_as_it_does_without_xla(name):
    shapes, model = [(2, 3, 8, 12), (1, 4, 7, 5)], narrow(name)
    before = np.concatenate([each.ravel() for each in model.get_weights()])
    loss, weights = fit(model, shapes)
    assert model.jit_compile and np.abs(weights - before).max() > 1e-3
    plain_loss, plain_weights = fit(narrow(name), shapes, run_eagerly=True)
    assert loss == pytest.approx(plain_loss, rel=1e-4)
    np.testing.assert_allclose(weights, plain_weights, atol=2e-5)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
@pytest.mark.parametrize("name", thorough_for(TINY, "single_lstm", "prednet", "motion"))
def test_mixed_precision_trains(name, policy):
    exact = narrow(name)
    before = np.concatenate([each.ravel() for each in exact.get_weights()])
    exact(dict(zip(("clips", "depth"), batch(exact, 1, 3, 8, 8), strict=False)))
    with dtype_policy(policy):
        model = narrow(name)
        first, _ = fit(model, [(1, 3, 8, 8)], run_eagerly=name not in QUICK_TO_COMPILE)
        # Under float16 the first steps may overflow, and are skipped while the loss's scale comes down.
        model.fit(
            (batch(model, 1, 3, 8, 8) for _ in range(8 if policy == "mixed_float16" else 1)),
            shuffle=False,
            verbose=0,
        )
    moved = np.concatenate([each.ravel() for each in model.get_weights()]) - before
    assert first == pytest.approx(float(exact.losses[0]), rel=0.02)
    assert np.isfinite(moved).all() and np.abs(moved).max() > 1e-3


@pytest.mark.thorough
def test_a_batch_of_open_size_on_the_cpus_own_path_under_xla(monkeypatch):
    monkeypatch.delenv("PRECNET_PATH")
    model, clips = narrow("motion"), stripes(1, 3, 8, 8)
    model(clips)
    want = float(model.losses[0])
    model.compile(keras.optimizers.SGD(0.0), jit_compile=True)
    # Keras looks at both batches, and traces with their sizes left open. Only the first is compiled for.
    batches = ((each,) for each in (clips, stripes(2, 4, 7, 5)))
    history = model.fit(batches, steps_per_epoch=1, shuffle=False, verbose=0).history
    assert history["loss"][0] == pytest.approx(want, rel=1e-4)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="it is a switch of TensorFlow's")
def test_it_trains_with_deterministic_operations():
    """In a process of its own, since the switch has no public way back."""
    script = """
import numpy as np, tensorflow as tf, precnet_keras as pk
tf.keras.utils.set_random_seed(0)
tf.config.experimental.enable_op_determinism()
model = pk.build_model("precnet", widths=(2, 2))
model.compile("sgd")
assert np.isfinite(model.train_on_batch(np.ones((1, 3, 4, 4, 3))))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_authors_numbers():
    model, want = pk.load_model(FOLDER / FILES["precnet_zero_bias"]), expected("precnet_zero_bias")
    np.testing.assert_allclose(model.predict(want["frames"], verbose=0), want["prediction"], atol=1e-5)
    for key, gradient in by_original_name(fit_gradients(model, want["frames"])[1]).items():
        np.testing.assert_allclose(gradient, want[key], atol=1e-4 * np.abs(want[key]).max(), err_msg=key)
