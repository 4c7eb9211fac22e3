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

import keras
from packaging.version import Version

from precnet_keras.data_utils.io.download import cache_folder
from precnet_keras.data_utils.io.errors import InputError

_LIMIT, _USUAL_MEGABYTES = "PRECNET_COMPILE_CACHE_MB", 500
_SETTINGS = ("XLA_FLAGS", "TF_XLA_FLAGS", "TF_ENABLE_ONEDNN_OPTS", "TF_NUM_INTRAOP_THREADS")
_FIRST_TENSORFLOW, _FIRST_JAX = (
    Version("2.22"),
    Version("0.10"),
)  # the earliest whose caches we have tested on a CPU


@functools.cache
def start() -> None:
    """Turn the cache on for this process, unless the user has set up one of their own.

    TensorFlow reads its flags once, as it first looks for devices. After that, this has no effect on it.
    """
    limit = os.environ.get(_LIMIT, "").strip() or str(_USUAL_MEGABYTES)
    if not limit.isdecimal():
        raise InputError(f"{_LIMIT} must be a whole number of megabytes, but is {limit!r}.")
    on_jax = keras.backend.backend() == "jax"
    if int(limit) and os.name == "posix" and (_jax_has_none() if on_jax else _tensorflow_has_none()):
        with contextlib.suppress(OSError, InputError):  # Without a cache, everything is only slower.
            working = _open(cache_folder().absolute() / "compiled", int(limit) * 10**6)
            (_tell_jax if on_jax else _tell_tensorflow)(working)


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

    libraries = ("jax", "jaxlib") if keras.backend.backend() == "jax" else ("tensorflow",)
    facts = [
        *((name, importlib.import_module(name).__version__) for name in libraries),
        *(
            binding.get_process_triple(),
            binding.get_host_cpu_name(),
            binding.get_host_cpu_features().flatten(),
        ),
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        *map(os.environ.get, _SETTINGS),
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _jax_has_none() -> bool:
    import jax

    theirs = jax.config.jax_compilation_cache_dir or not jax.config.jax_enable_compilation_cache
    return not theirs and Version(jax.__version__) >= _FIRST_JAX


def _tell_jax(folder: Path) -> None:
    import jax

    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_enable_xla_caches", "none")  # or the folder is part of every key


def _tensorflow_has_none() -> bool:
    """Flags that do not begin with a dash are the name of a file, which nothing can be added to."""
    import tensorflow as tf

    flags = os.environ.get("TF_XLA_FLAGS", "").strip()
    theirs = "persistent_cache" in flags or flags[:1] not in ("", "-")
    return not theirs and Version(tf.__version__) >= _FIRST_TENSORFLOW


def _tell_tensorflow(folder: Path) -> None:
    import tensorflow as tf

    theirs = os.environ.get("TF_XLA_FLAGS")
    ours = f'--tf_xla_persistent_cache_directory="{folder}" --tf_xla_persistent_cache_device_types=CPU'
    os.environ["TF_XLA_FLAGS"] = f"{theirs or ''} {ours}"
    try:
        tf.config.list_physical_devices()
    finally:
        os.environ.pop("TF_XLA_FLAGS")
        os.environ.update({} if theirs is None else {"TF_XLA_FLAGS": theirs})
