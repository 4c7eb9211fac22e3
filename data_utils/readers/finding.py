"""From paths to recordings: which reader a file gets, and what in a folder is footage."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from precnet_keras.data_utils.io.archives import Member, walk
from precnet_keras.data_utils.io.errors import InputError, UnclearInput
from precnet_keras.data_utils.ownership import is_output
from precnet_keras.data_utils.readers import arrays, images, seq, stored, tiff, video
from precnet_keras.data_utils.readers.options import ArrayOptions
from precnet_keras.data_utils.readers.series import date_in, elapsed_in, sort_pictures
from precnet_keras.data_utils.readers.source import Source, shared_units, widest_scaling
from precnet_keras.data_utils.readers.timing import by_their_times
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import Frame
from precnet_keras.data_utils.wording import some_of

_SUFFIXES = arrays.SUFFIXES | images.SUFFIXES | tiff.SUFFIXES | video.SUFFIXES | {".seq"}
_MASKS = re.compile(
    r"[-_. ]*(?<![a-z])(gt|ground[-_ ]?truth|masks?|labels?|annotations?|seg|segmentations?)(?![a-z])[-_. ]*",
    re.IGNORECASE,
)
_OURS = "precnet's own output"


@dataclass
class Found:
    """The recordings at some paths, and what the user should know about the search."""

    sources: list[Source] = field(default_factory=list)
    passed_over: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    gaps: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        """A line each for what was passed over, where numbering jumps, and what the readers remarked."""
        lines = [f"Passed over, as {why}: {some_of(names)}." for why, names in self.passed_over.items()]
        if self.gaps:
            lines.append(f"The numbering jumps, so a new recording starts at {some_of(self.gaps)}.")
        remarks = defaultdict(list)
        for source in self.sources:
            if source.remark:
                remarks[source.remark].append(source.name)
        return lines + [f"{some_of(names)}: {remark}" for remark, names in remarks.items()]


def find_sources(paths: Iterable[str | os.PathLike[str]], options: ArrayOptions | None = None) -> Found:
    """The recordings at these paths. Pictures that are named one by one are sorted as a folder's are."""
    found, options = Found(), options or ArrayOptions()
    pictures: dict[Path, dict[Path, Source]] = defaultdict(dict)
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.is_dir():
            _search(path, options, found)
        elif path.suffix.lower() == ".hkl":
            with FrameSet(path) as frames:
                found.sources += stored.recordings_of(frames)
        elif path.suffix.lower() in (".zip", ".tar"):
            raise InputError(
                f"{path} is an archive. Unpack it, or name its data set with `prepare --dataset`."
            )
        elif _is_picture(path, sources := open_file(path, path.name, options)):
            pictures[path.parent][path] = sources[0]
        else:
            found.sources += sources
    for folder, files in pictures.items():
        found.sources += _recordings(files, _folder_name(folder), options, found)
    found.sources = options.applied_to_all(found.sources)
    return found


def open_file(path: Path, name: str, options: ArrayOptions) -> list[Source]:
    """The recordings in one file. A picture is a recording of one frame."""
    suffix = path.suffix.lower()
    if suffix in images.SUFFIXES and options.palette:
        return [images.open_indices(path, name)]
    if suffix in images.SUFFIXES and not (suffix == ".gif" and images.is_animated(path)):
        return [images.open_image(path, name)]
    if not path.stat().st_size:
        raise InputError(f"{path} is empty, or cut off.")
    if suffix in tiff.SUFFIXES:
        return tiff.open_tiff(path, name, options)
    if suffix in arrays.SUFFIXES:
        return arrays.open_array(path, name, options)
    return [seq.open_seq(Member(path), name)] if suffix == ".seq" else video.open_video(Member(path), name)


def read_picture(path: Path) -> np.ndarray:
    """A file of one frame, as (height, width, channels)."""
    if path.suffix.lower() in images.SUFFIXES:
        return images.decode_image(path.read_bytes(), path)
    return next(open_file(path, "", ArrayOptions())[0].read(1)).pixels


def _is_picture(path: Path, sources: list[Source]) -> bool:
    still = path.suffix.lower() in arrays.SUFFIXES | images.SUFFIXES | tiff.SUFFIXES
    return still and len(sources) == 1 and sources[0].count == 1


def _folder_name(folder: Path) -> str:
    return os.path.basename(os.path.abspath(folder))


def _search(root: Path, options: ArrayOptions, found: Found, own_output: bool = False) -> None:
    """Add a folder's footage to `found`. Masks and lone pictures count only if there is nothing better."""
    here = Found()
    lone: list[Source] = []
    masks: list[Source] = []
    unclear: list[UnclearInput] = []

    def enter(folder: Path) -> bool:
        if why := _kind_of_output(folder):
            here.passed_over[why].append(folder.relative_to(root).as_posix())
        return not why

    for folder, files in walk(root, enter):
        pictures, stems = {}, {path.stem for path in files if path.suffix.lower() in _SUFFIXES}
        for path in files:
            name = path.relative_to(root).as_posix()
            if path.suffix.lower() == ".csv" and (path.stem in stems or path.with_suffix("").is_dir()):
                continue  # It holds a recording's signals.
            if why := _why_not_footage(path, own_output):
                here.passed_over[why].append(name)
                continue
            try:
                sources = open_file(path, name, options)
            except UnclearInput as error:
                here.passed_over["files with no video, or no array that is clearly footage"].append(name)
                unclear.append(error)
                continue
            if _is_picture(path, sources):
                pictures[path] = sources[0]
            else:
                here.sources += sources
        if pictures:
            name = _folder_name(root) if folder == root else folder.relative_to(root).as_posix()
            kind = masks if _holds_masks(folder, root) else here.sources if len(pictures) > 1 else lone
            kind += _recordings(pictures, name, options, here)
    if unclear and not here.sources:
        raise unclear[0]
    sources = here.sources or masks or lone
    if not sources and not own_output and is_output(root):  # The user named it outright.
        return _search(root, options, found, own_output=True)
    if not sources:
        raise InputError(" ".join([f"{root} holds no videos, images or arrays.", *here.notes()]))
    for why, spare in (("masks or labels", masks), ("lone pictures", lone)):
        if spare and spare is not sources:
            here.passed_over[why] += [source.name for source in spare]
    found.sources += sources
    found.gaps += here.gaps
    for why, names in here.passed_over.items():
        found.passed_over[why] += names


def _kind_of_output(folder: Path) -> str | None:
    saved = any((folder / name).exists() for name in ("checkpoint.npz", "model.keras"))
    if saved and (folder / "settings.json").exists():
        return "training runs"
    return _OURS if is_output(folder) else None


def _why_not_footage(path: Path, own_output: bool) -> str | None:
    suffix = path.suffix.lower()
    if suffix == ".hkl":
        return "prepared sets"
    if suffix not in _SUFFIXES:
        return "other kinds of file"
    return _OURS if not own_output and is_output(path) else None


def _holds_masks(folder: Path, root: Path) -> bool:
    """Whether it is, or lies in, a folder such as `masks`, or such as `Test001_gt` beside `Test001`."""
    while folder != root:
        rest = _MASKS.sub("", folder.name)
        beside = (folder.with_name(rest + suffix) for suffix in ("", *_SUFFIXES))
        if rest != folder.name and (not rest or any(each.exists() for each in beside)):
            return True
        folder = folder.parent
    return False


def _recordings(
    pictures: dict[Path, Source], folder: str, options: ArrayOptions, found: Found
) -> list[Source]:
    """The recordings among one folder's pictures. If there are several, each is named by its first file."""
    series, copies, strays = sort_pictures(pictures)
    stated = {each.times[0] for each in pictures.values() if each.calendar and each.times is not None}
    grids = {(each.size, each.grid and each.grid[:2]) for each in pictures.values()}
    if len(stated) == len(pictures) and len(grids) == 1:  # Their own times outweigh their names.
        series, copies, strays = [[list(pictures)]], [], []
    frames = [runs for runs in series if not _MASKS.search(runs[0][0].stem)] or series
    masks = [runs[0][0] for runs in series if frames is not series and _MASKS.search(runs[0][0].stem)]
    for why, names in (
        ("copies of frames", [path.name for path in copies]),
        ("pictures outside any series", [path.name for path in strays]),
        ("masks or labels", [f"{path.name} onwards" for path in masks]),
    ):
        if names:
            found.passed_over[why] += [f"{folder}/{name}" for name in names]
    sources = []
    for runs in frames:
        paths = [path for run in runs for path in run]
        times, calendar = _times({path: pictures[path] for path in paths}, options)
        if times is None:
            found.gaps += [f"{folder}/{run[0].name}" for run in runs[1:]]
            sources += [_pictures(run, folder, pictures, options) for run in runs]
        else:
            whole = replace(_pictures(paths, folder, pictures, options), calendar=calendar)
            sources += by_their_times(
                whole, times, partial(_read_pictures, paths, pictures), options.interval
            )
    if len(sources) == 1:
        return sources
    return [replace(source, name=f"{folder}/{source.files[0].name}") for source in sources]


def _times(scans: dict[Path, Source], options: ArrayOptions) -> tuple[np.ndarray | None, str | None]:
    """The time of each file, as all of them state it or else as all their names do, and its calendar."""
    stated = [each.times[0] for each in scans.values() if each.times is not None]
    if len(stated) == len(scans) and len(set(stated)) >= min(2, len(scans)):
        return np.array(stated), next(iter(scans.values())).calendar
    # A camera's pictures are dated too, but are seldom evenly spaced.
    measured = options.palette or all(
        x.grid or path.suffix.lower() in arrays.SCANS for path, x in scans.items()
    )
    for read, calendar in ((elapsed_in, None), (date_in, "standard"))[: 2 if measured else 1]:
        named = [read(path.stem) for path in scans]
        if len(set(named) - {None}) == len(named):
            return np.array(named, float), calendar
    return None, None


def _read_pictures(paths: list[Path], stills: dict[Path, Source], numbers: Sequence[int]) -> Iterator[Frame]:
    for index in numbers:
        [frame] = stills[paths[index]].read(1)
        yield Frame(frame.pixels, index, origin=str(paths[index]))


def _pictures(paths: list[Path], folder: str, pictures: dict[Path, Source], options: ArrayOptions) -> Source:
    def read(step: int) -> Iterator[Frame]:
        return _read_pictures(paths, pictures, range(0, len(paths), step))

    stills = [pictures[path] for path in paths]
    first = stills[0]
    for still in stills:
        if not (still.grid and first.grid):
            continue
        if still.grid.variable != first.grid.variable:
            raise InputError(
                f"{still.label} holds {still.grid.variable}, but {first.label} holds {first.grid.variable}. "
                "Pass --variable with one of them."
            )
        if still.size == first.size and still.grid.place != first.grid.place:
            raise InputError(
                f"{still.label} has other coordinates than {first.label}. A recording has one grid: give "
                "each its own folder."
            )
    return replace(
        first,
        name=folder,
        label=str(paths[0].parent if len(paths) > 1 else paths[0]),
        count=len(paths),
        fps=None,
        read=read,
        keeps_size=paths[0].suffix.lower() in arrays.SUFFIXES or bool(first.grid),
        times=None,
        scaling=widest_scaling(still.scaling for still in stills),
        files=paths,
        folder=folder,
        units=shared_units(stills) if options.data_units is None else options.data_units,
    )
