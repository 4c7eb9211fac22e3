import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from tests.support.footage import write_images
from tests.support.scoring import GREY, SIZE, noise, repeat_last

CLIPS = noise(12).reshape(2, 6, *SIZE, 3)


def blend(weights, dtype="float32", channels=3):
    """A Keras model whose predicted frames are these weighted sums of the three that it sees."""
    seen = keras.Input((3, *SIZE, channels), dtype=dtype)
    mix = keras.layers.EinsumDense("bthwc,ts->bshwc", (np.shape(weights)[1], *SIZE, channels))
    frames = mix(keras.layers.Rescaling(1 / 255 if dtype == "uint8" else 1)(seen))
    mix.set_weights([np.array(weights)])
    return keras.Model(seen, frames[:, 0] if np.shape(weights)[1] == 1 else frames)


@pytest.mark.parametrize("protocol", ["next-frame", "multi-frame"])
def test_a_function_that_repeats_the_last_frame_scores_exactly_the_copy_last_row(protocol):
    report = pk.evaluate(repeat_last, noise(25)[None], protocol)
    assert report.model.values == report.copy_last.values and report.model.name == "repeat_last"


def test_keras_models_are_fed_their_own_predictions_until_the_horizon(tmp_path):
    blend([[1], [0], [0]]).save(tmp_path / "a.keras")
    models = {
        "oldest": (tmp_path / "a.keras").rename(tmp_path / "oldest.KERAS"),
        "two": blend([[1, 0], [0, 1], [0, 0]]),
        "uint8": blend(np.eye(3), "uint8"),
    }
    report = pk.evaluate(models, CLIPS, "multi-frame", seen=3, horizon=3)
    expected = np.square(CLIPS[:, :3] / 255 - CLIPS[:, 3:] / 255).mean((0, 2, 3, 4))
    for scores in report.models:
        assert scores.mse == pytest.approx(expected, rel=1e-5)
    assert report.parameters == {"oldest": 3, "two": 6, "uint8": 9}
    assert [note.split()[0] for note in report.notes if "as many frames" in note] == ["uint8"]
    with pytest.raises(InputError, match=r"two takes inputs of shape \(None, 3, 13, 19, 3\).*--seen"):
        pk.evaluate({"two": models["two"]}, CLIPS, seen=4)


def test_a_grey_keras_model_gets_grey_frames():
    report = pk.evaluate(blend([[0], [0], [1]], channels=1), CLIPS, seen=3)
    assert report.format.channels == 1 and report.model.mse == pytest.approx(report.copy_last.mse)


def test_layers_on_top_of_our_network_are_scored_with_it(tmp_path):
    seen = keras.Input((3, *SIZE, 3))
    network = pk.layers.PredNet((3, 2), (3, 2), (3,), (3, 3), (3, 3), output_mode="prediction")
    black = keras.layers.Dense(3, kernel_initializer="zeros")
    keras.Model(seen, black(network(seen))).save(tmp_path / "top.keras")
    report = pk.evaluate(tmp_path / "top.keras", CLIPS, seen=3)
    assert report.model.mse == pytest.approx(np.square(CLIPS[:, 3] / 255).mean(), rel=1e-5)


def test_no_code_is_run_from_a_keras_file(tmp_path):
    keras.Sequential([keras.Input((3, *SIZE, 3)), keras.layers.Lambda(lambda x: x[:, -1])]).save(
        tmp_path / "a.keras"
    )
    with pytest.raises(InputError, match=r"a\.keras is not a readable.*Lambda"):
        pk.evaluate(tmp_path / "a.keras", CLIPS, seen=3)


def test_a_predictor_can_neither_spoil_the_clips_nor_see_their_future():
    buffer = np.zeros((1, 1, *SIZE, 3), "float32")

    def vandal(seen, steps):
        assert seen.base is None and seen.dtype == "float32"
        buffer[:] = seen[:, -1:]
        seen[:] = 0
        return buffer

    report = pk.evaluate({"Copy last frame": vandal, "next": repeat_last}, CLIPS, seen=5)
    expected = np.square(CLIPS[:, 5] / 255 - CLIPS[:, 4] / 255).mean()
    assert [each.mse for each in (*report.models, report.copy_last)] == pytest.approx([expected] * 3)
    assert report.model.name != report.copy_last.name


def test_uint8_and_a_slight_overshoot_are_taken_as_frames():
    white = {"uint8": lambda x, n: np.full(x.shape, 255, "uint8"), "over": lambda x, n: np.full(x.shape, 1.1)}
    report = pk.evaluate(white, CLIPS[:, :2], seen=1)
    assert [each.mse for each in report.models] == pytest.approx(
        [np.square(1 - CLIPS[:, 1] / 255).mean()] * 2
    )


def test_values_out_of_range_are_clipped_and_their_share_is_reported():
    def glaring(seen, steps):
        seen[:, -1, 0] = 1.29
        seen[:, -1, 1] = -3
        return seen[:, -1:]

    report, want = pk.evaluate([glaring, repeat_last], CLIPS, seen=5), CLIPS[:, 4] / 255
    want[:, 0], want[:, 1] = 1, 0
    assert report.model.mse == pytest.approx(np.square(want - CLIPS[:, 5] / 255).mean())
    assert [each["clipped"] for each in report.to_dict()["models"]] == [pytest.approx(2 / 13), 0]
    assert [note for note in report.notes if "clipped" in note] == [
        "glaring: 15.4% of its values lay outside [0, 1], and were clipped."
    ]


@pytest.mark.parametrize("kind", ["array", "pictures"])
def test_grey_data_is_scored_as_grey_beside_models_of_either_kind(model, tmp_path, kind):
    grey = CLIPS[0, :4, ..., :1]
    data = grey[None] if kind == "array" else write_images(tmp_path / "grey", grey[..., 0])
    last = [[0], [0], [1]]
    report = pk.evaluate([model, GREY, blend(last), blend(last, channels=1), repeat_last], data, seen=3)
    want = keras.ops.convert_to_numpy(model(grey.repeat(3, -1)[None]))[0, 3].mean(-1, keepdims=True)
    assert report.format.channels == 1
    assert report.model.mse == pytest.approx(np.square(want - grey[3] / 255).mean(), rel=1e-4)
    assert [each.mse for each in report.models[2:]] == pytest.approx([report.copy_last.mse] * 3)


def test_colour_data_is_grey_for_all_if_one_model_takes_only_grey(model):
    assert pk.evaluate([model, GREY], CLIPS, seen=3).format.channels == 1


def test_a_blank_grey_picture_does_not_make_the_colour_ones_after_it_grey(model, tmp_path):
    write_images(tmp_path, [np.zeros(SIZE, "uint8"), *CLIPS[0]])
    assert pk.evaluate(model, tmp_path, seen=3).format.channels == 3


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, n: x, r"here \(1, 2, 13, 19, 3\), but gave \(1, 3, 13, 19, 3\)"),
        (lambda x, n: x[:, -1], "but gave .1, 13, 19, 3."),
        (lambda x, n: x[:, :n, ..., :1], "must return frames as"),
        (lambda x, n: None, "gave a NoneType"),
        (lambda x, n: (x[:, :n], 0.1), "gave a tuple"),
        (lambda x, n: x[:, :n] * np.nan, "predicts NaN"),
        (lambda x, n: x[:, :n] * 255, r"in \[0, 1\], but gave 0 to 255"),
        (lambda x, n: x[:, :n].astype(int), "or uint8, but gave int"),
    ],
)
def test_what_is_no_forecast_is_refused_by_name(function, cause):
    with pytest.raises(InputError, match=f"mine .*{cause}"):
        pk.evaluate({"mine": function}, CLIPS, "multi-frame", seen=3, horizon=2)
