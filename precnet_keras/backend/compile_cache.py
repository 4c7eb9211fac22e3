"""Keep what XLA compiles, so that a machine compiles each program once.

XLA stops at an entry that it cannot read or write. So each process gives it a temporary folder of its own,
with links to the entries that are known to be whole, and stores the new ones as it exits. An entry's name
holds a checksum of what was stored, and one that no longer matches is dropped.
"""

import atexit
import contextlib
import functools
import hashlib
import importlib
import os
import shutil
import stat
import tempfile
import zlib
from pathlib import Path

from precnet_keras.backend.current import BACKEND
from precnet_keras.data_utils.io.download import cache_folder
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.prefetch import usable_cores

_LIMIT, _USUAL_MEGABYTES = "PRECNET_COMPILE_CACHE_MB", 500
_SETTINGS = ("XLA_FLAGS", "TF_XLA_FLAGS", "TF_ENABLE_ONEDNN_OPTS", "TF_NUM_INTRAOP_THREADS")


@functools.cache
def start() -> Path | None:
    """Turn the cache on for this process, unless the user has set up one of their own. Returns its folder."""
    limit = os.environ.get(_LIMIT, "").strip() or str(_USUAL_MEGABYTES)
    if not limit.isdecimal():
        raise InputError(f"{_LIMIT} must be a whole number of megabytes, but is {limit!r}.")
    if int(limit) and os.name == "posix" and BACKEND.can_cache():
        with contextlib.suppress(OSError, InputError):  # Without a cache, everything is only slower.
            BACKEND.cache_in(folder := _open(cache_folder().absolute() / "compiled", int(limit) * 10**6))
            return folder
    return None


def _open(store: Path, limit: int) -> Path:
    """A folder for XLA to work in."""
    store.mkdir(0o700, parents=True, exist_ok=True)
    owner = store.stat()
    if owner.st_uid != os.getuid() or stat.S_IMODE(owner.st_mode) & 0o077:
        raise PermissionError("Entries are machine code, so nobody else may have been able to write them.")
    key, working = _key(), Path(tempfile.mkdtemp(prefix="precnet-xla-"))
    atexit.register(_close, working, store, key, limit, os.getpid())
    for entry in store.glob(f"{key}.*.*"):
        _, seal, name = entry.name.split(".", 2)
        with contextlib.suppress(OSError):  # Two processes may have stored the same program.
            if seal == _seal(entry.read_bytes()):
                (working / name).symlink_to(entry)
            else:
                entry.unlink()
    return working


def _close(working: Path, store: Path, key: str, limit: int, process: int) -> None:
    """Store the new entries, and then drop the oldest ones that are over the limit."""
    if process != os.getpid():  # a forked child, whose parent is still at work
        return
    with contextlib.suppress(OSError):
        for new in working.iterdir():
            if not new.is_symlink() and new.suffix != ".tmp":
                with tempfile.NamedTemporaryFile(dir=store, delete=False) as draft:
                    draft.write(program := new.read_bytes())
                    draft.flush()
                    os.fsync(draft.fileno())
                os.replace(draft.name, store / f"{key}.{_seal(program)}.{new.name}")
    with contextlib.suppress(OSError):
        for entry in sorted(store.iterdir(), key=lambda each: -each.stat().st_mtime):
            if (limit := limit - entry.stat().st_size) < 0:
                entry.unlink()
    shutil.rmtree(working, ignore_errors=True)


def _seal(program: bytes) -> str:
    return f"{len(program)}-{zlib.crc32(program):08x}"


def _key() -> str:
    """What a program depends on beside its own text, which XLA puts into the entry's name."""
    from llvmlite import binding

    facts = [
        *((name, importlib.import_module(name).__version__) for name in BACKEND.libraries),
        binding.get_process_triple(),
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
        usable_cores(),
        *map(os.environ.get, _SETTINGS),
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
