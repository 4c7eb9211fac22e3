"""What the analyses share: a result that draws itself, the unit that it is about, and intervals."""

import io
import warnings
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import stats

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.layers.cell import Unit
from precnet_keras.models.predictive import PredictiveModel

CONFIDENCE = 0.95
_RESAMPLES = 2000


class Result:
    """A notebook shows its figure inline."""

    def figure(self) -> Figure:
        """A new Matplotlib figure, to change or to save with `savefig`."""
        raise NotImplementedError

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.figure().savefig(file, format="png")
        return file.getvalue()


def unit_named(model: PredictiveModel, name: str) -> Unit:
    """One of `list_units`."""
    units = model.network.cell.units()
    if not isinstance(name, str) or name not in units:
        raise InputError(f"There is no unit {name!r}. Name one of: {', '.join(units)}.")
    return units[name]


def as_rows(responses: ArrayLike, name: str) -> np.ndarray:
    """(stimuli, ...) as floats of (stimuli, features)."""
    array = np.asarray(responses)
    if not (array.ndim and array.size and array.dtype.kind in "buif" and np.isfinite(array).all()):
        raise InputError(f"{name} must be finite numbers, with a row for each stimulus.")
    return array.reshape(len(array), -1).astype(float)


def interval(statistic: Callable[..., float], *samples: ArrayLike) -> tuple[float, tuple[float, float]]:
    """A statistic of arrays with an entry for each stimulus, and its 95% interval by a paired bootstrap."""
    arrays = list(map(np.asarray, samples))

    def among(places: np.ndarray) -> float:
        return statistic(*(each[places] for each in arrays))

    places, settings = np.arange(len(arrays[0])), {"n_resamples": _RESAMPLES, "method": "percentile"}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A sample may have no spread.
        found = stats.bootstrap([places], among, vectorized=False, random_state=0, **settings)
    return float(among(places)), (float(found.confidence_interval.low), float(found.confidence_interval.high))
