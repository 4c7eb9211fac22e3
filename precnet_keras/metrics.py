"""Scores for one frame of (height, width, channels) in [0, 1], and for one depth map in metres.

A pixel that is NaN in either frame is missing, and counts in no score.
"""

import functools
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import ndimage, special
from skimage.metrics import structural_similarity

from precnet_keras.data_utils.io import user_code
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.transforms import with_channels
from precnet_keras.data_utils.types import FrameFormat

PSNR_CAP = 100.0
"""In decibels. Without a cap, one perfect frame would make a whole set's mean infinite."""

SSIM_WINDOW, _FLAT_WINDOW = 11, 7
_GAUSSIAN = special.softmax(-0.5 * np.square((np.arange(SSIM_WINDOW) - SSIM_WINDOW // 2) / 1.5))
_SCALE_WEIGHTS = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])  # of Wang, Simoncelli and Bovik (2003)
_LPIPS_SMALLEST_SIDE = 32
FSS_WINDOW = 9
"""The side of the windows of the fractions skill score by default, in pixels."""
DEPTH_CAP = 80.0
"""The farthest depth that is scored by default, in metres."""


@dataclass(frozen=True)
class Metric:
    """A score with a name. Tables, JSON and plots are made from a list of them.

    Args:
        function: Takes one predicted frame and the actual one, each (height, width, channels) in [0, 1], and
            returns a number. The score is its mean over the frames. Missing pixels are NaN in both.
        pool: Makes this a pooled metric. `function` then returns several counts, each count is summed over
            all frames, and `pool` takes the sums as its arguments and returns the score.
        source_units: Give `function` the frames in the data's own units, and not in [0, 1].
        members: Give `function` all the members in place of the prediction, as (members, height, width,
            channels). A forecaster that has none counts as one.
        label: Its heading in tables and plots. By default, the name.
        decimals: How many a table shows.
        formula: A line for the foot of a report.
    """

    name: str
    function: Callable[[np.ndarray, np.ndarray], Any]
    _: KW_ONLY
    pool: Callable[..., Any] | None = None
    source_units: bool = False
    members: bool = False
    label: str = ""
    decimals: int = 5
    formula: str = ""

    def __str__(self) -> str:
        return self.label or self.name

    def measure(self, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """What `function` gives for copies of one pair of frames: a number, or a pooled metric's counts."""
        value = np.asarray(self.function(predicted.copy(), actual.copy()))
        if value.dtype.kind not in "buif" or (value.ndim > 1 if self.pool else value.size != 1):
            wanted = "a few counts" if self.pool else "one number (counts need `pool`)"
            raise InputError(
                f"The metric {self.name} must return {wanted}, but gave {value.dtype} of shape {value.shape}."
            )
        return value.astype(float).reshape(-1 if self.pool else ())

    def summarize(self, sums: np.ndarray, frames: Any) -> np.ndarray:
        """The score of each sum of what `measure` gave for so many frames. NaN where it has no value."""
        pool = self.pool
        with np.errstate(all="ignore"):
            scores = np.apply_along_axis(lambda x: float(pool(*x)), -1, sums) if pool else sums / frames
        return np.where(np.isfinite(scores), scores, np.nan)

    def format(self, value: float | None) -> str:
        """A value as a table shows it."""
        if value is None:
            return "-"
        return f"{value:.1e}" if self.decimals > 3 and 0 < abs(value) < 1e-4 else f"{value:.{self.decimals}f}"


def _known_mean(values: np.ndarray) -> float:
    """The mean of the values that are not NaN, or NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else math.nan


def mse(actual: np.ndarray, predicted: np.ndarray) -> float:
    """The mean squared error over pixels and channels."""
    return _known_mean(np.square(np.subtract(*_unit_range(actual, predicted))))


def mae(actual: np.ndarray, predicted: np.ndarray) -> float:
    """The mean absolute error over pixels and channels."""
    return _known_mean(np.abs(np.subtract(*_unit_range(actual, predicted))))


def psnr(actual: np.ndarray, predicted: np.ndarray) -> float:
    """The peak signal-to-noise ratio in decibels, at most `PSNR_CAP`."""
    error = mse(actual, predicted)
    return min(-10 * math.log10(error), PSNR_CAP) if error else PSNR_CAP


def ssim(actual: np.ndarray, predicted: np.ndarray) -> float:
    """SSIM as `tf.image.ssim` has it, averaged over channels. NaN if no window fits on measured pixels."""
    if min(actual.shape[:2]) < SSIM_WINDOW:
        return math.nan
    x, y = _unit_range(actual, predicted)
    return _known_mean(_similarity(x, y))


def ssim_openstl(actual: np.ndarray, predicted: np.ndarray) -> float:
    """SSIM as OpenSTL's tables have it, with a flat 7x7 window and a range of 2. It is higher than `ssim`."""
    if min(actual.shape[:2]) < _FLAT_WINDOW:
        return math.nan
    pair, edge = _unit_range(actual, predicted), _FLAT_WINDOW // 2
    _, similarity = structural_similarity(*pair, data_range=2, channel_axis=-1, full=True)
    return _known_mean(similarity[edge:-edge, edge:-edge])


def ms_ssim_scales(height: int, width: int) -> int:
    """How many of MS-SSIM's five scales hold its window. All five need 161 pixels a side."""
    sides = (math.ceil(min(height, width) / 2**scale) for scale in range(len(_SCALE_WEIGHTS)))
    return sum(side >= SSIM_WINDOW for side in sides)


def ms_ssim(actual: np.ndarray, predicted: np.ndarray) -> float:
    """Multi-scale SSIM, as `tf.image.ssim_multiscale` has it. NaN if fewer than two scales fit.

    Scales that do not fit are left out, and the others' weights are raised in proportion to make up for them.
    """
    x, y = _unit_range(actual, predicted)
    weights = _SCALE_WEIGHTS[: ms_ssim_scales(*x.shape[:2])]
    if len(weights) < 2:
        return math.nan
    product = np.ones(x.shape[2])
    for scale, weight in enumerate(weights * _SCALE_WEIGHTS.sum() / weights.sum(), 1):
        similarity = _similarity(x, y, brightness=scale == len(weights))
        product *= np.maximum([_known_mean(each) for each in similarity], 0) ** weight
        x, y = _halved(x), _halved(y)
    return float(product.mean())


def _similarity(first: np.ndarray, second: np.ndarray, brightness: bool = True) -> np.ndarray:
    """SSIM in each window that fits, as (channels, columns, rows). `brightness` also compares the means."""
    maps = []
    for x, y in zip(*(np.moveaxis(each, -1, 0).copy() for each in (first, second)), strict=True):
        mean_x, mean_y = _local_mean(x), _local_mean(y)
        squares, product = mean_x**2 + mean_y**2, mean_x * mean_y
        structure = (2 * (_local_mean(x * y) - product) + 0.03**2) / (
            _local_mean(x * x + y * y) - squares + 0.03**2
        )
        maps.append(
            (structure * (2 * product + 0.01**2) / (squares + 0.01**2) if brightness else structure).T
        )
    return np.stack(maps)


def _local_mean(channel: np.ndarray) -> np.ndarray:
    """As products along rows that are whole in memory, it takes half the time of SciPy's filter."""
    for _ in range(2):
        channel = (sliding_window_view(np.ascontiguousarray(channel), SSIM_WINDOW, axis=0) @ _GAUSSIAN).T
    return channel


def _halved(frame: np.ndarray) -> np.ndarray:
    even = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
    return (even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2]) / 4


def lpips_metric(net: str = "alex", **options: Any) -> Metric:
    """LPIPS, from its authors' package. `net` and `options` go to `lpips.LPIPS`.

    The first call downloads the backbone's weights. Frames under 32 pixels a side have no score.
    """
    try:
        import lpips
        import torch
    except ImportError as error:
        raise InputError(
            'LPIPS needs its extra: pip install ".[lpips]" in a clone of precnet-keras.'
        ) from error
    try:  # Standard output is for results, and the warnings are about how `lpips` calls torchvision.
        with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore", category=UserWarning):
            network = lpips.LPIPS(net=net, verbose=False, **options)
    except OSError as error:
        raise InputError(f"LPIPS could not fetch the weights of its backbone, {net}: {error}") from error

    def distance(predicted: np.ndarray, actual: np.ndarray) -> float:
        if min(actual.shape[:2]) < _LPIPS_SMALLEST_SIDE:
            return math.nan
        if actual.shape[2] not in (1, 3):
            raise InputError(f"LPIPS needs grey or RGB frames, but these have {actual.shape[2]} channels.")
        frames = (with_channels(x, 3).transpose(2, 0, 1)[None] for x in _unit_range(predicted, actual))
        with torch.no_grad():
            return float(network(*(torch.tensor(x, dtype=torch.float32) for x in frames), normalize=True))

    name, label = ("lpips", "LPIPS") if net == "alex" else (f"lpips_{net}", f"LPIPS ({net})")
    return Metric(
        name, distance, label=label, decimals=4, formula=f"version 0.1, backbone {net}; lower is better"
    )


def _unit_range(actual: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
    if actual.ndim != 3 or actual.shape != predicted.shape:
        raise ValueError(
            f"Expected two frames of one shape (height, width, channels). Received: {actual.shape} and "
            f"{predicted.shape}"
        )
    return [x.astype(np.float64) / (255 if x.dtype == np.uint8 else 1) for x in (actual, predicted)]


def _error_sums(power: int, predicted: np.ndarray, actual: np.ndarray) -> tuple[float, int]:
    errors = np.abs(np.subtract(predicted, actual, dtype=np.float64))
    return np.nansum(errors**power), int(np.sum(~np.isnan(errors)))


def rmse_metric() -> Metric:
    """The root of the mean squared error over all the measured pixels of a set."""
    return Metric(
        "rmse",
        functools.partial(_error_sums, 2),
        pool=lambda total, pixels: np.sqrt(total / pixels),
        label="RMSE",
        formula="root of the mean squared error over all measured pixels, of values in [0, 1]",
    )


def errors_in_units(units: str | None, scale: float) -> list[Metric]:
    """RMSE and MAE in the data's own units, pooled. `scale`, the data's range, sets the decimals shown."""
    decimals, suffix = int(np.clip(4 - math.ceil(math.log10(scale)), 1, 5)), f" ({units})" if units else ""
    pooled = "over all measured pixels, in the data's units"
    own: dict[str, Any] = {"source_units": True, "decimals": decimals}
    return [
        replace(rmse_metric(), label=f"RMSE{suffix}", formula=f"root mean squared error {pooled}", **own),
        Metric(
            "mae",
            functools.partial(_error_sums, 1),
            pool=np.divide,
            label=f"MAE{suffix}",
            formula=f"mean absolute error {pooled}",
            **own,
        ),
    ]


def contingency(predicted: np.ndarray, actual: np.ndarray, threshold: float) -> tuple[int, int, int]:
    """How many measured pixels exceed a threshold in both frames, in the predicted one, and in the actual."""
    guessed, observed = (
        (predicted > threshold) & ~np.isnan(actual),
        (actual > threshold) & ~np.isnan(predicted),
    )
    return int(np.sum(guessed & observed)), int(np.sum(guessed)), int(np.sum(observed))


def fss_sums(predicted: np.ndarray, actual: np.ndarray, threshold: float, window: int) -> tuple[float, float]:
    """The two sums whose ratio is the fractions skill score of Roberts and Lean (2008).

    A fraction is the share of a window that reaches the threshold. Missing pixels, and those beyond the edge,
    reach it in neither frame.
    """
    measured = ~(np.isnan(predicted) | np.isnan(actual))
    guessed, observed = (
        ndimage.uniform_filter(np.float64((x >= threshold) & measured), window, mode="constant", axes=(0, 1))
        for x in (predicted, actual)
    )
    return 2 * np.sum(guessed * observed), np.sum(guessed**2 + observed**2)


class Threshold(NamedTuple):
    """A value in the data's units, the same as the network has it, and as people read it."""

    value: float
    level: float
    label: str

    @classmethod
    def of(cls, value: float, frame_format: FrameFormat, dtype: np.dtype) -> Self:
        """It takes the same path as data of this type, so that rounding cannot move any value across it."""
        level = frame_format.to_network(np.array([value], np.result_type(dtype, np.float32)))[0]
        return cls(value, level, f"{value:g} {frame_format.units or ''}".rstrip())


def checked_thresholds(thresholds: float | Sequence[float]) -> list[float]:
    """Each once, unless one is not finite."""
    values = list({f"{each:g}": each for each in np.ravel(thresholds).astype(float).tolist()}.values())
    if not np.isfinite(values).all():
        raise InputError(f"Thresholds must be finite, but got {values}.")
    return values


_CATEGORICAL: dict[str, tuple[Callable[..., Any], str]] = {
    "CSI": (lambda hits, said, true: hits / (said + true - hits), "hits over hits, misses and false alarms"),
    "POD": (lambda hits, _, true: hits / true, "hits over hits and misses"),
    "FAR": (lambda hits, said, _: 1 - hits / said, "false alarms over hits and false alarms"),
    "Bias": (lambda _, said, true: said / true, "the area predicted over the area observed"),
}


def threshold_metrics(threshold: Threshold, window: int) -> list[Metric]:
    """CSI, FSS, POD, FAR and bias, as pysteps defines them."""
    value, level, at = threshold
    csi, *others = (
        Metric(
            f"{name.lower()}_{value:g}",
            functools.partial(contingency, threshold=level),
            pool=pool,
            label=f"{name} {at}",
            decimals=3,
            formula=f"{formula}, for values above {at}",
        )
        for name, (pool, formula) in _CATEGORICAL.items()
    )
    fss = Metric(
        f"fss_{value:g}",
        functools.partial(fss_sums, threshold=level, window=window),
        pool=np.divide,
        label=f"FSS {at}",
        decimals=3,
        formula=f"fractions skill score in windows of {window}x{window} pixels, for {at} or more",
    )
    return [csi, fss, *others]


_PSNR = f"10 log10(1 / MSE) of each frame, capped at {PSNR_CAP:g} dB, then averaged"
_SSIM = f"{SSIM_WINDOW}x{SSIM_WINDOW} Gaussian window, sigma 1.5, range 1, population covariance"
FRAME_METRICS = {
    "mae": Metric("mae", mae, label="MAE", formula="mean absolute error of values in [0, 1]"),
    "mse": Metric("mse", mse, label="MSE", formula="mean squared error of values in [0, 1]"),
    "rmse": rmse_metric(),
    "psnr": Metric("psnr", psnr, label="PSNR", decimals=2, formula=_PSNR),
    "ssim": Metric("ssim", ssim, label="SSIM", decimals=3, formula=_SSIM),
    "ssim_openstl": Metric(
        "ssim_openstl", ssim_openstl, label="SSIM (OpenSTL)", decimals=4, formula="flat 7x7 window, range 2"
    ),
    "ms_ssim": Metric(
        "ms_ssim", ms_ssim, label="MS-SSIM", decimals=3, formula="SSIM's window at up to five scales"
    ),
}
_LPIPS_BACKBONES = {"lpips": "alex", "lpips_vgg": "vgg"}


def as_metric(asked: Any) -> Metric:
    """A `Metric`, a function of two frames, one of those named as `FILE.py:NAME`, or a metric's name."""
    if user_code.names_code(asked):
        found = user_code.load_object(asked)
        asked = Metric(asked.rpartition(":")[2], found) if callable(found) else found
    elif isinstance(asked, str):
        name = asked.strip().lower().replace("-", "_")
        asked = (
            lpips_metric(_LPIPS_BACKBONES[name])
            if name in _LPIPS_BACKBONES
            else FRAME_METRICS.get(name, asked)
        )
    elif callable(asked):
        asked = Metric(getattr(asked, "__name__", type(asked).__name__), asked)
    if not isinstance(asked, Metric):
        names = ", ".join([*FRAME_METRICS, *_LPIPS_BACKBONES])
        raise InputError(
            f"There is no metric {asked!r}. Choose from {names}, or name a function as FILE.py:NAME."
        )
    return asked


def _share_within(factor: float) -> Callable[[np.ndarray, np.ndarray], Any]:
    return lambda x, truth: np.mean(np.maximum(x / truth, truth / x) < factor)


_depth_metric = functools.partial(Metric, decimals=3)
DEPTH_METRICS = (
    _depth_metric("abs_rel", lambda x, truth: np.mean(np.abs(x - truth) / truth), label="Abs Rel"),
    _depth_metric("sq_rel", lambda x, truth: np.mean((x - truth) ** 2 / truth), label="Sq Rel"),
    _depth_metric("rmse", lambda x, truth: np.sqrt(np.mean((x - truth) ** 2)), label="RMSE"),
    _depth_metric("rmse_log", lambda x, truth: np.sqrt(np.mean(np.log(x / truth) ** 2)), label="RMSE log"),
    _depth_metric("delta1", _share_within(1.25), label="d<1.25"),
    _depth_metric("delta2", _share_within(1.25**2), label="d<1.25^2"),
    _depth_metric("delta3", _share_within(1.25**3), label="d<1.25^3"),
)
"""The seven measures of Eigen, Puhrsch and Fergus."""


def depth_errors(truth: np.ndarray, estimate: np.ndarray) -> dict[str, float]:
    """The `DEPTH_METRICS` over pixels that are all measured and all estimated above zero."""
    truth, estimate = np.asarray(truth, np.float64), np.asarray(estimate, np.float64)
    return {metric.name: float(metric.function(estimate, truth)) for metric in DEPTH_METRICS}


def bilinear(depth: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A dense map at another (height, width), covering the same view edge to edge."""
    picture = Image.fromarray(np.ascontiguousarray(depth, np.float32))
    return np.asarray(picture.resize((size[1], size[0]), Image.Resampling.BILINEAR))
