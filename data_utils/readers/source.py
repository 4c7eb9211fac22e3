"""A recording that has been found but not yet decoded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from precnet_keras.data_utils.clip import Frame


@dataclass(frozen=True)
class Source:
    """One recording, which can be read any number of times.

    Attributes:
        name: What a set calls it.
        label: What messages call it: its path.
        count: How many evenly spaced frames it has.
        fps: Their rate, if known.
        read: `read(k)` yields frames 0, k, 2k and so on, skipping what work it can for the others.
    """

    name: str
    label: str
    count: int
    fps: float | None
    read: Callable[[int], Iterator[Frame]]
