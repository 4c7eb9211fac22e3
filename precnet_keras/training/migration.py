"""Bring the `settings.json` of an earlier release to today's format, when its run is opened."""

import dataclasses
from typing import Any

import keras

from precnet_keras import layers
from precnet_keras.catalog.presets import PRESETS, preset_named
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.recipes import Recipe
from precnet_keras.training.config import Request, make_model

#: Versions 1 and 2 name a preset without describing it. For those that have changed since: the last version
#: that had the earlier form, and the arguments that give it.
_EARLIER_PRESETS: dict[str, tuple[int, dict[str, Any]]] = {
    "preludenet_tiny": (1, {"stack_sizes": (3, 8, 16, 32), "depth_stack_sizes": (4, 8, 16), "patch": 1}),
    "prednet": (2, {"R_stack_sizes": (3, 48, 96, 192)}),
    "prednet_lall": (2, {"R_stack_sizes": (3, 48, 96, 192)}),
    "prednet_tiny": (2, {"R_stack_sizes": (3, 7, 14, 26)}),
}
_EARLIER_MOTION = "precnet_motion"


def migrated(
    content: dict[str, Any], request: Request, asked: dict[str, Any], recipe: Recipe
) -> dict[str, Any]:
    """The content of a file of any version, as that of today's.

    Args:
        request, asked, recipe: What the user asks for now, the same as a file holds it, and its recipe.
    """
    if content["format_version"] < 3:
        return content | _described(content["format_version"], content["settings"], request, asked, recipe)
    if frozen := content.get("frozen"):  # Version 3 lists them beside the model, and not in it.
        content["model"]["config"]["network"]["config"]["frozen"] = frozen
    if isinstance(own := content["settings"]["recipe"], dict):
        content["settings"]["recipe"] = dataclasses.asdict(Recipe()) | own
    return content


def _described(
    version: int, old: dict[str, Any], request: Request, asked: dict[str, Any], today: Recipe
) -> dict[str, Any]:
    """Versions 1 and 2 hold resolved values alone, and no model.

    So the request fills in the rest. Whatever it names gets the stored value, which shows any difference.
    """
    fields = {"exposure": None, "keep": None} | old["recipe"]
    recipe = dataclasses.replace(today, **fields | {"muon": bool(fields.get("muon"))})
    name, stored = old["model"]["name"], old["recipe"] | old["model"] | old
    model = _model(version, name, request, recipe, old["data"]["channels"])
    settings = asked | {key: stored.get(key) for key in ("seed", "minutes", "data", "validation")}
    settings["options"] = {key: stored.get(key) for key in asked["options"]}
    if model.name != name:
        settings["start"] = name
    if request.length(recipe) != stored.get("steps"):
        settings["steps"] = stored.get("steps")
    if not request.weights_vary:
        settings["initial_weights"] = stored.get("initial_weights")
    if isinstance(request.recipe, Recipe):
        unnamed = old["recipe"].keys() - {"rate", "final_rate", "muon", *asked["options"]}
        settings["recipe"] = asked["recipe"] | {key: stored[key] for key in unnamed}
    config = keras.saving.serialize_keras_object(model)
    return {"settings": settings, "recipe": dataclasses.asdict(recipe), "model": config}


def _model(version: int, name: str, request: Request, recipe: Recipe, channels: int) -> PredictiveModel:
    # These versions froze layers only in a model that came by `init` or from another run.
    fine_tunes = bool(request.init or getattr(request.model, "trained_on", ()))
    request, former = (
        dataclasses.replace(request, fine_tunes=fine_tunes),
        PRESETS[_EARLIER_MOTION].formerly[0],
    )
    if name == _EARLIER_MOTION and type(getattr(request.model, "network", None)).__name__ != former:
        network = getattr(layers, former)((channels, 8, 16), (8, 16, 24), "prediction", return_sequences=True)
        earlier = PredictiveModel(network, revive=recipe.init == "safe", frame_format=request.like, name=name)
        request = dataclasses.replace(request, start=earlier)
    last, architecture = _EARLIER_PRESETS.get(name, (0, {}))
    architecture = architecture if version <= last else {}
    if isinstance(start := request.start or recipe.preset, str):
        architecture = architecture | dict.fromkeys(
            preset_named(start).architecture.keys() & {"stale_feedback"}, True
        )
    return make_model(request, recipe, channels, **architecture)
