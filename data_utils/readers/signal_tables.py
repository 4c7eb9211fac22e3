"""Read a table of signals as a spreadsheet saves it, or KITTI's oxts, and give each frame its row."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from precnet_keras.data_utils.io.archives import Member, read_each
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.signals import KEY, MOST_COLUMNS, checked_rows, numbered
from precnet_keras.data_utils.types import Frame

BESIDE = "beside"
OXTS = ("d_roll", "d_pitch", "d_yaw", "speed", "wx", "wy", "wz")
"""The turn since the frame before in radians, the forward speed, and the rates of turn."""

_OXTS_ANGLES, _OXTS_OTHERS, _OXTS_FIELDS = [3, 4, 5], [8, 17, 18, 19], 30
_TIME = re.compile(r"(t|time|times|timestamp|s|sec|secs|seconds)([ _]*[(\[]?(s|sec|secs|seconds)[)\]]?)?")
_OTHER_TIME = re.compile(r"(t|time|timestamp)[ _]*[(\[]?(ms|us|ns|min|\w+seconds)[)\]]?|date([ _]?time)?")
_COUNTERS = ("", "frame", "index", "row", "unnamed: 0")
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ("", "na", "n/a", "#n/a", "nan", "null", "none", "-"), np.nan
)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_EARLY = 1e-3  # seconds by which a row's time may be rounded past its frame's
_STALE = 2.5  # usual gaps between rows, after which a row no longer holds
_LONGEST = 10  # times the footage's length, beyond which a table's times cannot be seconds


class Table(NamedTuple):
    """Named columns, and the time of each row if it has one. `blank` marks the rows that have no cell."""

    label: str
    names: tuple[str, ...]
    rows: np.ndarray
    seconds: np.ndarray | None = None
    blank: np.ndarray | None = None


def with_signals(sources: Sequence[Source], signals: str | os.PathLike[str] | np.ndarray) -> list[Source]:
    """The recordings with a row for each frame, from one table for all or from one `beside` each file."""
    if not isinstance(signals, str | os.PathLike):
        rows = np.asanyarray(signals)
        rows = checked_rows(
            rows.reshape(-1, rows.shape[-1]) if rows.ndim > 1 else rows[..., None], None, None
        )
        return _attached(sources, Table("The array of signals", numbered(rows.shape[1]), rows))
    if os.fspath(signals) != BESIDE or os.path.isfile(BESIDE):
        return _attached(sources, read_table(Path(signals)))
    found: list[Source] = []
    for origin, recordings in groupby(sources, lambda x: x.files[0].parent if x.files else Path(x.label)):
        same = list(recordings)
        found += _attached(same, _beside(origin, [file for each in same for file in each.files]))
    if other := next((x for x in found if x.signals != found[0].signals), None):
        raise InputError(
            f"{found[0].label} has the signals {', '.join(found[0].signals)}, but {other.label} has "
            f"{', '.join(other.signals)}. They need the same columns, in the same order."
        )
    return found


def attach(source: Source, names: tuple[str, ...], rows: np.ndarray) -> Source:
    """A recording whose frames each carry their row."""

    def read(step: int) -> Iterator[Frame]:
        for frame, row in zip(source.read(step), rows[::step], strict=False):
            yield replace(frame, extras={**frame.extras, KEY: row})

    return replace(source, read=read, signals=names)


def _beside(origin: Path, files: Sequence[Path]) -> Table:
    origin = Path(os.path.abspath(origin))
    if files and (oxts := origin.parent.parent / "oxts/data").is_dir():
        return Table(str(oxts), OXTS, oxts_rows(Member(oxts / f"{each.stem}.txt") for each in files))
    wanted = [f"{name}.csv".casefold() for name in ([origin.name] if files else [origin.stem, origin.name])]
    tables = [each for each in origin.parent.iterdir() if each.name.casefold() in wanted]
    if len(tables) != 1:
        raise InputError(
            f"{origin} needs one table of signals beside it, {wanted[0]}, but has {len(tables)}."
        )
    return read_table(tables[0])


def oxts_rows(files: Iterable[Member]) -> np.ndarray:
    """The columns of `OXTS`, from KITTI's file for each frame."""
    members, rows = list(files), []
    for member, content in zip(members, read_each(members), strict=True):
        try:
            rows.append(np.array(content.split(), float).reshape(_OXTS_FIELDS))
        except ValueError as error:
            raise InputError(f"{member} does not hold the {_OXTS_FIELDS} numbers of an oxts file.") from error
    angles = np.unwrap(np.array(rows)[:, _OXTS_ANGLES], axis=0)
    return np.hstack(
        [np.diff(angles, axis=0, prepend=np.nan), np.array(rows)[:, _OXTS_OTHERS]], dtype="float32"
    )


def _attached(sources: Sequence[Source], table: Table) -> list[Source]:
    counts, (source, *others) = [each.count for each in sources], sources
    rows, blank = table.rows, table.blank
    if table.seconds is not None and source.fps and not others:
        rows = _at_frames(table, source)
    elif blank is not None and len(rows) != sum(counts):  # Blank lines are missing rows only if that adds up.
        rows = rows[~blank]
    if len(rows) != sum(counts):
        whose = f"the {len(sources)} recordings have" if others else f"{source.label} has"
        cure = "add a column `seconds`" if table.seconds is None else "give one recording, with --interval"
        raise InputError(
            f"{table.label} has {len(rows):,} rows, but {whose} {sum(counts):,} frames. Give a row for each "
            f"frame, or {cure}."
        )
    parts = np.split(rows, np.cumsum(counts)[:-1])
    return [attach(each, table.names, part) for each, part in zip(sources, parts, strict=True)]


def _at_frames(table: Table, source: Source) -> np.ndarray:
    """For each frame the latest row, unless that is stale. Nothing later is used."""
    assert table.seconds is not None and source.fps
    timed = np.flatnonzero(~np.isnan(table.seconds))
    timed = timed[np.argsort(table.seconds[timed], kind="stable")]
    seconds, frames = table.seconds[timed], np.arange(source.count) / source.fps
    latest = np.searchsorted(seconds, frames + _EARLY, "right") - 1
    gaps = np.diff(np.unique(seconds))
    holds = (latest >= 0) & (
        frames - seconds[latest] <= _STALE * (np.median(gaps) if len(gaps) else 0) + _EARLY
    )
    if holds.mean() < 0.5 or seconds[-1] > _LONGEST * (frames[-1] + 1):
        raise InputError(
            f"The times of {table.label} run from {seconds[0]:g} to {seconds[-1]:g}, but {source.label} "
            f"lasts {frames[-1]:g} s. They must be seconds from its first frame."
        )
    return np.where(holds[:, None], table.rows[timed][latest], np.float32(np.nan))


def read_table(path: Path) -> Table:
    """The columns that hold numbers. Lines above the header, and columns of text, are passed over."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a CSV file of signals, or `{BESIDE}`.")
    data = path.read_bytes()
    lines = data.decode(json.detect_encoding(data), "replace").replace("\N{MINUS SIGN}", "-").splitlines()
    try:
        delimiter = max(";\t,", key=lambda each: _parts(lines, each))
        cells = [
            [cell.strip() for cell in row]
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}.") from error
    first = next((at for at, row in enumerate(cells) if _is_data(row)), 0)
    above = [row for row in cells[:first] if any(row)]
    if not above:
        raise InputError(f"{path} needs a row of names, and below that rows of numbers.")
    header = max(above, key=lambda row: sum(map(bool, row)))
    header = above[-1] if sum(map(bool, header)) == 1 else header  # A title looks like a single name.
    first = max(at for at in range(first) if any(cells[at])) + 1
    body = dict(enumerate(cells[first:], first + 1))
    if line := next((line for line, row in body.items() if any(row[len(header) :])), None):
        raise InputError(f"Line {line} of {path} has more cells than its header has names.")
    points = any("." in cell for row in body.values() for cell in row if _NUMBER.fullmatch(cell.lower()))
    columns: dict[str, np.ndarray] = {}
    seconds = None
    for at, name in enumerate(header):
        texts = {line: row[at].lower() if at < len(row) else "" for line, row in body.items()}
        name = name.lstrip("# ")  # as NumPy writes a header
        key, timed = name.lower(), _TIME.fullmatch(name.lower())
        if _OTHER_TIME.fullmatch(key):
            raise InputError(f"{path} has times as {name!r}. Give them as `seconds` from the first frame.")
        if key in _COUNTERS or not (timed or any(map(_is_numeric, texts.values()))):
            continue
        if key in map(str.lower, columns) or (timed and seconds is not None):
            raise InputError(f"{path} has two columns for {name!r}.")
        values = np.array(
            [_number(text, points, f"Line {line} of {path}", name) for line, text in texts.items()]
        )
        if timed:
            seconds = values if np.isfinite(values).any() else None
        else:
            columns[name] = values
    if not 0 < len(columns) <= MOST_COLUMNS:
        raise InputError(f"{path} has {len(columns)} columns of signals, but 1 to {MOST_COLUMNS} are needed.")
    blank = np.array([not any(row) for row in body.values()])
    return Table(str(path), tuple(columns), np.stack([*columns.values()], 1, dtype="float32"), seconds, blank)


def _parts(lines: Sequence[str], delimiter: str) -> bool:
    """Whether a delimiter parts the header and the rows alike. A decimal comma parts only the rows."""
    rows = [row for row in csv.reader(lines[:50], delimiter=delimiter) if len(row) > 1]
    return any(map(_is_data, rows)) and not all(map(_is_data, rows))


def _is_numeric(text: str) -> bool:
    """Whether a cell is meant as a number, though perhaps with a unit or a separator that spoils it."""
    return text in ("true", "false") or bool(
        re.fullmatch(r"[-+(]?[.,]?\d[\d.,' ]*(e[-+]?\d+)?\s?\D{0,5}", text)
    )


def _is_data(row: Sequence[str]) -> bool:
    return any(
        _NUMBER.fullmatch(cell.strip().lower()) or cell.strip().lower() in ("true", "false") for cell in row
    )


def _number(text: str, points: bool, where: str, name: str) -> float:
    """`points` says that the table marks decimals by points, so that a comma in a number is not one."""
    if text in _WORDS:
        return _WORDS[text]
    if (
        not _NUMBER.fullmatch(text)
        or (points and "," in text)
        or abs(value := float(text.replace(",", "."))) > 1e30
    ):
        raise InputError(
            f"{where} has {text[:30]!r} for {name}, which is not a plain number. Leave a gap empty."
        )
    return value
