"""Score models beside baselines: copying, optical flow and a constant, or for depth the training mean.

MODEL is a .keras file, a run folder, a checkpoint of the original programs, a pretrained name, or a function
or a Keras model of yours as FILE.py:NAME. DATA is an X_*.hkl file, a folder with a test set or only one set,
or any footage that `precnet prepare` accepts.
"""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from precnet_keras.cli import footage, options, reports
from precnet_keras.cli.commands.depth import add_camera_arguments
from precnet_keras.data_utils.io.atomic import staged
from precnet_keras.data_utils.io.errors import InputError

_FOR_FRAMES: tuple[str, ...] = ("seen", "metrics", "horizon", "overlap", "silence", "size", "fps")
_FOR_FRAMES += ("thresholds", "window", "members", "seed", "signals", *options.DESCRIBING)
_FOR_DEPTH = ("crop", "cap", "median_scaling", "skip", "mean_of", "fov", "camera_height")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL")
    add("data", metavar="DATA")
    add(
        "--protocol",
        choices=("next-frame", "multi-frame", "depth"),
        default="next-frame",
        help="score the next frame (default) or each of the next 15; or score depth",
    )
    reports.add_arguments(parser, "strips, and a plot for multi-frame")

    add = parser.add_argument_group("frames").add_argument
    add("--seen", type=options.count, metavar="N", help="frames shown before the forecast (default: 10)")
    add("--horizon", type=options.count, metavar="N", help="multi-frame: frames to predict (default: 15)")
    add("--overlap", action="store_true", default=None, help="start a clip at every frame, unlike the paper")
    add(
        "--metrics",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="of mse, psnr, ssim (the default), rmse, mae, ms_ssim, ssim_openstl, lpips and lpips_vgg; or "
        "FILE.py:NAME",
    )
    options.add_members(
        add, "also score N members, by CRPS and others", "also score CSI, FSS, POD, FAR and bias at"
    )
    add("--window", type=options.count, metavar="N", help="the side of FSS's windows in pixels (default: 9)")
    add("--per-clip", type=Path, metavar="FILE.csv", help="also write the scores of every clip")
    add("--silence", nargs="+", action="extend", metavar="UNIT", help="hold these units at zero")
    add("--size", type=options.size, metavar="HxW", help="for raw footage (default: the first model's)")
    add("--fps", type=options.positive, metavar="N", help="for raw footage (default: the first model's)")
    options.add_signals(parser)
    options.add_array_arguments(parser)

    add = parser.add_argument_group("depth").add_argument
    add("--crop", choices=("none", "garg", "eigen"), help="the part scored (default: garg on KITTI, or none)")
    add("--cap", type=options.positive, metavar="METRES", help="the farthest depth scored (default: 80)")
    reports.add_depth_arguments(add)
    add_camera_arguments(add)


def run(args: argparse.Namespace) -> None:
    depth = args.protocol == "depth"
    for name in options.given(args, (*_FOR_FRAMES, "per_clip") if depth else _FOR_DEPTH):
        raise InputError(f"--{name.replace('_', '-')} is {'not for' if depth else 'for'} --protocol depth.")
    if args.per_clip and args.per_clip.suffix.lower() != ".csv":
        raise InputError(f"{args.per_clip} must end in .csv.")
    if args.metrics:  # Commas also separate names, unless they are part of a file's name.
        parts = (
            [text] if Path(text.rpartition(":")[0]).is_file() else text.split(",") for text in args.metrics
        )
        args.metrics = [name for part in parts for name in part if name]
    if args.window and not args.thresholds:
        raise InputError("--window is for the FSS of --thresholds.")
    figures = ["multi-frame", "horizon"] if args.protocol == "multi-frame" else [args.protocol]
    figures += ["calibration"] * bool(args.members)
    footage.start(filter(None, [*reports.figure_paths(args, figures), args.per_clip]), args.data)
    from precnet_keras.evaluation import evaluate
    from precnet_keras.evaluation.depth import evaluate_depth

    with redirect_stdout(sys.stderr):  # what a user's function prints is not part of the report
        if depth:
            report: Any = evaluate_depth(args.models, args.data, **options.given(args, _FOR_DEPTH))
        else:
            report = evaluate(args.models, args.data, args.protocol, **options.given(args, _FOR_FRAMES))
    reports.show(report, args)
    if args.per_clip:
        with staged(args.per_clip) as draft:
            draft.write_text(report.to_csv(), "utf-8")
