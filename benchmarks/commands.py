"""Every command in a new process, cold and warm, beside the work that it cannot avoid."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import skimage.data
import skimage.transform

SAMPLES = Path(__file__).parents[1] / "tests" / "samples"
INPUTS = {"small": (90, 128, 160), "large": (90, 720, 1280)}  # frames, height and width


class Command(NamedTuple):
    """Its words may hold `{clip}`, `{size}` and `{length}`.

    Attributes:
        length: What `{length}` is: a count of steps or clips that the work grows with.
        sized: Whether the size of the input matters to it.
        backends: Those that it runs on, if not all. One that needs no Keras runs on the first alone.
    """

    words: str
    length: int = 0
    sized: bool = True
    backends: tuple[str, ...] | None = None


_FIRST = ("tensorflow",)
COMMANDS = {
    "predict": Command("predict {clip} --out out.mp4"),
    "depth": Command("depth {clip} --out out.mp4"),
    "surprise": Command("surprise {clip} --out out"),
    "probe": Command("probe {clip} --reduce mean --out out.npz"),
    "evaluate": Command("evaluate precnet_motion {clip}"),
    "train": Command("train {clip} --steps {length} --out out", 10),
    "prepare": Command("prepare {clip} --out out", backends=_FIRST),
    "benchmark": Command(
        "benchmark moving-mnist precnet_small_everyday --data ../digits.npz --clips {length}", 16, False
    ),
    "invariance": Command("invariance preludenet_motion --worlds 1", sized=False),
    "simulate": Command("simulate --out out --worlds 2 --size {size}", backends=_FIRST),
    "export": Command("export precnet_motion --out out.onnx --size {size}", backends=_FIRST),
    "convert": Command(f"convert {SAMPLES}/reference/precnet_rgb.h5 --out out.keras", sized=False),
    "demo": Command("demo --out out", sized=False),
}
GROWING = ("prepare", "evaluate", "train", "benchmark")


class Timing(NamedTuple):
    """Seconds, and MB above what the process held once Keras was imported."""

    total: float
    first: float
    importing: float
    network: float
    coding: float
    memory: float

    @property
    def unavoidable(self) -> tuple[float, float, float]:
        return self.importing, self.network, self.coding


def _encode(frames: Iterator[np.ndarray], path: Path) -> float:
    """Write H.264 as the package does, and return the seconds that FFmpeg took."""
    began, making = time.perf_counter(), 0.0
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": "18", "preset": "veryfast"})
        while (asked := time.perf_counter()) and (frame := next(frames, None)) is not None:
            making += time.perf_counter() - asked
            if not stream.codec_context.is_open:
                stream.height, stream.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return time.perf_counter() - began - making


def _decode(path: Path) -> Iterator[np.ndarray]:
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))


def pan(count: int, height: int, width: int) -> Iterator[np.ndarray]:
    """A window that swings over a photo."""
    photo = np.uint8(255 * skimage.transform.resize(skimage.data.coffee(), (2 * height, 2 * width)))
    for t in range(count):
        top, left = (int(side * (1 + np.sin(t / period)) / 2) for side, period in ((height, 50), (width, 30)))
        yield np.ascontiguousarray(photo[top : top + height, left : left + width])


@functools.cache
def _importing(backend: str) -> float:
    """The seconds of a process that only imports Keras."""
    program, settings = [sys.executable, "-c", "import keras"], os.environ | {"KERAS_BACKEND": backend}
    run = functools.partial(subprocess.run, program, env=settings, check=True, capture_output=True)
    return min(timeit.repeat(run, number=1, repeat=2))


class Bench:
    """A folder with the inputs and a compile cache, in which commands are timed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        digits = np.uint8(255 * skimage.data.binary_blobs(28, n_dim=3, rng=0))
        np.savez(folder / "digits.npz", x_train=digits, x_test=digits)

    def forget(self) -> None:
        """Empty the cache."""
        shutil.rmtree(self.folder / "cache", ignore_errors=True)

    def time(self, command: Command, backend: str, size: str, times: int = 1) -> Timing:
        """Run it once, on an input `times` as long as usual."""
        frames, height, width = INPUTS[size]
        if not (clip := self.folder / f"{size}_{times}.mp4").exists():
            _encode(pan(times * frames, height, width), clip)
        given = {"clip": clip, "size": f"{height}x{width}", "length": times * command.length}
        words = [word.format(**given) for word in command.words.split()]
        settings = os.environ | {"KERAS_BACKEND": backend, "PRECNET_CACHE": str(self.folder / "cache")}
        settings.pop("PRECNET_COMPILE_CACHE_MB", None)
        with tempfile.TemporaryDirectory(dir=self.folder) as work:
            program = [sys.executable, Path(__file__).with_name("instrumented.py"), "report.json", *words]
            began = time.perf_counter()
            done = subprocess.run(program, cwd=work, env=settings, capture_output=True, text=True)
            total = time.perf_counter() - began
            if done.returncode:
                raise RuntimeError(f"precnet {' '.join(words)} failed: {done.stderr[-500:]}")
            report = json.loads(Path(work, "report.json").read_text())
            coding = 0.0
            if str(clip) in words:
                began = time.perf_counter()
                sum(1 for _ in _decode(clip))
                coding += time.perf_counter() - began
            if (movie := Path(work, "out.mp4")).exists():
                coding += _encode(_decode(movie), movie.with_stem("again"))
        memory = report["peak_mb"] - report["import_mb"]
        importing = _importing(backend) if report["keras"] else 0.0
        return Timing(total, report["first"], importing, report["network"], coding, memory)
