"""Write one step of a model, with explicit state, as ONNX or as a SavedModel."""

import argparse
from pathlib import Path

from precnet_keras.cli import footage, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file, a run folder, a pretrained name or FILE.py:NAME")
    add("--out", required=True, type=Path, help="a .onnx file, or else a folder for a SavedModel")
    add("--size", type=options.size, metavar="HxW", help="of the frames (default: the model's)")
    add("--channels", type=int, metavar="N", help="1 makes a colour model take and give grey frames")
    add("--steps", type=options.count, default=1, metavar="N", help="also forecast this many frames")


def run(args: argparse.Namespace) -> None:
    footage.start([args.out])
    from precnet_keras.exporting.step import export

    export(args.model, args.out, args.size, channels=args.channels, steps=args.steps, overwrite=False)
    print(f"Wrote {args.out}.")
