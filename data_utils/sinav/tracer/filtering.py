"""Average a texture, or a painted line, over the patch of surface that one pixel covers."""

import math

import numpy as np

from precnet_keras.data_utils.sinav.textures import DEPTH, LEVEL_STARTS, SIDE
from precnet_keras.data_utils.sinav.tracer.jit import inline
from precnet_keras.data_utils.sinav.tracer.vector import clamp

Pair = tuple[float, float]
_MOST_TAPS = 4


@inline
def _bilinear(textures: np.ndarray, pattern: int, level: int, u: float, v: float) -> Pair:
    side = SIDE >> level
    x, y = u * side - 0.5, v * side - 0.5
    left, top = np.floor(x), np.floor(y)
    x, y = x - left, y - top
    first, second = 0.0, 0.0
    for down in range(2):
        row = LEVEL_STARTS[level] + ((int(top) + down) & (side - 1)) * side
        for across in range(2):
            texel = np.uint64(row + ((int(left) + across) & (side - 1)))
            weight = (x if across else 1 - x) * (y if down else 1 - y)
            first += weight * textures[np.uint64(pattern), texel, 0]
            second += weight * textures[np.uint64(pattern), texel, 1]
    return first, second


@inline
def sample(textures: np.ndarray, pattern: int, repeat: float, at: Pair, across: Pair, down: Pair) -> Pair:
    """A pattern's two channels around `at`, for a pixel whose sides on the surface are `across` and `down`.

    A pixel seen at a slant is long and thin, so it takes several taps along its length.
    """
    wide, tall = math.sqrt(across[0] ** 2 + across[1] ** 2), math.sqrt(down[0] ** 2 + down[1] ** 2)
    length, long = (wide, across) if wide > tall else (tall, down)
    width = max(abs(across[0] * down[1] - across[1] * down[0]) / (length + 1e-12), length / _MOST_TAPS, 1e-9)
    texels = min(max(width / repeat * SIDE, 1.0), SIDE - 1e-6)
    level = 0
    while level < DEPTH - 2 and texels >= 2 << level:
        level += 1
    coarse = texels / (1 << level) - 1
    taps = max(int(length / width + 0.5), 1)
    first, second = 0.0, 0.0
    for tap in range(taps):
        shift = (tap + 0.5) / taps - 0.5
        u, v = (at[0] + shift * long[0]) / repeat, (at[1] + shift * long[1]) / repeat
        for step in range(2 if coarse > 0 else 1):
            a, b = _bilinear(textures, pattern, level + step, u, v)
            weight = coarse if step else 1 - coarse
            first, second = first + weight * a, second + weight * b
    return first / taps, second / taps


@inline
def band(at: float, half: float, blur: float) -> float:
    """The share of a pixel, `blur` wide and centred on `at`, that lies within `half` of zero."""
    return clamp((half - at) / blur + 0.5) - clamp((-half - at) / blur + 0.5)


@inline
def _painted_up_to(at: float, period: float, share: float) -> float:
    whole = np.floor(at / period)
    return (whole * share + min(at / period - whole, share)) * period


@inline
def dashes(at: float, period: float, share: float, blur: float) -> float:
    """The same for a band that fills the first `share` of every `period`."""
    return (
        _painted_up_to(at + blur / 2, period, share) - _painted_up_to(at - blur / 2, period, share)
    ) / blur
