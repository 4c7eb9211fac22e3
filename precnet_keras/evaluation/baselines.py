"""Forecasters that need no training."""

import numpy as np
from scipy import ndimage
from skimage.color import rgb2gray
from skimage.registration import optical_flow_ilk, optical_flow_tvl1
from skimage.transform import warp

from precnet_keras.data_utils.missing import gaps_filled
from precnet_keras.inference.forecaster import Forecaster

_FLAT_WINDOW, _MOST_FLAT = 7, 0.15  # Lucas-Kanade is used if at most this share of such windows is flat


def copy_last(seen: np.ndarray, steps: int) -> np.ndarray:
    """The last frame, again and again. Where it is missing, the last value that was measured."""
    return np.stack([gaps_filled(clip)[-1:] for clip in seen]).repeat(steps, axis=1)


def extrapolate_flow(seen: np.ndarray, steps: int) -> np.ndarray:
    """Let the last motion go on.

    The flow from the last frame back to the one before says where each pixel came from. Every step samples
    the step before it at those places (bilinear, edges repeated).
    """
    forecasts = copy_last(seen, steps)
    if min(seen.shape[1:4]) < 2:  # Flow needs two frames, and a gradient along both axes.
        return forecasts
    for (before, frame), forecast in zip((gaps_filled(x)[-2:] for x in seen), forecasts, strict=True):
        places = np.indices(frame.shape[:2]) + _flow(_grey(frame), _grey(before))
        for step in forecast:
            for channel in range(frame.shape[2]):
                step[..., channel] = warp(frame[..., channel], places, order=1, mode="edge")
            frame = step
    return forecasts


def _flow(now: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Lucas-Kanade's, which is better on textured pictures; or TV-L1's, if much of the picture is flat.

    In a flat window, such as dry ground on a radar, Lucas-Kanade has no equations and its flow runs away.
    """
    flat = ndimage.maximum_filter(now, _FLAT_WINDOW) == ndimage.minimum_filter(now, _FLAT_WINDOW)
    if flat.mean() <= _MOST_FLAT and np.abs(flow := optical_flow_ilk(now, before)).max() < max(now.shape):
        return flow
    return optical_flow_tvl1(now, before)


def _grey(frame: np.ndarray) -> np.ndarray:
    return rgb2gray(frame) if frame.shape[2] == 3 else frame.mean(axis=2)


def constant(seen: np.ndarray, steps: int) -> np.ndarray:
    """Blank frames in the mean colour of all the frames seen. A forecast that fades does no better."""
    pixels = np.count_nonzero(~np.isnan(seen), axis=(1, 2, 3), keepdims=True)
    colours = np.nansum(seen, axis=(1, 2, 3), keepdims=True, dtype=np.float64) / np.maximum(pixels, 1)
    return np.broadcast_to(colours, (len(seen), steps, *seen.shape[2:]))


class Baseline(Forecaster):
    """A function of ours, whose forecasts need no check."""

    def forecast(
        self, seen: np.ndarray, steps: int, bounded: bool = False, signals: np.ndarray | None = None
    ) -> np.ndarray:
        return self.function(seen, steps).astype(np.float32)


FRAME_BASELINES = [
    Baseline("Copy last frame", copy_last),
    Baseline("Optical flow", extrapolate_flow),
    Baseline("Constant", constant),
]
