"""Frames and maps as RGB images: uint8 arrays of (height, width, 3)."""

from typing import NamedTuple, Self

import numpy as np
from matplotlib import colormaps

from precnet_keras.data_utils.types import FrameFormat

ERROR_RANGE = 0.5
"""The error that is drawn brightest. It is fixed, so that any two pictures can be compared."""

DEPTH_RANGE = (2.0, 80.0)
_STRIPES = np.array([[120] * 3, [165] * 3], np.uint8)


def hatched(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """The image, with grey stripes drawn on its `missing` pixels. No colour map has anything like them."""
    rows, columns = np.nonzero(missing)
    image[rows, columns] = _STRIPES[(rows + columns) // max(2, max(missing.shape) // 80) % 2]
    return image


def frame_image(frame: np.ndarray) -> np.ndarray:
    """A frame of uint8, or of floats in [0, 1]. Unless it has three channels, their mean is shown as grey."""
    levels = np.atleast_3d(frame if frame.dtype == np.uint8 else np.clip(frame, 0, 1) * 255)
    gaps = np.isnan(levels)
    if gaps.any():
        return hatched(frame_image(np.nan_to_num(frame)), gaps.any(axis=2))
    if levels.shape[2] != 3:
        levels = np.repeat(levels.mean(axis=2, keepdims=True), 3, axis=2)
    return np.rint(levels).astype(np.uint8)


def heat_image(values: np.ndarray, low: float, high: float, colours: str = "inferno") -> np.ndarray:
    """A (height, width) map in a Matplotlib colour map that runs from `low` to `high`. NaN is black."""
    return colormaps[colours]((values - low) / float(high - low or 1), bytes=True)[..., :3]


def depth_image(metres: np.ndarray, span: tuple[float, float] = DEPTH_RANGE) -> np.ndarray:
    """Near is red and far is blue, on a log scale. Gaps are black."""
    low, high = np.log(span)
    return heat_image(np.log(np.where(metres > 0, metres, np.nan)), low, high, "turbo_r")


class Bar(NamedTuple):
    """A colour scale: what it shows, the Matplotlib colour map, and the values at its two ends."""

    label: str
    colours: str
    low: float
    high: float


CHANCE = Bar("Chance (%)", "magma", 0, 100)


class Palette(NamedTuple):
    """How to draw the frames that a network sees. Pictures are drawn as they are.

    Attributes:
        format: That of the frames, if they are measurements.
        low, high: The network's values at the two ends of the colour map.
    """

    format: FrameFormat | None = None
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def of(cls, frame_format: FrameFormat, span: tuple[float, float]) -> Self:
        """The palette for data with these lowest and highest values, in its own units."""
        if not frame_format.measured or frame_format.channels == 3:
            return cls()
        low, high = ((value - frame_format.offset) / frame_format.scale for value in span)
        return cls(frame_format, low, high if high > low else low + 1)

    def frame(self, frame: np.ndarray) -> np.ndarray:
        """A picture as it is, or measurements in a colour map, averaged over their channels."""
        if self.format is None:
            return frame_image(frame)
        values = frame.mean(axis=2)
        return hatched(heat_image(values, self.low, self.high, "viridis"), np.isnan(values))

    def error(self, sizes: np.ndarray) -> np.ndarray:
        """Absolute errors of (height, width, channels), true or expected, averaged over channels."""
        values = sizes.mean(axis=2)
        return hatched(heat_image(values, 0, ERROR_RANGE * (self.high - self.low)), np.isnan(values))

    @staticmethod
    def chance(shares: np.ndarray) -> np.ndarray:
        """Chances of (height, width, channels), averaged over channels."""
        values = shares.mean(axis=2)
        return hatched(heat_image(values, 0, 1, CHANCE.colours), np.isnan(values))

    def label(self, what: str) -> str:
        """The label of a panel of errors. Unless there are bars, it gives their scale."""
        return what if self.format else f"{what}, 0 to {ERROR_RANGE:g}"

    def bars(self, values: bool = True, errors: bool = False) -> list[Bar]:
        """The colour scales of the values and of the errors, in the data's units. Pictures have none."""
        if self.format is None:
            return []
        units, (low, high) = self.format.units, self.format.from_network(np.array([self.low, self.high]))
        of_values = Bar(units or "Value", "viridis", low, high)
        of_errors = Bar(f"Error ({units})" if units else "Error", "inferno", 0, ERROR_RANGE * (high - low))
        return [bar for bar, wanted in ((of_values, values), (of_errors, errors)) if wanted]
