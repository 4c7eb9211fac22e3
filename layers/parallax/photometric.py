"""The error by which depth is learned from plain video (Godard, Mac Aodha, Firman and Brostow, 2019)."""

from collections.abc import Sequence

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.parallax.camera import Camera, earlier, sample
from precnet_keras.layers.parallax.filters import blurred, doubled

_WORST = 1.0  # more than any dissimilarity


def _window(x: Tensor) -> Tensor:
    return blurred(x, 1.0, shrink=2)


def dissimilarity(a: Tensor, b: Tensor) -> Tensor:
    """0.85 of (1 - SSIM) / 2 and 0.15 of the absolute difference, at half the size of the pictures."""
    mean_a, mean_b = _window(a), _window(b)
    offset, level = ops.square(mean_a - mean_b), mean_a * mean_a + mean_b * mean_b
    brightness = 1 - offset / (level + 0.01**2)
    structure = 1 - (_window(ops.square(a - b)) - offset) / (_window(a * a + b * b) - level + 0.03**2)
    return 0.85 * (1 - brightness * structure) / 2 + 0.15 * _window(ops.abs(a - b))


def reprojection_error(
    camera: Camera, grey: Tensor, log_nearness: Tensor, views: Sequence[tuple[Tensor, Tensor]]
) -> Tensor:
    """How badly a frame's depth explains its neighbours, at half its size.

    Each pixel takes the view that explains it best, since it may be hidden in the other. A pixel that matches
    better with no warp at all stands still, or moves with the camera, and so teaches nothing.

    Args:
        log_nearness: At half the size of `grey`.
        views: Each is another grey frame, and the motion from that frame to this one.
    """
    rays, nearness = camera.rays(grey), ops.exp(doubled(log_nearness))
    error = ops.zeros_like(log_nearness) + _WORST
    for view, motion in views:
        there = camera.pixels(earlier(rays, nearness, motion))
        outside = _window(1 - camera.sees(*there)) > 0.3
        error = ops.minimum(error, ops.where(outside, _WORST, dissimilarity(sample(view, *there), grey)))
        error = ops.minimum(error, dissimilarity(view, grey) - 1e-4)
    return ops.relu(error)
