"""The field of view that footage states: in a set's camera matrix, a picture's EXIF, or a phone's video."""

import math
import os
from collections.abc import Sequence

from PIL import ExifTags, Image

from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.readers.video import open_container
from precnet_keras.data_utils.types import Frame

_DIAGONAL = math.hypot(36, 24)  # millimetres, of the film by which focal lengths are compared
_VIDEOS, _VIDEO_KEY = (".mov", ".mp4", ".m4v"), "focal_length.35mm_equivalent"
_PLAUSIBLE = (10, 150)  # degrees


def stated_fov(source: Source, first: Frame) -> float | None:
    """In degrees across the frame, if it is stated."""
    height, width = first.pixels.shape[:2]
    if "intrinsics" in first.extras:
        focal = float(first.extras["intrinsics"][0, 0])
    else:
        focal = _equivalent(source.files, source.label) * math.hypot(height, width) / _DIAGONAL
    fov = math.degrees(2 * math.atan2(width / 2, focal))
    return fov if _PLAUSIBLE[0] <= fov <= _PLAUSIBLE[1] else None


def _equivalent(pictures: Sequence[os.PathLike[str]], path: str) -> float:
    """The focal length on 35 mm film, or 0."""
    stated: object = 0
    try:
        if pictures:
            with Image.open(pictures[0]) as picture:
                stated = picture.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        elif path.lower().endswith(_VIDEOS) and os.path.isfile(path):
            with open_container(os.path.abspath(path), "mov") as video:
                tags = video.metadata | video.streams.video[0].metadata
            stated = next((text for key, text in tags.items() if _VIDEO_KEY in key), 0)
        return float(str(stated))
    except (OSError, ValueError):  # Pillow does not know every format, and a tag may hold anything.
        return 0.0
