"""Show what a model predicts for some footage, and what it forecasts after it.

OUT is a .gif or .mp4 of actual, predicted and error; a .png strip of them; a folder, which gets a PNG of each
prediction; a .npy or .tif of the predictions in the source's own units, where entry t predicts frame t; or a
.nc of the forecast, with the source's coordinates. A movie plays every recording. `--show predicted` makes a
movie of the predictions alone. The default model predicts the whole picture, at the source's own size
and rate.
"""

import argparse
from pathlib import Path

from precnet_keras.catalog.pretrained import DEFAULT
from precnet_keras.cli import footage, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="OUT")
    add("--steps", type=options.whole, metavar="N", help="frames to forecast (default: 5)")
    add("--start", type=options.whole, metavar="N", help="begin at this frame of the source")
    add("--frames", type=options.count, metavar="N", help="show N frames (default: all; a strip, the last 5)")
    add(
        "--show",
        nargs="+",
        choices=("actual", "predicted", "error", "uncertainty"),
        metavar="PANEL",
        help="any of actual, predicted, error and uncertainty",
    )
    add(
        "--fit",
        choices=("crop", "stretch"),
        help="bring raw footage to --size, or else the model's, this way",
    )
    add("--play-fps", type=options.positive, metavar="N", help="a movie's rate (default: the footage's)")
    add("--plan", metavar="FILE.csv", help="a row of signals for each forecast frame")
    options.add_members(add, "forecast N sharp futures", "give the chance of reaching")
    options.add_signals(parser)
    footage.add_arguments(parser, DEFAULT, live=True)


def run(args: argparse.Namespace) -> None:
    footage.start([args.out], args.source)
    from precnet_keras.writers.predict import write_predictions

    given = footage.given(args, "steps", "start", "frames", "play_fps", "show", "fit", "signals", "plan")
    given |= options.given(args, ("members", "seed", "thresholds"))
    print(write_predictions(args.model, args.source, args.out, overwrite=False, **given))
