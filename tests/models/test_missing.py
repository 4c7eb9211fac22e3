"""Missing pixels count in no loss and no gradient."""

import keras
import numpy as np
import pytest

from tests.support.models import noise, smallest
from tests.support.training import weights

CLIPS = np.float32(noise(1, 4, 6, 6, 3) / 255)
MASK = np.zeros(CLIPS.shape, bool)
MASK[:, 1, :2] = MASK[:, 2] = True
HOLED = np.where(MASK, np.float32(np.nan), CLIPS)


@pytest.mark.parametrize(
    ("loss", "by_hand"),
    [("l1", lambda x: np.abs(x) / 2), ("l2", np.square), (lambda a, b: (a - b) ** 4, lambda x: x**4)],
)
def test_the_loss_is_the_mean_over_the_measured_pixels(loss, by_hand):
    model = smallest(loss=loss)
    errors = np.asarray(model(HOLED)) - HOLED
    assert float(model.losses[0]) == pytest.approx(np.nanmean(by_hand(errors[:, 1:])), rel=1e-4)


def test_a_frame_with_nothing_measured_does_not_dilute_the_loss():
    model, losses = smallest(loss="rmse_ssim"), []
    for clips in (HOLED[:, :2], HOLED[:, :3]):
        model(clips)
        losses.append(float(model.losses[0]))
    assert losses[0] == pytest.approx(losses[1], rel=1e-5) and losses[0] > 0


@pytest.mark.parametrize("compiled", [None, "mse"])
def test_the_values_under_a_mask_change_no_step_of_training(compiled):
    model, results = smallest(loss="rmse_ssim"), []
    model.compile(keras.optimizers.SGD(1.0), loss=compiled, metrics=["mae"])
    first = model.get_weights()
    for clips in (HOLED, np.ma.array(CLIPS, mask=MASK), np.ma.array(CLIPS + 1e4 * MASK, mask=MASK)):
        model.set_weights(first)
        model.reset_metrics()
        scores = model.train_on_batch(clips)
        results.append(np.append(weights(model), scores))
    assert (
        np.isfinite(results).all() and (results[0] == results[1]).all() and (results[0] == results[2]).all()
    )
    assert not np.allclose(model.get_weights()[0], first[0])
