"""Seamless procedural textures, and their pyramids for filtering."""

from enum import IntEnum
from functools import cache

import numpy as np

SIDE = 256
LEVEL_STARTS = np.cumsum([0] + [(SIDE >> level) ** 2 for level in range(SIDE.bit_length() - 1)])


class Pattern(IntEnum):
    """A texture has two channels: how much of the tint replaces the colour, and a gain on both."""

    MOTTLE = 0
    STONE = 1
    BRICKS = 2
    PLANKS = 3
    STRIPES = 4
    CHECKS = 5
    SPOTS = 6
    WINDOWS = 7
    GLAZING = 8
    BARK = 9
    LEAVES = 10
    PAINT = 11
    SOIL = 12
    CLOUDS = 13


def _noise(rng: np.random.Generator, slope: float, lowest: float = 2, stretch: float = 1) -> np.ndarray:
    """Noise of unit variance whose amplitude falls as frequency ** -slope. At 1, all octaves are equal."""
    frequency = np.hypot(np.fft.fftfreq(SIDE)[:, None] * stretch, np.fft.rfftfreq(SIDE)) * SIDE
    amplitude = frequency / (frequency**2 + lowest**2) ** ((slope + 1) / 2)
    noise = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((SIDE, SIDE))) * amplitude)
    return noise / noise.std()


def _step(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(values)


def _cells(rng: np.random.Generator, rows: int, columns: int, bond: float = 0) -> tuple[np.ndarray, ...]:
    """A grid: each texel's distance from its cell's middle, across and up (0 to 1), and a value per cell."""
    up, across = (np.mgrid[:SIDE, :SIDE] + 0.5) / SIDE
    row = (up * rows).astype(int)
    across = (across * columns + bond * row) % columns
    value = rng.random((rows, columns))[row, across.astype(int)]
    return abs(across % 1 * 2 - 1), abs(up * rows % 1 * 2 - 1), value


def _draw(pattern: Pattern) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(pattern.value)
    grain = _noise(rng, 1.0)
    worn = 1 + 0.13 * grain
    match pattern:
        case Pattern.MOTTLE:
            return _step(_noise(rng, 1.3)), 1 + 0.2 * grain
        case Pattern.STONE:
            cracks = np.exp(-((_noise(rng, 2.2, 3) * 9) ** 2))
            return _step(_noise(rng, 1.3)), (1 + 0.27 * grain) * (1 - 0.5 * cracks)
        case Pattern.BRICKS:
            across, up, value = _cells(rng, 16, 8, bond=0.5)
            return (across > 0.93) | (up > 0.86), worn * (0.7 + 0.6 * value)
        case Pattern.PLANKS:
            across, _, value = _cells(rng, 1, 16)
            return value, (1.1 + 0.2 * _noise(rng, 0.9, stretch=8)) * np.where(across > 0.86, 0.35, 1)
        case Pattern.STRIPES:
            return _cells(rng, 4, 1)[1] > 0.5, worn
        case Pattern.CHECKS:
            across, up, _ = _cells(rng, 4, 4)
            return (across > 0.5) ^ (up > 0.5), worn
        case Pattern.SPOTS:
            return _step(8 * (_noise(rng, 3.5, 9) - 0.4)), worn
        case Pattern.WINDOWS | Pattern.GLAZING:
            across, up, value = _cells(rng, 4, 5)
            wide, tall = (0.42, 0.48) if pattern == Pattern.WINDOWS else (0.88, 0.56)
            pane = (across < wide) & (up < tall) & (across > 0.04)
            trim = (across < wide + 0.09) & (up < tall + 0.08)
            wall = np.where(trim, 1.45, np.where(up > 0.95, 0.7, 1))
            return pane, worn * np.where(pane, 0.4 + 2.5 * value**3, wall)
        case Pattern.BARK:
            return _step(grain), 1 + 0.4 * _noise(rng, 0.9, 6, stretch=6)
        case Pattern.LEAVES:
            clumps = _noise(rng, 1.2, 9)
            lit_from_above = clumps - np.roll(clumps, -3, axis=0)
            return _step(clumps), 0.25 + 1.5 * _step(0.7 * clumps + 0.55 * lit_from_above)
        case Pattern.PAINT:
            return _step(_noise(rng, 2.0)), 1 + 0.06 * grain
        case Pattern.SOIL:
            return _step(1.3 * _noise(rng, 1.2, 3)), 1 + 0.3 * _noise(rng, 0.85, 3)
        case Pattern.CLOUDS:
            return 0.5 + 0.2 * _noise(rng, 1.9, 4), 1 + 0.1 * _noise(rng, 1.7, 5)


@cache
def pyramids() -> np.ndarray:
    """(pattern, texel, 2): every pattern at full size, then halved again and again, row by row."""
    level = np.array([np.stack(_draw(pattern), axis=-1) for pattern in Pattern], np.float32).clip(min=0)
    levels = [level]
    while level.shape[1] > 1:
        for axis in (1, 2):
            # A [1, 3, 3, 1] filter leaves much less aliasing than the mean of two texels does.
            pairs = level + np.roll(level, -1, axis)
            smooth = (np.roll(pairs, 1, axis) + 2 * pairs + np.roll(pairs, -1, axis)) / 8
            level = smooth.take(np.arange(0, level.shape[axis], 2), axis)
        levels.append(level)
    return np.concatenate([level.reshape(len(Pattern), -1, 2) for level in levels], axis=1)
