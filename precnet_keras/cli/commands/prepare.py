"""Turn footage into a set of frames for training or scoring.

SOURCE is a video, an animation, a folder of images, a TIFF stack, a .npy, .npz, HDF5, NetCDF, GeoTIFF or .seq
file, an X_*.hkl set, or a folder of any of these. With --dataset, it is that data set, packed or not.
"""

import argparse
from pathlib import Path

from precnet_keras.cli import options
from precnet_keras.data_utils.datasets import DATASETS, prepare_dataset
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.wording import counted, lengths, rate

_FOR_FOOTAGE = (
    "fps",
    "source_fps",
    "channels",
    "range",
    "depth",
    "depth_scale",
    "signals",
    *options.DESCRIBING,
)
"""The options of the user's own footage. Each data set lists its own."""

_SHORTEST_USEFUL = 11


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE")
    add("--out", required=True, type=Path, metavar="DIR", help="gets X_<name>.hkl and sources_<name>.hkl")
    add("--name", help="the set's name (default: train); with --dataset, the one split to prepare")
    add(
        "--size",
        type=options.size,
        metavar="HxW",
        help="default: 128x160, or 128x418 with --depth; arrays, stacks and smaller footage keep their own",
    )
    add("--fit", choices=("crop", "stretch"), help="keep the centre (default), or all of it, as depth needs")
    add(
        "--depth",
        metavar="MAPS",
        help="also store depth: a folder of maps named like the frames; or with --dataset kitti, lidar, "
        "lidar-forward or annotated, on Eigen's split",
    )

    options.add_signals(parser)
    options.add_array_arguments(parser)

    add = parser.add_argument_group("your own footage").add_argument
    add("--fps", type=options.positive, metavar="N", help="keep every k-th frame, for about N (default: 10)")
    add("--source-fps", type=options.positive, metavar="N", help="the rate of images, TIFFs and arrays")
    add("--channels", type=int, choices=(1, 3), help="convert to grey or to RGB")
    add("--range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="what the network sees as 0 and 1")
    add(
        "--depth-scale",
        type=options.positive,
        metavar="N",
        help="a metre in the maps (default: 256; floats, 1)",
    )

    add = parser.add_argument_group("the papers' data sets").add_argument
    add("--dataset", choices=list(DATASETS), help="use its cameras, rate and splits")
    add("--download", action="store_true", default=None, help="KITTI: fetch missing drives into SOURCE")
    add("--list", action="append", type=Path, metavar="FILE", help="BDD100K: a sources_*.hkl; repeatable")
    add("--skip-missing", action="store_true", default=None, help="BDD100K: do without absent listed videos")
    add("--subset", type=options.count, metavar="N", help="BDD100K: N random videos to train on")
    add("--val-subset", type=options.count, metavar="N", help="BDD100K: N others to validate on")
    add("--seed", type=options.whole, metavar="N", help="BDD100K: picks the subset (default: 0)")


def run(args: argparse.Namespace) -> None:
    _check_options(args)
    shape = options.given(args, ("name", "size", "fit"))
    if args.dataset:
        own = options.given(args, DATASETS[args.dataset].options)
        paths = prepare_dataset(args.dataset, list(map(Path, args.sources)), args.out, **shape, **own)
    else:
        from precnet_keras.data_utils.prepare import prepare

        own = options.given(args, _FOR_FOOTAGE)
        paths = [prepare(args.sources, args.out, value_range=own.pop("range", None), **shape, **own)]
    for path in paths:
        _summarise(path)


def _check_options(args: argparse.Namespace) -> None:
    """Refuse an option that would be ignored."""
    allowed = DATASETS[args.dataset].options if args.dataset else _FOR_FOOTAGE
    if args.depth and "depth" not in allowed:
        raise InputError(f"--dataset {args.dataset} has no depth.")
    uses: dict[str, tuple[str, ...]] = {"your own footage, not for --dataset": _FOR_FOOTAGE}
    uses |= {f"--dataset {name}": dataset.options for name, dataset in DATASETS.items()}
    for use, names in uses.items():
        for name in options.given(args, names):
            if name not in allowed:
                raise InputError(f"--{name.replace('_', '-')} is for {use}.")
    if args.depth is None and args.depth_scale:
        raise InputError("--depth-scale needs --depth.")
    if args.depth and args.fit == "crop":
        raise InputError("Depth work keeps the whole frame. Leave out --fit crop.")


def _summarise(path: Path) -> None:
    from precnet_keras.data_utils.io.progress import note
    from precnet_keras.data_utils.store.frame_set import FrameSet

    with FrameSet(path) as frames:
        kept = frames.format
        line = (
            f"{path}: {counted(len(frames), 'frame')} of {kept.height}x{kept.width}x{kept.channels} "
            f"in {counted(len(frames.recordings), 'recording')}"
        )
        if kept.fps:
            line += f" at {rate(kept.fps)}"
        if (kept.scale, kept.offset) != (255, 0):
            top = f"{kept.offset + kept.scale:g} {kept.units or ''}".rstrip()
            line += f"; {frames.dtype} values {kept.offset:g} to {top} become 0 to 1"
        if share := frames.notes.get("missing"):
            line += f"; {share:.1%} missing" if share >= 0.001 else "; under 0.1% missing"
        if "depth" in frames.extras:
            measured = sum(frames.read_extra("depth", at, at + 1).any() for at in range(len(frames)))
            line += f"; depth for {measured:,}"
        if kept.signals:
            line += f"; the signals {', '.join(kept.signals)}"
        if "coverage" in frames.notes:
            verdict = "the paper's full set" if frames.notes["complete"] else "not the paper's full set"
            line += f"; {frames.notes['coverage']}: {verdict}"
        print(f"{line}.")
        if "coverage" not in frames.notes:
            print(f"  {lengths([(each.name, each.stop - each.start) for each in frames.recordings])}")
        longest = max(each.stop - each.start for each in frames.recordings)
        if longest < _SHORTEST_USEFUL and "dataset" not in frames.notes and "depth" not in frames.extras:
            full = frames.notes.get("source_fps")
            cure = f" Pass --fps {full:.4g} to keep every frame." if full != kept.fps else ""
            note(f"Too few frames to score: that takes {_SHORTEST_USEFUL} in a row, not {longest}.{cure}")
