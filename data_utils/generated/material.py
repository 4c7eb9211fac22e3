"""What everyday clips are made from: videos, simulated drives, a camera's shake, and windows on those."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.signal import lfilter
from tqdm import tqdm

from precnet_keras.data_utils import sinav
from precnet_keras.data_utils.io.atomic import scratch_folder
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.finding import find_sources
from precnet_keras.data_utils.transforms import resize, with_channels

_SHORT_SIDE, _FASTEST = 192, 30  # pixels, and frames a second, of a decoded video
_SETTLING = 60  # frames for a spring to forget that it started at rest


class Videos:
    """The 8-bit recordings at a path that have at least `frames` frames, and `side` pixels each way.

    They are decoded into a temporary folder, which takes 6 GB for every 20 minutes.

    Args:
        balance: How far, from 0 to 1, a folder of many videos is made to count less for each.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        stack: ExitStack,
        frames: int,
        side: int,
        balance: float = 0,
    ) -> None:
        if path is None:
            raise InputError("This recipe makes its clips from videos. Give a folder of them as the data.")
        scratch, self.videos = stack.enter_context(scratch_folder()), []
        folders: list[Path] = []
        for source in tqdm(
            find_sources([path]).sources, "Decoding", unit=" videos", disable=None, leave=False
        ):
            step, own = max(1, round((source.fps or _FASTEST) / _FASTEST)), source.frame_size()
            if source.count < step * frames or min(own) < side or source.first_pixels().dtype != np.uint8:
                continue
            height, width = (round(each * min(1.0, _SHORT_SIDE / min(own))) for each in own)
            with (scratch / str(len(folders))).open("wb") as file:
                for frame in source.read(step):
                    file.write(with_channels(resize(frame.pixels, (height, width), "stretch"), 3).tobytes())
            self.videos.append(np.memmap(file.name, np.uint8, "r").reshape(-1, height, width, 3))
            folders.append(Path(source.label).parent)
        if not self.videos:
            raise InputError(f"{path} holds no video of at least {frames} frames and {side} pixels a side.")
        # A long film counts for more than a short clip, but not in proportion.
        counts = np.array([folders.count(each) for each in folders])
        weights = np.sqrt([len(each) for each in self.videos] / counts**balance)
        self._chances = weights / weights.sum()

    def video(self, rng: np.random.Generator) -> np.ndarray:
        return self.videos[rng.choice(len(self.videos), p=self._chances)]

    def texture(self, rng: np.random.Generator, rows: int, columns: int) -> Image.Image:
        """The most detailed of three frames, mirrored this far beyond its edges for a window to move over."""
        frames = [video[rng.integers(len(video))] for video in (self.video(rng) for _ in range(3))]
        frame = max(frames, key=lambda each: np.abs(np.diff(each[::4, ::2, 1].astype("int16"))).mean())
        return Image.fromarray(np.pad(frame, [(rows, rows), (columns, columns), (0, 0)], "symmetric"))


def drives(cameras: Sequence[sinav.Settings], worlds: int) -> Callable[[np.random.Generator], np.ndarray]:
    """A function that picks one of so many simulated drives. Each is rendered when first picked."""

    @functools.cache
    def drive(seed: int) -> np.ndarray:
        clip = sinav.render(sinav.make_world(seed, cameras[seed % len(cameras)]), channels=())
        return np.array([frame.pixels for frame in clip.frames])

    return lambda rng: drive(int(rng.integers(worlds)))


def window(frame: np.ndarray, corner: np.ndarray, zoom: float, size: np.ndarray) -> np.ndarray:
    """The part of a frame from a (row, column) on, where a pixel covers `zoom` of the frame's."""
    (top, left), (bottom, right) = corner, np.minimum(corner + zoom * size, frame.shape[:2])
    box = (left, top, right, bottom)
    return np.asarray(Image.fromarray(frame).resize((size[1], size[0]), Image.Resampling.LANCZOS, box))


def view(
    picture: Image.Image,
    centre: np.ndarray,
    zoom: float,
    angle: float,
    size: np.ndarray,
    method: Image.Resampling,
) -> Image.Image:
    """The window around a (row, column), turned by `angle` radians, at twice `size`."""
    (height, width), cos, sin = size, zoom / 2 * np.cos(angle), zoom / 2 * np.sin(angle)
    left, top = centre[1] - cos * width + sin * height, centre[0] - sin * width - cos * height
    return picture.transform(
        (2 * width, 2 * height), Image.Transform.AFFINE, (cos, -sin, left, sin, cos, top), method
    )


def shake(rng: np.random.Generator, frames: int, most: float) -> np.ndarray:
    """Where a shaking camera's picture is, as a (row, column) of up to `most` pixels for each frame."""
    return np.stack([_camera_path(rng, frames, vertical) for vertical in (True, False)], axis=1).clip(
        -most, most
    )


def _spring(rng: np.random.Generator, frames: int, cycles: float, damping: float) -> np.ndarray:
    """A damped spring under random knocks, at `cycles` a frame, scaled to accelerations of about 1."""
    angle = 2 * np.pi * cycles
    decay = np.exp(-damping * angle)
    knocks = lfilter(
        [1, rng.uniform(0.3, 1)], [1, -rng.uniform(0, 0.8)], rng.standard_t(6, frames + _SETTLING)
    )
    path = lfilter([1], [1, -2 * decay * np.cos(angle), decay**2], knocks)
    return path[_SETTLING:] / np.diff(path, 2).std()


def _camera_path(rng: np.random.Generator, frames: int, vertical: bool) -> np.ndarray:
    """Where the picture is, in pixels along one axis: a bounce, slow steering and some jitter.

    At 10 frames a second, a car bounces at about 0.12 to 0.24 cycles a frame. Other footage is slower or
    faster, so a share of the paths is too.
    """
    typical = vertical and rng.random() < 0.8
    cycles = rng.uniform(0.12, 0.24) if typical else np.exp(rng.uniform(np.log(0.03), np.log(0.4)))
    bounce = _spring(rng, frames, cycles, rng.uniform(0.08, 0.35)) * (1 if vertical else rng.random())
    steering = _spring(rng, frames, rng.uniform(0.004, 0.03), rng.uniform(0.3, 1))
    turning = np.cumsum(np.cumsum(np.full(frames, rng.normal())))
    slow = (steering + turning) * rng.random() * (0.25 if vertical else 1)
    jitter = rng.normal(size=frames) * (0.5 if rng.random() < 0.1 else 0.1) * rng.random()
    path = (bounce + slow + jitter) * np.exp(rng.uniform(np.log(0.03), np.log(1.3 if vertical else 0.5)))
    time = np.arange(frames)
    return path - np.polyval(np.polyfit(time, path, 1), time)
