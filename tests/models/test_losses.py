import keras
import numpy as np
import pytest
from scipy import ndimage

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from tests.support.models import noise, smallest

CLIPS = np.float32(noise(2, 3, 10, 7, 3) / 255)


def rmse_and_a_fifth_of_the_lost_ssim(actual, predicted):
    """SSIM in the textbook's form, over 6x6 windows at every other pixel, cut off at the edges."""

    def mean(x):
        x = (
            np.pad(x, [(0, 0), (0, 0), (0, 0), (0, 1), (0, 0)], "edge")
            .reshape(2, -1, 5, 2, 4, 2, 3)
            .mean((3, 5))
        )
        total, count = (
            ndimage.uniform_filter(each, (1, 1, 3, 3, 1), mode="constant") for each in (x, 0 * x + 1)
        )
        return total / count

    x, y = np.float64(actual), np.float64(predicted)
    mx, my = mean(x), mean(y)
    vx, vy, cov = mean(x * x) - mx**2, mean(y * y) - my**2, mean(x * y) - mx * my
    ssim = (2 * mx * my + 1e-4) * (2 * cov + 9e-4) / ((mx**2 + my**2 + 1e-4) * (vx + vy + 9e-4))
    return np.sqrt(np.mean((x - y) ** 2, axis=(2, 3, 4))).mean() + (1 - ssim.mean()) / 5


def quartic(actual, predicted):
    return (actual - predicted) ** 4


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        ("l1", lambda a, b: np.abs(a - b).mean() / 2),
        ("l2", lambda a, b: np.square(a - b).mean()),
        ("rmse", lambda a, b: np.sqrt(np.square(a - b).mean(axis=(2, 3, 4))).mean()),
        ("rmse_ssim", rmse_and_a_fifth_of_the_lost_ssim),
        (quartic, lambda a, b: np.mean((a - b) ** 4)),
        (keras.losses.Huber(1.0), lambda a, b: np.square(a - b).mean() / 2),
    ],
)
def test_each_pixel_loss_is_its_formula_on_every_frame_but_the_first(loss, formula):
    model = smallest(loss=loss)
    predicted = np.array(model(CLIPS))
    assert float(model.losses[0]) == pytest.approx(formula(CLIPS[:, 1:], predicted[:, 1:]), rel=1e-4)


def test_the_papers_presets_keep_the_papers_loss():
    for name in (each for each in pk.PRESETS if each.startswith("pre") and "predrnn" not in each):
        model = pk.build_model(name, widths=(2,) * (4 if name == "preludenet_motion" else 2))
        assert model.pixel_loss == ("rmse_ssim" if name == "precnet_motion" else "l1")


def test_a_named_loss_is_saved(tmp_path):
    smallest(loss="l2").save(tmp_path / "m.keras")
    assert pk.load_model(tmp_path / "m.keras").pixel_loss == "l2"


def test_a_model_with_a_function_predicts_without_it_and_trains_only_with_it(tmp_path):
    model = smallest(loss=quartic)
    model.save(tmp_path / "m.keras")
    loaded = pk.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded(CLIPS), model(CLIPS))
    loaded.compile("sgd", run_eagerly=True)
    with pytest.raises(InputError, match="quartic"):
        loaded.train_on_batch(CLIPS)
    with keras.saving.custom_object_scope({"quartic": quartic}):
        assert pk.load_model(tmp_path / "m.keras").pixel_loss is quartic


def test_an_unknown_loss_lists_the_choices():
    with pytest.raises(InputError, match="l1, l2, rmse, rmse_ssim"):
        smallest(loss="mse")
