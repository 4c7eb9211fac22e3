"""Describe the patches of a fixed camera's frame in which something is going on.

A frame is divided into square cells. Where cells differ from the camera's usual picture, patches are
described in six aspects: their pace, their route, their shape, its finer detail, its thin lines, and the
model's state there, which is its error and its representations. Nothing here knows what is normal.

A saved `Normal` holds these descriptions, so any change to them needs a new `normal.VERSION`.
"""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from precnet_keras.anomalies.watching import Shown
from precnet_keras.inference.unit_stream import Units
from precnet_keras.layers.cell import Cell

CELL = 4
"""The side of a cell, in pixels. Places are given in cells."""

FINE = 2
"""The side of a fine cell, in pixels. The usual picture and the details of a shape are kept at this scale."""

_FOREGROUND, _CHANGE = 0.05, 0.04  # the differences of brightness that count half as such
_LEAST_FOREGROUND = 0.15  # a patch with a smaller share of foreground is not described
_LEAST_CHANGE = 0.02  # keeps the velocity of a patch that hardly changes near zero
_MOTION_RATE = 0.6  # the newest frame's share in the running mean of motion
_SCATTER_PIXELS, _SCATTER_SHARE = 0.7, 0.25  # how far the flow in a patch may scatter about its mean
_MOTION_SIDE, _SHAPE_SIDE = 3, 7  # cells
_DETAIL_SIDE, _DETAIL_FOCUS = 13, 3.0  # fine cells: a patch's side, and the width of its Gaussian window
_LINES_SIDE, _LINES_FOCUS = 5, 2.0  # the same for lines
_LINE, _LINE_FOREGROUND = 0.07, 0.2  # the contrast that counts half as a line; the least foreground near one
_ACROSS = ((2, 0), (0, 2), (1, 1), (1, -1))  # pixels from a thin line to clear ground, in four directions
_FAINT = 0.1  # a difference up to this, if it is there from the first frame on, is taken for another light
_SHADE_RATE = 0.3  # the newest frame's share in the running mean of the shade
_SWEEP, _SWEEP_SIDE = 0.15, 7  # a shade this far from that mean spoils the flow in a square of so many cells
_DRIFT = 0.001  # how far the background's brightness follows the picture in one frame


class Importance(NamedTuple):
    """What counts in the distance between two patches.

    Attributes:
        parts: The weight of each part, once it has been scaled to a spread of 1.
        place: The weight of each cell between them. So a thing may be normal in one place and not in another.
        least: The least distance that may score 1, however alike the normal patches are.
        margin: The distance that scores 1 is at least this many times the usual one of a normal frame. Or an
            aspect whose distances hardly vary would drown out the others.
    """

    parts: tuple[float, ...]
    place: float
    least: float
    margin: float = 1.8


IMPORTANCE = {
    "pace": Importance((1, 0.25, 0.02), 0.0, 0.1),
    "shape": Importance((1, 0.5), 0.0, 0.5),
    "detail": Importance((1,), 0.0, 0.5),
    "lines": Importance((1,), 0.0, 0.5, margin=1.4),
    "route": Importance((1, 0.15), 0.06, 0.1),
    "state": Importance((1, 1), 0.03, 0.5),
}


class Usual(NamedTuple):
    """What a camera shows when nothing is going on.

    Attributes:
        cells: In fine cells of the frame that the model sees.
        sharp: In grey, at up to twice that frame's size. None if the footage is hardly larger than it.
    """

    cells: np.ndarray
    sharp: np.ndarray | None


class Patches(NamedTuple):
    """Some patches of one frame.

    Attributes:
        places: (patches, 2): the row and the column of each, in cells.
        parts: Their features, as one (patches, features) array for each kind of quantity.
    """

    places: np.ndarray
    parts: list[np.ndarray]


def units_to_describe(cell: Cell) -> list[str]:
    """The prediction, the flow if there is any, and the representation that is nearest to a cell in scale."""
    units = cell.units()
    representations = [name for name in units if re.fullmatch(r"R(bu|td)?\d*", name)]
    representations.sort(key=lambda name: (abs(2 ** units[name].level - CELL), not units[name].sees_frame))
    return ["Ahat0", *(["flow"] if "flow" in units else []), *representations[:1]]


def grid_of(size: Sequence[int], cell: int = CELL) -> tuple[int, int]:
    """How many cells of this side a frame has, down and across."""
    return max(1, size[0] // cell), max(1, size[1] // cell)


def in_cells(values: np.ndarray, grid: tuple[int, int] | None = None) -> np.ndarray:
    """The mean of a (height, width, channels) map in each cell of a grid: by default, that of a frame."""
    for axis, count in enumerate(grid or grid_of(values.shape)):
        side, rest = divmod(values.shape[axis], count)
        if not rest:  # Equal cells are several times as quick this way.
            cells = values.reshape(*values.shape[:axis], count, side, *values.shape[axis + 1 :])
            values = functools.reduce(np.add, np.moveaxis(cells, axis + 1, 0)) / np.float32(side)
            continue
        edges = np.arange(count + 1) * values.shape[axis] // count
        sizes = np.maximum(np.diff(edges), 1).astype(np.float32)
        values = np.add.reduceat(values, edges[:-1], axis) / sizes.reshape(-1, *[1] * (2 - axis))
    return values


def sharp_size(own: tuple[int, int], size: tuple[int, int]) -> tuple[int, int] | None:
    """The size in which lines are sought, if footage of its `own` size is shown to a model at `size`."""
    if min(np.divide(own, size)) < 1.5:
        return None
    return min(own[0], 2 * size[0]), min(own[1], 2 * size[1])


def grey_of(frame: np.ndarray) -> np.ndarray:
    """The mean of the channels, with 8-bit values brought to [0, 1]."""
    white = 255 if frame.dtype == np.uint8 else 1
    return np.einsum("...c->...", frame.astype(np.float32, copy=False)) / np.float32(white * frame.shape[-1])


def _saturated(difference: np.ndarray, half: float) -> np.ndarray:
    """From 0 to 1, so that a dark thing on a dark ground counts much as a bright one does."""
    square = np.square(difference)
    return square / (square + np.float32(half**2))


def _centres(foreground: np.ndarray, blur: int) -> np.ndarray:
    """The middle of each blob, to a fraction of a cell. Patches that are centred alike compare far better."""
    blurred = ndimage.gaussian_filter(foreground, blur, mode="constant")
    peaks = np.argwhere(
        (blurred > _LEAST_FOREGROUND) & (blurred >= ndimage.maximum_filter(blurred, 2 * blur + 1))
    )
    padded, offsets = np.pad(blurred, 1), []
    for step in np.eye(2, dtype=int):
        before, at, after = (padded[tuple((peaks + 1 + way * step).T)] for way in (-1, 0, 1))
        offsets.append(0.5 * (before - after) / np.minimum(before + after - 2 * at, -1e-6))
    return peaks + np.stack(offsets, axis=-1)


def _around(cells: np.ndarray, places: np.ndarray, side: int, step: int = 1) -> np.ndarray:
    """(places, side, side, channels): a map's values around each place, interpolated between cells."""
    offsets = step * (np.arange(side) - side // 2)
    last = np.array(cells.shape[:2])[:, None] - 1
    points = np.clip(places[..., None] + offsets, 0, last)
    low = points.astype(int)
    high, share = np.minimum(low + 1, last), (points - low).astype(np.float32)
    down, across = share[:, 0, :, None, None], share[:, 1, None, :, None]

    def along(rows: np.ndarray) -> np.ndarray:
        left, right = (cells[rows[:, 0, :, None], columns[:, 1, None, :]] for columns in (low, high))
        return left + across * (right - left)

    return (1 - down) * along(low) + down * along(high)


def _flat(patches: np.ndarray) -> np.ndarray:
    return patches.reshape(len(patches), int(np.prod(patches.shape[1:])))


def _foreground(difference: np.ndarray) -> np.ndarray:
    """From 0 to 1, by the channel that differs most."""
    return _saturated(functools.reduce(np.maximum, np.abs(np.moveaxis(difference, -1, 0))), _FOREGROUND)


def _window(side: int, focus: float) -> np.ndarray:
    weights = np.exp(-0.5 * np.square((np.arange(side) - side // 2) / focus), dtype=np.float32)
    return np.outer(weights, weights)


def _detail(foreground: np.ndarray) -> Patches:
    """The outline in fine cells, which tells small things apart. The middle of a patch counts most."""
    scale = CELL // FINE
    centres = _centres(foreground, scale)
    outline = _around(foreground[..., None], centres, _DETAIL_SIDE)[..., 0]
    return Patches(centres / scale, [_flat(outline * _window(_DETAIL_SIDE, _DETAIL_FOCUS))])


def _lines(sharp_difference: np.ndarray, foreground: np.ndarray) -> Patches:
    """Parts that are too thin for the model to see, in four directions, around every cell of foreground.

    Things in a crowd merge into outlines that were never seen, but their thin parts stay the same.
    """
    strength, scale = _saturated(np.nan_to_num(sharp_difference), _LINE), CELL // FINE
    beside = sliding_window_view(np.pad(strength, 2, "edge"), strength.shape)
    ridges = [strength - np.maximum(beside[2 + i, 2 + j], beside[2 - i, 2 - j]) for i, j in _ACROSS]
    cells = np.concatenate([in_cells(each.clip(0)[..., None], foreground.shape) for each in ridges], axis=-1)
    places = np.argwhere(ndimage.gaussian_filter(foreground, 1)[::scale, ::scale] > _LINE_FOREGROUND)
    patches = _around(cells, scale * places, _LINES_SIDE) * _window(_LINES_SIDE, _LINES_FOCUS)[..., None]
    return Patches(places.astype(float), [10 * _flat(patches)])  # Lines fill about a tenth of a cell.


class Describer:
    """Describes the frames of one recording, in order."""

    def __init__(self, usual: Usual) -> None:
        (self._usual, self._sharp), self._grid = usual, grid_of(usual.cells.shape, CELL // FINE)
        self._background: np.ndarray | None = None
        self._before: np.ndarray | None = None
        self._motion = np.zeros((*self._grid, 4), np.float32)
        self._shade: np.ndarray | float | None = None

    def describe(self, shown: Shown) -> dict[str, Patches]:
        """The patches of each aspect. The units are those of `units_to_describe`."""
        given, frame, units = shown.given, shown.frame, shown.units
        grey, cells = grey_of(frame), in_cells(frame, grid_of(frame.shape, FINE))
        now, usually = (np.abs(grey_of(each)) + _FOREGROUND for each in (cells, self._usual))
        exposure = np.clip(np.median(now / usually), 0.5, 2)
        difference = self._difference(cells / exposure)
        fine, foreground = _foreground(difference), _foreground(in_cells(difference, self._grid))
        centres = _centres(foreground, 1)
        found = {
            "shape": self._shape(grey, foreground, centres),
            "detail": _detail(fine),
            "state": self._state(frame, units, centres),
        }
        if self._sharp is not None:
            found["lines"] = _lines(grey_of(given) / exposure - self._sharp, fine)
        if "flow" in units:
            found |= self._moving(grey, units["flow"], foreground, self._swept(shown.shade))
        return found

    def _difference(self, cells: np.ndarray) -> np.ndarray:
        """How each fine cell differs from the usual picture or from today's background, whichever is less."""
        if self._background is None:
            self._background = self._usual + np.clip(cells - self._usual, -_FAINT, _FAINT)
        self._background += np.clip(cells - self._background, -_DRIFT, _DRIFT)
        usually, today = cells - self._usual, cells - self._background
        return np.where(np.abs(usually) < np.abs(today), usually, today)

    def _swept(self, shade: np.ndarray | float) -> np.ndarray:
        """The cells that the edge of a shadow is passing. What is left of it looks like very fast motion."""
        before = shade if self._shade is None else self._shade
        change = np.broadcast_to(shade - before, self._grid)
        self._shade = before + _SHADE_RATE * change
        return ndimage.maximum_filter(np.abs(change - np.median(change)), _SWEEP_SIDE) > _SWEEP

    def _moving(
        self, grey: np.ndarray, flow: np.ndarray, foreground: np.ndarray, swept: np.ndarray
    ) -> dict[str, Patches]:
        """How the pixels that change are moving, and how much of the patch is foreground.

        A pace has a speed, and the scatter of the flow about it. A route also has a direction and a place.
        """
        change = _saturated(grey - (grey if self._before is None else self._before), _CHANGE)[..., None]
        self._before = grey
        square = np.einsum("...c,...c->...", flow, flow)[..., None]
        now = np.concatenate([in_cells(each) for each in (change, change * flow, change * square)], axis=-1)
        self._motion += _MOTION_RATE * np.where(swept[..., None], 0, now - self._motion)
        maps = np.concatenate([foreground[..., None], self._motion], axis=-1)
        means = ndimage.uniform_filter(maps, (_MOTION_SIDE, _MOTION_SIDE, 1), mode="constant")[::2, ::2]
        share, changing, moved, squared = np.split(means, [1, 2, 4], axis=-1)
        velocity = moved / (changing + _LEAST_CHANGE)
        # Where two things pass each other, the mean of their velocities belongs to neither.
        variance = (squared - np.square(moved).sum(-1, keepdims=True) / (changing + 1e-6)) / (changing + 1e-6)
        speed, scatter = np.linalg.norm(velocity, axis=-1, keepdims=True), np.sqrt(np.maximum(variance, 0))
        chosen = ((share > _LEAST_FOREGROUND) & (scatter < _SCATTER_PIXELS + _SCATTER_SHARE * speed))[..., 0]
        chosen &= ~swept[::2, ::2]
        places = 2.0 * np.argwhere(chosen)
        return {
            "pace": Patches(places, [speed[chosen], scatter[chosen], share[chosen]]),
            "route": Patches(places, [velocity[chosen], share[chosen]]),
        }

    def _shape(self, grey: np.ndarray, foreground: np.ndarray, centres: np.ndarray) -> Patches:
        """The outline, and the strength of the edges inside it in four directions. Neither has a colour."""
        padded = np.pad(grey, 1, "edge")
        down, across = padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]
        slopes = (down, across, (down + across) * 0.707, (down - across) * 0.707)
        edges = np.concatenate([in_cells(np.abs(each)[..., None]) for each in slopes], axis=-1)
        outline = _around(foreground[..., None], centres, _SHAPE_SIDE)
        inside = outline * np.sqrt(np.abs(_around(edges, centres, _SHAPE_SIDE)))
        return Patches(centres, [_flat(outline), _flat(inside)])

    def _state(self, frame: np.ndarray, units: Units, centres: np.ndarray) -> Patches:
        error = np.sqrt(in_cells(grey_of(np.abs(units["Ahat0"] - frame))[..., None]))
        maps = [error, *(in_cells(units[name], self._grid) for name in units if name.startswith("R"))]
        return Patches(centres, [_flat(_around(each, centres, 3, step=2)) for each in maps])
