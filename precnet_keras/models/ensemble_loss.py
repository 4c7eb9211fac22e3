"""The loss that teaches a network how far its members should spread.

It is the fair CRPS (Ferro, 2014) of two members: of the pixels, of their means over squares, and of the
strength of their edges. The last two see spatial structure, so that neither grain nor blur does well.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.frames import is_measured
from precnet_keras.layers.resampling import pad_to_multiple
from precnet_keras.layers.warping.maps import grey, overall, shrink

_HALVINGS, _STOCK = 4, 65_521
_WEIGHTS = {"pixels": 1.0, "means": 0.3, "edges": 1.0}
_FLAT = 1e-6  # a squared slope below that of rounding to 8 bits


def fair_crps(one: Tensor, other: Tensor, actual: Tensor) -> Tensor:
    """For each picture of a batch. Its expectation is least if the two are drawn as the truth is."""
    return (
        ops.mean(ops.abs(one - actual) + ops.abs(other - actual) - ops.abs(one - other), axis=(1, 2, 3)) / 2
    )


def _noise(first: Tensor) -> Callable[[tuple[Tensor, ...]], Tensor]:
    """A function that takes the next standard normal numbers from a fixed stock."""
    stock = keras.random.normal((_STOCK,), dtype="float32", seed=0)

    def take(shape: tuple[Tensor, ...]) -> Tensor:
        nonlocal first
        places = first + ops.arange(count := math.prod(shape), dtype="int32")
        first = first + count
        return ops.reshape(ops.take(stock, ops.mod(places, _STOCK)), shape)

    return take


def _features(x: Tensor) -> list[tuple[str, Tensor]]:
    x = pad_to_multiple(x, 2**_HALVINGS)
    batch, height, width, _ = ops.shape(x)
    (a, b), (c, d) = (
        ops.unstack(row, 2, axis=3)
        for row in ops.unstack(ops.reshape(x, (batch, height // 2, 2, width // 2, 2, 1)), 2, axis=2)
    )
    edges = ops.sqrt(shrink(ops.square(a - d) + ops.square(b - c) + ops.square(a + d - b - c) / 2) + _FLAT)
    means = shrink(shrink(x))
    return [("pixels", x), ("means", means), ("means", shrink(shrink(means))), ("edges", edges)]


def ensemble_loss(cell: Any, frames: Tensor, outputs: Mapping[str, Tensor], factor: Tensor) -> Tensor:
    """For each clip, in grey and on every second frame, in units of the error that was expected."""

    def frames_of(clips: Tensor) -> Tensor:
        return ops.reshape(clips[:, 1::2], (-1, *ops.shape(clips)[2:]))

    units = {name: frames_of(outputs[name]) for name in cell.member_units}
    units |= {name: grey(x) for name, x in units.items() if name not in ("flowhat", "spread")}
    actual = grey(frames_of(frames))
    measured = is_measured(actual)
    actual = ops.where(measured, actual, 0.0)
    count, rows, columns, _ = ops.shape(units["spread"])
    # The frames choose the noise, so that a run that is resumed goes on as it would have.
    noise = _noise(ops.cast(ops.mod(1e4 * ops.sum(actual), _STOCK), "int32"))
    shapes = [(count, *shape) for shape in cell.noise_shapes(rows, columns)]
    members = [
        ops.where(measured, cell.draw_member(units, list(map(noise, shapes)), factor), 0.0) for _ in range(2)
    ]
    together = zip(*map(_features, (*members, actual)), strict=True)
    loss = sum(
        _WEIGHTS[name] * fair_crps(one, other, truth) for (name, one), (_, other), (_, truth) in together
    )
    loss = loss / ops.stop_gradient(overall(frames_of(outputs["uncertainty"]))[:, 0, 0, 0])
    return ops.mean(ops.reshape(loss, (ops.shape(frames)[0], -1)), axis=1)
