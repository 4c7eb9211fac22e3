"""The PreCNet paper's open questions: what its levels hold, errors on every level, settling and feedback.

It draws a figure and prints a table for each. Every entry has a 95% interval over clips or stimuli. The
stimuli and the measures were fixed before any trained model was tried.
"""

import argparse
import functools
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
from matplotlib.figure import Figure

import precnet_keras as pk
from precnet_keras import analysis, stimuli
from precnet_keras.data_utils import sinav
from precnet_keras.data_utils.generated import moving_mnist

parser = argparse.ArgumentParser(description=__doc__)
PACKAGED = ["precnet_small_everyday", "precnet_small_everyday_lall"]
parser.add_argument("--models", nargs="+", default=PACKAGED, help="PreCNets of one size")
parser.add_argument("--mnist", help="Keras's mnist.npz, or a .npz of images and labels (default: fetch it)")
parser.add_argument("--out", type=Path, default=Path("open_questions"), help="the folder for the figures")
parser.add_argument("--quick", action="store_true", help="a few small stimuli, to check that it runs")
args = parser.parse_args()

DIGITS, WORLDS, SETTLED_WORLDS, TUNING_STEPS = (24, 8, 2, 1) if args.quick else (1500, 200, 60, 400)
STREET, CELL, FRAMES = ((16, 32), 8, 3) if args.quick else ((64, 128), 8, 6)  # pixels, and frames of a clip
ITERATIONS, FOLDS = ((1, 2), 2) if args.quick else ((1, 2, 4, 8), 5)
BAR_FRAME, LENGTHS = (16, [2, 16]) if args.quick else (40, [2, 4, 6, 8, 12, 16, 24, 32, 40])
BARS = list(
    itertools.product((0, 90) if args.quick else (0, 45, 90, 135), (0.0, 1.0))
)  # angle and brightness
NOISE = 0.1
FARTHEST = 150.0  # metres

Estimate = tuple[float, tuple[float, float]]
Table = dict[str, dict[str, Estimate]]  # by panel or column, and then by row

trained = {Path(name).stem: pk.load_model(name) for name in args.models}
first = next(iter(trained.values()))
models = trained | {"untrained": analysis.untrained(first)}
levels = [name for name in pk.list_units(first) if name.startswith("Rtd")]


def streets(split: str, count: int) -> dict[str, np.ndarray]:
    """Clips of simulated drives, and the truth of each one's last frame."""
    settings, channels = (
        sinav.Settings(STREET, FRAMES, speed=(0, 15), pan=0, streets=True),
        ["metres", "labels", "speed"],
    )
    worlds = (sinav.make_world(number, settings, split=split) for number in range(count))
    drives = [list(sinav.render(world, channels=channels).frames) for world in worlds]
    truth = {name: np.array([drive[-1].extras[name] for drive in drives]) for name in channels}
    return truth | {
        "clips": np.array([[frame.pixels for frame in drive] for drive in drives]) / np.float32(255)
    }


def responses(clips: np.ndarray, grid: tuple[int, int]) -> dict[str, np.ndarray]:
    """Every level of every model, and the pixels at four times the detail, all on one grid."""
    fine = analysis.representations(first, clips, "pixels", grid=(4 * grid[0], 4 * grid[1]))["pixels"]
    found = {
        "pixels": fine.reshape(len(clips), grid[0], 4, grid[1], -1)
        .swapaxes(2, 3)
        .reshape(len(clips), *grid, -1)
    }
    for name, model in models.items():
        units = analysis.representations(model, clips, levels, grid=grid)
        found |= {f"{name}, {unit}": maps for unit, maps in units.items()}
    return found


def decoded(
    features: dict[str, np.ndarray], labels: np.ndarray, groups: np.ndarray | None = None
) -> dict[str, Estimate]:
    result = analysis.decode(features, labels, groups, folds=FOLDS)
    rows = {name: (score, result.intervals[name]) for name, score in result.scores.items()}
    return rows | {"chance": (result.chance, (result.chance, result.chance))}


def labelled_digits() -> tuple[np.ndarray, np.ndarray]:
    if not args.mnist:
        return keras.datasets.mnist.load_data()[1]
    with np.load(args.mnist) as arrays:
        return (
            (arrays["images"], arrays["labels"])
            if "images" in arrays
            else (arrays["x_test"], arrays["y_test"])
        )


def what_the_levels_hold() -> Table:
    """The accuracy, or the variance explained, of a linear readout."""
    images, identities = labelled_digits()
    rng = np.random.default_rng(0)
    digits = np.stack([moving_mnist.clip(images[[at]], rng, FRAMES, 1) for at in range(DIGITS)])
    ink = digits[:, -2:, ..., 0] / digits[:, -2:].sum(axis=(2, 3))[..., None]
    places = np.stack([ink.sum(axis=axis) @ np.arange(moving_mnist.SIDE) for axis in (2, 3)], axis=-1)
    of_digits = responses(digits, (4, 4))
    table = {
        "Digit: identity": decoded(of_digits, identities[:DIGITS]),
        "Digit: place": decoded(of_digits, places[:, 1]),
        "Digit: velocity": decoded(of_digits, places[:, 1] - places[:, 0]),
    }
    # Depth and labels are read at each cell from that cell alone, so no readout is told where it is.
    cells = {name: maps.reshape(-1, maps.shape[-1]) for name, maps in of_streets.items()}
    metres, labels = (
        test[name][:, CELL // 2 :: CELL, CELL // 2 :: CELL].ravel() for name in ("metres", "labels")
    )
    worlds = np.arange(WORLDS).repeat(len(labels) // WORLDS)
    return table | {
        "Street: log depth": decoded(cells, np.log(np.minimum(metres, FARTHEST)), worlds),
        "Street: sky, ground or object": decoded(cells, np.minimum(labels, 2), worlds),
        "Street: speed": decoded(responses(test["clips"], (2, 4)), test["speed"].astype(float)),
    }


def errors(predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return np.square(predicted - actual).mean(axis=(1, 2, 3))


def over_copying(ours: np.ndarray, clips: np.ndarray) -> Estimate:
    """A mean error as a share of that of copying the last frame but one."""
    return analysis.interval(lambda a, b: a.mean() / b.mean(), ours, errors(clips[:, -2], clips[:, -1]))


def prediction() -> Table:
    """The MSE of the next frame on simulated streets."""
    clips = test["clips"]
    missed = {
        name: errors(pk.forecast(model, clips[:, :-1])[:, 0], clips[:, -1]) for name, model in models.items()
    }
    base = next(iter(missed.values()))
    return {
        "Over copying's": {name: over_copying(missed[name], clips) for name in trained},
        "Over the first model's": {
            name: analysis.interval(lambda a, b: a.mean() / b.mean(), missed[name], base) for name in trained
        },
    }


def settling() -> Table:
    """The MSE against the clean frame, over that of copying a clean one."""
    clean, (height, width) = test["clips"][:SETTLED_WORLDS], STREET
    noisy = np.clip(clean + np.random.default_rng(0).normal(0, NOISE, clean.shape), 0, 1)
    hidden = clean.copy()
    hidden[:, -2:, height // 4 : 3 * height // 4, 3 * width // 8 : 5 * width // 8] = stimuli.GREY
    runs = {f"{name}, {count}": (model, count) for name, model in trained.items() for count in ITERATIONS}
    lessons = streets("train", WORLDS)["clips"]
    for count in (1, 2):  # The same fine-tuning with settling and without.
        with tempfile.TemporaryDirectory() as folder:
            options = {
                "steps": TUNING_STEPS,
                "clip_length": FRAMES,
                "iterations": count,
                "report": lambda _: None,
            }
            pk.train(lessons, folder, init=first, **options)
            runs[f"fine-tuned with {count}"] = pk.load_model(f"{folder}/last.keras"), count
    table: Table = {}
    for condition, shown in {"Clean": clean, "Noisy": noisy, "Occluded": hidden}.items():
        ahead, settled = (
            table.setdefault(f"{condition}: next frame", {}),
            table.setdefault(f"{condition}: frame in view", {}),
        )
        for name, (model, count) in runs.items():
            guesses = pk.probe(model, shown, "Ahat0", iterations=count, every_iteration=True)["Ahat0"][:, -1]
            ahead[name], settled[name] = (
                over_copying(errors(guesses[:, at], clean[:, -1]), clean) for at in (0, -1)
            )
    return dict(sorted(table.items(), key=lambda item: "in view" in item[0]))


def suppression(model: pk.PredictiveModel, angle: float, value: float, clamp: dict[str, float]) -> float:
    """The share of their peak that the responsive error channels of level 1 lose to the longest bar."""
    centre = analysis.unit_centre(model, "Ebu1", BAR_FRAME)
    bar = functools.partial(stimuli.bar, BAR_FRAME, 10, orientation=angle, value=value, centre=centre)
    curves = analysis.tuning_curves(model, "Ebu1", lambda length: bar(length=length), LENGTHS, clamp=clamp)
    peaks = curves.responses.max(axis=0)
    return curves.suppression[peaks > 0.1 * max(peaks.max(), 0)].mean()


def end_stopping() -> Table:
    """The mean loss of response at the longest bar, with the prediction from level 1 and without."""
    table: Table = {"Feedback intact": {}, "Feedback cut": {}, "Intact less cut": {}}
    for (name, model), count in itertools.product(models.items(), (1, min(4, ITERATIONS[-1]))):
        settles = model.with_network(iterations=count)
        intact, cut = (
            np.array([suppression(settles, *bar, {"Ahat1": x}) for bar in BARS]) for x in (np.nan, 0.0)
        )
        for column, values in zip(table.values(), (intact, cut, intact - cut), strict=True):
            column[f"{name}, {count}"] = analysis.interval(np.nanmean, values)
    return table


def show(experiment: Callable[[], Table]) -> Table:
    """Run it, and draw and print its table."""
    table = experiment()
    rows, across = list(next(iter(table.values()))), min(3, len(table))
    down = len(table) // across
    figure = Figure(figsize=(2.6 + 2.7 * across, down * (0.9 + 0.23 * len(rows))), layout="constrained")
    for axes, (title, column) in zip(
        figure.subplots(down, across, sharey=True, squeeze=False).flat, table.items(), strict=True
    ):
        colours = ["0.5" if row.startswith(("untrained", "pixels", "chance")) else "C0" for row in rows]
        axes.hlines(range(len(rows)), *np.transpose([ends for _, ends in column.values()]), colors=colours)
        axes.scatter([value for value, _ in column.values()], range(len(rows)), 14, colours)
        axes.set_yticks(range(len(rows)), rows, parse_math=False)
        axes.set(title=title, ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="y", color="0.92", zorder=0)
    figure.supxlabel(str(experiment.__doc__), fontsize=10)
    figure.savefig(args.out / f"{experiment.__name__}.png", dpi=90)
    print(f"\n{experiment.__doc__}\n\n| | {' | '.join(table)} |\n|---|{'---|' * len(table)}")
    for row in rows:
        cells = (
            "{:z.3f} ({:z.3f} to {:z.3f})".format(column[row][0], *column[row][1])
            for column in table.values()
        )
        print(f"| {row} | {' | '.join(cells)} |", flush=True)
    return table


args.out.mkdir(parents=True, exist_ok=True)
test = streets("test", WORLDS)
of_streets = responses(test["clips"], (STREET[0] // CELL, STREET[1] // CELL))
tables = {each.__name__: show(each) for each in (what_the_levels_hold, prediction, settling, end_stopping)}
alike = analysis.similarity(of_streets)
alike.figure().savefig(args.out / "similarity.png", dpi=90)
print(f"\nThe widest 95% interval of CKA between levels is {np.nanmax(alike.margins):.3f} each way.")
