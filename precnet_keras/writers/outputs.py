"""The life of an output: it is checked before the work, appears whole, and replaces only its own like."""

import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from precnet_keras.data_utils import ownership
from precnet_keras.data_utils.io.atomic import refuse_existing, staging
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.live import is_live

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
            ownership.tag(path)
        return
    earlier = [x for x in paths if overwrite and ownership.is_replaceable(x) and not _holds(x, source)]
    for path in paths:
        if path not in earlier:
            refuse_existing(path)
    with staging() as draft_of:
        drafts = list(map(draft_of, paths))
        yield drafts
        for folder_draft in filter(Path.is_dir, drafts):
            ownership.tag(folder_draft)
        for path in filter(
            ownership.is_replaceable, earlier
        ):  # asked again, since the work may have taken hours
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _holds(path: Path, other: object) -> bool:
    return isinstance(other, str | os.PathLike) and Path(other).resolve().is_relative_to(path.resolve())
