"""Counts and lists, as messages word them."""

import re
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """Such as `1 frame` or `1,200 frames`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def some_of(names: Sequence[object], most: int = 4) -> str:
    """The first few names, and how many others there are."""
    shown = ", ".join(map(str, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def without_passwords(message: str) -> str:
    """A message in which addresses have lost their user, password and query."""
    message = re.sub(r"(\b[A-Za-z]\w+:/+)\S*@", r"\1", message)
    return re.sub(r"(\b[A-Za-z]\w+:/+[^\s?]*)\?\S*", r"\1", message)


def lengths(recordings: Sequence[tuple[str, int]]) -> str:
    """The first few recordings, each with its number of frames."""
    return some_of([f"{name} ({counted(count, 'frame')})" for name, count in recordings])
