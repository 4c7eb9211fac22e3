"""The one way to open data, whatever form it takes, as a model is to see it."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, Union

import numpy as np

from precnet_keras.data_utils import normalization
from precnet_keras.data_utils.io import remote
from precnet_keras.data_utils.io.addresses import without_passwords
from precnet_keras.data_utils.io.atomic import scratch_folder
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.progress import frame_bar, note
from precnet_keras.data_utils.prepare import store_sources
from precnet_keras.data_utils.preprocessing import (
    DEFAULT_FPS,
    Preprocessor,
    Target,
    default_size,
    on_own_grid,
    units_of,
)
from precnet_keras.data_utils.rain import converted
from precnet_keras.data_utils.readers.finding import Found, find_sources
from precnet_keras.data_utils.readers.live import LiveSource, require_recording
from precnet_keras.data_utils.readers.options import ArrayOptions
from precnet_keras.data_utils.readers.source import Source, newest, widest_scaling
from precnet_keras.data_utils.readers.stored import recordings_of
from precnet_keras.data_utils.store.array_set import ArraySet
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import Clip, FrameFormat
from precnet_keras.data_utils.wording import counted, lengths, rate, some_of

if TYPE_CHECKING:
    from precnet_keras.data_utils.generator import SequenceGenerator

Data: TypeAlias = Union[str, os.PathLike[str], FrameSet, "SequenceGenerator", np.ndarray, LiveSource]
"""A path, an address such as `s3://bucket/data`, an open set, a generator of clips, or an array."""

Report = Callable[[str], object]

TO_LEARN_FROM, TO_RUN_ON = ("train",), ("test",)
"""The set that a folder of several stands for. Failing that it is the only one, or the user must choose."""


@contextmanager
def open_data(
    data: Data,
    *,
    prefer: Sequence[str] = TO_LEARN_FROM,
    like: FrameFormat | None = None,
    channels: int | None = None,
    size: tuple[int, int] | None = None,
    fps: float | None = None,
    fit: str | None = None,
    own_channels: bool = False,
    report: Report = note,
    **described: Any,
) -> Iterator[FrameSet]:
    """Any data as a `FrameSet`. What the caller passed is neither changed nor closed.

    Raw footage is prepared into a temporary folder, which is removed on exit. An array in memory is read
    where it lies, unless it is given another `size`.

    Args:
        data: An `X_*.hkl` file, a folder of them, anything that `precnet prepare` accepts, or the address of
            any of those; a `FrameSet` or a `SequenceGenerator`; or an array of one recording or of several
            clips, which is uint8, or floats in [0, 1].
        prefer: The sets to look for in a folder, in order. Failing those, its only set is taken.
        like: A model's format. Raw footage gets all of it, but is never enlarged, and measurements keep their
            grid unless the model was trained on resized ones. A stored set gets its channels and units, and
            an array in memory its channels.
        channels: The channels of a model that has no format.
        size, fps: For raw footage, in place of those of `like` or the defaults.
        fit: "crop" or "stretch", for raw footage, in place of that of `like`.
        own_channels: Leave grey frames as they are, even for a model of three.
        report: Gets a line for each thing that the user should know.
        **described: What the data holds: the attributes of `ArrayOptions`, such as `axes` and `missing`.
    """
    channels = like.channels if like else channels
    found = _find(data, prefer, size, fps, ArrayOptions(**described), report)
    found = _in_models_units(found, data, like, described.get("zr"), report)
    with ExitStack() as stack:
        if isinstance(found, FrameSet):
            frames = stack.enter_context(found)
        else:
            folder = stack.enter_context(scratch_folder())
            # Measurements are stored with their own channels, and only read with the model's.
            keeps = own_channels or units_of(found.sources) is not None
            target = _target(found, like, channels, size, fps, fit, keeps)
            stored = store_sources(found.sources, folder, "footage", target, report, like=like)
            frames = stack.enter_context(FrameSet(stored))
            _describe(found, name_of(data), target, None if size or frames.format.measured else like, report)
            frames.name, frames.raw = name_of(data), True
            like = like if _has_own_units(data) else None
        yield stack.enter_context(_view(frames, like, channels, own_channels, report))


class Footage(NamedTuple):
    """Recordings that are streamed, and what is known about them.

    Attributes:
        span: The lowest and highest value, or for 8-bit footage 0 and 255.
        sources: What each of the `clips` is read from.
        counts: How many frames each has.
    """

    format: FrameFormat
    clips: Iterator[Clip]
    span: normalization.Span
    sources: Sequence[Source]
    counts: Sequence[int]


def read_footage(
    source: Data, *, prefer: Sequence[str] = TO_LEARN_FROM, **options: Any
) -> tuple[FrameFormat, Iterator[Clip]]:
    """The same frames as `open_data` gives for these options, streamed, with no set written to disk.

    Frames keep the source's units, numbers and times; the network takes `format.to_network(frame.pixels)`.
    Raw footage of more than 8 bits is read twice, first to find its range.
    """
    footage = open_footage(source, prefer=prefer, **options)
    return footage.format, footage.clips


def open_footage(
    source: Data,
    *,
    prefer: Sequence[str] = TO_RUN_ON,
    like: FrameFormat | None = None,
    channels: int | None = None,
    size: tuple[int, int] | None = None,
    fps: float | None = None,
    fit: str | None = None,
    own_channels: bool = False,
    report: Report = note,
    **described: Any,
) -> Footage:
    """`read_footage` for running a model, with all that is known about the footage."""
    channels = like.channels if like else channels
    found = _find(source, prefer, size, fps, ArrayOptions(**described), report)
    found = _in_models_units(found, source, like, described.get("zr"), report)
    if isinstance(found, FrameSet):
        with found, _view(found, like, channels, own_channels, report) as frames:
            own, sources = frames.format, recordings_of(frames)
        keep = Target((own.height, own.width), own.fps or DEFAULT_FPS, own.channels)
        return Footage(
            own,
            Preprocessor(keep, report).clips(sources),
            frames.span,
            sources,
            list(map(keep.count, sources)),
        )

    name, target = name_of(source), _target(found, like, channels, size, fps, fit, own_channels)
    sources, preprocessor = found.sources, Preprocessor(target, report)
    first = next(iter(next(preprocessor.clips(sources)).frames)).pixels
    span, units = (0.0, 255.0), units_of(sources)
    if first.dtype != np.uint8:
        with frame_bar(sum(map(target.count, sources)), "Finding the range") as bar:
            clips = preprocessor.clips(sources, bar.update)
            span = normalization.span_of((frame.pixels for clip in clips for frame in clip.frames), name)
        preprocessor.extremes.check(name, normalization.plausible(like), report)
    stated = widest_scaling(each.scaling for each in sources)
    scale, offset = stated or normalization.own_scaling(first.dtype, span)
    rates: Counter[float | None] = Counter()
    for each in sources:
        rates[target.rate(each)] += target.count(each)
    usual, own_grid = rates.most_common(1)[0][0], units is not None and on_own_grid(sources, target.size)
    frame_format = FrameFormat(
        *target.size, first.shape[2], usual, scale, offset, target.fit, units, own_grid, sources[0].signals
    )
    if like and _has_own_units(source):
        frame_format = normalization.for_model(first.dtype, span, frame_format, like, name, report)
    _describe(found, name, target, None if size or frame_format.measured else like, report)
    return Footage(frame_format, preprocessor.clips(sources), span, sources, list(map(target.count, sources)))


def name_of(data: Data) -> str:
    """What messages call this data."""
    if _is_path(data):
        return without_passwords(str(data))
    if isinstance(data, LiveSource):
        return data.name
    opened = _open_set(data)
    return "the array" if opened is None else opened.name


def find_set(folder: object, name: str) -> Path | None:
    """`folder/X_<name>.hkl`, if `folder` is a path and holds that set."""
    if not isinstance(folder, str | os.PathLike):
        return None
    path = Path(folder, f"X_{name}.hkl")
    return path if path.is_file() else None


def is_raw(data: Data) -> bool:
    """Whether it is a path to footage that has not been prepared."""
    return (
        isinstance(data, str | os.PathLike)
        and os.path.exists(data)
        and not any(Path(data).glob("X_*.hkl"))
        and Path(data).suffix.lower() != ".hkl"
    )


def own_size(source: Data, recording: str | None = None, **described: Any) -> tuple[int, int] | None:
    """The frame size of raw footage: of the recording named, or else the usual one. None for other data."""
    found = _find(source, TO_RUN_ON, None, None, ArrayOptions(**described), lambda _: None)
    if isinstance(found, FrameSet):
        found.close()
        return None
    named = (each for each in found.sources if each.name == recording)
    return next(named, found.sources[newest(found.sources)]).frame_size()


def holds_pictures(data: Data, **described: Any) -> bool:
    """Whether it is ordinary footage, in grey or colour, and not measurements."""
    found = _find(data, TO_LEARN_FROM, None, None, ArrayOptions(**described), lambda _: None)
    if isinstance(found, FrameSet):
        with found:
            return not found.format.measured and found.format.channels in (1, 3)
    first = found.sources[0].first_pixels()
    return first.dtype == np.uint8 and first.shape[2] in (1, 3) and units_of(found.sources) is None


def select_recordings(
    sources: Sequence[Source], recording: str | None, name: object, every: bool = False
) -> list[int]:
    """The number of the recording that the user named; or else all if `every`, or the newest or the first.

    Args:
        name: What messages call the data.
    """
    names = some_of([each.name for each in sources], 10)
    numbers = [at for at, each in enumerate(sources) if recording in (None, each.name)]
    if not numbers:
        raise InputError(f"{name} has no recording {recording!r}. It has: {names}.")
    if recording is None and len(sources) > 1 and not every:
        numbers = [newest(sources)]
        which = f"the newest, {sources[numbers[0]].name}" if numbers[0] else "the first"
        note(f"{name} has {len(sources)} recordings, and this is {which}. --recording picks from: {names}.")
    return numbers if every else numbers[:1]


def too_few_frames(frames: FrameSet, needed: int, purpose: str, cure: str = "") -> InputError:
    """The error for data in which no recording has `needed` frames.

    Args:
        purpose: What needs them, such as "next-frame scoring".
        cure: A sentence of advice, for when keeping every frame of the source would not be enough.
    """
    longest = max(each.stop - each.start for each in frames.recordings)
    fps, source_fps = frames.format.fps, frames.notes.get("source_fps")
    subject = f"The longest recording in {frames.name}" if len(frames.recordings) > 1 else frames.name
    at = f" at {rate(fps)}" if fps else ""
    if fps and source_fps and longest * round(source_fps / fps) >= needed:
        cure = f"{'Pass' if frames.raw else 'Prepare it with'} --fps {source_fps:.4g} to keep every frame."
    line = f"{subject} has {counted(longest, 'frame')}{at}, but {purpose} needs {needed}. {cure}"
    return InputError(line.rstrip())


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _has_own_units(data: Data) -> bool:
    """Whether its values must be brought to a model's range. Those of an array in memory already are."""
    return _is_path(data) or _open_set(data) is not None


def _open_set(data: Any) -> FrameSet | None:
    """The set that `data` is, or that it generates clips from."""
    # Importing the generator would import Keras. Whoever holds one has imported it already.
    module = sys.modules.get("precnet_keras.data_utils.generator")
    if module and isinstance(data, module.SequenceGenerator):
        return data.frames
    return data if isinstance(data, FrameSet) else None


def _find(
    data: Any,
    prefer: Sequence[str],
    size: tuple[int, int] | None,
    fps: float | None,
    options: ArrayOptions,
    report: Report,
) -> FrameSet | Found:
    """A set that is ours to close, or else recordings that have yet to be preprocessed."""
    if isinstance(data, LiveSource):
        if options.signals is not None:
            raise InputError("A live source takes no table of signals. Give them to a Stream in Python.")
        return Found([data.recording()])
    require_recording(data)
    if _is_path(data):
        path = Path(remote.localise(data, prefer))
        stored = _stored(path, prefer)
        if stored is None:
            return find_sources([path], options)
        frames = FrameSet(stored)
        if remote.is_remote(data):
            frames.name = name_of(data)
    elif (opened := _open_set(data)) is not None:
        frames = opened.in_channels(opened.format.channels)
    else:
        frames = ArraySet(data, options.axes, fps, options.codes)
        options = replace(options, missing=None)
        if size and tuple(size) != (frames.format.height, frames.format.width):
            return Found(options.applied_to_all(recordings_of(frames)))
    if options.recodes or options.signals is not None:
        with frames:
            return Found(options.applied_to_all(recordings_of(frames)))
    if options.data_units is not None:
        frames.format = replace(frames.format, units=options.data_units)
    if options.interval:
        frames.format = replace(frames.format, fps=1 / options.interval)
    own = frames.format
    if size and tuple(size) != (own.height, own.width):
        report(f"{frames.name} is already prepared, so it keeps its size of {own.height}x{own.width}.")
    if fps and fps != own.fps:
        report(f"{frames.name} is already prepared, so it keeps its frame rate.")
    return frames


def _in_models_units(
    found: FrameSet | Found, data: Data, like: FrameFormat | None, zr: Sequence[float] | None, report: Report
) -> FrameSet | Found:
    """The same data, unless it is rain that has to be converted."""
    if not _has_own_units(data):
        if zr:
            raise InputError(f"--zr converts files and sets, but got {name_of(data)}.")
        return found
    if isinstance(found, Found):
        return replace(found, sources=converted(found.sources, like, zr, report) or found.sources)
    with found:
        sources = converted(recordings_of(found), like, zr, report)
    return Found(sources) if sources else found


def _stored(path: Path, prefer: Sequence[str]) -> Path | None:
    """The set that `path` means, or None if it is raw footage."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        if path.suffix.lower() == ".hkl" and path.name.startswith("sources_"):
            raise InputError(
                f"{path} lists recordings. The frames are in X_{path.name.removeprefix('sources_')}."
            )
        return path if path.suffix.lower() == ".hkl" else None
    for name in prefer:
        if found := find_set(path, name):
            return found
    sets = sorted(path.glob("X_*.hkl"))
    if len(sets) > 1:
        raise InputError(f"{path} holds several sets. Name one: {', '.join(map(str, sets))}.")
    return sets[0] if sets else None


def _target(
    found: Found,
    like: FrameFormat | None,
    channels: int | None,
    size: tuple[int, int] | None,
    fps: float | None,
    fit: str | None,
    own_channels: bool,
) -> Target:
    base, measured = like or FrameFormat(), units_of(found.sources) is not None
    # A model that learned from resized measurements knows how things look and move at that scale alone.
    shrink = like is not None and not (measured and (like.own_grid or not like.measured))
    size = size or default_size(
        found.sources, (base.height, base.width), fit or base.fit, shrink_arrays=shrink
    )
    if own_channels and channels == 3 and all(map(Source.is_grey, found.sources)):
        channels = 1
    return Target((size[0], size[1]), fps or base.fps or DEFAULT_FPS, channels, fit or base.fit)


def _describe(found: Found, name: str, target: Target, like: FrameFormat | None, report: Report) -> None:
    """Say what was found and passed over, and if the footage is smaller than the frames of `like`."""
    if len(found.sources) > 1:
        named = lengths([(source.name, target.count(source)) for source in found.sources])
        report(f"{name} has {counted(len(found.sources), 'recording')}: {named}.")
    for line in found.notes():
        report(line)
    if like and target.size != (like.height, like.width):
        own, trained = f"{target.size[0]}x{target.size[1]}", f"{like.height}x{like.width}"
        report(
            f"{name} keeps its size of {own}. The model was trained at {trained}; --size would enlarge it."
        )


def _view(
    frames: FrameSet, like: FrameFormat | None, channels: int | None, own_channels: bool, report: Report
) -> FrameSet:
    if own_channels and channels == 3 and frames.stored_channels == 1:
        channels = 1
    channels = channels or frames.format.channels
    return (
        frames.present_as(replace(like, channels=channels), report) if like else frames.in_channels(channels)
    )
