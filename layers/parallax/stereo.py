"""Depth from two frames and the motion between them."""

import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion.optical_flow import slope
from precnet_keras.layers.parallax.camera import LEAST_Z, Camera, earlier, parts, place_of_least, sample
from precnet_keras.layers.parallax.filters import blurred, doubled

NEAREST = 2.5  # metres
_PLANES = 32
_MOST_COST = 1.5  # of one pixel, in local contrast
_NARROW, _WIDE = 1.5, 2.5  # the sigmas of the two windows over which costs are averaged
_SHARPNESS = 30  # from a plane's cost to its log odds
_PEAK = 2.5  # planes around the best one, over which its place is averaged
_OUTLIER = 0.3  # a squared mismatch above which a pixel counts little in the refinement
_REFINING_WINDOW = 1.8
_STIFFNESS, _LEAST_STIFFNESS = 0.2, 1.0  # the pull to the neighbours: by squared parallax, and at the least
_CLOSEST = 1.5 / NEAREST  # the highest inverse depth after refinement


def along_epipolar(camera: Camera, inverse_depth: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
    """How many rows and columns each pixel's earlier place moves for a unit of inverse depth."""
    (x, y, z), shift = earlier(camera.rays(inverse_depth), inverse_depth, motion), parts(motion)
    scale = camera.focal / ops.square(ops.maximum(z, LEAST_Z))
    return scale * (shift[1] * z - y * shift[2]), scale * (shift[0] * z - x * shift[2])


def triangulate(camera: Camera, flow: Tensor, motion: Tensor) -> Tensor:
    """The inverse depth at which a still point comes closest to this flow. It is negative for some movers."""
    rays, shift = camera.rays(flow), parts(motion)
    x, y = rays[0] + flow[..., 1:] / camera.focal, rays[1] + flow[..., :1] / camera.focal
    turned = earlier(rays, 0.0, motion)
    right, down = shift[0] - x * shift[2], shift[1] - y * shift[2]
    gained = right * (x * turned[2] - turned[0]) + down * (y * turned[2] - turned[1])
    return gained / (right * right + down * down + 1e-7)


def sweep(
    camera: Camera, now: Tensor, before: Tensor, motion: Tensor, tie: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Search each pixel's epipolar line. The results have half the size of the pictures.

    Returns the best inverse depth; and its cost beside how widely the other good matches are spread.
    The best is the farthest of those whose costs are much closer than `tie`.
    """
    step = ops.maximum(motion[..., 2:3], 0.0)

    def inverse_depth_at(share: Tensor) -> Tensor:  # equal shares are equal distances in the picture
        return share / (NEAREST + step * (1 - share))

    shares = ops.array(np.linspace(0, 1, _PLANES, dtype="float32"))
    moved = sample(before, *camera.pixels(earlier(camera.rays(now), inverse_depth_at(shares), motion)))
    cost = blurred(ops.minimum(ops.abs(moved - now), _MOST_COST), _NARROW, shrink=2)
    cost = 0.5 * cost + 0.5 * blurred(cost, _WIDE)
    least = ops.min(cost, axis=-1, keepdims=True)
    odds = ops.exp(-_SHARPNESS * (cost - least))
    best = place_of_least(cost + tie * shares) / (_PLANES - 1)
    near = odds * ops.exp(-ops.square((shares - best) * (_PLANES / _PEAK)))

    def mean(x: Tensor, weights: Tensor) -> Tensor:
        return ops.sum(x * weights, axis=-1, keepdims=True) / ops.sum(weights, axis=-1, keepdims=True)

    return inverse_depth_at(mean(shares, near)), ops.concatenate(
        [least, mean(ops.abs(shares - best), odds)], -1
    )


def refine(
    camera: Camera, now: Tensor, before: Tensor, motion: Tensor, inverse_depth: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """One Lucas-Kanade step along the epipolar lines, for an inverse depth of half the pictures' size.

    Returns the new inverse depth, its log precision, and the mismatch of the pictures before the step.
    """
    fine = doubled(inverse_depth)
    error = sample(before, *camera.pixels(earlier(camera.rays(now), fine, motion))) - now
    down, right = along_epipolar(camera, fine, motion)
    change = slope(now, 1) * down + slope(now, 2) * right
    weighed = change / (_OUTLIER + error * error)
    precision, target, mismatch = (
        blurred(each, _REFINING_WINDOW, shrink=2)
        for each in (weighed * change, weighed * (change * fine - error), ops.abs(error))
    )
    down, right = along_epipolar(camera.scaled(0.5), inverse_depth, motion)
    stiffness = _STIFFNESS * (down * down + right * right) + _LEAST_STIFFNESS
    refined = (target + stiffness * blurred(inverse_depth, 1.0)) / (precision + stiffness)
    return ops.clip(refined, 0.0, _CLOSEST), ops.log(1 + precision), mismatch
