"""Made-up camera shake, and the training of the jitter's predictor on it."""

import keras
import numpy as np
from scipy.signal import lfilter

from precnet_keras.layers.motion.camera_jitter import LAGS, JitterPredictor

_SETTLING = 60  # frames for a spring to forget that it started at rest


def _spring(rng: np.random.Generator, frames: int, cycles: float, damping: float) -> np.ndarray:
    """A damped spring under random knocks, at `cycles` a frame, scaled to accelerations of about 1."""
    angle = 2 * np.pi * cycles
    decay = np.exp(-damping * angle)
    knocks = lfilter(
        [1, rng.uniform(0.3, 1)], [1, -rng.uniform(0, 0.8)], rng.standard_t(6, frames + _SETTLING)
    )
    path = lfilter([1], [1, -2 * decay * np.cos(angle), decay**2], knocks)
    return path[_SETTLING:] / np.diff(path, 2).std()


def camera_path(rng: np.random.Generator, frames: int, vertical: bool) -> np.ndarray:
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


def train_sway(sway: JitterPredictor, rng: np.random.Generator, paths: int, epochs: int) -> None:
    """Teach it the next acceleration of such paths, from anything between 1 and `LAGS` noisy measurements."""
    length = 3 * LAGS
    true = np.diff([[camera_path(rng, length + 2, axis == 0) for axis in (0, 1)] for _ in range(paths)], 2)
    true = np.lib.stride_tricks.sliding_window_view(true, LAGS + 1, axis=-1)[:, :, ::3, ::-1]
    true = true.swapaxes(1, 2).reshape(-1, 1, 2, LAGS + 1)
    known = np.arange(LAGS) < rng.integers(1, 2 * LAGS, (len(true), 1, 1, 1)).repeat(2, axis=2)
    seen = (true[..., 1:] + rng.normal(0, 0.015, known.shape)) * known
    histories = np.concatenate([seen, known], axis=-1).astype("float32")
    targets = true[..., :1].swapaxes(2, 3).astype("float32")
    model = keras.Sequential([keras.Input(histories.shape[1:]), sway])
    rate = keras.optimizers.schedules.CosineDecay(5e-3, epochs * (len(targets) // 256 + 1))
    model.compile(keras.optimizers.Adam(rate), loss=keras.losses.Huber(0.2))
    model.fit(histories, targets, batch_size=256, epochs=epochs, verbose=2)
