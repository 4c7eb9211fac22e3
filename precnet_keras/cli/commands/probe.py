"""List a model's units, or record any of them along some footage.

FILE is a .npz with an array for each unit, the source's `frame` numbers and `seconds`, and the names of the
units' `axes`. Without SOURCE, the units are listed.
"""

import argparse
from pathlib import Path

from precnet_keras.catalog.pretrained import DEFAULT
from precnet_keras.cli import footage, options
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.wording import counted


def _clamp(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a form like Rtd1=0.5, but got {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="FILE")
    add("--units", nargs="+", metavar="UNIT", help="(default: all)")
    add("--reduce", choices=("mean", "centre"), help="keep each map's mean, or its central position")
    add("--channels", nargs="+", type=options.whole, metavar="N", help="keep only these channels")
    add("--silence", nargs="+", default=[], metavar="UNIT", help="hold these at zero")
    add("--clamp", nargs="+", default=[], type=_clamp, metavar="UNIT=X", help="hold these at a value")
    add(
        "--during",
        nargs=2,
        type=options.whole,
        metavar=("START", "STOP"),
        help="hold them only for these frames",
    )
    add("--iterations", type=options.count, metavar="N", help="run the two phases N times on each frame")
    add("--every-iteration", action="store_true", help="record them all, and not only the last")
    options.add_signals(parser)
    footage.add_arguments(parser, DEFAULT, nargs="?")


def run(args: argparse.Namespace) -> None:
    if (args.source is None) != (args.out is None):
        raise InputError("To record, give both SOURCE and --out. To list the units, give neither.")
    if args.during and not (args.silence or args.clamp):
        raise InputError("--during is for --silence and --clamp.")
    footage.start([args.out] if args.out else [], args.source)
    from precnet_keras.checkpoints import load_model
    from precnet_keras.inference.clamps import Lesion
    from precnet_keras.inference.probing import list_units, probe_stream
    from precnet_keras.writers.probe import write_units

    model = load_model(args.model)
    if args.source is None:
        print(f"{'Unit':<10}{'Size':<8}{'Channels':<10}Entry t has seen")
        for name, unit in list_units(model).items():
            seen = "frame t" if unit.sees_frame else "frame t - 1"
            print(f"{name:<10}{f'1/{2**unit.level}':<8}{unit.channels:<10}{seen}")
        return
    held = dict.fromkeys(args.silence, 0.0) | dict(args.clamp)
    clamp = {name: Lesion(*args.during or ())._replace(value=value) for name, value in held.items()}
    settling = {"iterations": args.iterations, "every_iteration": args.every_iteration}
    stream = probe_stream(model, args.units, args.reduce, args.channels, clamp, **settling)
    frames = write_units(model, stream, args.source, args.out, **footage.given(args, "signals"))
    print(f"Wrote {args.out}: {counted(len(stream.units), 'unit')} over {counted(frames, 'frame')}.")
