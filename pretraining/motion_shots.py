"""Training shots for `precnet_motion`: everyday video, simulated streets and synthetic motion.

A shot makes its frames only when they are asked for, because a long forecast skips most of them.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from footage import Footage, cached
from jitter import camera_path
from PIL import Image, ImageDraw, ImageFilter
from tqdm import trange

from precnet_keras.data_utils import sinav

HEIGHT, WIDTH = 96, 128
SHARES = {"video": 0.52, "drive": 0.33, "collage": 0.15}
SHORTEST, LONGEST = 14, 48  # frames

_SIZE = np.array([HEIGHT, WIDTH])
_WORLDS = 200


class Shot(NamedTuple):
    """`frame(t)` is (HEIGHT, WIDTH, 3) floats, for t below `length`."""

    frame: Callable[[int], np.ndarray]
    length: int


def _simulate() -> np.ndarray:
    """Drives from a car's camera, which has about 250 pixels of focal length."""
    settings = sinav.Settings(size=(128, 208), frames=28, fov=45, speed=(2, 16), streets=True)
    worlds = (sinav.make_world(seed, settings) for seed in trange(_WORLDS, desc="Worlds", disable=None))
    return np.array([[frame.pixels for frame in sinav.render(world, channels=()).frames] for world in worlds])


def _window(frames: np.ndarray, corners: np.ndarray, zoom: float) -> Shot:
    """From a (row, column) for each frame on, where a pixel covers `zoom` of the frame's."""
    corners = np.clip(corners, 0, np.maximum(frames.shape[1:3] - zoom * _SIZE, 0))

    def frame(t: int) -> np.ndarray:
        (top, left), (bottom, right) = corners[t], np.minimum(corners[t] + zoom * _SIZE, frames.shape[1:3])
        view = Image.fromarray(frames[t]).resize(
            (WIDTH, HEIGHT), Image.Resampling.LANCZOS, (left, top, right, bottom)
        )
        return np.asarray(view, "float32") / 255

    return Shot(frame, len(frames))


def _shake(rng: np.random.Generator, frames: int) -> np.ndarray:
    return np.stack([camera_path(rng, frames, vertical) for vertical in (True, False)], axis=1).clip(-12, 12)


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


def _filmed(shot: Shot, rng: np.random.Generator, real: bool) -> Shot:
    """Mirrored and recoloured; and at times sharpened, with changing light, noise or missing pixels."""
    order, mirror, seed = rng.permutation(3), rng.choice([1, -1]), rng.integers(2**31)
    gain, level = (
        (np.exp(rng.uniform(-0.2, 0.8)), rng.uniform(0.25, 0.6)) if rng.random() < 0.6 else (1, None)
    )
    mean = float(shot.frame(0).mean())
    light = np.ones(shot.length)
    if rng.random() < 0.12:
        light = np.exp(
            0.02 * rng.random() * (_wander(rng, shot.length) + rng.random() * rng.normal(size=shot.length))
        )
    noise = 0.03 * rng.random() ** 2 if rng.random() < (0.1 if real else 0.5) else 0.0
    sharpening = 0.3 * rng.random() if rng.random() < (0.2 if real else 0.6) else 0.0
    colourless, hole = rng.random() < 0.08, rng.random() < 0.03
    missing = np.asarray(_silhouette(rng, (WIDTH, HEIGHT), 1.0))[..., None] > 127 if hole else False

    def frame(t: int) -> np.ndarray:
        x = shot.frame(t)[:, ::mirror, order]
        x = np.float32(light[t] * gain) * (x - mean) + np.float32(light[t] * (level or mean))
        if sharpening:
            around = np.pad(x, [(1, 1), (1, 1), (0, 0)], "edge")
            x += sharpening * (
                4 * x - around[2:, 1:-1] - around[:-2, 1:-1] - around[1:-1, 2:] - around[1:-1, :-2]
            )
        if noise:
            x += np.float32(noise) * np.random.default_rng([seed, t]).standard_normal(
                (HEIGHT, WIDTH, 1), "float32"
            )
        x = np.rint(255 * np.clip(x[..., [0, 0, 0]] if colourless else x, 0, 1)) / 255
        return np.where(missing, np.float32(np.nan), x) if hole else x

    return Shot(frame, shot.length)


class Shots:
    """Draws random shots.

    Args:
        footage: A folder with a folder of videos for each source.
        cache: Where the decoded videos and the simulated drives are kept. They take about 4 GB.
        held_out: Sources to leave out.
    """

    def __init__(self, footage: Path, cache: Path, held_out: Sequence[str] = ()) -> None:
        self.footage = Footage(footage, cache, SHORTEST, WIDTH, 0.7, held_out)
        self.drives = cached(cache / "streets.npy", _simulate)

    def draw(self, rng: np.random.Generator) -> Shot:
        kind = rng.choice(list(SHARES), p=list(SHARES.values()))
        return _filmed(getattr(self, f"_{kind}")(rng), rng, kind == "video")

    def _video(self, rng: np.random.Generator) -> Shot:
        """A window on real footage, at a random scale, rate and direction of time. Few are still."""
        while True:
            video = self.footage.video(rng)
            stride = min(rng.choice([1, 2, 3, 4], p=[0.3, 0.3, 0.33, 0.07]), len(video) // SHORTEST)
            start = rng.integers(len(video) - stride * (SHORTEST - 1))
            frames = video[start::stride][:LONGEST][:: -1 if rng.random() < 0.3 else 1]
            zoom = np.min(video.shape[1:3] / _SIZE) ** rng.uniform(0.2, 1)
            corner = rng.uniform(0, 1, 2) * np.maximum(video.shape[1:3] - zoom * _SIZE, 0)
            (top, left), (bottom, right) = corner.astype(int), (corner + zoom * _SIZE).astype(int)
            sample = frames[:SHORTEST, top:bottom:4, left:right:4, 1].astype("float32")
            if (
                np.sqrt(np.median(np.square(np.diff(sample, axis=0)).mean(axis=(1, 2))))
                > 5 * rng.random() - 0.3
            ):
                break
        path = np.zeros((len(frames), 2))
        if rng.random() < 0.25:
            pan = np.stack([_wander(rng, len(frames)) for _ in range(2)], axis=1) * (0.3, 1)
            path = zoom * (rng.exponential(1.0) * pan + (rng.random() < 0.3) * _shake(rng, len(frames)))
        return _window(frames, corner + path, zoom)

    def _drive(self, rng: np.random.Generator) -> Shot:
        frames, zoom = self.drives[rng.integers(len(self.drives))], rng.uniform(1, 1.2)
        corner = rng.uniform(5, frames.shape[1:3] - zoom * _SIZE - 5)
        return _window(
            frames[rng.integers(8) :], corner + rng.random() ** 0.5 * _shake(rng, len(frames)), zoom
        )

    def _collage(self, rng: np.random.Generator) -> Shot:
        """A frame, and cut-outs of others in front of it, each gliding, looming and turning on its own."""
        length, layers = rng.integers(SHORTEST, 36), []
        count = rng.integers(1, 5)
        fixed_camera = count > 1 and rng.random() < 0.5
        shake = _shake(rng, length) * (not fixed_camera and rng.random() < 0.3)
        for layer in range(count):
            picture, zoom = self.footage.texture(rng, 128, 192), rng.uniform(1.1, 2.0)
            if layer:
                picture.putalpha(_silhouette(rng, picture.size, zoom))
                picture = picture.convert("RGBa")  # or Pillow would premultiply it for every frame
            pace = 0.0 if fixed_camera and not layer else min(rng.exponential(2.0), 6.0)
            down, across, looming, spin = (pace * _wander(rng, length) for _ in range(4))
            centres = np.array(picture.size[::-1]) / 2 + zoom * (np.stack([0.5 * down, across], 1) + shake)
            layers.append(
                (picture, centres, zoom * np.exp(np.tanh(0.004 * looming)), 0.002 * (1 + layer) * spin)
            )

        def frame(t: int) -> np.ndarray:
            canvas = Image.new("RGB", (2 * WIDTH, 2 * HEIGHT))
            for picture, centres, zooms, angles in layers:
                (row, column), cos, sin = centres[t], *(zooms[t] / 2 * f(angles[t]) for f in (np.cos, np.sin))
                matrix = (
                    cos,
                    -sin,
                    column - cos * WIDTH + sin * HEIGHT,
                    sin,
                    cos,
                    row - sin * WIDTH - cos * HEIGHT,
                )
                view = picture.transform(
                    canvas.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
                )
                canvas.paste(view, mask=view if view.mode == "RGBa" else None)
            return np.asarray(canvas.resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS), "float32") / 255

        return Shot(frame, length)
