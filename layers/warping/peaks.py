"""Give a soft forecast its peaks back, by probability matching (Ebert, 2001).

A forecast that is unsure where a shower will be spreads it out, so it never shows heavy rain at all. Its
order is still good: the wettest place that it shows is the likeliest to be wettest.
"""

import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor

_BINS = 32
_EDGES = np.linspace(0, 1, _BINS + 1, dtype="float32")


def _histogram(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The lowest value, the width of a bin, and how many pixels reach each edge of the bins."""
    low, high = (extreme(x, axis=(1, 2), keepdims=True) for extreme in (ops.min, ops.max))
    reached = x - low >= (high - low) * ops.array(_EDGES)
    return low, (high - low) / _BINS, ops.sum(ops.cast(reached, "float32"), axis=(1, 2), keepdims=True)


def shortfall(x: Tensor, like: Tensor) -> Tensor:
    """How far each pixel of a one-channel map is below the pixel of the same rank in `like`.

    It is read from histograms, since sorting is slow. Nothing is ever lowered: a soft forecast's wide rim of
    light rain makes its error smaller, and does no harm to its peaks.
    """
    (low, width, counts), (their_low, their_width, theirs) = _histogram(x), _histogram(like)
    inside = ops.maximum(theirs[..., :-1] - theirs[..., 1:], 1.0)
    passed = ops.clip((theirs[..., None, :-1] - counts[..., None]) / inside[..., None, :], 0.0, 1.0)
    edges = their_low + their_width * ops.sum(passed, axis=-1)  # where each edge of `x` belongs
    filled = ops.clip((x - low) / ops.maximum(width, 1e-9) - ops.array(_BINS * _EDGES[:-1]), 0.0, 1.0)
    matched = their_low + ops.sum(filled * (edges[..., 1:] - edges[..., :-1]), axis=-1, keepdims=True)
    return ops.relu(matched - x)
