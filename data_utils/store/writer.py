"""The one writer of sets."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from precnet_keras.data_utils import normalization
from precnet_keras.data_utils.io.atomic import refuse_existing, staging
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.store.frame_set import ATTRIBUTE_PREFIX, FORMAT_VERSION, companion
from precnet_keras.data_utils.store.hickle_file import MAX_NAME_BYTES, GrowingArray
from precnet_keras.data_utils.transforms import check_shape
from precnet_keras.data_utils.types import Clip, Frame
from precnet_keras.data_utils.wording import some_of


def new_set_path(folder: str | os.PathLike[str], name: str) -> Path:
    """Where a set of this name would go, or a refusal if it cannot."""
    if not name or any(separator in name for separator in "/\\\0"):
        raise InputError(f"A set's name must be a plain word such as train, but got {name!r}.")
    if os.path.isfile(folder):
        raise InputError(f"{folder} is a file, but a set is written into a folder.")
    path = Path(folder, f"X_{name}.hkl")
    refuse_existing(path)
    refuse_existing(companion(path, "sources"))
    return path


class _Files:
    """The files of a set being written. They appear when `stack` closes, the frames last."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path = path
        self.arrays: dict[str, GrowingArray] = {}
        self._draft_of = stack.enter_context(staging())
        self._handles = stack.enter_context(ExitStack())

    def create(self, key: str, shape: tuple[int, ...], dtype: np.dtype) -> GrowingArray:
        if key != "sources":  # It comes last, when a refusal would lose the work.
            refuse_existing(companion(self.path, key))
        draft = self._draft_of(companion(self.path, key))
        self.arrays[key] = self._handles.enter_context(GrowingArray(draft, shape, dtype, compress=key != "X"))
        return self.arrays[key]

    def append(self, frame: Frame, where: str) -> None:
        if frame.pixels.ndim != 3 or frame.pixels.dtype.kind not in "uif":
            raise InputError(f"{where} is not a (height, width, channels) array of numbers.")
        if not all(key.isidentifier() and key.lower() not in ("x", "sources") for key in frame.extras):
            raise InputError(
                f"Extras need plain names other than X and sources, but got {list(frame.extras)}."
            )
        values = {"X": frame.pixels} | {key: np.asarray(value) for key, value in frame.extras.items()}
        if not self.arrays:
            for key, value in values.items():
                check_shape(value.shape, where)
                self.create(key, value.shape, value.dtype)
        if values.keys() != self.arrays.keys():
            raise InputError(f"{where} has the extras {list(frame.extras)}, unlike the frames before it.")
        for key, value in values.items():
            array = self.arrays[key]
            if (value.shape, value.dtype) != (array.shape, array.dtype):
                raise InputError(
                    f"{where} holds {value.dtype} of shape {value.shape}, but the frames before it hold "
                    f"{array.dtype} of shape {array.shape}. Prepare them as separate sets."
                )
            array.append(value)


def _unused(name: str, used: Counter[str]) -> str:
    """`name`, numbered if it has been used, so that two recordings never read as one."""
    name = unique = name.replace("\0", "").encode(errors="backslashreplace").decode() or "recording"
    while unique in used:
        used[name] += 1
        unique = f"{name} ({used[name]})"
    if (length := len(unique.encode())) > MAX_NAME_BYTES:
        raise InputError(
            f"A recording's name can have {MAX_NAME_BYTES:,} bytes at most, but {unique[:40]!r}... has "
            f"{length:,}. Give it a shorter one."
        )
    used[unique] = 1
    return unique


def write_set(
    folder: str | os.PathLike[str],
    name: str,
    clips: Iterable[Clip],
    *,
    scale: float | None = None,
    offset: float | None = None,
    notes: Mapping[str, Any] | None = None,
    fit: str = "crop",
    units: str | None = None,
    own_grid: bool = False,
) -> Path:
    """Stream clips into `X_<name>.hkl`, `sources_<name>.hkl` and one `<key>_<name>.hkl` for each extra.

    The files appear together once all is written, and never replace others.

    Args:
        clips: Recordings whose frames all have one shape, one dtype and the same extras. NaN is a
            missing value.
        scale, offset: The network will see `(value - offset) / scale`. By default they suit the values.
        notes: Anything that JSON can hold. It is read after the last clip, so the clips may fill it in.
        fit: How the frames were resized, for the record.
        units: Those of measurements, such as "dBZ".
        own_grid: Whether they are measurements that were never resized. A model that is trained on them then
            leaves new measurements at their own size too.

    Returns:
        The path of the frames.
    """
    path = new_set_path(folder, name)
    if not (scale is None or 0 < scale < math.inf) or not math.isfinite(offset or 0):
        raise InputError(f"scale must be above zero and offset finite, but got {scale} and {offset}.")
    recordings: list[tuple[bytes, int]] = []
    used: Counter[str] = Counter()
    rates: Counter[tuple[float | None, float | None]] = Counter()
    low, high, missing = math.inf, -math.inf, 0.0
    signals: tuple[str, ...] | None = None
    with ExitStack() as stack:
        files = _Files(path, stack)
        for clip in clips:
            if signals not in (None, clip.signals):
                raise InputError(f"{clip.name} has other signals than the recordings before it.")
            count, signals = 0, clip.signals
            for frame in clip.frames:
                if not count:
                    unique = _unused(clip.name, used)
                where = f"Frame {frame.index} of {clip.name}"
                files.append(frame, where)
                least, most = normalization.extent(frame.pixels, where)
                if scale is not None and normalization.overshoot((least, most), scale, offset or 0.0):
                    raise InputError(
                        f"{where} has values from {least:g} to {most:g}, outside the range "
                        f"{offset or 0:g} to {(offset or 0) + scale:g}. Give a wider range."
                    )
                low, high, count = min(low, least), max(high, most), count + 1
                if frame.pixels.dtype.kind == "f":
                    missing += float(np.isnan(frame.pixels).mean())
            if count:
                recordings.append((unique.encode(), count))
                rates[clip.fps, clip.source_fps or clip.fps] += count
        if not recordings:
            raise InputError(f"There are no frames to write to {path}.")

        normalization.require_measured((low, high), some_of([name.decode() for name, _ in recordings]))
        frames = files.arrays["X"]
        if scale is None and offset is None:
            scale, offset = normalization.own_scaling(frames.dtype, (low, high))
        elif scale is None and offset is not None:
            if low < offset:
                raise InputError(f"The offset {offset:g} is above the lowest value, {low:g}.")
            scale = (high - offset) or 1.0
        (fps, source_fps), _ = rates.most_common(1)[0]
        found = {"source_fps": float(source_fps or 0), "missing": missing / rates.total(), "signals": signals}
        attributes = {
            "version": FORMAT_VERSION,
            "fps": float(fps or 0),
            "scale": scale,
            "offset": offset or 0.0,
            "span": (low, high),
            "fit": fit,
            "extras": json.dumps([key for key in files.arrays if key != "X"]),
            "notes": json.dumps({key: value for key, value in found.items() if value} | dict(notes or {})),
        }
        if units is not None:
            attributes |= {"units": units, "own_grid": own_grid}
        frames.file.attrs.update({ATTRIBUTE_PREFIX + key: value for key, value in attributes.items()})
        sources = files.create("sources", (), np.dtype(f"S{max(len(name) for name, _ in recordings)}"))
        for recording, count in recordings:
            for _ in range(count):
                sources.append(recording)
    return path
