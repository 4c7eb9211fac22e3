"""The baselines, against their papers' equations and OpenSTL's counts."""

import keras
import numpy as np
import pytest
from scipy.special import expit

import precnet_keras as pk
from tests.support.models import lively, stripes

CLIP = stripes(1, 4, 2, 2)[..., :1] / np.float32(255)  # one patch, so that each kernel is a matrix


def dense(convolution, *inputs):
    kernel, bias = convolution.get_weights()
    return (
        np.concatenate(inputs) @ kernel[1, 1] + bias
        if len(kernel) == 3
        else np.concatenate(inputs) @ kernel[0, 0] + bias
    )


def convlstm(layer, x, h, c, m):
    i, f, g, o = np.split(dense(layer, h, x), 4)
    c = expit(f) * c + expit(i) * np.tanh(g)
    return expit(o) * np.tanh(c), c, m


def predrnn(layer, x, h, c, m):
    i, f, g, o = np.split(dense(layer.in_time, h, x), 4)
    c = expit(f + 1) * c + expit(i) * np.tanh(g)
    i, f, g = np.split(dense(layer.in_depth, m, x), 3)
    m = expit(f + 1) * m + expit(i) * np.tanh(g)
    return expit(o + dense(layer.peephole, c, m)) * np.tanh(dense(layer.mix, c, m)), c, m


@pytest.mark.parametrize("update", [convlstm, predrnn])
def test_a_recurrent_baseline_follows_its_equations(update):
    model = lively(f"{update.__name__}_small", channels=1, widths=(5, 5), patch=2)
    cell, (h, c), m, want = model.network.cell, np.zeros((2, 2, 5)), np.zeros(5), []
    for t in range(3):
        x = CLIP[0, t].ravel() if t < 2 else want[-1]
        for i, layer in enumerate(cell.stack):
            h[i], c[i], m = update(layer, x, h[i], c[i], m)
            x = h[i]
        want.append(dense(cell.decoder, x))
    np.testing.assert_allclose(pk.forecast(model, CLIP[:, :2], 2).reshape(2, 4), want[1:], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "millions"), [("convlstm", 15.0), ("predrnn", 23.8), ("simvp", 46.8)])
def test_at_openstls_size_it_has_openstls_parameters(name, millions):
    # OpenSTL's ConvLSTM also holds PredRNN's two output convolutions in each layer, and never uses them.
    unused = 4 * (5 * 5 + 1) * 256 * 128 if name == "convlstm" else 0
    assert pk.build_model(name, channels=1).count_params() + unused == pytest.approx(1e6 * millions, rel=0.02)


@pytest.mark.slow
def test_simvp_learns_at_any_size_and_its_stream_and_its_file_agree(tmp_path):
    keras.utils.set_random_seed(0)
    model, clips = pk.build_model("simvp_small", widths=(4, 8), blocks=2), stripes(4, 22, 9, 14)
    trained = model.variant(extrap_start_time=10)
    trained.compile(keras.optimizers.Adam(0.02))
    losses = [float(trained.train_on_batch(clips)) for _ in range(15)]
    assert losses[-1] < 0.6 * losses[0]
    assert all(np.ptp(x.numpy()) > 0 for x in model.non_trainable_weights)  # the batches' statistics
    model.save(tmp_path / "model.keras")
    want = trained.predict_on_batch(clips)[:, 10:]
    np.testing.assert_allclose(pk.forecast(tmp_path / "model.keras", clips[:, :10], 12), want, atol=1e-4)
