"""Write the camera's path and the scene along it, a frame at a time.

Lengths are metres where the scale is known, and otherwise relative. They are in the axes of the first
frame's camera: x to the right, y down and z forward.
"""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from precnet_keras.data_utils.types import SOFTWARE

_POINT = np.dtype([("place", "<f4", 3), ("colour", "u1", 3)])
_PLY_HEADER = (
    "ply\nformat binary_little_endian 1.0\ncomment {software}\ncomment {units:8}\n"
    "element vertex {count:012}\n"
    + "".join(f"property float {axis}\n" for axis in "xyz")
    + "".join(f"property uchar {colour}\n" for colour in ("red", "green", "blue"))
    + "end_header\n"
)
_STRIDE = 2  # pixels between the points of one view
_SPACING, _REACH = 0.2, 3.0  # between views, and to the farthest point, in units of a view's usual depth
_LEAST_CONFIDENCE = 0.7
_TURN = 0.3  # radians after which another view is added, however short the way
_STEEPEST = 0.12  # the change of log depth from point to point at which an outline is left out


class Sighting(NamedTuple):
    """One frame as a model saw it, with its depth and its camera. `picture` is 8-bit RGB."""

    number: int
    seconds: float | None
    picture: np.ndarray
    depth: np.ndarray
    confidence: np.ndarray | None
    pose: np.ndarray
    scale_known: bool
    fov: float
    tilt: np.ndarray | None


Add = Callable[[Sighting], object]


@contextmanager
def trajectory_table(path: Path) -> Iterator[Add]:
    """CSV, with angles in degrees: yaw to the right, then pitch upwards, then roll clockwise."""
    with path.open("w", newline="", encoding="utf-8") as file:
        table, last = csv.writer(file), np.zeros(3)
        table.writerow(
            ["frame", "seconds", "x", "y", "z", "yaw", "pitch", "roll", "step", "scale_known", "fov", "tilt"]
        )

        def add(seen: Sighting) -> None:
            place = seen.pose[:3, 3]
            angles = Rotation.from_matrix(seen.pose[:3, :3]).as_euler("YXZ", degrees=True)
            numbers = (f"{x:.4f}" for x in (*place, *angles, np.linalg.norm(place - last)))
            seconds = "" if seen.seconds is None else f"{seen.seconds:.4f}"
            camera = f"{seen.fov:.2f}", "" if seen.tilt is None else f"{seen.tilt:.2f}"
            table.writerow([seen.number, seconds, *numbers, int(seen.scale_known), *camera])
            last[:] = place

        yield add


@contextmanager
def kitti_poses(path: Path) -> Iterator[Add]:
    """As in KITTI's odometry benchmark: a line for each frame, with its 3x4 camera-to-world matrix."""
    with path.open("w", encoding="ascii") as file:
        yield lambda seen: print(*(f"{x:.6e}" for x in seen.pose[:3].ravel()), file=file)


def _usual_depth(seen: Sighting) -> float:
    return float(1 / np.mean(1 / seen.depth))


def _points(seen: Sighting) -> np.ndarray:
    height, width = seen.depth.shape
    rows, columns = np.mgrid[:height:_STRIDE, :width:_STRIDE]
    depth, focal = seen.depth[rows, columns], width / 2 / np.tan(np.radians(seen.fov) / 2)
    rays = np.stack(
        [(columns - (width - 1) / 2) / focal, (rows - (height - 1) / 2) / focal, 1 + 0 * rows], -1
    )
    padded = np.log(np.pad(depth, 1, "edge"))
    steepness = np.hypot(padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]) / 2
    kept = (depth < _REACH * _usual_depth(seen)) & (steepness < _STEEPEST)
    if seen.confidence is not None:
        confidence = seen.confidence[rows, columns, 0]
        kept &= confidence >= min(_LEAST_CONFIDENCE, float(np.median(confidence)))
    points = np.empty(np.count_nonzero(kept), _POINT)
    points["place"] = (rays * depth[..., None])[kept] @ seen.pose[:3, :3].T + seen.pose[:3, 3]
    points["colour"] = seen.picture[rows, columns][kept]
    return points


def _has_moved(pose: np.ndarray, seen: Sighting) -> bool:
    move = np.linalg.solve(pose, seen.pose)
    far = np.linalg.norm(move[:3, 3]) >= _SPACING * _usual_depth(seen)
    return bool(far or Rotation.from_matrix(move[:3, :3]).magnitude() >= _TURN)


@contextmanager
def point_cloud(path: Path) -> Iterator[Add]:
    """Binary PLY, of a view whenever the camera has moved on, or else of the last frame.

    Once the scale is known, it holds only the views for which it is.
    """
    count, drawn, latest, metric = 0, None, None, False
    with path.open("wb") as file:

        def header() -> int:
            file.seek(0)
            units = "metres" if metric else "relative"
            return file.write(_PLY_HEADER.format(software=SOFTWARE, units=units, count=count).encode())

        def draw(seen: Sighting) -> None:
            nonlocal count, drawn
            points = _points(seen)
            file.write(points.tobytes())
            count, drawn = count + len(points), seen.pose

        def add(seen: Sighting) -> None:
            nonlocal latest, count, metric
            latest = seen
            if seen.scale_known and not metric:
                count, metric = 0, True
                file.truncate(header())
                draw(seen)
            elif seen.scale_known == metric and _has_moved(np.eye(4) if drawn is None else drawn, seen):
                draw(seen)

        header()
        yield add
        if drawn is None and latest:
            draw(latest)
        header()


WRITERS = {".csv": trajectory_table, ".txt": kitti_poses, ".ply": point_cloud}
