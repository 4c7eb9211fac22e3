"""Training clips for the papers' networks: everyday video, simulated drives and synthetic motion.

Footage that stands still or moves erratically teaches a network to copy, and synthetic motion alone teaches
it nothing about real scenes. So the three are mixed, and real clips are kept only where they move steadily.
"""

import os
from contextlib import ExitStack

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from precnet_keras.data_utils import sinav
from precnet_keras.data_utils.generated.generated_set import Generator
from precnet_keras.data_utils.generated.material import Videos, drives, shake, view, window
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.types import FrameFormat

_SIZE, _LONGEST, _SHAKE = np.array([48, 64]), 10, 6
_SHARES = {"video": 0.36, "drive": 0.32, "collage": 0.32}
# A car's camera: about 250 pixels of focal length, at town and road speeds.
_DRIVING, _WORLDS = sinav.Settings(size=(144, 224), frames=_LONGEST, fov=48, speed=(2, 15), pan=6), 400
_LEAST_CHANGE = 1.5  # grey levels a frame, on average, below which a window counts as still
_TRIES = 10_000


def generator(data: str | os.PathLike[str] | None, stack: ExitStack) -> Generator:
    """Colour clips of 48x64, from a folder of videos."""
    clips = _Clips(Videos(data, stack, _LONGEST, 2 * _SIZE[0]))
    return Generator("everyday clips", clips.draw, format=FrameFormat(fps=10.0))


def _moves_steadily(frames: np.ndarray) -> bool:
    """Whether every frame changes by a similar amount, and two steps change it more than one.

    That rules out still stretches, cuts, repeated frames and mere noise.
    """
    grey = frames[..., 1].astype("float32")
    one, two = (np.abs(grey[gap:] - grey[:-gap]).mean(axis=(1, 2)) for gap in (1, 2))
    even = 0.4 * one.mean() < one.min() and one.max() < 2 * one.mean()
    return bool(even and one.mean() > _LEAST_CHANGE and two.mean() > 1.25 * one.mean())


class _Clips:
    def __init__(self, videos: Videos) -> None:
        self.videos, self.drive = videos, drives([_DRIVING], _WORLDS)

    def draw(self, rng: np.random.Generator, length: int) -> np.ndarray:
        if length > _LONGEST:
            raise InputError(f"Everyday clips have {_LONGEST} frames at most, but {length} are needed.")
        kind = rng.choice(list(_SHARES), p=list(_SHARES.values()))
        clip = getattr(self, f"_{kind}")(rng, length).astype("float32") / 255
        if kind != "drive" and rng.random() < 0.5:
            clip = clip[::-1]
        if kind == "drive" or rng.random() < 0.5:
            # Sunlit scenes have more contrast than this footage, and clip their highlights.
            gain = np.exp(rng.uniform(-0.1, 1.0 if kind == "drive" else 0.7))
            clip = (clip[..., rng.permutation(3)] - clip.mean()) * gain + rng.uniform(0.25, 0.6)
        if kind != "video":
            clip = clip + rng.standard_normal(clip.shape, "float32") * (0.015 * rng.random() ** 4)
        return np.clip(clip[:, :, :: rng.choice([1, -1])], 0, 1).astype("float32")

    def _video(self, rng: np.random.Generator, length: int) -> np.ndarray:
        """A window on real footage, at a random scale and rate."""
        for _ in range(_TRIES):
            video = self.videos.video(rng)
            stride = rng.integers(1, min(4, (len(video) - 1) // (length - 1)) + 1)
            start = rng.integers(len(video) - stride * (length - 1))
            frames = video[start::stride][:length]
            zoom = rng.uniform(1, min(np.divide(video.shape[1:3], 1.7 * _SIZE).min(), 2.2))
            corner = rng.uniform(0, video.shape[1:3] - zoom * _SIZE)
            (top, left), (bottom, right) = corner.astype(int), (corner + zoom * _SIZE).astype(int)
            if _moves_steadily(frames[:, top:bottom:3, left:right:3]):
                return np.stack([window(frame, corner, zoom, _SIZE) for frame in frames])
        raise InputError("Nothing in these videos moves steadily, so they would only teach copying.")

    def _drive(self, rng: np.random.Generator, length: int) -> np.ndarray:
        """Of three windows on a simulated drive, the one where most happens, from a shaking camera."""
        drive = self.drive(rng)
        frames = drive[rng.integers(len(drive) - length + 1) :][:length]
        zoom = rng.uniform(1, 1.4)

        def change(corner: np.ndarray) -> float:
            (top, left), (bottom, right) = corner.astype(int), (corner + zoom * _SIZE).astype(int)
            return np.abs(np.subtract(*frames[:2, top:bottom, left:right], dtype="float32")).mean()

        corner = max(rng.uniform(_SHAKE, frames.shape[1:3] - zoom * _SIZE - _SHAKE, (3, 2)), key=change)
        corners = corner + shake(rng, length, _SHAKE)
        return np.stack([window(*pair, zoom, _SIZE) for pair in zip(frames, corners, strict=True)])

    def _collage(self, rng: np.random.Generator, length: int) -> np.ndarray:
        """A frame, and cut-outs of others in front of it, each gliding, looming and turning on its own."""
        clip = np.zeros((length, *_SIZE, 3), "float32")
        layers = rng.integers(1, 4)
        fixed_camera = layers > 1 and rng.random() < 0.4
        path = (
            shake(rng, length, _SHAKE) if not fixed_camera and rng.random() < 0.4 else np.zeros((length, 2))
        )
        for layer in range(layers):
            picture, zoom = self.videos.texture(rng, 96, 96), rng.uniform(1.1, 2.2)
            middle = np.array(picture.size[::-1]) * rng.uniform(0.42, 0.58, 2)
            if layer:
                picture.putalpha(_silhouette(rng, picture.size, middle, zoom))
            pace = 0.0 if fixed_camera and not layer else min(rng.exponential(2.2), 7.0)
            velocity = pace * rng.normal(size=2) * (0.5, 1)
            acceleration = velocity * rng.normal(0, 0.05) + 0.02 * pace * rng.normal(size=2)
            looming, spin = pace * rng.normal(0, (0.008, 0.004))
            for t, moment in enumerate(np.arange(length) - length / 2):
                centre = middle + zoom * (velocity * moment + acceleration * moment**2 / 2 + path[t])
                near, turned = zoom * np.exp(looming * moment), spin * moment
                seen = np.asarray(
                    view(picture, centre, near, turned, _SIZE, Image.Resampling.BICUBIC).reduce(2), "f"
                )
                cover = seen[..., 3:] / 255 if layer else 1
                clip[t] += cover * (seen[..., :3] - clip[t])
        return clip


def _silhouette(
    rng: np.random.Generator, size: tuple[int, int], middle: np.ndarray, zoom: float
) -> Image.Image:
    """The mask of a pole, a blob or a slab near `middle`."""
    mask = Image.new("L", size)
    centre, reach = middle + zoom * rng.uniform(-20, 20, 2), zoom * np.exp(rng.uniform(0.7, 3.5, 2))
    (top, left), (bottom, right) = centre - reach, centre + reach
    draw = ImageDraw.Draw(mask)
    (draw.ellipse if rng.random() < 0.6 else draw.rectangle)((left, top, right, bottom), fill=255)
    return mask.filter(ImageFilter.BoxBlur(0.5))
