import keras
import numpy as np
import pytest

import precnet_keras as pk
from tests.support.models import noise, small
from tests.support.training import weights

CLIPS = noise(2, 3, 6, 5, 3)


def test_it_gives_the_units_that_probe_records(model):
    got, want = pk.feature_model(model, ["Rtd2", "Ebu0"])(CLIPS), pk.probe(model, CLIPS, ["Rtd2", "Ebu0"])
    for name in want:
        np.testing.assert_allclose(got[name], want[name], atol=1e-5)
    with pytest.raises(ValueError, match="Rtd2"):
        pk.feature_model(model, "Rtd9")


@pytest.mark.parametrize("trainable", [False, True])
def test_a_classifier_on_it_trains_frozen_or_end_to_end_and_reloads(tmp_path, trainable):
    model = small()
    features, before = pk.feature_model(model, "Rtd1", trainable), weights(model)
    clips = keras.Input(CLIPS.shape[1:], dtype="uint8")
    classifier = keras.Model(
        clips, keras.layers.Dense(1)(keras.layers.GlobalAveragePooling3D()(features(clips)))
    )
    classifier.compile(keras.optimizers.SGD(1.0), "mse", run_eagerly=True)
    classifier.train_on_batch(CLIPS, np.array([0.0, 1.0]))
    assert (weights(features) != before).any() == trainable and (weights(model) == before).all()
    classifier.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded(CLIPS), classifier(CLIPS))
    assert len(loaded.trainable_weights) == (len(loaded.weights) if trainable else 2)
