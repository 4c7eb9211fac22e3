"""Predict a camera's jitter, which is the change in the whole picture's speed, from its recent jitter.

A car bounces on its springs and a hand shakes, so the whole picture speeds up and slows down in a rhythm. A
history is (batch, 1, 2, 2 * LAGS): for each of the two image axes, the latest changes in the picture's speed,
newest first, and then a 1 for each of them that was really measured.
"""

from typing import Any

import keras
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.convolution import Convolution

LAGS = 8
_HIDDEN = 48


def common_shift(change: Tensor, weight: Tensor, rounds: int, tolerance: float) -> Tensor:
    """What the whole picture shares of a change in flow, as (batch, 1, 1, 2).

    It is a mean that is weighted afresh `rounds` times. A squared difference above `tolerance` counts little.
    """
    trust = weight
    for _ in range(rounds):
        total = ops.sum(trust, axis=(1, 2), keepdims=True) + 1e-6
        shift = ops.sum(trust * change, axis=(1, 2), keepdims=True) / total
        trust = weight / (tolerance + ops.square(change - shift))
    return shift


def remember(history: Tensor, shift: Tensor, measured: Tensor) -> Tensor:
    """The history with one more change. Where `measured` (batch, 1, 1, 1) is 0, it starts afresh."""
    newest = ops.swapaxes(shift, 2, 3)
    parts = [newest, history[..., : LAGS - 1], ops.ones_like(newest), history[..., LAGS:-1]]
    return measured * ops.concatenate(parts, axis=-1)


def error(predicted: Tensor, history: Tensor) -> Tensor:
    """A predicted change less the newest of a history, or 0 if that was not measured."""
    return ops.swapaxes(
        history[..., LAGS : LAGS + 1] * (ops.swapaxes(predicted, 2, 3) - history[..., :1]), 2, 3
    )


def strength(history: Tensor) -> Tensor:
    """The root mean square of the recent changes, as (batch, 1, 2, 1)."""
    count = ops.maximum(ops.sum(history[..., LAGS:], axis=-1, keepdims=True), 1.0)
    return ops.sqrt(ops.sum(ops.square(history[..., :LAGS]), axis=-1, keepdims=True) / count + 1e-6)


class JitterPredictor(keras.layers.Layer):
    """A small network that reads the rhythm of a history and weighs its entries to give the next.

    Untrained, it predicts no change.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        shapes = [(2 * LAGS + 2, _HIDDEN, 1.0), (_HIDDEN, _HIDDEN, 1.0), (_HIDDEN, LAGS, 0.0)]
        self.stages = [
            Convolution([inputs], outputs, 1, gain=gain, name=f"sway_{i}", dtype="float32")
            for i, (inputs, outputs, gain) in enumerate(shapes)
        ]
        self.build()

    def build(self, input_shape: Any = None) -> None:
        """The stages have made their weights already."""

    def call(self, history: Tensor) -> Tensor:
        """The next change, as a flow of (batch, 1, 1, 2)."""
        changes, size = history[..., :LAGS], strength(history)
        rhythm = ops.where(changes[..., :1] < 0, -changes, changes) / size
        axis = ops.zeros_like(size) + ops.array([[1.0], [-1.0]])
        x = ops.concatenate([rhythm, history[..., LAGS:], axis, 0.25 * ops.log(size)], axis=-1)
        for stage in self.stages[:-1]:
            x = ops.relu(stage.convolve(x))
        weights = 2 * ops.tanh(self.stages[-1].convolve(x))
        return ops.swapaxes(ops.sum(weights * changes, axis=-1, keepdims=True), 2, 3)
