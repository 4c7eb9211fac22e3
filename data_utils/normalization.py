"""Which values the network sees as 0 and 1."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.rain import same_units
from precnet_keras.data_utils.types import FrameFormat

Span = tuple[float, float]
"""The lowest and the highest value."""

EIGHT_BIT = (255.0, 0.0)
"""The scale and offset of ordinary pictures."""

SIXTEEN_BIT = (65535.0, 0.0)
"""The scale and offset of video with more than 8 bits, which is decoded to 16."""

OVERSHOOT = 0.25
"""How far past a model's range, as a share of it, pictures may reach, and measurements may fall."""

HEADROOM = 50.0
"""How many times the range that a model was trained on measurements may reach."""

_WORTH_A_LINE = 0.02


def extent(array: np.ndarray, name: object) -> Span:
    """The lowest and highest measured value. If there is none, infinity and minus infinity."""
    low, high = float(np.fmin.reduce(array, axis=None)), float(np.fmax.reduce(array, axis=None))
    if math.isinf(low) or math.isinf(high):
        code = low if math.isinf(low) else high
        raise InputError(
            f"{name} holds {code}. Give it a finite value, or pass --missing={code} if nothing was measured."
        )
    return (math.inf, -math.inf) if math.isnan(low) else (low, high)


def span_of(arrays: Iterable[np.ndarray], name: object) -> Span:
    """The lowest and highest of all the measured values, of which there must be some."""
    low, high = math.inf, -math.inf
    for array in arrays:
        least, most = extent(array, name)
        low, high = min(low, least), max(high, most)
    return require_measured((low, high), name)


def require_measured(span: Span, name: object) -> Span:
    """The span, unless it is empty."""
    if span[0] > span[1]:
        raise InputError(f"{name} holds NaN or missing values throughout: nothing in it was measured.")
    return span


def unstated_units(dtype: np.dtype, channels: int) -> str | None:
    """The `units` of data that names none. It is a picture if it has 8 bits or three channels."""
    return None if dtype == np.uint8 or channels == 3 else ""


def plausible(like: FrameFormat | None) -> Span:
    """The values that may well be real even if they stand alone, for a model trained on `like`."""
    if like and like.measured:
        return like.offset - OVERSHOOT * like.scale, like.offset + HEADROOM * like.scale
    return 0.0, 255.0


def own_scaling(dtype: np.dtype, span: Span) -> tuple[float, float]:
    """The (scale, offset) that data gets when no model or option sets one."""
    low, high = span
    if dtype == np.uint8:
        return EIGHT_BIT
    if low < 0:
        return (high - low) or 1.0, low
    if dtype.kind in "ui":
        # The sensor's likely bit depth, which leaves room for brighter footage from the same camera.
        return float(max(255, 2 ** int(high).bit_length() - 1)), 0.0
    return (1.0 if high == 0 or 0.1 < high <= 1 else high), 0.0


def overshoot(span: Span, scale: float, offset: float) -> float:
    """How far the values reach past the range, as a share of it. Rounding error does not count."""
    past = max(offset - span[0], span[1] - offset - scale) / scale
    return past if past > 1e-6 else 0.0


def for_model(
    dtype: np.dtype,
    span: Span,
    own: FrameFormat,
    like: FrameFormat,
    name: object,
    report: Callable[[str], object],
) -> FrameFormat:
    """The format `own`, with the range in which to show its data to a model that was trained on `like`.

    Measurements keep the model's units. Pictures have no units to keep, so where either side is a picture,
    or their units differ, the data's own range fills the model's.
    """
    ours, theirs = (own.scale, own.offset), (like.scale, like.offset)
    found = f"{name} has values from {span[0]:g} to {span[1]:g} {own.units or ''}".rstrip()
    low, high = like.offset, like.offset + like.scale
    trained = f"the model was trained on {low:g} to {high:g} {like.units or ''}".rstrip()
    if dtype == np.uint8 and own.units is None:
        if theirs not in (ours, (1.0, 0.0)):
            report(f"{name} is 8-bit, but {trained}: its full range stands for the model's.")
        return own
    past = overshoot(span, *theirs)
    if like.measured or (theirs != EIGHT_BIT and like.channels != 3):
        unrelated = bool(own.units and like.units and not same_units(own.units, like.units))
        unrelated |= dtype == np.uint16 and ours == SIXTEEN_BIT and theirs == (1.0, 0.0)
    elif theirs == EIGHT_BIT:
        unrelated = own.units is not None or past > 0 or ours in (SIXTEEN_BIT, (1.0, 0.0))
    else:
        unrelated = own.units is not None or past > OVERSHOOT or ours == SIXTEEN_BIT
    if unrelated:
        if ours != theirs:
            top = own.offset + own.scale
            report(f"{found}, but {trained}: {own.offset:g} to {top:g} stands for the model's range.")
        return own
    cure = f"train on a set made with `precnet prepare --range {min(span[0], low):g} {max(span[1], high):g}`"
    if span[0] < low - OVERSHOOT * like.scale or span[1] > low + HEADROOM * like.scale:
        raise InputError(f"{found}, but {trained}. Convert it to the model's units, or {cure}.")
    if past > _WORTH_A_LINE:
        below = f" To forecast values below {low:g}, {cure}." if span[0] < low else ""
        report(f"{found}, and {trained}. Values beyond that are kept.{below}")
    units = own.units or (own.units if like.units is None else like.units)
    return replace(own, scale=like.scale, offset=like.offset, units=units)
