"""One hickle file through h5py: read without unpickling, and written a piece at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from precnet_keras.data_utils.io.errors import InputError

_CHUNK_BYTES = 2**16
_CHUNK_ROWS = 512
_BLOCK_BYTES = 2**22

MAX_NAME_BYTES = 4096
"""The longest name of a recording that is read."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn the several errors that h5py raises for a damaged file into one that names it."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except (OSError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a hickle file, or is damaged or cut off: {error}") from error


def open_hdf5(path: Path) -> h5py.File:
    """Open an HDF5 file for reading.

    All who have a file open in one process must agree about locking, so this asks for what `hickle.load`
    does. Many cluster file systems cannot lock, and there it does without.
    """
    try:
        return h5py.File(path, "r")
    except OSError:
        return h5py.File(path, "r", locking=False)


def open_hickle(path: Path) -> h5py.File:
    """Open a hickle file for reading."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    with reading(path):
        return open_hdf5(path)


def require_inside(node: Any, path: Path) -> Any:
    """A node of an HDF5 file, unless its data lies in other files."""
    if isinstance(node, h5py.Dataset) and (node.external or node.is_virtual):
        raise InputError(f"{path} keeps its data in other files, which is not allowed.")
    return node


def _member(group: h5py.Group, key: str, path: Path) -> Any:
    link = group.get(key, getlink=True)
    if link is None:
        raise InputError(f"{path} does not hold one array or one list, as a set's hickle files do.")
    if not isinstance(link, h5py.HardLink):
        raise InputError(f"{path} links to data elsewhere, which is not allowed.")
    return require_inside(group[key], path)


def content(file: h5py.File, path: Path) -> Any:
    """The one object in the file: `/data_0` up to hickle 3, `/data` since."""
    return _member(file, "data_0" if "data_0" in list(file) else "data", path)


def numbers(file: h5py.File, path: Path) -> h5py.Dataset:
    """The file's array of numbers, unread."""
    node = content(file, path)
    if not isinstance(node, h5py.Dataset) or node.dtype.kind not in "buif" or not node.shape:
        raise InputError(f"{path} does not hold an array of numbers.")
    return node


def blocks(data: h5py.Dataset) -> Iterator[np.ndarray]:
    """A whole array, a few megabytes at a time."""
    step = max(1, _BLOCK_BYTES // max(1, math.prod(data.shape[1:]) * data.dtype.itemsize))
    for start in range(0, len(data), step):
        yield data[start : start + step]


def _text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _item(group: h5py.Group, number: int, path: Path) -> str:
    """One entry of a list as hickle 5 stores it: its letters, or a reference to an equal entry."""
    node = _member(group, f"data{number}", path)
    if isinstance(node, h5py.Dataset) and node.shape == () and h5py.check_ref_dtype(node.dtype):
        node = require_inside(group.file[node[()]], path)
    if not isinstance(node, h5py.Dataset) or node.dtype.kind not in "Sui" or node.nbytes > MAX_NAME_BYTES:
        raise InputError(f"{path} is not a list of recording names: entry {number} is something else.")
    value = np.asarray(node[()])
    return _text(value.tobytes() if value.dtype.kind == "S" else value)


def list_length(node: Any) -> int:
    """How many entries a list has, without reading them."""
    is_array = isinstance(node, h5py.Dataset) and bool(node.shape)
    return len(node) if is_array or isinstance(node, h5py.Group) else 0


def name_changes(node: Any, path: Path) -> Iterator[tuple[int, str]]:
    """Each position in a list of names at which the name changes, with the new name."""
    if isinstance(node, h5py.Group):
        names: Iterator[np.ndarray] = (np.array([_item(node, at, path)]) for at in range(len(node)))
    elif (
        node.ndim == 1
        and (node.dtype.kind in "ui" or h5py.check_string_dtype(node.dtype))
        and node.dtype.itemsize <= MAX_NAME_BYTES
    ):
        names = blocks(node)
    else:
        raise InputError(f"{path} is not a list of recording names.")
    position, last = 0, None
    for block in names:
        if last is None or block[0] != last:
            yield position, _text(block[0])
        for change in np.flatnonzero(block[1:] != block[:-1]) + 1:
            yield position + int(change), _text(block[change])
        position, last = position + len(block), block[-1]


class GrowingArray:
    """A new hickle file of one array that grows along its first axis.

    hickle cannot append, so it dumps a placeholder, whose attributes move to a resizable HDF5 data set.
    """

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: np.dtype, compress: bool = False) -> None:
        import hickle

        hickle.dump(np.zeros(2, dtype), str(path))
        self.shape, self.dtype = shape, dtype
        self.file = h5py.File(path, "r+", rdcc_nbytes=0, locking=False)
        attributes = dict(self.file["data"].attrs)
        del self.file["data"]
        rows = min(_CHUNK_ROWS, max(1, _CHUNK_BYTES // (math.prod(shape) * dtype.itemsize)))
        self._data = self.file.create_dataset(
            "data",
            shape=(0, *shape),
            dtype=dtype,
            maxshape=(None, *shape),
            chunks=(rows, *shape),
            compression="gzip" if compress else None,
        )
        self._data.attrs.update(attributes)
        self._waiting = np.empty((rows, *shape), dtype)
        self._filled = 0

    def append(self, row: Any) -> None:
        """Add one entry."""
        self._waiting[self._filled] = row
        self._filled += 1
        if self._filled == len(self._waiting):
            self._flush()

    def _flush(self) -> None:
        stored = len(self._data)
        self._data.resize(stored + self._filled, axis=0)
        self._data[stored:] = self._waiting[: self._filled]
        self._filled = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        try:
            with self.file:
                if kind is None:
                    self._flush()
        except RuntimeError:  # Once a write has failed, closing fails too.
            if kind is None:
                raise
