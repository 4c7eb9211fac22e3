"""Record a model's units."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.inference.clamps import Clamp
from precnet_keras.inference.unit_stream import NetworkStream
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Unit
from precnet_keras.models.predictive import PredictiveModel


@dataclasses.dataclass(frozen=True)
class _Reduction:
    """Compared by value, so that a second call with the same settings finds its compiled step."""

    space: str | None
    channels: tuple[int, ...] | None

    def __call__(self, unit: Tensor) -> Tensor:
        if self.space == "mean":
            unit = ops.mean(unit, axis=(1, 2))
        elif self.space == "centre":
            unit = unit[:, unit.shape[1] // 2, unit.shape[2] // 2]
        return unit if self.channels is None else ops.take(unit, np.array(self.channels, "int32"), axis=-1)


def list_units(model: PredictiveModel) -> dict[str, Unit]:
    """The names that `probe` takes, each with its level and channels."""
    return model.network.cell.units()


def probe_stream(
    model: PredictiveModel,
    units: str | Sequence[str] | None = None,
    reduce: str | None = None,
    channels: Sequence[int] | None = None,
    clamp: Clamp = None,
    **settling: Any,
) -> NetworkStream:
    """A stream that returns what `probe` would for these arguments, a frame at a time."""
    if reduce not in (None, "mean", "centre"):
        raise InputError(f"`reduce` must be 'mean', 'centre' or None. Received: reduce={reduce!r}")
    names = list(list_units(model)) if units is None else [units] if isinstance(units, str) else list(units)
    kept = None if channels is None else tuple(map(int, channels))
    stream = NetworkStream(model, names, clamp, _Reduction(reduce, kept), **settling)
    for name, unit in stream.units.items():
        if not all(0 <= channel < unit.channels for channel in kept or ()):
            raise InputError(f"{name} has channels 0 to {unit.channels - 1}, but {channels} were asked for.")
    return stream


def probe(
    model: PredictiveModel,
    clips: ArrayLike,
    units: str | Sequence[str] | None = None,
    *,
    reduce: str | None = None,
    channels: Sequence[int] | None = None,
    clamp: Clamp = None,
    signals: ArrayLike | None = None,
    iterations: int | None = None,
    every_iteration: bool = False,
) -> dict[str, np.ndarray]:
    """Record any units in one pass: {name: (batch, time, height, width, channels)}.

    Args:
        units: Names from `list_units`. All of them by default.
        reduce: `mean` over space or the `centre` position, which gives (batch, time, channels).
        channels: Keep only these channels of each unit.
        clamp: Hold units at fixed values while the network runs: `{"Rtd2": 0}` silences one. A value
            broadcasts against the unit's map, and NaN leaves an entry free, so a vector picks channels.
            A `Lesion` holds it only for some frames, and so does an array with a recording's five axes.
        signals: (batch, time, columns), for a model that takes them.
        iterations: Run the two phases this many times on each frame, in place of the model's own number.
            Entry t of a top-down unit still has not seen frame t. Any other is from the last iteration.
        every_iteration: Record them all, along an axis after time. Only in the first has a top-down unit
            not seen the frame.
    """
    settling = {"iterations": iterations, "every_iteration": every_iteration}
    return probe_stream(model, units, reduce, channels, clamp, **settling).record(clips, signals)
