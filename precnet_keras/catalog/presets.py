"""The architectures that have names, as plain data."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from precnet_keras.data_utils.io.errors import InputError


class Preset(NamedTuple):
    """An architecture.

    Attributes:
        description: One line for listings.
        network: A subclass of `Network`, or the name of one in `precnet_keras.layers`.
        architecture: Its arguments for colour frames, and any settings of its model.
        level_weights: The weight of each level's error in the loss. The last serves any further levels.
        parameters: The number of weights for colour frames, where it is known.
        recipes: How it is trained by default: on a CPU, and on a GPU or TPU.
        nowcast: Other defaults, for learning to forecast a map of measurements.
        formerly: The names of the networks that earlier releases gave this preset, oldest first.
    """

    description: str
    network: Any
    architecture: Mapping[str, Any]
    level_weights: tuple[float, ...] = (1, 0)
    parameters: int | None = None
    recipes: tuple[str, str] = ("cpu", "accelerator")
    nowcast: Mapping[str, Any] = {}
    formerly: tuple[str, ...] = ()


def _precnet(*R: int, **more: Any) -> dict[str, Any]:
    threes = (3,) * len(R)
    return {
        "stack_sizes": (3, *R[:-1]),
        "R_stack_sizes": R,
        "Ahat_filt_sizes": threes,
        "R_filt_sizes": threes,
        **more,
    }


def _prednet(*A: int, **more: Any) -> dict[str, Any]:
    threes = (3,) * len(A)
    filters = {"A_filt_sizes": threes[1:], "Ahat_filt_sizes": threes, "R_filt_sizes": threes}
    return {"stack_sizes": A, "R_stack_sizes": A, **filters, **more}


PRESETS = {
    "precnet": Preset("PreCNet as published", "PreCNet", _precnet(60, 120, 240), (1, 0, 0), 7_598_763),
    "precnet_small": Preset("The paper's PreCNet-small", "PreCNet", _precnet(20, 40, 80), (1, 0, 0), 848_123),
    "precnet_single_lstm": Preset(
        "The paper's PreCNet-single-LSTMs",
        "PreCNet",
        _precnet(60, 120, 240, single_lstm=True),
        (1, 0, 0),
        6_950_043,
    ),
    "precnet_tiny": Preset("Our PreCNet for CPUs", "PreCNet", _precnet(8, 16, 32), (1, 0, 0), 137_075),
    "precnet_single_lstm_tiny": Preset(
        "Single-LSTM PreCNet of about that size",
        "PreCNet",
        _precnet(8, 17, 34, single_lstm=True),
        (1, 0, 0),
        139_782,
    ),
    "precnet_patches": Preset(
        "Our PreCNet for long forecasts, on 4x4 patches",
        "PreCNet",
        _precnet(128, 192, patch=4, bottleneck=True, LSTM_inner_activation="sigmoid"),
        (1, 0),
        2_031_984,
    ),
    "precnet_patches_small": Preset(
        "The same for minutes on a CPU",
        "PreCNet",
        _precnet(64, 64, patch=4, bottleneck=True, LSTM_inner_activation="sigmoid"),
        (1, 0),
        428_080,
    ),
    "precnet_motion": Preset(
        "Our PreCNet that moves the last frame, and paints what that misses",
        "PreCNetFlow",
        {"channels": 3, "widths": (32, 48, 80, 96)},
        (1, 0, 0, 0),
        705_644,
        ("motion", "motion"),
        {"keep_peaks": True, "loss": "rmse"},  # SSIM teaches it to drop rain that it cannot place.
        ("PreCNetMotion", "PreCNetWarp"),
    ),
    "prednet": Preset(
        "PredNet L0 as published", "PredNet", _prednet(3, 48, 96, 192), (1, 0, 0, 0), 6_915_948
    ),
    "prednet_lall": Preset(
        "PredNet with every level in the loss",
        "PredNet",
        _prednet(3, 48, 96, 192),
        (1, 0.1, 0.1, 0.1),
        6_915_948,
    ),
    "prednet_small": Preset(
        "PredNet of about the size of precnet_small",
        "PredNet",
        _prednet(3, 16, 32, 64, stale_feedback=False),
        (1, 0, 0, 0),
        771_564,
    ),
    "prednet_tiny": Preset(
        "PredNet of about the size of precnet_tiny",
        "PredNet",
        _prednet(3, 7, 14, 26, stale_feedback=False),
        (1, 0, 0, 0),
        135_189,
    ),
    "preludenet": Preset(
        "PreludeNet at the paper's size",
        "PreludeNet",
        {"stack_sizes": (3, 48, 96, 192), "depth_stack_sizes": (24, 48, 96)},
        (1, 0, 0, 0),
        9_853_623,
        ("depth_cpu", "depth_accelerator"),
    ),
    "preludenet_tiny": Preset(
        "Our PreludeNet for CPUs",
        "PreludeNet",
        {
            "stack_sizes": (3, 32, 64),
            "depth_stack_sizes": (16, 32),
            "patch": 2,
            "stale_feedback": False,
            "depth_error": "relative",
            "depth_weight": 2.0,
        },
        (1, 0, 0),
        1_060_468,
        ("depth_cpu", "depth_accelerator"),
    ),
    "preludenet_motion": Preset(
        "Our PreludeNet that measures parallax and the camera's motion",
        "PreludeNetSfM",
        {"channels": 3, "widths": (40, 56, 80, 80), "depth_error": "relative", "depth_weight": 2.0},
        (1, 1),
        527_168,
        ("depth_motion", "depth_motion"),
        formerly=("PreludeNetMotion",),
    ),
}
_RESERVED = frozenset(PRESETS)  # Users' programs register networks of their own under the baselines' names.
PRESETS |= {
    "convlstm": Preset(
        "ConvLSTM at OpenSTL's size", "StackedConvLSTM", {"widths": (128,) * 4}, (1,), 12_091_440
    ),
    "convlstm_small": Preset(
        "ConvLSTM for CPUs", "StackedConvLSTM", {"widths": (48,) * 3, "size": 3}, (1,), 500_592
    ),
    "predrnn": Preset("PredRNN at OpenSTL's size", "PredRNN", {"widths": (128,) * 4}, (1,), 24_564_272),
    "predrnn_small": Preset("PredRNN for CPUs", "PredRNN", {"widths": (32,) * 3, "size": 3}, (1,), 483_216),
    "simvp": Preset("SimVP with gSTA at OpenSTL's size", "SimVP", {"widths": (64, 512)}, (1,), 46_787_843),
    "simvp_small": Preset(
        "SimVP with gSTA for CPUs", "SimVP", {"widths": (16, 96), "blocks": 3, "expansion": 2}, (1,), 453_923
    ),
}


def preset_named(name: str) -> Preset:
    """The entry of `PRESETS`. An unknown name is refused."""
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. The presets are: {', '.join(PRESETS)}.")
    return PRESETS[name]


def register_preset(
    name: str,
    network: type,
    *,
    description: str = "",
    level_weights: Sequence[float] = (1, 0),
    recipes: tuple[str, str] = ("cpu", "accelerator"),
    **architecture: Any,
) -> None:
    """Give a network of your own a name that `build_model`, `train` and `--preset` take.

    Args:
        network: A subclass of `precnet_keras.layers.Network`.
        description, level_weights, recipes: See `Preset`.
        **architecture: The network's arguments, and `heads` if the model is to have any of its own.
    """
    if name in _RESERVED:
        raise InputError(f"{name} is one of the package's own presets. Choose another name.")
    PRESETS[name] = Preset(description, network, architecture, tuple(level_weights), None, recipes)
