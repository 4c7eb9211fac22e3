"""What the packaged `precnet_motion` promises. The streams share one size, and so one compilation."""

from itertools import islice, pairwise

import numpy as np
import pytest
import skimage.data
from keras import ops
from PIL import Image
from scipy import ndimage, stats

import precnet_keras as pk
from precnet_keras.data_utils import FrameFormat, read_footage
from precnet_keras.inference.unit_stream import NetworkStream
from precnet_keras.layers.warping import full_size, maps
from precnet_keras.layers.warping.motion import camera_flow, fit_camera, measure_flow
from precnet_keras.layers.warping.peaks import shortfall
from tests.support.models import uncompiled

UPPER = ("Rtd1", "Rbu1", "Rtd2", "Rbu2", "Rtd3", "Rbu3")


def mse(a, b):
    return np.mean((a - b) ** 2)


def errors(model, frames):
    """The MSE of the prediction of each frame after the first."""
    stream = pk.Stream(model)
    return np.array([mse(stream.observe(a), b) for a, b in pairwise(frames)])


def forecast(model, frames, steps):
    return pk.forecast(model, frames[None], steps)[0]


def test_enlarging_is_bilinear():
    x = np.random.default_rng(0).random((1, 4, 6, 2), "f")
    for factor, got in [
        (2, maps.enlarge(x)),
        (3, full_size.enlarged(ops.array(x), 3, ops.zeros((1, 12, 18, 1)))),
    ]:
        want = ndimage.zoom(x, (1, factor, factor, 1), order=1, mode="nearest", grid_mode=True)
        np.testing.assert_allclose(got, want, atol=1e-6)


def test_a_known_shift_is_measured_although_the_light_changes(pan):
    grey = np.float32(pan(4).mean(axis=-1, keepdims=True) / 255)
    flow = measure_flow(ops.array(grey[3:] + 0.05), ops.array(grey[:1]), ops.zeros((1, 32, 40, 2)))
    np.testing.assert_allclose(np.median(flow, axis=(0, 1, 2)), [3, 6], atol=0.1)


def test_the_camera_is_told_from_a_thing_that_moves():
    camera = np.float32([[[[1, -2], [0.5, 0], [0.2, 0.7]]]])
    flow = np.array(camera_flow(ops.array(camera), ops.zeros((1, 16, 20, 1))))
    flow[:, 3:9, 4:11] = 6
    fitted = fit_camera(ops.array(flow), ops.ones((1, 16, 20, 1)), ops.zeros((1, 1, 3, 2)))
    np.testing.assert_allclose(fitted, camera, atol=0.03)


def test_a_still_picture_stays(motion, pan):
    stream, [frame] = pk.Stream(motion), pan(1) / 255
    assert max(np.abs(stream.observe(frame) - frame).max() for _ in range(100)) < 1e-6
    assert np.abs(stream.forecast(30) - frame).max() < 1e-6


def test_noise_is_averaged_and_not_taken_for_motion(motion, pan):
    frames = 0.1 + 0.8 * pan(1) / 255 + np.random.default_rng(0).normal(0, 0.01, (12, 64, 80, 1))
    assert errors(motion, frames)[5:].mean() < 0.9 * mse(frames[1:], frames[:-1])


def test_a_change_of_light_is_not_taken_for_motion(motion, pan):
    frames = pan(1) / 255 * np.linspace(0.6, 0.9, 12)[:, None, None, None]
    assert errors(motion, frames)[5:].mean() < mse(frames[1:], frames[:-1])


def test_it_recovers_from_a_cut(motion, pan):
    second = pan(14, "coffee") / 255
    after_cut, settled = errors(motion, np.concatenate([pan(10) / 255, second]))[10:], errors(motion, second)
    assert after_cut[4] < 1.2 * settled[4:].max()
    assert after_cut[4] < 0.3 * mse(second[4], second[5])


def test_it_foresees_a_bounce(motion, pan):
    [picture] = pan(1) / 255
    frames = np.stack(
        [ndimage.shift(picture, (2 * np.sin(t), 0, 0), order=1, mode="nearest") for t in range(16)]
    )
    steady = [
        ndimage.shift(picture, (4 * np.sin(t - 1) - 2 * np.sin(t - 2), 0, 0), mode="nearest")
        for t in range(9, 16)
    ]
    assert errors(motion, frames)[8:].mean() < 0.5 * mse(np.array(steady), frames[9:])


@pytest.mark.parametrize("pace", [1 / 2, 1 / 3, 4 / 5])
def test_repeated_frames_are_foreseen_and_take_no_time(motion, pan, pace):
    frames, numbers = pan(20) / 255, (pace * np.arange(24)).astype(int)
    ours, repeats = errors(motion, frames[numbers])[14:], (np.diff(numbers) == 0)[14:]
    assert ours[repeats].max() < 1e-12 and ours[~repeats].mean() < 1.5 * errors(motion, frames)[4:].mean()
    ahead = forecast(motion, frames[numbers[:16]], 6)
    assert list((ahead[1:] == ahead[:-1]).all(axis=(1, 2, 3))) == list(np.diff(numbers[16:22]) == 0)


def test_a_picture_that_stops_is_copied_and_is_followed_when_it_creeps_on(motion, pan):
    frames = pan(6) / 255
    creeping = np.stack([ndimage.shift(frames[-1], (0, 0.1 * t, 0), mode="nearest") for t in range(1, 9)])
    ours = errors(motion, np.concatenate([frames, frames[[-1] * 8], creeping]))
    assert ours[7:13].max() < 1e-12 and ours[-3:].mean() < 0.5 * mse(creeping[-1], creeping[-2])


@pytest.mark.slow
def test_members_are_sharp_and_differ_where_the_future_is_open(motion, pan):
    """The camera shakes at random, so only the picture itself can be foreseen."""
    [picture], rng = pan(1) / 255, np.random.default_rng(0)
    clips = np.stack([[np.roll(picture, x, (0, 1)) for x in rng.integers(-2, 3, (13, 2))] for _ in range(4)])
    one, futures = (pk.forecast(motion, clips[:, :10], 3, members=x)[..., 2, :, :, :] for x in (None, 12))
    actual = clips[:, 12]

    def edges(x):
        return np.mean(np.diff(x, axis=-2) ** 2) + np.mean(np.diff(x, axis=-3) ** 2)

    assert edges(one) < 0.5 * edges(actual) and 0.7 < edges(futures) / edges(actual) < 1.3
    crps = (
        np.abs(futures - actual[:, None]).mean() - np.abs(futures[:, None] - futures[:, :, None]).mean() / 2
    )
    assert crps < 0.85 * np.abs(one - actual).mean()
    still = pk.forecast(motion, np.stack([picture] * 4)[None], 2, members=2)
    assert np.abs(still - picture).max() < 1e-5


def test_a_steady_pan_is_forecast_sharply(motion, pan):
    frames = pan(15) / 255
    inner = np.s_[:-8, :-14]  # without what comes in at the edges
    assert mse(forecast(motion, frames[:10], 5)[4][inner], frames[14][inner]) < 0.1 * mse(
        frames[9], frames[14]
    )


def test_the_background_comes_out_from_behind_a_thing(motion, pan):
    [background], thing = pan(1) / 255, pan(1, "coffee")[0, 20:40, 30:46] / 255
    frames = np.stack([background] * 18)
    for t, frame in enumerate(frames):
        frame[22:42, 3 * t : 3 * t + 16] = thing
    uncovered = np.s_[24:40, 37:45]
    ours, copied = forecast(motion, frames[:13], 4)[3][uncovered], frames[12][uncovered]
    assert mse(ours, background[uncovered]) < 0.4 * mse(copied, background[uncovered])


def test_missing_frames_are_forecast_through_and_large_values_survive(motion, pan):
    frames = np.float32(pan(8) / 255)
    gaps = np.concatenate([frames[:6], np.full_like(frames[:2], np.nan)])
    np.testing.assert_allclose(forecast(motion, gaps, 1)[0], forecast(motion, frames[:6], 3)[2], atol=1e-5)
    instrument = motion.variant(frame_format=FrameFormat(scale=60.0))
    assert forecast(instrument, 3 * frames, 2).max() > 2.7


@pytest.mark.slow
def test_a_large_frame_keeps_its_own_detail(motion):
    """The network sees it shrunk to 64x80. Neither side is a multiple of the factor."""
    small = motion.variant(frame_format=FrameFormat(63, 80))
    frames = np.stack([skimage.data.astronaut()[2 * t :, 5 * t :][:190, :238] for t in range(10)]) / 255
    stream, inner = pk.Stream(small), np.s_[:-12, :-24]
    np.testing.assert_allclose([stream.observe(frames[0]) for _ in range(3)][2], frames[0], atol=1e-5)
    ours = forecast(small, frames[:8], 2)
    assert ours.shape == (2, 190, 238, 3)
    blurred = ndimage.uniform_filter(frames[8], (3, 3, 1))
    assert mse(ours[0][inner], frames[8][inner]) < mse(blurred[inner], frames[8][inner])
    assert mse(ours[1][inner], frames[9][inner]) < 0.1 * mse(frames[7], frames[9])
    holed = frames[:10].copy()
    holed[7, 50:90, 60:99] = holed[8] = np.nan
    assert mse(forecast(small, holed[:9], 1)[0][inner], frames[9][inner]) < 0.1 * mse(frames[7], frames[9])


@pytest.mark.slow
@pytest.mark.real_data
def test_it_beats_optical_flow_on_real_drives(motion, shared):
    everyday = ["precnet_small_everyday", "prednet_small_everyday"]  # here, so that the flow is computed once
    report = pk.evaluate([motion, *everyday], shared / "data/driving/test")
    assert max(each.mse for each in report.models) < 0.45 * report.copy_last.mse
    assert report.model.mse < 0.72 * report.flow.mse and report.model.ssim > report.flow.ssim + 0.05


@pytest.mark.slow
@pytest.mark.real_data
def test_the_upper_levels_matter_and_the_uncertainty_ranks_the_errors(motion, shared):
    _, [clip] = read_footage(shared / "data/driving/train/street")
    frames, results = [frame.pixels / 255 for frame in islice(clip.frames, 30)], []
    for value in (np.nan, 0.0):  # NaN leaves a unit free
        stream = NetworkStream(motion, ["Ahat0", "uncertainty"], dict.fromkeys(UPPER, value))
        steps = [(stream.step(frame), frame) for frame in frames][5:]
        results.append(
            np.array([[np.abs(x["Ahat0"] - frame), x["uncertainty"] + 0 * frame] for x, frame in steps])
        )
    whole, silenced = results
    assert np.mean(silenced[:, 0] ** 2) > 1.1 * np.mean(whole[:, 0] ** 2)
    error, expected = whole.reshape(-1, 2, 16, 8, 20, 8, 3).mean(axis=(3, 5, 6)).swapaxes(0, 1)
    assert stats.spearmanr(error.ravel(), expected.ravel())[0] > 0.5
    assert expected.mean() == pytest.approx(error.mean(), rel=0.3)


def showers(spread):
    """Seeded rain on a dry map, blurred."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((64, 80)), 3)
    return ndimage.gaussian_filter(np.maximum(noise / noise.max() - 0.2, 0), spread).astype("f")


def test_a_soft_forecast_is_raised_to_the_pixels_of_the_same_rank():
    sharp, soft = showers(0), np.roll(showers(4), 9, axis=1)
    ranked = np.sort(sharp, axis=None)[stats.rankdata(soft, "ordinal").astype(int) - 1].reshape(soft.shape)
    lift = np.asarray(shortfall(*(ops.array(x[None, ..., None]) for x in (soft, sharp))))[0, ..., 0]
    assert soft.max() < 0.6 * sharp.max()
    np.testing.assert_allclose(soft + lift, np.maximum(soft, ranked), atol=0.06)
    assert np.abs(soft + lift - np.maximum(soft, ranked)).mean() < 0.004


@pytest.mark.parametrize("field", [showers(0), np.zeros((4, 4), "f"), np.float32([[0, 0.5, 1, -3]])])
def test_a_map_that_has_its_peaks_is_not_raised(field):
    x = ops.array(field[None, ..., None])
    np.testing.assert_allclose(shortfall(x, x), 0, atol=1e-6)


def test_peaks_are_kept_in_the_prediction_but_not_in_the_loss(motion):
    """Each frame has other noise, so the network expects a soft picture."""
    clip = np.random.default_rng(0).random((1, 5, 16, 16, 1), "f").repeat(3, -1) ** 4
    nowcaster = motion.with_network(keep_peaks=True)
    units = NetworkStream(nowcaster, ["Ahat0", "expectation"], steps=5).record(clip)
    np.testing.assert_array_equal(
        units["expectation"], NetworkStream(motion, ["Ahat0"], steps=5).record(clip)["Ahat0"]
    )
    assert units["Ahat0"][0, 4].max() > units["expectation"][0, 4].max() + 0.05
    outputs = {"prediction": units["Ahat0"], "expectation": clip, "uncertainty": clip[..., :1] + 1}
    assert nowcaster.loss_layer.per_clip(ops.array(clip), outputs)[0] < 2e-3


@uncompiled()
def test_showers_that_are_too_small_for_the_network_keep_their_peaks(motion):
    """Single wet pixels come and go, in frames that it sees at half their size."""
    clip = np.float32(np.random.default_rng(0).random((1, 4, 32, 32, 1)) > 0.95).repeat(3, -1)
    nowcaster = motion.with_network(keep_peaks=True).variant(frame_format=FrameFormat(16, 16))
    assert np.mean(pk.forecast(nowcaster, clip, 2)[0, 1] > 0.8) > 0.02


@pytest.mark.slow
def test_no_length_of_forecast_or_of_outage_makes_it_overflow(motion, pan):
    """The flow and the jitter are made to grow at every step, as with trained weights they sometimes do."""
    model, clip = motion.with_network(), pan(8)[:, :32, :48]
    steering = model.network.cell.decoders[0].bias
    steering.assign(steering + 4 * np.eye(steering.shape[0], dtype="f")[0])
    lags = model.network.cell.sway.stages[-1].bias
    lags.assign(lags + 20)
    stream = pk.Stream(model)
    for frame in clip[:4]:
        stream.observe(frame)
    assert np.isfinite(stream.forecast(300)).all()
    for frame in [*np.full((300, *clip.shape[1:]), np.nan), *clip]:
        assert np.isfinite(stream.observe(frame)).all()


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.real_data
def test_a_long_forecast_of_a_drive_stays_finite(motion, shared):
    files = sorted(shared.glob("data/driving/test/*0009*/*.jpg"))[:20]
    clip = np.stack([np.array(Image.open(file)) for file in files])
    assert np.isfinite(pk.forecast(motion, clip[None], 150)).all()
