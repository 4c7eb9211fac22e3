"""Make a model from a preset."""

import inspect
from collections.abc import Sequence
from typing import Any

from precnet_keras import layers
from precnet_keras.catalog.presets import PRESETS, Preset, preset_named
from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.layers.network import Network, stretched
from precnet_keras.models.heads import DepthHead
from precnet_keras.models.losses import PixelLoss
from precnet_keras.models.predictive import PredictiveModel


def network_class(preset: Preset) -> Any:
    """The layer that a preset is made of."""
    return getattr(layers, preset.network) if isinstance(preset.network, str) else preset.network


def preset_like(network: Network) -> Preset | None:
    """The first preset of a network's own class, or else of the nearest class that it derives from."""
    found = (
        each
        for kind in type(network).mro()
        for each in PRESETS.values()
        if network_class(each) is kind or kind.__name__ in each.formerly
    )
    return next(found, None)


def options_of(layer: type[Network]) -> set[str]:
    """The names of the arguments of a kind of network, and of the kinds that it derives from."""
    return {
        name for kind in layer.mro() for name in inspect.signature(vars(kind).get("__init__", id)).parameters
    }


def build_model(
    preset: str = "precnet",
    *,
    channels: int | None = None,
    widths: Sequence[int] | None = None,
    loss: PixelLoss | None = None,
    output_mode: str = "prediction",
    init: str = "safe",
    level_weights: Sequence[float] | None = None,
    extrap_start_time: int | None = None,
    frame_format: FrameFormat | None = None,
    **changes: Any,
) -> PredictiveModel:
    """An untrained model. Call `keras.utils.set_random_seed` first for repeatable weights.

    Args:
        preset: A name in `PRESETS`.
        channels: Channels of the frames. By default 3, or the first of `stack_sizes` if that is given.
        widths: The channels of each level, in place of the preset's. Their count sets the number of levels.
        loss: The pixel loss: a name in `PIXEL_LOSSES`, or a function of (actual, predicted) clips.
        init: `safe` starts the prediction at mid-grey and keeps clipped pixels learning, so that no colour
            is lost on dark footage. `paper` is the authors' start and gradient exactly.
        output_mode, level_weights, extrap_start_time, frame_format: See `PredictiveModel`.
        **changes: Other arguments of `PredictiveModel`, or of the preset's layer, such as `recompute=True`.
    """
    if init not in ("safe", "paper"):
        raise ValueError(f"`init` must be 'safe' or 'paper'. Received: init={init!r}")
    chosen = preset_named(preset)
    layer = network_class(chosen)
    channels = channels or changes.get("stack_sizes", [3])[0]
    if "stack_sizes" in changes:
        changes["stack_sizes"] = (channels, *changes["stack_sizes"][1:])
    arguments = layer.resized(chosen.architecture, channels, widths) | changes
    keywords = [word for head in (DepthHead, *arguments.get("heads", ())) for word in head.keywords]
    settings = {
        key: arguments.pop(key) for key in ("heads", "static", "still_steps", *keywords) if key in arguments
    }
    network = layer(**{"output_mode": "prediction", "return_sequences": True, "name": "network"} | arguments)
    if init == "safe":
        network.cell.start_safely()
    if level_weights is None:
        level_weights = stretched(chosen.level_weights, network.cell.levels)
    return PredictiveModel(
        network,
        level_weights,
        output_mode,
        extrap_start_time,
        revive=init == "safe",
        frame_format=frame_format,
        name=preset,
        pixel_loss=loss,
        **settings,
    )
