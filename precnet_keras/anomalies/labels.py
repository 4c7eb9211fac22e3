"""Frames that a user has marked as unusual, and how well scores pick them out."""

import csv
import json
import os
import re
import unicodedata
from array import array
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.progress import note
from precnet_keras.data_utils.wording import some_of
from precnet_keras.visualization.panels import inert

_COLUMNS = ("recording", "first", "last")

Labels = dict[str, list[tuple[int, int]]]
"""For each recording, the first and the last frame of each of its unusual stretches."""


class Accuracy(NamedTuple):
    """The area under the ROC curve and the average precision, over frames."""

    auc: float
    average_precision: float


def accuracy(scores: ArrayLike, unusual: ArrayLike) -> Accuracy:
    """How well the scores rank the unusual frames above the others. There must be frames of both kinds."""
    _, rank, frames = np.unique(-np.asarray(scores), return_inverse=True, return_counts=True)
    hits = np.bincount(rank, np.asarray(unusual, float))
    misses, found = frames - hits, np.cumsum(hits)
    auc = (misses * (found - hits / 2)).sum() / (hits.sum() * misses.sum())
    return Accuracy(float(auc), float((hits * found / np.cumsum(frames)).sum() / hits.sum()))


class Grader:
    """Collects each frame's score and its squared difference from the frame before, as a baseline."""

    def __init__(self, labels: Labels) -> None:
        self._labels, self._unusual = labels, array("b")
        self._scores = {"score": array("d"), "frame_difference": array("d")}
        self._before = np.zeros(0)
        self._last: dict[str, int] = {}

    def add(self, recording: str, number: int, frame: np.ndarray, score: float, counts: bool) -> None:
        """Take in the frame of this number in its recording. One of the warm-up does not count."""
        if counts:
            self._unusual.append(any(first <= number <= last for first, last in self._labels[recording]))
            self._scores["score"].append(score)
            self._scores["frame_difference"].append(np.square(frame - self._before).mean())
        self._before, self._last[recording] = frame, number

    def accuracy(self) -> dict[str, Accuracy]:
        """Of both, over the frames of all recordings together. It is empty unless there are both kinds."""
        for name, end in self._last.items():
            if beyond := [first for first, _ in self._labels[name] if first > end]:
                note(f"A label of {name} starts at frame {beyond[0]}, after the last one scored, {end}.")
        if len(set(self._unusual)) < 2:
            note(
                f"The labels mark {'every' if any(self._unusual) else 'no'} scored frame, so there is no AUC."
            )
            return {}
        return {name: accuracy(scores, self._unusual) for name, scores in self._scores.items()}


def read_labels(path: str | os.PathLike[str], recordings: Sequence[str]) -> Labels:
    """The labels of these recordings, from a table with the columns `recording`, `first` and `last`."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        cause = "it is a folder, and not a CSV file" if os.path.isdir(path) else error.strerror
        raise InputError(f"The labels cannot be read from {path}: {cause}.") from error
    lines = data.decode(json.detect_encoding(data), "replace").splitlines()
    for delimiter in ",;\t":
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        for start, row in enumerate(rows, 1):
            header = [cell.strip().lower() for cell in row]
            if set(_COLUMNS) <= set(header):
                return _labels(rows[start:], header, start + 1, path, recordings)
    raise InputError(f"{path} is not a CSV file with the columns {', '.join(_COLUMNS)}.")


def _labels(
    rows: list[list[str]], header: list[str], start: int, path: object, recordings: Sequence[str]
) -> Labels:
    labels: Labels = {name: [] for name in recordings}
    for line, row in enumerate(rows, start):
        cells, where = dict(zip(header, row, strict=False)), f"{path}, line {line}"
        name, ends = cells.get("recording", ""), [cells.get(column, "").strip() for column in _COLUMNS[1:]]
        if not name.strip() and not any(ends):
            continue
        stretches = labels[_recording(name, recordings, where)]
        if any(ends):  # A name alone says that nothing happens in that recording.
            first, last = (_frame_number(each, where) for each in ends)
            if last < first:
                raise InputError(f"{where}: the last frame, {last}, comes before the first, {first}.")
            stretches.append((first, last))
    return labels


def _frame_number(text: str, where: str) -> int:
    if plain := re.fullmatch(r"(\d+)([.,]00?)?", text):
        return int(plain[1])
    if re.fullmatch(r"[1-9]\d{0,2}([,.'\s]\d{3})+", text) and not re.fullmatch(r"\d+[,.]000", text):
        return int(re.sub(r"\D", "", text))
    raise InputError(f"{where}: expected a frame number in plain digits, such as 1200, but got {text!r}.")


def _recording(name: str, recordings: Sequence[str], where: str) -> str:
    """The recording that a name means: as our tables write it, or else as it is, or else nearly so."""
    found = [each for each in recordings if inert(each) == name]
    name = name.strip()
    found = found or [each for each in recordings if _composed(each) == _composed(name)]
    found = found or [each for each in recordings if _loosely(name) in map(_loosely, _spellings(each))]
    if len(set(found)) == 1 and name:
        return found[0]
    problem = "could be any of" if name and found else "is none of"
    listed = some_of(list(map(inert, found or recordings)), 10)
    raise InputError(f"{where}: {name!r} {problem} the recordings {listed}.")


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter, and a keyboard types them as one."""
    return unicodedata.normalize("NFC", name)


def _spellings(name: str) -> list[str]:
    """A spreadsheet may drop the mark before a formula, and people leave out the suffix."""
    whole = name, inert(name), inert(name).removeprefix("'")
    return [*whole, *(each.removesuffix(PurePosixPath(each).suffix) for each in whole)]


def _loosely(name: str) -> str:
    """A spreadsheet makes 4 of 04, and people type a plain space for a no-break one."""
    return unicodedata.normalize("NFKC", name).replace("\\", "/").casefold().strip().lstrip("0")
