"""Frames on another scale, and infinities, are refused however they arrive."""

import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import FrameFormat, InputError
from tests.support.models import noise, smallest
from tests.support.training import weights

BYTES = noise(2, 3, 4, 4, 3)
GOOD = np.float32(BYTES / 255)
BAD = {
    "from 0 to 255": np.float32(BYTES),
    "from -1 to 1": 2 * GOOD - 1,
    "infinity": np.where(BYTES[1, 2, 3, 3, 0] == BYTES, np.inf, GOOD),
}


class Batches(keras.utils.PyDataset):
    def __init__(self, *batches):
        super().__init__()
        self.batches, self.epochs = batches, 0

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return (self.batches[index],)

    def on_epoch_end(self):
        self.epochs += 1


@pytest.fixture(scope="module")
def model():
    model = smallest()
    model.compile(keras.optimizers.SGD(0.0))
    return model


@pytest.mark.parametrize("cause", BAD)
@pytest.mark.parametrize(
    "method", ["predict", "fit", "evaluate", "train_on_batch", "test_on_batch", "predict_on_batch"]
)
def test_an_array_is_refused_with_the_cure(model, method, cause):
    with pytest.raises(InputError, match=cause if cause == "infinity" else f"run {cause}.*divide"):
        getattr(model, method)(BAD[cause])


@pytest.mark.parametrize("cause", BAD)
def test_a_direct_call_and_validation_data_are_refused(model, cause):
    for call in (model, model.network, lambda clips: model.fit(GOOD, validation_data=(clips, np.zeros(2)))):
        with pytest.raises(ValueError, match=r"lie in \[0, 1\]|infinity"):
            call(BAD[cause])


def as_dataset(*batches):
    return pytest.importorskip("tensorflow").data.Dataset.from_tensor_slices(np.stack(batches))


@pytest.mark.parametrize("kind", [Batches, as_dataset, lambda *batches: ((each,) for each in batches)])
def test_a_late_batch_of_a_data_set_is_refused_too(model, kind):
    good = kind(GOOD, GOOD)
    assert np.isfinite(model.fit(good, shuffle=False, verbose=0).history["loss"][0])
    assert getattr(good, "epochs", 1) > 0
    before = weights(model)
    for method in (model.fit, model.predict):
        with pytest.raises(Exception, match=r"lie in \[0, 1\]"):
            method(kind(*[GOOD] * 6, BAD["from 0 to 255"]), verbose=0)
        np.testing.assert_array_equal(weights(model), before)


def test_noise_that_overshoots_and_a_network_for_larger_values_pass(model):
    assert np.isfinite(model(GOOD * 1.2 - 0.1)).all()
    assert np.isfinite(smallest(pixel_max=255.0)(BAD["from 0 to 255"])).all()


def test_a_model_of_measurements_takes_values_far_beyond_its_training(model):
    radar, storm = model.variant(frame_format=FrameFormat(scale=60.0)), 8 * GOOD - 2
    np.testing.assert_allclose(radar.predict(storm, verbose=0), radar(storm), atol=1e-5)
    assert np.isfinite(pk.forecast(radar, storm)).all()
    with pytest.raises(InputError, match="divide"):
        pk.forecast(radar, BAD["from 0 to 255"])


@pytest.mark.parametrize("inner", ["model", "layer", "features"])
def test_uint8_through_a_wrapping_model_is_right_or_fails(model, inner):
    wrapped = {"model": model, "layer": model.network.copy(), "features": pk.feature_model(model, "Ahat0")}[
        inner
    ]
    typed, untyped = (keras.Input(BYTES.shape[1:], dtype=dtype) for dtype in ("uint8", "float32"))
    np.testing.assert_allclose(keras.Model(typed, wrapped(typed))(BYTES), model(GOOD), atol=1e-6)
    wrapper = keras.Model(untyped, wrapped(untyped))
    with pytest.raises(ValueError, match="an input of that type"):
        wrapper(BYTES)
    complains = pytest.warns if keras.backend.backend() == "jax" else pytest.raises
    with complains(Warning if keras.backend.backend() == "jax" else Exception, match="an input of that type"):
        assert np.isnan(wrapper.predict(BYTES, verbose=0)[:, 1:]).all()


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="JAX also warns")
def test_where_xla_cannot_raise_a_wrapping_model_gives_nan(model):
    clips = keras.Input(BYTES.shape[1:])
    wrapper = keras.Model(clips, model(clips))
    wrapper.jit_compile = True
    assert np.isnan(wrapper.predict_on_batch(BYTES)[:, 1:]).all()
