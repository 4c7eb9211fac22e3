"""The model of PreludeNet, which learns from frames and depth maps."""

from typing import Any

import keras
from keras import ops

from precnet_keras import losses
from precnet_keras.layers.convolution import under_xla
from precnet_keras.layers.gates import Tensor, to_unit_range
from precnet_keras.layers.network import Network
from precnet_keras.models.predictive import PredictiveModel


@keras.saving.register_keras_serializable(package="precnet_keras")
class DepthModel(PredictiveModel):
    """A model that returns frames like any other, and whose `fit(clips, depth)` also trains its `depth` unit.

    Depth targets are (batch, time, height, width), as floats in metres, with 0 where nothing was measured.
    They reach the loss only, never the network. Without them, the frames alone are learned.

    Args:
        depth_weight: The weight of the depth loss beside the next-frame loss.
        log_depth: Take the absolute error of log depth, not of metres.
        smoothness: The weight of smoothness within the depth loss.
        static: Learn from still pictures: each clip's last frame, repeated.
        *args, **kwargs: See `PredictiveModel`.
    """

    SETTINGS = ("depth_weight", "log_depth", "smoothness", "static")

    def __init__(
        self,
        network: Network,
        *args: Any,
        depth_weight: float = 0.01,
        log_depth: bool = False,
        smoothness: float = 0.1,
        static: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(network, *args, **kwargs)
        self.depth_weight, self.log_depth, self.smoothness, self.static = (
            depth_weight,
            log_depth,
            smoothness,
            static,
        )

    @staticmethod
    def _wire(
        network: Network,
        clips: Tensor,
        weights: list[float],
        output_mode: str,
        start: int | None,
        revive: bool,
    ) -> Tensor:
        if output_mode == "error":
            return PredictiveModel._wire(network, clips, weights, output_mode, start, revive)
        return network(clips, output_mode="prediction", extrap_start_time=start)

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        """The loss needs units that the model does not return, so it runs the network itself.

        Nothing then reads `y_pred`, and a compiled step drops the pass that made it.
        """
        if self.output_mode == "error":
            return super().compute_loss(x, y, y_pred, sample_weight, training)
        if self.loss is not None:
            raise ValueError(
                "This model carries its own loss, for frames and depth. Compile it without `loss`."
            )
        frames, truth = to_unit_range(x), _metres(y)
        if self.static:
            frames = _still(frames)
            truth = None if truth is None else _still(truth)
        modes = losses.modes_for(self.level_weights, self.revive) + ["depth"] * (truth is not None)
        with under_xla(bool(self.jit_compile)):
            outputs = self.network(frames, output_mode=modes, extrap_start_time=self.extrap_start_time)
        loss = losses.prediction_loss(self.network.cell, self.level_weights, frames, outputs)
        if truth is not None:
            depth = losses.depth_loss(outputs["depth"], truth, frames, self.log_depth, self.smoothness)
            loss += self.depth_weight * depth
        # A Keras loss knows how to average over the clips of every replica.
        return keras.losses.MeanAbsoluteError(dtype="float32")(
            ops.zeros_like(loss)[:, None], loss[:, None], sample_weight
        )

    def compute_metrics(self, x: Tensor, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Any:
        return super().compute_metrics(x, y if self.output_mode == "error" else None, y_pred, sample_weight)


def _metres(y: Tensor) -> Tensor | None:
    """Depth targets as (batch, time, height, width, 1). None for the zeros that `SequenceGenerator` gives."""
    if y is None or len(y.shape) <= 2:
        return None
    dtype = keras.backend.standardize_dtype(y.dtype)
    if "float" not in dtype or not (len(y.shape) == 4 or (len(y.shape) == 5 and y.shape[-1] == 1)):
        raise ValueError(
            "Depth must be (batch, time, height, width), as floats in metres; divide 16-bit maps by 256. "
            f"Received: shape={y.shape}, dtype={dtype}"
        )
    return ops.cast(y[..., None] if len(y.shape) == 4 else y, "float32")


def _still(clips: Tensor) -> Tensor:
    return ops.broadcast_to(clips[:, -1:], ops.shape(clips))
