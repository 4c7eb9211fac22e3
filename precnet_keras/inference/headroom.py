"""Suit a model to measurements: let it forecast values above its range, and keep a map's peaks."""

from precnet_keras.data_utils.normalization import HEADROOM, Span, overshoot
from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.models.building import network_class, preset_like
from precnet_keras.models.predictive import PredictiveModel


def with_headroom(model: PredictiveModel) -> PredictiveModel:
    """A copy of the model that clips no value that it accepts, or the model itself if that is so already."""
    if model.network.get_config().get("pixel_max", HEADROOM) >= HEADROOM:
        return model
    return model.with_network(pixel_max=HEADROOM)


def for_range(model: PredictiveModel, frame_format: FrameFormat, span: Span) -> PredictiveModel:
    """The model, with headroom if it is to see measurements above its range."""
    above = overshoot((frame_format.offset, span[1]), frame_format.scale, frame_format.offset)
    return with_headroom(model) if frame_format.measured and above else model


def for_data(model: PredictiveModel, frame_format: FrameFormat, span: Span) -> PredictiveModel:
    """`for_range`. A model of pictures also keeps the peaks of a map, if its preset does so in a nowcast."""
    preset, of_pictures = preset_like(model.network), not model.spec.usual_format.measured
    is_map = frame_format.measured and frame_format.channels == 1
    if is_map and of_pictures and preset and preset.nowcast and type(model.network) is network_class(preset):
        model = model.with_network(keep_peaks=preset.nowcast["keep_peaks"])
    return for_range(model, frame_format, span)
