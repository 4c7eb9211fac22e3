"""Compare a fixed camera's frame with its usual picture: is the view the same, and how has the light changed?

Optical flow takes any change of brightness for motion, so the model is shown each frame in the usual light.
The work is done in logarithms, in which light is added to a scene and leaves its edges as they are.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from precnet_keras.anomalies.patches import CELL, FINE, grey_of, grid_of, in_cells
from precnet_keras.anomalies.watching import Shown, show
from precnet_keras.data_utils.transforms import resize
from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.inference.unit_stream import UnitStream
from precnet_keras.layers.frames import as_floats

_BLACK = np.float32(0.02)  # is added before a logarithm is taken, since the darkest values are mostly noise
_WHITE = 0.98  # a pixel as bright as this may have been clipped
_MOST_GAIN = 10.0  # a picture that is this many times darker or brighter than usual shows nothing
_GAMMAS = 0.6, 1.6
_EDGE, _LEAST_EDGES = 0.1, 20  # the least step between two cells that is an edge, and how many tell anything
_KEPT = 0.4  # an edge is still there if it has this share of its step
_STEP, _BEND = 0.15, 0.03  # within three fine cells: what the outline of a thing has, and a soft shadow lacks
_GROUND = 1 / 8  # of the picture: whatever outlines enclose is a thing, unless it is larger than this
_LEAST_GROUND = 100  # and than so many fine cells
_REACHES = {1: 1.0, 3: 0.01}  # in cells: how far the light on the ground is spread, and with what weight
_FAINT = 0.15  # a first frame whose light differs by less than this sets the usual light
_SLIGHT, _CLEAR = 0.04, 0.07  # a change of light up to the first is left, and from the second on undone whole


class _Light(NamedTuple):
    """The light of a frame: log(frame / gain) = gamma * log(the frame in the usual light) + shade.

    Attributes:
        gain: Of each channel.
        shade: (rows, columns, channels), in cells.
    """

    gain: np.ndarray
    gamma: np.float32
    shade: np.ndarray

    def change(self, usual: np.ndarray) -> float:
        """How much it alters the usual picture where it does so most, as a logarithm."""
        tones = in_cells(_log(usual), (self.shade.shape[0], self.shade.shape[1]))
        change = self.shade + np.log(self.gain) + (self.gamma - 1) * tones
        # The faint shadows around people are smaller than any change of light.
        return float(np.abs(ndimage.gaussian_filter(change, (3, 3, 0))).max())

    def in_part(self, share: np.float32) -> "_Light":
        return _Light(self.gain**share, 1 + share * (self.gamma - 1), share * self.shade)

    def undone(self, frame: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """A frame of floats, of any size, in the usual light. Where it was clipped, `usual` fills in."""
        relit = np.exp((_log(frame / self.gain) - _as_large(self.shade, frame)) / self.gamma) - _BLACK
        if (clipped := frame >= _WHITE).any():
            relit = np.where(clipped, np.maximum(relit, _as_large(usual, frame)), relit)
        return relit.clip(0, 1)

    def applied(self, frame: np.ndarray) -> np.ndarray:
        """A frame that is in the usual light, in this one."""
        lit = np.exp(self.gamma * _log(frame) + _as_large(self.shade, frame)) - _BLACK
        return (self.gain * lit).clip(0, 1)


class View:
    """Shows the frames of one recording to a model, in order.

    The usual light is that of the first frame, unless that is far from the light of the usual picture. So a
    recording in steady light reaches the model untouched.

    Args:
        usual: The camera's usual picture, in fine cells.
        frame_format: Of the footage. Changes of light are not undone in measurements, where they are news.
    """

    def __init__(self, usual: np.ndarray, frame_format: FrameFormat) -> None:
        self._usual, self._relight, self._started = usual.clip(0), not frame_format.in_units, False
        self._grid = grid_of(usual.shape, CELL // FINE)
        grey = grey_of(self._usual)
        self._bright = grey >= min(grey.mean(), grey.max())

    def show(self, stream: UnitStream, given: np.ndarray, size: tuple[int, int], age: int) -> Shown:
        """Show a frame to the model at `size` and in the usual light, and say how well the view matches."""
        small = resize(given if given.dtype == np.uint8 else as_floats(given), size, "stretch")
        frame = as_floats(small)
        match, light = self._light_to_undo(frame)
        if light is None:
            return show(stream, small, size, age)._replace(given=given, match=match)
        shown = show(stream, light.undone(frame, self._usual), size, age)
        predicted = light.applied(shown.predicted)
        return shown._replace(
            given=light.undone(as_floats(given), self._usual),
            actual=np.where(np.isnan(frame), predicted, frame),
            predicted=predicted,
            match=match,
            shade=grey_of(light.shade),
        )

    def _light_to_undo(self, frame: np.ndarray) -> tuple[float, _Light | None]:
        match, light = self._compare(frame)
        first, self._started = not self._started, True
        if light is None:
            return match, None
        change = light.change(self._usual)
        if first and change < _FAINT:
            self._usual = light.applied(self._usual)
            return match, None
        share = np.float32(np.interp(change, (_SLIGHT, _CLEAR), (0, 1)))
        return match, light.in_part(share) if share else None

    def _compare(self, frame: np.ndarray) -> tuple[float, _Light | None]:
        """The share of the usual edges that a frame shows, and its light if that can be undone."""
        cells = in_cells(frame, grid_of(frame.shape, FINE))
        known = self._bright & ~np.isnan(grey_of(cells))
        if not known.any():
            return 0.0, None
        gain = np.median((cells[known] + _BLACK / 10) / (self._usual[known] + _BLACK / 10), axis=0)
        if not 1 / _MOST_GAIN < gain.max() < _MOST_GAIN:
            return 0.0, None
        gain = gain.clip(1 / _MOST_GAIN)
        now, usual = _log(cells / gain), _log(self._usual)
        match = float(np.mean(_edges_kept(now, usual) > _KEPT))
        if not self._relight:
            return match, None
        now[in_cells((frame >= _WHITE).astype(np.float32), known.shape) > 0] = np.nan
        # Larger cells keep their contrast when the camera trembles.
        coarse = (in_cells(each, grid_of(known.shape, 4)) for each in (now, usual))
        gamma = np.float32(np.median(_edges_kept(*coarse)).clip(*_GAMMAS))
        return match, _Light(gain, gamma, _shade(now - gamma * usual, self._grid))


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, 0) + _BLACK)


def _as_large(cells: np.ndarray, frame: np.ndarray) -> np.ndarray:
    return resize(cells, (frame.shape[0], frame.shape[1]), "stretch")


def _edges_kept(now: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """How much of each edge of the usual picture is in a frame. It is just 1 if there are too few to tell."""
    steps, usual_steps = (
        np.concatenate([np.diff(grey, axis=axis).ravel() for axis in (0, 1)])
        for grey in (grey_of(now), grey_of(usual))
    )
    edges = (np.abs(usual_steps) > _EDGE) & ~np.isnan(steps)
    return steps[edges] / usual_steps[edges] if edges.sum() >= _LEAST_EDGES else np.ones(1)


def _shade(ratio: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """The smooth part of a log ratio. It is measured on the ground, and carried on under what is there."""
    known, near = np.nan_to_num(ratio), (3, 3, 1)
    bends = ndimage.maximum_filter(np.abs(known - ndimage.uniform_filter(known, near)), near)
    outlines = ((ndimage.morphological_gradient(known, near) > _STEP) & (bends > _BEND)).any(axis=-1)
    regions, _ = ndimage.label(~(outlines | np.isnan(grey_of(ratio))))
    large = np.bincount(regions.ravel()) > max(_GROUND * regions.size, _LEAST_GROUND)
    ground = (large[regions] & (regions > 0))[..., None]
    sums = in_cells(np.concatenate([np.where(ground, ratio, 0), ground], axis=-1, dtype=np.float32), grid)
    spread = 1e-4 * sums.mean(axis=(0, 1))
    for reach, weight in _REACHES.items():
        spread = spread + weight * ndimage.gaussian_filter(sums, (reach, reach, 0))
    return spread[..., :-1] / (spread[..., -1:] + np.float32(1e-9))
