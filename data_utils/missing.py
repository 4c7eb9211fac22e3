"""Missing values. Once read they are NaN, whatever stood for them in the file."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from precnet_keras.data_utils import normalization
from precnet_keras.data_utils.io.errors import InputError

NO_ECHO_DBZ = -32.0
"""The reflectivity of dry ground: the floor of the usual 8-bit scale."""

_MOST_CODES = 2
"""How many fill values are looked for at each end of the range."""
_FLATTENED = 0.1
"""The other values are flattened if they get less than this share of the range."""


def as_missing(values: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    """A copy as floats, with NaN in place of each of the `codes`."""
    floats = values.astype(values.dtype if values.dtype.kind == "f" else np.result_type(values, np.float32))
    with np.errstate(over="ignore"):  # A code is rounded as the values were, so -9999 matches in float16.
        floats[np.isin(floats, np.asarray(codes).astype(floats.dtype))] = np.nan
    return floats


def calibrated(
    stored: np.ndarray,
    gain: float,
    offset: float,
    fills: Sequence[float],
    dry: Sequence[float] = (),
    floor: float = 0,
) -> np.ndarray:
    """`gain * stored + offset`, but NaN for each of the `fills`, and `floor` for each `dry` code."""
    if (gain, offset) == (1, 0) and not (fills or dry):
        return stored
    values = as_missing(stored, fills)
    no_echo = np.isnan(as_missing(values, dry)) & ~np.isnan(values)
    measured = np.where(no_echo, floor, values.astype(np.float64) * gain + offset)
    return measured.astype(values.dtype if (gain, offset) == (1, 0) else np.result_type(values, np.float32))


def _spelled(code: Any) -> str:
    """With the fewest digits that tell it from the other values of its type."""
    return str(int(code)) if abs(float(code)) < 1e10 and code == int(code) else str(code)


def _missing_option(code: Any) -> str:
    """The option as it must be typed. A number such as -1e+30 would pass for an option of its own."""
    text = _spelled(code)
    return f"--missing{'=' if re.match(r'-.*[a-z]', text) else ' '}{text}"


def ever_measured(clips: np.ndarray) -> np.ndarray:
    """True where any frame has a value. Time is the fourth axis from the end, and keeps a length of 1."""
    return ~np.isnan(clips).all(axis=-4, keepdims=True)


def nearest_measured(frame: np.ndarray) -> np.ndarray:
    """A (height, width, channels) frame in which each missing value is the nearest measured one, or 0."""
    from scipy import ndimage  # It takes longer to import than most commands take to start.

    filled = np.nan_to_num(frame)
    for plane, gaps in zip(np.moveaxis(filled, -1, 0), np.moveaxis(np.isnan(frame), -1, 0), strict=True):
        if gaps.any() and not gaps.all():
            plane[:] = plane[tuple(ndimage.distance_transform_edt(gaps, None, False, True))]
    return filled


def gaps_filled(clip: np.ndarray) -> np.ndarray:
    """Frames for a method that knows no gaps: a missing value is the pixel's latest, or else the nearest."""
    if not np.isnan(clip).any():
        return clip
    filled = clip.copy()
    for t in range(1, len(clip)):
        np.copyto(filled[t], filled[t - 1], where=np.isnan(filled[t]))
    filled[-1] = nearest_measured(filled[-1])
    for t in reversed(range(len(clip) - 1)):
        np.copyto(filled[t], filled[t + 1], where=np.isnan(filled[t]))
    return filled


class Extremes:
    """The few lowest and highest distinct values seen so far, which give away an undeclared fill value."""

    def __init__(self) -> None:
        self._values: np.ndarray | None = None

    def update(self, pixels: np.ndarray) -> None:
        """Take in a frame."""
        known, kept = self._values, _MOST_CODES + 2
        if known is None or len(known) < 2 * kept:
            news = pixels[pixels == pixels]  # NaN equals nothing.
        else:
            news = pixels[(pixels < known[kept - 1]) | (pixels > known[-kept])]
        values = np.unique(news if known is None else np.concatenate([known, news]))
        self._values = np.delete(values, slice(kept, max(kept, len(values) - kept)))

    def check(self, name: object, plausible: normalization.Span, report: Callable[[str], object]) -> None:
        """Name any lone values that would flatten the rest, and refuse those that are not `plausible`."""
        values = self._values
        if values is None or len(values) < 3:
            return

        def scale(part: np.ndarray) -> float:
            return normalization.own_scaling(values.dtype, (float(part[0]), float(part[-1])))[0]

        counts = range(_MOST_CODES + 1)
        for low, high in sorted(((low, high) for low in counts for high in counts), key=sum):
            rest = values[low : max(0, len(values) - high)]
            if len(rest) > 1 and scale(rest) < _FLATTENED * scale(values):
                break
        else:
            return
        codes = np.setdiff1d(values, rest)
        line = (
            f"{name} holds {' and '.join(map(_spelled, codes))}, but all its other "
            f"values lie from {rest[0]:g} to {rest[-1]:g}. If that stands for missing data, pass "
            f"{' '.join(map(_missing_option, codes))}. A code for dry ground takes --no-echo instead."
        )
        if float(codes[0]) < plausible[0] or float(codes[-1]) > plausible[1]:
            raise InputError(
                f"{line} If it was measured, use `precnet prepare --range {values[0]:g} {values[-1]:g}`."
            )
        report(line)
