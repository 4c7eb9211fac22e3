"""Train a model on footage, or go on with an interrupted run.

DATA is an X_*.hkl file, a folder that `precnet prepare` wrote, or anything that it accepts; or FILE.py:NAME,
a function that makes clips. DATA and RUN may be addresses such as s3://bucket/name. With no options,
pictures fine-tune the packaged precnet_motion. `--preset precnet` trains the paper's network from nothing.
"""

import argparse
from collections.abc import Callable
from typing import Any

from precnet_keras.catalog.presets import PRESETS
from precnet_keras.cli import options, quiet
from precnet_keras.cli.commands.depth import add_camera_arguments
from precnet_keras.data_utils.io import user_code
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.recipes import RECIPES

_NOT_OPTIONS = ("run", "imports", "data", "shares", "out")


def _listed(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    """Numbers may be parted by commas as well as by spaces."""

    def numbers(text: str) -> list[Any]:
        return [kind(each) for each in text.split(",") if each.strip()]

    return numbers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="*", metavar="DATA", help="several are mixed, and the first gives the validation clips")
    add(
        "--shares",
        nargs="+",
        type=options.positive,
        metavar="X",
        help="of each DATA's clips (default: equal)",
    )
    add("--out", required=True, metavar="RUN", help="the folder for model.keras, the logs and the checkpoint")
    add("--val", metavar="DATA", help="default: the folder's val set, or else the tail of every recording")
    add("--preset", metavar="NAME", help=f"{', '.join(PRESETS)}; or a Keras model, as FILE.py:NAME or a file")
    add("--init", metavar="MODEL", help="fine-tune this model")
    add("--recipe", metavar="NAME", help=f"how to train: {', '.join(RECIPES)}")
    add("--seed", type=options.whole, metavar="N", help="default: 0")
    add("--strategy", metavar="NAME", help="auto (default), one, mirrored, multi-worker or tpu:NAME")
    add("--tensorboard", action="store_true", help="also log to RUN/tensorboard")

    add = parser.add_argument_group("changes to the model, which are saved with it").add_argument
    add(
        "--loss",
        metavar="NAME",
        help="the pixel loss: l1 (the papers'), l2, rmse, rmse_ssim, log_mse_ssim or FILE.py:FUNCTION",
    )
    add("--widths", nargs="+", type=_listed(options.count), metavar="N", help="the channels of each level")
    add(
        "--level-weights", nargs="+", type=_listed(float), metavar="X", help="each level's weight in the loss"
    )

    add("--iterations", type=options.count, metavar="N", help="run the two phases N times on each frame")
    add(
        "--keep-peaks",
        action=argparse.BooleanOptionalAction,
        help="keep high values from fading in a forecast (default: for a map of measurements with --horizon)",
    )

    lengths = parser.add_argument_group("length (default: the recipe's)")
    add = lengths.add_mutually_exclusive_group().add_argument
    add("--minutes", type=options.positive, metavar="N", help="as many steps as fit into about this long")
    add("--steps", type=options.count, metavar="N")
    add("--epochs", type=options.count, metavar="N")

    add = parser.add_argument_group("changes to the recipe").add_argument
    add("--horizon", type=options.count, metavar="N", help="learn to forecast up to N frames ahead")
    add("--batch-size", type=options.count, metavar="N", help="clips in a step, over all devices")
    add("--rate", type=options.positive, metavar="X", help="the highest learning rate")
    add("--clip-length", type=options.count, metavar="N", help="frames in a clip")
    add("--shot-length", type=options.count, metavar="N", help="carry the state through shots of N frames")
    add("--crop", type=options.size, metavar="HxW", help="train on random windows of this size")
    add("--steps-per-epoch", type=options.count, metavar="N", help="steps between validations")
    add(
        "--extrap-start-time",
        type=options.count,
        metavar="N",
        help="feed it its own predictions from frame N",
    )
    add("--exposure", type=options.positive, metavar="STOPS", help="vary each clip's exposure this far")
    add(
        "--blend",
        type=options.positive,
        metavar="SHARE",
        help="keep only this share of a fine-tuning's change",
    )
    add(
        "--negated",
        nargs="+",
        metavar="SIGNAL",
        help="those that change sign in a mirror, which allows --flip",
    )
    add("--flip", action=argparse.BooleanOptionalAction, help="mirror half of the clips")

    add = parser.add_argument_group("variants of PreludeNet").add_argument
    switch = argparse.BooleanOptionalAction
    add("--depth-delayed", action=switch, help="give a frame's depth after seeing it, not before")
    add("--static", action=switch, help="learn from single frames, repeated")
    add("--frames-at-once", type=options.count, metavar="N", help="feed it the last N frames at each step")
    add("--depth-error", choices=("metres", "relative", "log"), help="the loss (default: the model's)")
    add_camera_arguments(add)

    add = parser.add_argument_group("raw footage").add_argument
    add(
        "--size",
        type=options.size,
        metavar="HxW",
        help="frame size (default: as `prepare`, or that of --init)",
    )
    add("--fps", type=options.positive, metavar="N", help="frame rate (default: about 10, or that of --init)")
    options.add_signals(parser)
    options.add_array_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.shares and len(args.shares) != len(args.data):
        raise InputError(
            f"--shares needs a number for each DATA: {len(args.data)}, and not {len(args.shares)}."
        )
    quiet.load_keras()
    from precnet_keras.training import train

    given = options.given(args, [name for name in vars(args) if name not in _NOT_OPTIONS])
    for name in given.keys() & {"widths", "level_weights"}:
        given[name] = [number for numbers in given[name] for number in numbers]
    if user_code.names_code(args.loss):
        given["loss"] = user_code.load_object(args.loss)
    train(list(zip(args.data, args.shares or [1.0] * len(args.data), strict=True)) or None, args.out, **given)
