"""Training clips that we may redistribute: the simulator, free photos in motion, and free videos."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFilter
from swings import camera_path
from tqdm import trange

from precnet_keras.data_utils import read_footage, sinav

HEIGHT, WIDTH, FRAMES = 64, 80, 7
# In the public domain or under CC0, and shipped inside scikit-image.
PHOTOS = ("astronaut", "camera", "coffee", "chelsea", "rocket", "brick", "grass", "gravel")
# A car's camera: about 250 pixels of focal length, at town and road speeds.
_DRIVING = sinav.Settings(size=(144, 192), frames=12, fov=42, speed=(2, 15), pan=4)
_VIDEO_FRAMES = 600  # the most kept from one video


def _window(picture: Image.Image, centre: np.ndarray, zoom: float) -> np.ndarray:
    """The frame-sized view around a (row, column), where a pixel covers `zoom` of the picture's."""
    top, left = centre - zoom * np.array([HEIGHT, WIDTH]) / 2
    box = (left, top, left + zoom * WIDTH, top + zoom * HEIGHT)
    view = picture.transform((2 * WIDTH, 2 * HEIGHT), Image.Transform.EXTENT, box, Image.Resampling.BICUBIC)
    return np.asarray(view.resize((WIDTH, HEIGHT), Image.Resampling.HAMMING), "float32") / 255


def _compressed(clip: np.ndarray, least: float) -> np.ndarray:
    """As a codec leaves it: a pixel is sent again only once it has changed by `least`, so noise sticks."""
    for before, now in pairwise(clip):
        np.copyto(now, before, where=np.abs(now - before).max(axis=-1, keepdims=True) < least)
    return clip


class Footage:
    """Draws random clips of (FRAMES, HEIGHT, WIDTH, 3) floats."""

    def __init__(self, worlds: int, videos: Sequence[Path]) -> None:
        self.drives = [
            np.stack(
                [frame.pixels for frame in sinav.render(sinav.make_world(n, _DRIVING), channels=()).frames]
            )
            for n in trange(worlds, desc="Worlds", disable=None)
        ]
        self.photos = [Image.fromarray(getattr(skimage.data, name)()).convert("RGB") for name in PHOTOS]
        self.videos = [
            np.stack([frame.pixels for _, frame in zip(range(_VIDEO_FRAMES), clip.frames, strict=False)])
            for video in videos
            for clip in read_footage(video, size=(128, 224))[1]
        ]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        kind = rng.random()
        shake = np.stack([camera_path(rng, FRAMES, vertical) for vertical in (True, False)], axis=1)
        if kind < 0.25:
            clip = self._collage(rng, shake * (rng.random() < 0.7))
        elif kind < 0.45 and self.videos:
            clip = self._cut_out(rng, self.videos, 0 * shake, rng.integers(1, 4))
        else:
            clip = self._cut_out(rng, self.drives, shake, 1)
        # Real cameras have more contrast than the simulator, clip their highlights, and add noise.
        gain = np.exp(rng.uniform(-0.1, 0.9))
        clip = (clip[..., rng.permutation(3)] - clip.mean()) * gain + rng.uniform(0.3, 0.55)
        clip += rng.standard_normal(clip.shape, "float32") * (0.025 * rng.random() ** 3)
        clip = np.clip(clip[:, :, :: rng.choice([1, -1])], 0, 1).astype("float32")
        return _compressed(clip, rng.uniform(0.005, 0.03)) if rng.random() < 0.25 else clip

    def _cut_out(
        self, rng: np.random.Generator, recordings: list[np.ndarray], shake: np.ndarray, stride: int
    ) -> np.ndarray:
        """Of two windows on a recording, the one where more happens."""
        frames = recordings[rng.integers(len(recordings))]
        size = np.array([HEIGHT, WIDTH])
        shake = shake.clip(-8, 8)

        def candidate() -> tuple[float, np.ndarray, np.ndarray]:
            start = rng.integers(len(frames) - stride * (FRAMES - 1))
            top, left = corner = rng.integers(8, frames.shape[1:3] - size - 8)
            clip = frames[start::stride][:FRAMES]
            ends = clip[[0, -1], top : top + HEIGHT, left : left + WIDTH].astype("float32")
            return float(np.abs(ends[0] - ends[1]).mean()), clip, corner + size / 2

        _, clip, centre = max(candidate(), candidate(), key=lambda each: each[0])
        boxes = [
            np.concatenate([centre + each - size / 2, centre + each + size / 2])[[1, 0, 3, 2]]
            for each in shake
        ]
        views = [
            Image.fromarray(frame).resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS, tuple(box))
            for frame, box in zip(clip, boxes, strict=True)
        ]
        return np.stack(views).astype("float32") / 255

    def _collage(self, rng: np.random.Generator, shake: np.ndarray) -> np.ndarray:
        """A photo, and cut-outs of others in front of it, each gliding and looming at a speed of its own."""
        clip = np.zeros((FRAMES, HEIGHT, WIDTH, 3), "float32")
        time = np.arange(FRAMES) - FRAMES / 2
        for layer in range(rng.integers(1, 4)):
            photo = self.photos[rng.integers(len(self.photos))]
            zoom, middle = rng.uniform(1.2, 2.2), np.array(photo.size[::-1]) * rng.uniform(0.42, 0.58, 2)
            if layer:
                photo = _cut_out_of(photo, rng, middle, zoom)
            pace = rng.exponential(2.0) * (layer > 0 or rng.random() < 0.7)
            velocity, looming = pace * rng.normal(size=2) * (0.4, 1), pace * rng.normal(-0.004, 0.01)
            acceleration = velocity * rng.normal(0, 0.06) + 0.03 * pace * rng.normal(size=2)
            for t, moment in enumerate(time):
                centre = middle + zoom * (velocity * moment + acceleration * moment**2 / 2 + shake[t])
                view = _window(photo, centre, zoom * np.exp(looming * moment))
                clip[t] += (view[..., 3:] if layer else 1) * (view[..., :3] - clip[t])
        return clip


def _cut_out_of(photo: Image.Image, rng: np.random.Generator, middle: np.ndarray, zoom: float) -> Image.Image:
    """The photo, transparent but for a pole, a blob or a slab."""
    mask = Image.new("L", photo.size)
    centre, reach = middle + zoom * rng.uniform(-25, 25, 2), zoom * np.exp(rng.uniform(0.7, 3.7, 2))
    box = np.concatenate([centre - reach, centre + reach])[[1, 0, 3, 2]].tolist()
    draw = ImageDraw.Draw(mask)
    (draw.ellipse if rng.random() < 0.5 else draw.rectangle)(box, fill=255)
    cut = photo.copy()
    cut.putalpha(mask.filter(ImageFilter.BoxBlur(0.5)))
    return cut
