"""The frames that a network takes: uint8, or floats in [0, 1] with NaN for a missing pixel.

The dtype alone decides the scale.
"""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TypeAlias

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from precnet_keras.backend.current import BACKEND
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.normalization import HEADROOM
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.fast_conv.mode import holding

Range: TypeAlias = tuple[float, float]

MEASUREMENTS: Range = (-HEADROOM, HEADROOM)
"""What a model of measurements accepts. New data may lie far outside the range that it was trained on."""

_SLACK = 0.25  # of the range, at either end: added noise and resampling overshoot a little
_CURE = "Pass uint8 frames as they are, divide floats from 0 to 255 by 255, and map -1 to 1 by (x + 1) / 2."
OUT_OF_RANGE = f"Float frames must lie in [0, 1]. {_CURE}"
_accepted: ContextVar[Range | None] = ContextVar("accepted")


def accepted_range(pixel_max: float) -> Range:
    """The lowest and the highest value that a float picture may hold."""
    top = max(1.0, pixel_max)
    return -_SLACK * top, (1 + _SLACK) * top


def _require_dtype(dtype: str) -> None:
    if dtype != "uint8" and "float" not in dtype:
        raise InputError(f"Frames must be uint8, or floats in [0, 1]. Received: dtype={dtype}")


def as_frames(frames: ArrayLike) -> np.ndarray:
    """Frames as a plain array. A masked array becomes floats, with NaN under its mask."""
    if ops.is_tensor(frames):  # It may be on a GPU.
        return ops.convert_to_numpy(frames)
    if not np.ma.is_masked(frames):
        return np.asarray(frames)
    values = np.asarray(frames)
    _require_dtype(values.dtype.name)
    floats = values.astype("float32") / np.float32(255 if values.dtype == np.uint8 else 1)
    return np.where(np.ma.getmaskarray(np.ma.asarray(frames)), np.float32(np.nan), floats)


def as_floats(frames: np.ndarray) -> np.ndarray:
    """A float32 copy, with 8-bit values brought to [0, 1]."""
    return frames / np.float32(255) if frames.dtype == np.uint8 else frames.astype("float32")


def in_channels(frames: np.ndarray, channels: int | None) -> np.ndarray:
    """Grey frames as three equal channels, for a colour network; or what that made of them, as grey again."""
    if (frames.shape[-1:], channels) == ((1,), 3):
        return np.broadcast_to(frames, (*frames.shape[:-1], 3))
    return frames.mean(axis=-1, keepdims=True) if (frames.shape[-1:], channels) == ((3,), 1) else frames


def check_frames(frames: np.ndarray, accepted: Range | None = None) -> None:
    """Refuse an array that a network would turn into nonsense."""
    _require_dtype(frames.dtype.name)
    if frames.dtype == np.uint8 or not frames.size:
        return
    low, high = float(np.fmin.reduce(frames, axis=None)), float(np.fmax.reduce(frames, axis=None))
    if np.isinf([low, high]).any():
        raise InputError("A frame holds infinity. Mark a missing pixel with NaN.")
    least, most = accepted or accepted_range(1.0)
    if low < least or high > most:
        raise InputError(f"Float frames must lie in [0, 1], but these run from {low:g} to {high:g}. {_CURE}")


def checked_frames(frames: ArrayLike, axes: str, channels: int | None, accepted: Range) -> np.ndarray:
    """An array with the named `axes` and then these channels. Grey frames may stand for colour ones."""
    array = in_channels(as_frames(frames), 3) if channels == 3 else as_frames(frames)
    if array.ndim != len(axes.split(",")) + 1 or channels not in (None, array.shape[-1]) or not array.size:
        raise InputError(
            f"Expected frames of shape ({axes}, {channels or 'channels'}). Received: shape={array.shape}"
        )
    check_frames(array, accepted)
    return array


def outside(frames: Tensor, accepted: Range) -> Tensor:
    """Whether any value lies outside a range."""
    return ops.any(ops.logical_or(frames < accepted[0], frames > accepted[1]))


def already_checked() -> AbstractContextManager[None]:
    """Leave `guard` out of what is traced inside the block, because its frames pass `check_frames`."""
    return holding(_accepted, None)


def accepting(accepted: Range) -> AbstractContextManager[None]:
    """Give `guard` this range inside the block, unless the frames are already checked."""
    return holding(_accepted, _accepted.get(accepted) and accepted)


def guard(frames: Tensor, pixel_max: float = 1.0) -> Tensor | None:
    """`check_frames` for a tensor.

    A compiled program cannot always raise. So this also returns a number to add to the outputs: 0, or NaN for
    bad frames. It is None where there is nothing to check.
    """
    accepted = _accepted.get(accepted_range(pixel_max))
    if accepted is None or "float" not in keras.backend.standardize_dtype(frames.dtype):
        return None
    bad = outside(frames, accepted)
    wrapped = (
        'In a model of your own, give uint8 frames an input of that type: keras.Input(..., dtype="uint8").'
    )
    BACKEND.require(ops.logical_not(bad), f"{OUT_OF_RANGE} {wrapped}")
    return ops.where(bad, np.float32(np.nan), np.float32(0))


def is_measured(frames: Tensor) -> Tensor:
    """True where a value is not missing."""
    return ops.logical_not(ops.isnan(frames))


def without_missing(actual: Tensor, predicted: Tensor) -> tuple[Tensor, Tensor]:
    """Both with zeros where `actual` is missing, so that they agree there whatever was predicted."""
    measured = is_measured(actual)
    return ops.where(measured, actual, 0.0), ops.where(measured, predicted, 0.0)


def to_unit_range(frames: Tensor) -> Tensor:
    """Frames as float32: uint8 is divided by 255, and floats are not."""
    dtype = keras.backend.standardize_dtype(frames.dtype)
    _require_dtype(dtype)
    return ops.cast(frames, "float32") / 255.0 if dtype == "uint8" else ops.cast(frames, "float32")


def to_network_frames(clips: Tensor, channels: int) -> Tensor:
    """Clips as float32 with a network's channels. A colour network takes grey as three equal channels.

    Once TensorFlow has seen both, it traces one step for either, in which the channels are not known.
    """
    given = clips.shape[-1]
    if given not in (channels, None) and (given, channels) != (1, 3):
        raise InputError(
            f"Expected clips of (batch, time, height, width, {channels}). Received: {clips.shape}"
        )
    frames = to_unit_range(clips)
    return frames if given == channels else frames + ops.zeros((channels,), "float32")


def with_channels_of(clips: Tensor, predicted: Tensor) -> Tensor:
    """A colour network's prediction, as grey if the clips that it was given are grey."""
    if clips.shape[-1] == predicted.shape[-1]:
        return predicted
    given, grey = ops.shape(clips)[-1], ops.mean(predicted, axis=-1, keepdims=True)
    return grey if clips.shape[-1] == 1 else ops.where(given == 1, grey, predicted)[..., :given]
