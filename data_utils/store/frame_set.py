"""A stored set of frames, read lazily."""

import copy
import hashlib
import json
import math
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from precnet_keras.data_utils import normalization, signals
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.store import hickle_file
from precnet_keras.data_utils.transforms import as_pixels, check_channels, check_shape, with_channels
from precnet_keras.data_utils.types import FrameFormat, Recording

FORMAT_VERSION = 1
ATTRIBUTE_PREFIX = "precnet_"

_opening = threading.Lock()


def companion(data_file: Path, key: str) -> Path:
    """`<key>_<name>.hkl` beside `X_<name>.hkl`."""
    return data_file.with_name(f"{key}_{data_file.name.removeprefix('X_')}")


class FrameSet:
    """The frames in `X_<name>.hkl` and their recordings, from any generation of hickle.

    Nothing is unpickled, and frames stay on disk until they are read. Threads can share a set, and it can be
    sent to other processes.

    Args:
        data_file: An array of (frames, height, width, channels), or of grey (frames, height, width).
        source_file: One recording name a frame. By default, `sources_<name>.hkl` beside the frames.

    Attributes:
        path: The data file.
        name: What messages call it: the path or address that the user gave, or `the array`.
        raw: Whether it was opened from raw footage or an array, and not from a set that the user stored.
        format: The size, rate and units of what `read` returns.
        dtype: The type of the stored values.
        span: The lowest and the highest of them.
        stored_channels: How many channels they have, whatever `read` returns.
        recordings: The unbroken stretches, in order.
        notes: What the writer recorded, such as `source_fps` and `dataset`.
        extras: The names that `read_extra` takes.
    """

    def __init__(
        self, data_file: str | os.PathLike[str], source_file: str | os.PathLike[str] | None = None
    ) -> None:
        self.path = Path(data_file)
        self.name, self.raw = str(self.path), False
        self._location = self.path.absolute()
        self._arrays: dict[str | None, h5py.Dataset] = {}
        self._process = os.getpid()
        try:
            data = self._array()
            if data.ndim not in (3, 4) or not len(data):
                raise InputError(
                    f"{self.path} holds an array of shape {data.shape}, "
                    "but a set needs (frames, height, width, channels), with at least one frame."
                )
            check_shape(data.shape[1:], self.path)
            self._length = len(data)
            self.dtype: np.dtype = np.dtype(np.uint8) if data.dtype.kind == "b" else data.dtype
            self.recordings = self._read_recordings(Path(source_file or companion(self.path, "sources")))
            with hickle_file.reading(self.path):
                self._read_attributes(data)
        except BaseException:
            self.close()
            raise

    def _array(self, key: str | None = None) -> h5py.Dataset:
        if self._process != os.getpid():  # HDF5 handles do not survive a fork.
            self._arrays, self._process = {}, os.getpid()
        with _opening:
            if key not in self._arrays:
                path = companion(self._location, key) if key else self._location
                file = hickle_file.open_hickle(path)
                try:
                    with hickle_file.reading(path):
                        self._arrays[key] = hickle_file.numbers(file, path)
                except BaseException:
                    file.close()
                    raise
            return self._arrays[key]

    def _read_recordings(self, path: Path) -> list[Recording]:
        if not path.exists():
            raise InputError(
                f"{path} does not exist. It must name the recording of each frame of {self.path}."
            )
        with hickle_file.reading(path), hickle_file.open_hickle(path) as file:
            names = hickle_file.content(file, path)
            count = hickle_file.list_length(names)
            if count != len(self):
                raise InputError(f"{path} lists {count} sources, but {self.path} has {len(self)} frames.")
            changes = list(hickle_file.name_changes(names, path))
        stops = [start for start, _ in changes[1:]] + [count]
        return [Recording(name, start, stop) for (start, name), stop in zip(changes, stops, strict=True)]

    def _read_attributes(self, data: h5py.Dataset) -> None:
        stored = {
            key.removeprefix(ATTRIBUTE_PREFIX): data.file.attrs[key]
            for key in data.file.attrs
            if key.startswith(ATTRIBUTE_PREFIX)
        }
        shape = (*data.shape[1:], 1)[:3]
        self.stored_channels: int = shape[2]
        units = (
            str(stored["units"]) if "units" in stored else normalization.unstated_units(self.dtype, shape[2])
        )
        self.notes: dict[str, Any] = {}
        self.extras: tuple[str, ...] = ()
        self.span: normalization.Span = (0.0, 255.0)
        if not stored:
            if self.dtype != np.uint8:
                self.span = normalization.span_of(hickle_file.blocks(data), self.path)
            scale, offset = normalization.own_scaling(self.dtype, self.span)
            self.format = FrameFormat(shape[0], shape[1], shape[2], None, scale, offset, units=units)
            return
        if stored["version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} is of a newer format than this one. Upgrade precnet-keras.")
        fps, scale, offset = (float(stored[key]) for key in ("fps", "scale", "offset"))
        low, high = map(float, stored["span"])
        self.span = low, high
        self.notes = dict(json.loads(stored["notes"]))
        self.extras = tuple(json.loads(stored["extras"]))
        if not (0 < scale < math.inf and math.isfinite(offset) and all(map(str.isidentifier, self.extras))):
            raise InputError(f"{self.path} has a damaged scale, offset or list of extras. Prepare it again.")
        rate = fps if 0 < fps < math.inf else None
        fit, own_grid = str(stored["fit"]), bool(stored.get("own_grid"))
        names = tuple(map(str, self.notes.get("signals", ())))
        self.format = FrameFormat(
            shape[0], shape[1], shape[2], rate, scale, offset, fit, units, own_grid, names
        )

    @property
    def meant_for(self) -> FrameFormat:
        """The footage that a model should expect once it has learned from these frames."""
        return self.format

    def lap(self, seed: int, number: int) -> Self:
        """The frames for one pass of a training run, which for a stored set are always the same."""
        return self

    def in_channels(self, channels: int) -> Self:
        """A view of the same frames that reads as grey or as RGB. It opens and closes its own files."""
        check_channels(self.format.channels, channels, self.name)
        view = copy.copy(self)
        view.format = replace(self.format, channels=channels)
        return view

    def present_as(self, like: FrameFormat, report: Callable[[str], object]) -> Self:
        """A view that reads with the channels and units of a model trained on `like`.

        Size and rate stay. `report` gets a line if values are rescaled, or lie beyond the model's range.
        """
        view = self.in_channels(like.channels)
        view.format = normalization.for_model(self.dtype, self.span, view.format, like, self.name, report)
        return view

    def _check_bounds(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= len(self):
            raise IndexError(f"frames {start} to {stop} are outside {self.name}, which has {len(self)}")

    def _slice(self, key: str | None, start: int, stop: int) -> np.ndarray:
        self._check_bounds(start, stop)
        data, path = self._array(key), companion(self.path, key) if key else self.path
        if len(data) != len(self):
            raise InputError(f"{path} has {len(data)} entries, but there are {len(self)} frames.")
        with hickle_file.reading(path):
            return data[int(start) : int(stop)]

    def read_stored(self, start: int, stop: int) -> np.ndarray:
        """Frames `start` to `stop` in their stored dtype, units and channel count."""
        values = self._slice(None, start, stop)
        if values.dtype.kind == "b":
            values = as_pixels(values, self.name)
        return values[..., None] if values.ndim == 3 else values

    def read(self, start: int, stop: int) -> np.ndarray:
        """Frames `start` to `stop` as float32 (n, height, width, channels), with the range as 0 to 1."""
        return self.format.to_network(with_channels(self.read_stored(start, stop), self.format.channels))

    def read_extra(self, key: str, start: int, stop: int) -> np.ndarray:
        """The arrays stored under `key` for frames `start` to `stop`, as they were written."""
        if key not in self.extras:
            raise InputError(f"{self.name} was prepared without {key}.")
        return self._slice(key, start, stop)

    def read_signals(self, start: int, stop: int, names: Sequence[str] | None = None) -> np.ndarray:
        """The rows of these frames, in a model's columns or else all. They are NaN if it has none."""
        own = self.format.signals
        if not own:
            return np.full((stop - start, len(names or ())), np.nan, "float32")
        rows = signals.checked_rows(self.read_extra(signals.KEY, start, stop), stop - start, len(own))
        return rows[:, signals.columns_for(names or own, own, self.name)]

    def fingerprint(self, recording: Recording, channels: int | None = None) -> str:
        """A short hash of a recording's first, middle and last frames, whatever it is called.

        With `channels`, it is that of the same frames if they had been stored with so many.
        """
        digest = hashlib.blake2b(digest_size=8)
        for index in (recording.start, (recording.start + recording.stop - 1) // 2, recording.stop - 1):
            frame = with_channels(self.read_stored(index, index + 1), channels or self.stored_channels)
            digest.update(frame.astype("<f8").tobytes())
        return digest.hexdigest()

    def close(self) -> None:
        """Release the files. A later read opens them again."""
        arrays, self._arrays = self._arrays, {}
        for data in arrays.values():
            data.file.close()

    def __len__(self) -> int:
        return self._length

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_arrays": {}}
