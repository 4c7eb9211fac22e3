"""Turn a checkpoint of the original PreCNet or PredNet program into a .keras file."""

import argparse
from pathlib import Path

from precnet_keras.cli import options, quiet
from precnet_keras.data_utils.io.atomic import refuse_existing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a whole .h5 model, or a _weights.hdf5 beside its _model.json")
    add("--out", type=Path, metavar="FILE", help="default: the same name with .keras, in this folder")
    add("--fps", type=options.positive, metavar="N", help="the frame rate that it was trained at")
    add(
        "--saved-by",
        choices=("tensorflow", "theano"),
        help="the backend that saved it, if the file does not say",
    )


def run(args: argparse.Namespace) -> None:
    out = args.out or Path(f"{Path(args.model).stem}.keras")
    refuse_existing(out)
    quiet.load_keras()
    from precnet_keras.checkpoints import convert

    model = convert(args.model, out, args.fps, args.saved_by)
    print(f"Wrote {out}: {type(model.network).__name__}, {model.count_params():,} parameters.")
