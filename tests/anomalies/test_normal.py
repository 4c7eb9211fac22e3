import dataclasses
import json

import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import precnet_keras as pk
from precnet_keras.data_utils import InputError, read_footage
from precnet_keras.data_utils.prepare import prepare
from precnet_keras.data_utils.transforms import resize
from tests.support.footage import write_video
from tests.support.traffic import LOWER, SIZE, UPPER, drive, empty, traffic

SMALL = np.s_[:, ::4, ::4]


@pytest.fixture(scope="module")
def normal(motion):
    return pk.Normal.learn(traffic(510), motion)


@pytest.fixture(scope="module")
def small(model):
    """What a network that measures no flow makes of the same camera."""
    return pk.Normal.learn(traffic(60)[SMALL], model)


def scores(monitor, frames):
    monitor.reset()
    return np.array([monitor.observe(frame).score for frame in frames])


@pytest.mark.slow
@pytest.mark.parametrize(
    "odd",
    [{"speed": -2}, {"speed": 0.5}, {"speed": 2, "shape": (22, 5)}],
    ids=["wrong way", "too slow", "unknown shape"],
)
def test_what_moves_smoothly_but_was_never_seen_is_one_event_in_its_place(motion, normal, odd, out):
    frames = traffic(70, 1, lanes=[(LOWER, -2)])
    shown = drive(frames, 30, UPPER, **odd)
    [event] = pk.surprise(frames, out, motion, normal=normal)
    assert shown[0] <= event.frame < event.last_frame <= shown[-1] + 3
    assert event.top < (UPPER + 10) / SIZE[0] and UPPER / SIZE[0] < event.bottom < LOWER / SIZE[0] + 0.1


@pytest.mark.slow
def test_more_of_the_same_is_no_event_even_in_another_light(motion, normal):
    monitor, frames = pk.Monitor(motion, normal), traffic(60, 2)
    assert 0 < scores(monitor, frames).max() < monitor.threshold
    assert scores(monitor, 0.85 * frames / 255).max() < monitor.threshold


def relit(frames, light):
    """Frames whose light changes from number 12 on. `light` takes their values, places and times."""
    count, height, width, _ = frames.shape
    time, y, x, _ = np.ogrid[-12 : count - 12, :height, :width, :1]
    changed = light(frames / 255, x / width, y / height, time)
    return np.where(time < 0, frames, np.rint(255 * changed.clip(0, 1))).astype(np.uint8)


def dimmed(values, *_):
    return 0.7 * values


def warmer(values, *_):
    return values * (1.05, 0.9, 0.7)


def hazy(values, *_):
    return values**0.75


def cloud(values, x, y, time):
    return values * (1 - 0.4 * np.exp(-((x + 0.4 - time / 15) ** 2 + (y - 0.4) ** 2) / (2 * 0.2**2)))


@pytest.mark.slow
@pytest.mark.parametrize("light", [dimmed, warmer, cloud])
def test_a_change_of_light_is_no_event_and_hides_none(motion, normal, light):
    """A box goes the wrong way from frame 30 on, when the cloud's shadow is still in view."""
    monitor, frames = pk.Monitor(motion, normal), traffic(42, 1, lanes=[(LOWER, -2)])
    drive(frames, 30, UPPER, -2)
    found = scores(monitor, relit(frames, light)) >= monitor.threshold
    assert not found[:30].any() and found[39:].all()


@pytest.mark.slow
@pytest.mark.real_data
def test_light_on_a_real_walkway_is_no_event_but_a_lost_view_is(motion, shared):
    monitor = pk.Monitor(motion, shared / "data/walkway/normal/02.mp4", size=SIZE)
    [clip] = read_footage(shared / "data/walkway/normal/01.mp4", size=(240, 360))[1]
    frames = np.stack([frame.pixels for frame in clip.frames])
    for light, count in ((dimmed, 17), (hazy, 17), (cloud, 28)):
        assert scores(monitor, relit(frames[:count], light)).max() < monitor.threshold
    assert scores(monitor, np.rot90(frames[:12], axes=(1, 2)))[10:].min() >= monitor.threshold


LOST = {
    "black": lambda frames: 0 * frames,
    "white": lambda frames: 0 * frames + 255,
    "covered": lambda frames: np.random.default_rng(0).normal(60, 2, frames.shape),
    "out of focus": lambda frames: ndimage.gaussian_filter(frames, (0, 6, 6, 0)),
    "turned": lambda frames: np.rot90(frames, axes=(1, 2)),
    "shifted": lambda frames: np.roll(frames, 8, axis=2),
}


@pytest.fixture(scope="module")
def yard():
    """Boxes that pass before a photo, in square frames."""
    frames = np.tile(skimage.data.astronaut()[::8, ::8], (100, 1, 1, 1))
    boxes = traffic(100)[:, :, :64]
    return np.where(boxes > 140, boxes, frames)


@pytest.fixture(scope="module")
def yard_normal(model, yard):
    return pk.Normal.learn(yard[:60], model, size=(64, 64))


@pytest.mark.parametrize("name", LOST)
def test_a_lost_view_is_one_event_for_as_long_as_it_lasts(model, yard, yard_normal, name, out):
    frames = yard[60:].copy()
    frames[14:26] = LOST[name](frames[14:26])
    [event] = pk.surprise(frames, out, model, normal=yard_normal, threshold=50)
    assert (event.frame, event.last_frame) == (14, 25)
    assert (event.left, event.top, event.right, event.bottom) == (0, 0, 1, 1)


@settings(max_examples=8)
@given(st.tuples(*[st.floats(0.3, 0.9)] * 3), st.floats(-0.4, 0))
def test_no_colour_or_slope_of_the_light_changes_a_score(model, yard, yard_normal, colour, slope):
    monitor, frames = pk.Monitor(model, yard_normal), yard[60:72] / 255
    light = np.multiply.outer(1 + slope * np.linspace(0, 1, 64), colour)
    assert scores(monitor, light * frames) == pytest.approx(scores(monitor, frames), abs=0.15)


def test_a_view_that_normal_footage_loses_too_is_no_event(model, yard):
    frames = yard.copy()
    frames[10:20] = frames[40:50] = frames[80:90] = 0
    monitor = pk.Monitor(model, frames[:60])
    assert scores(monitor, frames[60:]).max() < 50


def test_a_monitor_reports_the_frame_and_its_prediction_in_their_own_light(model, yard, yard_normal):
    monitor, found = pk.Monitor(model, yard_normal), []
    for gain in (1, 0.5):
        scores(monitor, gain * yard[60:64] / 255)
        found.append(np.stack([monitor.frame, monitor.prediction]) / gain)
    assert np.abs(found[0] - found[1]).mean(axis=(1, 2, 3)).max() < 0.01


def test_a_rise_in_measurements_is_not_taken_for_light(model, yard):
    frames = yard[:, 2::3, 2::3][:, :20, :20] // 2
    monitor, stream = pk.Monitor(model, pk.Normal.learn(frames[:60], model, data_units="K")), pk.Stream(model)
    scores(monitor, 2 * frames[60:63])
    predicted = [stream.observe(frame) for frame in 2 * frames[60:62]]
    np.testing.assert_allclose(monitor.prediction, predicted[-1], atol=1e-4)


@pytest.mark.slow
def test_anything_at_all_is_an_event_where_nothing_ever_happens(motion):
    monitor, frames = pk.Monitor(motion, empty(60)), empty(30, 1)
    drive(frames, 20, UPPER, 2)
    found = scores(monitor, frames) >= monitor.threshold
    assert not found[:20].any() and found[26:].all()


def test_a_part_too_thin_for_the_model_to_see_is_found_in_the_larger_frame(model, tmp_path):
    """One box trails wires that are a pixel thick. The model sees frames of half the size."""
    plain = traffic(40, 1, lanes=[(LOWER, -2)])
    drive(plain, 5, UPPER, 2)
    wired = plain.copy()
    for row in (UPPER + 1, UPPER + 5, UPPER + 9):
        drive(wired, 12, row, 2, shape=(1, 12), level=130)
    pk.Normal.learn(traffic(110), model, size=(32, 40)).save(tmp_path / "sharp.npz")
    shrunk = pk.Normal.learn(np.stack([resize(each, (32, 40)) for each in traffic(110)]), model)
    sharp, blurred = pk.Monitor(model, tmp_path / "sharp.npz"), pk.Monitor(model, shrunk)
    assert scores(sharp, plain).max() < sharp.threshold < scores(sharp, wired)[22:].min()
    assert scores(blurred, wired).max() < 0.5 * scores(sharp, wired).max()


def test_a_prepared_set_teaches_what_its_frames_do(model, tmp_path):
    frames = traffic(60)
    np.save(tmp_path / "hall.npy", frames)
    prepare([tmp_path / "hall.npy"], tmp_path / "set")
    direct, stored = (pk.Normal.learn(each, model, size=(16, 20)) for each in (frames, tmp_path / "set"))
    assert stored.reading_size == direct.reading_size == (32, 40)
    assert stored.threshold() == pytest.approx(direct.threshold(), rel=0.1)


def test_the_threshold_gives_the_rate_asked_for(small):
    """Peaks that fall off exponentially, 600 an hour, pass a level `exp(-level / scale)` of the time."""
    rng = np.random.default_rng(0)
    for minutes, rate, scale in ((3, 10, 0.1), (60, 1, 0.05), (60, 30, 0.3), (60, 200, 1)):
        draws = [np.sort(rng.exponential(scale, 10 * minutes))[::-1] for _ in range(2000)]
        normals = (dataclasses.replace(small, peaks=each, frames=600 * minutes) for each in draws)
        rates = [600 * np.exp(-each.threshold(rate) / scale) for each in normals]
        assert np.mean(rates) == pytest.approx(rate, rel=0.15)


def test_a_saved_normal_gives_the_same_scores_and_threshold(model, small, tmp_path):
    small.save(tmp_path / "hall.NPZ")
    learned, loaded = (pk.Monitor(model, each, false_alarms=3) for each in (small, tmp_path / "hall.NPZ"))
    frames = traffic(16, 1)[SMALL]
    assert scores(learned, frames).any() and loaded.threshold == learned.threshold
    np.testing.assert_array_equal(scores(loaded, frames), scores(learned, frames))


def test_a_file_of_another_version_or_model_or_with_a_pickle_is_refused(model, motion, small, tmp_path):
    small.save(path := tmp_path / "normal.npz")
    with pytest.raises(InputError, match="another model"):
        pk.Monitor(motion, path)
    arrays = dict(np.load(path))
    later = json.dumps(json.loads(str(arrays["precnet_normal"])) | {"version": 99})
    for change, words in (({"precnet_normal": later}, "format 99"), ({"peaks": np.array([{}])}, "damaged")):
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=words):
            pk.Monitor(model, path)


def test_too_little_footage_and_footage_at_another_rate_are_refused(model, tmp_path, out):
    with pytest.raises(InputError, match="at least 50"):
        pk.Normal.learn(traffic(30)[SMALL], model)
    videos = [write_video(tmp_path / f"{rate}.mkv", traffic(60)[SMALL], rate) for rate in (10, 14)]
    with pytest.raises(InputError, match="14 fps, but the normal footage at 10 fps"):
        pk.surprise(videos[1], out, model, normal=videos[0])
    assert not out.exists()


def test_a_monitor_takes_frames_of_any_size_and_kind(model, small):
    monitor, frames = pk.Monitor(model, small), traffic(14, 1)
    for frame in frames:
        score, found = monitor.observe(frame)
    assert found.shape == SIZE and found.max() == score > 0
    assert scores(monitor, frames[..., 0])[-1] == pytest.approx(score)
    holed = frames / 255
    holed[:, :8, :8] = np.nan
    assert np.isfinite(scores(monitor, holed)).all()
