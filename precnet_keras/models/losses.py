"""The loss of a predicted clip: a pixel loss at the bottom level, and the mean error of the levels above."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import keras
from keras import ops

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.layers.activations import Tensor, activation_named, split_error
from precnet_keras.layers.frames import is_measured, to_unit_range, without_missing
from precnet_keras.layers.resampling import halve, pad_to_multiple, smooth

PixelLoss = str | Callable[[Tensor, Tensor], Tensor]
"""A name in `PIXEL_LOSSES`, or a Keras loss: a function of (actual, predicted) clips."""

PIXEL_LOSSES = ("l1", "l2", "rmse", "rmse_ssim", "log_mse_ssim")

_PIXELS = (2, 3, 4)  # the axes of a frame within a batch of clips
_SSIM_SHARE = 0.2  # on driving footage, 1% of the MSE then counts about as much as 1% of 1 - SSIM
_LOG_FLOOR, _LOG_SSIM_WEIGHT = (
    5e-6,
    3.0,
)  # a squared error that is not worth lowering; 1 - SSIM beside its log
_CALIBRATION = 0.02  # the weight of the uncertainty's loss, as a share of the frames'
_FLOOR = 1e-6  # a squared error below that of rounding to 8 bits


def rough_ssim(actual: Tensor, predicted: Tensor) -> Tensor:
    """The SSIM of (batch, height, width, channels) pictures, on 6x6 windows at every other pixel."""

    def local_mean(x: Tensor) -> Tensor:
        return smooth(halve(pad_to_multiple(x, 2)))

    x, y = predicted, actual
    mean_x, mean_y = local_mean(x), local_mean(y)
    offset, level = ops.square(mean_x - mean_y), mean_x * mean_x + mean_y * mean_y
    brightness = 1 - offset / (level + 0.01**2)
    structure = 1 - (local_mean(ops.square(x - y)) - offset) / (local_mean(x * x + y * y) - level + 0.03**2)
    return ops.mean(brightness * structure, axis=(1, 2, 3))


def rmse(actual: Tensor, predicted: Tensor, share: Tensor = 1.0) -> Tensor:
    """Each frame's RMSE, as (batch, time).

    The root makes footage that hardly moves count in training too. A frame of which only a `share` is
    measured, and the rest is the same in both, counts for that share.
    """
    error = ops.mean(ops.square(predicted - actual), axis=_PIXELS) / ops.maximum(share, _FLOOR)
    return share * ops.sqrt(error + _FLOOR)


def rmse_ssim(actual: Tensor, predicted: Tensor, share: Tensor = 1.0) -> Tensor:
    """`rmse` plus a fifth of 1 - SSIM."""
    return rmse(actual, predicted, share) + _SSIM_SHARE * _dissimilarity(actual, predicted)


def log_mse_ssim(actual: Tensor, predicted: Tensor, share: Tensor = 1.0) -> Tensor:
    """The logarithm of the MSE, by which calm footage counts as much as busy, plus 3 (1 - SSIM) in grey."""
    error = ops.mean(ops.square(predicted - actual), axis=_PIXELS) / ops.maximum(share, _FLOOR)
    greys = (ops.mean(each, axis=-1, keepdims=True) for each in (actual, predicted))
    return share * ops.log1p(error / _LOG_FLOOR) + _LOG_SSIM_WEIGHT * _dissimilarity(*greys)


def _dissimilarity(*clips: Tensor) -> Tensor:
    batch, time, *frame = ops.shape(clips[0])
    return 1 - ops.reshape(rough_ssim(*(ops.reshape(each, (-1, *frame)) for each in clips)), (batch, time))


_BY_SHARE = {each.__name__: each for each in (rmse, rmse_ssim, log_mse_ssim)}


def miscalibration(actual: Tensor, predicted: Tensor, uncertainty: Tensor) -> Tensor:
    """A loss for each picture that is least where `uncertainty` is the expected absolute error.

    It is the negative log-likelihood of Laplace's distribution, and gives the prediction no gradient.
    """
    error = ops.mean(ops.abs(ops.subtract(*without_missing(actual, predicted))), axis=-1, keepdims=True)
    surprise = ops.stop_gradient(error + _FLOOR**0.5) / uncertainty + ops.log(uncertainty)
    return ops.mean(ops.where(is_measured(actual[..., :1]), surprise, 0.0), axis=(-3, -2, -1))


def weighted(per_step: Tensor, weights: Tensor | None) -> Tensor:
    """(batch, time) values times their sample weights, which are (batch, time) or (batch, 1)."""
    return per_step if weights is None else per_step * weights


def after_first_step(per_step: Tensor, weights: Tensor | None = None) -> Tensor:
    """The mean over time of (batch, time) values. The first step, predicted from nothing, weighs zero."""
    steps = ops.maximum(ops.cast(ops.shape(per_step)[1], "float32") - 1, 1.0)
    return ops.sum(weighted(per_step, weights)[:, 1:], axis=1) / steps


def revived(predicted: Tensor, drive: Tensor, actual: Tensor, pixel_max: float) -> Tensor:
    """The same prediction, whose gradient also reaches pixels that the output's clip has wrongly cut off.

    On mostly black footage the output ReLU soon sits below zero everywhere, and without this no gradient can
    bring a colour back.
    """
    stuck = ((drive <= 0) & (actual > 0)) | ((drive > pixel_max) & (actual < pixel_max))
    return predicted + ops.cast(stuck, "float32") * (drive - ops.stop_gradient(drive))


@dataclass(frozen=True)
class MissingLoss:
    """Stands for a user's function in a loaded model. A file holds the function's name, never its code."""

    name: str

    def __call__(self, actual: Tensor = None, predicted: Tensor = None) -> Tensor:
        raise InputError(
            f"This model was trained with the loss function {self.name}, which a file cannot hold. Give the "
            "loss again: as --loss, as `loss` in pk.train, or by `model.variant(pixel_loss=...)`."
        )


def weights_for(loss: Callable[..., Tensor], actual: Tensor, predicted: Tensor, weights: Tensor) -> Tensor:
    """Sample weights of (batch, time or 1), with as many axes as this loss has before any reduction."""
    axes = (loss.call if isinstance(loss, keras.losses.Loss) else loss)(actual, predicted).ndim
    if axes < (1 if weights.shape[1] == 1 else 2):
        raise InputError("Sample weights need a loss function that returns a value for each of them.")
    return weights[:, 0] if axes == 1 else weights[(..., *[None] * (axes - 2))]


def _by_function(loss: Callable[..., Tensor], actual: Tensor, predicted: Tensor, weights: Tensor) -> Tensor:
    """Each clip's loss by a user's function, which may have reduced any of the axes already."""
    pair, zeros = (actual[:, 1:], predicted[:, 1:]), ops.zeros_like(actual[:, :, 0, 0, 0])
    if weights is None:
        values = loss(*pair)
    else:
        each = weights_for(loss, *pair, weights if weights.shape[1] == 1 else (weights + zeros)[:, 1:])
        values = loss(*pair, each) if isinstance(loss, keras.losses.Loss) else loss(*pair) * each
    return zeros[:, 0] + (ops.mean(values, axis=tuple(range(1, values.ndim))) if values.ndim > 1 else values)


def serialize(loss: PixelLoss) -> str | dict[str, str]:
    """A pixel loss as JSON."""
    if isinstance(loss, str):
        return loss
    if isinstance(loss, MissingLoss | keras.losses.Loss) or not hasattr(loss, "__name__"):
        return {"function": getattr(loss, "name", type(loss).__name__)}
    return {"function": keras.saving.get_registered_name(loss)}


def deserialize(config: str | dict[str, str]) -> PixelLoss:
    """The pixel loss. A function is found only if it is registered with Keras."""
    if isinstance(config, str):
        return config
    return keras.saving.get_registered_object(config["function"]) or MissingLoss(config["function"])


@keras.saving.register_keras_serializable(package="precnet_keras")
class PredictionLoss(keras.layers.Layer):
    """The papers' loss, as the last layer of a functional model.

    It is a weighted sum over the levels, averaged over every step but the first. The bottom level is compared
    with the true frames, also while the network extrapolates. Missing pixels are left out of its mean.

    Args:
        level_weights, pixel_loss, revive: See `PredictiveModel`.
        pixel_max, error_activation: Those of the network.
        carried: Add the loss to the model and return the predicted frames. Otherwise return the loss of
            each clip, as (batch, 1).
        calibrate: Also train the unit `uncertainty`. That changes the gradient of the loss, never its value.
        fitted: The output mode that is compared with the frames.
    """

    def __init__(
        self,
        level_weights: Sequence[float],
        pixel_loss: PixelLoss,
        revive: bool,
        pixel_max: float,
        error_activation: str,
        carried: bool,
        calibrate: bool = False,
        fitted: str = "prediction",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        if not callable(pixel_loss) and pixel_loss not in PIXEL_LOSSES:
            raise InputError(
                f"There is no loss {pixel_loss!r}. Give {', '.join(PIXEL_LOSSES)}, or a function (on the "
                "command line, FILE.py:NAME)."
            )
        self.level_weights, self.pixel_loss, self.revive = tuple(level_weights), pixel_loss, revive
        self.pixel_max, self.error_activation, self.carried = pixel_max, error_activation, carried
        self.calibrate, self.fitted = calibrate, fitted

    @property
    def modes(self) -> list[str]:
        """The output modes of the network that the loss reads."""
        wanted = {
            "prediction": True,
            self.fitted: True,
            "error": any(self.level_weights[1:]),
            "Z0": self.revive,
        }
        return [mode for mode, needed in (wanted | {"uncertainty": self.calibrate}).items() if needed]

    def per_clip(self, frames: Tensor, outputs: dict[str, Tensor], weights: Tensor | None = None) -> Tensor:
        """The loss of each clip, as (batch,), with any sample weights."""
        predicted = outputs[self.fitted]
        if self.revive:
            predicted = revived(predicted, outputs["Z0"], frames, self.pixel_max)
        share = ops.mean(ops.cast(is_measured(frames), "float32"), axis=_PIXELS)
        loss = self._of_pixels(*without_missing(frames, predicted), share, weights)
        loss = loss * (self.level_weights[0] / ops.maximum(after_first_step(share), _FLOOR))
        for level, weight in enumerate(self.level_weights[1:], start=1):
            if weight:
                loss = loss + weight * after_first_step(outputs["error"][..., level], weights)
        if self.calibrate:
            off = after_first_step(miscalibration(frames, predicted, outputs["uncertainty"]), weights)
            mean_weight = after_first_step(ops.ones_like(share), weights)
            off = off / ops.maximum(mean_weight, _FLOOR)  # `loss` carries the weights' size already.
            loss = loss + _CALIBRATION * ops.stop_gradient(loss) * (off - ops.stop_gradient(off))
        return loss

    def _of_pixels(self, actual: Tensor, predicted: Tensor, share: Tensor, weights: Tensor | None) -> Tensor:
        if callable(self.pixel_loss):
            return _by_function(self.pixel_loss, actual, predicted, weights)
        if self.pixel_loss in _BY_SHARE:
            per_step = _BY_SHARE[self.pixel_loss](actual, predicted, share)
        elif self.pixel_loss == "l2":
            per_step = ops.mean(ops.square(predicted - actual), axis=_PIXELS)
        else:  # The papers' mean error unit, which under ReLU is half the mean absolute error.
            error = split_error(predicted, actual, activation_named(self.error_activation))
            per_step = ops.mean(error, axis=_PIXELS)
        return after_first_step(per_step, weights)

    def call(
        self, clips: Tensor, outputs: dict[str, Tensor], extra: Tensor = 0.0, weights: Tensor | None = None
    ) -> Tensor:
        """`extra` is added to each clip's loss."""
        if self.carried and isinstance(self.pixel_loss, MissingLoss):
            return outputs["prediction"]
        loss = self.per_clip(to_unit_range(clips), outputs, weights) + extra
        if not self.carried:
            return loss[:, None]
        self.add_loss(ops.mean(loss))
        return outputs["prediction"]

    def compute_output_spec(self, clips: Tensor, outputs: dict[str, Tensor], **_: Any) -> Tensor:
        return keras.KerasTensor(clips.shape if self.carried else (clips.shape[0], 1), "float32")

    def get_config(self) -> dict[str, Any]:
        names = ("level_weights", "revive", "pixel_max", "error_activation", "carried", "calibrate", "fitted")
        return {name: getattr(self, name) for name in (*names, "name")} | {
            "pixel_loss": serialize(self.pixel_loss)
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        return cls(pixel_loss=deserialize(config.pop("pixel_loss")), **config)
