"""Switch off each hand-made stage of `precnet_motion`, and print how much its error rises.

    python benchmarks/ablation.py FOOTAGE...

The weights that read a stage are set to zero, and nothing is trained again. Each column is a geometric mean
over the recordings of one FOOTAGE, one and five frames ahead.
"""

import argparse
from collections.abc import Mapping

import numpy as np

import precnet_keras as pk
from precnet_keras.data_utils import open_data
from precnet_keras.layers.warping import advection, drawing

SEEN, AHEAD, FRAMES = 8, 5, 26
NEVER = -100.0  # the bias of a share


def places(widths: Mapping[str, int]) -> dict[str, range]:
    ends = np.cumsum([*widths.values()])
    return {name: range(end - width, end) for (name, width), end in zip(widths.items(), ends, strict=True)}


STEER, MIX = places(advection.CONTROLS), places(drawing.CONTROLS)
SHARES = dict(zip(drawing.RELUCTANCE, MIX["shares"], strict=True))
STAGES = {
    **{
        f"Flow: {name}": ("ahat_0", [at], 0)
        for name, at in zip(advection.TURNS, STEER.pop("turns"), strict=True)
    },
    **{f"Flow: {name}": ("ahat_0", at, 0) for name, at in STEER.items()},
    "The jitter's predictor": ("sway_2", slice(None), 0),
    **{f"Mix: {name}": ("painter_out", [at], NEVER) for name, at in SHARES.items()},
    **{f"Mix: {name}": ("painter_out", at, 0) for name, at in MIX.items() if name not in ("shares", "doubt")},
    "The painter's sights": ("painter_sights", None, 0),
}


def without(model: pk.PredictiveModel, stage: str) -> None:
    name, channels, bias = STAGES[stage]
    [layer] = (each for each in model.network.cell.convolutions() if each.name == name)
    kernel, biases = layer.get_weights()
    if channels is None:
        kernel[:, :, : drawing.SIGHTS] = 0
    else:
        kernel[..., channels], biases[channels] = 0, bias
    layer.set_weights([kernel, biases])


def log_errors(model: pk.PredictiveModel, recordings: list[np.ndarray]) -> np.ndarray:
    stream, found = pk.Stream(model), []
    for frames in recordings:
        stream.reset()
        near, far = [], []
        for t, frame in enumerate(frames[:-1], start=1):
            near.append(np.nanmean((stream.observe(frame) - frames[t]) ** 2))
            if t >= SEEN and t % 4 == 0 and t + AHEAD <= len(frames):
                far.append(np.nanmean((stream.forecast(AHEAD)[-1] - frames[t + AHEAD - 1]) ** 2))
        found.append([np.mean(near[SEEN - 1 :]), np.mean(far)])
    return np.log(found).mean(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("footage", nargs="+")
    parser.add_argument("--model", default="precnet_motion")
    args = parser.parse_args()
    model, sets = pk.load_model(args.model), []
    for footage in args.footage:
        with open_data(footage, like=model.frame_format) as frames:
            long = (each for each in frames.recordings if each.stop - each.start >= SEEN + AHEAD)
            sets.append([frames.read(each.start, min(each.stop, each.start + FRAMES)) for each in long])
    weights, whole = model.get_weights(), [log_errors(model, each) for each in sets]
    print("| Without |", " | ".join(args.footage), "|")
    print("|---|" + "--:|" * len(sets))
    for stage in STAGES:
        model.set_weights(weights)
        without(model, stage)
        rises = (np.expm1(log_errors(model, each) - errors) for each, errors in zip(sets, whole, strict=True))
        print(f"| {stage} |", " | ".join("{:.1%} / {:.1%}".format(*each) for each in rises), "|", flush=True)


if __name__ == "__main__":
    main()
