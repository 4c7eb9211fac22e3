"""TIFF pictures and stacks, through tifffile."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC

from precnet_keras.data_utils.axes import clips_shape, parse_axes, take_frames
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.arrays import recordings_in
from precnet_keras.data_utils.readers.geotiff import open_geotiff
from precnet_keras.data_utils.readers.options import ArrayOptions
from precnet_keras.data_utils.readers.source import Source, numbered
from precnet_keras.data_utils.readers.timing import seconds_in
from precnet_keras.data_utils.readers.variables import Array
from precnet_keras.data_utils.transforms import as_pixels, check_shape
from precnet_keras.data_utils.types import Frame

SUFFIXES = frozenset({".tif", ".tiff"})

# tifffile logs damage and carries on. This module raises instead, in one line.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_UPRIGHT = {
    2: (0, True),
    3: (2, False),
    4: (2, True),
    5: (1, True),
    6: (3, False),
    7: (3, True),
    8: (1, False),
}
"""For each value of the orientation tag: quarter turns anticlockwise, and whether to mirror first."""


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    try:
        with tifffile.TiffFile(path) as file:
            yield file
    except Exception as error:  # Damage surfaces from tifffile and its codecs as almost any type.
        if isinstance(error, InputError) or getattr(error, "errno", None):
            raise
        raise InputError(f"{path} is not a TIFF file, or is damaged or cut off: {error}") from error


def _require_whole(file: tifffile.TiffFile, path: Path) -> None:
    pages = len(file.pages)
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if not pages or file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise InputError(f"{path} is cut off after {pages} pages.")


def _full_pages(file: tifffile.TiffFile) -> list[int]:
    """The pages that are neither overviews nor masks."""
    pages = (page.aspage() for page in file.pages)
    return [at for at, page in enumerate(pages) if not at or not (page.is_reduced or page.is_mask)]


def _is_a_map(page: tifffile.TiffPage, axes: str) -> bool:
    """Whether it is a GeoTIFF of values, and not of colours."""
    stated = page.is_geotiff or "GDAL_NODATA" in page.tags or "GDAL_METADATA" in page.tags
    scaled = 'role="scale"' in page.tags.valueof("GDAL_METADATA", "")
    return stated and (page.photometric == PHOTOMETRIC.MINISBLACK or scaled or "C" not in (axes or "C"))


def _page_numbers(file: tifffile.TiffFile, path: Path, axes: str | None) -> list[np.ndarray]:
    """For each recording, the page of each (frame, channel): microscopes store every channel as a page."""
    pages = len(file.pages)
    if not (file.is_imagej or file.is_ome or file.is_shaped):
        return [np.array(_full_pages(file), int)[:, None]]
    first = file.series[0]
    if file.is_imagej and first.kind not in ("imagej", "ome", "mmstack"):
        raise InputError(f"{path} is cut off: it holds fewer pages than it states.")
    recordings = []
    for series in file.series if first.kind == "ome" else [first]:
        outer = series.shape[: series.ndim - series.keyframe.ndim]
        if series.is_truncated:
            numbers = np.arange(math.prod(outer))
        elif series.kind == "ome":  # Its pages may lie in several files. Those elsewhere are -1.
            numbers = np.array(
                [page.index if page is not None and page.parent is file else -1 for page in series.pages]
            )
        elif pages == math.prod(outer):
            numbers = np.arange(pages)
        else:  # It was written a frame or a few at a time, each as a series.
            channels = outer[-1] if series.axes[: len(outer)].endswith("C") else 1
            return [np.arange(pages - pages % channels).reshape(-1, channels)]
        letters = _outer_axes(file, series, len(outer), path, axes)
        grid = numbers.reshape(*outer, 1, 1)
        for at in range(clips_shape(grid.shape, f"{letters}HW", path)[0]):
            own = take_frames(grid.__getitem__, f"{letters}HW", at, slice(None))[:, 0, 0]
            own = own[:, (own >= 0).any(axis=0)]
            recordings.append(own[(own >= 0).all(axis=1)])
    return [numbers for numbers in recordings if numbers.size]


def _across_pages(axes: str, series: tifffile.TiffPageSeries) -> bool:
    """Whether these axes take each page as a picture, as the file does."""
    return axes.endswith(series.keyframe.axes.translate(str.maketrans("YXS", "HWC")))


def _outer_axes(
    file: tifffile.TiffFile, series: tifffile.TiffPageSeries, count: int, path: Path, axes: str | None
) -> str:
    """The axes that run across pages, in letters of NTC. A single stack of slices counts as time."""
    if axes and len(axes) == series.ndim:
        return axes[:count]
    stated = series.axes[:count]
    imagej = file.imagej_metadata or {}
    if series.kind == "imagej" and stated == "C" and series.shape[0] > 4:
        if imagej.get("mode") not in ("composite", "color"):
            return "T"  # What tifffile calls a plain stack when it writes for ImageJ.
        if imagej.get("ImageJ") == "1.11a" and "LUTs" not in imagej:  # Newer ones call it composite too.
            raise InputError(f"{path} may hold frames or channels. Pass --axes THW or --axes CHW.")
    letters = "".join({"C": "C", "R": "N", "P": "N"}.get(letter, "T") for letter in stated)
    if len(set(letters)) < count:
        raise InputError(
            f"{path} has axes {series.axes} of shape {series.shape}, but footage has one axis of time. "
            "Save one slice, or pass --axes with a letter for each: N recordings, T time, C channels, H, W."
        )
    return letters


def _rates(file: tifffile.TiffFile) -> list[float | None]:
    """The frame rate of each series, where ImageJ or OME metadata gives the interval."""

    def rate(interval: object, unit: object) -> float | None:
        seconds = float(str(interval or 0)) * seconds_in(str(unit))
        return 1 / seconds if 0 < seconds < math.inf else None

    if not file.is_ome:
        stated = file.imagej_metadata or {}
        return [rate(stated.get("finterval"), stated.get("tunit", "s"))]
    rates = []
    for pixels in ElementTree.fromstring(file.ome_metadata or "").iterfind(".//{*}Pixels"):
        planes = [plane for plane in pixels.iterfind("{*}Plane") if plane.get("DeltaT")]
        times = sorted({plane.get("TheT"): float(plane.attrib["DeltaT"]) for plane in planes}.values())
        measured = rate(np.median(np.diff(times)), planes[0].get("DeltaTUnit", "s")) if times[1:] else None
        rates.append(rate(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")) or measured)
    return rates


def _colours(values: np.ndarray, page: tifffile.TiffPage, path: Path) -> np.ndarray:
    """A page's values as grey, RGB or plain channels."""
    highest = 2**page.bitspersample - 1
    match page.photometric:
        case PHOTOMETRIC.PALETTE if page.colormap is not None:
            colours = page.colormap.T
            return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[values]
        case PHOTOMETRIC.RGB:
            return values[..., :3]
        case PHOTOMETRIC.SEPARATED if values.dtype.kind == "u" and page.samplesperpixel >= 4:
            paper = 1 - values / highest
            return np.rint(paper[..., :3] * paper[..., 3:4] * highest).astype(values.dtype)
        case PHOTOMETRIC.YCBCR if page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            return values  # The JPEG decoder has made it RGB.
        case PHOTOMETRIC.YCBCR if values.dtype == np.uint8:
            image = Image.frombytes("YCbCr", (values.shape[1], values.shape[0]), values[..., :3].tobytes())
            return np.asarray(image.convert("RGB"))
        case PHOTOMETRIC.YCBCR | PHOTOMETRIC.CIELAB | PHOTOMETRIC.ICCLAB | PHOTOMETRIC.ITULAB:
            raise InputError(f"{path} holds {PHOTOMETRIC(page.photometric).name} colour. Save it as RGB.")
    if any(page.extrasamples):  # Grey with alpha; unspecified extra samples are channels.
        values = values[..., :1]
    if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind in "bu":
        values = ~values if values.dtype.kind == "b" else highest - values
    return values * (255 // highest) if page.bitspersample in (2, 4) else values


def _page(file: tifffile.TiffFile, number: int, path: Path) -> np.ndarray:
    if number < len(file.pages):
        page = file.pages.get(number).aspage()
        check_shape(page.shape, path)
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file.filehandle.size:
            raise InputError(f"{path} is cut off in page {number + 1}.")  # tifffile would pad it with zeros.
        values = page.asarray()
    else:  # A stack over 4 GB from ImageJ describes its first page only, and the rest follow it.
        page = file.pages.first
        file.filehandle.seek(page.dataoffsets[0] + number * page.nbytes)
        values = file.filehandle.read_array(np.dtype(page.dtype).newbyteorder(file.byteorder), page.size)
        values = values.reshape(page.shape)
    if page.axes.startswith("S"):
        values = np.moveaxis(values, 0, -1)
    values = _colours(values, page, path)
    turns, mirror = _UPRIGHT.get(page.tags.valueof("Orientation", 1), (0, False))
    return as_pixels(np.rot90(values[:, ::-1] if mirror else values, turns), path)


def open_tiff(path: Path, name: str, options: ArrayOptions) -> list[Source]:
    """The recordings in a TIFF file: one, or one for each position of a microscope's stage.

    `options.axes` is used if it has a letter for each of a stack's axes.
    """
    axes = parse_axes(options.axes) if options.axes else ""
    with _opened(path) as file:
        _require_whole(file, path)
        if options.palette or _is_a_map(file.pages.first, axes):
            array = open_geotiff(path, _full_pages(file), axes, raw=bool(options.palette))
            return recordings_in(array, path, name, options.interval)
        series = file.series[0] if axes else None
        if series and len(axes) == series.ndim and not _across_pages(axes, series):
            whole: Any = cache(partial(tifffile.imread, path, out="memmap"))
            array = Array(series.shape, lambda index: whole()[index], axes, release=whole.cache_clear)
            return recordings_in(array, path, name, options.interval)
        recordings, rates, page = _page_numbers(file, path, axes), _rates(file), file.pages.first
        packed = page.bitspersample in range(9, 16) and page.photometric != PHOTOMETRIC.PALETTE
        scaling = (2.0**page.bitspersample - 1, 0.0) if packed else None
    if not recordings:
        raise InputError(f"{path} holds no whole frame.")

    def read(numbers: np.ndarray, step: int) -> Iterator[Frame]:
        with _opened(path) as file:
            for index in range(0, len(numbers), step):
                yield Frame(np.concatenate([_page(file, int(at), path) for at in numbers[index]], -1), index)

    rates = rates if len(rates) == len(recordings) else (rates or [None])[:1] * len(recordings)
    return numbered(
        [
            Source(
                name, str(path), len(numbers), fps, partial(read, numbers), keeps_size=True, scaling=scaling
            )
            for numbers, fps in zip(recordings, rates, strict=True)
        ]
    )
