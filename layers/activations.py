"""The pointwise parts of a predictive-coding network."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import keras
from keras import ops, tree

from precnet_keras.layers.fast_conv import mode
from precnet_keras.layers.replaceable import replaceable

Tensor: TypeAlias = Any
Activation: TypeAlias = Callable[[Tensor], Tensor]
T = TypeVar("T")
_FAINT = 0.01


@replaceable
def hard_sigmoid(x: Tensor) -> Tensor:
    """The hard sigmoid of Keras 2, which the authors used. The one in Keras 3 has another slope."""
    return ops.clip(0.2 * x + 0.5, 0.0, 1.0)


def gated(gate: Activation, drive: Tensor, value: Tensor) -> Tensor:
    """The share of `value` that a gate lets through."""
    opening = gate(drive)
    if gate is not hard_sigmoid or not mode.fused():
        return opening * value

    def rule(upstream: Tensor, opening: Tensor, _: Tensor, value: Tensor) -> list[Tensor]:
        """The opening alone tells the slope, so the backward pass need not keep the drive."""
        return [None, ops.where(opening * (1 - opening) > 0, 0.2 * upstream * value, 0.0), upstream * opening]

    return mode.with_gradient(opening * value, [ops.stop_gradient(opening), drive, value], rule)


def normalised(x: Tensor) -> Tensor:
    """Each pixel's channels at a root mean square of 1 (Zhang and Sennrich, 2019), unless they are faint."""
    return x * ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + _FAINT)


def activation_named(name: str) -> Activation:
    """The activation that Keras 2 knew by this name."""
    if not isinstance(name, str):
        raise ValueError(f"An activation must be given by name, such as 'relu'. Received: {name!r}")
    return hard_sigmoid if name == "hard_sigmoid" else keras.activations.get(name)


def split_error(prediction: Tensor, target: Tensor, rectify: Activation = ops.relu) -> Tensor:
    """Over- and under-prediction as two non-negative populations: (..., C) -> (..., 2C)."""
    return rectify(ops.concatenate([prediction - target, target - prediction], axis=-1))


def fixed(maps: T) -> T:
    """The same tensors with no gradient. It goes on results, or a loop would keep all that led to them."""
    return tree.map_structure(ops.stop_gradient, maps)
