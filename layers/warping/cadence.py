"""Repeated frames, which footage has after a change of rate. No time passes at one.

A cadence is (batch, 1, 1, LENGTH), with 1 for each frame that repeated the one before, newest first.
"""

from keras import ops

from precnet_keras.layers.activations import Tensor

_PERIODS = range(2, 7)
LENGTH = 2 * _PERIODS[-1]
_REPEAT = 0.12  # of the last difference between frames. Compression leaves a repeat a little different.
_LONGEST_RUN = 4  # After so many repeats, the picture has stopped.


def is_repeat(cadence: Tensor, difference: Tensor, last_difference: Tensor) -> Tensor:
    """Whether a frame that differs so much from the one before repeats it."""
    stopped = ops.min(cadence[..., :_LONGEST_RUN], axis=-1, keepdims=True) > 0
    return ops.logical_and(difference < _REPEAT * last_difference, ops.logical_not(stopped))


def remember(cadence: Tensor, repeated: Tensor) -> Tensor:
    """The cadence with one more frame."""
    return ops.concatenate([ops.cast(repeated, "float32"), cadence[..., :-1]], axis=-1)


def expects_repeat(cadence: Tensor) -> Tensor:
    """Whether the coming frame will repeat: by a pattern that was seen twice, or else after two repeats."""
    breaks = [ops.abs(cadence[..., :period] - cadence[..., period : 2 * period]) for period in _PERIODS]
    holds = 1 - ops.concatenate([ops.max(each, axis=-1, keepdims=True) for each in breaks], axis=-1)
    by_pattern = ops.max(holds * cadence[..., _PERIODS[0] - 1 : _PERIODS[-1]], axis=-1, keepdims=True)
    stopping = cadence[..., :1] * cadence[..., 1:2] * (1 - ops.max(holds, axis=-1, keepdims=True))
    return by_pattern + stopping > 0
