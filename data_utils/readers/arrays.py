"""Arrays of frames or of clips: `.npy`, `.npz`, HDF5 and NetCDF. Only the frames asked for are read."""

import errno
import math
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import h5py
import numpy as np

from precnet_keras.data_utils.axes import clips_shape, find_axes, take_frames
from precnet_keras.data_utils.io.atomic import no_temporary_room
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers import netcdf
from precnet_keras.data_utils.readers.source import Grid, Source, numbered
from precnet_keras.data_utils.readers.timing import SECONDS, by_their_times
from precnet_keras.data_utils.readers.variables import Calibration, axis_letter, choose_variable, text_of
from precnet_keras.data_utils.store.hickle_file import open_hdf5, require_inside
from precnet_keras.data_utils.transforms import as_pixels
from precnet_keras.data_utils.types import Frame

SCANS = netcdf.SUFFIXES | {".h5", ".hdf5"}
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


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, Fortran order and dtype of the `.npy` data at this position."""
    old = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)


def _mapped(file: IO[bytes]) -> np.ndarray:
    """The `.npy` data at this position. Each use maps it anew, or every page read would stay in memory."""
    shape, fortran, dtype = _header(file)
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    return np.memmap(file, dtype, "r", file.tell(), shape, "F" if fortran else "C")


class _Npy:
    """An array in a file: its `shape`, what the file states about it, and `open()` to index it."""

    axes: str | None = None
    units: str | None = None
    times: np.ndarray | None = None
    timed = True
    grid: Grid | None = None
    remark: str | None = None

    def __init__(self, path: Path, variable: str | None) -> None:
        self.path = path
        with self.open() as array:
            self.shape: tuple[int, ...] = array.shape

    @contextmanager
    def open(self) -> Iterator[Any]:
        with self.path.open("rb") as file:
            yield _mapped(file)

    def decode(self, frames: np.ndarray) -> np.ndarray:
        """The values that stored numbers stand for."""
        return frames

    def release(self) -> None:
        """Let go of whatever `open` has kept."""


class _Npz(_Npy):
    def __init__(self, path: Path, variable: str | None) -> None:
        self.path = path
        self._unpacked: IO[bytes] | None = None
        shapes = {}
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if name.endswith(".npy"):
                    with archive.open(name) as file:
                        shape, _, dtype = _header(file)
                    if dtype.kind in "buif":
                        shapes[name.removesuffix(".npy")] = shape
            chosen = choose_variable(shapes, variable, path)
            self.shape, self._entry = shapes[chosen], archive.getinfo(f"{chosen}.npy")

    @contextmanager
    def open(self) -> Iterator[Any]:
        if self._entry.compress_type == zipfile.ZIP_STORED:
            with self.path.open("rb") as file:
                file.seek(self._entry.header_offset + 26)  # The lengths of the two fields before the data.
                file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
                yield _mapped(file)
            return
        if self._unpacked is None:  # Compressed data cannot be read out of order.
            unpacked = tempfile.TemporaryFile()  # noqa: SIM115
            with zipfile.ZipFile(self.path) as archive, archive.open(self._entry) as packed:
                try:
                    shutil.copyfileobj(packed, unpacked)
                    unpacked.flush()
                except OSError as error:
                    raise (no_temporary_room(error.errno) if error.errno == errno.ENOSPC else error) from None
            self._unpacked = unpacked
        self._unpacked.seek(0)
        yield _mapped(self._unpacked)

    def release(self) -> None:
        if self._unpacked:
            self._unpacked.close()
        self._unpacked = None

    __del__ = release


class _Hdf5(_Npy):
    def __init__(self, path: Path, variable: str | None) -> None:
        self.path = path
        shapes = {}

        def visit(name: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset) and node.dtype.kind in "buif" and node.shape:
                shapes[name] = node.shape

        with open_hdf5(path) as file:
            file.visititems(visit)
            self._name = choose_variable(shapes, variable, path)
            data = require_inside(file[self._name], path)
            self.shape, self._calibration = data.shape, Calibration.of(data)
            self.units, self.remark = self._calibration.units, self._calibration.remark
            letters = "".join(axis_letter(axis.label) for axis in data.dims)
            if len(set(letters)) == data.ndim and {"H", "W"} <= set(letters):
                self.axes = letters
            group = self._name[: self._name.rfind("/") + 1]
            for name in (f"{group}time", f"{group}times", "time", "times"):
                if self.times is None and len(shapes.get(name, ())) == 1:
                    unit = text_of(file[name].attrs.get("units", "")).partition(" ")[0].lower()
                    if unit in SECONDS and shapes[name][0] in self.shape:
                        self.times = require_inside(file[name], path)[()].astype(np.float64) * SECONDS[unit]

    @contextmanager
    def open(self) -> Iterator[Any]:
        with open_hdf5(self.path) as file:
            yield file[self._name]

    def decode(self, frames: np.ndarray) -> np.ndarray:
        return self._calibration.apply(frames)


@dataclass(frozen=True)
class ArrayOptions:
    """What the user says about the data.

    Attributes:
        axes: The order of an array's axes.
        variable: Which array of a file to read.
        missing: The values that stand for a missing one.
        data_units: Those of the values, in place of any that a file states.
        interval: The seconds from one frame to the next, in place of any times that a file states.
    """

    axes: str | None = None
    variable: str | None = None
    missing: float | Sequence[float] | None = None
    data_units: str | None = None
    interval: float | None = None

    def __post_init__(self) -> None:
        if self.interval is not None and not 0 < self.interval < math.inf:
            raise InputError(f"The interval must be seconds above zero, but got {self.interval!r}.")

    @property
    def codes(self) -> tuple[float, ...]:
        """`missing` as a tuple."""
        return () if self.missing is None else tuple(np.ravel(self.missing).tolist())


def open_array(path: Path, name: str, options: ArrayOptions) -> list[Source]:
    """The recordings in an array file."""
    stored: _Npy | netcdf.NetCdf
    with _readable(path):
        if path.suffix.lower() in netcdf.SUFFIXES:
            stored = netcdf.NetCdf(path, options.variable, options.axes)
        else:
            stored = {".npy": _Npy, ".npz": _Npz}.get(path.suffix.lower(), _Hdf5)(path, options.variable)
    axes = find_axes(stored.shape, options.axes or stored.axes, path)
    recordings, count, height, width, channels = clips_shape(stored.shape, axes, path)
    block = max(1, _BLOCK_VALUES // (height * width * channels))

    def take(recording: int, numbers: Sequence[int]) -> Iterator[Frame]:
        for start in range(0, len(numbers), block):
            part = numbers[start : start + block]
            times = slice(part.start, part.stop, part.step) if isinstance(part, range) else sorted(part)
            with _readable(path), stored.open() as array:
                frames = stored.decode(as_pixels(take_frames(array, axes, recording, times), path))
            del array  # So that its pages are unmapped.
            for number, at in zip(part, np.argsort(np.argsort(part)), strict=True):
                yield Frame(frames[at], number)
        if recording == recordings - 1:
            stored.release()

    def read(recording: int, step: int) -> Iterator[Frame]:
        return take(recording, range(0, count, step))

    stated: dict[str, Any] = {"units": stored.units, "remark": stored.remark, "grid": stored.grid}
    sources = []
    for at in range(recordings):
        whole = Source(name, str(path), count, None, partial(read, at), (height, width), True, **stated)
        if stored.times is None or len(stored.times) != count:
            sources.append(whole)
        elif options.interval:
            sources.append(replace(whole, start=float(stored.times[0]) if stored.timed else None))
        else:
            sources += by_their_times(whole, stored.times, partial(take, at), stored.timed)
    return numbered(sources)
