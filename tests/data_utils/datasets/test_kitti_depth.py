"""LiDAR, calibration, and Eigen's split."""

import shutil

import numpy as np
import pytest
from PIL import Image

from precnet_keras.data_utils import FrameSet
from precnet_keras.data_utils.datasets.kitti import depth, lidar, next_frame
from precnet_keras.data_utils.datasets.kitti.drives import EIGEN_FRAMES
from precnet_keras.data_utils.io.archives import Member
from precnet_keras.evaluation.depth import evaluate_depth
from tests.support.footage import assert_refused, numbered, write_images

# A camera 0.5 m ahead of the scanner, with a focal length of 10 pixels and its axis at row 5, column 20.
CAM_TO_CAM = (
    "calib_time: 09-Jan-2012 13:57:47\nR_rect_00: 1 0 0 0 1 0 0 0 1\nP_rect_02: 10 0 20 0 0 10 5 0 0 0 1 0\n"
)
VELO_TO_CAM = "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 -0.5\n"
POINTS = np.array([[10.5, -3, -2, 0], [20.5, -6, -4, 0], [5.5, 1, 0, 0], [-9, 0, 0, 0], [2, 30, 0, 0]], "<f4")
SCAN = "2011_09_26_drive_0002_sync/velodyne_points/data/0000000012.bin"


@pytest.fixture
def raw(tmp_path):
    day = tmp_path / "raw/2011_09_26"
    for number in (1, 2, 5):
        drive = day / f"2011_09_26_drive_{number:04}_sync"
        write_images(drive / "image_02/data", numbered(14, (12, 40)), "{:010}.png")
        write_images(drive / "image_03/data", ~numbered(14, (12, 40)), "{:010}.png")
        (drive / "velodyne_points/data").mkdir(parents=True)
        for frame in set(range(14)) - {4}:
            POINTS.tofile(drive / f"velodyne_points/data/{frame:010}.bin")
    (day / "calib_cam_to_cam.txt").write_text(CAM_TO_CAM)
    (day / "calib_velo_to_cam.txt").write_text(VELO_TO_CAM)
    return day


def prepare(precnet, raw, out, truth="lidar"):
    return precnet("prepare", "--dataset", "kitti", raw, "--depth", truth, "--out", out, "--size", "12x40")


def measured(stored):
    return {(row, column): stored[row, column] / 256 for row, column in np.argwhere(stored).tolist()}


@pytest.mark.parametrize(
    ("truth", "expected"),
    [("lidar", {(7, 23): 10, (5, 18): 5}), ("lidar-forward", {(6, 22): 10.5, (4, 17): 5.5})],
)
def test_scans_project_as_worked_by_hand_from_windows_files_in_a_zip(precnet, raw, out, truth, expected):
    (raw / "calib_cam_to_cam.txt").write_text(f"\n{CAM_TO_CAM}\n \n", "utf-8-sig", newline="\r\n")
    outcome = prepare(precnet, shutil.make_archive(raw.parent, "zip", raw.parent), out, truth)
    assert "depth for 13; 1 of 32 Eigen train" in outcome.out and "5 of 697" in outcome.out
    train = FrameSet(out / "X_train.hkl")
    assert train.read_stored(0, 14)[:, 0, 0, 0].tolist() == list(range(14))
    assert [measured(each) for each in train.read_extra("depth", 3, 5)] == [expected, {}]


def test_only_listed_frames_from_the_sixth_on_are_scored(precnet, raw, out):
    prepare(precnet, raw, out)
    seen = []

    def ten_metres(frames):
        seen.append(np.rint(frames[[0, -1], 0, 0, 0] * 255).tolist())
        return np.full(frames.shape[:3], 10)

    report = evaluate_depth(ten_metres, out)
    assert seen == [[0, 6], [0, 9], [3, 12]]
    assert (report.frames, report.model["abs_rel"], report.baseline["abs_rel"]) == (3, 0.5, 0)
    assert all(
        word in str(report) for word in ("camera's axis, at 12x40", "Crop: garg", "80 m", "Scaling: none")
    )
    assert not report.paper and evaluate_depth(ten_metres, out, skip=0).frames == 5


def test_annotated_maps_need_no_calibration(precnet, raw, out):
    (raw / "calib_cam_to_cam.txt").unlink()
    folder = raw.parent / "annotated/val/2011_09_26_drive_0002_sync/proj_depth/groundtruth/image_02"
    write_images(folder, [np.full((12, 40), 1000 + n, np.uint16) for n in range(7)], "{:010}.png")
    assert "3 of 697" in prepare(precnet, raw.parent, out, "annotated").out
    assert FrameSet(out / "X_test.hkl").read_extra("depth", 0, 12)[[0, 4, 11], 0, 0].tolist() == [
        1000,
        1003,
        1006,
    ]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("calib_velo_to_cam.txt", None, "calib.zip"),
        ("calib_velo_to_cam.txt", b"R: 0 -1 0 0 0 -1 1 0 0\n", "`T:`"),
        ("calib_velo_to_cam.txt", b"R: 0 -1 0 0\nT: 0 0 1", "9 numbers"),
        ("calib_cam_to_cam.txt", CAM_TO_CAM.replace("10 0 20", "10,5 0 20").encode(), "P_rect_02"),
        ("calib_cam_to_cam.txt", CAM_TO_CAM.replace("10 0 20", "10 0 600").encode(), "original size"),
        (SCAN, POINTS.tobytes()[:-3], "cut off"),
        (SCAN, b"", "cut off"),
    ],
)
def test_a_bad_file_is_named(precnet, raw, out, file, content, cause):
    (raw / file).unlink() if content is None else (raw / file).write_bytes(content)
    assert_refused(prepare(precnet, raw, out), out / "X_train.hkl", file, cause)


def test_download_asks_for_missing_drives_and_calibration(raw, monkeypatch):
    asked = []
    for module in (next_frame, depth):
        monkeypatch.setattr(module, "fetch", lambda url, path: asked.append(url.rpartition("raw_data/")[2]))
    for path in raw.glob("calib*"):
        path.unlink()
    depth.download([raw], "test", "lidar")
    assert len(asked) == 28 and asked[-1] == "2011_09_26_calib.zip"
    assert asked[0] == "2011_09_26_drive_0009/2011_09_26_drive_0009_sync.zip"


def test_the_split_has_the_papers_counts():
    numbers = [number for each in EIGEN_FRAMES.values() for number in each]
    assert (len(EIGEN_FRAMES), len(numbers), sum(number >= 5 for number in numbers)) == (28, 697, 666)


@pytest.mark.real_data
def test_the_split_is_the_published_one(shared):
    ours = {
        f"{drive[:10]}/{drive}_sync/image_02/data/{number:010}.png"
        for drive, numbers in EIGEN_FRAMES.items()
        for number in numbers
    }
    assert ours == set((shared / "lists/eigen_test_files.txt").read_text().split())
    training = depth.drives_of("train") + depth.drives_of("val")
    assert sorted(training) == (shared / "lists/eigen_train_drives.txt").read_text().split()


@pytest.mark.real_data
def test_a_real_scan_agrees_with_kittis_annotated_depth(shared):
    day, check = shared / "data/kitti_raw/2011_09_26", shared / "data/lidar_check"
    matrix = lidar.read_calibration(
        Member(day / "calib_cam_to_cam.txt"), Member(day / "calib_velo_to_cam.txt")
    )
    annotated = np.asarray(Image.open(check / "annotated_depth.png")) / 256
    ours = lidar.project(lidar.read_scan((check / "scan.bin").read_bytes(), "scan"), matrix, annotated.shape)
    gaps = abs(ours - annotated)[(ours > 0) & (annotated > 0)]
    print(f"Median {np.median(gaps):.4f} m on {len(gaps)} pixels")
    assert len(gaps) > 8000 and np.median(gaps) <= 0.08


@pytest.mark.real_data
def test_a_real_drive_is_scored_at_full_size(precnet, shared, out):
    precnet("prepare", "--dataset", "kitti", shared / "data/kitti_raw", "--depth", "lidar", "--out", out)
    report = evaluate_depth(lambda frames: np.full(frames.shape[:3], 12), out)
    assert report.frames == 2 and "375x1242" in report.ground_truth and 0.2 < report.model["abs_rel"] < 0.7
