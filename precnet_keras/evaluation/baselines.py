"""Forecasts that need no training. Each takes frames of (time, H, W, C) and returns (steps, H, W, C)."""

import numpy as np
from skimage.color import rgb2gray
from skimage.registration import optical_flow_ilk
from skimage.transform import warp


def copy_last(seen: np.ndarray, steps: int) -> np.ndarray:
    """The last frame, again and again."""
    return np.broadcast_to(seen[-1], (steps, *seen.shape[1:]))


def extrapolate_flow(seen: np.ndarray, steps: int) -> np.ndarray:
    """Let the last motion go on.

    The flow from the last frame back to the one before says where each pixel came from. Every step samples
    the step before it at those places (bilinear, edges repeated).
    """
    frame = seen[-1]
    if min(frame.shape[:2]) < 2:  # Flow needs a gradient along both axes.
        return copy_last(seen, steps)
    places = np.indices(frame.shape[:2]) + optical_flow_ilk(_grey(frame), _grey(seen[-2]))
    result = np.empty((steps, *frame.shape), frame.dtype)
    for step in result:
        for channel in range(frame.shape[2]):
            step[..., channel] = warp(frame[..., channel], places, order=1, mode="edge")
        frame = step
    return result


def _grey(frame: np.ndarray) -> np.ndarray:
    return rgb2gray(frame) if frame.shape[2] == 3 else frame.mean(axis=2)


BASELINES = {"Copy last frame": copy_last, "Optical flow": extrapolate_flow}
