"""The papers' scores, for one frame of (height, width, channels) in [0, 1]."""

import math

import numpy as np
from skimage.metrics import mean_squared_error, peak_signal_noise_ratio, structural_similarity

PSNR_CAP = 100.0
"""In decibels. Without a cap, one perfect frame would make a whole set's mean infinite."""

SSIM_WINDOW = 11

FORMULAS = {
    "mse": "mean squared error of values in [0, 1]",
    "psnr": f"10 log10(1 / MSE) of each frame, capped at {PSNR_CAP:g} dB, then averaged",
    "ssim": f"{SSIM_WINDOW}x{SSIM_WINDOW} Gaussian window, sigma 1.5, range 1, population covariance",
}


def mse(actual: np.ndarray, predicted: np.ndarray) -> float:
    """The mean squared error over pixels and channels."""
    return float(mean_squared_error(*_unit_range(actual, predicted)))


def mae(actual: np.ndarray, predicted: np.ndarray) -> float:
    """The mean absolute error over pixels and channels."""
    return float(np.abs(np.subtract(*_unit_range(actual, predicted))).mean())


def psnr(actual: np.ndarray, predicted: np.ndarray) -> float:
    """The peak signal-to-noise ratio in decibels, at most `PSNR_CAP`."""
    with np.errstate(divide="ignore"):
        return min(float(peak_signal_noise_ratio(*_unit_range(actual, predicted), data_range=1)), PSNR_CAP)


def ssim(actual: np.ndarray, predicted: np.ndarray) -> float:
    """SSIM as `tf.image.ssim` has it, averaged over channels. NaN if the window does not fit."""
    if min(actual.shape[:2]) < SSIM_WINDOW:
        return math.nan
    return float(
        structural_similarity(
            *_unit_range(actual, predicted),
            data_range=1,
            channel_axis=-1,
            gaussian_weights=True,
            sigma=1.5,
            use_sample_covariance=False,
        )
    )


def _unit_range(actual: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
    if actual.ndim != 3 or actual.shape != predicted.shape:
        raise ValueError(
            f"Expected two frames of one shape (height, width, channels). Received: {actual.shape} and "
            f"{predicted.shape}"
        )
    return [
        frame.astype(np.float64) / (255 if frame.dtype == np.uint8 else 1) for frame in (actual, predicted)
    ]
