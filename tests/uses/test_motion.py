from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from keras import ops
from scipy import ndimage

import precnet_keras as pk
from precnet_keras.layers import flow


def errors(model, frames):
    """The MSE of the prediction of each frame after the first."""
    stream = pk.Stream(model)
    return np.array([np.mean((stream.observe(a) - b / 255) ** 2) for a, b in pairwise(frames)])


def test_warp_matches_scipy():
    rng = np.random.default_rng(0)
    image, field = rng.random((2, 7, 9, 1), "f"), rng.normal(0, 3, (2, 7, 9, 2)).astype("f")
    where = np.mgrid[:7, :9] + np.moveaxis(field[1], -1, 0)
    want = ndimage.map_coordinates(image[1, ..., 0], where, order=1, mode="nearest")
    got = flow.warp(ops.convert_to_tensor(image), ops.convert_to_tensor(field))
    np.testing.assert_allclose(ops.convert_to_numpy(got)[1, ..., 0], want, atol=1e-5)


def test_a_known_shift_is_measured(pan):
    grey = ops.convert_to_tensor(pan(4).mean(axis=-1, keepdims=True) / 255, "float32")
    measured = ops.convert_to_numpy(flow.estimate(grey[3:], grey[:1]))
    np.testing.assert_allclose(np.median(measured, axis=(0, 1, 2)), [3, 6], atol=0.05)


def test_the_packaged_weights_are_small():
    assert sum(path.stat().st_size for path in (Path(pk.__file__).parent / "weights").iterdir()) < 5e6


def test_a_still_picture_stays(motion, pan):
    stream, [frame] = pk.Stream(motion), pan(1)
    assert max(np.abs(stream.observe(frame) - frame / 255).mean() for _ in range(100)) < 1 / 255


def test_it_recovers_from_a_cut(motion, pan):
    second = pan(14, "coffee")
    after_cut, settled = errors(motion, np.concatenate([pan(10), second]))[10:], errors(motion, second)
    assert after_cut[4] < 1.2 * settled[4:].max()
    assert after_cut[4] < 0.3 * np.mean((second[4] / 255 - second[5] / 255) ** 2)


def test_it_foresees_a_bounce(motion, pan):
    [picture] = pan(1) / 255
    frames = np.stack([ndimage.shift(picture, (2 * np.sin(t), 0, 0), mode="nearest") for t in range(16)])
    frames = np.uint8(255 * frames.clip(0, 1))
    assert (
        errors(motion, frames)[8:].mean() < 0.5 * errors(pk.build_model("precnet_motion"), frames)[8:].mean()
    )


@pytest.mark.real_data
def test_it_beats_optical_flow_on_real_drives(motion, shared):
    report = pk.evaluate(motion, shared / "data/driving/test")
    assert report.model.mse <= 0.0070
    assert report.model.ssim > 0.788  # OpenCV's DIS flow, the stronger of the two classical baselines
