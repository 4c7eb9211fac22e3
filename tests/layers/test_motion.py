"""Warping and flow, and `PreCNetMotion`, which the files of earlier releases hold."""

import numpy as np
import pytest
from keras import ops
from scipy import ndimage

import precnet_keras as pk
from precnet_keras.layers.frozen.precnet_motion import MotionConstants
from precnet_keras.layers.motion import optical_flow
from tests.support.footage import SAMPLES


def warped(image, field):
    return ops.convert_to_numpy(optical_flow.warp(*map(ops.convert_to_tensor, (image, field))))


@pytest.mark.parametrize("size", [(7, 9), (2, 2), (1, 5), (5, 1), (1, 1)])
def test_warp_matches_scipy(size):
    rng = np.random.default_rng(0)
    images, fields = rng.random((2, *size, 1), "f"), rng.normal(0, 3, (2, *size, 2)).astype("f")
    for image, field, got in zip(images, fields, warped(images, fields), strict=True):
        where = np.indices(size) + np.moveaxis(field, -1, 0)
        want = ndimage.map_coordinates(image[..., 0], where, order=1, mode="nearest")
        np.testing.assert_allclose(got[..., 0], want, atol=1e-5)


def test_warp_copies_exactly_without_flow_and_keeps_the_clips_of_a_batch_apart():
    images = np.random.default_rng(0).random((3, 7, 9, 3), "f") ** 8
    images[::2] = np.nan
    np.testing.assert_array_equal(warped(images, np.zeros((3, 7, 9, 2), "f"))[1], images[1])


def test_a_known_shift_is_measured(pan):
    grey = ops.convert_to_tensor(pan(4).mean(axis=-1, keepdims=True) / 255, "float32")
    measured = ops.convert_to_numpy(optical_flow.estimate(grey[3:], grey[:1], (1, 2, 3, 3), 0.1, 0.005))
    np.testing.assert_allclose(np.median(measured, axis=(0, 1, 2)), [3, 6], atol=0.05)


def test_its_constants_are_saved_with_it_and_decide_its_output(pan):
    motion = pk.load_model(SAMPLES / "models/precnet_motion_v1.keras")
    saved = motion.get_config()["network"]["config"]["constants"]
    assert saved.keys() == set(MotionConstants._fields)
    clips = pan(3)[None, :, :24, :32]
    stiff = pk.PredictiveModel(motion.network.copy(constants={"flow_stiffness": 5.0}))
    again = pk.PredictiveModel.from_config(stiff.get_config())
    again.set_weights(motion.get_weights())
    np.testing.assert_array_equal(again(clips), stiff(clips))
    assert np.abs(stiff(clips) - motion(clips)).max() > 0.01
