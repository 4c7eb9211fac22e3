"""How surprising a prediction error is, given the errors just before it."""

from collections import deque

import numpy as np
from scipy import ndimage
from skimage.measure import block_reduce

THRESHOLD = 4.5
"""A frame that scores this much is an event."""

WARM_UP = 10
"""Frames at the start that score 0: the model is settling, and there is no past to compare with."""

_BLOCKS = 32  # across the shorter side of a frame
_PAST = 10  # frames
_PATCH, _SURROUND = 3, 5  # blocks
_EDGE = 3  # blocks in which things slide into view all the time
_PATCH_FLOOR, _FRAME_FLOOR = 0.003, 1e-4  # squared errors too small to matter


class Novelty:
    """Scores each frame's error as a multiple of the largest recent one, in any patch or over the frame.

    Errors are averaged over small blocks before they are squared. A slightly misplaced edge cancels out in
    that, and something new does not.
    """

    def __init__(self) -> None:
        self._patches: deque[np.ndarray] = deque(maxlen=_PAST)
        self._frames: deque[float] = deque(maxlen=_PAST)
        self._seen = 0

    def score(self, error: np.ndarray) -> float:
        """Take in one frame's prediction minus the frame, as (height, width, channels)."""
        side = max(1, min(error.shape[:2]) // _BLOCKS)
        energy = np.square(block_reduce(error, (side, side, 1), np.mean)).mean(axis=-1)
        patches, whole = ndimage.uniform_filter(energy, _PATCH), float(energy.mean())
        score = 0.0
        if self._seen >= WARM_UP:
            usual = ndimage.maximum_filter(np.max(self._patches, axis=0), _SURROUND)
            overall = whole / (max(self._frames) + _FRAME_FLOOR)
            local = (patches / (usual + _PATCH_FLOOR))[_EDGE:-_EDGE, _EDGE:-_EDGE].max(initial=0)
            score = max(overall, local / max(overall, 1))  # a jolt of the camera raises every patch a little
        if self._seen >= 2:  # the first two frames are predicted without any motion to go by
            self._patches.append(patches)
            self._frames.append(whole)
        self._seen += 1
        return float(score)
