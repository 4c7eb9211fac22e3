"""Score a model's rain nowcasts beside pysteps's extrapolation, S-PROG and STEPS, and time the ensembles.

    python benchmarks/nowcast.py precnet_motion run events/

Each recording in the folder is one event: dBZ, five minutes apart, with 0 for no rain. Forecasts start after
10, 16, 22, ... frames, for as long as an hour of the event is left. Scores are pooled over the measured
pixels: RMSE and CSI of one forecast, and CRPS and the Brier score of 12 members. pysteps gets the last four
frames, with missing values as 0, and finds their motion by Lucas-Kanade. It needs `pip install ".[nowcast]"`.
"""

import argparse
import contextlib
import io
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

import precnet_keras as pk
from precnet_keras.data_utils import open_data
from precnet_keras.data_utils.readers.finding import find_sources
from precnet_keras.evaluation.ensembles import brier_sums, crps_sums
from precnet_keras.inference.forecaster import as_forecaster
from precnet_keras.metrics import contingency

SEEN, EVERY, LEADS, MINUTES, THRESHOLD, MEMBERS = 10, 6, (6, 12), 5, 20.0, 12

Nowcaster = Callable[[np.ndarray], np.ndarray]
"""From the frames seen, (time, height, width) in dBZ, to an hour: one forecast, or members of it."""


def peer(method: str, frames: int, **options: object) -> Nowcaster:
    def nowcast(past: np.ndarray) -> np.ndarray:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            from pysteps import motion, nowcasts

            past = np.nan_to_num(past[-4:])
            flow = motion.get_method("lucaskanade")(past)
            return nowcasts.get_method(method)(past[-frames:].squeeze(), flow, max(LEADS), **options)

    return nowcast


PEERS = {
    "Copy": lambda past: past[[-1] * max(LEADS)],
    "Extrapolation": peer("extrapolation", 1),
    "S-PROG": peer("sprog", 3, precip_thr=1.0),
    "STEPS": peer("steps", 3, n_ens_members=MEMBERS, precip_thr=5, kmperpixel=2, timestep=MINUTES, seed=0),
}


def ours(name: str, events: Path) -> dict[str, Nowcaster]:
    """A model that sees the events as `precnet evaluate` would give them to it."""
    forecaster = as_forecaster(name)
    with open_data(events, like=forecaster.spec.usual_format, own_channels=True) as frames:
        forecaster.suit(shown := frames.format, frames.span)

    def nowcast(past: np.ndarray, members: int | None = None) -> np.ndarray:
        seen = shown.to_network(past[None, ..., None])
        return shown.from_network(pk.forecast(forecaster, seen, max(LEADS), members=members)[0, ..., 0])

    ensemble = {f"{name}, {MEMBERS} members": lambda past: nowcast(past, MEMBERS)}
    return {name: nowcast} | (ensemble if forecaster.model.network.cell.member_units else {})


def cell(forecasts: np.ndarray, truths: np.ndarray) -> str:
    """The scores at one lead time."""
    if forecasts.ndim > truths.ndim:
        members = forecasts.swapaxes(0, 1)
        crps, brier = (
            np.divide(*crps_sums(members, truths)),
            np.divide(*brier_sums(members, truths, THRESHOLD)),
        )
        return f"{crps:.2f} / {brier:.4f}"
    hits, said, true = contingency(forecasts, truths, THRESHOLD)
    return f"{np.sqrt(np.nanmean((forecasts - truths) ** 2)):.2f} / {hits / (said + true - hits):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("events", type=Path, metavar="EVENTS")
    parser.add_argument("--no-peers", action="store_true", help="score the models alone")
    args = parser.parse_args()
    nowcasters = {} if args.no_peers else dict(PEERS)
    for name in args.models:
        nowcasters |= ours(name, args.events)

    header, cells, seconds = [], defaultdict(list), defaultdict(list)
    for source in find_sources([args.events]).sources:
        event = np.stack([frame.pixels[..., 0] for frame in source.read(1)]).astype(np.float32)
        if not (starts := range(SEEN, len(event) - max(LEADS) + 1, EVERY)):
            parser.error(f"an event needs {SEEN + max(LEADS)} frames")
        forecasts = defaultdict(list)
        for start in starts:
            for name, nowcaster in nowcasters.items():
                began = time.perf_counter()
                forecasts[name].append(np.nan_to_num(nowcaster(event[start - SEEN : start])))
                seconds[name].append(time.perf_counter() - began)
        for lead in LEADS:
            header.append(f"{source.name}, +{MINUTES * lead} min")
            truths = event[[start + lead - 1 for start in starts]]
            for name, each in forecasts.items():
                cells[name].append(cell(np.array(each)[..., lead - 1, :, :], truths))
    print(f"RMSE in dBZ / CSI at {THRESHOLD:g} dBZ. For members, CRPS in dBZ / the Brier score.\n")
    print("| |", " | ".join(header), "| Median seconds |")
    print("|---|" + "--:|" * (len(header) + 1))
    for name, row in cells.items():
        print(f"| {name} |", " | ".join(row), f"| {np.median(seconds[name]):.2f} |")


if __name__ == "__main__":
    main()
