"""Keep a stream's traced step: in memory, for quick calls, and for later commands in the compile cache.

A trace depends on all the Python that made it. So it is stored only by a process that runs nothing but the
package, whose source is then part of each entry's name.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from precnet_keras.backend import compile_cache
from precnet_keras.backend.current import BACKEND
from precnet_keras.data_utils.io import user_code

Function = Callable[..., Any]


def compiled(function: Function, identity: object, like: Function) -> Function:
    """`BACKEND.compiled`, which later commands need not trace again.

    Args:
        identity: Something whose `repr` holds all that the function depends on, beside its arguments.
        like: Gives, for the same arguments, something that is nested as the function's result is.
    """
    folder = compile_cache.start()
    if not (BACKEND.keeps_traces and BACKEND.on_cpu_path()):
        return BACKEND.compiled(function, True)
    folder = folder if user_code.only_ours else None
    programs: dict[Any, Function] = {}

    def call(*arguments: Any) -> Any:
        leaves = tree.flatten(arguments)
        tensors = [
            ops.convert_to_tensor(x) if isinstance(x, np.ndarray) else x for x in leaves if x is not None
        ]
        kinds = tuple(x if x is None else (tuple(x.shape), x.dtype.name) for x in leaves)

        def flat(*given: Any) -> list[Any]:
            rest = iter(given)
            packed = tree.pack_sequence_as(arguments, [x if x is None else next(rest) for x in leaves])
            return tree.flatten(function(*packed))

        # The names of a dict's entries, such as clamps, tell programs apart too.
        if (key := (kinds, repr(tree.map_structure(lambda _: 0, arguments)))) not in programs:
            programs[key] = BACKEND.kept_trace(flat, tensors, folder and folder / _name(key, identity))
        return tree.pack_sequence_as(like(*arguments), programs[key](*tensors))

    return call


def _name(*facts: object) -> str:
    return "trace_" + hashlib.sha256(repr((*facts, keras.__version__, _source())).encode()).hexdigest()


@functools.cache
def _source() -> str:
    """A checksum of the package's code."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(file for part in package.iterdir() for file in (part, *part.rglob("*.py"))):
        digest.update(path.read_bytes() if path.suffix == ".py" else b"")
    return digest.hexdigest()
