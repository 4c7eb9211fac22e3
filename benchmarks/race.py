"""Time several programs in turn, each in its own process."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import psutil


class Result(NamedTuple):
    """Seconds for the first call and for the quickest later one, and what that one returned.

    `peak` is the most MB that the process held, and `imported` what it held before it made its model.
    """

    first: float
    warm: float
    output: Any
    peak: float
    imported: float


_imported = 0.0


def mark_imported() -> None:
    """Say that this process has imported its libraries."""
    global _imported
    _imported = psutil.Process().memory_info().rss / 2**20


def _serve(make: Callable[[], Callable[[], Any]], pipe: Connection) -> None:
    call = make()
    while pipe.recv():
        began = time.perf_counter()
        output = call()
        seconds = time.perf_counter() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
            2**20 if sys.platform == "darwin" else 2**10
        )
        pipe.send((seconds, output, peak, _imported))
        del output


def race(makers: Sequence[Callable[[], Callable[[], Any]]], rounds: int, agree: bool = True) -> list[Result]:
    """Call each maker's function once, then `rounds` times in turn, so that a busy host slows them all alike.

    With `agree`, the first outputs that there are must match within 1e-4, so that all do the same work.
    """
    context = multiprocessing.get_context("spawn")
    pipes, workers, firsts = [], [], []

    def call(pipe: Connection) -> Any:
        time.sleep(0.2)  # the last runner's threads go on spinning for a moment
        pipe.send(True)
        return pipe.recv()

    for make in makers:
        near, far = context.Pipe()
        workers.append(context.Process(target=_serve, args=(make, far), daemon=True))
        workers[-1].start()
        far.close()
        pipes.append(near)
        firsts.append(call(near))
    for _, output, *_ in firsts[1:]:
        if agree and output is not None:
            np.testing.assert_allclose(output, firsts[0][1], atol=1e-4)
    timed = [[call(pipe) for pipe in pipes] for _ in range(rounds)]
    for pipe, worker in zip(pipes, workers, strict=True):
        pipe.send(False)
        worker.join()
    return [
        Result(first[0], *min(calls, key=lambda each: each[0])[:2], *calls[-1][2:])
        for first, calls in zip(firsts, zip(*timed, strict=True), strict=True)
    ]
