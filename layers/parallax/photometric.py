"""The error by which depth is learned from plain video (Godard, Mac Aodha, Firman and Brostow, 2019)."""

from collections.abc import Sequence

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.parallax.camera import Camera, earlier, sample
from precnet_keras.layers.parallax.filters import blurred, doubled

_WORST = 1.0  # more than any dissimilarity
_C1, _C2 = 0.01**2, 0.03**2  # SSIM's constants
_SSIM_SHARE = 0.85
_MOST_OUTSIDE = 0.3  # the share of a window that may lie outside the other view
_TIE = 1e-4  # lets no warp at all win where both are equal


def _window(x: Tensor) -> Tensor:
    return blurred(x, 1.0, shrink=2)


def dissimilarity(a: Tensor, b: Tensor) -> Tensor:
    """A mix of (1 - SSIM) / 2 and the absolute difference, at half the size of the pictures."""
    mean_a, mean_b = _window(a), _window(b)
    offset, level = ops.square(mean_a - mean_b), mean_a * mean_a + mean_b * mean_b
    brightness = 1 - offset / (level + _C1)
    structure = 1 - (_window(ops.square(a - b)) - offset) / (_window(a * a + b * b) - level + _C2)
    return _SSIM_SHARE * (1 - brightness * structure) / 2 + (1 - _SSIM_SHARE) * _window(ops.abs(a - b))


def reprojection_error(
    camera: Camera, grey: Tensor, log_inverse: Tensor, views: Sequence[tuple[Tensor, Tensor]]
) -> Tensor:
    """How badly a frame's depth explains its neighbours, at half its size.

    Each pixel takes the view that explains it best, since it may be hidden in the other. A pixel that matches
    better with no warp at all stands still, or moves with the camera, and so teaches nothing.

    Args:
        log_inverse: At half the size of `grey`.
        views: Each is another grey frame, and the motion from that frame to this one.
    """
    rays, inverse_depth = camera.rays(grey), ops.exp(doubled(log_inverse))
    error = ops.zeros_like(log_inverse) + _WORST
    for view, motion in views:
        there = camera.pixels(earlier(rays, inverse_depth, motion))
        outside = _window(1 - camera.sees(*there)) > _MOST_OUTSIDE
        error = ops.minimum(error, ops.where(outside, _WORST, dissimilarity(sample(view, *there), grey)))
        error = ops.minimum(error, dissimilarity(view, grey) - _TIE)
    return ops.relu(error)
