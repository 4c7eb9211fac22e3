"""Gaussian blurs and changes of size, as two matrix products each.

On a CPU, XLA computes the input of a pooling again for every window that reads it. It never does that for a
product, so these are several times faster, and they compile faster too.
"""

from typing import Any

import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor

_REACH = 4  # sigmas, beyond which a Gaussian is cut off
_HALVING, _DOUBLING = 0.7, 0.45  # sigmas, in pixels of the map that is resized
_MEAN, _SPREAD, _FINISH = 2.2, 2.5, 0.5  # the sigmas of local contrast
_NOISE = 0.015  # a spread below which detail is not raised to full contrast


def _weights(side: Tensor, new_side: Tensor, sigma: float) -> Tensor:
    maths: Any = np if isinstance(side, int) else ops  # a constant is better left out of the program
    old, new = ((maths.arange(count, dtype="float32") + 0.5) for count in (side, new_side))
    distance = (new[:, None] * ((old[-1] + 0.5) / (new[-1] + 0.5)) - old) / sigma
    weights = maths.where(
        maths.abs(distance) < _REACH, maths.exp(-0.5 * maths.minimum(distance**2, _REACH**2)), 0
    )
    return weights / maths.sum(weights, axis=1, keepdims=True)


def blurred(x: Tensor, sigma: float, shrink: int = 1, grow: int = 1) -> Tensor:
    """A map under a Gaussian of `sigma` of its own pixels, at `grow / shrink` times its size."""
    _, height, width, _ = ops.shape(x)
    x = ops.einsum("ih,bhwc->biwc", _weights(height, height * grow // shrink, sigma), x)
    return ops.einsum("jw,biwc->bijc", _weights(width, width * grow // shrink, sigma), x)


def halved(x: Tensor) -> Tensor:
    return blurred(x, _HALVING, shrink=2)


def doubled(x: Tensor) -> Tensor:
    return blurred(x, _DOUBLING, grow=2)


def local_contrast(grey: Tensor) -> Tensor:
    """The picture less its local mean, over its local spread. Exposure hardly changes it."""
    detail = grey - blurred(grey, _MEAN)
    return blurred(detail * ops.rsqrt(blurred(detail * detail, _SPREAD) + _NOISE**2), _FINISH)
