"""The parts of `preludenet_motion`, against SciPy and the simulator's truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from precnet_keras.layers.parallax import adjustment, ground
from precnet_keras.layers.parallax.camera import Camera, composed, earlier, inverted, parts, products, sample
from precnet_keras.layers.parallax.filters import blurred, local_contrast
from precnet_keras.layers.parallax.photometric import reprojection_error
from tests.support.depth import street

MOTION = np.float32([0.1, -0.03, 1.0, 0.004, -0.05, 0.002]).reshape(1, 1, 1, 6)


def camera(height, width, fov=81):
    focal = width / 2 / np.tan(np.radians(fov) / 2)
    return Camera(*(np.full((1, 1, 1, 1), value, "float32") for value in (focal, height, width)))


def matrix(motion):
    move = np.eye(4)
    move[:3, :3], move[:3, 3] = Rotation.from_rotvec(motion.ravel()[3:]).as_matrix(), motion.ravel()[:3]
    return move


def motion_between(before, now):
    move = np.linalg.solve(before, now)
    return np.float32([*move[:3, 3], *Rotation.from_matrix(move[:3, :3]).as_rotvec()]).reshape(1, 1, 1, 6)


@given(st.lists(st.floats(-0.15, 0.15, width=64), min_size=6, max_size=6))
def test_a_motion_moves_a_point_as_scipy_does_and_its_inverse_moves_it_back(numbers):
    motion, point = np.float32(numbers), np.float32([1, -2, 5])
    moved = np.concatenate(earlier(parts(point), 1.0, motion))
    np.testing.assert_allclose(moved, Rotation.from_rotvec(numbers[3:]).apply(point) + numbers[:3], atol=2e-4)
    np.testing.assert_allclose(np.concatenate(earlier(parts(moved), 1.0, inverted(motion))), point, atol=4e-4)


def test_blurring_and_sampling_agree_with_scipy():
    rng = np.random.default_rng(0)
    pictures, places = rng.random((2, 24, 30, 1), "float32"), 34 * rng.random((2, 2, 5, 6, 1), "float32") - 2
    expected = gaussian_filter(pictures, (0, 1.5, 1.5, 0))
    np.testing.assert_allclose(blurred(pictures, 1.5)[:, 6:-6, 6:-6], expected[:, 6:-6, 6:-6], atol=2e-4)
    expected = map_coordinates(pictures[1, ..., 0], places[:, 1], order=1, mode="nearest")
    np.testing.assert_allclose(sample(pictures, *places)[1], expected, atol=2e-3)


def test_two_motions_compose_as_their_matrices_do():
    second = np.float32([0.2, 0.01, 0.6, -0.01, 0.03, 0.02]).reshape(1, 1, 1, 6)
    both = motion_between(np.eye(4), matrix(MOTION) @ matrix(second))
    np.testing.assert_allclose(composed(second, MOTION), both, atol=1e-4)


@pytest.mark.parametrize("path", ["", "accelerator"])
def test_products_agree_with_numpy(path, monkeypatch):
    monkeypatch.setenv("PRECNET_PATH", path)
    a, b = np.random.default_rng(0).normal(size=(2, 3, 40, 5)).astype("float32")
    found = products(*map(ops.convert_to_tensor, (a, b[..., :4])))
    np.testing.assert_allclose(found, np.einsum("npi,npj->nij", a, b[..., :4]), atol=1e-4)


@pytest.mark.parametrize("step", [(0, 0, 0.6), (0, 0, -0.6), (0.4, 0, 0), (0.1, -0.4, 0.1)])
def test_motion_lens_and_depth_are_recovered_from_tracks_in_which_a_car_moves(step):
    rng, focal, count = np.random.default_rng(0), 240, 400
    now, depth = rng.uniform(-1, 1, (count, 2)) * (80, 150), 1 / rng.uniform(0.03, 0.25, count)
    points = np.c_[now[:, ::-1] / focal, np.ones(count)] * depth[:, None]
    motions = np.float32([[*step, 0.01, -0.04, 0.005]]) * np.float32([[1], [2], [3]])
    seen = [Rotation.from_rotvec(each[3:]).apply(points) + each[:3] for each in motions]
    then = np.array([focal * x[:, 1::-1] / x[:, 2:] for x in seen]) + rng.normal(0, 0.05, (3, count, 2))
    then[:, :40] += np.reshape([1, 2, 3], (3, 1, 1)) * (3.0, -4.0)
    given = now[None, None], then[None], np.tile([4, 0, 4], (1, 3, count, 1))
    tracks = adjustment.Tracks(*(ops.array(x, "float32") for x in given))
    guesses = np.zeros((1, 3, 1, 6)), np.full((1, 1, 1, 1), np.log(200)), np.full((1, 1, count, 1), 0.14)
    found = adjustment.Solution(*(ops.array(x, "float32") for x in guesses))
    one = ops.ones((1, 1, 1, 1))
    for sideways in (0.0, -1.0, 0.0, np.nan):  # as it goes on from frame to frame; the last rival diverges
        found, _, _ = adjustment.adjust(tracks, found, 10 * one, sideways, 0 * one)
    lost = tracks._replace(then=np.nan * tracks.then)
    found, _, _ = adjustment.adjust(lost, found, found.log_focal, 0.0, 0 * one)
    moved, log_focal, inverse = (ops.convert_to_numpy(x).squeeze() for x in found)
    scale = np.median(inverse * depth)
    assert np.exp(log_focal) == pytest.approx(focal, rel=0.03)
    np.testing.assert_allclose(moved[:, 3:], motions[:, 3:], atol=4e-3)
    np.testing.assert_allclose(scale * moved[:, :3], motions[:, :3], atol=0.06)
    assert np.median(np.abs(inverse * depth / scale - 1)[40:]) < 0.03


@pytest.mark.parametrize(("height", "tilt"), [(1.65, 0.0), (0.5, 0.3), (12.0, 0.6)])
def test_the_ground_is_found_under_things_that_stand_on_it(height, tilt):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-0.4, 0.4, (2, 1, 1, 800, 1))
    plane = np.array([0, np.cos(tilt), np.sin(tilt)]) / height
    inverse = np.maximum(y * plane[1] + plane[2], 0.02 / height) * rng.normal(1, 0.01, x.shape)
    inverse *= np.where(rng.random(x.shape) < 0.6, rng.uniform(1.1, 3, x.shape), 1)
    x, y, inverse, one = (ops.array(each, "float32") for each in (x, y, inverse, np.ones((1, 1, 1, 1))))
    found, _ = ground.find_ground((x, y, 1.0), inverse, 1 + 0 * x, (tilt - 0.1) * one, 0.25 * one)
    np.testing.assert_allclose(height * ops.convert_to_numpy(found).ravel(), height * plane, atol=0.02)


def test_patches_of_ground_are_measured_from_a_plane_that_is_far_off_and_a_bonnet_is_not():
    rng, lens = np.random.default_rng(0), camera(128, 208)
    y, x = (np.indices((128, 208)) - np.reshape([63.5, 103.5], (2, 1, 1))) / lens.focal.item()
    asphalt, ahead = gaussian_filter(rng.normal(size=(600, 600)), 2, mode="wrap"), 1.5 / np.maximum(y, 1e-3)
    views = [
        map_coordinates(asphalt, [8 * (ahead + at), 20 * x * ahead], mode="grid-wrap") for at in (0, 0.4)
    ]
    views = np.where((y > 0.35) & (x < 0), rng.normal(0, 0.1, y.shape), views)
    before, now = (local_contrast(ops.array(each[None, ..., None], "float32")) for each in views)
    motion, plane = (ops.array([[[each]]], "float32") for each in ([0, 0, 0.4, 0, 0, 0], [0, 1 / 4, 0]))
    found = ground.match_ground(
        Camera(*map(ops.array, lens)), now, before, motion, plane, ops.zeros((1, 32, 52, 1))
    )
    x, y, inverse, clear = ops.convert_to_numpy(found)[0, 0].T
    assert (clear > 0.3).sum() >= 20 and clear[(y > 0.39) & (x < -0.1)].max() < 0.01
    assert np.median(np.abs(1.5 * inverse / y - 1)[clear > 0.3]) < 0.035  # half the way to the next ratio


def test_the_photometric_error_is_least_at_the_true_depth_and_needs_only_one_good_view():
    frames, metres, poses = street(0, speed=(8, 12))
    grey = np.float32(frames.mean(axis=-1)[:, None, ..., None] / 255)
    truth = -np.log(np.minimum(metres[1], 200)).reshape(1, 48, 2, 208, 2, 1).mean(axis=(2, 4))
    before, after = ((grey[t], motion_between(poses[t], poses[1])) for t in (0, 2))

    def error(factor, *views):
        return ops.convert_to_numpy(
            reprojection_error(camera(96, 416), grey[1], truth + np.float32(np.log(factor)), views)
        )

    best = error(1, before, after)
    assert best.mean() < 0.7 * min(error(factor, before, after).mean() for factor in (0.7, 1.4))
    assert np.array_equal(best, np.minimum(error(1, before), error(1, after)))
    still = grey[1], before[1]  # what moves with the camera costs nothing, at any depth
    assert error(0.5, still).max() == error(2, still).max() == 0


@pytest.mark.parametrize(
    ("changes", "cause"), [({"fov": 170}, "10 to 150"), ({"camera_height": 0}, "above 0")]
)
def test_an_impossible_camera_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        pk.build_model("preludenet_motion", **changes)
