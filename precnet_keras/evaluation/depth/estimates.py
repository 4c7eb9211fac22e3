"""Depth along a recording: from one of our models, a user's function, or the training set's mean."""

import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from precnet_keras.data_utils.depth_maps import mean_depth, require_depth
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.loading import open_data
from precnet_keras.depth import DepthStream, with_camera
from precnet_keras.evaluation.lineup import models_of
from precnet_keras.inference.forecaster import Forecaster, require_finite
from precnet_keras.inference.unit_stream import Units
from precnet_keras.inference.video import stretched

Read = Callable[[int], np.ndarray]
"""Gives a frame of one recording by its number, as floats in [0, 1]."""


class MeanDepth(Forecaster):
    """One map in metres for every frame. `origin` names the training set that it is the mean of."""

    name = "Training-set mean"

    def __init__(self, depth: np.ndarray, origin: str) -> None:
        self.depth, self.origin = depth, origin


def depths(
    method: Forecaster, read: Read, wanted: Sequence[int], units: Sequence[str] = ()
) -> Iterator[Units]:
    """For each `wanted` frame, in rising order, its `depth` and any of these `units` that there are."""
    if isinstance(method, MeanDepth):
        return ({"depth": method.depth} for _ in wanted)
    return (
        _of_model(method, read, wanted, units) if models_of([method]) else _of_function(method, read, wanted)
    )


def _of_model(method: Forecaster, read: Read, wanted: Sequence[int], units: Sequence[str]) -> Iterator[Units]:
    own = [each for each in method.units if each in units]
    stream, chosen = DepthStream(method.model, own, method.name), set(wanted)
    for number in wanted if stream.repeats else range(wanted[-1] + 1):
        found = stream.step(stretched(read(number), method.model))
        if number in chosen:
            depth = require_finite(found["depth"][..., 0], method.name)
            yield {name: found[name] for name in own} | {"depth": depth}


def _of_function(method: Forecaster, read: Read, wanted: Sequence[int]) -> Iterator[Units]:
    frames = np.stack([read(number) for number in range(wanted[-1] + 1)])
    depth = np.asarray(method.function(frames))
    depth = depth[..., 0] if depth.ndim == 4 and depth.shape[3] == 1 else depth
    if depth.ndim != 3 or len(depth) != len(frames) or not depth.size or depth.dtype.kind not in "uif":
        raise InputError(
            f"{method.name} must return metres as (time, height, width), but for {len(frames)} frames it "
            f"gave {depth.dtype} of shape {depth.shape}."
        )
    if not np.isfinite(depth[list(wanted)]).all():
        raise InputError(f"{method.name} gave NaN or infinity for depth. Clip it to a finite distance.")
    return ({"depth": depth[number]} for number in wanted)


def give_camera(methods: Sequence[Forecaster], fov: float | None, camera_height: float | None) -> None:
    """Tell the models that take a camera of this one. If none does, it is refused."""
    ours = [each for each in methods if models_of([each])]
    for each in [x for x in ours if "fov" in x.model.network.architecture] or ours[:1]:
        each.model = with_camera(each.model, fov, camera_height)


def add_mean_depth(methods: list[Forecaster], training_set: str | os.PathLike[str] | None) -> str | None:
    """Add the mean of this set, or else the one that a model remembers. Returns its origin, or None."""
    if training_set is not None:
        with open_data(training_set) as frames:
            require_depth(frames, training_set)
            means = [MeanDepth(mean_depth(frames), frames.name)]
    else:
        models = models_of(methods).items()
        known = {name: model.heads["depth"].baseline for name, model in models if "depth" in model.heads}
        means = [MeanDepth(x, f"the training set of {name}") for name, x in known.items() if x is not None]
    methods += means[:1]
    return means[0].origin if means else None


def describe_mean_depth(origin: str | None) -> str:
    """A report's line on its baseline."""
    if origin is None:
        return "There is no baseline, since no training set is known. Name one with --mean-of."
    return f"The baseline is each pixel's mean depth in {origin}."
