"""Training clips for the papers' networks: everyday video, simulated drives and synthetic motion.

Footage that stands still or moves erratically teaches a network to copy, and synthetic motion alone teaches
it nothing about real scenes. So the three are mixed, and real clips are kept only where they move steadily.
"""

from pathlib import Path

import numpy as np
from footage import Footage, cached
from jitter import camera_path
from PIL import Image, ImageDraw, ImageFilter
from tqdm import tqdm

from precnet_keras.data_utils import sinav

FRAMES, HEIGHT, WIDTH = 8, 48, 64
SHARES = {"video": 0.36, "drive": 0.32, "collage": 0.32}

_SIZE = np.array([HEIGHT, WIDTH])
_WORLDS = 400
# A car's camera: about 250 pixels of focal length, at town and road speeds.
_DRIVING = sinav.Settings(size=(144, 224), frames=10, fov=48, speed=(2, 15), pan=6)
_LEAST_CHANGE = 1.5  # grey levels a frame, on average, below which a window counts as still


def _simulate() -> np.ndarray:
    worlds = (sinav.make_world(seed, _DRIVING) for seed in tqdm(range(_WORLDS), "Worlds", disable=None))
    return np.array([[frame.pixels for frame in sinav.render(world, channels=()).frames] for world in worlds])


def _moves_steadily(window: np.ndarray) -> bool:
    """Whether every frame changes by a similar amount, and two steps change it more than one.

    That rules out still stretches, cuts, repeated frames and mere noise.
    """
    grey = window[..., 1].astype("float32")
    one, two = (np.abs(grey[gap:] - grey[:-gap]).mean(axis=(1, 2)) for gap in (1, 2))
    even = 0.4 * one.mean() < one.min() and one.max() < 2 * one.mean()
    return bool(even and one.mean() > _LEAST_CHANGE and two.mean() > 1.25 * one.mean())


def _crop(frame: np.ndarray, corner: np.ndarray, zoom: float) -> np.ndarray:
    """The window from a (row, column) on, where a pixel covers `zoom` of the frame's."""
    (top, left), (bottom, right) = corner, np.minimum(corner + zoom * _SIZE, frame.shape[:2])
    box = (left, top, right, bottom)
    return np.asarray(Image.fromarray(frame).resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS, box))


def _view(picture: Image.Image, centre: np.ndarray, zoom: float, angle: float) -> np.ndarray:
    """The window around a (row, column), turned by `angle` radians."""
    cos, sin = zoom / 2 * np.cos(angle), zoom / 2 * np.sin(angle)
    left, top = centre[1] - cos * WIDTH + sin * HEIGHT, centre[0] - sin * WIDTH - cos * HEIGHT
    matrix = (cos, -sin, left, sin, cos, top)
    view = picture.transform(
        (2 * WIDTH, 2 * HEIGHT), Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC
    )
    return np.asarray(view.reduce(2), "float32")


def _shake(rng: np.random.Generator) -> np.ndarray:
    return np.stack([camera_path(rng, FRAMES, vertical) for vertical in (True, False)], axis=1).clip(-6, 6)


class EverydayClips:
    """Draws random clips of (FRAMES, HEIGHT, WIDTH, 3) floats.

    Args:
        footage: A folder of videos.
        cache: Where the decoded videos and the simulated drives are kept. They take about 4 GB.
    """

    def __init__(self, footage: Path, cache: Path) -> None:
        self.footage = Footage(footage, cache, FRAMES, 2 * HEIGHT)
        self.drives = cached(cache / "drives.npy", _simulate)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        kind = rng.choice(list(SHARES), p=list(SHARES.values()))
        clip = getattr(self, f"_{kind}")(rng).astype("float32") / 255
        if kind != "drive" and rng.random() < 0.5:
            clip = clip[::-1]
        if kind == "drive" or rng.random() < 0.5:
            # Sunlit scenes have more contrast than this footage, and clip their highlights.
            gain = np.exp(rng.uniform(-0.1, 1.0 if kind == "drive" else 0.7))
            clip = (clip[..., rng.permutation(3)] - clip.mean()) * gain + rng.uniform(0.25, 0.6)
        if kind != "video":
            clip = clip + rng.standard_normal(clip.shape, "float32") * (0.015 * rng.random() ** 4)
        return np.clip(clip[:, :, :: rng.choice([1, -1])], 0, 1).astype("float32")

    def _video(self, rng: np.random.Generator) -> np.ndarray:
        """A window on real footage, at a random scale and rate."""
        while True:
            video = self.footage.video(rng)
            stride = rng.integers(1, min(4, (len(video) - 1) // (FRAMES - 1)) + 1)
            start = rng.integers(len(video) - stride * (FRAMES - 1))
            frames = video[start::stride][:FRAMES]
            zoom = rng.uniform(1, min(np.divide(video.shape[1:3], 1.7 * _SIZE).min(), 2.2))
            corner = rng.uniform(0, video.shape[1:3] - zoom * _SIZE)
            (top, left), (bottom, right) = corner.astype(int), (corner + zoom * _SIZE).astype(int)
            if _moves_steadily(frames[:, top:bottom:3, left:right:3]):
                return np.stack([_crop(frame, corner, zoom) for frame in frames])

    def _drive(self, rng: np.random.Generator) -> np.ndarray:
        """Of three windows on a simulated drive, the one where most happens, from a shaking camera."""
        drive = self.drives[rng.integers(len(self.drives))]
        frames = drive[rng.integers(len(drive) - FRAMES + 1) :][:FRAMES]
        zoom = rng.uniform(1, 1.4)

        def change(corner: np.ndarray) -> float:
            (top, left), (bottom, right) = corner.astype(int), (corner + zoom * _SIZE).astype(int)
            return np.abs(np.subtract(*frames[:2, top:bottom, left:right], dtype="float32")).mean()

        corner = max(rng.uniform(6, frames.shape[1:3] - zoom * _SIZE - 6, (3, 2)), key=change)
        return np.stack(
            [_crop(frame, corner + each, zoom) for frame, each in zip(frames, _shake(rng), strict=True)]
        )

    def _collage(self, rng: np.random.Generator) -> np.ndarray:
        """A frame, and cut-outs of others in front of it, each gliding, looming and turning on its own."""
        clip = np.zeros((FRAMES, HEIGHT, WIDTH, 3), "float32")
        layers = rng.integers(1, 4)
        fixed_camera = layers > 1 and rng.random() < 0.4
        shake = _shake(rng) if not fixed_camera and rng.random() < 0.4 else np.zeros((FRAMES, 2))
        for layer in range(layers):
            picture, zoom = self.footage.texture(rng, 96, 96), rng.uniform(1.1, 2.2)
            middle = np.array(picture.size[::-1]) * rng.uniform(0.42, 0.58, 2)
            if layer:
                picture.putalpha(_silhouette(rng, picture.size, middle, zoom))
            pace = 0.0 if fixed_camera and not layer else min(rng.exponential(2.2), 7.0)
            velocity = pace * rng.normal(size=2) * (0.5, 1)
            acceleration = velocity * rng.normal(0, 0.05) + 0.02 * pace * rng.normal(size=2)
            looming, spin = pace * rng.normal(0, (0.008, 0.004))
            for t, moment in enumerate(np.arange(FRAMES) - FRAMES / 2):
                centre = middle + zoom * (velocity * moment + acceleration * moment**2 / 2 + shake[t])
                view = _view(picture, centre, zoom * np.exp(looming * moment), spin * moment)
                cover = view[..., 3:] / 255 if layer else 1
                clip[t] += cover * (view[..., :3] - clip[t])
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
