"""How surprising a prediction error is, given the errors just before it."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from precnet_keras.anomalies.patches import in_cells
from precnet_keras.anomalies.watching import Shown

THRESHOLD = 4.5
"""A frame that scores this much is an event."""

HOLD = 3
"""Frames after an event in which the model is still recovering from it. They start no new one."""

_CELLS = 64  # across the shorter side of a frame; the other lengths are in these
_BLUR, _PATCH, _EDGE = 3, 5, 8
_NEAR, _FAR = 9, 17  # how far an error may have moved: within the past, and since the last frame
_PAST = 10  # frames
_MARGIN = 0.16  # of the shorter side, around the middle of a frame
_PATCH_FLOOR, _WHOLE_FLOOR = 1e-3, 3e-4  # squared errors too small to matter
_MIDDLE_FLOOR = 2e-3  # and such an absolute error


def _unexplained(predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """The squared error of each patch, after a blur and the best shift of up to one cell.

    A slightly misplaced edge cancels out in that, and something new does not.
    """
    height, width, channels = actual.shape
    side = max(1, min(height, width) // _CELLS)
    predicted, actual = (
        ndimage.uniform_filter(in_cells(each, (height // side, width // side)), (_BLUR, _BLUR, 1))
        for each in (predicted, actual)
    )
    shifted = sliding_window_view(np.pad(predicted, [(1, 1), (1, 1), (0, 0)], "edge"), actual.shape)
    differences = shifted.reshape(9, *actual.shape) - actual
    errors = np.einsum("...c,...c->...", differences, differences) / channels
    return ndimage.uniform_filter(ndimage.uniform_filter(errors, (1, _PATCH, _PATCH)).min(axis=0), _PATCH)


class _Errors(NamedTuple):
    patches: np.ndarray
    middle: float  # the plain absolute error there, which also feels a jump of a pixel or two


class Novelty:
    """Scores each frame's error as a multiple of the largest recent one, in any patch or over the frame."""

    def __init__(self) -> None:
        self._past: deque[_Errors] = deque(maxlen=_PAST)

    def scores(self, shown: Shown) -> np.ndarray:
        """A score for each cell."""
        frame, units, age = shown.frame, shown.units, shown.age
        margin = int(_MARGIN * min(frame.shape[:2]))
        middle = (units["Ahat0"] - frame)[margin : -margin or None, margin : -margin or None]
        errors = _Errors(_unexplained(units["Ahat0"], frame), float(np.abs(middle).mean()))
        scores = self._against_past(errors) if self._past else np.zeros_like(errors.patches)
        if age >= 2:  # the first two frames are predicted without any motion to go by
            self._past.append(errors)
        return scores

    def _against_past(self, now: _Errors) -> np.ndarray:
        patches, middles = map(np.array, zip(*self._past, strict=True))
        whole = now.patches.mean()
        nearby = ndimage.maximum_filter(patches.max(axis=0), _NEAR) + ndimage.maximum_filter(
            patches[-1], _FAR
        )
        # A jolt of the camera raises every patch a little, and things slide into view at the edges.
        local, inner = np.zeros_like(now.patches), np.s_[_EDGE:-_EDGE, _EDGE:-_EDGE]
        local[inner] = (now.patches / (nearby + 0.75 * whole + _PATCH_FLOOR))[inner]
        overall = 1.5 * whole / (patches.mean(axis=(1, 2)).max() + _WHOLE_FLOOR)
        overall = max(overall, 1.3 * (now.middle / (middles.max() + _MIDDLE_FLOOR)) ** 2)
        # What the whole frame scores is placed where its errors are.
        spread = (now.patches + _PATCH_FLOOR) / (now.patches.max() + _PATCH_FLOOR)
        return np.maximum(local, float(overall) * spread)
