"""What scoring yields: mean scores, and a few clips to look at."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from precnet_keras import metrics

NAMES = ("mse", "psnr", "ssim")


def measure(actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For each pair of frames: MSE, PSNR, SSIM, and 1 if the PSNR is at its cap."""
    rows = []
    for pair in zip(actual, predicted, strict=True):
        psnr = metrics.psnr(*pair)
        rows.append((metrics.mse(*pair), psnr, metrics.ssim(*pair), psnr >= metrics.PSNR_CAP))
    return np.array(rows)


@dataclass(frozen=True)
class Scores:
    """One predictor's means over all clips: numbers for `next-frame`, lists by horizon for `multi-frame`.

    Attributes:
        ssim: None in place of a number where frames are smaller than its window.
        psnr_capped: How many frames, over all horizons, had their PSNR capped.
    """

    name: str
    mse: Any
    psnr: Any
    ssim: Any
    psnr_capped: int = 0

    def points(self, score: str) -> dict[int, float]:
        """The known values of `mse`, `psnr` or `ssim`, by horizon from 1."""
        values = getattr(self, score)
        numbered = enumerate(values if isinstance(values, list) else [values], 1)
        return {horizon: value for horizon, value in numbered if value is not None}


def averaged(name: str, sums: np.ndarray, clips: int, by_horizon: bool) -> Scores:
    """Scores from the sum of what `measure` gave for each clip."""
    means = [[None if math.isnan(mean) else mean for mean in row] for row in (sums.T[:3] / clips).tolist()]
    mse, psnr, ssim = (row if by_horizon else row[0] for row in means)
    return Scores(name, mse, psnr, ssim, int(sums[:, 3].sum()))


class Example(NamedTuple):
    """One scored clip.

    Attributes:
        recording, frame: Where its last seen frame lies.
        horizons: The horizons, from 1, of the frames in `actual` and `predicted`.
        predicted: The frames of each model, then of each baseline.
    """

    recording: str
    frame: int
    last_seen: np.ndarray
    horizons: list[int]
    actual: np.ndarray
    predicted: list[np.ndarray]
