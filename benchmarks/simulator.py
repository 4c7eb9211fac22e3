"""How fast the simulator renders on all cores. Run it on an idle machine: python benchmarks/simulator.py"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial

from precnet_keras.cli import options
from precnet_keras.data_utils.sinav import Settings, Split, save


def read(split: Split) -> None:
    for clip in split:
        for _ in clip.frames:
            pass


def write(split: Split) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save(folder, [split])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=options.count, default=12, help="training worlds in each case")
    parser.add_argument("--workers", type=options.count, help="threads (default: all cores)")
    args = parser.parse_args()
    train = partial(Split, "train", args.worlds, workers=args.workers)
    test = partial(Split, "test", max(args.worlds // 6, 1), workers=args.workers)
    cases: dict[str, tuple[Callable[[Split], None], Split]] = {
        "128x418, RGB and depth, written to disk": (write, train(channels=["depth"])),
        "128x418, all channels, in Python": (read, train()),
        "128x418, ten levels of each world, written to disk": (write, test(channels=["depth"])),
        "64x208, RGB and depth, written to disk": (write, train(Settings((64, 208)), channels=["depth"])),
    }
    write(Split("train", 1, Settings(frames=1)))  # compile, or load what is compiled
    print("| Case | Frames a second | CPU ms a frame |\n|---|---|---|")
    for name, (work, split) in cases.items():
        wall, cpu = time.perf_counter(), time.process_time()
        work(split)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        frames = len(split) * split.settings.frames
        print(f"| {name} | {frames / wall:.0f} | {1000 * cpu / frames:.1f} |", flush=True)


if __name__ == "__main__":
    main()
