"""From footage to a stored set."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from precnet_keras.data_utils import depth_maps, normalization
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.progress import frame_bar, note
from precnet_keras.data_utils.preprocessing import (
    DEFAULT_FPS,
    DEFAULT_SIZE,
    Preprocessor,
    Target,
    default_size,
    on_own_grid,
    units_of,
)
from precnet_keras.data_utils.rain import converted
from precnet_keras.data_utils.readers.depth import with_depth
from precnet_keras.data_utils.readers.finding import find_sources
from precnet_keras.data_utils.readers.live import require_recording
from precnet_keras.data_utils.readers.options import ArrayOptions
from precnet_keras.data_utils.readers.source import Scaling, Source, widest_scaling
from precnet_keras.data_utils.store.writer import new_set_path, write_set
from precnet_keras.data_utils.types import Clip, FrameFormat
from precnet_keras.data_utils.wording import some_of


def prepare(
    paths: Iterable[str | os.PathLike[str]],
    folder: str | os.PathLike[str],
    name: str = "train",
    *,
    size: tuple[int, int] | None = None,
    fit: str | None = None,
    fps: float | None = None,
    channels: int | None = None,
    source_fps: float | None = None,
    value_range: tuple[float, float] | None = None,
    depth: str | os.PathLike[str] | None = None,
    depth_scale: float | None = None,
    report: Callable[[str], object] = note,
    **described: Any,
) -> Path:
    """Stream footage into `folder/X_<name>.hkl`, and return that path.

    Args:
        size: By default 128x160, but arrays, stacks, sets and smaller footage keep their own.
        fit: "crop" or "stretch". By default it is "crop", but a set that keeps its size keeps its fit.
        fps: About the rate to keep, by default 10. Footage of no known rate is only labelled with it.
        channels: 1 or 3, to convert to grey or RGB.
        source_fps: The rate of images, stacks and arrays.
        value_range: The values that the network sees as 0 and 1. By default they suit the data.
        depth: A folder of depth maps, laid out and named as the frames are. It needs the `stretch` fit, and
            makes the default size 128x418, or for frames of other proportions a width of 416.
        depth_scale: The value of one metre in those maps. By default 256, or 1 for floats.
        report: Gets a line for each thing that the user should know.
        **described: As for `open_data`.
    """
    new_set_path(folder, name)
    paths = list(paths)
    for path in paths:
        require_recording(path)
    if depth and fit == "crop":
        raise InputError("Depth work keeps the whole frame. Leave out --fit crop.")
    scaling = None
    if value_range:
        low, high = value_range
        if not high > low:
            raise InputError(f"A range goes from low to high, but got {low:g} to {high:g}.")
        scaling = high - low, low
    found = find_sources(paths, ArrayOptions(**described))
    sources = [
        replace(x, fps=(source_fps if x.keeps_size or x.files else None) or x.fps or source_fps or fps)
        for x in converted(found.sources, None, described.get("zr"), report) or found.sources
    ]
    fit = "stretch" if depth else fit
    usual = depth_maps.usual_size(sources[0].frame_size()) if depth else DEFAULT_SIZE
    size = size or default_size(sources, usual, fit or "crop")
    fit = fit or (sources[0].fit if sources[0].size == size else None) or "crop"
    if depth:
        sources = with_depth(sources, Path(depth), depth_scale, size)
    path = store_sources(
        sources, folder, name, Target(size, fps or DEFAULT_FPS, channels, fit), report, scaling
    )
    for line in found.notes():
        report(line)
    return path


def store_sources(
    sources: Sequence[Source],
    folder: str | os.PathLike[str],
    name: str,
    target: Target,
    report: Callable[[str], object],
    scaling: Scaling | None = None,
    like: FrameFormat | None = None,
) -> Path:
    """Bring recordings to `target` and write them as a set, with this scale and offset or else their own.

    Args:
        like: The format of the model that the set is for, if there is one.
    """
    scale, offset = scaling or widest_scaling(source.scaling for source in sources) or (None, None)
    rates = sorted({rate for source in sources if (rate := target.rate(source))})
    if rates and rates[-1] > 1.05 * rates[0]:
        report(f"The recordings are kept at rates from {rates[0]:.3g} to {rates[-1]:.3g} fps.")
    preprocessor, units = Preprocessor(target, report), units_of(sources)
    own_grid = units is not None and on_own_grid(sources, target.size)

    def clips() -> Iterator[Clip]:
        yield from preprocessor.clips(sources, bar.update)
        if scale is None:
            labels = some_of(list(dict.fromkeys(source.label for source in sources)), 2)
            preprocessor.extremes.check(labels, normalization.plausible(like), report)

    with frame_bar(sum(map(target.count, sources)), "Preparing") as bar:
        return write_set(
            folder, name, clips(), scale=scale, offset=offset, fit=target.fit, units=units, own_grid=own_grid
        )
