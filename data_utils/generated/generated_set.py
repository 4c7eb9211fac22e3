"""A function that makes clips, read like a stored set."""

import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.signals import KEY, numbered
from precnet_keras.data_utils.store.array_set import ArraySet
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import FrameFormat, Recording

Generate = Callable[[np.random.Generator, int], Any]
"""From a random generator and a length to a clip of (length, height, width, channels), as uint8 or as floats
in [0, 1]; or to a dict of such `clips` and the extras that a set would store with them."""


class Generator(NamedTuple):
    """Makes fresh clips for ever.

    Attributes:
        name: What messages call it.
        held_out: Makes the validation clips, if they need more than other seeds.
        format: The footage that the clips stand for, which a model then expects. By default, their own.
    """

    name: str
    generate: Generate
    held_out: Generate | None = None
    format: FrameFormat | None = None


class GeneratedSet(FrameSet):
    """`count` clips of `length` frames, each a recording. The seed and its number alone fix a clip."""

    def __init__(self, generator: Generator, length: int, count: int, held_out: bool = False) -> None:
        self.name, self._time, self._length = generator.name, length, count * length
        self.path, self.raw, self.notes, self._arrays = Path("<generated>"), True, {}, {}
        self._generate = (held_out and generator.held_out) or generator.generate
        self._seed: tuple[int, ...] = (int(held_out), 0, 0)
        self._clip = functools.lru_cache(2)(self._made)
        self.recordings = [Recording(f"clip {at}", at * length, (at + 1) * length) for at in range(count)]
        first = self._clip(*self._seed, 0)
        _, height, width, self.stored_channels = first["clips"].shape
        self.extras = tuple(key for key in first if key != "clips")
        self._meant = generator.format or FrameFormat(height, width, self.stored_channels)
        names = self._meant.signals or numbered(np.shape(first.get(KEY, [[]]))[-1])
        self.format = replace(self._meant, height=height, width=width, signals=names)
        self.dtype, self.span = (
            np.dtype("float32"),
            (self.format.offset, self.format.offset + self.format.scale),
        )

    @property
    def meant_for(self) -> FrameFormat:
        return self._meant

    def lap(self, seed: int, number: int) -> Self:
        """Other clips for each."""
        view = copy.copy(self)
        view._seed = (2, seed, number)
        return view

    def _made(self, *seed: int) -> dict[str, np.ndarray]:
        made = self._generate(np.random.default_rng(seed), self._time)
        parts = dict(made) if isinstance(made, Mapping) else {"clips": made}
        shapes = [np.shape(parts.get("clips", ())), *map(np.shape, parts.values())]
        if len(shapes[0]) != 4 or any(shape[:1] != (self._time,) for shape in shapes):
            raise InputError(
                f"{self.name} must return (length, height, width, channels), with a length of {self._time}, "
                f"but gave {' and '.join(map(str, shapes[1:]))}."
            )
        return parts | {"clips": ArraySet(parts["clips"], "THWC").read(0, self._time)}

    def _slice(self, key: str | None, start: int, stop: int) -> np.ndarray:
        at, first = divmod(int(start), self._time)
        clip = self._clip(*self._seed, at)
        if clip["clips"].shape[1:] != (
            shape := (self.format.height, self.format.width, self.stored_channels)
        ):
            raise InputError(f"{self.name} gave frames of {shape}, and then of {clip['clips'].shape[1:]}.")
        values = np.asarray(clip[key or "clips"][first : first + stop - start])
        return values if key else values * np.float32(self._meant.scale) + np.float32(self._meant.offset)
