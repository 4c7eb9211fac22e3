import keras
import numpy as np
import pytest
from keras import ops

from precnet_keras.data_utils import InputError
from tests.support import depth
from tests.support.models import noise, smallest
from tests.support.training import weights

CLIPS = noise(2, 4, 4, 6, 3)
BY_FRAME = np.array([[9, 0, 1, 2], [9, 4, 0, 0.5]])


def squared_errors(model):
    """Of each frame but the first, as (batch, time - 1)."""
    return np.square(ops.convert_to_numpy(model(CLIPS)) - CLIPS / 255).mean((2, 3, 4))[:, 1:]


@pytest.mark.parametrize("given", [np.array([0, 3.0]), np.array([[2.0], [1]]), BY_FRAME])
@pytest.mark.parametrize("loss", ["l2", keras.losses.MeanSquaredError(), keras.losses.mean_squared_error])
def test_each_frame_counts_by_its_weight_through_every_method(given, loss):
    model = smallest(loss=loss)
    model.compile(keras.optimizers.SGD(0.0), run_eagerly=True)
    want = (squared_errors(model) * np.broadcast_to(given.reshape(2, -1), (2, 4))[:, 1:]).mean()
    logs = model.fit(CLIPS, sample_weight=given, validation_data=(CLIPS, None, 2 * given), verbose=0).history
    got = [*logs["loss"], logs["val_loss"][0] / 2, model.evaluate(CLIPS, None, 1, 0, given)]
    for method in (model.test_on_batch, model.train_on_batch):
        model.reset_metrics()
        got.append(method(CLIPS, sample_weight=given))
    assert got == pytest.approx([want] * 5, rel=1e-5)


@pytest.mark.parametrize("given", [np.array([0, 3.0]), BY_FRAME])
def test_a_compiled_loss_and_the_error_mode_count_each_weight_once(given):
    frames, errors = smallest(loss="l2"), smallest(loss="l2", output_mode="error")
    frames.compile(loss="mse", run_eagerly=True)
    errors.compile(loss="mae", run_eagerly=True)
    each = np.square(ops.convert_to_numpy(frames(CLIPS)) - CLIPS / 255).mean((2, 3, 4)) * given.reshape(2, -1)
    assert frames.evaluate(CLIPS, sample_weight=given, verbose=0) == pytest.approx(
        each[:, 1:].mean() + each.mean(), rel=1e-5
    )
    got = errors.evaluate(CLIPS, np.zeros(2), sample_weight=given, verbose=0)
    assert got == pytest.approx(each[:, 1:].mean(), rel=1e-5)


@pytest.mark.parametrize("axes", [(1, 2, 3, 4), (2, 3, 4), 4])
def test_a_compiled_function_is_weighted_whatever_axes_it_keeps(axes):
    model, given = smallest(loss="l2"), np.array([0, 3.0])
    model.compile(
        loss=lambda actual, predicted: ops.mean(ops.square(actual - predicted), axes), run_eagerly=True
    )
    each = np.square(ops.convert_to_numpy(model(CLIPS)) - CLIPS / 255).mean((2, 3, 4)) * given[:, None]
    got = model.evaluate(CLIPS, sample_weight=given, verbose=0)
    assert got == pytest.approx(each[:, 1:].mean() + each.mean(), rel=1e-5)


def test_a_clip_of_weight_zero_teaches_no_head_and_no_level():
    frames, stored = (np.stack(x) for x in zip(depth.shaded(3, 1), depth.shaded(3, 2), strict=True))
    metres, (both, one) = np.float32(stored / 256), (depth.small_model(level_weights=(1, 1)) for _ in "ab")
    for model in (both, one):
        model.compile(keras.optimizers.SGD(0.1), run_eagerly=True)
    both.fit(frames, {"depth": metres}, sample_weight=np.array([[2] * 3, [0] * 3]), verbose=0)
    one.fit(frames[:1], metres[:1], verbose=0)
    np.testing.assert_allclose(weights(both), weights(one), atol=1e-6)


def test_a_compiled_fit_with_no_weight_learns_nothing():
    model = smallest()
    model.compile(keras.optimizers.SGD(1.0))
    before = weights(model)
    assert model.fit(CLIPS, sample_weight=np.zeros((2, 4)), verbose=0).history["loss"] == [0]
    np.testing.assert_array_equal(weights(model), before)


def test_weights_that_cannot_be_applied_are_refused():
    model = smallest(loss=lambda actual, predicted: ops.mean(ops.abs(actual - predicted)))
    model.compile(run_eagerly=True)
    with pytest.raises(InputError, match=r"here \(2, 4\). Received: \(2, 3\)"):
        model.evaluate(CLIPS, sample_weight=np.ones((2, 3)))
    with pytest.raises(ValueError, match="returns a value for each"):
        model.evaluate(CLIPS, sample_weight=np.ones(2), verbose=0)
