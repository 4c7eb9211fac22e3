"""The recordings in an array of frames or of clips. Only the frames asked for are read."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tokenize import TokenError

import numpy as np

from precnet_keras.data_utils.axes import clips_shape, find_axes, take_frames
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers import hdf5, netcdf, numpy_files
from precnet_keras.data_utils.readers.options import ArrayOptions
from precnet_keras.data_utils.readers.source import Source, numbered
from precnet_keras.data_utils.readers.timing import by_their_times
from precnet_keras.data_utils.readers.variables import Array
from precnet_keras.data_utils.transforms import as_pixels
from precnet_keras.data_utils.types import Frame

SCANS = netcdf.SUFFIXES | hdf5.SUFFIXES
"""The files in which instruments deliver one frame at a time."""
SUFFIXES = SCANS | {".npy", ".npz"}

_BLOCK_VALUES = 2**21


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    """Turn the several errors that a damaged file raises into one that names it."""
    try:
        yield
    except InputError:
        raise
    except (
        *(OSError, ValueError, EOFError, OverflowError, SyntaxError, TokenError, RuntimeError, KeyError),
        *(zipfile.BadZipFile, zlib.error, TypeError, IndexError),
    ) as error:
        if isinstance(error, OSError) and error.errno:  # The system failed, not the file.
            raise
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{path} is not a {path.suffix} file of numbers, or is cut off: {cause}") from error


def open_array(path: Path, name: str, options: ArrayOptions) -> list[Source]:
    """The recordings in an array file."""
    with _readable(path):
        if (suffix := path.suffix.lower()) in SCANS:
            array = hdf5.open_scans(path, options.variable, options.axes)
        elif suffix == ".npz":
            array = numpy_files.open_npz(path, options.variable)
        else:
            array = numpy_files.open_npy(path)
    return recordings_in(replace(array, axes=options.axes or array.axes), path, name, options.interval)


def recordings_in(array: Array, path: Path, name: str, interval: float | None) -> list[Source]:
    """The recordings in an array of the file at `path`."""
    axes = find_axes(array.shape, array.axes, path)
    recordings, count, height, width, channels = clips_shape(array.shape, axes, path)
    block, clips = max(1, _BLOCK_VALUES // (height * width * channels)), array.clips or [range(count)]
    if not all(0 <= clip.start < clip.stop <= count for clip in clips):
        raise InputError(f"{path} lists clips that lie outside its {count} frames.")

    def take(recording: int, clip: range, numbers: Sequence[int]) -> Iterator[Frame]:
        for start in range(0, len(numbers), block):
            part = numbers[start : start + block]
            times = slice(part.start, part.stop, part.step) if isinstance(part, range) else sorted(part)
            with _readable(path):
                frames = as_pixels(take_frames(array.read, axes, recording, times), path)
            for number, at in zip(part, np.argsort(np.argsort(part)), strict=True):
                yield Frame(frames[at], number - clip.start)
        if recording == recordings - 1 and clip is clips[-1]:
            array.release()

    def read(recording: int, clip: range, step: int) -> Iterator[Frame]:
        return take(recording, clip, clip[::step])

    sources = []
    for at, clip in ((at, clip) for at in range(recordings) for clip in clips):
        whole = Source(name, str(path), len(clip), None, partial(read, at, clip), (height, width), True)
        whole = replace(whole, units=array.units, grid=array.grid, calendar=array.calendar)
        if array.times is None or len(array.times) != count:
            sources.append(whole)
        else:
            sources += by_their_times(whole, array.times, partial(take, at, clip), interval, array.timed)
    return numbered(sources)
