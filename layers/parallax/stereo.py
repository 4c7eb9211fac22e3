"""Depth from two frames and the motion between them."""

import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion.optical_flow import slope
from precnet_keras.layers.parallax.camera import Camera, earlier, parts, place_of_least, sample
from precnet_keras.layers.parallax.filters import blurred, doubled

NEAREST = 2.5  # metres
_PLANES = 32


def along_epipolar(camera: Camera, nearness: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
    """How many rows and columns each pixel's earlier place moves for a unit of inverse depth."""
    (x, y, z), shift = earlier(camera.rays(nearness), nearness, motion), parts(motion)
    scale = camera.focal / ops.square(ops.maximum(z, 0.05))
    return scale * (shift[1] * z - y * shift[2]), scale * (shift[0] * z - x * shift[2])


def triangulate(camera: Camera, flow: Tensor, motion: Tensor) -> Tensor:
    """The inverse depth at which a still point comes closest to this flow. It is negative for some movers."""
    rays, shift = camera.rays(flow), parts(motion)
    x, y = rays[0] + flow[..., 1:] / camera.focal, rays[1] + flow[..., :1] / camera.focal
    turned = earlier(rays, 0.0, motion)
    right, down = shift[0] - x * shift[2], shift[1] - y * shift[2]
    gained = right * (x * turned[2] - turned[0]) + down * (y * turned[2] - turned[1])
    return gained / (right * right + down * down + 1e-7)


def sweep(camera: Camera, now: Tensor, before: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
    """Search each pixel's epipolar line. The results have half the size of the pictures.

    Returns the best inverse depth; and its cost beside how widely the other good matches are spread.
    """
    step = ops.maximum(motion[..., 2:3], 0.0)

    def nearness_at(share: Tensor) -> Tensor:  # equal shares are equal distances in the picture
        return share / (NEAREST + step * (1 - share))

    shares = ops.array(np.linspace(0, 1, _PLANES, dtype="float32"))
    moved = sample(before, *camera.pixels(earlier(camera.rays(now), nearness_at(shares), motion)))
    cost = blurred(ops.minimum(ops.abs(moved - now), 1.5), 1.5, shrink=2)
    cost = 0.5 * cost + 0.5 * blurred(cost, 2.5)
    least = ops.min(cost, axis=-1, keepdims=True)
    odds = ops.exp(-30 * (cost - least))
    best = place_of_least(cost) / (_PLANES - 1)
    near = odds * ops.exp(-ops.square((shares - best) * (_PLANES / 2.5)))

    def mean(x: Tensor, weights: Tensor) -> Tensor:
        return ops.sum(x * weights, axis=-1, keepdims=True) / ops.sum(weights, axis=-1, keepdims=True)

    return nearness_at(mean(shares, near)), ops.concatenate([least, mean(ops.abs(shares - best), odds)], -1)


def refine(
    camera: Camera, now: Tensor, before: Tensor, motion: Tensor, nearness: Tensor
) -> tuple[Tensor, Tensor]:
    """One Lucas-Kanade step along the epipolar lines, for an inverse depth of half the pictures' size.

    Returns the new inverse depth; and its log precision beside the mismatch of the pictures before the step.
    """
    fine = doubled(nearness)
    error = sample(before, *camera.pixels(earlier(camera.rays(now), fine, motion))) - now
    down, right = along_epipolar(camera, fine, motion)
    change = slope(now, 1) * down + slope(now, 2) * right
    weighed = change / (0.3 + error * error)
    precision, target, mismatch = (
        blurred(each, 1.8, shrink=2)
        for each in (weighed * change, weighed * (change * fine - error), ops.abs(error))
    )
    down, right = along_epipolar(camera.scaled(0.5), nearness, motion)
    stiffness = 0.2 * (down * down + right * right) + 1.0
    refined = (target + stiffness * blurred(nearness, 1.0)) / (precision + stiffness)
    return ops.clip(refined, 0.0, 1.5 / NEAREST), ops.concatenate([ops.log(1 + precision), mismatch], axis=-1)
