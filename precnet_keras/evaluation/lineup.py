"""The forecasters that share a table, under distinct names."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.inference.forecaster import Forecastable, Forecaster, as_forecaster, label
from precnet_keras.models.predictive import PredictiveModel

Lineup: TypeAlias = "Forecastable | Sequence[Forecastable] | Mapping[str, Forecastable]"


def named(lineup: Lineup, taken: Sequence[str]) -> dict[str, Any]:
    """One thing to score, a list, or a dict of them by label, by names that are not `taken`."""
    if isinstance(lineup, Mapping):
        pairs = [(str(name), each) for name, each in lineup.items()]
    else:
        listed = lineup if isinstance(lineup, Sequence) and not isinstance(lineup, str) else [lineup]
        pairs = [(label(each), each) for each in listed]
    if not pairs:
        raise InputError("There is no model to score.")
    found: dict[str, Any] = {}
    for name, each in pairs:
        while name in found or name in taken:
            name += f" ({len(found) + 1})"
        found[name] = each
    return found


def as_forecasters(lineup: Lineup, taken: Sequence[str], silence: Sequence[str] = ()) -> list[Forecaster]:
    """The same as forecasters, with the units in `silence` held at zero in our models."""
    return [
        as_forecaster(each, name, dict.fromkeys(silence, 0)) for name, each in named(lineup, taken).items()
    ]


def models_of(forecasters: Sequence[Forecaster]) -> dict[str, PredictiveModel]:
    """Those that are our models, by name."""
    return {each.name: each.model for each in forecasters if isinstance(each.model, PredictiveModel)}
