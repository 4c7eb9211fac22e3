"""SimVP with gated spatiotemporal attention, or gSTA (Tan, Gao, Li and Li, 2022).

An encoder shrinks each frame by itself. A translator takes all of them side by side, and turns them into as
many frames to come. A decoder enlarges each of those, with the detail of the frame that stood in its place.
"""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import sizes
from precnet_keras.layers.feed_forward import WindowCell, WindowNetwork
from precnet_keras.layers.network import InputSpec, arguments_for
from precnet_keras.layers.resampling import from_patches

_FRAMES = 10
_STRIDES = (1, 2, 1, 2)
_FIRST_SCALE = 0.01  # of what a block adds


class _Patches(layers.Layer):
    def call(self, x: Tensor) -> Tensor:
        return from_patches(x, 2)

    def compute_output_shape(self, shape: Any) -> Any:
        return (shape[0], *(side and 2 * side for side in shape[1:3]), shape[3] // 4)


def _stage(x: Tensor, width: int, stride: int = 1, enlarge: bool = False) -> Tensor:
    x = layers.Conv2D(4 * width if enlarge else width, 3, stride, "same")(x)
    return ops.silu(layers.GroupNormalization(2, epsilon=1e-5)(_Patches()(x) if enlarge else x))


def _scaled(x: Tensor) -> Tensor:
    """Times a learned factor for each channel."""
    first = keras.initializers.Constant(_FIRST_SCALE)
    return layers.EinsumDense("bhwc,c->bhwc", (None, None, x.shape[-1]), kernel_initializer=first)(x)


def _block(x: Tensor, outputs: int, expansion: int) -> Tensor:
    """Attention by large depthwise kernels and a gate, and then a perceptron with a small one inside."""
    width = x.shape[-1]
    normal = layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(x)
    y = layers.DepthwiseConv2D(5, padding="same")(layers.Conv2D(width, 1, activation="gelu")(normal))
    y = layers.DepthwiseConv2D(7, padding="same", dilation_rate=3)(y)
    value, gate = ops.split(layers.Conv2D(2 * width, 1)(y), 2, axis=-1)
    x = x + _scaled(layers.Conv2D(width, 1)(value * ops.sigmoid(gate)) + normal)
    y = layers.Conv2D(expansion * width, 1)(layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(x))
    x = x + _scaled(layers.Conv2D(width, 1)(layers.DepthwiseConv2D(3, padding="same", activation="gelu")(y)))
    return x if outputs == width else layers.Conv2D(outputs, 1)(x)


class SimVPCell(WindowCell):
    """One step of `SimVP`."""

    seen = ahead = _FRAMES

    def __init__(
        self, channels: int, widths: Sequence[int], blocks: int, expansion: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.channels, (spatial, temporal) = channels, sizes("widths", widths, 2)
        frame = keras.Input((None, None, channels))
        x = detail = _stage(frame, spatial)
        for stride in _STRIDES[1:]:
            x = _stage(x, spatial, stride)
        self.encoder = keras.Model(frame, [x, detail])

        x = stacked = keras.Input((None, None, _FRAMES * spatial))
        for outputs in [*[temporal] * (blocks - 1), _FRAMES * spatial]:
            x = _block(x, outputs, expansion)
        self.translator = keras.Model(stacked, x)

        small, detail = (keras.Input((None, None, spatial)) for _ in range(2))
        x = small
        for stride in _STRIDES[:0:-1]:
            x = _stage(x, spatial, enlarge=stride > 1)
        self.decoder = keras.Model([small, detail], layers.Conv2D(channels, 1)(_stage(x + detail, spatial)))

    @property
    def coarsest(self) -> int:
        return 4

    def forecast(self, frames: Tensor, training: bool = False) -> Tensor:
        batch, _, height, width, _ = ops.shape(frames)
        x, detail = self.encoder(ops.reshape(frames, (-1, height, width, self.channels)))
        size, depth = (height // 4, width // 4), x.shape[-1]
        x = ops.moveaxis(ops.reshape(x, (batch, _FRAMES, *size, depth)), 1, 3)
        x = self.translator(ops.reshape(x, (batch, *size, _FRAMES * depth)), training=training)
        x = ops.moveaxis(ops.reshape(x, (batch, *size, _FRAMES, depth)), 3, 1)
        x = self.decoder([ops.reshape(x, (-1, *size, depth)), detail])
        return ops.reshape(ops.cast(x, "float32"), ops.shape(frames))


@keras.saving.register_keras_serializable(package="precnet_keras")
class SimVP(WindowNetwork):
    """SimVP, which turns ten frames into the next ten. Its prediction is not clipped.

    Args:
        channels: Of a frame.
        widths: The channels of the encoder and the decoder, and those of the translator.
        blocks: How many the translator has.
        expansion: How many times wider a block's perceptron is inside.
        **kwargs: See `Network`.
    """

    needs = InputSpec(seen=_FRAMES, ahead=_FRAMES)

    def __init__(
        self, channels: int, widths: Sequence[int], blocks: int = 8, expansion: int = 8, **kwargs: Any
    ) -> None:
        super().__init__(SimVPCell, arguments_for(SimVPCell, locals()), **kwargs)
