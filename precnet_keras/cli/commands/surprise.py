"""Find what is sudden in some footage or, with --normal, what is unusual for that camera.

DIR gets surprise.csv with every frame's score, events.csv, a picture of each event, and timeline.png. With
--normal it also gets normal.npz, which can be passed to --normal next time. SOURCE may be live: `-`, a camera
or a stream's address. Events are then printed as JSON lines as they happen, until Ctrl-C.
"""

import argparse
from functools import partial
from pathlib import Path

from precnet_keras.catalog.pretrained import DEFAULT
from precnet_keras.cli import footage, options
from precnet_keras.data_utils.io.progress import note
from precnet_keras.data_utils.wording import counted

_LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR")
    add("--normal", metavar="FOOTAGE", help="the same camera with nothing unusual, or a normal.npz")
    add("--labels", type=Path, metavar="FILE.csv", help="recording,first,last: to measure the accuracy by")
    level = parser.add_mutually_exclusive_group().add_argument
    level("--false-alarms", type=options.positive, metavar="N", help="an hour, with --normal (default: 10)")
    level(
        "--threshold",
        type=options.positive,
        metavar="X",
        help="an event's lowest score (default: 4.5, without --normal)",
    )
    add("--video", action="store_true", help="also write heatmap.mp4")
    footage.add_arguments(parser, DEFAULT, live=True)


def run(args: argparse.Namespace) -> None:
    footage.start([args.out], args.source)
    from precnet_keras.anomalies.detect import surprise
    from precnet_keras.data_utils.readers.live import is_live
    from precnet_keras.visualization.panels import printable

    given = footage.given(args, "normal", "labels", "false_alarms", "threshold", "video")
    live = is_live(args.source)
    on_event = partial(print, flush=True) if live else None
    found = surprise(args.source, args.out, args.model, on_event=on_event, overwrite=False, **given)
    summary = f"Wrote {args.out}: {counted(len(found), 'event')} in {counted(found.frames, 'frame')}."
    if live:
        return note(summary)
    for event in sorted(found, key=lambda each: -each.score)[:_LISTED]:
        first, last = event.frame, event.last_frame
        frames = f"frame {first}" if first == last else f"frames {first} to {last}"
        time = "" if event.seconds is None else f", at {event.seconds:.1f} s"
        print(f"{printable(event.recording)}, {frames}{time}: score {event.score:.1f}")
    if found.accuracy:
        print(f"{'':20}{'Frame AUC':>10}{'Average precision':>20}")
        for label, (auc, precision) in zip(
            ("Score", "Frame differencing"), found.accuracy.values(), strict=True
        ):
            print(f"{label:20}{auc:10.3f}{precision:20.3f}")
    print(summary)
