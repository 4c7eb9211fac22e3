"""A model for any size gives one answer, however it is called."""

import numpy as np
import pytest
import skimage

import precnet_keras as pk
from precnet_keras.data_utils import FrameFormat
from precnet_keras.inference.unit_stream import NetworkStream
from tests.support.exports import onnx_stream


def pan(length, height, width, speed):
    picture = np.pad(skimage.data.astronaut(), [(0, 64), (0, 640), (0, 0)], "symmetric")
    return np.stack([picture[2 * t :, speed * t :][:height, :width] for t in range(length)])[None]


def test_units_of_the_frames_level_have_its_size_and_the_flow_is_in_its_pixels(motion):
    model, clip = motion.variant(frame_format=FrameFormat(32, 32)), pan(4, 100, 125, 9)
    stream = NetworkStream(model, ["Ahat0", "Ebu0", "flow", "Rtd1"], steps=4)
    units = stream.record(clip)
    assert units["Rtd1"].shape[2:4] == (9, 11) == model.network.compute_output_spec(clip, "Rtd1").shape[2:4]
    np.testing.assert_allclose(np.median(units["flow"][0, -1], axis=(0, 1)), [2, 9], atol=0.3)
    over, under = np.split(units["Ebu0"], 2, axis=-1)
    np.testing.assert_allclose(over - under, units["Ahat0"] - clip / 255, atol=1e-6)
    assert motion.network.trained_side == 128
    assert pk.feature_model(model, "Rtd1").get_config()["network"]["config"]["trained_side"] == 32


@pytest.mark.slow
@pytest.mark.thorough
def test_a_second_size_which_tensorflow_traces_as_unknown_gives_the_same(motion):
    model = motion.variant(frame_format=FrameFormat(16, 16))
    for size in ((16, 16), (50, 37), (20, 24)):
        clip = pan(4, *size, 2)
        want = NetworkStream(model, ["Ahat0"], steps=4).record(clip)["Ahat0"]
        np.testing.assert_allclose(model.predict(clip, verbose=0), want, atol=1e-3)


@pytest.mark.slow
@pytest.mark.thorough
def test_predict_streams_and_onnx_agree_on_a_large_fast_pan(motion, tmp_path):
    clip, seen = pan(11, 512, 640, 40), 6
    whole = motion.variant(extrap_start_time=seen).predict(clip, verbose=0)[0, seen:]
    assert (
        np.square(whole[0] - clip[0, seen] / 255)[:, :-40].mean()
        < 0.1 * np.square(np.diff(clip / 255, axis=1)).mean()
    )
    stream = pk.Stream(motion)
    for frame in clip[0, :seen]:
        stream.observe(frame)
    np.testing.assert_allclose(stream.forecast(5), whole, atol=1e-3)

    pytest.importorskip("tf2onnx")
    pk.export(motion, tmp_path / "step.onnx", (512, 640), steps=5)
    *_, last = onnx_stream(tmp_path / "step.onnx", clip[0, :seen] / np.float32(255))
    np.testing.assert_allclose(last["forecast"][0], whole, atol=1e-3)
    np.testing.assert_array_equal(last["forecast_uncertainty"][:, 0], last["uncertainty"])
    doubt = last["forecast_uncertainty"].mean(axis=(0, 2, 3, 4))
    assert last["uncertainty"].shape == (1, 512, 640, 1) and doubt[4] > doubt[0]
