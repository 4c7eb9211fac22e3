"""Store a data set's splits: decode on every core, and resume after an interruption.

Each recording is decoded to a file of its own in a hidden folder, which a later run picks up. Those files are
then moved into the sets one by one, so the job needs little more disk than its result.
"""

import hashlib
import io
import math
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from precnet_keras.data_utils.io.archives import Member
from precnet_keras.data_utils.io.atomic import folder_while_needed, staged
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.prefetch import usable_cores
from precnet_keras.data_utils.io.progress import note
from precnet_keras.data_utils.preprocessing import DEFAULT_SIZE, Preprocessor, Target
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.store.writer import new_set_path, write_set
from precnet_keras.data_utils.types import Clip, Frame

FPS = 10.0
"""The rate of the papers' sets of driving."""


@dataclass(frozen=True)
class Item:
    """One recording of a data set.

    Attributes:
        files: What it is read from. If these change, work that was saved for it is not used.
        open: Gives its frames at the data set's own rate.
    """

    name: str
    files: Sequence[Member]
    open: Callable[[], Source]


@dataclass(frozen=True)
class FoundSplit:
    """The recordings found for one set.

    Attributes:
        complete: Whether they are all that the paper used.
        coverage: How much was found, in words.
        source_fps: The data set's own rate.
        shape: The size and the fit of the paper's frames.
        notes: More to record in the set.
        channels: 3 for colour, or 1 for grey.
        fps: The rate that is kept.
    """

    dataset: str
    name: str
    items: Sequence[Item]
    complete: bool
    coverage: str
    source_fps: float
    shape: tuple[tuple[int, int], str] = (DEFAULT_SIZE, "crop")
    notes: Mapping[str, Any] = field(default_factory=dict)
    channels: int = 3
    fps: float = FPS


def _digest(*facts: object) -> str:
    return hashlib.blake2b(repr(facts).encode(), digest_size=16).hexdigest()


def _key(item: Item, *settings: object) -> str:
    stats = [path.stat() for path in dict.fromkeys(file.path for file in item.files)]
    return _digest(item.name, len(item.files), [(stat.st_size, stat.st_mtime_ns) for stat in stats], settings)


def _decode(item: Item, part: Path, target: Target, stop: threading.Event) -> None:
    source = item.open()
    [clip] = Preprocessor(target, report=lambda line: None).clips([source])
    with staged(part, replace=True) as draft, draft.open("wb") as file:
        for frame in clip.frames:
            if stop.is_set():
                raise InterruptedError
            if frame.pixels.dtype != np.uint8:
                raise InputError(f"{source.label} is not 8-bit, as this data set is.")
            extras = io.BytesIO()
            if frame.extras:
                np.savez_compressed(extras, **dict[str, Any](frame.extras))
            file.write(frame.pixels.tobytes() + extras.tell().to_bytes(4) + extras.getvalue())


def _decode_all(todo: dict[Path, Item], done: int, target: Target) -> None:
    # Threads suffice: FFmpeg and Pillow let go of the interpreter while they decode and resize.
    stop, pool = threading.Event(), ThreadPoolExecutor(usable_cores())
    try:
        jobs = [pool.submit(_decode, item, part, target, stop) for part, item in todo.items()]
        with tqdm(desc="Decoding", total=done + len(jobs), initial=done, unit=" videos", disable=None) as bar:
            for job in as_completed(jobs):
                job.result()
                bar.update()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _consume(part: Path, shape: tuple[int, int, int]) -> Iterator[Frame]:
    with part.open("rb") as file:
        for index, data in enumerate(iter(lambda: file.read(math.prod(shape)), b"")):
            packed = file.read(int.from_bytes(file.read(4)))
            extras = dict(np.load(io.BytesIO(packed))) if packed else {}
            yield Frame(np.frombuffer(data, np.uint8).reshape(shape), index, extras=extras)
    part.unlink()


def _write(split: FoundSplit, parts: Sequence[Path], folder: Path, target: Target) -> None:
    notes = {
        "dataset": split.dataset,
        "split": split.name,
        "complete": split.complete and (target.size, target.fit) == split.shape,
        "coverage": split.coverage,
        **split.notes,
    }
    if split.complete and not notes["complete"]:
        notes["coverage"] = f"{split.coverage}, resized differently"
    pairs = list(zip(split.items, parts, strict=True))
    with tqdm(pairs, desc=f"Writing {split.name}", unit=" videos", disable=None) as bar:
        clips = (
            Clip(item.name, _consume(part, (*target.size, split.channels)), split.fps, split.source_fps)
            for item, part in bar
        )
        write_set(folder, split.name, clips, notes=notes, fit=target.fit)


def build(
    splits: Sequence[FoundSplit], folder: Path, size: tuple[int, int] | None, fit: str | None
) -> list[Path]:
    """Write one set for each split into `folder`, by default in the paper's shape. Return their paths."""
    first = splits[0]
    target = Target(size or first.shape[0], first.fps, first.channels, fit or first.shape[1])
    work = folder / f".resume-{first.dataset}"
    pending: list[tuple[FoundSplit, list[Path], Path]] = []
    for split in splits:
        parts = [
            work / f"{split.name}-{at}-{_key(item, target, split.notes)}"
            for at, item in enumerate(split.items)
        ]
        started = work / f"{split.name}-writing-{_digest([part.name for part in parts])}"
        if not (started.exists() and (folder / f"X_{split.name}.hkl").exists()):
            new_set_path(folder, split.name)
            pending.append((split, parts, started))
    items = {part: item for split, parts, _ in pending for part, item in zip(parts, split.items, strict=True)}
    todo = {part: item for part, item in items.items() if not part.exists()}
    total = sum(len(split.items) for split in splits)
    if len(todo) < total:
        note(f"Resuming: {total - len(todo):,} of {total:,} recordings are done.")

    with folder_while_needed(work):
        _decode_all(todo, total - len(todo), target)
        for split, parts, started in pending:
            started.touch()
            _write(split, parts, folder, target)
    shutil.rmtree(work)
    return [folder / f"X_{split.name}.hkl" for split in splits]
