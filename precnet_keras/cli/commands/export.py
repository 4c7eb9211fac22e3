"""Write one step of a model, with explicit state, as ONNX or as a SavedModel."""

import argparse
from pathlib import Path

from precnet_keras.cli import footage, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file, a run folder or a pretrained name")
    add("--out", required=True, type=Path, help="a .onnx file, or else a folder for a SavedModel")
    add("--size", type=options.size, metavar="HxW", help="of the frames (default: the model's)")
    add("--channels", type=int, metavar="N", help="1 makes a colour model take and give grey frames")


def run(args: argparse.Namespace) -> None:
    footage.start([args.out])
    from precnet_keras.checkpoints import load_model
    from precnet_keras.exporting.step import export

    export(load_model(args.model), args.out, args.size, channels=args.channels, overwrite=False)
    print(f"Wrote {args.out}.")
