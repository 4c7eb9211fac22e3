"""Depth maps in files, and users' folders of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from precnet_keras.data_utils import depth_maps
from precnet_keras.data_utils.io.archives import walk
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.finding import read_picture
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.types import Frame
from precnet_keras.data_utils.wording import counted

_SUFFIXES = (".png", ".pgm", ".npy", ".tif", ".tiff")
_SAME_SHAPE = 0.03
"""How far the proportions of a map may be from its frame's."""


def as_depth(pixels: np.ndarray, name: object, per_metre: float | None = None) -> np.ndarray:
    """A decoded picture as a stored map. By default floats are metres, and whole numbers 256ths of one."""
    if pixels.shape[2] != 1 or pixels.dtype.itemsize == 1:
        raise InputError(
            f"{name} is {pixels.dtype} with {counted(pixels.shape[2], 'channel')}, but a "
            "depth map is one channel of 16 bits or of floats. A picture of depth will not do."
        )
    per_metre = per_metre or (1 if pixels.dtype.kind == "f" else depth_maps.PER_METRE)
    return depth_maps.to_stored(pixels[..., 0] / per_metre)


def check_match(stored: np.ndarray, name: object, frame: Frame) -> None:
    """Refuse a map that cannot show the same view as its frame."""
    (height, width), (rows, columns) = stored.shape, frame.pixels.shape[:2]
    if abs(height * columns / (width * rows) - 1) > _SAME_SHAPE:
        raise InputError(
            f"{name} is {height}x{width}, but {frame.origin} is {rows}x{columns}. A depth map must show the "
            "whole frame, in the same proportions."
        )


def _maps_by_folder(root: Path) -> dict[Path, dict[str, Path]]:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. --depth takes a folder of depth maps.")
    found: dict[Path, dict[str, Path]] = {}
    for folder, files in walk(root):
        for path in (path for path in files if path.suffix.lower() in _SUFFIXES):
            if (other := found.setdefault(folder, {}).setdefault(path.stem, path)) != path:
                raise InputError(f"{other} and {path} are both named for one frame. Remove one.")
    if not found:
        raise InputError(f"{root} holds no depth maps ({', '.join(_SUFFIXES)}).")
    return found


def _match(sources: Sequence[Source], root: Path) -> list[dict[str, Path]]:
    """Each recording's maps: those in the folder of its name, or in `root` if there is only one folder."""
    folders, matched = _maps_by_folder(root), []
    stems: dict[str, set[str]] = defaultdict(set)
    for source in sources:
        if not source.files:
            raise InputError(
                f"{source.label} is not a folder of images, so no depth map can match it by name."
            )
        stems[source.folder].update(path.stem for path in source.files)
    for source in sources:
        folder = root if len(stems) == 1 and root / source.folder not in folders else root / source.folder
        maps = folders.get(folder, {})
        if stray := next((path for stem, path in maps.items() if stem not in stems[source.folder]), None):
            raise InputError(
                f"{stray} matches no frame in {source.label}. A map must be named as its frame is, such as "
                f"{source.files[0].stem}{stray.suffix}."
            )
        matched.append(maps)
    if not any(matched):
        raise InputError(
            f"No map matches a frame. Those of {sources[0].label} belong in {root / sources[0].folder}."
        )
    return matched


def with_depth(
    sources: Sequence[Source], root: Path, per_metre: float | None, size: tuple[int, int]
) -> list[Source]:
    """The recordings with the maps under `root` as extras, for a set of frames of `size`.

    A frame without a map gets an empty one.
    """
    matched = _match(sources, root)

    def load(path: Path) -> np.ndarray:
        return as_depth(read_picture(path), path, per_metre)

    shapes = [load(next(iter(maps.values()))).shape if maps else size for maps in matched]
    heights, widths = zip(*shapes, strict=True)
    canvas = None if set(shapes) == {size} else (max(heights), max(widths))

    def with_map(source: Source, maps: dict[str, Path], shape: tuple[int, ...], frame: Frame) -> Frame:
        stored = np.zeros(shape, np.uint16)
        if path := maps.get(source.files[frame.index].stem):
            stored = load(path)
            check_match(stored, path, frame)
            if stored.shape != shape:
                raise InputError(f"{path} has shape {stored.shape}, but the maps before it have {shape}.")
        return replace(frame, extras=depth_maps.as_extras(stored, canvas))

    return [
        source.mapped(partial(with_map, source, maps, shape))
        for source, maps, shape in zip(sources, matched, shapes, strict=True)
    ]
