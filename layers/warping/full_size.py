"""Predict a large frame with a network that sees it shrunk by a whole factor, by moving its own pixels."""

import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.frames import is_measured
from precnet_keras.layers.motion.optical_flow import curvature, warp
from precnet_keras.layers.resampling import pad_to_multiple, smooth
from precnet_keras.layers.warping.drawing import sampling_blur, within_range
from precnet_keras.layers.warping.maps import grey

_FADING = 2  # Detail too fine for the network to see fades as this power of the finest that it does see.
_FAINT = 1e-5  # a squared curvature too small to tell how much of it was kept


def shrunk(frames: Tensor, factor: int) -> Tensor:
    """The mean of each square's measured pixels, or NaN if it has none."""
    frames = pad_to_multiple(frames, factor)
    measured = is_measured(frames)
    means = [
        ops.average_pool(x, factor, factor, data_format="channels_last")
        for x in (ops.where(measured, frames, 0.0), ops.cast(measured, "float32"))
    ]
    return means[0] / means[1]


def enlarged(x: Tensor, factor: int, like: Tensor) -> Tensor:
    """The reverse of `shrunk`, by bilinear interpolation."""
    offsets = (np.arange(factor, dtype="float32") + 0.5) / factor - 0.5
    for axis in (2, 1):
        places, shape = np.arange(x.shape[axis]), list(x.shape)
        before, after = (ops.take(x, np.clip(places + d, 0, places[-1]), axis=axis) - x for d in (-1, 1))
        x, before, after = (ops.expand_dims(each, axis + 1) for each in (x, before, after))
        offset = ops.array(offsets.reshape(-1, *[1] * (3 - axis)))
        shape[axis] *= factor
        x = ops.reshape(x + ops.relu(-offset) * before + ops.relu(offset) * after, shape)
    return x[:, : like.shape[1], : like.shape[2]]


def redraw(picture: Tensor, small: Tensor, predicted: Tensor, displacement: Tensor, factor: int) -> Tensor:
    """The prediction at the size of `picture`.

    Where the network has only moved the small picture, this is the large one, moved likewise. Where it has
    softened or replaced it, the large one fades, and the network's own prediction takes its place.

    Args:
        picture, small: The last real frame, and the same as the network saw it.
        predicted, displacement: The network's `Ahat0` and `flowhat`.
    """
    moved, spread = warp(small, displacement), sampling_blur(displacement)
    moved = moved - (spread[..., :1] * curvature(moved, 1) + spread[..., 1:] * curvature(moved, 2))
    had, has = (curvature(x, 1) + curvature(x, 2) for x in (moved, predicted))
    shared, whole = ops.split(smooth(ops.concatenate([grey(had * has), grey(had * had)], -1)) + _FAINT, 2, -1)
    kept = ops.clip(shared / whole, 0.0, 1.0) ** _FADING
    rest, flow, kept = (
        enlarged(x, factor, picture) for x in (predicted - kept * moved, factor * displacement, kept)
    )
    return within_range(kept * warp(picture, flow) + rest, picture)
