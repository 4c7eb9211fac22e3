"""Optical flow between two frames, and how far it can be trusted, whatever their exposure."""

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion.optical_flow import estimate, slope, solve_flow, warp
from precnet_keras.layers.parallax.camera import Camera, sample
from precnet_keras.layers.parallax.filters import blurred
from precnet_keras.layers.resampling import stored

_LOG_GAIN, _DARK_MEAN, _DARK_SHARE = 0.4, 0.02, 0.2  # of the log brightness, and two floors inside it
_ROUGH_ROUNDS, _ROUGH_CONTRAST, _ROUGH_STIFFNESS = (2, 2, 2, 2), 0.01, 0.005  # see `optical_flow.estimate`
_WINDOW, _STIFFNESS = 3.0, 3e-3  # of the sharpening step: its sigma in pixels, and its pull to no change
_FAINT = 0.01  # an energy of contrast too small to tell a mismatch by
_TRUST, _MISMATCH_DECAY, _LEAST_PRECISION = 20, 8, 1e-4  # from a window's structure to its flow's precision


def log_brightness(grey: Tensor) -> Tensor:
    """A picture that is nearly the same at any exposure."""
    mean = ops.relu(ops.mean(grey, axis=(1, 2, 3), keepdims=True))
    return _LOG_GAIN * ops.log(ops.relu(grey) / (mean + _DARK_MEAN) + _DARK_SHARE)


def rough_flow(now: Tensor, before: Tensor, guess: Tensor) -> Tensor:
    """Lucas-Kanade flow from coarse to fine, after warping by a guess that leaves little to find."""
    rest = estimate(now, warp(before, guess), _ROUGH_ROUNDS, _ROUGH_CONTRAST, _ROUGH_STIFFNESS)
    return rest + warp(guess, rest)


def sharpen(
    camera: Camera, now: Tensor, before: Tensor, flow: Tensor, slack: float = 0.0
) -> tuple[Tensor, Tensor, Tensor]:
    """A Lucas-Kanade step with no smoothing to bias it, for windows four pixels apart.

    Returns each window's flow, its structure tensor, and the share of its contrast that does not match.
    """
    row, column = camera.pixels(camera.rays(now))
    there = stored(row + flow[..., :1]), stored(column + flow[..., 1:])
    moved, dy, dx = sample(before, *there), stored(slope(now, 1)), stored(slope(now, 2))
    error, inside = moved - now, stored(camera.sees(row, column, slack) * camera.sees(*there, slack))
    terms = dy * dy, dy * dx, dx * dx, dy * error, dx * error, error * error, now * now + moved * moved
    yy, yx, xx, y, x, miss, energy = (blurred(inside * each, _WINDOW, shrink=4) for each in terms)
    change = -solve_flow((yy, yx, xx, y, x), _STIFFNESS)
    structure = ops.concatenate([yy, yx, xx], axis=-1)
    return blurred(flow, 2.0, shrink=4) + change, structure, (miss + _FAINT) / (energy + _FAINT)


def precision_of(structure: Tensor, miss: Tensor) -> Tensor:
    """The yy, yx and xx of a flow's precision. An edge tells nothing along itself."""
    precision = _TRUST * structure * ops.exp(-_MISMATCH_DECAY * miss)
    return precision + ops.array([_LEAST_PRECISION, 0, _LEAST_PRECISION], "float32")
