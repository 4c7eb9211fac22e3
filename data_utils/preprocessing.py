"""Bring recordings to one size, rate and channel count."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from precnet_keras.data_utils import depth_maps, normalization
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.missing import Extremes
from precnet_keras.data_utils.readers.source import Source, shared_units
from precnet_keras.data_utils.transforms import (
    check_channels,
    check_shape,
    covering_size,
    resize,
    with_channels,
)
from precnet_keras.data_utils.types import Clip, Frame, FrameFormat

DEFAULT_SIZE = (FrameFormat.height, FrameFormat.width)
DEFAULT_FPS = 10.0

_BETWEEN_FRAMES = ("flow", "occluded")
"""Extras with these words in their names relate a frame to the one before, so thinning makes them wrong."""
_OF_ANY_SIZE = ("pose", "speed", "turn_rate", "signals")
"""Extras that resizing leaves true."""


@dataclass(frozen=True)
class Target:
    """What footage is brought to. With `channels` None, it keeps its own."""

    size: tuple[int, int] = DEFAULT_SIZE
    fps: float = DEFAULT_FPS
    channels: int | None = None
    fit: str = "crop"

    def __post_init__(self) -> None:
        check_shape((*self.size, self.channels or 3), "The size asked for")
        if min(self.size) < 1 or not 0 < self.fps < math.inf:
            raise InputError(f"Size and rate must be above zero, but got {self.size} and {self.fps} fps.")

    def step(self, source: Source) -> int:
        """Keep every this-many-th frame. A whole number, since uneven gaps would be false motion."""
        return max(1, round(min(source.fps / self.fps, 2**31))) if source.fps else 1

    def count(self, source: Source) -> int:
        """How many of its frames are kept."""
        return math.ceil(source.count / self.step(source))

    def rate(self, source: Source) -> float | None:
        """The true rate of those frames."""
        return source.fps / self.step(source) if source.fps else None


def units_of(sources: Sequence[Source]) -> str | None:
    """The `units` of a set of these recordings, which is None if they are pictures."""
    if (stated := shared_units(sources)) is not None:
        return stated
    first = sources[0].first_pixels()
    return normalization.unstated_units(first.dtype, first.shape[2])


def on_own_grid(sources: Sequence[Source], size: tuple[int, int]) -> bool:
    """Whether these recordings are at `size` without ever having been resized."""
    return all(not source.resized and source.frame_size() == size for source in sources)


def default_size(
    sources: Sequence[Source], usual: tuple[int, int], fit: str, *, shrink_arrays: bool = False
) -> tuple[int, int]:
    """The size for footage when the user gives none: `usual`, unless that would enlarge most of its frames.

    Args:
        shrink_arrays: Bring arrays, stacks and floats down to `usual` too, as a trained model may need.
    """
    frames: Counter[tuple[int, int]] = Counter()
    for source in sources:
        frames[source.frame_size()] += source.count
    own = max(frames, key=lambda size: (frames[size], -math.prod(size), size))
    enlarged = own[0] < usual[0] or own[1] < usual[1] if fit == "crop" else math.prod(own) < math.prod(usual)
    arrays = all(source.keeps_size or source.units is not None for source in sources)
    keeps = enlarged or (not shrink_arrays and (arrays or sources[0].first_pixels().dtype.kind == "f"))
    other = next((x for x in sources if (x.units or x.grid) and x.frame_size() != own), None)
    if keeps and other:  # Resizing it would change what a pixel stands for.
        raise InputError(
            "{} is {}x{}, but most frames are {}x{}. ".format(other.label, *other.frame_size(), *own)
            + "Use each grid on its own, or pass --size to resize them all."
        )
    return own if keeps else usual


def _kind(pixels: np.ndarray) -> str:
    colour = {1: "grey", 3: "RGB"}.get(pixels.shape[2], f"{pixels.shape[2]}-channel")
    return f"{pixels.dtype} {colour}"


class Preprocessor:
    """Turns sources into clips that can share a set, and reports what is cropped or left out.

    Attributes:
        extremes: Those of the frames so far as they were read, before resizing could smear a fill value.
    """

    def __init__(self, target: Target, report: Callable[[str], object]) -> None:
        self._target, self._report = target, report
        self._first: tuple[str, np.ndarray] | None = None
        self._shapes: set[tuple[int, int]] = set()
        self._left_out: set[str] = set()
        self.extremes = Extremes()

    def clips(self, sources: Sequence[Source], tick: Callable[[], object] = lambda: None) -> Iterator[Clip]:
        """One lazy clip a source. `tick` is called for every frame."""
        for source in sources:
            yield Clip(
                source.name, self._frames(source, tick), self._target.rate(source), source.fps, source.signals
            )

    def _frames(self, source: Source, tick: Callable[[], object]) -> Iterator[Frame]:
        target, size = self._target, None
        for frame in source.read(target.step(source)):
            where = frame.origin or f"Frame {frame.index} of {source.label}"
            pixels = frame.pixels
            if size is None:
                size = pixels.shape[0], pixels.shape[1]
                self._describe(size, source.label)
            if pixels.shape[:2] != size:
                raise InputError(
                    f"{where} is {pixels.shape[0]}x{pixels.shape[1]}, but the frames before it are "
                    f"{size[0]}x{size[1]}. A recording has one size: give each its own folder or file."
                )
            if pixels.dtype.kind == "f":
                normalization.extent(pixels, where)
            self._note_extremes(pixels, source)
            check_channels(pixels.shape[2], target.channels or pixels.shape[2], where)
            pixels = with_channels(
                resize(pixels, target.size, target.fit), target.channels or pixels.shape[2]
            )
            if source.scaling and pixels.dtype == np.uint8 and size != target.size:
                # Bicubic ringing must not leave a range that the user once gave for 8-bit values.
                scale, offset = source.scaling
                pixels = pixels.clip(max(0, math.ceil(offset)), min(255, math.floor(offset + scale)))
            self._check_kind(pixels, where)
            tick()
            extras = self._extras(frame.extras, size, source) if frame.extras else {}
            yield Frame(pixels, frame.index, frame.seconds, extras, frame.origin)
        if size is None:
            raise InputError(f"{source.label} holds no frames that can be decoded.")

    def _note_extremes(self, pixels: np.ndarray, source: Source) -> None:
        mixed = self._first is not None and self._first[1].dtype != pixels.dtype  # It is about to be refused.
        if pixels.dtype != np.uint8 and not source.scaling and not mixed:
            self.extremes.update(pixels)

    def _extras(
        self, extras: Mapping[str, np.ndarray], size: tuple[int, int], source: Source
    ) -> dict[str, np.ndarray]:
        """The extras that still fit once a frame of `size` is thinned and resized."""
        target, kept = self._target, dict(extras)
        if size != target.size:
            kept = {key: value for key, value in kept.items() if key in _OF_ANY_SIZE}
        if target.step(source) > 1:
            kept = {
                key: kept[key] for key in kept if not any(word in key.lower() for word in _BETWEEN_FRAMES)
            }
        cover = covering_size(size, target.size) if target.fit == "crop" else target.size
        kept |= depth_maps.resized_extras(extras, cover, target.size)
        if lost := [key for key in extras if key not in kept and key not in self._left_out]:
            self._left_out.update(lost)
            change = "thinned" if size == target.size else "resized"
            self._report(
                f"{source.label}: left out {', '.join(lost)}, which would not fit the {change} frames."
            )
        return kept

    def _check_kind(self, pixels: np.ndarray, where: str) -> None:
        self._first = self._first or (where, pixels)
        name, first = self._first
        if _kind(pixels) != _kind(first):
            convertible = pixels.dtype == first.dtype and {pixels.shape[2], first.shape[2]} == {1, 3}
            cure = "Pass --channels 3 or 1 to `precnet prepare`" if convertible else "Prepare them separately"
            raise InputError(
                f"{where} is {_kind(pixels)}, but {name.replace('Frame ', 'frame ', 1)} is {_kind(first)}, "
                f"and a set has one type and one number of channels. {cure}."
            )

    def _describe(self, size: tuple[int, int], name: str) -> None:
        wanted = self._target.size
        if size in self._shapes or size == wanted:
            return
        self._shapes.add(size)
        line = f"{name}: {size[0]}x{size[1]} becomes {wanted[0]}x{wanted[1]}"
        if self._target.fit == "crop":
            cover = covering_size(size, wanted)
            check_shape((*cover, 3), f"Scaled to cover {wanted[0]}x{wanted[1]}, {name}")
            lost = 1 - math.prod(wanted) / math.prod(cover)
            side = "width" if cover[1] > wanted[1] else "height"
            line += f", with {lost:.0%} of the {side} cropped" if lost else ", with nothing cropped"
        self._report(f"{line}.")
