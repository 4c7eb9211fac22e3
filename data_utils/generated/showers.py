"""Made-up rain as a radar sees it: showers that drift with the wind, grow and decay.

The field is a sum of waves, of which the short ones change fastest, as in STEPS (Bowler and others, 2006).
"""

import numpy as np
from scipy import fft, ndimage

_LONGEST_WAVE = (15, 400)  # pixels, beyond which waves grow no stronger. The shortest make scattered showers.
_LIFE = (7, 45)  # scans, for a wave of `_USUAL_WAVE`
_USUAL_WAVE = 16


def showers(rng: np.random.Generator, scans: int, size: tuple[int, int]) -> np.ndarray:
    """(scans, height, width) in dBZ, where 0 is dry and NaN is beyond the radar's reach."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    grid = (3 * size[0] // 2, 3 * size[1] // 2)  # The field repeats, but not within the view.
    waves = (fft.fftfreq(grid[0])[:, None] + 1j * fft.rfftfreq(grid[1])) * np.exp(2j * np.pi * rng.random())
    frequency = np.hypot(np.hypot(between(1, 3) * waves.real, waves.imag), 1 / between(*_LONGEST_WAVE))
    strength = frequency ** -rng.uniform(1.45, 2.0)
    life = between(*_LIFE) * (_USUAL_WAVE * frequency) ** -rng.uniform(0.7, 1.1)
    kept, kept_trend = np.exp(-1 / life), np.exp(-between(2, 20) / life)

    def noise() -> np.ndarray:
        return rng.standard_normal((*waves.shape, 2), "float32").view("complex64")[..., 0]

    def smooth(count: int) -> np.ndarray:
        return ndimage.zoom(rng.normal(size=(count, 3, 4)), (1, size[0] / 3, size[1] / 4), order=2)

    wind = between(0.3, 2.5) * (rng.normal(size=(2, 1, 1)) + 0.25 * rng.random() * smooth(2))  # pixels a scan
    veer, terrain = 0.02 * rng.normal(size=(2, 1, 1)), rng.random() ** 2 * smooth(1)[0]
    spectrum, trend, places, fields = noise(), noise(), np.indices(size, float), []
    gain = np.sqrt(
        (1 - kept**2) * (1 - kept * kept_trend) / (1 + kept * kept_trend)
    )  # It keeps the variance.
    for scan in range(scans):
        trend = kept_trend * trend + np.sqrt(1 - kept_trend**2) * noise()
        spectrum, places = kept * spectrum + gain * trend, places - wind - scan * veer
        fields.append(
            ndimage.map_coordinates(fft.irfft2(strength * spectrum, grid), places, order=1, mode="grid-wrap")
        )
    field = (np.array(fields) - np.mean(fields)) / np.std(fields) + terrain
    above = field - np.quantile(field, 1 - between(0.05, 0.9))
    dbz = rng.uniform(0, 16) * np.clip(between(2, 12) * above, 0, 1) + rng.uniform(25, 50) * np.tanh(
        between(0.25, 0.8) * np.maximum(above, 0)
    )
    dbz = np.maximum(dbz + (dbz > 0) * 1.5 * rng.random() ** 2 * rng.standard_normal(dbz.shape, "float32"), 0)
    if rng.random() < 0.4:
        middle = np.array(size)[:, None, None] * rng.uniform(0.2, 0.8, (2, 1, 1))
        dbz[:, np.hypot(*(np.indices(size) - middle)) > max(size) * rng.uniform(0.4, 0.8)] = np.nan
    return dbz.astype("float32")
