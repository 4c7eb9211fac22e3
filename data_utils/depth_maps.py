"""Depth maps as sets store them: uint16 (height, width), metres = value / 256, and 0 where there is none."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.missing import nearest_measured
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.transforms import central
from precnet_keras.data_utils.types import Recording

PER_METRE = 256
DEFAULT_SIZE = (128, 418)
"""The PreludeNet paper's frames: the whole KITTI picture, shrunk."""

TRUTH_KEYS = ("depth", "depth_full", "depth_size")
"""The extras that `ground_truth` may read."""

_BLOCK = 16
_STRETCH = 0.05  # how far from square a pixel may be
_OTHER_WIDTH = 416
_MOST_BLOCKS = 1000

ON_THE_CAMERA = 0.01
"""Metres. A depth below this marks what is fixed to the camera, such as a bonnet."""


def usual_size(own: tuple[int, int]) -> tuple[int, int]:
    """`DEFAULT_SIZE` for frames of about its proportions. Others keep theirs, at about its width."""
    if _stretch(own, DEFAULT_SIZE) <= _STRETCH:
        return DEFAULT_SIZE
    return max(1, round(own[0] * _OTHER_WIDTH / own[1])), _OTHER_WIDTH


def _stretch(before: Sequence[int], after: Sequence[int]) -> float:
    return abs(math.log(before[0] * after[1] / (before[1] * after[0])))


def require_square_pixels(extras: Mapping[str, np.ndarray], size: Sequence[int], name: object) -> None:
    """Refuse a frame whose map, as it was measured, shows that the frame has been stretched to `size`."""
    if "depth_size" in extras and _stretch(own := tuple(extras["depth_size"].tolist()), size) > _STRETCH:
        raise InputError(
            "{} was stretched from {}x{} to {}x{}, ".format(name, *own, *size[:2])
            + "but parallax needs square pixels. Prepare it with --size {}x{}.".format(*usual_size(own))
        )


def require_square_set(frames: FrameSet) -> None:
    """`require_square_pixels` for each recording of a set."""
    for each in frames.recordings if "depth_size" in frames.extras else ():
        [own] = frames.read_extra("depth_size", each.start, each.start + 1)
        require_square_pixels({"depth_size": own}, (frames.format.height, frames.format.width), frames.name)


def to_metres(stored: np.ndarray) -> np.ndarray:
    """A stored map as float32 metres."""
    return stored.astype(np.float32) / PER_METRE


def to_stored(metres: np.ndarray) -> np.ndarray:
    """What cannot be stored (NaN, 0 or less, 256 m or more) becomes a gap, never a wrong distance."""
    values = np.rint(np.asarray(metres, np.float64) * PER_METRE)
    return np.where((values > 0) & (values < 2**16), values, 0).astype(np.uint16)


def resize_depth(stored: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The whole map at `size`. A new pixel is the median of the measured pixels that it covers, or a gap.

    So gaps never pull on a measurement, and sparse LiDAR gets denser as it shrinks.
    """
    if stored.shape == size:
        return stored

    def cells(count: int, among: int) -> np.ndarray:
        return (2 * np.arange(count) + 1) * among // (2 * count)

    for axis in (0, 1):
        if size[axis] > stored.shape[axis]:
            stored = stored.take(cells(size[axis], stored.shape[axis]), axis)
    rows, columns = np.nonzero(stored)
    cell = cells(stored.shape[0], size[0])[rows] * size[1] + cells(stored.shape[1], size[1])[columns]
    values = np.sort(cell << 16 | stored[rows, columns]) & 0xFFFF
    counts = np.bincount(cell, minlength=size[0] * size[1])
    held = counts > 0
    firsts, counts = (counts.cumsum() - counts)[held], counts[held]
    low, high = values[firsts + (counts - 1) // 2], values[firsts + counts // 2]
    result = np.zeros(held.shape, np.uint16)
    result[held] = np.rint(2 * low * high / (low + high))  # On a plane, it is inverse depth that is linear.
    return result.reshape(size)


def as_extras(stored: np.ndarray, canvas: tuple[int, int] | None) -> dict[str, np.ndarray]:
    """A frame's extras for a map. `depth` is resized with the frame; the others keep it as it is, for scores.

    Args:
        canvas: A size that holds every map of the set, or None to keep only `depth`.
    """
    if canvas is None:
        return {"depth": stored}
    full = np.zeros(canvas, np.uint16)
    full[: stored.shape[0], : stored.shape[1]] = stored
    return {"depth": stored, "depth_full": full, "depth_size": np.array(stored.shape, np.int32)}


def resized_extras(
    extras: Mapping[str, np.ndarray], cover: tuple[int, int], size: tuple[int, int]
) -> dict[str, np.ndarray]:
    """The depth extras of a frame that has been resized to `cover`, and then cropped to `size`."""
    if not is_depth(extras.get("depth")):
        return {}
    whole = {key: extras[key] for key in TRUTH_KEYS[1:] if key in extras and cover == size}
    return {"depth": central(resize_depth(extras["depth"], cover), size), **whole}


def is_depth(extra: np.ndarray | None) -> bool:
    """Whether this is a stored map."""
    return extra is not None and extra.ndim == 2 and extra.dtype == np.uint16


def ground_truth(extras: Mapping[str, np.ndarray]) -> np.ndarray:
    """A frame's depth in metres, at the size at which it was measured."""
    if "depth_full" not in extras:
        return to_metres(extras["depth"])
    height, width = extras["depth_size"]
    return to_metres(extras["depth_full"][:height, :width])


def require_depth(frames: FrameSet, name: object) -> None:
    """Refuse a set without a stored map for each frame."""
    if "depth" not in frames.extras:
        raise InputError(
            f"{name} has no depth. Make a set with `precnet prepare --depth` or `precnet simulate`."
        )
    [first], size = frames.read_extra("depth", 0, 1), (frames.format.height, frames.format.width)
    if not is_depth(first) or first.shape != size:
        raise InputError(
            f"The depth of {name} is {first.dtype} of shape {first.shape}, but must be uint16 of shape "
            f"{size}, as metres times {PER_METRE}."
        )


def mean_depth(frames: FrameSet, stretches: Iterable[Recording] | None = None) -> np.ndarray:
    """The baseline of depth estimation: each pixel's mean over its measurements, in metres.

    A pixel that has none takes its nearest neighbour's. Of a large set, evenly spread blocks of frames are
    read: 16,000 frames at most.
    """
    blocks = [
        (start, min(start + _BLOCK, each.stop))
        for each in stretches or frames.recordings
        for start in range(each.start, each.stop, _BLOCK)
    ]
    sums, counts = np.zeros((2, frames.format.height, frames.format.width))
    for block in blocks[:: math.ceil(len(blocks) / _MOST_BLOCKS)]:
        metres = to_metres(frames.read_extra("depth", *block))
        sums += metres.sum(axis=0)
        counts += np.count_nonzero(metres, axis=0)
    if not counts.any():
        raise InputError(f"The depth maps of {frames.name} are empty: they hold nothing but zeros.")
    means = sums / np.where(counts, counts, np.nan)
    return nearest_measured(means[..., None])[..., 0].astype(np.float32)
