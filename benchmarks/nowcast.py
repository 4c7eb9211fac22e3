"""Score a model's rain nowcasts beside copying, and pysteps's extrapolation and S-PROG.

    python benchmarks/nowcast.py run events/

Each recording in the folder is one event: dBZ, five minutes apart, with 0 for no rain. Forecasts start after
10, 16, 22, ... frames, for as long as an hour of the event is left. The scores are RMSE and CSI at 20 dBZ,
pooled over the measured pixels. pysteps gets the last four frames, with missing values as 0, and estimates
their motion by Lucas-Kanade. It needs `pip install ".[nowcast]"`.
"""

import argparse
import contextlib
import io
import json
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import precnet_keras as pk
from precnet_keras.data_utils import FrameFormat, open_data
from precnet_keras.data_utils.readers.finding import find_sources
from precnet_keras.inference.headroom import with_headroom
from precnet_keras.metrics import csi_counts

FIRST, EVERY, LEADS, MINUTES, THRESHOLD = 10, 6, (6, 12), 5, 20.0
RAIN = 1.0  # dBZ, below which S-PROG takes a pixel as dry
PEERS = ("Copy", "Extrapolation", "S-PROG")

Nowcaster = Callable[[np.ndarray], dict[str, np.ndarray]]
"""From the frames so far, (time, height, width) in dBZ, to forecasts of an hour by name."""


def peers(past: np.ndarray) -> dict[str, np.ndarray]:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        from pysteps import motion, nowcasts

        frames, steps = np.nan_to_num(past[-4:]), max(LEADS)
        flow = motion.get_method("lucaskanade")(frames)
        moved = nowcasts.get_method("extrapolation")(frames[-1], flow, steps)
        faded = nowcasts.get_method("sprog")(frames[-3:], flow, steps, precip_thr=RAIN)
    return dict(zip(PEERS, map(np.nan_to_num, ([frames[-1]] * steps, moved, faded)), strict=True))


def ours(name: str, events: Path, seen: int) -> Nowcaster:
    """A model that sees the events in the range that `precnet evaluate` would give it."""
    model = with_headroom(pk.load_model(name))
    with open_data(events, like=model.frame_format or FrameFormat(channels=1), own_channels=True) as frames:
        shown = frames.format

    def nowcast(past: np.ndarray) -> dict[str, np.ndarray]:
        forecast = pk.forecast(model, shown.to_network(past[None, -seen:, ..., None]), max(LEADS))
        return {name: np.nan_to_num(shown.from_network(forecast[0, ..., 0]))}

    return nowcast


def score(event: np.ndarray, nowcasters: list[Nowcaster]) -> dict[str, dict[int, tuple[float, float]]]:
    """RMSE and CSI, by nowcast and by lead time in minutes."""
    sums: dict[str, np.ndarray] = {}
    for start in range(FIRST, len(event) - max(LEADS) + 1, EVERY):
        for name, forecast in (pair for each in nowcasters for pair in each(event[:start]).items()):
            for row, lead in zip(sums.setdefault(name, np.zeros((len(LEADS), 4))), LEADS, strict=True):
                guess, truth = forecast[lead - 1], event[start + lead - 1]
                errors = (guess - truth)[~np.isnan(truth)]
                row += (np.sum(errors**2), errors.size, *csi_counts(guess, truth, THRESHOLD))
    return {
        name: {
            MINUTES * lead: (np.sqrt(x[0] / x[1]), x[2] / x[3]) for lead, x in zip(LEADS, rows, strict=True)
        }
        for name, rows in sums.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("events", type=Path, metavar="EVENTS")
    parser.add_argument("--seen", type=int, default=FIRST, help="frames that a model sees (default: 10)")
    parser.add_argument("--no-peers", action="store_true", help="score the models alone")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    nowcasters = [
        *([] if args.no_peers else [peers]),
        *(ours(x, args.events, args.seen) for x in args.models),
    ]
    results = {}
    for source in find_sources([args.events]).sources:
        event = np.stack([frame.pixels[..., 0] for frame in source.read(1)]).astype(np.float64)
        if scores := score(event, nowcasters):
            results[source.name] = scores
    if not results:
        parser.error(f"an event needs {FIRST + max(LEADS)} frames")
    if args.json:
        print(json.dumps(results, indent=2))
        return
    columns = [(event, MINUTES * lead) for event in results for lead in LEADS]
    print(f"RMSE in dBZ / CSI at {THRESHOLD:g} dBZ\n")
    print("| |", " | ".join(f"{event}, +{minutes} min" for event, minutes in columns), "|")
    print("|---|" + "--:|" * len(columns))
    for name in next(iter(results.values())):
        cells = ("{:.2f} / {:.3f}".format(*results[event][name][minutes]) for event, minutes in columns)
        print(f"| {name} |", " | ".join(cells), "|")
    for name in [] if args.no_peers else args.models:
        cases = [
            {key: scores[minutes] for key, scores in results[event].items()} for event, minutes in columns
        ]
        lower = sum(case[name][0] < case["S-PROG"][0] for case in cases)
        higher = sum(case[name][1] >= case["Extrapolation"][1] for case in cases)
        print(
            f"\n{name}: RMSE is below S-PROG's in {lower} of {len(cases)} columns, and CSI is at least "
            f"extrapolation's in {higher}."
        )


if __name__ == "__main__":
    main()
