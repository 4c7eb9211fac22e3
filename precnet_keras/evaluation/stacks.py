"""Stream frames of numbers into a `.npy` or a TIFF file."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from precnet_keras.data_utils.atomic import staged

SUFFIXES = (".npy", ".tif", ".tiff")


def write_stack(path: Path, frames: Iterator[np.ndarray]) -> None:
    """Write one or more (height, width, channels) frames of one dtype, whole or not at all."""
    with staged(path) as draft:
        (_write_npy if path.suffix.lower() == ".npy" else _write_tiff)(draft, frames)


def _write_npy(path: Path, frames: Iterator[np.ndarray]) -> None:
    first = next(frames)
    header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(first[None]))
    with path.open("wb") as file:
        # NumPy pads its header so that the first axis can grow in place.
        np.lib.format.write_array_header_1_0(file, header)
        count = 0
        for frame in itertools.chain([first], frames):
            file.write(frame.tobytes())
            count += 1
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *first.shape)})


def _write_tiff(path: Path, frames: Iterator[np.ndarray]) -> None:
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for frame in frames:
            channels = frame.shape[2]
            file.write(
                frame[..., 0] if channels == 1 else frame,
                photometric="rgb" if channels == 3 else "minisblack",
                planarconfig=None if channels == 1 else "contig",
                contiguous=True,
            )
