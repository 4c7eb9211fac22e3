import gc
import weakref

import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.backend.current import BACKEND
from precnet_keras.data_utils import InputError
from tests.support.scoring import RGB, noise

CLIPS = noise(2, (8, 12))[None]


@pytest.fixture
def compilations(monkeypatch):
    """The `jit` of each program that is made."""
    made, compiled = [], BACKEND.compiled
    monkeypatch.setattr(
        BACKEND, "compiled", lambda function, jit=True: made.append(jit) or compiled(function, jit)
    )
    return made


def test_a_model_is_compiled_once_and_is_then_free_to_go(compilations):
    model = pk.load_model(RGB)
    first = pk.forecast(model, CLIPS)
    model.set_weights([0.5 * weight for weight in model.get_weights()])
    assert abs(pk.forecast(model, CLIPS) - first).max() > 0.01
    assert compilations == [BACKEND.has_xla()] * 4  # the start, the step, its first half, and members
    cell = weakref.ref(model.network.cell)
    del model
    gc.collect()
    assert cell() is None


def test_a_gpu_without_xla_is_not_forced_to_it(model, compilations, monkeypatch):
    clips = noise(20, (8, 12)).reshape(10, 2, 8, 12, 3)  # more than one batch on an accelerator
    want = model.predict_on_batch(clips)[:, 1:]
    monkeypatch.setattr(BACKEND, "on_cpu_path", lambda: False)
    monkeypatch.setattr(BACKEND, "has_xla", lambda distributed=False: False)
    np.testing.assert_allclose(pk.forecast(model, clips[:, :1]), want, atol=1e-5)
    assert compilations == [False] * 4


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (CLIPS * 1.0, "lie in"),
        (CLIPS / 127.5 - 1, "lie in"),
        (np.where(CLIPS > 250, np.inf, 0.5), "infinity"),
    ],
)
def test_floats_that_a_network_would_turn_into_nonsense_are_refused(standard, frames, cause):
    for call in (pk.forecast, pk.probe, pk.estimate_depth):
        with pytest.raises(InputError, match=cause):
            call(standard, frames)
    for stream in (pk.Stream, pk.DepthStream):
        with pytest.raises(InputError, match=cause):
            stream(standard).observe(frames[0, 0])


def test_a_refused_frame_leaves_a_stream_where_it_was(model):
    stream = pk.Stream(model)
    assert stream.prediction is None
    stream.observe(CLIPS[0, 0])[:] = 0
    for bad in (CLIPS[0, 1] * 1.0, CLIPS[0, 1, :4]):
        with pytest.raises(InputError):
            stream.observe(bad)
    np.testing.assert_array_equal(stream.observe(CLIPS[0, 1]), pk.forecast(model, CLIPS)[0, 0])
    with pytest.raises(InputError, match="GB"):
        stream.forecast(10**12)
    with pytest.raises(InputError, match="GB"):
        pk.forecast(model, CLIPS, 10**12)


def test_a_prediction_may_be_written_over(model):
    stream = pk.Stream(model)
    given = stream.observe(CLIPS[0, 0])
    want, given[:] = given.copy(), -1
    np.testing.assert_array_equal(stream.prediction, want)
