"""Simulate a drive, and show and score what the packaged models make of it. Nothing is downloaded."""

import argparse
import itertools
from pathlib import Path

from precnet_keras.cli import footage, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="(default: a new folder, precnet-demo)")
    parser.add_argument("--seed", type=options.whole, default=0, metavar="N", help="picks the world")


def run(args: argparse.Namespace) -> None:
    names = itertools.chain(["precnet-demo"], (f"precnet-demo-{n}" for n in itertools.count(2)))
    out = args.out or next(path for path in map(Path, names) if not path.exists())
    footage.start([out])
    from precnet_keras.demo import demo

    print(demo(out, args.seed))
    print(f"\nWrote {out / 'demo.gif'}. For footage of your own: precnet predict VIDEO --out prediction.gif")
