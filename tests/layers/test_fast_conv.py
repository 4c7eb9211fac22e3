"""Every way of computing a convolution gives the authors' numbers, and those of SciPy."""

import contextlib
import os
import subprocess
import sys
from unittest import mock

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops
from scipy.signal import correlate

import precnet_keras as pk
from precnet_keras.layers import convolution
from precnet_keras.layers.convolution import Coarse, Convolution
from precnet_keras.layers.fast_conv import winograd
from precnet_keras.layers.fast_conv.algorithms import Direct, Winograd
from precnet_keras.layers.fast_conv.mode import fast_conv, unfused
from tests.support.references import FILES, FOLDER, by_original_name, expected, fit_gradients


@contextlib.contextmanager
def on(path):
    fusing = unfused() if path == "unfused" else contextlib.nullcontext()
    with fast_conv(path != "plain"), fusing, mock.patch.object(convolution, "_LEAST_UNFUSED", 32):
        yield


@given(
    seed=st.integers(0, 99),
    size=st.sampled_from([1, 2, 3, 3, 3, 5]),
    filters=st.sampled_from([3, 16, 240]),
    half=st.tuples(st.integers(1, 6), st.integers(1, 6)),
    coarse=st.lists(st.booleans(), max_size=2),
    path=st.sampled_from(["plain", "fused", "unfused"]),
)
def test_convolution_matches_scipy(seed, size, filters, half, coarse, path):
    rng = np.random.default_rng(seed)
    odd = 0 if any(coarse) else seed % 2
    height, width = 2 * half[0] - odd, 2 * half[1]
    coarse = [False, *coarse]
    maps = [rng.normal(size=(2, *(half if small else (height, width)), 2)).astype("f") for small in coarse]
    layer = Convolution([Coarse(2) if small else 2 for small in coarse], filters, size)
    kernel, bias = (rng.normal(size=weight.shape).astype("f") for weight in layer.weights)
    layer.set_weights([kernel, bias])
    with on(path):
        got = ops.convert_to_numpy(layer.convolve(*map(ops.convert_to_tensor, maps)))

    full = [x.repeat(2, 1).repeat(2, 2) if small else x for x, small in zip(maps, coarse, strict=True)]
    margin = ((size - 1) // 2, size // 2)
    padded = np.pad(np.concatenate(full, -1), [(0, 0), margin, margin, (0, 0)])
    want = np.concatenate([correlate(padded, kernel[None, ..., k], "valid") for k in range(filters)], -1)
    np.testing.assert_allclose(got, want + bias, atol=1e-4)


def gradient_of(function, arrays):
    tensors = [ops.convert_to_tensor(each) for each in arrays]
    if keras.backend.backend() == "jax":
        import jax

        return jax.grad(function)(tensors)
    if keras.backend.backend() == "torch":
        import torch

        return torch.autograd.grad(function([x.requires_grad_() for x in tensors]), tensors)
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(tensors)
        result = function(tensors)
    return tape.gradient(result, tensors)


@settings(max_examples=8)
@given(
    seed=st.integers(0, 99),
    half=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    coarse=st.booleans(),
    gates=st.sampled_from([(16,), (4, 5)]),
    path=st.sampled_from(["fused", "unfused"]),
)
def test_the_handwritten_gradient_matches_the_backends_own(seed, half, coarse, gates, path):
    rng = np.random.default_rng(seed)
    size = (2 * half[0] - (not coarse), 2 * half[1])
    shapes = [(3, 3, 5, np.prod(gates)), gates, (2, *size, 2), (2, *(half if coarse else size), 3)]
    arrays = [rng.normal(size=shape).astype("f") for shape in shapes]
    weights = ops.convert_to_tensor(rng.normal(size=(2, *size, *gates)).astype("f"))

    def tiled(kernel, bias):
        transformed = winograd.transform_kernel(kernel)
        return Winograd(kernel, bias, transformed, winograd.transpose_kernel(transformed))

    with on(path):
        got, want = (
            gradient_of(
                lambda x, form=form: ops.sum(form(*x[:2]).apply(x[2:], [False, coarse]) * weights), arrays
            )
            for form in (tiled, Direct)
        )
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * float(ops.max(ops.abs(theirs))))


@pytest.mark.slow
def test_large_clips_taken_one_at_a_time_give_the_same_step():
    clips = np.random.default_rng(0).integers(0, 256, (3, 3, 96, 128, 3), "uint8")
    small = {"stack_sizes": (3,), "R_stack_sizes": (2,), "Ahat_filt_sizes": (3,), "R_filt_sizes": (3,)}
    results = []
    for recompute, jit in (
        (False, False),
        (True, "auto"),
        (False, "auto"),
    ):  # only the first takes them whole
        keras.utils.set_random_seed(0)
        model = pk.build_model("precnet_tiny", output_mode="error", recompute=recompute, **small)
        model.compile(keras.optimizers.SGD(1.0), loss="mae", metrics=["mse"], jit_compile=jit)
        logs = model.fit(clips, np.zeros(3), sample_weight=np.array([1, 0, 3.0]), verbose=0).history
        results.append([logs["loss"], logs["mse"], *model.get_weights()])
    for whole, *pieces in zip(*results, strict=True):
        np.testing.assert_allclose(pieces, [whole, whole], atol=1e-6)


def eager_fast_gradients(model, frames):
    import tensorflow as tf

    with fast_conv(True), tf.GradientTape() as tape:
        model(frames)
        [loss] = model.losses
    gradients = tape.gradient(loss, model.weights)
    return loss.numpy(), {w.path: g.numpy() for w, g in zip(model.weights, gradients, strict=True)}


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="JAX has this path in test_parity")
@pytest.mark.parametrize("name", FILES)
def test_references_on_the_fast_path(name):
    model, want = pk.load_model(FOLDER / FILES[name]), expected(name)
    if name == "precnet_zero_bias":  # compiling takes long, so the others run the same operations eagerly
        loss, gradients = fit_gradients(model, want["frames"], jit_compile=True)
    else:
        loss, gradients = eager_fast_gradients(model, want["frames"])
    assert loss == pytest.approx(want["loss"], rel=1e-4)
    for key, gradient in by_original_name(gradients).items():
        np.testing.assert_allclose(gradient, want[key], atol=2e-4 * np.abs(want[key]).max(), err_msg=key)
    with fast_conv(True):
        np.testing.assert_allclose(model(want["frames"]), want["prediction"], atol=1e-5)


AS_USERS_COMPILE = """
import numpy as np, precnet_keras as pk
from tests.support.references import FILES, FOLDER, expected
for name in FILES:
    model, want = pk.load_model(FOLDER / FILES[name]), expected(name)
    model.compile(jit_compile=True)
    print(np.abs(model.predict(want["frames"], verbose=0) - want["prediction"]).max())
"""


@pytest.mark.slow
@pytest.mark.skipif(keras.backend.backend() == "torch", reason="needs XLA")
def test_the_fast_path_is_within_1e_5_of_the_authors_with_xlas_usual_optimisations():
    """The other tests compile without optimisation, to save time."""
    usual = {key: value for key, value in os.environ.items() if key != "XLA_FLAGS"}
    printed = subprocess.check_output(
        [sys.executable, "-c", AS_USERS_COMPILE], env=usual, cwd=FOLDER.parents[2]
    )
    differences = list(map(float, printed.split()))
    assert len(differences) == len(FILES) and max(differences) < 1e-5
