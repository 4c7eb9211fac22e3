"""Long shots for networks that measure motion: everyday video, simulated worlds, cut-outs and rain."""

import os
from contextlib import ExitStack

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from precnet_keras.data_utils import sinav
from precnet_keras.data_utils.generated.generated_set import Generator
from precnet_keras.data_utils.generated.material import Videos, drives, shake, view, window
from precnet_keras.data_utils.generated.showers import showers
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.types import FrameFormat

_SIZE, _LONGEST, _SHAKE = np.array([96, 128]), 28, 12
_SHARES = {"video": 0.46, "drive": 0.34, "collage": 0.12, "rain": 0.08}
# The share of each stride through a video of about 30 frames a second.
_STRIDES = {1: 0.22, 2: 0.24, 3: 0.41, 4: 0.06, 6: 0.035, 9: 0.02, 15: 0.015}
# Cars' cameras, by their field of view and rate. The usual one has about 250 pixels of focal length.
_CAMERAS = [(45, 10)] * 8 + [(35, 10), (60, 10), (80, 10), (60, 12), (50, 5), (70, 2), (45, 25), (60, 60)]
_ROOMS = [(55, 10), (65, 10), (70, 30)]  # the same for cameras that are carried by hand
_WORLDS = 1500
_IRREGULAR, _OUTAGES, _RAIN_OUTAGES = 0.06, 0.07, 0.5  # shares of the shots
_RAIN_RANGE = (50, 75)  # dBZ, of which one becomes 1


def generator(data: str | os.PathLike[str] | None, stack: ExitStack) -> Generator:
    """Colour shots of 96x128, from a folder that has a folder of videos for each source."""
    shots = _Shots(Videos(data, stack, _LONGEST, _SIZE[1], balance=0.7))
    return Generator("everyday shots", shots.draw, format=FrameFormat(fps=10.0))


def _windows(frames: np.ndarray, corners: np.ndarray, zoom: float) -> np.ndarray:
    corners = np.clip(corners, 0, np.maximum(frames.shape[1:3] - zoom * _SIZE, 0))
    return np.stack([window(*pair, zoom, _SIZE) for pair in zip(frames, corners, strict=True)])


def _wander(rng: np.random.Generator, frames: int) -> np.ndarray:
    """A path through 0 at a speed of about 1, which bends more or less."""
    time = np.arange(frames) - frames / 2
    rate = np.exp(rng.uniform(np.log(0.03), np.log(0.5)))
    return rng.normal() * time + rng.random() ** 2 * np.sin(rate * time + rng.uniform(0, 7)) / rate


def _silhouette(rng: np.random.Generator, size: tuple[int, int], zoom: float) -> Image.Image:
    """The mask of a few poles, blobs or slabs near the middle."""
    mask, middle = Image.new("L", size), np.array(size[::-1]) / 2 + zoom * rng.uniform(-30, 30, 2)
    draw = ImageDraw.Draw(mask)
    for _ in range(rng.integers(1, 4)):
        centre, reach = middle + zoom * rng.normal(0, 14, 2), zoom * np.exp(rng.uniform(0.5, 3.5, 2))
        (top, left), (bottom, right) = centre - reach, centre + reach
        (draw.ellipse if rng.random() < 0.6 else draw.rectangle)((left, top, right, bottom), fill=255)
    return mask.filter(ImageFilter.BoxBlur(0.5))


def _filmed(shot: np.ndarray, rng: np.random.Generator, real: bool) -> np.ndarray:
    """Mirrored and recoloured; and at times sharpened, with changing light, noise or a hole."""
    x = shot[:, :, :: rng.choice([1, -1]), rng.permutation(3)] / np.float32(255)
    if rng.random() < 0.6:
        x = np.float32(np.exp(rng.uniform(-0.2, 0.8))) * (x - x[0].mean()) + np.float32(
            rng.uniform(0.25, 0.6)
        )
    if rng.random() < 0.12:
        light = 0.02 * rng.random() * (_wander(rng, len(x)) + rng.random() * rng.normal(size=len(x)))
        x *= np.exp(light, dtype="float32")[:, None, None, None]
    if rng.random() < (0.2 if real else 0.6):
        x -= (
            0.3
            * rng.random()
            * sum(ndimage.correlate1d(x, [1, -2, 1], axis, mode="nearest") for axis in (1, 2))
        )
    if rng.random() < (0.1 if real else 0.5):
        x += 0.03 * rng.random() ** 2 * rng.standard_normal((*x.shape[:3], 1), "float32")
    if rng.random() < (0.1 if real else 0.4):  # the coloured fringes that a camera's mosaic gives to edges
        edges = sum(
            np.abs(ndimage.correlate1d(x[..., 1:2], [1, -2, 1], axis, mode="nearest")) for axis in (1, 2)
        )
        x += 0.25 * rng.random() * edges * rng.standard_normal(x.shape, "float32")
    x = np.rint(255 * np.clip(x[..., [0, 0, 0]] if rng.random() < 0.08 else x, 0, 1)) / 255
    if rng.random() < 0.03:
        x[:, np.asarray(_silhouette(rng, (_SIZE[1], _SIZE[0]), 1.0)) > 127] = np.nan
    return x


def _irregular(rng: np.random.Generator, length: int) -> np.ndarray:
    """The numbers of frames of which some are repeated or dropped, in a pattern or at random."""
    if rng.random() < 0.6:
        pace = rng.choice([1 / 3, 1 / 2, 2 / 3, 4 / 5, 5 / 6, 6 / 5])
        numbers = pace * np.arange(length) + rng.random()
    else:
        numbers = np.cumsum(rng.choice([0, 1, 2], length, p=[0.07, 0.86, 0.07]))
    return np.minimum(numbers.astype(int), _LONGEST - 1)


class _Shots:
    def __init__(self, videos: Videos) -> None:
        cameras = [
            sinav.Settings((128, 208), _LONGEST, fps, fov, speed=(1, 16), streets=True)
            for fov, fps in _CAMERAS
        ]
        cameras += [sinav.Settings((128, 208), _LONGEST, fps, fov, rooms=True) for fov, fps in _ROOMS]
        self.videos, self.drive = videos, drives(cameras, _WORLDS)

    def draw(self, rng: np.random.Generator, length: int) -> np.ndarray:
        if length > _LONGEST:
            raise InputError(f"Everyday shots have {_LONGEST} frames at most, but {length} are needed.")
        kind = rng.choice(list(_SHARES), p=list(_SHARES.values()))
        order = _irregular(rng, length) if rng.random() < _IRREGULAR else np.arange(length)
        if kind == "rain":
            dbz = showers(rng, order[-1] + 1, (_SIZE[0], _SIZE[1]))
            shot = np.minimum(dbz / rng.uniform(*_RAIN_RANGE), 1)[order, ..., None].repeat(3, axis=-1)
        else:
            shot = _filmed(getattr(self, f"_{kind}")(rng, order[-1] + 1), rng, kind == "video")[order]
        if rng.random() < (
            _RAIN_OUTAGES if kind == "rain" else _OUTAGES
        ):  # It is forecast further after one.
            shot[rng.integers(4, 9) :][: rng.integers(1, 11)] = np.nan
        return shot

    def _video(self, rng: np.random.Generator, length: int) -> np.ndarray:
        """A window on real footage, at a random scale, rate and direction of time. Few are still."""
        while True:
            video = self.videos.video(rng)
            stride = min(int(rng.choice([*_STRIDES], p=[*_STRIDES.values()])), len(video) // length)
            start = rng.integers(len(video) - stride * (length - 1))
            frames = video[start::stride][:length][:: -1 if rng.random() < 0.3 else 1]
            zoom = np.min(video.shape[1:3] / _SIZE) ** rng.uniform(0.2, 1)
            corner = rng.uniform(0, 1, 2) * np.maximum(video.shape[1:3] - zoom * _SIZE, 0)
            (top, left), (bottom, right) = corner.astype(int), (corner + zoom * _SIZE).astype(int)
            changes = np.diff(frames[:, top:bottom:4, left:right:4, 1].astype("float32"), axis=0)
            if np.sqrt(np.median(np.square(changes).mean(axis=(1, 2)))) > 5 * rng.random() - 0.3:
                break
        path = np.zeros((length, 2))
        if rng.random() < 0.25:
            pan = np.stack([_wander(rng, length) for _ in range(2)], axis=1) * (0.3, 1)
            path = zoom * (rng.exponential(1.0) * pan + (rng.random() < 0.3) * shake(rng, length, _SHAKE))
        return _windows(frames, corner + path, zoom)

    def _drive(self, rng: np.random.Generator, length: int) -> np.ndarray:
        frames, zoom = self.drive(rng)[rng.integers(_LONGEST - length + 1) :][:length], rng.uniform(1, 1.2)
        corner = rng.uniform(5, frames.shape[1:3] - zoom * _SIZE - 5)
        return _windows(frames, corner + rng.random() ** 0.5 * shake(rng, length, _SHAKE), zoom)

    def _collage(self, rng: np.random.Generator, length: int) -> np.ndarray:
        """A frame, and cut-outs of others in front of it, each gliding, looming and turning on its own."""
        count, (height, width) = rng.integers(1, 5), _SIZE
        fixed_camera = count > 1 and rng.random() < 0.5
        path = shake(rng, length, _SHAKE) * (not fixed_camera and rng.random() < 0.3)
        canvases = [Image.new("RGB", (2 * width, 2 * height)) for _ in range(length)]
        for layer in range(count):
            picture, zoom = self.videos.texture(rng, 128, 192), rng.uniform(1.1, 2.0)
            if layer:
                picture.putalpha(_silhouette(rng, picture.size, zoom))
                picture = picture.convert("RGBa")  # or Pillow would premultiply it for every frame
            pace = 0.0 if fixed_camera and not layer else min(rng.exponential(2.0), 6.0)
            down, across, looming, spin = (pace * _wander(rng, length) for _ in range(4))
            centres = np.array(picture.size[::-1]) / 2 + zoom * (np.stack([0.5 * down, across], 1) + path)
            zooms, angles = zoom * np.exp(np.tanh(0.004 * looming)), 0.002 * (1 + layer) * spin
            for t, canvas in enumerate(canvases):
                seen = view(picture, centres[t], zooms[t], angles[t], _SIZE, Image.Resampling.BILINEAR)
                canvas.paste(seen, mask=seen if layer else None)
        return np.array([each.resize((width, height), Image.Resampling.LANCZOS) for each in canvases])
