"""A tiny fixed camera: boxes go right along an upper lane, and left along a lower one."""

import numpy as np
from scipy import ndimage

SIZE = (64, 80)
UPPER, LOWER = 12, 40
_GROUND = 90 + 120 * ndimage.gaussian_filter(np.random.default_rng(0).random((*SIZE, 1)) - 0.5, (1, 1, 0))


def empty(count, seed=0):
    noise = np.random.default_rng(seed).normal(0, 1, (count, *SIZE, 1))
    return (_GROUND + noise).astype(np.uint8).repeat(3, axis=-1)


def drive(frames, start, top, speed, shape=(10, 14), level=220):
    """Draw a striped box that comes into view at frame `start`, and return the frames that show it."""
    shown, (height, width) = [], shape
    stripes = level - 50 * ((np.arange(height)[:, None] // 5 + np.arange(width) // 5) % 2)
    for time in range(max(start, 0), len(frames)):
        columns = np.arange(width) + int(speed * (time - start)) + (1 - width if speed > 0 else SIZE[1] - 1)
        inside = (columns >= 0) & (columns < SIZE[1])
        frames[time, top : top + height][:, columns[inside]] = stripes[:, inside, None]
        shown += [time] if inside.any() else []
    return shown


def traffic(count, seed=0, lanes=((UPPER, 2), (LOWER, -2))):
    frames, rng = empty(count, seed), np.random.default_rng(seed)
    for top, speed in lanes:
        for start in range(-20, count, 25):
            drive(frames, start + rng.integers(8), top + rng.integers(3), speed, level=rng.integers(200, 250))
    return frames
