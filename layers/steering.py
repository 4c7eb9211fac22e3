"""Let signals steer any network, by scaling and shifting some of its units (FiLM; Perez and others, 2018)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.convolution import Convolution

LAGS = 5
"""How many of the latest rows are read."""

_HIDDEN, _FILTERS, _FILTER_SIZE = 32, 16, 5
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


class Steering(keras.layers.Layer):
    """Reads the latest rows of signals, and changes some units by them. Untrained, it changes nothing.

    A history is (batch, LAGS, 2, columns), newest first: each row less its mean, and 1 where it is known.

    Args:
        units: The channels of each unit to change, and a factor on the change. If it is `Ahat0`, the frame
            itself, the signals choose among filters for it.
    """

    def __init__(
        self, signals: Sequence[Signal], units: Mapping[str, tuple[int, float]], **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self._signals, self._units = np.array([each[1:] for each in signals], "float32").T, dict(units)
        features = (LAGS + 1) * len(signals)

        def dense(name: str, inputs: int, outputs: int, size: int = 1, gain: float = 1.0) -> Convolution:
            return Convolution([inputs], outputs, size, gain=gain, name=f"signals_{name}", dtype="float32")

        self.hidden = dense("hidden", features, _HIDDEN)
        self.readouts = [
            dense(name, features + _HIDDEN, _FILTERS if name == "Ahat0" else 2 * channels, gain=0.0)
            for name, (channels, _) in units.items()
        ]
        if "Ahat0" in units:
            channels = units["Ahat0"][0]
            self.filters = [
                dense("filters", channels, _FILTERS, _FILTER_SIZE),
                dense("sum", _FILTERS, channels),
            ]
        self.build()

    def build(self, input_shape: Any = None) -> None:
        """Its parts have made their weights already."""

    def blank(self, batch: Tensor) -> Tensor:
        """The history before any row."""
        return ops.zeros((batch, LAGS, 2, self._signals.shape[1]), "float32")

    def remember(self, history: Tensor, row: Tensor | None) -> Tensor:
        """The history with one more row, of (batch, columns). None and NaN are missing."""
        newest = ops.zeros_like(history[:, 0])
        if row is not None:
            known = ops.logical_not(ops.isnan(row))
            newest = ops.stack(
                [ops.where(known, row - ops.array(self._signals[0]), 0.0), ops.cast(known, "float32")], 1
            )
        return ops.concatenate([newest[:, None], history[:, :-1]], axis=1)

    def changes(self, history: Tensor) -> dict[str, Callable[[Tensor], Tensor]]:
        """What becomes of each unit."""
        values, known, (_, scale, change) = history[:, :, 0], history[:, :, 1], map(ops.array, self._signals)
        steps = (values[:, :-1] - values[:, 1:]) * known[:, :-1] * known[:, 1:] / change
        x = ops.clip(
            ops.concatenate([values[:, :1] / scale, steps, known[:, :1]], axis=1), -_LARGEST, _LARGEST
        )
        x = ops.reshape(x, (-1, 1, 1, x.shape[1] * x.shape[2]))
        x = ops.concatenate([x, ops.tanh(self.hidden.convolve(x))], axis=-1)

        def changing(name: str, amounts: Tensor) -> Callable[[Tensor], Tensor]:
            if name == "Ahat0":
                filters, total = self.filters
                return lambda frame: frame + total.convolve(amounts * filters.convolve(frame))
            gain, shift = ops.split(amounts, 2, axis=-1)
            return lambda unit: unit + (gain * unit + shift)

        return {
            name: changing(name, factor * readout.convolve(x))
            for (name, (_, factor)), readout in zip(self._units.items(), self.readouts, strict=True)
        }
