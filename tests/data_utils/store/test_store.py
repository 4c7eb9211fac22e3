import pickle
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import h5py
import hickle
import numpy as np
import pytest

from precnet_keras.data_utils import Clip, Frame, FrameFormat, FrameSet, InputError, write_set
from tests.support.footage import SAMPLES, clip, load, noise

PATTERN = (np.arange(30 * 8 * 12 * 3) * 7 % 251).reshape(30, 8, 12, 3)
HICKLE = SAMPLES / "hickle"


def dump(folder, frames, names=None):
    hickle.dump(frames, str(folder / "X_a.hkl"))
    hickle.dump(["one"] * len(frames) if names is None else names, str(folder / "sources_a.hkl"))
    return folder / "X_a.hkl"


def lengths(frames):
    return [each.stop - each.start for each in frames.recordings]


@pytest.mark.parametrize("generation", ["2_py2", "3", "4", "5", "5_gzip"])
def test_every_generation_reads_without_unpickling(generation, monkeypatch):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    sources = HICKLE / f"sources_hickle{generation.removesuffix('_gzip')}.hkl"
    with FrameSet(HICKLE / f"X_hickle{generation}.hkl", sources) as frames:
        np.testing.assert_array_equal(frames.read(0, 30), PATTERN.astype(np.float32) / 255, strict=True)
        assert lengths(frames) == [12, 4, 14]
        assert frames.recordings[0].name == "city-2011_09_26_drive_0001_sync"
    monkeypatch.undo()


def test_format_version_1_still_opens():
    with FrameSet(SAMPLES / "set_v1" / "X_train.hkl") as frames:
        assert frames.format == FrameFormat(2, 3, 1, 12.5, 200.0, -50.0, "stretch")
        assert frames.notes == {"source_fps": 25.0, "dataset": "sample"}
        assert [each.name for each in frames.recordings] == ["café", "café (2)"]
        np.testing.assert_allclose(frames.read(0, 4).ravel(), (np.arange(24) * 5 + 30) / 200, rtol=1e-6)
        assert frames.read_extra("depth", 1, 3)[:, 0, 0].tolist() == [1000, 2000]


def test_a_stored_set_with_missing_values_still_opens():
    want = np.arange(120, dtype="f").reshape(6, 4, 5, 1) % 50 - 10
    want[:, 0, 0] = want[2] = np.nan
    with FrameSet(SAMPLES / "set_v1_missing" / "X_train.hkl") as frames:
        assert (frames.format.units, frames.format.own_grid, frames.format.fps) == ("dBZ", True, 1 / 300)
        np.testing.assert_allclose(frames.read(0, 6), (want + 9) / 48, rtol=1e-6)


def test_plain_hickle_reads_what_we_write_and_namesakes_stay_apart(tmp_path):
    frames = noise(700, 6, 8, 3)
    parts = [("é", frames[:300]), ("é", frames[300:600]), ("empty", []), ("é (2)", frames[600:])]
    path = write_set(tmp_path, "train", [clip(*part) for part in parts])
    stored, names = load(tmp_path)
    np.testing.assert_array_equal(stored, frames, strict=True)
    assert [names.count(name) for name in dict.fromkeys(names)] == lengths(FrameSet(path)) == [300, 300, 100]


def test_extras_keep_their_type(tmp_path):
    depth = noise(3, 4, 5, dtype=np.uint16, high=2**16)
    frames = [Frame(noise(4, 5, 3), at, extras={"depth": depth[at], "speed": at / 2}) for at in range(3)]
    stored = FrameSet(write_set(tmp_path, "a", [Clip("one", frames)]))
    assert stored.extras == ("depth", "speed")
    np.testing.assert_array_equal(stored.read_extra("depth", 1, 3), depth[1:], strict=True)
    assert hickle.load(str(tmp_path / "speed_a.hkl")).tolist() == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("second", "options", "words"),
    [
        (np.full((1, 4, 5, 1), np.inf), {}, "inf"),
        (np.zeros((1, 4, 6, 1)), {}, "shape"),
        (np.zeros((1, 4, 5, 1), np.uint8), {}, "uint8"),
        (np.full((1, 4, 5, 1), 3.0), {"scale": 2}, "outside the range"),
    ],
)
def test_a_failed_write_leaves_nothing(out, second, options, words):
    with pytest.raises(InputError, match=f"late.*{words}"):
        write_set(out, "a", [clip("early", np.zeros((2, 4, 5, 1))), clip("late", second)], **options)
    assert not out.exists()


@pytest.mark.parametrize("existing", ["X_a.hkl", "sources_a.hkl", "depth_a.hkl"])
def test_existing_files_are_kept(tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(InputError, match=existing):
        write_set(tmp_path, "a", [Clip("one", [Frame(noise(4, 5, 3), 0, extras={"depth": noise(4, 5)})])])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("dtype", [np.int16, np.int64, ">u2"])
def test_8_bit_values_in_a_wider_type(tmp_path, dtype):
    frames = FrameSet(dump(tmp_path, PATTERN.astype(dtype)))
    np.testing.assert_allclose(frames.read(0, 30), PATTERN / 255, atol=1e-7)


@pytest.mark.parametrize(
    ("frames", "names", "words"),
    [
        (PATTERN, ["one"] * 29, "sources_a.hkl lists 29 sources.*30 frames"),
        (PATTERN * np.nan, None, "X_a.hkl holds NaN"),
        (PATTERN[:, 0, 0], None, "shape"),
        ({"frames": PATTERN}, None, "array of numbers"),
        (PATTERN, PATTERN, "not a list of recording names"),
    ],
)
def test_bad_sets_are_refused(tmp_path, frames, names, words):
    with pytest.raises(InputError, match=words):
        FrameSet(dump(tmp_path, frames, names))


def test_cut_off_missing_and_newer_files_are_refused(tmp_path):
    path = write_set(tmp_path, "a", [clip("one", PATTERN)])
    with h5py.File(path, "r+") as file:
        file.attrs["precnet_version"] = 2
    with pytest.raises(InputError, match="newer format"):
        FrameSet(path)
    (tmp_path / "sources_a.hkl").unlink()
    with pytest.raises(InputError, match=r"sources_a\.hkl does not exist"):
        FrameSet(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut off"):
        FrameSet(path)


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_data_in_other_files_is_refused(tmp_path, way):
    other = str(shutil.copy(HICKLE / "X_hickle5.hkl", tmp_path))
    with h5py.File(tmp_path / "X_a.hkl", "w") as file:
        if way == "link":
            file["data"] = h5py.ExternalLink(other, "data")
        elif way == "storage":
            file.create_dataset("data", PATTERN.shape, "u1", external=[(other, 0, PATTERN.size)])
        else:
            layout = h5py.VirtualLayout(PATTERN.shape, "u1")
            layout[:] = h5py.VirtualSource(other, "data", PATTERN.shape)
            file.create_virtual_dataset("data", layout)
    with pytest.raises(InputError, match="not allowed"):
        FrameSet(tmp_path / "X_a.hkl", HICKLE / "sources_hickle5.hkl")


def test_two_million_frames_open_in_little_memory(tmp_path):
    with h5py.File(tmp_path / "X_a.hkl", "w") as file:
        file.create_dataset("data_0", (2_000_000, 128, 160, 3), "u1", chunks=(1, 128, 160, 3))[-1] = 255
    with h5py.File(tmp_path / "sources_a.hkl", "w") as file:
        file["data_0"] = np.arange(5000).astype("S21").repeat(400)
    tracemalloc.start()
    frames = FrameSet(tmp_path / "X_a.hkl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert lengths(frames) == [400] * 5000
    assert frames.read(1_999_998, 2_000_000).mean(axis=(1, 2, 3)).tolist() == [0, 1]


def test_a_copy_reads_from_many_threads():
    frames = pickle.loads(pickle.dumps(FrameSet(HICKLE / "X_hickle3.hkl")))
    with ThreadPoolExecutor(4) as pool:
        read = np.concatenate(list(pool.map(lambda at: frames.read(at, at + 1), range(30))))
    np.testing.assert_allclose(read, PATTERN / 255, atol=1e-7)
    with pytest.raises(IndexError):
        frames.read(25, 31)


def test_fingerprints_follow_content_not_names(tmp_path):
    same, other = noise(5, 4, 4, 3), noise(5, 4, 4, 3, seed=1)
    frames = FrameSet(write_set(tmp_path, "a", [clip("a", same), clip("a", other), clip("b", same)]))
    first, second, third = map(frames.fingerprint, frames.recordings)
    assert first == third != second


def test_a_damaged_index_is_named(tmp_path):
    path = write_set(tmp_path, "a", [clip("one", PATTERN)])
    path.write_bytes(path.read_bytes().replace(b"TREE", b"XXXX"))
    with pytest.raises(InputError, match=r"X_a\.hkl.*damaged"):
        FrameSet(path)


def test_hickle_opens_a_file_that_a_set_has_open_and_the_reverse(tmp_path):
    path = write_set(tmp_path, "a", [clip("a", noise(3, 4, 5, 1))])
    with FrameSet(path) as frames:
        np.testing.assert_array_equal(hickle.load(str(path)), frames.read_stored(0, 3))
    with h5py.File(path), FrameSet(path) as frames:
        assert len(frames) == 3


@pytest.mark.parametrize("names", [["a" * 4097], ["é" * 2049], ["\udce9" * 700], ["a" * 4096] * 2])
def test_a_name_too_long_to_be_read_back_is_refused(out, names):
    with pytest.raises(InputError, match="4,096 bytes at most") as caught:
        write_set(out, "a", [clip(name, PATTERN[:2].astype(np.uint8)) for name in names])
    assert len(str(caught.value)) < 400 and not out.exists()
    with FrameSet(write_set(out, "a", [clip("é" * 2048, PATTERN[:2].astype(np.uint8))])) as frames:
        assert frames.recordings[0].name == "é" * 2048


@pytest.mark.parametrize("length", [243, 244, 250])
def test_a_set_with_a_long_name_opens_or_is_not_written(out, length):
    frames = [Frame(np.zeros((8, 8, 3), np.uint8), 0, extras={"depth": np.zeros((8, 8))})]
    try:
        path = write_set(out, "a" * length, [Clip("one", frames)])
    except InputError:
        assert not out.exists()
    else:
        with FrameSet(path) as stored:
            assert stored.read_extra("depth", 0, 1).shape == (1, 8, 8)
