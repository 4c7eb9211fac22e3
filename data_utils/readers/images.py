"""Pictures such as PNG and JPEG, and animated PNG and WebP files, through Pillow."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.readers.timing import evenly_spaced
from precnet_keras.data_utils.readers.video import open_container, pixels_of
from precnet_keras.data_utils.transforms import check_shape
from precnet_keras.data_utils.types import Frame

_PLAIN = frozenset({".bmp", ".jfif", ".jpeg", ".jpg"})
"""Kinds whose header tells nothing that is needed before decoding."""
SUFFIXES = _PLAIN | {".gif", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".webp"}
_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "WEBP", "GIF")


@contextmanager
def _opened(file: Path | bytes, name: object) -> Iterator[ImageFile.ImageFile]:
    with file.open("rb") if isinstance(file, Path) else io.BytesIO(file) as contents:
        empty = not contents.read(1)
        try:
            image = Image.open(contents, formats=_FORMATS)
            check_shape((image.height, image.width, len(image.getbands())), name)
            yield image
        except InputError:
            raise
        except UnidentifiedImageError as error:
            raise InputError(f"{name} is {'empty' if empty else 'not an image'}.") from error
        except (
            *(OSError, ValueError, SyntaxError, StopIteration, EOFError, IndexError),
            *(av.FFmpegError, Image.DecompressionBombError),
        ) as error:
            raise InputError(f"{name} is damaged or cut off: {error}") from error


def _stated_maximum(image: ImageFile.ImageFile) -> int | None:
    """The highest value that a PGM or PPM file allows, if that is more than 255."""
    layout = image.tile[0][3] if image.format == "PPM" and image.mode in ("I", "RGB") else None
    return layout[1] if isinstance(layout, tuple) and layout[1] > 255 else None


def _pixels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)[..., None]
    if image.mode == "P" or image.format == "GIF":  # Some GIFs of a series may happen to be all grey.
        return np.asarray(image.convert("RGBA"))[..., :3]
    mode = {"1": "L", "L": "L", "LA": "L", "F": "F"}.get(image.mode, "RGB")
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def decode_image(contents: bytes, name: object) -> np.ndarray:
    """A picture as upright grey or RGB, (height, width, channels), with its own values and without alpha."""
    with _opened(contents, name) as image:
        maximum = _stated_maximum(image)
        deep_png = image.format == "PNG" and image.tile and ";16" in str(image.tile[0][3])
        if image.mode in ("RGB", "RGBA") and (maximum or deep_png):  # Pillow would keep only 8 bits.
            with open_container(io.BytesIO(contents), f"{image.format}_pipe".lower()) as container:
                pixels = pixels_of(next(container.decode(video=0)))
        else:
            ImageOps.exif_transpose(image, in_place=True)
            pixels = _pixels(image)
    # Both libraries stretch the stated maximum to 65535.
    return np.rint(pixels * (maximum / 65535)).astype(np.uint16) if maximum else pixels


def is_animated(path: Path) -> bool:
    """Whether a picture file holds more than one frame."""
    with _opened(path, path) as image:
        return getattr(image, "is_animated", False)


def open_image(path: Path, name: str) -> Source:
    """An animation, or a picture as a recording of one frame."""

    def read(step: int) -> Iterator[Frame]:
        yield Frame(decode_image(path.read_bytes(), path), 0, origin=str(path))

    picture = Source(name, str(path), 1, None, read)
    if path.suffix.lower() in _PLAIN:
        return picture
    with _opened(path, path) as image:
        if image.format in ("PNG", "WEBP") and getattr(image, "is_animated", False):
            return _animation(path, name)
        if image.format == "GIF" and b"by meteoswiss" in image.info.get("comment", b"").lower():
            raise InputError(
                f"{path} is a MeteoSwiss radar scan, whose colours stand for values. Pass --palette with a "
                "table of the value of each index, and --data-units."
            )
        maximum = _stated_maximum(image)
    return replace(picture, scaling=(float(maximum), 0.0)) if maximum and maximum < 65535 else picture


def open_indices(path: Path, name: str) -> Source:
    """A picture as a recording of one frame, which holds each pixel's index in the palette."""

    def read(step: int) -> Iterator[Frame]:
        with _opened(path, path) as image:
            if image.mode not in ("P", "L", "I", "I;16") or getattr(image, "is_animated", False):
                raise InputError(f"--palette is for still pictures of indices, but {path} is not one.")
            yield Frame(np.asarray(image)[..., None], 0, origin=str(path))

    return Source(name, str(path), 1, None, read)


def _animation(path: Path, name: str) -> Source:
    def decode() -> Iterator[Image.Image]:
        with _opened(path, path) as image:
            # A PNG may begin with a still, for viewers that cannot animate.
            for number in range(1 if image.info.get("default_image") else 0, getattr(image, "n_frames", 1)):
                image.seek(number)
                image.load()
                yield image

    milliseconds = [image.info.get("duration", 0) for image in decode()]
    return evenly_spaced(name, str(path), np.cumsum([0, *milliseconds[:-1]]) / 1000, None, decode, _pixels)
