"""Read the simulator's speed and turn rate from each level by ridge regression, on unseen worlds."""

import argparse
from functools import partial

import keras
import numpy as np
from matplotlib.figure import Figure

import precnet_keras as pk
from precnet_keras.cli import options
from precnet_keras.data_utils import sinav

TARGETS, SETTLING = ["speed", "turn_rate"], 4
PENALTIES = np.logspace(0, 5, 11)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="precnet_motion")
parser.add_argument(
    "--worlds", type=options.count, default=120, help="to fit on; a quarter as many are scored"
)
parser.add_argument("--size", type=options.size, default=(48, 96), metavar="HxW")
parser.add_argument("--out", default="linear_readout.png")
args = parser.parse_args()

trained = pk.load_model(args.model)
keras.utils.set_random_seed(0)
models = {"trained": trained, "untrained": type(trained).from_config(trained.get_config())}
levels = [name for name in pk.list_units(trained) if name.rstrip("0123456789") in ("R", "Rtd")]


def journeys(split: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    settings = sinav.Settings(size=args.size, frames=8)
    worlds = [sinav.make_world(n, settings, split=split) for n in range(count)]
    frames = [list(sinav.render(world, channels=TARGETS).frames) for world in worlds]
    truth = np.array([[[frame.extras[name] for name in TARGETS] for frame in each] for each in frames])
    return np.array([[frame.pixels for frame in each] for each in frames]), truth[:, SETTLING:].reshape(-1, 2)


def features(unit: np.ndarray) -> np.ndarray:
    """Each channel's mean over each quarter of the frame."""
    halves = np.array_split(unit[:, SETTLING:], 2, axis=2)
    means = [quarter.mean(axis=(2, 3)) for half in halves for quarter in np.array_split(half, 2, axis=3)]
    return np.concatenate(means, axis=-1).reshape(-1, 4 * unit.shape[-1])


def squared_errors(
    x: np.ndarray, y: np.ndarray, new_x: np.ndarray, new_y: np.ndarray, penalty: float
) -> np.ndarray:
    """Fit a ridge regression from `x` to `y`, and return its mean squared error on each new target."""
    x, new_x = ((each - x.mean(axis=0)) / (x.std(axis=0) + 1e-6) for each in (x, new_x))
    weights = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)
    return np.mean((new_x @ weights + y.mean(axis=0) - new_y) ** 2, axis=0)


(fit_clips, fit_truth), (test_clips, test_truth) = (
    journeys("train", args.worlds),
    journeys("test", args.worlds // 4),
)
figure = Figure(figsize=(9, 3.2), layout="constrained")
plots = figure.subplots(1, 2, sharey=True)
for offset, (label, model) in zip((-0.2, 0.2), models.items(), strict=True):
    fit, test = (pk.probe(model, clips, levels) for clips in (fit_clips, test_clips))
    explained = []
    for name in levels:
        known, cut = features(fit[name]), 3 * len(fit_truth) // 4
        # The last quarter of the known worlds chooses the penalty.
        trial = partial(squared_errors, known[:cut], fit_truth[:cut], known[cut:], fit_truth[cut:])
        penalties = PENALTIES[np.argmin([trial(each) for each in PENALTIES], axis=0)]
        missed = [squared_errors(known, fit_truth, features(test[name]), test_truth, x) for x in penalties]
        explained.append(1 - np.diag(missed) / test_truth.var(axis=0))
        print(label, name, dict(zip(TARGETS, explained[-1].round(2).tolist(), strict=True)))
    for plot, target, values in zip(plots, TARGETS, np.transpose(explained), strict=True):
        plot.bar(np.arange(len(levels)) + offset, values, 0.4, label=label)
        plot.set(title=target.replace("_", " "), xticks=range(len(levels)), xticklabels=levels)
plots[0].set_ylabel("Variance explained, unseen worlds")
plots[0].legend()
figure.savefig(args.out, dpi=90)
