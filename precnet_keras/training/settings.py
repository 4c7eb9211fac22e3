"""`settings.json`: what a run was asked to do, and the model and the recipe that this came to.

A run resumes from the stored model and recipe, so a preset or a recipe may change between releases.
"""

import dataclasses
import hashlib
import importlib
import json
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import keras
import numpy as np

from precnet_keras import __version__
from precnet_keras.backend.current import BACKEND
from precnet_keras.catalog.presets import preset_named
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.layers import PreCNetMotion
from precnet_keras.models import losses
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.recipes import Recipe
from precnet_keras.training.config import Request, make_model
from precnet_keras.training.data import Split

FORMAT_VERSION = 3

#: Versions 1 and 2 name a preset without describing it. For those that have changed since: the last version
#: that had the earlier form, and the arguments that give it.
_EARLIER_PRESETS: dict[str, tuple[int, dict[str, Any]]] = {
    "preludenet_tiny": (1, {"stack_sizes": (3, 8, 16, 32), "depth_stack_sizes": (4, 8, 16), "patch": 1}),
    "prednet": (2, {"R_stack_sizes": (3, 48, 96, 192)}),
    "prednet_lall": (2, {"R_stack_sizes": (3, 48, 96, 192)}),
    "prednet_tiny": (2, {"R_stack_sizes": (3, 7, 14, 26)}),
}


@dataclass(frozen=True)
class Settings:
    """The content of the file.

    Its `settings` are what the user asked for and what tells the data from other data; a resumed run must
    have the same. `model`, `frozen` and `recipe` are what that was resolved to.
    """

    content: dict[str, Any]

    @classmethod
    def of(
        cls, request: Request, model: PredictiveModel, recipe: Recipe, training: Split, validation: Split
    ) -> Self:
        """The settings of the run that is being started."""
        changes = {**request.recipe_changes, **request.model_changes}
        if "loss" in changes:
            changes["loss"] = losses.serialize(changes["loss"])
        given = None if request.is_pretrained else request.model
        asked = {
            **{name: getattr(request, name) for name in ("seed", "steps", "epochs", "minutes")},
            "start": given.name if given else request.init or request.start,
            "initial_weights": given and _digest(given),
            "recipe": dataclasses.asdict(request.recipe)
            if isinstance(request.recipe, Recipe)
            else request.recipe,
            "options": changes,
            "data": training.identity(),
            "validation": validation.identity(),
        }
        content = {
            "format_version": FORMAT_VERSION,
            "settings": asked,
            "recipe": dataclasses.asdict(recipe),
            "model": keras.saving.serialize_keras_object(model),
            "frozen": [index for index, weight in enumerate(model.weights) if not weight.trainable],
        }
        return cls(json.loads(json.dumps(content, default=lambda value: np.asarray(value).tolist())))

    def encode(self, steps: int, about: dict[str, str]) -> bytes:
        """The file, for a run of `steps`. `about` and the versions are for people."""
        versions = {"precnet-keras": __version__, "python": platform.python_version()}
        for library in ("keras", *BACKEND.libraries, "numpy"):
            versions[library] = importlib.import_module(library).__version__
        content = {"steps": steps, "about": about, "versions": versions} | self.content
        return json.dumps(content, indent=2).encode() + b"\n"

    @classmethod
    def decode(cls, file: bytes, folder: str) -> Self:
        """The settings in a file of any version."""
        try:
            settings = cls(json.loads(file))
            if settings.version <= FORMAT_VERSION:
                settings.recipe(Recipe())
                if not (isinstance(settings.steps, int) and min(settings.steps, *settings.frame_size) > 0):
                    raise ValueError("bad steps or size")
                return settings
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder}/settings.json is not that of a run. Choose another --out.") from error
        raise InputError(f"{folder} was made by a later release of precnet-keras. Upgrade to resume it.")

    @property
    def version(self) -> int:
        return self.content["format_version"]

    @property
    def steps(self) -> int:
        return self.content["steps"]

    @property
    def frame_size(self) -> tuple[int, int]:
        data = self.content["settings"]["data"]
        return data["height"], data["width"]

    def recipe(self, today: Recipe) -> Recipe:
        """The stored recipe. Versions 1 and 2 lack the fields that no longer matter once a run has begun."""
        if self.version >= 3:
            return Recipe(**self.content["recipe"])
        fields = {"exposure": None, "keep": None} | self.content["settings"]["recipe"]
        return dataclasses.replace(today, **fields | {"muon": bool(fields.get("muon"))})

    def model(self, request: Request, recipe: Recipe, channels: int) -> PredictiveModel:
        """A model of the stored architecture, for the checkpoint's weights to go into."""
        if self.version < 3:
            last, architecture = _EARLIER_PRESETS.get(self.content["settings"]["model"]["name"], (0, {}))
            # These versions froze layers only in a model that came by `init` or from another run.
            old = dataclasses.replace(
                request, fine_tunes=bool(request.init or getattr(request.model, "trained_on", ()))
            )
            if self.content["settings"]["model"]["name"] == "precnet_motion":
                old = dataclasses.replace(old, start=_earlier_motion_model(request, recipe, channels))
            architecture = architecture if self.version <= last else {}
            if isinstance(start := old.start or recipe.preset, str):
                stale = preset_named(start).architecture.keys() & {"stale_feedback"}
                architecture = architecture | dict.fromkeys(stale, True)
            return make_model(old, recipe, channels, **architecture)
        try:
            model = keras.saving.deserialize_keras_object(self.content["model"])
        except (TypeError, ValueError) as error:
            raise InputError(
                "This run's network is not registered. Import the file that defines it."
            ) from error
        for index in self.content["frozen"]:
            model.weights[index].trainable = False
        if isinstance(model.pixel_loss, losses.MissingLoss):
            return model.variant(
                pixel_loss=request.model_changes.get("loss") or getattr(request.model, "pixel_loss", None)
            )
        return model

    def longer(self, request: Request, recipe: Recipe) -> int | None:
        """The new length in steps, if the user now asks for a longer run."""
        before = self.content["settings"]["minutes"]
        if request.minutes:
            steps = round(self.steps * request.minutes / before) if before else 0
        else:
            steps = request.length(recipe) or 0 if request.steps or request.epochs else 0
        return steps if steps > self.steps else None

    def check_same(self, new: "Settings", request: Request, folder: str, any_length: bool = False) -> None:
        """Refuse to go on with this run under other settings."""
        theirs, ours = self.content["settings"], new.content["settings"]
        if self.version < 3:
            theirs, ours = _comparable(theirs, new, request)
        if any_length:
            theirs, ours = (each | dict.fromkeys(("steps", "epochs", "minutes")) for each in (theirs, ours))
        if differences := list(_differences(theirs, ours)):
            listed = "; ".join(differences if len(differences) <= 3 else [*differences[:3], "and more"])
            raise InputError(
                f"{folder} holds a run with other settings ({listed}). Choose another --out; "
                f"--init {folder} starts from its model."
            )


def _earlier_motion_model(request: Request, recipe: Recipe, channels: int) -> PredictiveModel:
    """In versions 1 and 2, the preset and the pretrained model `precnet_motion` were a `PreCNetMotion`."""
    if request.model and isinstance(request.model.network, PreCNetMotion):
        return request.model
    network = PreCNetMotion(
        (channels, 8, 16), (8, 16, 24), "prediction", return_sequences=True, name="network"
    )
    return PredictiveModel(
        network, revive=recipe.init == "safe", frame_format=request.like, name="precnet_motion"
    )


def _comparable(
    old: dict[str, Any], new: Settings, request: Request
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Versions 1 and 2 hold resolved values alone, so what the user has named is compared with those."""
    asked, stored = new.content["settings"], old["recipe"] | old["model"] | old
    ours = {key: asked[key] for key in ("seed", "minutes", "data", "validation")} | asked["options"]
    ours["name"] = new.content["model"]["config"]["name"]
    ours["steps"] = request.length(Recipe(**new.content["recipe"]))
    if not request.is_pretrained:
        ours["initial_weights"] = asked["initial_weights"]
    if isinstance(request.recipe, Recipe):
        unnamed = old["recipe"].keys() - {"rate", "final_rate", "muon", *asked["options"]}
        ours |= {key: asked["recipe"][key] for key in unnamed}
    return {key: stored.get(key) for key in ours}, ours


def _digest(model: PredictiveModel) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for weight in model.get_weights():
        digest.update(weight.tobytes())
    return digest.hexdigest()


def _differences(theirs: Any, ours: Any, *path: str) -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs | ours:
            yield from _differences(theirs.get(key), ours.get(key), *path, key)
    elif theirs != ours:
        yield f"{' '.join(path)} was {theirs}, now {ours}"
