"""Measure how depth estimates change when only the light does.

METHOD is a depth model, or a function of yours as FILE.py:NAME or MODULE:NAME, from (time, height, width, 3)
frames in [0, 1] to (time, height, width) metres. Simulated worlds are shown at ten levels of two scales.
"""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from precnet_keras.cli import footage, options, reports
from precnet_keras.data_utils.io.errors import InputError

_SCALES = ("illumination", "shadows")
_RENDERING = ("worlds", "frames", "size", "seed", "scale")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("methods", nargs="+", metavar="METHOD")
    add("--measure", metavar="NAME", help="rmse_log (default), abs_rel, sq_rel, rmse, or delta1 to delta3")
    reports.add_depth_arguments(add)
    reports.add_arguments(parser, "the curves, and one world at five levels")

    add = parser.add_argument_group("the worlds").add_argument
    add("--worlds", type=options.count, metavar="N", help="default: 20; the paper has 100")
    add("--frames", type=options.count, metavar="N", help="in each world (default: 50)")
    add("--size", type=options.size, metavar="HxW", help="default: 128x418")
    add("--seed", type=options.whole, metavar="N", help="default: 0")
    add("--scale", choices=_SCALES, help="only this one")
    add("--data", action="append", type=Path, metavar="SET", help="a stored test set instead; one a scale")


def run(args: argparse.Namespace) -> None:
    if args.data and (spare := options.given(args, _RENDERING)):
        raise InputError(f"--{next(iter(spare))} is for rendering worlds, but --data gives stored ones.")
    scales = [args.scale] if args.scale else _SCALES
    footage.start(reports.figure_paths(args, ["errors", "drift", *scales]))
    from precnet_keras.data_utils import sinav
    from precnet_keras.evaluation.depth.invariance import WORLDS, measure_invariance

    settings, worlds = sinav.Settings(**options.given(args, ("size", "frames"))), args.worlds or WORLDS
    data = args.data or [sinav.Split("test", worlds, settings, x, args.seed or 0, ["depth"]) for x in scales]
    given = options.given(args, ("measure", "median_scaling", "skip", "mean_of"))
    with redirect_stdout(sys.stderr):  # what a user's function prints is not part of the report
        report = measure_invariance(args.methods, data, **given)
    reports.show(report, args)
