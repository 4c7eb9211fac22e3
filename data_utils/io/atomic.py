"""Outputs that appear whole or not at all, and that replace nothing unless they are meant to."""

import errno
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from precnet_keras.data_utils.io.errors import InputError, WriteError

STAGING_PREFIX = ".partial-"
_SCRATCH_PREFIX = "precnet-scratch-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NEARLY_FULL_BYTES = 2**20

PathLike = str | os.PathLike[str]


def refuse_existing(path: PathLike) -> None:
    """Raise if something is at `path`, or if it cannot be written. Call it before the work."""
    if os.path.lexists(path):
        raise InputError(f"{path} already exists. Choose another name, or remove it first.")
    require_writable(path)


def require_writable(path: PathLike) -> None:
    """Raise unless `path` can be made, or is a folder that can be written into."""
    whole = Path(path).absolute()
    folder = next(each for each in (whole, *whole.parents) if os.path.lexists(each))
    if not folder.is_dir():
        raise InputError(f"{path} cannot be written, because {folder} is not a folder.")
    try:  # Only a real attempt knows about permissions, read-only disks and the names that a disk allows.
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder) as trial:
            for part in whole.relative_to(folder).parts:
                Path(trial, part).mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error


@contextmanager
def staged(path: PathLike, *, replace: bool = False) -> Iterator[Path]:
    """Yield a hidden path of the same name to write a file or folder to, and move it to `path` on success.

    On an error in the writing nothing is left behind. If something else has taken `path` by the end, that is
    left alone: the work is kept under a numbered name, which an `InputError` gives.

    Args:
        replace: Replace a file at `path` instead, in one step.
    """
    with staging(replace=replace) as draft_of:
        yield draft_of(path)


@contextmanager
def staging(*, replace: bool = False) -> Iterator[Callable[[PathLike], Path]]:
    """As `staged`, for outputs that belong together. It yields a function from a path to its draft.

    Drafts for one folder share a hidden folder. The first one that was asked for is the last to appear.
    """
    drafts: dict[Path, Path] = {}
    hidden: dict[Path, str] = {}
    with ExitStack() as stack:

        def draft_of(path: PathLike) -> Path:
            path = Path(path)
            if path.parent not in hidden:
                stack.enter_context(folder_while_needed(path.parent))
                folder = tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=path.parent)
                hidden[path.parent] = str(Path(stack.enter_context(folder)))
            return drafts.setdefault(path, Path(hidden[path.parent], path.name))

        try:
            yield draft_of
            for draft in filter(Path.is_file, drafts.values()):
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
        except Exception as error:
            # An error that names a draft is worded again, with the path that the user knows.
            worded = isinstance(error, WriteError) and not _concerns(error, *hidden.values())
            if drafts and not worded and (number := _lack_of_room(error)):
                raise _no_room(number, next(iter(drafts))) from error
            raise
        taken = [] if replace else list(filter(os.path.lexists, drafts))
        places = _free_places(list(drafts)) if taken else list(drafts)
        for draft, place in reversed(list(zip(drafts.values(), places, strict=True))):
            draft.replace(place)
    if taken:
        raise InputError(
            f"{taken[0]} already exists, and was left as it is. The result is in {places[0]} instead."
        )


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. If it fills up, the error says that it is the temporary one."""
    try:
        with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX) as folder:
            yield Path(folder)
    except OSError as error:
        scratch = os.path.join(tempfile.gettempdir(), _SCRATCH_PREFIX)
        if error.errno in _NO_ROOM and _concerns(error, scratch):
            raise WriteError(error.errno) from error
        raise


def _concerns(error: OSError, *prefixes: str) -> bool:
    """Whether it is about a path that starts with any of these."""
    return any(str(path).startswith(prefixes) for path in (error.filename, error.filename2))


def _lack_of_room(error: Exception) -> int | None:
    """The `errno` of a full disk, if that is the cause. TensorFlow and HDF5 may give only its message."""
    causes = () if isinstance(error, InputError) else (error, error.__context__)
    for cause, number in itertools.product(causes, _NO_ROOM):
        if getattr(cause, "errno", None) == number or os.strerror(number) in str(cause):
            return number
    return None


def _no_room(number: int, path: Path) -> WriteError:
    """Blame the disk that is full: libraries also write to the temporary folder on the way to `path`."""
    temporary, own = (shutil.disk_usage(each).free for each in (tempfile.gettempdir(), path.parent))
    return WriteError(number, None if temporary < _NEARLY_FULL_BYTES < own else path)


@contextmanager
def folder_while_needed(folder: Path) -> Iterator[None]:
    """Make a folder, and take away what was made if the work fails."""
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for each in made:
            with suppress(OSError):  # Something else has been put in it.
                each.rmdir()
        raise


def _free_places(paths: Sequence[Path]) -> list[Path]:
    """The paths with one number added to each, so that the files of a set still belong together."""
    numbered = ([path.with_stem(f"{path.stem}-{number}") for path in paths] for number in itertools.count(2))
    return next(places for places in numbered if not any(map(os.path.lexists, places)))
