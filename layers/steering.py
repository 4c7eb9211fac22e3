"""Let signals steer any network: they scale and shift some of its units (FiLM; Perez and others, 2018), and
move its predicted frame as the camera is about to move.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.convolution import Convolution
from precnet_keras.layers.motion.optical_flow import warp
from precnet_keras.layers.warping.motion import camera_flow

Changes = Mapping[str, Callable[[Tensor], Tensor]]

LAGS = 5
"""How many of the latest rows are read."""

_HIDDEN = 32
SWERVE, _SWERVE_RATE = "swerve", 10.0
_LARGEST = 5.0  # usual sizes, beyond which a signal is clipped
_USUAL = 90  # the percentile of a signal's deviations that is its usual size


class Signal(NamedTuple):
    """A column: its mean, and the usual sizes of its distance from that and of its change in a frame."""

    name: str
    mean: float = 0.0
    scale: float = 1.0
    change: float = 1.0

    @classmethod
    def measured(cls, name: str, recordings: Sequence[np.ndarray]) -> Self:
        """From its values in each of some recordings."""

        def usual(values: np.ndarray) -> float:
            sizes = np.abs(values[~np.isnan(values)])
            return float(np.percentile(sizes, _USUAL) or sizes.max() or 1.0) if sizes.size else 1.0

        values = np.concatenate(recordings).astype(float)
        mean = 0.0 if np.isnan(values).all() else float(np.nanmean(values))
        return cls(name, mean, usual(values - mean), usual(np.concatenate([np.diff(x) for x in recordings])))


class Course(NamedTuple):
    """What the signals have said so far.

    Attributes:
        rows: (batch, LAGS, 2, columns), newest first: each row less its mean, and 1 where it is known.
        speed, offset: The affine motion that they have added to the camera's since the last real frame.
    """

    rows: Tensor
    speed: Tensor
    offset: Tensor


class Steering(keras.layers.Layer):
    """Reads the latest rows of signals, and changes a network's step by them. Untrained, it changes nothing.

    Args:
        units: The channels of each unit to change, and a factor on the change. A network that has the unit
            `swerve` moves its frame by itself.
    """

    def __init__(
        self, signals: Sequence[Signal], units: Mapping[str, tuple[int, float]], **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self._signals, self._units = np.array([each[1:] for each in signals], "float32").T, dict(units)
        features = (LAGS + 1) * len(signals)

        def dense(name: str, inputs: int, outputs: int, gain: float) -> Convolution:
            return Convolution([inputs], outputs, 1, gain=gain, name=f"signals_{name}", dtype="float32")

        outputs = {name: 2 * channels for name, (channels, _) in units.items()} | {SWERVE: 6}
        self.hidden = dense("hidden", features, _HIDDEN, 1.0)
        self.readouts = [dense(name, features + _HIDDEN, count, 0.0) for name, count in outputs.items()]
        self._changed = tuple(outputs)
        self.build()

    def build(self, input_shape: Any = None) -> None:
        """Its parts have made their weights already."""

    def blank(self, batch: Tensor) -> Course:
        """Before any row."""
        still = ops.zeros((batch, 1, 3, 2), "float32")
        return Course(ops.zeros((batch, LAGS, 2, self._signals.shape[1]), "float32"), still, still)

    def step(self, course: Course, row: Tensor | None, real: Tensor | bool) -> tuple[Course, Changes]:
        """The course with the next frame's row, and what becomes of each unit.

        Args:
            row: (batch, columns). None and NaN are missing.
            real: Whether the frame before that was really seen.
        """
        rows = self._remember(course.rows, row)
        amounts = dict(zip(self._changed, self._amounts(rows), strict=True))
        swerve, kept = _SWERVE_RATE * amounts.pop(SWERVE), 1 - ops.cast(real, "float32")
        changes = {
            name: functools.partial(_modulated, self._units[name][1] * x) for name, x in amounts.items()
        }
        if SWERVE in self._units:
            return course._replace(rows=rows), changes | {SWERVE: functools.partial(ops.add, swerve)}
        speed = kept * course.speed + ops.reshape(swerve, (-1, 1, 3, 2))
        return Course(rows, speed, kept * course.offset + speed), changes

    def moved(self, course: Course, frame: Tensor) -> Tensor:
        """The frame to put out. The network itself goes on from the one that it predicted."""
        return frame if SWERVE in self._units else warp(frame, camera_flow(course.offset, frame))

    def _remember(self, history: Tensor, row: Tensor | None) -> Tensor:
        newest = ops.zeros_like(history[:, 0])
        if row is not None:
            known = ops.logical_not(ops.isnan(row))
            newest = ops.stack(
                [ops.where(known, row - ops.array(self._signals[0]), 0.0), ops.cast(known, "float32")], 1
            )
        return ops.concatenate([newest[:, None], history[:, :-1]], axis=1)

    def _amounts(self, history: Tensor) -> list[Tensor]:
        values, known, (_, scale, change) = history[:, :, 0], history[:, :, 1], map(ops.array, self._signals)
        steps = (values[:, :-1] - values[:, 1:]) * known[:, :-1] * known[:, 1:] / change
        x = ops.clip(
            ops.concatenate([values[:, :1] / scale, steps, known[:, :1]], axis=1), -_LARGEST, _LARGEST
        )
        x = ops.reshape(x, (-1, 1, 1, x.shape[1] * x.shape[2]))
        x = ops.concatenate([x, ops.tanh(self.hidden.convolve(x))], axis=-1)
        return [readout.convolve(x) for readout in self.readouts]


def _modulated(amounts: Tensor, unit: Tensor) -> Tensor:
    gain, shift = ops.split(amounts, 2, axis=-1)
    return unit + (gain * unit + shift)
