"""Predictors that need no training."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage
from skimage.color import rgb2gray
from skimage.registration import optical_flow_ilk, optical_flow_tvl1
from skimage.transform import warp

from precnet_keras.data_utils.depth_maps import mean_depth, require_depth
from precnet_keras.data_utils.loading import open_data
from precnet_keras.data_utils.missing import gaps_filled
from precnet_keras.evaluation.predictors import Predictor, Read, models_of
from precnet_keras.inference.stream import Units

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


class Baseline(Predictor):
    """A function of ours, whose forecasts need no check."""

    def forecast(self, seen: np.ndarray, steps: int, bounded: bool = True) -> np.ndarray:
        return self._function(seen, steps).astype(np.float32)


FRAME_BASELINES = [
    Baseline("Copy last frame", copy_last),
    Baseline("Optical flow", extrapolate_flow),
    Baseline("Constant", constant),
]


class MeanDepth(Predictor):
    """One map in metres for every frame. `origin` names the training set that it is the mean of."""

    name = "Training-set mean"

    def __init__(self, depth: np.ndarray, origin: str) -> None:
        self._depth, self.origin = depth, origin

    def depths(self, read: Read, wanted: Sequence[int], units: Sequence[str] = ()) -> Iterator[Units]:
        return ({"depth": self._depth} for _ in wanted)


def add_mean_depth(predictors: list[Predictor], training_set: str | os.PathLike[str] | None) -> str | None:
    """Add the mean of this set, or else the one that a model remembers. Returns its origin, or None."""
    if training_set is not None:
        with open_data(training_set) as frames:
            require_depth(frames, training_set)
            means = [MeanDepth(mean_depth(frames), frames.name)]
    else:
        models = models_of(predictors).items()
        known = {name: model.heads["depth"].baseline for name, model in models if "depth" in model.heads}
        means = [MeanDepth(x, f"the training set of {name}") for name, x in known.items() if x is not None]
    predictors += means[:1]
    return means[0].origin if means else None


def describe_mean_depth(origin: str | None) -> str:
    """A report's line on its baseline."""
    if origin is None:
        return "There is no baseline, since no training set is known. Name one with --mean-of."
    return f"The baseline is each pixel's mean depth in {origin}."
