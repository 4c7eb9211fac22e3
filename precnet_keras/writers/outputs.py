"""The life of an output: it is checked before the work, appears whole, and replaces only its own like."""

import hashlib
import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import tifffile
from PIL import Image

from precnet_keras.data_utils.io.atomic import refuse_existing, staging
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.live import is_live
from precnet_keras.data_utils.readers.video import open_container
from precnet_keras.data_utils.types import OUTPUT_MARKER, SOFTWARE

FOLDER = ""


def kind_of(path: Path) -> str:
    """A path's suffix in lower case, or `FOLDER` if it has none. A version, as in `maps.v2`, is no suffix."""
    suffix = path.suffix.lower()
    return suffix if re.fullmatch(r"\.(?!v?\d+$)[a-z\d]+", suffix) else FOLDER


@contextmanager
def new_outputs(
    paths: Sequence[Path],
    kinds: Collection[str] | None = None,
    source: object = None,
    overwrite: bool = False,
) -> Iterator[list[Path]]:
    """Check the paths, and yield a draft of each to write to. They all appear at the end, or none does.

    What comes from a live source cannot be made again. So it is written in place, as it comes, and it neither
    replaces anything nor is removed after an error.

    Args:
        kinds: The suffixes that are allowed, and perhaps `FOLDER`. By default, any name is.
        source: What the outputs are made from, which is never replaced.
        overwrite: Replace what this package wrote there earlier. Anything else is always refused.
    """
    for path in paths:
        if kinds is not None and kind_of(path) not in kinds:
            folder = ", or name a folder" if FOLDER in kinds else ""
            raise InputError(f"{path} must end in one of {', '.join(filter(None, kinds))}{folder}.")
    if not paths or any(_holds(*pair) for pair in itertools.permutations(paths, 2)):
        raise InputError("Give one or more separate outputs.")
    if is_live(source):
        for path in paths:
            refuse_existing(path)
            path.parent.mkdir(parents=True, exist_ok=True)
        yield list(paths)
        for path in filter(Path.is_dir, paths):
            (path / OUTPUT_MARKER).write_bytes(_marking(path))
        return
    earlier = [path for path in paths if overwrite and _is_ours(path) and not _holds(path, source)]
    for path in paths:
        if path not in earlier:
            refuse_existing(path)
    with staging() as draft_of:
        drafts = list(map(draft_of, paths))
        yield drafts
        for folder_draft in filter(Path.is_dir, drafts):
            (folder_draft / OUTPUT_MARKER).write_bytes(_marking(folder_draft))
        for path in filter(_is_ours, earlier):  # asked again, since the work may have taken hours
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _holds(path: Path, other: object) -> bool:
    return isinstance(other, str | os.PathLike) and Path(other).resolve().is_relative_to(path.resolve())


def _marking(folder: Path) -> bytes:
    """The tag, and a digest that shows whether a file has since been added to the folder or changed."""
    digest = hashlib.sha256()
    for path in sorted(each for each in folder.rglob("*") if each.is_file() and each.name != OUTPUT_MARKER):
        with path.open("rb") as file:
            digest.update(
                os.fsencode(path.relative_to(folder)) + hashlib.file_digest(file, "sha256").digest()
            )
    return f"{SOFTWARE}\n{digest.hexdigest()}\n".encode()


def _is_ours(path: Path) -> bool:
    """Whether a file has our tag, or a folder is just as we left it."""
    kind, tag = kind_of(path), SOFTWARE.encode()
    if path.is_symlink():
        return False
    with suppress(OSError, ValueError, av.FFmpegError):
        if path.is_dir():
            return (path / OUTPUT_MARKER).read_bytes() == _marking(path)
        if kind in (".gif", ".png"):
            with Image.open(path) as image:
                return image.info.get("comment") == tag or image.info.get("Software") == SOFTWARE
        if kind in (".tif", ".tiff"):
            with tifffile.TiffFile(path) as stack:
                return stack.pages.first.software == SOFTWARE
        with path.open("rb") as file:
            if kind == ".mp4":
                with open_container(file, "mp4") as movie:
                    return movie.metadata.get("comment") == SOFTWARE
            file.seek(-len(tag), os.SEEK_END)  # where a .npy, a .npz and a .onnx have it
            return file.read() == tag
    return False
