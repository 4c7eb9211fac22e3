"""`settings.json`: what a run was asked to do, and the model and the recipe that this came to.

A run resumes from the stored model and recipe, so a preset or a recipe may change between releases.
"""

import dataclasses
import hashlib
import importlib
import json
import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import keras
import numpy as np

from precnet_keras import __version__
from precnet_keras.backend.current import BACKEND
from precnet_keras.catalog import pretrained
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.models import losses
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.recipes import Recipe
from precnet_keras.training.config import Request
from precnet_keras.training.data import Split
from precnet_keras.training.migration import migrated

FORMAT_VERSION = 4


@dataclass(frozen=True)
class Settings:
    """The content of the file.

    Its `settings` are what the user asked for and what tells the data from other data; a resumed run must
    have the same. `model` and `recipe` are what that was resolved to.
    """

    content: dict[str, Any]

    @classmethod
    def of(
        cls,
        request: Request,
        model: PredictiveModel,
        recipe: Recipe,
        sources: Sequence[Split],
        validation: Split,
    ) -> Self:
        """The settings of the run that is being started."""
        data = {"data": sources[0].identity(), "validation": validation.identity()}
        mixed = (
            {"mixed": [each.identity() | {"share": each.share} for each in sources]} if sources[1:] else {}
        )
        content = {
            "format_version": FORMAT_VERSION,
            "settings": _asked(request) | data | mixed,
            "recipe": dataclasses.asdict(recipe),
            "model": keras.saving.serialize_keras_object(model),
        }
        return cls(_as_json(content))

    def encode(self, steps: int, about: dict[str, str]) -> bytes:
        """The file, for a run of `steps`. `about` and the versions are for people."""
        versions = {"precnet-keras": __version__, "python": platform.python_version()}
        for library in ("keras", *BACKEND.libraries, "numpy"):
            versions[library] = importlib.import_module(library).__version__
        content = {"steps": steps, "about": about, "versions": versions} | self.content
        return json.dumps(content, indent=2).encode() + b"\n"

    @classmethod
    def decode(cls, file: bytes, folder: str, request: Request, recipe: Recipe) -> Self:
        """The settings in a file of any version. The oldest need the request and its recipe to be whole."""
        try:
            if (content := json.loads(file))["format_version"] <= FORMAT_VERSION:
                settings = cls(_as_json(migrated(content, request, _as_json(_asked(request)), recipe)))
                if not (
                    settings.recipe
                    and isinstance(settings.steps, int)
                    and min(settings.steps, *settings.frame_size) > 0
                ):
                    raise ValueError("bad steps or size")
                return settings
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder}/settings.json is not that of a run. Choose another --out.") from error
        raise InputError(f"{folder} was made by a later release of precnet-keras. Upgrade to resume it.")

    @property
    def steps(self) -> int:
        return self.content["steps"]

    @property
    def frame_size(self) -> tuple[int, int]:
        data = self.content["settings"]["data"]
        return data["height"], data["width"]

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.content["recipe"])

    def model(self, request: Request) -> PredictiveModel:
        """A model of the stored architecture, for the checkpoint's weights to go into."""
        try:
            model = keras.saving.deserialize_keras_object(self.content["model"])
        except (TypeError, ValueError) as error:
            raise InputError(
                "This run's network is not registered. Import the file that defines it."
            ) from error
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

    def check_same(self, new: "Settings", folder: str, any_length: bool = False) -> None:
        """Refuse to go on with this run under other settings."""
        theirs, ours = self.content["settings"], new.content["settings"]
        if any_length:
            theirs, ours = (each | dict.fromkeys(("steps", "epochs", "minutes")) for each in (theirs, ours))
        if differences := list(_differences(theirs, ours)):
            listed = "; ".join(differences if len(differences) <= 3 else [*differences[:3], "and more"])
            raise InputError(
                f"{folder} holds a run with other settings ({listed}). Choose another --out; "
                f"--init {folder} starts from its model."
            )


def began_untrained(file: bytes | None) -> bool:
    """Whether it is of a run that did not start from the default model, as none did by default before 0.4."""
    try:
        return bool(file) and json.loads(file or "")["settings"].get("start") != pretrained.DEFAULT
    except (ValueError, KeyError, TypeError, AttributeError):  # `decode` will refuse it.
        return True


def _asked(request: Request) -> dict[str, Any]:
    changes = {**request.recipe_changes, **request.model_changes}
    if "loss" in changes:
        changes["loss"] = losses.serialize(changes["loss"])
    model, recipe = request.model, request.recipe
    if not model or (request.weights_vary and request.fine_tunes):
        start, weights = request.init or request.start, None
    else:  # Keras numbers the names of a user's models, so those vary too.
        start, weights = None if request.weights_vary else model.name, _digest(model, request.weights_vary)
    return {
        **{name: getattr(request, name) for name in ("seed", "steps", "epochs", "minutes")},
        "start": start,
        "initial_weights": weights,
        "recipe": dataclasses.asdict(recipe) if isinstance(recipe, Recipe) else recipe,
        "options": changes,
    }


def _as_json(content: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(content, default=lambda value: np.asarray(value).tolist()))


def _digest(model: PredictiveModel, shapes_only: bool) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for weight in model.get_weights():
        digest.update(str(weight.shape).encode() if shapes_only else weight.tobytes())
    return digest.hexdigest()


def _differences(theirs: Any, ours: Any, *path: str) -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs | ours:
            yield from _differences(theirs.get(key), ours.get(key), *path, key)
    elif theirs != ours:
        yield f"{' '.join(path)} was {theirs}, now {ours}"
