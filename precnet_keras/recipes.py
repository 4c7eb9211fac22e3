"""The ways to train that have names, as plain data."""

import math
from dataclasses import dataclass, replace
from typing import Any

from precnet_keras.data_utils.io.errors import InputError

_SCHEDULES = ("step", "one_cycle", "trapezoid")
_GENERATORS = ("everyday", "moving_mnist", "shots", "journeys")


@dataclass(frozen=True)
class Recipe:
    """How to train. The defaults are the PreCNet paper's, for KITTI.

    Attributes:
        name, description: For messages and listings.
        preset: The architecture, unless another is asked for.
        init: `paper` or `safe`, as for `build_model`.
        clip_length: Frames in a clip.
        batch_size: Clips in a step, over all devices.
        crop: Train on random (height, width) windows, which shrink to fit small frames. None is whole frames.
            Depth training keeps the full height, since the decoder reads the row.
        flip: Mirror half of the clips, left to right.
        exposure: Brighten or darken each clip by up to this many stops, clipping as a camera would.
        extrap_start_time: From this frame of a clip on, the network is fed its own predictions.
        epochs: The length of a run, unless another is asked for.
        steps_per_epoch: Steps between validations.
        validation_clips: The most clips to validate on.
        schedule: `step` keeps `rate`, then drops to `final_rate`. `one_cycle` climbs from `final_rate` to
            `rate`, then returns along a cosine. `trapezoid` climbs, holds, and returns along a straight line
            over the last 60%, so a run that is made longer loses little.
        rate, final_rate: Learning rates.
        turn: The share of the run after which the schedule drops, or has climbed.
        adapt_rate: Lower the rates for a model larger than `preset`, and for one that is already trained.
        muon: Update kernels by Muon. By default, Adam updates everything.
        xla_from: A run of this many steps repays compiling with XLA, even where the model would not.
        fine_tuning: The share of an adapted rate that a trained model gets.
        keep: When fine-tuning, the layers whose names begin with this stay as they are.
        blend: When fine-tuning, the model that is validated and saved lies only this share of the way
            from the starting weights to the trained ones (Wortsman and others, 2022).
        little_footage: On fewer frames than this and without signals, `blend` is a half by default.
        weight_decay: Muon's, for the kernels.
        loss: The pixel loss, in place of the architecture's own.
        shot_length: Play shots of this many frames a clip at a time, and carry the state from each clip to
            the next. The network then learns in the settled state in which it is used.
        negated: The signals that change their sign in a mirror. Clips with signals are flipped only if this
            is given.
        generator: The module of `data_utils.generated` that makes the clips, from the data or from nothing.
    """

    name: str = "custom"
    description: str = ""
    preset: str = "precnet"
    init: str = "paper"
    clip_length: int = 10
    batch_size: int = 4
    crop: tuple[int, int] | None = None
    flip: bool = False
    extrap_start_time: int | None = None
    epochs: int = 1000
    steps_per_epoch: int = 125
    validation_clips: int = 100
    schedule: str = "step"
    rate: float = 1e-3
    final_rate: float = 1e-4
    turn: float = 0.9
    adapt_rate: bool = False
    exposure: float | None = None
    muon: bool = False
    xla_from: int | None = None
    fine_tuning: float = 0.2
    keep: str | None = None
    blend: float | None = None
    little_footage: int | None = None
    weight_decay: float | None = None
    loss: str | None = None
    shot_length: int | None = None
    negated: tuple[str, ...] | None = None
    generator: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "crop", self.crop and tuple(self.crop))
        object.__setattr__(self, "negated", self.negated and tuple(self.negated))

        def whole(value: object, least: int = 1) -> bool:
            return isinstance(value, int) and value >= least

        counts = ("batch_size", "epochs", "steps_per_epoch", "validation_clips")
        start, crop = self.extrap_start_time, self.crop
        rules = [
            *((name, whole(getattr(self, name)), "a whole number, 1 or more") for name in counts),
            ("clip_length", whole(self.clip_length, 2), "a whole number, 2 or more"),
            ("crop", crop is None or (len(crop) == 2 and all(map(whole, crop))), "a height and a width"),
            (
                "extrap_start_time",
                start is None or (whole(start) and start < self.clip_length),
                f"1 or more, and below the clip length of {self.clip_length}",
            ),
            ("exposure", 0 <= (self.exposure or 0) <= 16, "from 0 to 16 stops"),
            ("init", self.init in ("paper", "safe"), "'paper' or 'safe'"),
            ("schedule", self.schedule in _SCHEDULES, f"one of {', '.join(_SCHEDULES)}"),
            (
                "shot_length",
                whole(self.span, self.clip_length),
                f"at least the clip length of {self.clip_length}",
            ),
            (
                "weight_decay",
                not self.weight_decay or (self.muon and self.weight_decay > 0),
                "above zero, with Muon",
            ),
            ("generator", self.generator in (None, *_GENERATORS), f"one of {', '.join(_GENERATORS)}"),
            ("rate", 0 < self.rate < math.inf, "above zero"),
            ("final_rate", 0 <= self.final_rate < math.inf, "zero or more"),
            ("fine_tuning", 0 < self.fine_tuning <= 1, "above 0, and at most 1"),
            ("blend", self.blend is None or 0 < self.blend <= 1, "above 0, and at most 1"),
            ("turn", 0 <= self.turn <= 1, "from 0 to 1"),
        ]
        for name, kept, rule in rules:
            if not kept:
                raise InputError(f"A recipe's {name} must be {rule}, but got {getattr(self, name)!r}.")

    @property
    def span(self) -> int:
        """How many frames in a row are read at once."""
        return self.shot_length or self.clip_length

    @property
    def stride(self) -> int:
        """In a shot, how many frames lie between the starts of two clips: all those that the network sees."""
        return self.extrap_start_time or self.clip_length - 1

    def at_rate(self, rate: float) -> "Recipe":
        """The same schedule, scaled to peak at `rate`."""
        return replace(self, rate=rate, final_rate=self.final_rate * (rate / self.rate), adapt_rate=False)


GOALS: dict[str, dict[str, Any]] = {
    "multi_step": {
        "name": "multi_step",
        "description": "Fine-tune any model to forecast five frames",
        "clip_length": 10,
        "extrap_start_time": 5,
        "epochs": 4,
    },
}
"""Recipes that are changes to an architecture's default one. `RECIPES` lists them as applied to `cpu`."""

_CPU = Recipe(
    "cpu",
    "Small random crops, for minutes on a CPU",
    preset="precnet_tiny",
    init="safe",
    clip_length=6,
    crop=(32, 48),
    flip=True,
    epochs=10,
    steps_per_epoch=250,
    validation_clips=12,
    schedule="one_cycle",
    rate=5e-3,
    final_rate=5e-5,
    turn=0.15,
    adapt_rate=True,
)
_ACCELERATOR = Recipe(
    "accelerator",
    "The full model, for hours on a GPU or TPU",
    init="safe",
    crop=(128, 160),
    flip=True,
    epochs=100,
    steps_per_epoch=250,
    schedule="one_cycle",
    final_rate=1e-5,
    turn=0.05,
    adapt_rate=True,
)
_PRETRAINING = Recipe(
    init="safe",
    steps_per_epoch=500,
    schedule="trapezoid",
    rate=2.5e-3,
    final_rate=0.0,
    turn=0.01,
    muon=True,
    xla_from=200,
)
_BENCHMARK = replace(
    _PRETRAINING,
    preset="precnet_patches",
    loss="l2",
    clip_length=20,
    extrap_start_time=10,
    batch_size=8,
    epochs=60,
    validation_clips=128,
    rate=1.5e-3,
    weight_decay=0.1,
)
_ALL = (
    _CPU,
    _ACCELERATOR,
    replace(_CPU, **GOALS["multi_step"]),
    replace(
        _CPU,
        name="motion",
        description="Crops large enough to measure flow in, for precnet_motion",
        preset="precnet_motion",
        init="paper",
        clip_length=10,
        extrap_start_time=5,
        batch_size=2,
        crop=(96, 128),
        epochs=6,
        steps_per_epoch=150,
        rate=3e-3,
        final_rate=3e-5,
        turn=0.03,
        muon=True,
        xla_from=200,
        exposure=1.0,
        fine_tuning=0.2,
        keep="sway",  # it would learn the rhythm of a few drives by heart
        little_footage=1000,
    ),
    Recipe(
        "depth_cpu",
        "Short clips with depth, for minutes on a CPU",
        preset="preludenet_tiny",
        init="safe",
        clip_length=6,
        batch_size=2,
        crop=(128, 104),
        flip=True,
        epochs=10,
        steps_per_epoch=500,
        validation_clips=48,
        schedule="one_cycle",
        rate=4e-3,
        final_rate=4e-5,
        turn=0.05,
        adapt_rate=True,
        muon=True,
        xla_from=3000,
    ),
    replace(
        _ACCELERATOR,
        name="depth_accelerator",
        description="The full PreludeNet, for hours on a GPU or TPU",
        preset="preludenet",
        crop=(128, 418),
    ),
    Recipe(
        "depth_motion",
        "Short clips of whole frames, with depth or without, for preludenet_motion",
        preset="preludenet_motion",
        init="safe",
        clip_length=5,
        batch_size=2,
        flip=True,
        epochs=6,
        steps_per_epoch=150,
        validation_clips=12,
        schedule="one_cycle",
        rate=2e-3,
        final_rate=2e-5,
        turn=0.05,
        adapt_rate=True,
        exposure=1.0,
        muon=True,
        xla_from=50,
        blend=0.3,  # A few drives undo what the simulator taught about stops and traffic.
    ),
    replace(
        _PRETRAINING,
        name="everyday",
        description="precnet_small_everyday, from a folder of videos",
        preset="precnet_small",
        generator="everyday",
        clip_length=8,
        epochs=64,
        rate=1.5e-3,
        weight_decay=0.1,
    ),
    replace(
        _PRETRAINING,
        name="everyday_motion",
        description="precnet_motion, from a folder of videos",
        preset="precnet_motion",
        generator="shots",
        loss="log_mse_ssim",
        shot_length=25,
        clip_length=9,
        extrap_start_time=4,
        batch_size=32,
        epochs=18,
        validation_clips=48,
        rate=2e-3,
        weight_decay=0.1,
    ),
    replace(
        _PRETRAINING,
        name="simulated_depth",
        description="preludenet_motion, from the simulator alone",
        preset="preludenet_motion",
        generator="journeys",
        shot_length=17,
        clip_length=5,
        batch_size=2,
        flip=True,
        epochs=20,
        validation_clips=24,
        weight_decay=0.1,
    ),
    replace(
        _BENCHMARK,
        name="moving_mnist",
        description="precnet_moving_mnist, from MNIST's digits",
        generator="moving_mnist",
        batch_size=64,
        epochs=19,
        rate=2e-3,
    ),
    replace(_BENCHMARK, name="kth", description="The KTH benchmark's 20 frames ahead", clip_length=30),
    replace(
        _BENCHMARK, name="kitti_caltech", description="The Caltech benchmark's next frame", clip_length=11
    ),
    Recipe("kitti", "The PreCNet paper on KITTI"),
    Recipe("bdd_41k", "The PreCNet paper on 41K frames of BDD100K"),
    Recipe("bdd_2m", "The PreCNet paper on 2M frames of BDD100K", epochs=10_000, rate=5e-4, turn=0.99),
    Recipe("prednet_kitti", "The PredNet paper on KITTI", preset="prednet", epochs=150, turn=0.5),
    Recipe(
        "prednet_extrap",
        "The PredNet paper's fine-tuning for extrapolation",
        preset="prednet",
        clip_length=15,
        extrap_start_time=10,
        epochs=150,
        turn=0.5,
    ),
    Recipe(
        "preludenet_kitti",
        "The PreludeNet paper on KITTI, and on the simulator after it",
        preset="preludenet",
        batch_size=1,
        epochs=150,
        steps_per_epoch=250,
        turn=0.5,
    ),
)
RECIPES = {recipe.name: recipe for recipe in _ALL}
