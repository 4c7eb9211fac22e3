"""What every reader yields and the writer stores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

SOFTWARE = "precnet-keras output"
"""Our pictures, movies and arrays carry this tag, so that they are not taken for footage in a folder."""

EPOCH = "seconds since 1970-01-01"
"""How dates are counted, in any calendar."""

OUTPUT_MARKER = ".precnet-output"
"""The hidden file that marks a whole folder as our output."""


@dataclass(frozen=True)
class Frame:
    """One picture and where it came from.

    Attributes:
        pixels: (height, width, channels), in the source's own units and dtype. NaN is a missing value.
        index: Its number in the source, from 0.
        seconds: Its time in the source, where the source has times.
        extras: Other arrays that belong to this frame, by name, such as `depth`.
        origin: Its own file, where it has one, for messages.
    """

    pixels: np.ndarray
    index: int
    seconds: float | None = None
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    origin: str | None = None


@dataclass(frozen=True)
class Clip:
    """One unbroken recording, as a stream. `frames` is lazy, and may be good for one pass only.

    Attributes:
        fps: The rate of `frames`, if known.
        source_fps: The rate before frames were dropped, if any were.
        signals: The names of the numbers in each frame's extra `signals`.
    """

    name: str
    frames: Iterable[Frame]
    fps: float | None = None
    source_fps: float | None = None
    signals: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recording:
    """Where one unbroken recording lies in a stored set: frames `start` up to, but not including, `stop`."""

    name: str
    start: int
    stop: int


@dataclass(frozen=True)
class FrameFormat:
    """How footage is presented to a network. Data sets and models both store one.

    Attributes:
        height, width: The frame size.
        channels: 1 for grey, 3 for colour, or any other count for arrays.
        fps: Frames a second, if known.
        scale, offset: The network sees `(value - offset) / scale`, which lies in [0, 1] for the data that
            set them.
        fit: How other shapes reach the size: "crop" covers it and keeps the centre, "stretch" keeps it all.
        units: Those of measurements, such as "dBZ", or "" if they have no name. Pictures have None.
        own_grid: Whether these are measurements that were never resized.
        signals: The names of the signals that come with each frame, such as a steering angle.
    """

    height: int = 128
    width: int = 160
    channels: int = 3
    fps: float | None = None
    scale: float = 255.0
    offset: float = 0.0
    fit: str = "crop"
    units: str | None = field(default=None, compare=False)
    own_grid: bool = field(default=False, compare=False)
    signals: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "signals", tuple(self.signals))  # JSON makes it a list.

    @property
    def measured(self) -> bool:
        """Whether the values are measurements: they have units, or a range that no picture has."""
        return self.units is not None or self.offset != 0 or self.scale not in (1, 255, 65535)

    @property
    def in_units(self) -> bool:
        """Whether they are measurements that mean more in their own units than as shares of the range."""
        return self.measured and bool(self.units or (self.scale, self.offset) != (1, 0))

    def to_network(self, values: np.ndarray) -> np.ndarray:
        """The source's values as float32, with the range as 0 to 1. NaN and values beyond it are kept."""
        frames = values.astype(np.result_type(values.dtype, np.float32))
        frames -= self.offset
        frames /= self.scale
        return frames.astype(np.float32, copy=False)

    def from_network(self, frames: np.ndarray) -> np.ndarray:
        """Frames in [0, 1] in the source's units again."""
        return frames.astype(np.float64) * self.scale + self.offset
