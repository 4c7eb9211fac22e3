"""Estimate the depth of some footage with a PreludeNet.

OUT is a .gif or .mp4 in colour with a scale in metres; a .npy or .tif of metres; or a folder, which gets a
16-bit PNG of metres times 256 for each frame. It can also be the camera's path, as a .csv or in KITTI's pose
format as a .txt; or a .ply point cloud. The depth is in metres if --camera-height or a speed is given, and
the lens is given or can be measured. Otherwise it is relative. Here --size is that of the maps.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from precnet_keras.catalog.pretrained import DEPTH
from precnet_keras.cli import footage, options
from precnet_keras.data_utils.wording import counted


def add_camera_arguments(add: Callable[..., object]) -> None:
    """Add the options that describe the camera to `preludenet_motion`."""
    add(
        "--fov",
        type=options.positive,
        metavar="DEGREES",
        help="horizontal (default: the file's, or measured)",
    )
    add(
        "--camera-height",
        type=options.positive,
        metavar="METRES",
        help="above the ground, which gives the scale",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, action="append", type=Path, help="repeatable, for several in one pass")
    add("--frames", type=options.count, metavar="N", help="stop after N frames")
    ends = ("NEAR", "FAR")
    add(
        "--range",
        dest="span",
        type=options.positive,
        nargs=2,
        metavar=ends,
        help="of colours (default: 2 80)",
    )
    add_camera_arguments(add)
    add("--speed", type=options.positive, metavar="M/S", help="the camera's, which also gives the scale")
    add("--signals", metavar="FILE.csv", help="a table whose column `speed` gives it frame by frame")
    footage.add_arguments(parser, DEPTH, live=True)


def run(args: argparse.Namespace) -> None:
    footage.start(args.out, args.source)
    from precnet_keras.writers.depth import write_depth

    given, lines = footage.given(args, "frames", "span", "fov", "camera_height", "speed", "signals"), [""]
    count = write_depth(args.model, args.source, args.out, overwrite=False, report=lines.append, **given)
    print(f"Wrote {' and '.join(map(str, args.out))}: {counted(count, 'frame')}. {lines[-1]}")
