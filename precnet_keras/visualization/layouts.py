"""Predictions and depth maps beside the truth, laid out as in the papers' figures."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from precnet_keras.data_utils.depth_maps import resize_depth, to_metres, to_stored
from precnet_keras.data_utils.transforms import resize
from precnet_keras.metrics import bilinear
from precnet_keras.visualization.colours import Palette, depth_image, frame_image
from precnet_keras.visualization.panels import Panel, compose, strip, with_bars, with_scale

STRIP_SIDE = 480
"""The longest side of a frame in a strip."""
_DEPTH_SIDE = 640


class Sample(NamedTuple):
    """A frame, the truth that goes with it, and each predictor's estimate of that truth."""

    label: str
    frame: np.ndarray
    truth: np.ndarray
    estimates: Mapping[str, np.ndarray]


def error_panel(actual: np.ndarray, predicted: np.ndarray) -> Panel:
    """The absolute difference of two frames in [0, 1], averaged over channels."""
    return Panel(Palette().error(np.abs(actual - predicted)), Palette().label("Error"))


def within(frame: np.ndarray, side: int) -> np.ndarray:
    """A frame, shrunk if need be so that neither of its sides is longer than `side`."""
    longest = max(frame.shape[:2])
    if longest <= side:
        return frame
    height, width = (max(1, round(each * side / longest)) for each in frame.shape[:2])
    planes = (
        Image.fromarray(plane).resize((width, height), Image.Resampling.BOX)
        for plane in np.moveaxis(frame, -1, 0)
    )
    return np.dstack(list(map(np.asarray, planes)))


def clips_across(samples: Sequence[Sample], title: str, palette: Palette) -> np.ndarray:
    """The next frame of each sample in a column, above each predictor's guess at it."""
    rows = [("Actual", [each.truth[0] for each in samples])]
    rows += [(name, [each.estimates[name][0] for each in samples]) for name in samples[0].estimates]
    panels = [(name, _small_panels(frames, palette)) for name, frames in rows]
    return with_bars(strip([each.label for each in samples], panels, title), palette.bars())


def time_across(sample: Sample, lead_times: Sequence[str], palette: Palette) -> np.ndarray:
    """The last frame seen and those at `lead_times`, above each predictor's forecast."""
    rows = [("Actual", _small_panels([sample.frame, *sample.truth], palette))]
    rows += [(name, [Panel(None), *_small_panels(x, palette)]) for name, x in sample.estimates.items()]
    return strip(["Last seen", *lead_times], rows, sample.label)


def _small_panels(frames: Iterable[np.ndarray], palette: Palette) -> list[Panel]:
    return [Panel(palette.frame(within(frame, STRIP_SIDE))) for frame in frames]


def depth_samples(samples: Sequence[Sample], title: str, width: int) -> np.ndarray:
    """A column of this width for each sample: the frame, its true depth and each estimate."""
    height, own = samples[0].frame.shape[:2]
    size = max(1, round(width * height / own)), width
    maps = [("True depth", [to_metres(resize_depth(to_stored(each.truth), size)) for each in samples])]
    maps += [
        (name, [bilinear(each.estimates[name], size) for each in samples]) for name in samples[0].estimates
    ]
    rows = [("Frame", [Panel(resize(frame_image(each.frame), size, "stretch")) for each in samples])]
    rows += [(name, [Panel(depth_image(each)) for each in depths]) for name, depths in maps]
    return with_scale(strip([each.label for each in samples], rows, title))


def frame_with_depth(
    frame: np.ndarray, depth: np.ndarray, label: str, title: str, span: tuple[float, float]
) -> np.ndarray:
    """A frame above its depth, or beside it if the frame is tall."""
    height, width = (max(1, side * _DEPTH_SIDE // max(frame.shape[:2])) for side in frame.shape[:2])
    panels = [
        Panel(resize(frame_image(frame), (height, width), "stretch"), label),
        Panel(depth_image(bilinear(depth, (height, width)), span), "Depth"),
    ]
    return with_scale(compose([[panel] for panel in panels] if width > height else [panels], title), span)
