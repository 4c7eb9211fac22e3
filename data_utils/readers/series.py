"""Sort the pictures of one folder into recordings, in time order, by their names alone."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from typing import NamedTuple, TypeVar

from precnet_keras.data_utils.io.archives import in_natural_order
from precnet_keras.data_utils.io.errors import InputError

T = TypeVar("T")

_NUMBER = re.compile(
    r"""(
        (?<![\d.,]) \d+ (?:\.\d+)? e[+-]\d{1,3} (?!\d)                  # 1e-05
      | (?<![\d.,]) \d+\.\d+ e\d{1,3} (?!\d)                            # 2.5e3
      | (?<![a-z\d]) \d+ e\d{1,3} (?![a-z\d])                           # 1e3, but not s01e03
      | (?<!\d) (?<!\d[.,]) \d+ [.,] \d+ (?![.,]?\d)                    # 0.25, but not 12.30.05
      | (?<![a-z\d.]) (?: \.\d+ | \d+p\d+ ) (?![.]?\d)                 # .25 and 0p25
      | \d+
    )""",
    re.VERBOSE,
)
_DATE = re.compile(
    r"""(?<!\d) (?P<year>(?:19|20)\d\d) [-_./y]? (?P<month>\d\d) (?: [-_./m]? (?P<day>\d\d)
        (?: (?:\ at\ |d_|[-_./t\ ])? (?P<hour>\d\d) (?: [-_.:h]? (?P<minute>\d\d)
        (?: [-_.:m]? (?P<second>\d\d) (?: [-_.,]? (?P<fraction>\d+) )? )? )? )? )? (?!\d)""",
    re.VERBOSE,
)
_TIME_OF_DAY = re.compile(
    r"""(?<!\d) (?P<hour>\d\d) [-_.:h] (?P<minute>\d\d) [-_.:m] (?P<second>\d\d)
        (?: [-_.,] (?P<fraction>\d{3,}) )? (?![-_.:]?\d)""",
    re.VERBOSE,
)
_DAY_OF_YEAR = re.compile(r"^[a-z]{3}(\d{9})[a-z]")  # MeteoSwiss's yydddHHMM.
_ELAPSED = re.compile(
    r"(?<![\d.]) (?=\d+d[-_]?\d+h | \d+h[-_]?\d+m(?!\d)) (?:(\d+)d[-_]?)? (\d+)h"
    r"(?:[-_]?(\d+)m(?:in)?)? (?:[-_]?(\d+)s)? (?![a-z\d])",
    re.VERBOSE,
)
_UNIX_TIME = re.compile(r"(?<!\d)(1\d{9})[-_](\d{3}|\d{6}|\d{9})(?!\d)")
_TIME_WORD = re.compile(r"(?<![a-z])(t|time|f|frame|step)[-_= ]*$")
_SERIES_WORD = re.compile(r"(?<![a-z])(c|ch|channel|cam|camera|view|z|s|pos|position|w)[-_= ]*$")
_COPY_WORD = re.compile(r"(?<![a-z])(copy|copie|copia|kopie)(?![a-z])")
_MOST_CAMERAS = 4
"""A last number with no more values than this, after one with more, tells cameras apart."""
_GAP, _WIDE_GAP = Decimal("1.75"), 10
"""In usual steps: what is a gap in even numbering, and what is one in any numbering."""


class Sorted(NamedTuple):
    """A folder's pictures.

    Attributes:
        series: Each camera's or clip's files in time order, as runs that have no gap.
        copies: Files named as a copy of a frame.
        strays: Files that belong to no series.
    """

    series: list[list[list[Path]]]
    copies: list[Path]
    strays: list[Path]


class _Name(NamedTuple):
    """A file's name as numbers, and the words before, between and after them."""

    path: Path
    words: tuple[str, ...]
    numbers: tuple[Decimal, ...]


_Timed = list[tuple[Decimal, Path]]


def sort_pictures(paths: Iterable[Path]) -> Sorted:
    """Find the series among these files. If most belong to none, they are one, in natural order."""
    paths = in_natural_order(paths)
    stems = _with_clocks_as_seconds({path: _plain(path.stem) for path in paths})
    names = _parse(stems)
    copies = _copies(names)
    kept = [name for name in names if name.path not in copies]
    found = [
        series for group in _grouped(kept, lambda name: name.words[0]) for series in _series(group, stems)
    ]
    series = [each for each in found if len(each) > 1]
    if 2 * sum(map(len, series)) < len(kept):
        return Sorted([[[name.path for name in kept]]], in_natural_order(copies), [])
    strays = [each[0][1] for each in found if len(each) == 1]
    return Sorted([_runs(each) for each in series], in_natural_order(copies), strays)


def date_in(name: str) -> float | None:
    """The date and time in a name, as seconds since 1970, if it holds at least a valid day."""
    with suppress(ValueError):
        if match := _DAY_OF_YEAR.search(_plain(name)):
            return datetime.strptime(f"{match[1]}Z", "%y%j%H%M%z").timestamp()
        if (match := _DATE.search(_plain(name))) and match["day"]:
            fields = [int(value) for value in match.groups()[:-1] if value]
            return datetime(*fields, tzinfo=UTC).timestamp()  # type: ignore[arg-type, misc]
    return None


def elapsed_in(name: str) -> float | None:
    """The seconds in a name such as `01d02h20m`, as time-lapse microscopes write it."""
    if not (match := _ELAPSED.search(_plain(name))) or date_in(name) is not None:
        return None
    return sum(
        int(count or 0) * unit for count, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True)
    )


def _plain(stem: str) -> str:
    return unicodedata.normalize("NFKC", stem).casefold().replace("\N{MINUS SIGN}", "-")


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _with_clocks_as_seconds(stems: dict[Path, str]) -> dict[Path, str]:
    """Rewrite a date or a time of day as one number, where every name of the same form holds a valid one."""

    def seconds(match: re.Match[str]) -> str:
        given = {key: int(value) for key, value in match.groupdict().items() if value and key != "fraction"}
        fields = {"year": 2000, "month": 1, "day": 1} | given
        moment = datetime(**fields, tzinfo=UTC) - datetime(1900, 1, 1, tzinfo=UTC)
        return f"@{int(moment.total_seconds())}.{match['fraction'] or 0}@"

    result = {path: _UNIX_TIME.sub(r"\1.\2", stem) for path, stem in stems.items()}
    for path, stem in stems.items():
        if (elapsed := elapsed_in(stem)) is not None:
            result[path] = _ELAPSED.sub(f"t{elapsed}@", stem, count=1)
    for paths in _grouped(stems, lambda path: re.sub(r"\d+", "0", stems[path])):
        for pattern in (_DATE, _TIME_OF_DAY):
            try:
                changed = {path: pattern.sub(seconds, result[path], count=1) for path in paths}
            except ValueError:
                continue
            # A short counter after the seconds can pass for a fraction: .1 and .10 would then be one moment.
            distinct = len({re.sub(r"0+@", "@", stem) for stem in changed.values()})
            if distinct == len({result[path] for path in paths}) and all(
                changed[path] != result[path] for path in paths
            ):
                result |= changed
    return result


def _parse(stems: dict[Path, str], pattern: re.Pattern[str] = _NUMBER) -> list[_Name]:
    """A hyphen is a minus sign in `t_-1`, and in `t-1` beside `t0`. In `frame-1` it only separates."""
    parts = {path: pattern.split(stem) for path, stem in stems.items()}
    seen = defaultdict(list)  # The numbers at each place in each form of name.
    for each in parts.values():
        words = each[::2]
        for at, text in enumerate(each[1::2]):
            seen[at, *words[:at], words[at].removesuffix("+"), words[-1]].append(text)

    def is_negative(words: Sequence[str], at: int) -> bool:
        if not words[at].endswith("-"):
            return False
        before = words[at][:-1]
        if not before:
            return at == 0
        if not before[-1].isalnum() and before[-1] != "@":
            return True
        plain, hyphened = (seen.get((at, *words[:at], word, words[-1]), []) for word in (before, words[at]))
        if len(plain) < 2 and not any(_value(text) == 0 for text in plain):
            return False
        return all(text.strip("0") for text in hyphened)  # Nobody writes -0.

    signs: dict[tuple[str, ...], list[bool]] = {}
    names = []
    for path, each in parts.items():
        form = tuple(each[::2])
        if form not in signs:
            signs[form] = [is_negative(form, at) for at in range(len(form) - 1)]
        words = [
            word[:-1] if minus else word.removesuffix("+")
            for word, minus in zip(form, signs[form], strict=False)
        ]
        numbers = [
            -_value(text) if minus else _value(text)
            for text, minus in zip(each[1::2], signs[form], strict=True)
        ]
        names.append(_Name(path, (*words, form[-1]), tuple(numbers)))
    return names


def _value(text: str) -> Decimal:
    return Decimal(text.replace(",", ".").replace("p", "."))


def _copies(names: Sequence[_Name]) -> set[Path]:
    """Files named as a frame with something added, if they say "copy" or are few beside those frames."""
    groups = _grouped(names, lambda name: name.words)
    group_of = {_plain(name.path.stem): group for group in groups for name in group}

    def is_copy(name: _Name, group: list[_Name]) -> bool:
        stem = _plain(name.path.stem)
        originals = [stem[: match.start()] for match in re.finditer(r"[-_ (.]", stem)]
        originals += [stem[match.end() :] for match in re.finditer(r" ", stem)]
        others = [group_of[each] for each in originals if group_of.get(each, group) is not group]
        return any(_COPY_WORD.search(stem) or 2 * len(group) <= len(other) for other in others)

    return {name.path for group in groups if all(is_copy(name, group) for name in group) for name in group}


def _series(names: list[_Name], stems: dict[Path, str]) -> list[_Timed]:
    """The series among names that begin with the same word."""
    return _labelled_frames(names) or [
        series for group in _grouped(names, lambda name: name.words) for series in _of_one_form(group, stems)
    ]


def _labelled_frames(names: list[_Name]) -> list[_Timed]:
    """One series, if each name is a frame's own number and then a label or a hash; otherwise none."""
    forms = _grouped(names, lambda name: name.words)
    shared = range(min(len(name.numbers) for name in names))
    at = next((at for at in shared if len({name.numbers[at] for name in names}) > 1), None)
    if at is None or max(map(len, forms)) > 0.8 * len(names):
        return []
    if len({name.words[: at + 1] for name in names}) > 1 or not _unique(names, [at]):
        return []
    names = sorted(names, key=lambda name: name.numbers[at])
    changes = sum(one.words != other.words for one, other in pairwise(names))
    cameras_in_turn = 2 * len(forms) <= len(names) < 3 * changes
    return [] if cameras_in_turn else [[(name.numbers[at], name.path) for name in names]]


def _unique(names: Sequence[_Name], places: Sequence[int]) -> bool:
    return len({tuple(name.numbers[at] for at in places) for name in names}) == len(names)


def _of_one_form(names: list[_Name], stems: dict[Path, str], decimals: bool = True) -> list[_Timed]:
    """The series among names that differ only in their numbers. One number is time; others name a series."""
    if len(names) == 1:
        return [[(Decimal(0), names[0].path)]]
    counts = [len(set(values)) for values in zip(*(name.numbers for name in names), strict=True)]
    varying = [at for at, count in enumerate(counts) if count > 1]
    needed = next((varying[:n] for n in range(1, len(varying) + 1) if _unique(names, varying[:n])), None)
    if needed is None:
        return _untied(names, stems, decimals)
    words = names[0].words
    likely = [at for at in needed if not _SERIES_WORD.search(words[at])] or needed
    likely = [at for at in likely if _TIME_WORD.search(words[at])] or likely
    time = likely[-1] if counts[likely[-1]] > _MOST_CAMERAS else max(reversed(likely), key=counts.__getitem__)
    groups = _grouped(names, lambda name: tuple(name.numbers[at] for at in needed if at != time))
    return [sorted((name.numbers[time], name.path) for name in group) for group in groups]


def _untied(names: list[_Name], stems: dict[Path, str], decimals: bool) -> list[_Timed]:
    """The series among names that share numbers: `1.png` and `1.jpg`, or `1.1` and `1.10`."""
    groups = _grouped(names, lambda name: name.path.suffix.lower())
    if len(groups) == 1 and decimals:
        whole = _parse({name.path: stems[name.path] for name in names}, re.compile(r"(\d+)"))
        groups, decimals = _grouped(whole, lambda name: name.words), False
    elif len(groups) == 1:
        one, other, *_ = max(_grouped(names, lambda name: name.numbers), key=len)
        raise InputError(
            f"{one.path} and {other.path.name} are named as the same frame. Rename or remove one."
        )
    return [series for group in groups for series in _of_one_form(group, stems, decimals)]


def _runs(series: _Timed) -> list[list[Path]]:
    """Cut a series at its gaps. Whole numbers may be a clock's digits, where 1200 follows 1159."""
    times = [time for time, _ in series]
    readings = [times]
    counts_frames = times[-1] < 10_000 and times[1] - times[0] == 1
    if not counts_frames and all(time == int(time) and time >= 0 for time in times):
        for bases in ((60,), (60, 24), (60, 60), (60, 60, 24)):
            clock = [_on_a_clock(int(time), bases) for time in times]
            if None not in clock:
                readings.append([Decimal(each or 0) for each in clock])
    starts = [0, *min(map(_gaps, readings), key=len), len(series)]
    return [[path for _, path in series[start:stop]] for start, stop in pairwise(starts)]


def _on_a_clock(number: int, bases: Sequence[int]) -> int | None:
    """The value of a number whose last pairs of digits count in these bases, if they can."""
    if not bases:
        return number
    rest, pair = divmod(number, 100)
    higher = _on_a_clock(rest, bases[1:])
    return None if higher is None or pair >= bases[0] else higher * bases[0] + pair


def _gaps(times: Sequence[Decimal]) -> list[int]:
    """The place of each frame that follows a gap."""
    steps = [later - earlier for earlier, later in pairwise(times)]
    usual = median_low(steps)
    even = 4 * sum(step > _GAP * usual for step in steps) <= len(steps)
    return [at + 1 for at, step in enumerate(steps) if step > (_GAP if even else _WIDE_GAP) * usual]
