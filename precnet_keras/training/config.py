"""From what the user asked for to one recipe and one model."""

import dataclasses
import functools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import keras

from precnet_keras.backend.hardware import Hardware
from precnet_keras.catalog import pretrained
from precnet_keras.catalog.presets import PRESETS, Preset, preset_named
from precnet_keras.data_utils.generated.generated_set import GeneratedSet
from precnet_keras.data_utils.io import remote, user_code
from precnet_keras.data_utils.io.addresses import without_passwords
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.loading import own_size
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.inference.forecaster import as_forecaster
from precnet_keras.inference.headroom import with_headroom
from precnet_keras.layers.network import InputSpec
from precnet_keras.models.building import build_model, network_class, options_of, preset_like
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.recipes import GOALS, RECIPES, Recipe
from precnet_keras.training.data import Split

_NETWORK_OPTIONS = ("iterations", "keep_peaks", "depth_delayed", "frames_at_once", "fov", "camera_height")
_HEAD_OPTIONS = ("static", "depth_error")
_MODEL_OPTIONS = ("loss", "widths", "level_weights", *_NETWORK_OPTIONS, *_HEAD_OPTIONS)
_SEEN = 5  # frames before a forecast, unless the recipe says
_SHAPE_OPTIONS = ("widths", "frames_at_once")  # they change the shapes of the weights


@dataclass(frozen=True)
class Request:
    """What the user asked `train` for. None leaves a choice to the recipe.

    Attributes:
        start: The name of the preset to build, or the model to start from.
        init: What the user called that model, if it came from a file or has a name.
        fine_tunes: Whether that model is trained already.
        weights_vary: Whether the same request may give it other weights: a later release may replace a
            pretrained model, and a user's code makes new ones each time.
    """

    recipe: str | Recipe | None
    recipe_changes: Mapping[str, Any]
    model_changes: Mapping[str, Any]
    start: str | PredictiveModel | None = None
    fine_tunes: bool = False
    init: str | None = None
    weights_vary: bool = False
    seed: int = 0
    steps: int | None = None
    epochs: int | None = None
    minutes: float | None = None

    @classmethod
    def of(
        cls, preset: Any, init: Any, recipe: Any, changes: Mapping[str, Any], out: Any, **numbers: Any
    ) -> Self:
        """Load the model to start from, and sort the changes into the model's and the recipe's."""
        of_model = {key: changes[key] for key in _MODEL_OPTIONS if changes.get(key) is not None}
        of_recipe = {key: value for key, value in changes.items() if key not in _MODEL_OPTIONS}
        if init in ("paper", "safe") and not os.path.exists(init):
            init, of_recipe["init"] = None, init
        if unknown := of_recipe.keys() - {"horizon", *(field.name for field in dataclasses.fields(Recipe))}:
            raise TypeError(f"train() got an unexpected keyword argument {min(unknown)!r}")
        request = functools.partial(cls, recipe, of_recipe, of_model, **numbers)
        if init is not None and preset is not None:
            raise InputError(
                "The model of --init has its own architecture, so give --init or --preset, not both."
            )
        start = preset if init is None else init
        if user_code.names_code(start):
            keras.utils.set_random_seed(numbers["seed"])
        elif init is None and (isinstance(preset, str | None) and not str(preset).lower().endswith(".keras")):
            return request(start=preset)
        named, weights_vary = isinstance(start, str | os.PathLike), pretrained.is_meant(start)
        if start in pretrained.NAMES and not weights_vary and os.path.abspath(start) == os.path.abspath(out):
            start, weights_vary = (
                pretrained.keras_file(start),
                True,
            )  # A run never starts from its own folder.
        elif remote.is_remote(start) and not start.lower().endswith((".keras", ".h5")):
            start = f"{start.rstrip('/')}/model.keras"
        found = as_forecaster(remote.localise(start) if named else start)
        model, ours = found.network_model("trained"), isinstance(found.model, PredictiveModel)
        return request(
            start=model,
            fine_tunes=init is not None or (ours and model.is_trained),
            init=str(init or preset) if named else None,
            weights_vary=weights_vary or (init is None and not ours),
        )

    @property
    def model(self) -> PredictiveModel | None:
        """The model to start from, if there is one."""
        return self.start if isinstance(self.start, PredictiveModel) else None

    @property
    def leaves_the_model_open(self) -> bool:
        """Whether nothing in it names or shapes a network."""
        shaping = self.model_changes.keys() - {"loss", "keep_peaks"} or self.recipe_changes.keys() & {
            "init",
            "preset",
        }
        return self.start is None and self.recipe is None and not shaping

    @property
    def like(self) -> FrameFormat | None:
        """The format that the data must be brought to."""
        return self.model.spec.usual_format if self.model else None

    def spec(self, recipe: Recipe) -> InputSpec:
        """What the model asks of its frames."""
        return (
            self.model.spec
            if self.model
            else network_class(preset_named(str(self.start or recipe.preset))).needs
        )

    def length(self, recipe: Recipe) -> int | None:
        """The number of steps. None if it is to be found by timing."""
        return None if self.minutes else self.steps or (self.epochs or recipe.epochs) * recipe.steps_per_epoch

    def title(self, recipe: Recipe) -> str:
        """The architecture and the recipe, for people."""
        name = self.model.name if self.model else self.start or recipe.preset
        source = f" from {without_passwords(self.init)}" if self.init else ""
        changed = f" (changed: {', '.join(self.recipe_changes)})" if self.recipe_changes else ""
        return f"preset {name}{source}, recipe {recipe.name}{changed}"


def check_length(steps: int | None, epochs: int | None, minutes: float | None, seed: int) -> None:
    """Refuse a length or a seed that makes no sense."""
    counts = [each for each in (steps, epochs) if each is not None]
    if len(counts) + (minutes is not None) > 1:
        raise InputError("Give the length of a run as one of steps, epochs and minutes.")
    if not all(isinstance(each, int) and 0 < each < 2**31 for each in counts):
        raise InputError(f"Steps and epochs must be whole numbers from 1 to 2**31, but got {counts[0]!r}.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"Minutes must be above zero, but got {minutes!r}.")
    if not (isinstance(seed, int) and 0 <= seed < 2**32):
        raise InputError(f"The seed must be a whole number below 2**32, but got {seed!r}.")


def choose_recipe(request: Request, hardware: Hardware) -> Recipe:
    """The recipe with the user's changes. The default and the goals suit the architecture and hardware."""
    asked, changes = request.recipe, request.recipe_changes
    if isinstance(asked, Recipe):
        recipe = asked
    elif asked is None or asked in GOALS:
        on_cpu, on_accelerator = _architecture(request).recipes
        recipe = RECIPES[on_cpu if hardware.kind == "cpu" else on_accelerator]
        whole_rounds = math.ceil(recipe.batch_size / hardware.replicas) * hardware.replicas
        recipe = dataclasses.replace(recipe, batch_size=whole_rounds, **GOALS.get(asked or "", {}))
    elif asked in RECIPES:
        recipe = RECIPES[asked]
    else:
        raise InputError(f"There is no recipe {asked!r}. The recipes are: {', '.join(RECIPES)}.")
    spec = request.spec(recipe)
    if spec.seen and not (asked and recipe.extrap_start_time):
        timing: dict[str, Any] = {"clip_length": spec.seen + spec.ahead, "extrap_start_time": spec.seen}
        recipe = dataclasses.replace(recipe, **timing, crop=None if spec.size else recipe.crop)
    if "rate" in changes:
        recipe = recipe.at_rate(changes["rate"])
    return dataclasses.replace(recipe, **_with_horizon(recipe, dict(changes), bool(spec.seen)))


def _with_horizon(recipe: Recipe, changes: dict[str, Any], windowed: bool) -> dict[str, Any]:
    """The changes, with `horizon` as the clip's length and the frame from which the network is on its own."""
    horizon, length = changes.pop("horizon", None), changes.get("clip_length")
    if horizon is None:
        start = recipe.extrap_start_time
        if start and isinstance(length, int) and start >= length and "extrap_start_time" not in changes:
            changes["extrap_start_time"] = length - 2 if length > 3 else None
        return changes
    if not (isinstance(horizon, int) and horizon > 0):
        raise InputError(f"The horizon must be a whole number, 1 or more, but got {horizon!r}.")
    if "extrap_start_time" in changes:
        raise InputError("Give --horizon or --extrap-start-time, not both.")
    if horizon == 1 and not windowed:
        return changes | {"extrap_start_time": None}
    length = length or (recipe.extrap_start_time or _SEEN) + horizon
    if length < horizon + 2:
        raise InputError(f"A horizon of {horizon} needs a --clip-length of {horizon + 2} or more.")
    return changes | {"clip_length": length, "extrap_start_time": length - horizon}


def _architecture(request: Request) -> Preset:
    """The preset whose training defaults apply."""
    if request.model:
        return preset_like(request.model.network) or PRESETS["precnet"]
    if request.start:
        return preset_named(str(request.start))
    depth = request.model_changes.keys() & {"depth_delayed", "frames_at_once", *_HEAD_OPTIONS}
    return PRESETS["preludenet" if depth else "precnet"]


def needed_size(spec: InputSpec, data: Any, **described: Any) -> tuple[int, int] | None:
    """The size at which a model must see raw footage, if it has no choice."""
    if spec.whole_width and isinstance(data, str | os.PathLike) and (own := own_size(data, **described)):
        return spec.whole_view(own)
    return spec.size


def check_batch(recipe: Recipe, hardware: Hardware) -> None:
    """Refuse a batch that the devices cannot share."""
    if recipe.shot_length and hardware.replicas > 1:
        raise InputError("Long shots carry their state on one device. Pass --strategy one.")
    if spare := recipe.batch_size % hardware.replicas:
        below = recipe.batch_size - spare
        nearest = " or ".join(str(size) for size in (below, below + hardware.replicas) if size)
        raise InputError(
            f"A batch of {recipe.batch_size} clips does not divide among {hardware.replicas} devices. "
            f"Pass --batch-size {nearest}."
        )


def make_model(request: Request, recipe: Recipe, channels: int, **architecture: Any) -> PredictiveModel:
    """A model of the run's own, whose variables belong to the scope that this is called in."""
    start, changes = request.start or recipe.preset, dict(request.model_changes)
    name = start if isinstance(start, str) else start.name
    if request.spec(recipe).whole_width and recipe.crop:
        raise InputError(f"{name} needs the camera's whole view, so it cannot be trained on crops.")
    layer = network_class(preset_named(start)) if isinstance(start, str) else type(start.network)
    _refuse(changes.keys() & {*_NETWORK_OPTIONS} - options_of(layer), name)
    if recipe.loss:
        changes.setdefault("loss", recipe.loss)
    keras.utils.set_random_seed(request.seed)
    if isinstance(start, str):
        later = {key: changes.pop(key) for key in _HEAD_OPTIONS if key in changes}
        start = build_model(start, channels=channels, init=recipe.init, **architecture | changes)
        _refuse(() if start.heads else later, name)
        return start.variant(**later) if later else start

    _refuse(() if start.heads else changes.keys() & _HEAD_OPTIONS, name)
    own = start.network.architecture
    for option in changes.keys() & _SHAPE_OPTIONS:
        if changes[option] != own.get(option):
            fixed = f"--frames-at-once {own[option]}" if option == "frames_at_once" else "its own --widths"
            raise InputError(f"The weights of {name} are for {fixed}.")
    network = start.network.copy(**{key: changes.pop(key) for key in changes.keys() & {*own, "iterations"}})
    for convolution in network.cell.convolutions():
        if request.fine_tunes and recipe.keep and convolution.name.startswith(recipe.keep):
            convolution.trainable = False
    if not network.trainable_weights:
        raise InputError(f"Every weight of {name} is frozen. Set its `trainable` to True to train it.")
    changes["pixel_loss"] = changes.pop("loss", start.pixel_loss)
    arguments: dict[str, Any] = start.arguments() | {
        "network": network,
        "output_mode": "prediction",
        "extrap_start_time": None,
    }
    return type(start)(**arguments | changes)


def _refuse(options: Iterable[str], name: str) -> None:
    for option in sorted(options):
        raise InputError(f"--{option.replace('_', '-')} is not an option of {name}.")


def for_measurements(model: PredictiveModel, request: Request, frames: FrameSet) -> PredictiveModel:
    """If the frames are measurements, a model that clips none. A nowcast of a map has defaults of its own."""
    if not frames.format.measured:
        return model
    preset = preset_like(model.network)
    if preset and frames.stored_channels == 1 and (request.recipe_changes.get("horizon") or 1) > 1:
        defaults = {key: value for key, value in preset.nowcast.items() if key not in request.model_changes}
        if own := defaults.keys() & model.network.architecture:
            model = model.with_network(**{key: defaults[key] for key in own})
        if "loss" in defaults and isinstance(model.pixel_loss, str) and model.pixel_loss.endswith("ssim"):
            model = model.variant(pixel_loss=defaults["loss"])
    return with_headroom(model)


def blend_if_little(recipe: Recipe, model: PredictiveModel, sources: Sequence[Split]) -> Recipe:
    """Little footage is soon learned by heart, which spoils a model for other footage, so half is kept.

    What signals mean has to be learned from nothing, and half of that is of little use.
    """
    frames = sum(math.inf if isinstance(x.frames, GeneratedSet) else x.frame_count() for x in sources)
    if recipe.blend or model.spec.signals or frames >= (recipe.little_footage or 0):
        return recipe
    return dataclasses.replace(recipe, blend=0.5)


def scale_learning_rate(recipe: Recipe, model: PredictiveModel, fine_tunes: bool) -> Recipe:
    """The recipe with this model's learning rate. Adam's best falls about as a network's width grows."""
    if not recipe.adapt_rate:
        return recipe
    narrower = math.sqrt((preset_named(recipe.preset).parameters or math.inf) / model.count_params())
    share = min(1.0, narrower, recipe.fine_tuning if fine_tunes else 1.0)
    return recipe.at_rate(recipe.rate if share > 0.9 else float(f"{recipe.rate * share:.1g}"))
