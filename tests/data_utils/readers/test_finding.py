import shutil

import numpy as np
import pytest
from PIL import Image

from precnet_keras.data_utils import InputError, write_set
from precnet_keras.data_utils.types import OUTPUT_MARKER
from precnet_keras.writers import formats
from tests.support.footage import (
    AWKWARD,
    SAMPLES,
    clip,
    levels,
    noise,
    numbered,
    ramps,
    recordings,
    write_images,
    write_video,
)

FOLDERS = AWKWARD / "folders"


@pytest.mark.parametrize(
    ("name", "count", "told"),
    [
        ("decimal_times", 1, ""),
        ("negative_numbers", 1, ""),
        ("two_cameras", 2, "two_cameras/0000_right.png (12 frames)"),
        ("two_prefixes", 2, "two_prefixes/right_0000.png (12 frames)"),
        ("gap", 2, "a new recording starts at gap/0500.png"),
        ("stray_copy", 1, "copies of frames: stray_copy/0003 (copy).png"),
        ("one_gif_a_frame", 1, ""),
        ("with_masks", 1, "masks or labels: Test001_gt"),
    ],
)
def test_untidy_folders(name, count, told):
    assert levels(FOLDERS / name) == ramps(count, 12)
    said = recordings(FOLDERS / name)[1]
    assert told in said if told else not said


def test_masks_are_known_by_their_names_and_are_read_when_named(tmp_path):
    for folder in ("JPEGImages/bear", "Annotations/bear", "face_mask"):
        write_images(tmp_path / folder, numbered(3))
    write_images(tmp_path / "face_mask", numbered(3), "frame{}_mask.png")
    found, told = recordings(tmp_path)
    assert list(found) == ["face_mask", "JPEGImages/bear"]
    assert "face_mask/frame0_mask.png onwards" in told and "Annotations/bear" in told
    assert list(recordings(tmp_path / "Annotations")[0]) == ["bear"]


def test_the_summary_names_what_was_found_and_passed_over(precnet, tmp_path, out):
    root = tmp_path / "footage"
    for number in range(6):
        write_images(root / f"take{number}", numbered(11))
    (root / "notes.txt").touch()
    np.save(root / "times.npy", np.arange(5))
    np.savez(root / "calibration.npz", left=np.eye(3), right=np.eye(3))
    Image.fromarray(noise(5, 5)).save(root / "take0/cover.png")
    outcome = precnet("prepare", root, "--out", out)
    assert "in 6 recordings" in outcome.out and "take3 (11 frames) and 2 more" in outcome.out
    assert all(
        name in outcome.err for name in ("notes.txt", "times.npy", "calibration.npz", "take0/cover.png")
    )


def test_a_folder_of_unclear_arrays_asks_and_one_array_a_frame_is_one_recording(tmp_path):
    for number, frame in enumerate(numbered(3)):
        np.savez(tmp_path / f"{number}.npz", rain=frame[..., 0], quality=noise(16, 24))
    with pytest.raises(InputError, match=r"--variable.*rain"):
        recordings(tmp_path)
    assert levels(tmp_path, variable="rain") == [[0, 1, 2]]


@pytest.mark.parametrize("name", ["a.gif", "a.mp4", "a.npy", "a.tif", "a.png"])
def test_our_own_files_are_passed_over_in_a_folder_but_read_when_named(tmp_path, name):
    frames = noise(1 if name == "a.png" else 40, 32, 48, 3)
    formats.write(frames, {tmp_path / name: np.asarray})
    with pytest.raises(InputError, match=f"own output: {name}"):
        recordings(tmp_path)
    write_video(tmp_path / "film.mkv", numbered(3))
    found, told = recordings(tmp_path)
    assert list(found) == ["film.mkv"] and f"own output: {name}" in told
    assert [len(each) for each in levels(tmp_path / name)] == [len(frames)]


def test_our_own_folders_are_passed_over_but_read_when_named(tmp_path):
    write_video(tmp_path / "film.mkv", numbered(3))
    shutil.copytree(SAMPLES / "run", tmp_path / "run")
    write_set(tmp_path / "sets", "train", [clip("a", numbered(2))])
    write_images(tmp_path / "sets", numbered(2), "contact_sheet_{}.jpg")
    maps = tmp_path / "maps"
    maps.mkdir()
    (maps / OUTPUT_MARKER).touch()
    for number, frame in enumerate(numbered(2)):
        formats.write([frame], {maps / f"{number}.png": np.asarray})
    found, told = recordings(tmp_path)
    assert list(found) == ["film.mkv"]
    assert all(words in told for words in ("runs: run", "maps", "sets/X_train.hkl", "contact_sheet_0.jpg"))
    assert levels(maps) == [[0, 1]]
