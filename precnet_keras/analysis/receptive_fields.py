"""Receptive fields by reverse correlation with white noise."""

import dataclasses

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

from precnet_keras import stimuli
from precnet_keras.analysis.result import Result, unit_named
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.inference.clamps import Clamp
from precnet_keras.inference.probing import probe_stream
from precnet_keras.models.predictive import PredictiveModel

_SETTLING = 5  # frames at the start of each clip that are not used
_USED = 10  # frames of each clip. Clips are short because models are trained on short ones.
_MOST_DRAWN = 12  # channels


@dataclasses.dataclass(frozen=True, eq=False)
class ReceptiveFields(Result):
    """The linear part of each channel's response to the pixels around it.

    Attributes:
        unit: Its name.
        fields: (channels, lags, side, side), centred on the cell, with the top row first: the change in
            entry t of the unit for each unit of brightness in a pixel of frame `t - lag`.
        noise: (channels,): the standard error of an entry. A field no stronger than this is only noise.
    """

    unit: str
    fields: np.ndarray = dataclasses.field(repr=False)
    noise: np.ndarray = dataclasses.field(repr=False)

    def figure(self) -> Figure:
        """The strongest channels, a column each and each on its own scale, with a row for each lag."""
        peaks = abs(self.fields).max(axis=(1, 2, 3))
        channels, lags = np.argsort(-peaks, kind="stable")[:_MOST_DRAWN], self.fields.shape[1]
        figure = Figure(figsize=(max(5, 0.4 + 0.8 * len(channels)), 0.7 + 0.8 * lags), layout="constrained")
        grid = figure.subplots(lags, len(channels), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
        for column, channel in zip(grid.T, channels, strict=True):
            limit = max(peaks[channel], 8 * self.noise[channel]) or 1  # so that mere noise stays pale
            column[0].set_title(str(channel), fontsize=10)
            for axes, field in zip(column, self.fields[channel], strict=True):
                axes.imshow(field, cmap="RdBu_r", vmin=-limit, vmax=limit)
        for lag, axes in enumerate(grid[:, 0]):
            axes.set_ylabel(f"Lag {lag}")
        figure.suptitle(f"Channels of {self.unit}: light excites in red, dark in blue", parse_math=False)
        return figure


def receptive_fields(
    model: PredictiveModel,
    unit: str,
    *,
    radius: int = 5,
    lags: int = 3,
    clips: int = 10,
    contrast: float = 0.5,
    seed: int = 0,
    clamp: Clamp = None,
) -> ReceptiveFields:
    """Correlate a unit with flickering pixels of light and dark grey.

    The networks are convolutional, so every cell of a map counts as another trial of the same neuron. A
    channel that answers light and dark alike has no linear part, and so an empty field.

    Args:
        radius: How many pixels the field extends beyond the cell's own, on each side.
        lags: How many frames it covers, back from the present one.
        clips: Of noise. Four times as many halve the error.
        contrast: Of the noise: 1 is black and white.
        clamp: As for `probe`.
    """
    stride = 2 ** unit_named(model, unit).level
    stimuli.require_count(0, radius=radius, seed=seed)
    stimuli.require_count(1, lags=lags, clips=clips)
    stimuli.require_number(0, 1, contrast=contrast)
    if not contrast:
        raise InputError("`contrast` must be above 0, or there is no noise to correlate with.")
    # The recorded cells are a block in the middle, whose fields lie inside the frame.
    margin, cells = -(-radius // stride), max(8, 32 // stride)
    size, side, corner = (cells + 2 * margin) * stride, stride + 2 * radius, margin * stride - radius
    first, block = _SETTLING + lags - 1, slice(margin, margin + cells)
    stream, rng = probe_stream(model, unit, clamp=clamp), np.random.default_rng(seed)
    sums, power = np.zeros((stream.units[unit].channels, lags, side, side)), 0.0
    for _ in range(clips):
        signs = rng.choice([-1.0, 1.0], (first + _USED, size, size))
        clip = stimuli.GREY + contrast / 2 * signs[None, ..., None]
        clip = np.broadcast_to(clip, (*clip.shape[:-1], model.network.cell.channels))
        activity = stream.record(clip)[unit][0, first:, block, block].astype(float)
        activity -= activity.mean(axis=(1, 2), keepdims=True)
        power += np.square(activity).sum(axis=(0, 1, 2))
        windows = sliding_window_view(signs[:, corner:, corner:], (side, side), axis=(1, 2))
        windows = windows[:, ::stride, ::stride][:, :cells, :cells]
        for lag in range(lags):
            sums[:, lag] += np.tensordot(activity, windows[first - lag :][:_USED], ((0, 1, 2), (0, 1, 2)))
    scale = clips * _USED * (cells**2 - 1) * contrast / 2  # Taking out each map's mean costs one cell.
    return ReceptiveFields(unit, sums / scale, np.sqrt(power) / scale)
