"""Changes to one frame: its size and its channels."""

import math

import numpy as np
from PIL import Image

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.missing import nearest_measured

FITS = ("crop", "stretch")
MAX_FRAME_VALUES = 2**28
"""Height times width times channels of the largest frame that is read or written."""

_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601


def check_shape(shape: tuple[int, ...], name: object) -> None:
    """Refuse a frame shape that is empty or past the limit, before anything that large is allocated."""
    if not 0 < math.prod(map(int, shape)) <= MAX_FRAME_VALUES:
        raise InputError(
            f"{name} has frames of {'x'.join(map(str, shape))}, "
            f"but a frame must hold between 1 and {MAX_FRAME_VALUES:,} values."
        )


def as_pixels(values: np.ndarray, name: object) -> np.ndarray:
    """A copy of a frame, or of several, with a channel axis, in native byte order, and with true as 255."""
    if values.dtype.kind not in "buif":
        raise InputError(f"{name} holds {values.dtype}, but frames must be real numbers.")
    if values.dtype.kind == "b":
        values = np.where(values, np.uint8(255), np.uint8(0))
    return np.atleast_3d(np.array(values, values.dtype.newbyteorder("="), order="C"))


def covering_size(source: tuple[int, int], size: tuple[int, int]) -> tuple[int, int]:
    """The smallest (height, width) with the proportions of `source` that covers `size`."""
    (height, width), (rows, columns) = source, size
    if width * rows >= height * columns:
        return rows, round(rows * width / height)
    return round(columns * height / width), columns


def _bicubic(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    def scaled(plane: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(plane).resize(size[::-1], Image.Resampling.BICUBIC))

    if pixels.dtype == np.uint8 and pixels.shape[-1] == 3:
        return scaled(pixels)
    result = np.empty((*size, pixels.shape[-1]), pixels.dtype)
    for channel, plane in enumerate(np.moveaxis(pixels, -1, 0)):
        if pixels.dtype == np.uint8:
            result[..., channel] = scaled(plane)
            continue
        # Pillow works in float32, so it gets the plane's own span as [0, 1]. Bicubic ringing must not
        # leave that span: it would wrap integers, and invent values such as negative rain.
        low, high = float(plane.min()), float(plane.max())
        spread = (high - low) or 1.0
        unit = scaled(((plane.astype(np.float64) - low) / spread).astype(np.float32))
        result[..., channel] = _cast(np.clip(unit.astype(np.float64) * spread + low, low, high), pixels.dtype)
    return result


def _bicubic_with_gaps(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A pixel is missing if at least half of what it covers is. The rest come from measured values alone."""
    result = _bicubic(nearest_measured(pixels), size)
    for channel, gaps in enumerate(np.moveaxis(np.isnan(pixels), -1, 0)):
        share = Image.fromarray(gaps.astype(np.float32)).resize(size[::-1], Image.Resampling.BOX)
        result[np.asarray(share) > 0.499, channel] = np.nan
    return result


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values if dtype.kind == "f" else np.rint(values)).astype(dtype)


def resize(pixels: np.ndarray, size: tuple[int, int], fit: str = "crop") -> np.ndarray:
    """A (height, width, channels) frame at `size`, in the same dtype.

    "crop" is the papers' resizing: scale to cover the size, then keep the centre. "stretch" keeps it all.
    """
    if fit not in FITS:
        raise InputError(f"fit must be one of {', '.join(FITS)}, but got {fit!r}.")
    source = pixels.shape[0], pixels.shape[1]
    cover = covering_size(source, size) if fit == "crop" else size
    if cover != source:
        gaps = pixels.dtype.kind == "f" and np.isnan(pixels).any()
        pixels = _bicubic_with_gaps(pixels, cover) if gaps else _bicubic(pixels, cover)
    return central(pixels, size)


def central(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The middle of a frame."""
    top, left = (pixels.shape[0] - size[0]) // 2, (pixels.shape[1] - size[1]) // 2
    return np.ascontiguousarray(pixels[top : top + size[0], left : left + size[1]])


def check_channels(found: int, wanted: int, name: object) -> None:
    """Refuse any change of channel count other than between grey and colour."""
    if found != wanted and {found, wanted} != {1, 3}:
        raise InputError(
            f"{name} has {found} channels, but {wanted} are needed. Only grey and RGB convert to each other."
        )


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Grey as RGB or RGB as grey, in the same dtype and with any leading axes."""
    if pixels.shape[-1] == channels:
        return pixels
    if channels == 3:
        return np.repeat(pixels, 3, axis=-1)
    return _cast(pixels @ _LUMA, pixels.dtype)[..., None]
