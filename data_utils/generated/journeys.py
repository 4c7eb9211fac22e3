"""Simulated drives, flights and walks through rooms with their depth, as an ordinary camera records them."""

import io
import itertools
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from precnet_keras.data_utils import sinav
from precnet_keras.data_utils.depth_maps import ON_THE_CAMERA, to_stored
from precnet_keras.data_utils.generated.generated_set import Generator
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.sinav.solids import rotation
from precnet_keras.data_utils.types import FrameFormat

_FORMAT, _SIZE = FrameFormat(128, 416, fps=10.0, fit="stretch"), (152, 312)
_JOURNEY = 26  # frames, within which a car may come to a stop
_SKY, _FLYING_SKY = 150.0, 250.0  # metres
_COVERED = 0.18  # the share of the outdoor clips that have something fixed to the camera
_KINDS = {"room": 0.28, "drive": 0.44, "jam": 0.14, "flight": 0.03, "glare": 0.11}  # In glare, half is white.


def generator(data: object, stack: ExitStack) -> Generator:
    """A new world for every clip."""
    if data is not None:
        raise InputError("This recipe simulates all its clips, so it takes no data.")
    return Generator("simulated journeys", _clip, format=_FORMAT)


def _recorded(rng: np.random.Generator, frames: np.ndarray) -> np.ndarray:
    """Frames with a lens's blur, a tone curve, a drifting exposure, noise and JPEG's blocks."""
    blur, noise, quality = rng.uniform(0, 0.7), rng.uniform(0, 3), int(rng.integers(65, 98))
    gamma, gains = rng.uniform(1, 2.4), np.exp(np.cumsum(rng.normal(0, 0.012, len(frames))))
    white = max(np.percentile(frames[0], rng.uniform(85, 100)), 40)
    recorded = []
    for frame, gain in zip(frames, gains, strict=True):
        curve = (255 * gain * (np.arange(256) / white) ** gamma).astype("float32")
        pixels = gaussian_filter(curve[frame], (blur, blur, 0), truncate=2.0)
        pixels += noise * rng.standard_normal((*frame.shape[:2], 1), "float32")
        file = io.BytesIO()
        Image.fromarray(pixels.clip(0, 255).round().astype("uint8")).save(file, "JPEG", quality=quality)
        recorded.append(np.asarray(Image.open(file)))
    return np.stack(recorded)


def _outdoors(rng: np.random.Generator, kind: str, length: int) -> tuple[sinav.World, sinav.Light]:
    jam, flight = kind == "jam", kind == "flight"
    streets = jam or rng.random() < (0.85 if kind == "drive" else 0.3)
    speed = (0, float(rng.choice([2, 4] if jam else [8, 15, 15, 30]))) if streets else (0, 15)
    pan = 30 if not streets or rng.random() < 0.05 else 0
    fov, fps = (
        rng.uniform(*((58, 72) if rng.random() < 0.6 else (45, 100))),
        int(rng.choice([10, 10, 10, 25])),
    )
    settings = sinav.Settings(_SIZE, max(length, _JOURNEY), fps, fov, speed, pan, bool(streets))
    world = sinav.make_world(int(rng.integers(2**31)), settings, seed=1)
    # The camera's mounting: at times it looks back or aside, and it is seldom quite level.
    yaw = rng.choice([0, np.pi, np.pi / 2, -np.pi / 2], p=[0.84, 0.1, 0.03, 0.03]) + rng.normal(0, 0.02)
    down = rng.uniform(0, 0.9) if flight else rng.normal(0, 0.1 if rng.random() < 0.2 else 0.015)
    poses = world.journey.poses.copy()
    poses[:, :3, :3] = poses[:, :3, :3] @ rotation(1, yaw) @ rotation(0, -down)
    poses[:, 2, 3] += rng.uniform(3, 40) if flight else 0
    light = world.light.on_scale("shadows", int(rng.integers(2, 9))) if streets else world.light
    return replace(world, journey=replace(world.journey, poses=poses)), light


def _room(rng: np.random.Generator, length: int) -> tuple[sinav.World, sinav.Light]:
    fps, fov = int(rng.choice([5, 10, 10, 10, 30])), rng.uniform(50, 100)
    world = sinav.make_world(
        int(rng.integers(2**31)), sinav.Settings(_SIZE, length, fps, fov, rooms=True), seed=1
    )
    return world, replace(
        world.light.on_scale("shadows", int(rng.integers(1, 6))), exposure=rng.uniform(0.7, 2)
    )


def _smeared(rng: np.random.Generator, frames: np.ndarray, world: sinav.World) -> np.ndarray:
    """Frames that are blurred as the camera turns while its shutter is open."""
    axes = world.journey.poses[: len(frames) + 1, :3, :3]
    turns = np.einsum("tij,ti->tj", axes[1:, :, :2], axes[:-1, :, 2])[:, ::-1]
    sigmas = 0.12 * rng.random() * np.abs(turns) * world.settings.intrinsics[0, 0]
    return np.stack(
        [gaussian_filter(x, (*sigma, 0), truncate=2.0) for x, sigma in zip(frames, sigmas, strict=True)]
    )


def _cover(rng: np.random.Generator, frames: np.ndarray, metres: np.ndarray) -> None:
    """Put a bonnet or a caption in front of the scene."""
    y, x = np.meshgrid(np.linspace(0, 1, _SIZE[0]), np.linspace(-1, 1, _SIZE[1]), indexing="ij")
    grain = rng.standard_normal((*_SIZE, 1))
    if rng.random() < 0.7:
        mask = y > rng.uniform(0.56, 0.92) + rng.uniform(0, 0.15) * (x - rng.normal(0, 0.2)) ** 2
        shading = gaussian_filter(grain, (*rng.uniform(2, 20, 2), 0))
        paint = (
            rng.uniform(10, 150)
            * rng.uniform(0.7, 1, 3)
            * np.exp(rng.uniform(0.02, 0.4) * shading / shading.std())
        )
    else:
        mask = (np.abs(y - rng.choice([0.06, 0.94])) < 0.035) & (np.abs(x - rng.uniform(-0.6, 0.6)) < 0.35)
        paint = 255.0 * (gaussian_filter(grain, (1.2, 0.7, 0)) > 0.05).repeat(3, axis=-1)
    frames[:, mask] = paint.clip(0, 255)[mask]
    # Every second pixel keeps the depth behind, so the network learns to doubt it and still find the ground.
    metres[:, mask & (np.indices(_SIZE).sum(axis=0) % 2 == 0)] = ON_THE_CAMERA / 2


def _clip(rng: np.random.Generator, length: int) -> dict[str, np.ndarray]:
    kind = str(rng.choice(list(_KINDS), p=list(_KINDS.values())))
    world, light = _room(rng, length) if kind == "room" else _outdoors(rng, kind, length)
    as_rendered = kind == "glare" or rng.random() < 0.15
    level = int(rng.choice([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10]) if as_rendered else rng.integers(5, 9))
    light = light.on_scale("illumination", 10 if kind == "glare" else level)
    rendered = list(
        itertools.islice(sinav.render(world, light, channels=["metres"], workers=1).frames, length)
    )
    pixels = np.stack([frame.pixels for frame in rendered])
    metres = np.minimum(
        [frame.extras["metres"] for frame in rendered], _FLYING_SKY if kind == "flight" else _SKY
    )
    if kind == "room":
        pixels = _smeared(rng, pixels, world)
    elif rng.random() < _COVERED:
        _cover(rng, pixels, metres)
    return {"clips": pixels if as_rendered else _recorded(rng, pixels), "depth": to_stored(metres)}
