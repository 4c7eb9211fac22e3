"""How surprising a prediction error is, given the errors just before it."""

from collections import deque

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from skimage.measure import block_reduce

THRESHOLD = 6.0
"""A frame that scores this much is an event."""

WARM_UP = 10
"""Frames at the start that score 0: the model is settling, and there is no past to compare with."""

_CELLS = 64  # across the shorter side of a frame; the other lengths are in these
_BLUR, _PATCH, _EDGE = 3, 5, 6
_NEAR, _FAR = 9, 17  # how far an error may have moved: within the past, and since the last frame
_PAST = 10  # frames
_PATCH_FLOOR, _FRAME_FLOOR = 0.001, 3e-4  # squared errors too small to matter
_WHOLE = 1.5  # the weight of the whole frame's error, beside a patch's


def _unexplained(predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """The squared error of each patch, after a blur and the best shift of up to one cell.

    A slightly misplaced edge cancels out in that, and something new does not.
    """
    side = max(1, min(actual.shape[:2]) // _CELLS)
    predicted, actual = (
        ndimage.uniform_filter(block_reduce(each, (side, side, 1), np.mean), (_BLUR, _BLUR, 1))
        for each in (predicted, actual)
    )
    shifted = sliding_window_view(np.pad(predicted, [(1, 1), (1, 1), (0, 0)], "edge"), actual.shape)
    errors = np.square(shifted.reshape(9, *actual.shape) - actual).mean(axis=-1)
    return ndimage.uniform_filter(ndimage.uniform_filter(errors, (1, _PATCH, _PATCH)).min(axis=0), _PATCH)


class Novelty:
    """Scores each frame's error as a multiple of the largest recent one, in any patch or over the frame."""

    def __init__(self) -> None:
        self._patches: deque[np.ndarray] = deque(maxlen=_PAST)
        self._seen = 0

    def score(self, predicted: np.ndarray, actual: np.ndarray) -> float:
        """Take in one frame and its prediction, as (height, width, channels)."""
        patches = _unexplained(predicted, actual)
        score = self._against_past(patches) if self._seen >= WARM_UP else 0.0
        if self._seen >= 2:  # the first two frames are predicted without any motion to go by
            self._patches.append(patches)
        self._seen += 1
        return score

    def _against_past(self, patches: np.ndarray) -> float:
        past, whole = np.array(self._patches), _WHOLE * patches.mean()
        nearby = ndimage.maximum_filter(past.max(axis=0), _NEAR) + ndimage.maximum_filter(past[-1], _FAR)
        # A jolt of the camera raises every patch a little, and things slide into view at the edges.
        local = (patches / (nearby / 2 + whole + _PATCH_FLOOR))[_EDGE:-_EDGE, _EDGE:-_EDGE]
        return float(max(whole / (past.mean(axis=(1, 2)).max() + _FRAME_FLOOR), local.max(initial=0)))
