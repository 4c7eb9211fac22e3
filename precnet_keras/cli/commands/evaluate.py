"""Score models beside two baselines: copying the last frame, and extrapolating optical flow.

MODEL is a .keras file, a run folder, a checkpoint of the original programs, or a pretrained name. DATA is an
X_*.hkl file, a folder with a test set or only one set, or any footage that `precnet prepare` accepts.
"""

import argparse
import json
from pathlib import Path

from precnet_keras.cli import options, quiet
from precnet_keras.data_utils.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL")
    add("data", type=Path, metavar="DATA")
    add(
        "--protocol",
        choices=("next-frame", "multi-frame"),
        default="next-frame",
        help="after ten frames, score the next one (default) or each of the next 15",
    )
    add("--horizon", type=options.count, metavar="N", help="multi-frame: frames to predict (default: 15)")
    add("--overlap", action="store_true", help="start a clip at every frame, unlike the paper")
    add("--silence", nargs="+", action="extend", default=[], metavar="UNIT", help="hold these units at zero")
    add("--size", type=options.size, metavar="HxW", help="for raw footage (default: the first model's)")
    add("--fps", type=options.positive, metavar="N", help="for raw footage (default: the first model's)")
    add("--figures", type=Path, metavar="DIR", help="also write strips, and a plot for multi-frame")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object")
    form.add_argument("--markdown", action="store_true", help="print Markdown")


def run(args: argparse.Namespace) -> None:
    if not args.data.exists():
        raise InputError(f"{args.data} does not exist.")
    quiet.load_keras()
    from precnet_keras.data_utils.progress import note
    from precnet_keras.evaluation import evaluate, figures
    from precnet_keras.evaluation.protocols import Protocol

    if args.figures:
        figures.new_paths(args.figures, Protocol.named(args.protocol, args.horizon))
    report = evaluate(
        args.models,
        args.data,
        args.protocol,
        horizon=args.horizon,
        overlap=args.overlap,
        silence=args.silence,
        size=args.size,
        fps=args.fps,
    )
    if args.json:
        print(json.dumps(report.to_dict(), indent=2, allow_nan=False))
    else:
        print(report.to_markdown() if args.markdown else report)
    if args.figures:
        note(f"Wrote {' and '.join(map(str, report.save_figures(args.figures)))}.")
