"""KITTI for depth: the left colour camera, whole frames, and Eigen's split."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from precnet_keras.data_utils import depth_maps
from precnet_keras.data_utils.datasets.building import FPS, FoundSplit, Item
from precnet_keras.data_utils.datasets.kitti import lidar, next_frame
from precnet_keras.data_utils.datasets.kitti.drives import DRIVES, EIGEN_FRAMES
from precnet_keras.data_utils.datasets.kitti.raw import KittiRaw, unbroken
from precnet_keras.data_utils.io.archives import Member, read_each
from precnet_keras.data_utils.io.download import fetch
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.depth import as_depth, check_match
from precnet_keras.data_utils.readers.images import decode_image
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.types import Frame

DATASET = "kitti-eigen"
CAMERA = "image_02"
GROUND_TRUTHS = {
    "lidar": "LiDAR, as depth along the camera's axis",
    "lidar-forward": "LiDAR, as the scanner's forward coordinate (the convention of published tables)",
    "annotated": "KITTI's annotated depth",
}
TEST_CLIP = 10
"""Each test frame is stored as the last of a recording of up to this many."""

_SCANS, _ANNOTATIONS = "velodyne_points", f"proj_depth/groundtruth/{CAMERA}"
_LARGEST = (376, 1242)

Decoder = Callable[[bytes, Member, Frame], np.ndarray]


def _sensor(truth: str) -> str:
    if truth not in GROUND_TRUTHS:
        raise InputError(f"For KITTI, --depth is one of {', '.join(GROUND_TRUTHS)}, but got {truth!r}.")
    return _ANNOTATIONS if truth == "annotated" else _SCANS


def _annotation(contents: bytes, member: Member, frame: Frame) -> np.ndarray:
    stored = as_depth(decode_image(contents, member), member)
    check_match(stored, member, frame)
    return stored


def _decoder(copy: KittiRaw, drive: str, truth: str) -> Decoder:
    if truth == "annotated":
        return _annotation
    matrix = lidar.read_calibration(
        copy.calibration(drive, "cam_to_cam"), copy.calibration(drive, "velo_to_cam")
    )
    column, row = matrix[:2, 0] / matrix[2, 0]  # Where the road ahead vanishes: near the picture's middle.

    def scan(contents: bytes, member: Member, frame: Frame) -> np.ndarray:
        height, width = frame.pixels.shape[:2]
        if not (0.4 < column / width < 0.6 and 0.3 < row / height < 0.7):
            raise InputError(
                f"{frame.origin} is {height}x{width}, which does not fit "
                f"{copy.calibration(drive, 'cam_to_cam')}. Scans need the frames at their original size."
            )
        points = lidar.read_scan(contents, member)
        return depth_maps.to_stored(lidar.project(points, matrix, (height, width), truth == "lidar-forward"))

    return scan


def _open(
    name: str, pictures: dict[int, Member], maps: dict[int, Member], decode: Decoder, test: bool
) -> Source:
    camera = next_frame.open_camera(pictures, name)

    def read(step: int) -> Iterator[Frame]:
        contents = read_each(maps[number] for number in list(pictures)[::step] if number in maps)
        for frame in camera.read(step):
            stored = np.zeros((1, 1), np.uint16)
            if frame.index in maps:
                stored = decode(next(contents), maps[frame.index], frame)
            if test and (np.array(stored.shape) > _LARGEST).any():
                raise InputError(
                    f"{maps[frame.index]} gives a map of shape {stored.shape}, larger than KITTI's."
                )
            yield replace(frame, extras=depth_maps.as_extras(stored, _LARGEST if test else None))

    return replace(camera, read=read)


def _items(copy: KittiRaw, drive: str, truth: str, test: bool) -> list[Item]:
    runs = unbroken(copy.files(drive, CAMERA))
    maps = copy.files(drive, _sensor(truth))
    if not (runs and maps):
        return []
    decode = _decoder(copy, drive, truth)

    def item(name: str, pictures: dict[int, Member], kept: Sequence[int]) -> Item:
        own = {number: maps[number] for number in kept if number in maps}
        return Item(
            name, [*pictures.values(), *own.values()], partial(_open, name, pictures, own, decode, test)
        )

    if not test:
        return [item(f"{drive}_sync", run, list(run)) for run in runs]
    return [
        item(
            f"{drive}_sync-{last}",
            {n: run[n] for n in range(last - TEST_CLIP + 1, last + 1) if n in run},
            [last],
        )
        for run in runs
        for last in EIGEN_FRAMES[drive]
        if last in run and last in maps
    ]


def drives_of(split: str) -> list[str]:
    """A split's drives. The validation drive is PredNet's, taken out of Eigen's training drives."""
    if split == "test":
        return list(EIGEN_FRAMES)
    others = (drive for drive in DRIVES if drive not in EIGEN_FRAMES)
    return [drive for drive in others if (DRIVES[drive].split == "val") == (split == "val")]


def splits(roots: Sequence[Path], truth: str = "lidar") -> list[FoundSplit]:
    """Eigen's drives and test frames, as far as this copy has them with a `truth` from `GROUND_TRUTHS`."""
    sensor = _sensor(truth)
    copy, found = KittiRaw(roots, [CAMERA, sensor]), []
    for split in next_frame.SPLITS:
        by_drive = {drive: _items(copy, drive, truth, split == "test") for drive in drives_of(split)}
        items = [item for each in by_drive.values() for item in each]
        if split == "test":
            listed = sum(map(len, EIGEN_FRAMES.values()))
            sizes = [sum(file.location.count(f"/{CAMERA}/data/") for file in item.files) for item in items]
            wanted = [min(n + 1, TEST_CLIP) for numbers in EIGEN_FRAMES.values() for n in numbers]
            complete, coverage = sizes == wanted, f"{len(items)} of {listed} Eigen test frames"
        else:
            complete = all(len(copy.files(drive, CAMERA)) >= DRIVES[drive].least_frames for drive in by_drive)
            complete &= all(by_drive.values())
            coverage = f"{sum(map(bool, by_drive.values()))} of {len(by_drive)} Eigen {split} drives"
        notes = {"ground_truth": GROUND_TRUTHS[truth]}
        if items:
            shape = depth_maps.DEFAULT_SIZE, "stretch"
            found.append(FoundSplit(DATASET, split, items, complete, coverage, FPS, shape, notes))
    if not found:
        folder = sensor if truth == "annotated" else f"{sensor}/data"
        raise InputError(
            f"{copy} holds none of Eigen's drives with both <drive>_sync/{CAMERA}/data and {folder}."
        )
    return found


def download(roots: Sequence[Path], split: str | None, truth: str) -> None:
    """Fetch the drives that `roots` lack, and for scans each day's calibration, into the first root."""
    scans = _sensor(truth) == _SCANS
    next_frame.download(roots, split, drives_of)
    copy = KittiRaw([root for root in roots if root.exists()], [CAMERA])
    for date in sorted({drive[:10] for drive in copy.drives} - copy.calibrated) if scans else ():
        fetch(f"{next_frame.ARCHIVES}/{date}_calib.zip", roots[0] / f"{date}_calib.zip")
