"""The papers' training loss."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from precnet_keras.layers.gates import Tensor


def after_first_step(per_step: Tensor) -> Tensor:
    """The mean over time of (batch, time) values. The first step, predicted from nothing, weighs zero."""
    steps = ops.maximum(ops.cast(ops.shape(per_step)[1], "float32") - 1, 1.0)
    return ops.sum(per_step[:, 1:], axis=1) / steps


def revival(drive: Tensor, frames: Tensor, pixel_max: float) -> Tensor:
    """Zeros with a gradient: that of the pixel error, at pixels where the output's clip has cut it off.

    On mostly black footage the output ReLU soon sits below zero everywhere, and then no gradient can bring a
    colour back. Adding this leaves the value of the loss as it is.
    """
    too_dark = ops.cast(ops.logical_and(drive <= 0, frames > 0), "float32")
    too_bright = ops.cast(ops.logical_and(drive > pixel_max, frames < pixel_max), "float32")
    return 0.5 * (too_bright - too_dark) * (drive - ops.stop_gradient(drive))


class PredictionLoss(keras.layers.Layer):
    """The mean error unit of each level, weighted by level and averaged over every step but the first.

    The bottom level is compared with the true frames, also while the network extrapolates.

    Args:
        error: The cell's function from a prediction and a target to error units.
        level_weights: One weight a level.
        pixel_max: Where the network clips its output.
        carried: Add the loss to the model and return the predicted frames. Otherwise return the loss of
            each clip, as (batch, 1).

    Call arguments:
        frames: The true frames.
        outputs: The network's `prediction`; its `error` if a level above the first has weight; and `Z0` to
            keep clipped pixels learning.
    """

    def __init__(
        self,
        error: Callable[[Tensor, Tensor], Tensor],
        level_weights: Sequence[float],
        pixel_max: float,
        carried: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.error, self.level_weights = error, tuple(level_weights)
        self.pixel_max, self.carried = pixel_max, carried

    def call(self, frames: Tensor, outputs: dict[str, Tensor]) -> Tensor:
        pixels = (2, 3, 4)
        per_step = ops.mean(self.error(outputs["prediction"], frames), axis=pixels)
        if "Z0" in outputs:
            per_step += ops.mean(revival(outputs["Z0"], frames, self.pixel_max), axis=pixels)
        per_step *= self.level_weights[0]
        for level, weight in enumerate(self.level_weights[1:], start=1):
            if weight:
                per_step += weight * outputs["error"][..., level]
        per_clip = after_first_step(per_step)
        if not self.carried:
            return per_clip[:, None]
        self.add_loss(ops.mean(per_clip))
        return outputs["prediction"]

    def compute_output_spec(self, frames: Tensor, outputs: dict[str, Tensor]) -> Tensor:
        return keras.KerasTensor(frames.shape if self.carried else (frames.shape[0], 1), "float32")
