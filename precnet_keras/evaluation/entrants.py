"""The models to be scored, loaded and named."""

import os
from collections.abc import Mapping, Sequence

from precnet_keras.checkpoints import load_model
from precnet_keras.data_utils.errors import InputError
from precnet_keras.models import PredictiveModel
from precnet_keras.probing import list_units

Model = PredictiveModel | str | os.PathLike[str]
Models = Model | Sequence[Model] | Mapping[str, Model]


def loaded(model: Model) -> PredictiveModel:
    """The model itself, or the one that a path or a name stands for."""
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    if not isinstance(model, PredictiveModel):
        raise InputError(f"Expected a model from build_model or load_model, but got {type(model).__name__}.")
    return model


def named_models(models: Models, silence: Sequence[str] = ()) -> dict[str, PredictiveModel]:
    """The models by distinct names, checked to take the same channels and to have the units in `silence`."""
    pairs: list[tuple[str, Model]]
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        listed = models if isinstance(models, Sequence) and not isinstance(models, str) else [models]
        pairs = [
            (str(each) if isinstance(each, str | os.PathLike) else loaded(each).name, each) for each in listed
        ]
    if not pairs:
        raise InputError("There is no model to score.")
    named: dict[str, PredictiveModel] = {}
    for name, model in pairs:
        while name in named:
            name += f" ({len(named) + 1})"
        named[name] = loaded(model)
        units = list_units(named[name])
        for unit in silence:
            if unit not in units:
                raise InputError(f"{name} has no unit {unit!r}. Its units are: {', '.join(units)}.")
    channels = {name: model.network.cell.channels for name, model in named.items()}
    if len(set(channels.values())) > 1:
        counts = ", ".join(f"{name} takes {count}" for name, count in channels.items())
        raise InputError(f"Models in one table must take the same channels, but {counts}. Score them apart.")
    return named
