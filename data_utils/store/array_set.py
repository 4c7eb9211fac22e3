"""An array in memory, read like a stored set."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from precnet_keras.data_utils import normalization
from precnet_keras.data_utils.axes import ORDER, clips_shape, find_axes, take_frames
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.missing import as_missing
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import FrameFormat, Recording


class ArraySet(FrameSet):
    """One recording or a batch of clips, which is not copied. Each clip is a recording.

    Args:
        values: uint8, or floats in [0, 1], which every model takes as they are. NaN, and what a masked array
            masks, is missing.
        axes: Their order. By default five axes are (clips, time, height, width, channels), and fewer are
            read as those of a file are.
        fps: The frame rate, if known.
        missing: Further values that stand for a missing one.
    """

    def __init__(
        self, values: Any, axes: str | None = None, fps: float | None = None, missing: Sequence[float] = ()
    ) -> None:
        self.name = "the array"
        self.path, self.raw, self.notes, self.extras, self._arrays = Path("<array>"), True, {}, (), {}
        self._values = values = _as_array(values, missing)
        self._axes = find_axes(
            values.shape, axes or (ORDER if values.ndim == 5 else None), "The array", 'axes="{}"'
        )
        count, self._time, height, width, channels = clips_shape(values.shape, self._axes, "The array")
        self.dtype, self._length = values.dtype, count * self._time
        self.span = (0.0, 255.0) if self.dtype == np.uint8 else normalization.span_of([values], "The array")
        if self.dtype != np.uint8 and (self.dtype.kind != "f" or normalization.overshoot(self.span, 1, 0)):
            raise InputError(
                f"Clips must be uint8, or floats in [0, 1], but got {self.dtype} from {self.span[0]:g} to "
                f"{self.span[1]:g}. Scale them to [0, 1], or pass a .npy file, whose range is found for you."
            )
        self.stored_channels, units = channels, normalization.unstated_units(self.dtype, channels)
        scale = 255.0 if self.dtype == np.uint8 else 1.0
        self.format = FrameFormat(
            height, width, channels, fps, scale, units=units, own_grid=units is not None
        )
        self.recordings = [
            Recording(f"clip {at}", at * self._time, (at + 1) * self._time) for at in range(count)
        ]

    def present_as(self, like: FrameFormat, report: Callable[[str], object]) -> Self:
        """A view in the model's channels. The values are already those that a network takes."""
        return self.in_channels(like.channels)

    def _slice(self, key: str | None, start: int, stop: int) -> np.ndarray:
        self._check_bounds(start, stop)
        clips = range(start // self._time, -(-stop // self._time))
        parts = [
            take_frames(
                self._values.__getitem__,
                self._axes,
                at,
                slice(max(0, start - at * self._time), stop - at * self._time),
            )
            for at in clips
        ]
        return np.concatenate(parts or [take_frames(self._values.__getitem__, self._axes, 0, slice(0))])


def _as_array(values: Any, missing: Sequence[float]) -> np.ndarray:
    kinds = "Data must be a path, a FrameSet, a SequenceGenerator or one array of numbers"
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{kinds}, but got clips of different shapes.") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{kinds}, but got {type(values).__name__} of {array.dtype}.")
    if not (missing or np.ma.is_masked(values)) or (array.dtype.kind != "f" and array.dtype != np.uint8):
        return array
    floats = as_missing(array, missing)
    floats[np.ma.getmaskarray(values)] = np.nan
    return floats / np.float32(255) if array.dtype == np.uint8 else floats
