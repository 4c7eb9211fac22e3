"""Time every command and Python call, on each backend and in ONNX. Run it on an idle machine."""

import argparse
import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from commands import COMMANDS, GROWING, INPUTS, Bench
from contestants import (
    HEIGHT,
    PYTHON_CALLS,
    WIDTH,
    Case,
    dis,
    first_frame,
    matrix_product,
    onnx_runtime,
    ours,
    peer,
    python_call,
)
from race import race

from precnet_keras.catalog.pretrained import DEFAULT, PACKAGED
from precnet_keras.cli import options

BACKENDS = ("tensorflow", "jax", "torch")
AGAINST_PEER = [
    Case(preset, task, batch, 4 if (preset, task, batch) == ("precnet", "train", 4) else 10)
    for preset in ("precnet", "precnet_small")
    for task in ("predict", "train", "stream")
    for batch in ((1,) if task == "stream" else (1, 4))
]
Rows: TypeAlias = Iterator[dict[str, object]]


class Part(NamedTuple):
    """The part of the sweep to run. A row is kept if each of the `words` is one of its own."""

    rounds: int
    backends: Sequence[str]
    words: Sequence[str]

    def has(self, *own: object) -> bool:
        return set(self.words) <= set(map(str, own))


def _direct_gflop(case: Case) -> float:
    """What the peer computes in one call. A training step counts as three forward passes."""
    kernels = [array.size for array in case.weights() if array.ndim == 4]
    top_down = sum(size / 4 ** (i % 3) for i, size in enumerate(kernels[:3] + kernels[5:]))
    bottom_up = kernels[3] + kernels[4] / 4
    macs = case.frames * top_down + (case.frames - (case.task != "stream")) * bottom_up
    return 2 * macs * HEIGHT * WIDTH * case.batch * (3 if case.task == "train" else 1) / 1e9


def against_peer(part: Part) -> Rows:
    """PreCNet beside the faster of plain and compiled PyTorch. In a list, the peer's figure is last."""
    for case in (each for each in AGAINST_PEER if part.has(*each[:3])):
        *us, plain, compiled, product = race(
            [
                *(partial(ours, case, backend=backend) for backend in part.backends),
                *(partial(peer, case, compiled=compiled) for compiled in (False, True)),
                matrix_product,
            ],
            part.rounds,
        )
        best, rate = min(plain, compiled, key=lambda result: result.warm), 2 * 2048**3 / product.warm / 1e9
        yield {
            "Model": case.preset,
            "Call": f"{case.task}, {case.batch} x {case.frames}",
            "Peer, s": f"{best.warm:.2f}",
            **{name: f"{best.warm / each.warm:.2f}" for name, each in zip(part.backends, us, strict=True)},
            "Share of the product rate": f"{_direct_gflop(case) / us[0].warm / rate:.0%} of {rate:.0f}",
            "First call, s": ", ".join(f"{each.first:.0f}" for each in (*us, best)),
            "MB above the import": ", ".join(f"{each.peak - each.imported:.0f}" for each in (*us, best)),
        }


def against_plain(part: Part) -> Rows:
    """The other networks' speed-up over the backend's own convolution, in `predict`."""
    for preset in filter(part.has, ("prednet", "convlstm_small", "predrnn_small", "simvp_small")):
        row: dict[str, object] = {"Model": preset}
        for backend in part.backends:
            program = partial(ours, Case(preset, "predict"), backend=backend)
            fast, plain = race([program, partial(program, plain=True)], part.rounds, agree=False)
            row[backend] = f"{plain.warm / fast.warm:.2f}"
        yield row


def streaming(part: Part) -> Rows:
    """Frames a second through `Stream.observe`, and through an export."""
    for case in (Case(name, "stream", 1, 20) for name in filter(part.has, PACKAGED)):
        programs = [
            *(partial(ours, case, backend=name) for name in part.backends),
            partial(onnx_runtime, case),
        ]
        results = zip((*part.backends, "ONNX Runtime"), race(programs, part.rounds, agree=False), strict=True)
        yield {"Model": case.preset} | {name: f"{case.frames / each.warm:.0f}" for name, each in results}


def sizes(part: Part) -> Rows:
    """A stream of the default model, beside extrapolation along OpenCV's DIS flow."""
    for size in [(128, 160), (720, 1280), (2160, 3840)]:
        us, opencv = race([partial(first_frame, DEFAULT, size), partial(dis, size)], part.rounds, agree=False)
        yield {
            "Size": "{}x{}".format(*size),
            "First frame, s": f"{us.first:.0f}",
            "Then, frames a second": f"{1 / us.warm:.1f}",
            "DIS": f"{1 / opencv.warm:.1f}",
            "Peak MB": f"{us.peak:.0f}",
        }


def calls(part: Part) -> Rows:
    """Python calls on 20 frames: the first call's seconds, a later one's, and that over the network's own."""
    for name, size in itertools.product(PYTHON_CALLS, INPUTS):
        if part.has(name, size):
            programs = [partial(python_call, name, INPUTS[size][1:], backend) for backend in part.backends]
            results = zip(part.backends, race(programs, part.rounds, agree=False), strict=True)
            yield {"Call": f"`{name}`", "Input": size} | {
                backend: f"{x.first:.0f}, {x.warm:.2f}, {x.warm / x.output:.2f}" for backend, x in results
            }


def commands(part: Part) -> Rows:
    """Commands with an empty cache and with a warm one, beside the work that they cannot avoid."""
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for (name, command), size, backend in itertools.product(COMMANDS.items(), INPUTS, part.backends):
            applies = (command.sized or size == "small") and backend in (command.backends or BACKENDS)
            if applies and part.has(name, size):
                bench.forget()
                cold, warm = bench.time(command, backend, size), bench.time(command, backend, size)
                yield {
                    **{"Command": f"`{name}`", "Input": size, "Backend": backend},
                    "Cold: first result, s": f"{cold.first:.0f}",
                    "Warm, s": f"{warm.total:.1f}",
                    "Import, network, coding, s": ", ".join(f"{x:.1f}" for x in warm.unavoidable),
                    "Over their sum": f"{warm.total / sum(warm.unavoidable):.2f}" if warm.importing else "",
                    "MB above the import: cold, warm": f"{cold.memory:.0f}, {warm.memory:.0f}",
                }


def growth(part: Part) -> Rows:
    """Commands on ten times the frames, steps or clips, with a warm cache."""
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for name in filter(part.has, GROWING):
            timed = partial(bench.time, COMMANDS[name], part.backends[0], "small")
            *_, short, long = (timed(times) for times in (1, 10, 1, 10))
            yield {
                "Command": f"`{name}`",
                "Seconds": f"{short.total:.1f}, {long.total:.1f}",
                "MB above the import": f"{short.memory:.0f}, {long.memory:.0f}",
            }


def memory(part: Part) -> Rows:
    """Long streams, and training that recomputes, for `precnet_small`."""
    training = Case("precnet_small", "train", 4)
    jobs = {
        f"Stream {2 * n:,} frames": partial(ours, Case("precnet_small", "stream", 1, n)) for n in (50, 500)
    }
    jobs["Train on 4 x 10 frames, recomputing"] = partial(ours, training, recompute=True)
    jobs["The peer's training step"] = partial(peer, training)
    for name, job in jobs.items():
        [result] = race([job], 1)
        seconds = result.warm * (2 if job.args[0].task == "stream" else 1)
        yield {"Job": name, "Seconds": f"{seconds:.2f}", "Peak MB": f"{result.peak:.0f}"}


TABLES = {
    table.__name__: table
    for table in (against_peer, against_plain, streaming, sizes, calls, commands, growth, memory)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--only", nargs="+", default=(), metavar="WORD", help="such as: precnet_small train")
    parser.add_argument("--rounds", type=options.count, default=3, help="timed calls of each program")
    args = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares a GPU with the peer
    os.environ["PRECNET_COMPILE_CACHE_MB"] = "0"  # so that a first call is a first call
    for name in args.tables:
        print(f"\n{TABLES[name].__doc__}\n")
        for number, row in enumerate(TABLES[name](Part(args.rounds, args.backends, args.only))):
            if number == 0:
                print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
            print("| " + " | ".join(map(str, row.values())) + " |", flush=True)


if __name__ == "__main__":
    main()
