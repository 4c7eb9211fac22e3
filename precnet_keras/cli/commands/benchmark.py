"""Score models on one of the field's benchmarks, or first train them alike.

NAME is moving-mnist, kth, caltech, caltech-openstl or eigen-depth. MODEL is anything that `evaluate` takes.
With --minutes or --steps it may also be a preset, or a Keras model as FILE.py:NAME, which is then trained.
"""

import argparse
import json
import sys
from contextlib import redirect_stdout

from precnet_keras.cli import footage, options

_OPTIONS = ("clips", "steps", "minutes", "seeds", "out", "train_data", "batch_size", "rate")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME")
    add("models", nargs="+", metavar="MODEL")
    add("--data", metavar="PATH", help="as it is published, or prepared (default: Keras fetches MNIST)")
    add("--clips", type=options.count, metavar="N", help="score only so many")
    add = parser.add_mutually_exclusive_group().add_argument
    for name, text in (("json", "JSON"), ("markdown", "Markdown"), ("latex", "LaTeX"), ("csv", "CSV")):
        add(f"--{name}", action="store_const", const=name, dest="form", help=f"print {text}")

    training = parser.add_argument_group("training")
    add = training.add_mutually_exclusive_group().add_argument
    add("--minutes", type=options.positive, metavar="N", help="train each model for this long")
    add("--steps", type=options.count, metavar="N")
    add = training.add_argument
    add("--seeds", type=options.count, metavar="N", help="train each this many times (default: 1)")
    add("--out", metavar="DIR", help="gets the runs and their scores; the same command goes on from there")
    add("--train-data", metavar="PATH", help="default: --data; for Caltech, KITTI")
    add("--batch-size", type=options.count, metavar="N")
    add("--rate", type=options.positive, metavar="X", help="the highest learning rate, for all models")


def run(args: argparse.Namespace) -> None:
    footage.start([], args.data)
    from precnet_keras.benchmarking.running import benchmark

    with redirect_stdout(sys.stderr):  # What a user's code prints is not part of the report.
        report = benchmark(args.name, args.models, args.data, **options.given(args, _OPTIONS))
    shown = getattr(report, f"to_{'dict' if args.form == 'json' else args.form}")() if args.form else report
    print(json.dumps(shown, indent=2, allow_nan=False) if args.form == "json" else shown)
