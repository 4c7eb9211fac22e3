"""On a black background the originals' output ReLU dies, and a colour is never predicted."""

import keras
import numpy as np
import pytest

import precnet_keras as pk

COLOURS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]], "float32")


def squares(rng, count):
    clips = np.zeros((count, 3, 12, 12, 3), "float32")
    for i, clip in enumerate(clips):
        start, velocity = rng.integers(2, 7, 2), rng.integers(-1, 2, 2)
        for t, frame in enumerate(clip):
            row, column = start + t * velocity
            frame[row : row + 4, column : column + 4] = COLOURS[i % 4]
    return clips


@pytest.mark.slow
@pytest.mark.thorough
def test_every_channel_is_learned_for_five_seeds():
    model = pk.build_model("precnet_tiny")
    model.compile(keras.optimizers.Adam(5e-3))
    unseen = squares(np.random.default_rng(99), 16)
    for seed in range(5):
        keras.utils.set_random_seed(seed)
        model.set_weights(pk.build_model("precnet_tiny").get_weights())  # one compiled step serves all five
        for variable in model.optimizer.variables:
            if variable is not model.optimizer.learning_rate:
                variable.assign(keras.ops.zeros_like(variable))
        model.fit(squares(np.random.default_rng(seed), 1600), batch_size=4, verbose=0)
        predicted = model.predict(unseen, verbose=0)[:, -1]
        for channel in range(3):
            lit = unseen[:, -1, ..., channel] > 0
            assert predicted[..., channel][lit].mean() > 0.5, (seed, channel)
            assert predicted[..., channel][~lit].mean() < 0.05, (seed, channel)
