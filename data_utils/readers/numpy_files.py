"""`.npy` and `.npz` files, which are mapped into memory and never unpickled."""

import errno
import shutil
import struct
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from precnet_keras.data_utils.io.errors import WriteError
from precnet_keras.data_utils.readers.variables import Array, choose_variables, stack_of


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


def open_npy(path: Path) -> Array:
    """The array in a `.npy` file."""
    return Array(np.lib.format.open_memmap(path, "r").shape, lambda index: np.load(path, "r")[index])


class _Member:
    """An array in a `.npz` file."""

    def __init__(self, path: Path, entry: zipfile.ZipInfo) -> None:
        self._path, self._entry = path, entry
        self._unpacked: IO[bytes] | None = None

    def read(self, index: tuple[Any, ...]) -> np.ndarray:
        if self._entry.compress_type == zipfile.ZIP_STORED:
            with self._path.open("rb") as file:
                file.seek(self._entry.header_offset + 26)  # The lengths of the two fields before the data.
                file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
                return _mapped(file)[index]
        if self._unpacked is None:  # Compressed data cannot be read out of order.
            unpacked = tempfile.TemporaryFile()  # noqa: SIM115
            with zipfile.ZipFile(self._path) as archive, archive.open(self._entry) as packed:
                try:
                    shutil.copyfileobj(packed, unpacked)
                    unpacked.flush()
                except OSError as error:
                    raise (WriteError(error.errno) if error.errno == errno.ENOSPC else error) from None
            self._unpacked = unpacked
        self._unpacked.seek(0)
        return _mapped(self._unpacked)[index]

    def release(self) -> None:
        if self._unpacked:
            self._unpacked.close()
        self._unpacked = None

    __del__ = release


def open_npz(path: Path, variable: str | None) -> Array:
    """One array of a `.npz` file, or its scans."""
    with zipfile.ZipFile(path) as archive:
        entries = {x.filename[:-4]: x for x in archive.infolist() if x.filename.endswith(".npy")}
        headers = {name: _header(archive.open(entry)) for name, entry in entries.items()}
        shapes = {name: shape for name, (shape, _, dtype) in headers.items() if dtype.kind in "buif"}
        listed = {"clips", "input_raw_data"} <= set(shapes) and "output_raw_data" not in shapes  # By PredRNN.
        names = choose_variables(shapes, variable or ("input_raw_data" if listed else None), path)
        clips = _clips(np.load(archive.open("clips.npy"))) if listed and names == ["input_raw_data"] else []

    def array(name: str) -> Array:
        if len(names) > 1:  # A member that stayed unpacked for each scan would use up the file handles.
            return Array(shapes[name], lambda index: np.array(_Member(path, entries[name]).read(index)))
        member = _Member(path, entries[name])
        return Array(shapes[name], member.read, release=member.release)

    return replace(stack_of({name: array(name) for name in names}), clips=clips)


def _clips(table: np.ndarray) -> list[range]:
    """The clips in a table of (seen and predicted, clip, start and length), whose two parts are joined."""
    starts, stops = table[..., 0], table.sum(axis=2)
    if (starts[1:] == stops[:-1]).all():
        starts, stops = starts[0], stops[-1]
    return list(map(range, starts.T.ravel(), stops.T.ravel()))
