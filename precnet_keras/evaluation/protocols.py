"""Which frames are seen, and which frames and pixels are scored."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.inference.forecaster import SEEN
from precnet_keras.metrics import DEPTH_CAP, bilinear, depth_errors

PAPER_HORIZONS = {"next-frame": 1, "multi-frame": 15}

SKIP = 5
"""Frames at the start of a recording whose depth is not scored. It leaves 666 of Eigen's 697."""

CROPS = {
    "none": (0.0, 1.0, 0.0, 1.0),
    "garg": (0.40810811, 0.99189189, 0.03594771, 0.96405229),
    "eigen": (0.3324324, 0.91351351, 0.0359477, 0.96405229),
}
"""The top, bottom, left and right of the scored part, as shares of the frame."""

_NEAREST = 1e-3  # metres


@dataclass(frozen=True)
class Protocol:
    """Clips of `seen` frames that are shown and then `horizon` frames that are predicted."""

    name: str
    horizon: int
    overlap: bool
    seen: int = SEEN

    @classmethod
    def named(cls, name: str, horizon: int | None = None, overlap: bool = False, seen: int = SEEN) -> Self:
        """The paper's protocol of that name, with any changes."""
        if name not in PAPER_HORIZONS:
            raise InputError(f"There is no protocol {name!r}. Choose {' or '.join(PAPER_HORIZONS)}.")
        for what, count in (("The horizon", horizon), ("The number of frames seen", seen)):
            if count is not None and count < 1:
                raise InputError(f"{what} must be 1 or more, but got {count}.")
        if name == "next-frame" and horizon not in (None, 1):
            raise InputError(f"A horizon of {horizon} needs the multi-frame protocol.")
        return cls(name, horizon or PAPER_HORIZONS[name], overlap, seen)

    @property
    def length(self) -> int:
        """Frames in a clip."""
        return self.seen + self.horizon

    @property
    def by_horizon(self) -> bool:
        """Whether scores are lists, even of one."""
        return self.name == "multi-frame"

    @property
    def pictured(self) -> np.ndarray:
        """The few horizons that a figure shows, counted from 1."""
        return np.unique(np.linspace(0, self.horizon, 6).round().astype(int).clip(min=1))


@dataclass(frozen=True)
class DepthProtocol:
    """Which pixels are scored, and what is done to an estimate first.

    Attributes:
        crop: A name in `CROPS`.
        cap: Truth at or beyond this many metres is left out, and estimates are clipped to it.
        median_scaling: Scale each estimate so that its median is the truth's, which hides errors of scale.
    """

    crop: str = "none"
    cap: float = DEPTH_CAP
    median_scaling: bool = False

    def __post_init__(self) -> None:
        if self.crop not in CROPS:
            raise InputError(f"The crop must be one of {', '.join(CROPS)}, but got {self.crop!r}.")
        if not _NEAREST < self.cap < math.inf:
            raise InputError(f"The depth cap must be a distance in metres, but got {self.cap!r}.")

    def __str__(self) -> str:
        scaling = "each frame scaled to the truth's median" if self.median_scaling else "none"
        return f"Crop: {self.crop}. Cap: {self.cap:g} m. Scaling: {scaling}."

    def scored(self, truth: np.ndarray) -> np.ndarray:
        """The mask of the pixels of a (height, width) map that count."""
        top, bottom, left, right = (np.repeat(truth.shape, 2) * CROPS[self.crop]).astype(int)
        inside = np.zeros(truth.shape, bool)
        inside[top:bottom, left:right] = True
        return inside & (truth > _NEAREST) & (truth < self.cap)

    def score(
        self, truth: np.ndarray, estimate: np.ndarray, only: np.ndarray | bool = True
    ) -> dict[str, float]:
        """The measures of one frame, whose estimate may have any size. Empty if no pixel counts.

        Args:
            only: A mask that narrows the scored pixels. Any scaling is still that of all of them.
        """
        scored = self.scored(truth)
        if not (kept := scored & only).any():
            return {}
        estimate = np.maximum(bilinear(estimate, truth.shape), _NEAREST)
        scale = np.median(truth[scored]) / np.median(estimate[scored]) if self.median_scaling else 1
        return depth_errors(truth[kept], np.clip(estimate[kept] * scale, _NEAREST, self.cap))
