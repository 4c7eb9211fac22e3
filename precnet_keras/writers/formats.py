"""Stream images and arrays into files, one at a time. A file's suffix chooses its writer.

Every file is tagged as ours, as `ownership` describes.
"""

import itertools
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import av
import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

from precnet_keras.data_utils import ownership
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.types import SOFTWARE
from precnet_keras.writers.outputs import FOLDER, kind_of

T = TypeVar("T")
Add = Callable[[Any], object]

MOVIES = (".gif", ".mp4")
ARRAYS = (".npy", ".tif", ".tiff")

# GIF delays are hundredths of a second, and viewers slow down any below two.
_FRAME_RATES = {".gif": (0.01, 50), ".mp4": (0.01, 1000)}
_H264 = {"crf": "18", "preset": "veryfast"}
_BT709 = {"colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709", "color_range": "tv"}
_GIF_COMMENT = b"\x21\xfe%c%s\x00" % (len(SOFTWARE), SOFTWARE.encode())
_GIF_LOOP_BYTES = 19  # the block that makes a GIF repeat, which belongs right after the palette


def write(
    items: Iterable[T], views: Mapping[Path, Callable[[T], Any]], fps: Callable[[], float] = lambda: 10
) -> int:
    """Write each path's view of every item, and count the items.

    A movie takes RGB images and plays at `fps()`. A folder takes pairs of a name and an image.
    """
    count = 0
    with ExitStack() as files:
        adders = []
        for path, view in views.items():
            writer = _movie(path, fps()) if kind_of(path) in MOVIES else _WRITERS[kind_of(path)](path)
            adders.append((files.enter_context(writer), view))
        for item in items:
            count += 1
            for add, view in adders:
                add(view(item))
            del item  # It may be large, and the next is made before this name is bound again.
    return count


def save_png(image: np.ndarray, path: Path) -> None:
    """Write one image."""
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", SOFTWARE)
    Image.fromarray(image).save(path, "PNG", pnginfo=text)


def save_npz(arrays: Mapping[str, Any], path: Path) -> None:
    """Write named arrays."""
    with path.open("wb") as file:
        np.savez(file, **arrays)
    ownership.tag(path)


@contextmanager
def _movie(path: Path, fps: float) -> Iterator[Add]:
    kind = kind_of(path)
    slowest, fastest = _FRAME_RATES[kind]
    if not slowest <= fps <= fastest:
        raise InputError(
            f"{path.name} cannot play at {fps:g} fps: a {kind} takes {slowest} to {fastest} fps."
        )
    rate, numbers = Fraction(fps).limit_denominator(10_000), itertools.count()
    with (_gif if kind == ".gif" else _mp4)(path, rate) as (stream, convert):

        def add(image: np.ndarray) -> None:
            frame = convert(image)
            frame.pts, frame.time_base = next(numbers), 1 / rate
            if frame.pts == 0:
                stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
            stream.container.mux(stream.encode(frame))

        yield add
        stream.container.mux(stream.encode())


@contextmanager
def _mp4(path: Path, rate: Fraction) -> Iterator[tuple[Any, Callable[[np.ndarray], av.VideoFrame]]]:
    # `faststart` puts the index first, so that a browser can play the file before all of it has arrived.
    with av.open(str(path.absolute()), "w", "mp4", container_options={"movflags": "+faststart"}) as container:
        container.metadata["comment"] = SOFTWARE
        yield container.add_stream("libx264", rate, _H264 | _BT709), _subsampled


@contextmanager
def _gif(path: Path, rate: Fraction) -> Iterator[tuple[Any, Callable[[np.ndarray], av.VideoFrame]]]:
    # FFmpeg writes no comments. So room for one is left at the start, and the header is then moved into it.
    with path.open("wb+") as file:
        file.write(_GIF_COMMENT)
        with av.open(file, "w", "gif") as container:
            yield container.add_stream("gif", rate, pix_fmt="pal8"), _paletted
        file.seek(len(_GIF_COMMENT))
        header = file.read(13)
        has_palette, palette_bits = header[10] & 0x80, (header[10] & 7) + 1
        header += file.read((3 * 2**palette_bits if has_palette else 0) + _GIF_LOOP_BYTES)
        file.seek(0)
        file.write(header + _GIF_COMMENT)


def _paletted(image: np.ndarray) -> av.VideoFrame:
    """An image with its own 256 colours: a palette for the whole movie would need every frame first."""
    picture = Image.fromarray(image)
    sample = picture.resize((picture.width // 3 + 1, picture.height // 3 + 1), Image.Resampling.NEAREST)
    indexed = picture.quantize(palette=sample.quantize(256), dither=Image.Dither.NONE)
    colours = np.reshape(indexed.getpalette() or [], (-1, 3))
    argb = np.full((256, 4), 255, np.uint8)
    argb[: len(colours), 1:] = colours
    planes: Any = np.asarray(indexed), argb
    return av.VideoFrame.from_ndarray(planes, "pal8")


def _subsampled(image: np.ndarray) -> av.VideoFrame:
    """An image in the 4:2:0 colour that players need, which has even sides."""
    padding = [(0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)]
    frame = av.VideoFrame.from_ndarray(np.pad(image, padding, "edge"), "rgb24")
    return frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")


@contextmanager
def _npy(path: Path) -> Iterator[Add]:
    counts = itertools.count(1)
    with path.open("wb") as file:

        def add(array: np.ndarray) -> None:
            header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(array[None]))
            # NumPy pads its header so that the first axis can grow in place.
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header | {"shape": (next(counts), *array.shape)})
            file.seek(0, os.SEEK_END)
            file.write(array.tobytes())

        yield add
    ownership.tag(path)


def swap_first_axes(path: Path) -> None:
    """Swap them in a `.npy` file, which need not fit in memory."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        old = np.load(path.replace(Path(scratch, path.name)), mmap_mode="r")
        np.lib.format.open_memmap(path, "w+", old.dtype, old.swapaxes(0, 1).shape)[:] = old.swapaxes(0, 1)
        del old
    ownership.tag(path)


@contextmanager
def _tiff(path: Path) -> Iterator[Add]:
    with tifffile.TiffWriter(path, bigtiff=True) as file:

        def add(array: np.ndarray) -> None:
            channels = np.atleast_3d(array).shape[2]
            file.write(
                array.reshape(array.shape[:2]) if channels == 1 else array,
                photometric="rgb" if channels == 3 else "minisblack",
                planarconfig=None if channels == 1 else "contig",
                contiguous=True,
                software=SOFTWARE,
            )

        yield add


@contextmanager
def _png(path: Path) -> Iterator[Add]:
    def add(image: np.ndarray) -> None:
        if path.exists():
            raise InputError(f"{path.name} holds one frame. Name a folder, or pass --frames 1.")
        save_png(image, path)

    yield add


@contextmanager
def _pngs(folder: Path) -> Iterator[Add]:
    copies: Counter[str] = Counter()

    def add(named: tuple[str, np.ndarray]) -> None:
        name, image = named
        path = folder / f"{name}.png"
        while path.exists():  # A pause in a video is filled with repeats of one frame, which share its name.
            copies[name] += 1
            path = folder / f"{name}_{copies[name]}.png"
        save_png(image, path)

    folder.mkdir()
    yield add


_WRITERS = {".npy": _npy, ".tif": _tiff, ".tiff": _tiff, ".png": _png, FOLDER: _pngs}
