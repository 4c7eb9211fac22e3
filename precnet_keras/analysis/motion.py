"""The motion that a prediction implies, told apart from its blur and its changes of tone.

Ordinary optical flow reads every change in brightness as motion. A prediction is softer than its frame and
has other greys, and on a lopsided pattern such as Rotating Snakes that alone gives a steady false rotation.
So the later picture is fitted as a moved copy of the earlier one that may also be blurred, sharpened,
recoloured and passed through a tone curve. Only what none of those can explain is left to the motion.
"""

import dataclasses

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import linalg, ndimage, sparse

from precnet_keras import stimuli
from precnet_keras.analysis.result import Result
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.inference.clamps import Clamp
from precnet_keras.inference.stream import forecast
from precnet_keras.layers.frames import check_frames
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.visualization.colours import frame_image

_BLURS = (0.5, 1, 2, 4)  # standard deviations, in pixels. Their mixtures stand for any round blur.
_TONE_DEGREE = 4  # of the polynomial that stands for a tone curve
_SMOOTHING = 0.7  # pixels, of both pictures: interpolation cannot move finer detail truly
_BORDER = 4  # pixels that are left out, where a network's padding shows
_NODES = 9  # along each side of the grid on which the flow is fitted
_STIFFNESS = 0.01  # the cost of bending the flow, against the evidence at an average node
_MOST_STEPS, _SETTLED = 50, 1e-3  # the fit ends when a step moves the edges less than this many pixels
_LEAST_EXPLAINED = 0.5


@dataclasses.dataclass(frozen=True, eq=False)
class Motion(Result):
    """How one picture moved to become another. Directions and angles are those of `stimuli`.

    Attributes:
        before, after: The pictures, as (height, width, channels).
        flow: (height, width, 2): pixels to the right and pixels up. It is smooth, and is filled in across
            blank parts. It is NaN if a picture is blank, the fit does not settle, or `explained` is
            under a half.
        explained: The share of the variance of `after` that a moved, blurred and retoned `before` explains.
    """

    before: np.ndarray = dataclasses.field(repr=False)
    after: np.ndarray = dataclasses.field(repr=False)
    flow: np.ndarray = dataclasses.field(repr=False)
    explained: float

    def shift(self, centre: stimuli.Point = (0, 0), radius: float | None = None) -> tuple[float, float]:
        """Pixels to the right and up at `centre`, for the rigid motion that best fits within `radius`."""
        right, up, _ = self._rigid(centre, radius)
        return float(right), float(up)

    def rotation(self, centre: stimuli.Point = (0, 0), radius: float | None = None) -> float:
        """Degrees anticlockwise, for the same rigid motion. By default it is fitted to the whole picture."""
        return float(np.degrees(self._rigid(centre, radius)[2]))

    def draw(self, axes: Axes, magnify: float | None = None) -> float:
        """Draw the flow over the earlier picture, and return how many times the arrows are magnified."""
        step = max(2, max(self.flow.shape[:2]) // 14)
        strength = ndimage.uniform_filter(np.square(_slopes(self.before)).sum(axis=(2, 3)), step)
        rows, columns = np.nonzero(strength > 0.1 * strength.mean())
        on_grid = (rows % step == step // 2) & (columns % step == step // 2)
        rows, columns = rows[on_grid], columns[on_grid]
        flow = self.flow[rows, columns]
        # Arrows of under a hundredth of a pixel are not blown up to look like motion.
        magnify = magnify or step / np.nanmax([0.01, *np.hypot(*flow.T)])
        axes.imshow(frame_image(self.before), alpha=0.35)
        if np.isfinite(flow).any():
            axes.quiver(columns, rows, *flow.T, scale_units="xy", scale=1 / magnify, color="C3", width=0.008)
        axes.set(xticks=[], yticks=[])
        return float(magnify)

    def figure(self) -> Figure:
        """Both pictures, and the flow between them."""
        figure = Figure(figsize=(9, 3.4), layout="constrained")
        left, middle, right = figure.subplots(1, 3, subplot_kw={"xticks": [], "yticks": []})
        for axes, picture, title in [(left, self.before, "Before"), (middle, self.after, "After")]:
            axes.imshow(frame_image(picture))
            axes.set_title(title)
        title = f"Motion, magnified {self.draw(right):.3g} times"
        right.set_title(title if np.isfinite(self.flow).all() else "No motion can be measured")
        return figure

    def _rigid(self, centre: stimuli.Point, radius: float | None) -> np.ndarray:
        """Only motion across an edge can be seen, so that is what is fitted: (right, up, radians)."""
        x, y = stimuli.coordinates(self.flow.shape[:2], centre)
        inside = _interior(x.shape)
        if radius is not None:
            stimuli.require_number(0, radius=radius)
            inside &= np.hypot(x, y) <= radius
        slopes = _slopes(self.before)[inside]
        seen = np.einsum("pcd,pd->pc", slopes, self.flow[inside]).ravel()
        if not np.isfinite(seen).all() or abs(slopes).max(initial=0) < 1e-6:
            return np.full(3, np.nan)
        turning = slopes[..., 1] * x[inside, None] - slopes[..., 0] * y[inside, None]
        return np.linalg.lstsq(np.dstack([slopes, turning]).reshape(-1, 3), seen, rcond=1e-4)[0]


def implied_motion(model: PredictiveModel, clip: ArrayLike, *, clamp: Clamp = None) -> Motion:
    """The motion from the last frame of one clip to the model's prediction of the next.

    The clip is (time, height, width, channels), or a batch of one, as `stimuli` makes. `clamp` is `probe`'s.
    """
    clips = np.asarray(clip)
    clips = clips[None] if clips.ndim == 4 else clips
    if clips.ndim != 5 or len(clips) != 1:
        raise InputError(f"Expected one clip of (time, height, width, channels). Received: {np.shape(clip)}")
    prediction = forecast(model, clips, clamp=clamp)[0, 0]
    return motion_between(clips[0, -1], prediction)


def motion_between(before: ArrayLike, after: ArrayLike) -> Motion:
    """The motion from one picture of (height, width, channels) to another.

    It is meant for small, smooth motion: up to about two pixels, and a quarter of any repeating pattern.
    """
    before, after = _picture(before), _picture(after)
    if before.shape != after.shape:
        raise InputError(f"The pictures must have one shape. Received: {before.shape} and {after.shape}")
    size, inside = before.shape[:2], _interior(before.shape[:2])
    unknown = np.full((*size, 2), np.nan)
    if min(np.ptp(each[inside], axis=0).max() for each in (before, after)) < 1e-5:
        return Motion(before, after, unknown, 0.0)

    looks = linalg.orth(_blurred(_appearances(before), _SMOOTHING)[inside], rcond=1e-7)
    target, (spread, bending) = _blurred(after, _SMOOTHING), _grid(size)
    spread_inside, nodes = spread[inside.ravel()], np.zeros((2, _NODES**2))
    for _ in range(_MOST_STEPS):  # Gauss-Newton steps on the nodes, with the appearance projected out
        moved = _moved_back(target, (spread @ nodes.T).reshape(*size, 2))
        fitted = looks @ (looks.T @ moved[inside])
        residual, slopes = moved[inside] - fitted, _gradient(moved)[inside]
        normal, pull = np.zeros_like(bending), np.zeros(nodes.size)
        for channel in range(after.shape[-1]):
            effect = sparse.hstack([sparse.diags(each) @ spread_inside for each in slopes[:, channel].T])
            mimicked = effect.T @ looks
            normal += (effect.T @ effect).toarray() - mimicked @ mimicked.T
            pull -= effect.T @ residual[:, channel]
        evidence = np.trace(normal) / len(normal)
        # The ridge damps only the step, so it holds still what cannot be seen and biases nothing else.
        normal += evidence * (_STIFFNESS * bending + 1e-3 * np.eye(len(normal)))
        step = np.linalg.solve(normal, pull - evidence * _STIFFNESS * bending @ nodes.ravel()).reshape(2, -1)
        nodes += step
        change = np.einsum("pcd,pd->pc", slopes, spread_inside @ step.T)
        if settled := np.linalg.norm(change) < _SETTLED * np.linalg.norm(slopes):
            break
    explained = float(1 - residual.var(axis=0).sum() / moved[inside].var(axis=0).sum())
    flow = (spread @ nodes.T).reshape(*size, 2)
    return Motion(before, after, flow if settled and explained >= _LEAST_EXPLAINED else unknown, explained)


def _picture(picture: ArrayLike) -> np.ndarray:
    array = np.asarray(picture)
    if array.ndim != 3 or min(array.shape[:2]) < 4 * _BORDER or not array.size:
        raise InputError(
            f"Motion needs pictures of (height, width, channels), {4 * _BORDER} pixels or more each way. "
            f"Received: shape={array.shape}"
        )
    check_frames(array)
    if np.isnan(array).any():
        raise InputError("Motion cannot be measured on a picture with missing pixels (NaN).")
    return array / 255 if array.dtype == np.uint8 else array.astype(float)


def _appearances(picture: np.ndarray) -> np.ndarray:
    """Maps whose weighted sums are what the picture can come to look like without moving."""
    powers = np.arange(1, _TONE_DEGREE + 1)

    def tones(image: np.ndarray) -> np.ndarray:
        return ((2 * image[..., None] - 1) ** powers).reshape(*image.shape[:2], -1)

    toned = tones(picture)
    maps = [np.ones(picture.shape[:2]), toned]
    for blur in _BLURS:
        maps += [_blurred(toned, blur), tones(_blurred(picture, blur))]
    # Second derivatives stand for a blur that is longer one way than the other.
    maps += [ndimage.gaussian_filter(picture, 1, order, axes=(0, 1)) for order in [(2, 0), (1, 1), (0, 2)]]
    return np.dstack(maps)


def _grid(size: tuple[int, ...]) -> tuple[sparse.csr_matrix, np.ndarray]:
    """The matrix that interpolates from nodes to pixels, and the cost of bending both parts of the flow.

    A shift or a rotation bends nothing, and is interpolated exactly.
    """
    eye = np.eye(_NODES)
    rows, columns = (
        sparse.csr_matrix((1 - abs(np.linspace(0, _NODES - 1, side)[:, None] - np.arange(_NODES))).clip(0))
        for side in size
    )
    first, second = np.diff(eye, axis=0), np.diff(eye, 2, axis=0)
    bends = np.vstack([np.kron(second, eye), np.kron(eye, second), 2**0.5 * np.kron(first, first)])
    return sparse.kron(rows, columns, "csr"), np.kron(np.eye(2), bends.T @ bends)


def _moved_back(picture: np.ndarray, flow: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(flow.shape[:2])
    at = [rows - flow[..., 1], columns + flow[..., 0]]
    return np.dstack(
        [ndimage.map_coordinates(each, at, mode="nearest") for each in np.moveaxis(picture, 2, 0)]
    )


def _blurred(picture: np.ndarray, blur: float) -> np.ndarray:
    return ndimage.gaussian_filter(picture, blur, axes=(0, 1))


def _gradient(picture: np.ndarray) -> np.ndarray:
    """(height, width, channels, 2): the slope to the right, and the slope upwards."""
    stencil = np.array([1, -8, 0, 8, -1]) / 12
    return np.stack([ndimage.correlate1d(picture, stencil, 1), -ndimage.correlate1d(picture, stencil, 0)], -1)


def _slopes(picture: np.ndarray) -> np.ndarray:
    return _gradient(_blurred(picture, _SMOOTHING))


def _interior(size: tuple[int, ...]) -> np.ndarray:
    return np.pad(np.ones(np.subtract(size, 2 * _BORDER), bool), _BORDER)
