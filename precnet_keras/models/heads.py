"""Heads: units that learn from targets of their own, such as depth, beside the prediction of frames."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from precnet_keras.data_utils.depth_maps import ON_THE_CAMERA, mean_depth, require_depth, to_metres
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import Recording
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Cell
from precnet_keras.layers.parallax.network import TOLERANCE


@dataclass(frozen=True, eq=False)
class Head:
    """How one unit of a network is trained and validated. Its targets reach the loss, never the network.

    A subclass sets the class attributes, defines `loss`, `metric` and `fit_baseline`, and is registered with
    `keras.saving.register_keras_serializable`. If it is a dataclass too, its fields are saved with the model.

    Attributes:
        unit: The unit that it reads. A data set and a batch hold its targets under the same name.
        metric_name, baseline_name: What messages call them.
        columns: The names of the two in a run's log.
        keywords: Its fields that `build_model` and `train` take, by the keyword for each.
        needs_whole_height: The network reads a pixel's row, so frames are stretched and never cropped above
            or below.
        also: Further units, which `loss` gets by their names.
        weight: The weight of its loss beside that of the frames.
        baseline: The best output that ignores the frames, as training found it: (height, width, ...).
    """

    unit: ClassVar[str]
    metric_name: ClassVar[str] = "error"
    baseline_name: ClassVar[str] = "the baseline"
    columns: ClassVar[tuple[str, str]] = ("val_error", "baseline_error")
    keywords: ClassVar[dict[str, str]] = {}
    needs_whole_height: ClassVar[bool] = False
    also: ClassVar[tuple[str, ...]] = ()

    weight: float = 1.0
    baseline: Any = None

    def __post_init__(self) -> None:
        if self.baseline is not None:
            object.__setattr__(self, "baseline", np.array(self.baseline, np.float32))

    def read(self, frames: FrameSet, start: int, stop: int) -> np.ndarray:
        """The targets of frames `start` to `stop` of a set, as (time, height, width, ...)."""
        return frames.read_extra(self.unit, start, stop)

    def mirrored(self, target: np.ndarray) -> np.ndarray | None:
        """The targets of a clip that is mirrored left to right, from its own (time, height, width, ...).

        For depth or labels that is `target[:, :, ::-1]`. A flow must also change the sign of its part to the
        right. By default it is None, for not known, and then training mirrors no clip.
        """
        return None

    def without_targets(self, cell: Cell) -> str:
        """What to tell someone who trains on data that lacks its targets."""
        if self.unit in cell.self_taught:
            return f"The data has no {self.unit}, so it is learned {cell.self_taught[self.unit]}."
        return f"The data has no {self.unit}, so that is not learned."

    def is_scored(self, target: np.ndarray) -> bool:
        """Whether `metric` can score a frame that has this target."""
        return True

    def loss(self, output: Tensor, target: Tensor, frames: Tensor) -> Tensor:
        """Each frame's loss, as (batch, time), from the unit's (batch, time, height, width, channels)."""
        raise NotImplementedError

    def metric(self, output: Tensor, target: Tensor) -> Tensor:
        """The error of one frame of each clip, as (batch,). The lowest picks the model that a run keeps."""
        raise NotImplementedError

    def fit_baseline(self, frames: FrameSet, recordings: Sequence[Recording]) -> np.ndarray:
        """The `baseline` for these training recordings."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        baseline = None if self.baseline is None else self.baseline.astype(float).round(2).tolist()
        return dataclasses.asdict(self) | {"baseline": baseline}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


_DEPTH_ERRORS = {
    "metres": lambda depth, truth: depth - truth,
    "relative": lambda depth, truth: depth / truth - 1,
    "log": lambda depth, truth: ops.log(depth / truth),
}
_FARTHEST_SCORED = 80.0  # metres, as in Eigen's protocol
_FAR_WEIGHT, _DOUBT_WEIGHT = 0.3, 0.05  # of a pixel beyond that, and of the confidence's loss
_OVERSHOOT = 0.5  # the weight of what Abs Rel adds to the error of a depth that is too far
_AGREEING = 0.2  # an error in log depth, beyond which a pixel counts little in a map's scale


def _checked_depth(target: Tensor) -> Tensor:
    dtype = keras.backend.standardize_dtype(target.dtype)
    if "float" not in dtype or tuple(target.shape[4:]) not in ((), (1,)) or target.ndim < 4:
        raise InputError(
            "Depth must be (batch, time, height, width), as floats in metres; divide 16-bit maps by 256. "
            f"Received: shape={target.shape}, dtype={dtype}"
        )
    return ops.cast(target[..., None] if target.ndim == 4 else target, "float32")


def _mean(x: Tensor, weight: Tensor) -> Tensor:
    """Over each map of (..., height, width, 1), whose axes it keeps."""
    total, weight = (ops.sum(each, axis=(-3, -2, -1), keepdims=True) for each in (weight * x, weight))
    return total / ops.maximum(weight, 1e-3)


def _log_errors(depth: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """The errors of log depth after each map is brought to the truth's scale, and a weight for each."""
    measured = ops.logical_and(ops.isfinite(truth), truth > ON_THE_CAMERA)
    errors = ops.log(depth / ops.where(measured, truth, 1.0))
    weight = ops.where(measured, ops.where(truth < _FARTHEST_SCORED, 1.0, _FAR_WEIGHT), 0.0)
    offset = _mean(errors, weight)
    for _ in range(3):
        offset = _mean(errors, weight / (ops.abs(errors - offset) + _AGREEING))
    return errors - offset, weight


@keras.saving.register_keras_serializable(package="precnet_keras")
@dataclass(frozen=True, eq=False)
class DepthHead(Head):
    """Depth in metres. Targets are floats of (batch, time, height, width), with 0 where nothing was measured.

    Attributes:
        error: The absolute error is in `metres` as in the paper, `relative` to the true depth, or of `log`
            depth.
        smoothness: The weight of the mean step in log depth between neighbouring pixels.
    """

    unit = "depth"
    metric_name = "Abs Rel"
    baseline_name = "the mean depth"
    columns = ("val_abs_rel", "mean_abs_rel")
    keywords: ClassVar[dict[str, str]] = {
        "depth_weight": "weight",
        "depth_error": "error",
        "smoothness": "smoothness",
        "mean_depth": "baseline",
    }
    needs_whole_height = True

    weight: float = 0.01
    error: str = "metres"
    smoothness: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.error not in _DEPTH_ERRORS:
            raise InputError(
                f"`depth_error` must be one of {', '.join(_DEPTH_ERRORS)}. Received: {self.error!r}"
            )

    def read(self, frames: FrameSet, start: int, stop: int) -> np.ndarray:
        return to_metres(super().read(frames, start, stop))

    def mirrored(self, target: np.ndarray) -> np.ndarray:
        return target[:, :, ::-1]

    def is_scored(self, target: np.ndarray) -> bool:
        return bool(((target > 0) & (target < _FARTHEST_SCORED)).any())

    def loss(self, output: Tensor, target: Tensor, frames: Tensor) -> Tensor:
        """The absolute error on measured pixels, plus smoothness where the picture has no edge.

        NaN and infinity are gaps too. A frame without any measurement adds nothing.
        """
        truth, pixels = _checked_depth(target), (2, 3, 4)
        measured = ops.logical_and(ops.isfinite(truth), truth > 0)
        errors = ops.abs(_DEPTH_ERRORS[self.error](output, ops.where(measured, truth, 1.0)))
        count = ops.sum(ops.cast(measured, "float32"), axis=pixels)
        loss = ops.sum(ops.where(measured, errors, 0.0), axis=pixels) / ops.maximum(count, 1.0)
        for axis in (2, 3):
            edges = ops.mean(ops.abs(ops.diff(frames, axis=axis)), axis=-1, keepdims=True)
            roughness = ops.mean(ops.abs(ops.diff(ops.log(output), axis=axis)) * ops.exp(-edges), axis=pixels)
            loss = loss + self.smoothness * ops.minimum(count, 1.0) * roughness
        return loss

    def metric(self, output: Tensor, target: Tensor) -> Tensor:
        scored = ops.cast(ops.logical_and(target > 0, target < _FARTHEST_SCORED), "float32")
        depth = ops.minimum(ops.reshape(output, ops.shape(target)), _FARTHEST_SCORED)
        relative = scored * ops.abs(depth - target) / ops.maximum(target, 1e-3)
        return ops.sum(relative, axis=(1, 2)) / ops.sum(scored, axis=(1, 2))

    def fit_baseline(self, frames: FrameSet, recordings: Sequence[Recording]) -> np.ndarray:
        require_depth(frames, frames.path)
        return mean_depth(frames, recordings)


@keras.saving.register_keras_serializable(package="precnet_keras")
@dataclass(frozen=True, eq=False)
class RelativeDepthHead(DepthHead):
    """Depth up to each map's scale, for a network whose geometry finds that scale; and its `confidence`.

    Attributes:
        smoothness: The weight of the steps in the error between neighbouring pixels, which sharpens outlines.
    """

    metric_name = "Abs Rel at the true scale"
    also = ("confidence",)

    weight: float = 2.0
    error: str = "relative"
    smoothness: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.error == "metres":
            raise InputError("This network learns depth up to its scale, so its error cannot be in metres.")

    def loss(self, output: Tensor, target: Tensor, frames: Tensor, confidence: Tensor = None) -> Tensor:
        errors, weight = _log_errors(output, truth := _checked_depth(target))
        beyond = ops.exp(ops.minimum(errors, 1.0)) - 1 - errors if self.error == "relative" else 0 * errors
        loss = _mean(
            ops.abs(errors) + _OVERSHOOT * ops.relu(beyond) * ops.cast(errors > 0, "float32"), weight
        )
        for first, second in ((np.s_[:, :, 2:], np.s_[:, :, :-2]), (np.s_[:, :, :, 2:], np.s_[:, :, :, :-2])):
            loss = loss + self.smoothness * _mean(
                ops.abs(errors[first] - errors[second]), weight[first] * weight[second]
            )
        # What is fixed to the camera has no depth to be sure of.
        fixed = ops.cast(ops.logical_and(truth > 0, truth <= ON_THE_CAMERA), "float32")
        rate = -ops.log1p(-ops.minimum(confidence, 1 - 1e-6)) / TOLERANCE
        surprise = ops.where(fixed > 0, 2.0, ops.stop_gradient(ops.abs(errors))) * rate - ops.log(rate)
        surprise = _DOUBT_WEIGHT * _mean(surprise, weight + fixed)
        return (loss + (surprise - ops.stop_gradient(surprise)))[..., 0, 0, 0]

    def metric(self, output: Tensor, target: Tensor) -> Tensor:
        errors, weight = _log_errors(ops.reshape(output, ops.shape(target))[..., None], target[..., None])
        return _mean(ops.abs(ops.expm1(errors)), ops.cast(weight == 1, "float32"))[:, 0, 0, 0]


def default_heads(cell: Cell) -> list[Head]:
    """The heads that a model gets for the units that its cell has."""
    units = cell.units()
    return [RelativeDepthHead() if "confidence" in units else DepthHead()] * ("depth" in units)
