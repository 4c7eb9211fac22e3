"""Render simulated navigation video with exact depth and motion.

Writes DIR/X_train.hkl with its depth, a test set if asked, and a contact sheet. Training worlds are lit at
levels 3 to 8 of the chosen scale; each test world is shown at all ten.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from precnet_keras.cli import options
from precnet_keras.data_utils.io.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="the folder to write to")
    add("--worlds", type=options.whole, default=1000, metavar="N", help="training worlds (default 1000)")
    add("--test-worlds", type=options.whole, default=0, metavar="N", help="default 0; the paper has 100")
    add("--scale", default="illumination", help="how the light varies: illumination (default) or shadows")
    add("--size", type=options.size, metavar="HxW", help="default 128x418")
    add("--frames", type=options.count, metavar="N", help="frames in each world (default 50)")
    add("--fps", type=options.positive, metavar="N", help="default 10")
    add("--fov", type=options.positive, metavar="DEGREES", help="horizontal field of view (default 81)")
    add("--speed", type=float, nargs=2, metavar=("LOW", "HIGH"), help="in m/s (default 0 15; streets 0 30)")
    add("--pan", type=float, metavar="DEGREES", help="how far the camera looks aside (default 30; streets 0)")
    add(
        "--steering",
        type=options.positive,
        metavar="RATE",
        help="random turns of up to RATE degrees a second, stored as signals",
    )
    add("--streets", action="store_true", help="streets and country roads, with queues, stops and turns")
    add("--rooms", action="store_true", default=None, help="furnished rooms, with a hand-held camera")
    add(
        "--channels",
        nargs="+",
        default=[],
        metavar="NAME",
        help="to store besides RGB and depth: metres, flow, occluded, labels, moving, shadow, pose, "
        "intrinsics, speed, turn_rate, signals",
    )
    add("--seed", type=options.whole, default=0, metavar="N", help="default 0")
    add("--workers", type=options.count, metavar="N", help="threads (default: all cores)")


def run(args: argparse.Namespace) -> None:
    from precnet_keras.data_utils import sinav

    given = options.given(args, ("size", "frames", "fps", "fov", "speed", "pan", "steering", "rooms"))
    settings = replace(sinav.STREETS if args.streets else sinav.Settings(), **given)
    channels = ["depth", *args.channels, *["signals"] * bool(args.steering)]
    splits = [
        sinav.Split(name, worlds, settings, args.scale, args.seed, channels, args.workers)
        for name, worlds in (("train", args.worlds), ("test", args.test_worlds))
        if worlds
    ]
    if not splits:
        raise InputError("There is nothing to render. Set --worlds or --test-worlds above 0.")
    *sets, sheet = sinav.save(args.out, splits)
    for path, split in zip(sets, splits, strict=True):
        print(f"{path}: {len(split):,} x {settings.frames:,} frames, with {', '.join(split.channels)}")
    print(sheet)
