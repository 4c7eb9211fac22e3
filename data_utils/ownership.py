"""Our outputs carry a tag, so that they are not taken for footage, and so that nothing else is ever replaced.

A picture, a movie or a stack holds `SOFTWARE` in its format's own field for a comment or for the software.
An array ends with it. A folder holds `OUTPUT_MARKER`.
"""

import hashlib
import os
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import av
import tifffile
from PIL import Image

from precnet_keras.data_utils.readers.video import open_container
from precnet_keras.data_utils.types import OUTPUT_MARKER, SOFTWARE

_TAG = SOFTWARE.encode()
_TAG_REACH = 2048
"""The tag lies within this many bytes of the start or the end of a file of these kinds."""
_NEAR_AN_END = frozenset({".gif", ".npy", ".npz", ".png", ".tif", ".tiff", ".nc"})


def tag(path: Path) -> None:
    """Mark a finished folder, `.npz`, `.npy` or NetCDF file. Readers ignore what follows the data."""
    if path.is_dir():
        (path / OUTPUT_MARKER).write_bytes(_marking(path))
    elif path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path, "a") as archive:
            archive.comment = _TAG
    else:
        with path.open("ab") as file:
            file.write(_TAG)


def is_output(path: Path) -> bool:
    """Whether a file or folder comes from us, even if it was changed since. It is quick, for searches."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return (path / OUTPUT_MARKER).exists()
    if suffix == ".mp4":
        return SOFTWARE in _comment(path)
    if suffix not in _NEAR_AN_END:
        return bool(re.fullmatch(r"contact_sheet_.+\.jpg", path.name))  # The simulator's.
    with path.open("rb") as file:
        start = file.read(_TAG_REACH)
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAG_REACH))
        return _TAG in start + file.read()


def is_replaceable(path: Path) -> bool:
    """Whether a file has the tag exactly where we put it, or a folder is just as we left it."""
    suffix = path.suffix.lower()
    if path.is_symlink():
        return False
    with suppress(OSError, ValueError):
        if path.is_dir():
            return (path / OUTPUT_MARKER).read_bytes() == _marking(path)
        if suffix in (".gif", ".png"):
            with Image.open(path) as image:
                return image.info.get("comment") == _TAG or image.info.get("Software") == SOFTWARE
        if suffix in (".tif", ".tiff"):
            with tifffile.TiffFile(path) as stack:
                return stack.pages.first.software == SOFTWARE
        if suffix == ".mp4":
            return _comment(path) == SOFTWARE
        with path.open("rb") as file:
            file.seek(-len(_TAG), os.SEEK_END)  # A .onnx has it there too.
            return file.read() == _TAG
    return False


def _comment(path: Path) -> str:
    """The comment of an MP4 file. One that cannot be opened has none."""
    with suppress(av.FFmpegError), open_container(str(path.absolute()), "mp4") as movie:
        return movie.metadata.get("comment", "")
    return ""


def _marking(folder: Path) -> bytes:
    """The tag, and a digest that shows whether a file has since been added to the folder or changed."""
    digest = hashlib.sha256()
    for path in sorted(each for each in folder.rglob("*") if each.is_file() and each.name != OUTPUT_MARKER):
        with path.open("rb") as file:
            digest.update(
                os.fsencode(path.relative_to(folder)) + hashlib.file_digest(file, "sha256").digest()
            )
    return f"{SOFTWARE}\n{digest.hexdigest()}\n".encode()
