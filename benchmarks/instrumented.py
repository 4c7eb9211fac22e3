"""Run a `precnet` command, and record how long the network's own programs took, and its memory.

python benchmarks/instrumented.py REPORT.json predict clip.mp4 --out out.mp4
"""

import json
import resource
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from precnet_keras.cli import quiet
from precnet_keras.cli.main import main

calls: dict[Any, list[tuple[float, float]]] = defaultdict(list)  # when each ended, and how long it took
report: dict[str, float] = {"import_mb": psutil.Process().memory_info().rss / 2**20, "keras": False}


def timed(make: Callable[..., Any]) -> Callable[..., Any]:
    """Something that makes programs, whose calls are then recorded for each set of shapes."""
    from keras import tree

    def making(*arguments: Any, **keywords: Any) -> Any:
        program = make(*arguments, **keywords)
        if program is None or hasattr(program, "timed"):
            return program

        def call(*inputs: Any) -> Any:
            began, outputs = time.time(), program(*inputs)
            for each in tree.flatten(outputs):
                getattr(each, "block_until_ready", bool)()  # JAX returns before it has computed.
            shapes = tuple(str(getattr(x, "shape", "")) for x in tree.flatten(inputs))
            calls[program, shapes].append((time.time(), time.time() - began))
            return outputs

        # A kept trace is made from the concrete function of a compiled one.
        vars(call).update(timed=True, get_concrete_function=getattr(program, "get_concrete_function", None))
        return call

    return making


def _with_timing(make: Callable[..., None], attribute: str) -> Callable[..., None]:
    """One of Keras's methods that leave a program in an attribute of the model."""

    def making(model: Any, *arguments: Any) -> None:
        make(model, *arguments)
        setattr(model, attribute, timed(getattr)(model, attribute))

    return making


def install() -> None:
    """Record the calls of every program that is made from now on."""
    import keras

    from precnet_keras.backend.current import BACKEND

    for name in ("compiled", "kept_trace"):
        setattr(BACKEND, name, timed(getattr(BACKEND, name)))
    for task in ("train", "predict"):
        name = f"make_{task}_function"
        setattr(keras.Model, name, _with_timing(getattr(keras.Model, name), f"{task}_function"))


def load_keras(load: Callable[[], None] = quiet.load_keras) -> None:
    load()
    if not report["keras"]:
        report.update(keras=True, import_mb=psutil.Process().memory_info().rss / 2**20)
        install()


if __name__ == "__main__":
    quiet.load_keras = load_keras
    path, status = Path(sys.argv.pop(1)), main()
    # A program's first call also traces and compiles, so it counts as one of the later ones.
    totals = {
        key: len(each) * statistics.fmean(seconds for _, seconds in each[1:])
        for key, each in calls.items()
        if len(each) > 1
    }
    first = calls[max(totals, key=totals.__getitem__)][0][0] if totals else time.time()
    report["network"], report["first"] = sum(totals.values()), first - psutil.Process().create_time()
    report["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    path.write_text(json.dumps(report))
    sys.exit(status)
