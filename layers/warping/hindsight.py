"""Cues that tell the network which of its choices would have made the last prediction better.

Each is a correlation between an error and a change that the network could have made, so it is zero where
the network chose well. With them, it adapts to a scene within a few frames.
"""

from collections.abc import Sequence

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion.optical_flow import curvature
from precnet_keras.layers.resampling import smooth, stored
from precnet_keras.layers.warping.maps import QUIET, dot, shrink

_SLIGHT = 1e-3  # a squared flow that is too small to matter
_GAIN = 5  # It brings the cues to about unit size.


def of_flow(missed: Tensor, turns: Tensor) -> Tensor:
    """For each turn of the flow, whether more of it would have helped; and then the size of the miss.

    Args:
        missed: The measured flow less the predicted.
        turns: First all their parts down, and then those to the right.
    """
    (down, right), square = ops.split(turns, 2, axis=-1), dot(missed, missed) + _SLIGHT
    along = (down * missed[..., :1] + right * missed[..., 1:]) / (down * down + right * right + square)
    return ops.concatenate([_GAIN * along, 0.3 * ops.log(square) + 0.5], axis=-1)


def of_pixels(error: Tensor, predicted: Tensor, others: Sequence[Tensor]) -> Tensor:
    """The same for a fine blur, each of some other grey pictures, and a wide blur. It has half their size."""
    changes = [curvature(predicted, 1) + curvature(predicted, 2), *(each - predicted for each in others)]
    changes = stored(ops.concatenate(changes, axis=-1))
    small, small_error = stored(shrink(predicted)), stored(shrink(error))
    wide = stored(smooth(small) - small)
    sums = [shrink(error * changes), small_error * wide, shrink(changes * changes), wide * wide]
    sums = stored(smooth(stored(ops.concatenate([*sums, shrink(error * error)], axis=-1))))
    products, squares = ops.split(sums[..., :-1], 2, axis=-1)
    return -0.5 * _GAIN * products * ops.rsqrt((squares + QUIET**2) * (sums[..., -1:] + QUIET**2))
