from dataclasses import replace

import numpy as np
import pytest

from precnet_keras.data_utils import (
    FrameFormat,
    FrameSet,
    InputError,
    SequenceGenerator,
    open_data,
    read_footage,
    write_set,
)
from precnet_keras.data_utils.loading import open_footage, too_few_frames
from tests.support.footage import clip, noise, numbered, write_video

MODEL = FrameFormat(8, 12, 1)
UNIT = noise(4, 8, 12, 1) / 255


def test_which_set_a_folder_means(tmp_path):
    write_set(tmp_path, "a", [clip("a", numbered(1))])
    with open_data(tmp_path) as frames:
        assert len(frames) == 1
    write_set(tmp_path, "test", [clip("a", numbered(2))])
    with open_data(tmp_path, prefer=("val", "test")) as frames:
        assert len(frames) == 2
    with pytest.raises(InputError, match=r"X_a\.hkl, .*X_test\.hkl"), open_data(tmp_path):
        pass
    write_set(tmp_path, "train", [clip("a", numbered(3))])
    with open_data(tmp_path) as frames:
        [streamed] = read_footage(tmp_path)[1]
        assert len(frames) == len(list(streamed.frames)) == 3
    assert open_footage(tmp_path).counts == [2]


def test_raw_footage_takes_the_models_format_and_leaves_nothing(tmp_path):
    video, like = write_video(tmp_path / "a.mkv", numbered(13), 30), replace(MODEL, fps=5.0)
    with open_data(video, like=like) as frames:
        assert frames.format == like
        assert (frames.read(0, 3)[:, 0, 0, 0] * 255).round().tolist() == [0, 6, 12]
    assert not frames.path.parent.exists()
    with open_data(video, like=like, size=(4, 4), fps=30) as frames:
        assert frames.read(0, len(frames)).shape == (13, 4, 4, 1)


def test_a_stored_set_keeps_its_size_but_takes_the_channels(tmp_path):
    path = write_set(tmp_path, "a", [clip("a", noise(2, 5, 6, 1), 25)])
    with open_data(path, like=FrameFormat(fps=10)) as frames:
        assert frames.format == FrameFormat(5, 6, 3, 25)
        np.testing.assert_allclose(frames.read(0, 2), noise(2, 5, 6, 1).repeat(3, -1) / 255, rtol=1e-6)
    with pytest.raises(InputError, match="2 are needed"), open_data(path, like=FrameFormat(channels=2)):
        pass


@pytest.fixture(params=["raw", "stored", "raw streamed", "stored streamed"])
def seen(request, tmp_path):
    """What a model with these units sees of some values, and what the user is told, by each route."""

    def run(values, scale, offset):
        path, lines, like = tmp_path / "dim.npy", [], replace(MODEL, scale=scale, offset=offset)
        np.save(path, values)
        if "stored" in request.param:
            path = write_set(tmp_path, "dim", [clip("a", values)])
        if "streamed" in request.param:
            kept, [only] = read_footage(path, like=like, report=lines.append)
            return np.stack([kept.to_network(frame.pixels) for frame in only.frames]), " ".join(lines)
        with open_data(path, like=like, report=lines.append) as frames:
            return frames.read(0, len(frames)), " ".join(lines)

    return run


@pytest.mark.parametrize(
    ("values", "scale", "offset", "expected", "told"),
    [
        (noise(4, 8, 12, 1, dtype="u2"), 65535, 0, UNIT * 255 / 65535, ""),
        (UNIT - 5, 20, -10, (UNIT + 5) / 20, ""),
        (UNIT * 255, 255, 0, UNIT, ""),
        (noise(4, 8, 12, 1), 1, 0, UNIT, ""),
        (noise(4, 8, 12, 1), 4095, 0, UNIT, "8-bit"),
        (UNIT, 255, 0, UNIT, "0 to 1 stands for"),
        (noise(4, 8, 12, 1, dtype="u2") * 257, 255, 0, UNIT, "0 to 65535 stands for"),
        (UNIT * 110, 100, 0, UNIT * 1.1, "are kept"),
        (UNIT * 900, 100, 0, UNIT * 9, "are kept"),
        (UNIT * 60, 255, 0, UNIT, "0 to 60 stands for"),
    ],
)
def test_units_under_a_model(seen, values, scale, offset, expected, told):
    frames, said = seen(values, scale, offset)
    np.testing.assert_allclose(frames, expected, atol=1e-6)
    assert told in said if told else not said


def test_values_far_outside_the_models_range_are_refused(seen):
    with pytest.raises(InputError, match=r"dim.* from -50 to 50, .* 0 to 100.*--range -50 100"):
        seen(UNIT * 100 - 50, 100, 0)


def test_an_open_set_is_converted_in_a_view_that_keeps_its_class(tmp_path):
    class Inverted(FrameSet):
        def read(self, start, stop):
            return 1 - super().read(start, stop)

    with Inverted(write_set(tmp_path, "dim", [clip("a", UNIT * 10)])) as own:
        before = own.format
        for data in (own, SequenceGenerator(own, nt=2)):
            with open_data(data, like=FrameFormat(scale=40)) as frames:
                np.testing.assert_allclose(frames.read(0, 4), 1 - UNIT.repeat(3, -1) / 4, atol=1e-6)
                assert frames.name == str(own.path)
        assert own.format == before
        np.testing.assert_allclose(own.read(0, 4), 1 - UNIT, atol=1e-6)


@pytest.mark.parametrize("scale", [1, 255])
def test_an_array_is_read_where_it_lies_whatever_the_models_units(scale, monkeypatch):
    monkeypatch.delattr("tempfile.TemporaryDirectory")
    pixels = noise(3, 4, 8, 12, 1, high=20)
    clips, like = pixels if scale == 255 else pixels / 255, FrameFormat(4, 4, 3, scale=127, offset=-32)
    expected = pixels.reshape(12, 8, 12, 1).repeat(3, -1) / 255
    with open_data(clips, like=like) as frames:
        assert [(each.start, each.stop) for each in frames.recordings] == [(0, 4), (4, 8), (8, 12)]
        np.testing.assert_allclose(frames.read(2, 9), expected[2:9], atol=1e-6)
    kept, found = read_footage(clips.swapaxes(0, 1)[..., 0], like=like, axes="tnhw")
    streamed = [kept.to_network(frame.pixels) for each in found for frame in each.frames]
    np.testing.assert_allclose(streamed, expected, atol=1e-6)


def test_a_dim_array_that_is_resized_stays_dim():
    dim, like = np.full((5, 8, 12), 0.05), FrameFormat(channels=1, scale=127, offset=-32)
    with open_data(dim, like=like, size=(4, 6)) as frames:
        np.testing.assert_allclose(frames.read(0, 5), np.full((5, 4, 6, 1), 0.05), atol=1e-6)
    kept, [only] = read_footage(dim, like=like, size=(4, 6))
    np.testing.assert_allclose(kept.to_network(next(iter(only.frames)).pixels), 0.05, atol=1e-6)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (UNIT * 255, "uint8, or floats in"),
        (noise(4, 8, 12, dtype="u2"), "uint16"),
        (UNIT * np.nan, "NaN"),
        (noise(5, 6, 8, 12), 'axes="TNHW"'),
        (noise(0, 4, 8, 12, 1), "no frames"),
        ([UNIT, UNIT[1:]], "different shapes"),
        (None, "NoneType"),
    ],
)
def test_arrays_that_are_refused(data, words):
    with pytest.raises(InputError, match=words), open_data(data):
        pass


def test_too_few_frames_offers_the_sources_rate_only_where_that_is_enough(tmp_path):
    with open_data(write_video(tmp_path / "a.mkv", numbered(13), 30)) as frames:
        assert str(too_few_frames(frames, 11, "scoring", "Film more.")).endswith(
            "a.mkv has 5 frames at 10 fps, but scoring needs 11. Pass --fps 30 to keep every frame."
        )
        assert str(too_few_frames(frames, 20, "scoring", "Film more.")).endswith("needs 20. Film more.")
