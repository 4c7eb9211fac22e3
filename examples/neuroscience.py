"""End-stopping, on and off responses, sequence effects and illusory motion, beside untrained controls.

It draws four figures and prints four Markdown tables. The stimuli and the criteria were fixed before any
trained model was tried, and an untrained control is judged by the same criteria as a trained model.
"""

import argparse
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

# The motion fits use small matrices, on which idle threads cost a busy machine several times the work.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import skimage.data
from matplotlib.figure import Figure
from skimage.transform import resize

import precnet_keras as pk
from precnet_keras import analysis, stimuli

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--models", nargs="+", default=["precnet_small_everyday", "prednet_small_everyday"])
parser.add_argument("--out", type=Path, default=Path("neuroscience"), help="the folder for the figures")
parser.add_argument("--seeds", type=int, default=3, help="untrained controls for each model")
parser.add_argument(
    "--quick", action="store_true", help="tiny stimuli and one control, to check that it runs"
)
args = parser.parse_args()
if args.seeds < 1:
    parser.error("--seeds must be 1 or more")

SEEDS = 1 if args.quick else args.seeds
BAR_FRAME, PHOTO_FRAME, WHEEL_FRAME = (16, 16, 32) if args.quick else (40, 32, 96)  # pixels a side
LENGTHS = [2, 16] if args.quick else [2, 4, 6, 8, 12, 16, 24, 32, 40]
WHEEL_FRAMES = 3 if args.quick else 20
BEFORE, ON, OFF = 5, 10, 10  # frames of grey, of a picture, and of grey again
SHOWINGS, BRIEF = 5, 2  # in a sequence, and the frames of each showing and of each gap
LEAST_RATIO = 1.1
LEAST_TURN = 0.02  # degrees a frame. The tests hold what blur and tone do to the measure under half of this.


class Score(NamedTuple):
    """A number for the table and, if it has a criterion, whether that is met."""

    value: float
    met: bool | None = None


class Outcome(NamedTuple):
    """An experiment on one network: what its figure needs, and its rows of the table."""

    data: Any
    scores: dict[str, Score]


def on_grey(photo: np.ndarray) -> np.ndarray:
    """The photograph's top left square, with a grey margin."""
    side, margin = min(photo.shape[:2]), PHOTO_FRAME // 8
    small = resize(photo[:side, :side], (PHOTO_FRAME - 2 * margin,) * 2)
    return np.pad(small, [(margin, margin), (margin, margin), (0, 0)], constant_values=stimuli.GREY)


names = ["astronaut", "chelsea"] if args.quick else ["astronaut", "chelsea", "coffee", "rocket"]
photos = [on_grey(getattr(skimage.data, name)()) for name in names]
wheel = functools.partial(stimuli.rotating_snakes, WHEEL_FRAME, WHEEL_FRAMES)
wheels = {
    "Snakes": wheel(),
    "Mirrored": wheel(variant="mirrored"),
    "Control": wheel(variant="control"),
    "Really turning +1": wheel(variant="control", speed=1),
    "Really turning -1": wheel(variant="control", speed=-1),
}


def mean_errors(model: pk.PredictiveModel, clips: list[np.ndarray]) -> np.ndarray:
    """(levels, time): the activity of each level's error units, over all clips, positions and channels."""
    recording = pk.probe(model, np.concatenate(clips), model.network.cell.error_units, reduce="mean")
    return np.array([each.mean(axis=(0, 2)) for each in recording.values()])


def ratio(larger: float, smaller: float) -> Score:
    return Score(larger / smaller, larger / smaller >= LEAST_RATIO) if smaller else Score(np.nan, False)


def end_stopping(model: pk.PredictiveModel) -> Outcome:
    """At least 25% of the responsive error channels of level 1 lose half their peak to the longest bar."""
    unit = model.network.cell.error_units[1]
    bar = functools.partial(stimuli.bar, BAR_FRAME, ON, centre=analysis.unit_centre(model, unit, BAR_FRAME))
    level, upright = (
        analysis.tuning_curves(model, unit, lambda n, a=angle: bar(length=n, orientation=a), LENGTHS)
        for angle in (0, 90)
    )
    prefers_level = level.responses.max(axis=0) >= upright.responses.max(axis=0)
    responses = np.where(prefers_level, level.responses, upright.responses)
    peaks = responses.max(axis=0)
    responsive = peaks > 0.1 * max(peaks.max(), 0)
    if not responsive.any():
        return Outcome(np.full(len(LENGTHS), np.nan), {"End-stopped channels, %": Score(np.nan, False)})
    lost = np.where(prefers_level, level.suppression, upright.suppression)[responsive]
    share = 100 * np.mean(lost >= 0.5)
    scores = {
        "End-stopped channels, %": Score(share, share >= 25),
        "Mean loss at the longest bar, %": Score(100 * lost.mean()),
        "Responsive channels": Score(responsive.sum()),
    }
    return Outcome((responses[:, responsive] / peaks[responsive]).mean(axis=1), scores)


def on_off_responses(model: pk.PredictiveModel) -> Outcome:
    """Level 1's error peaks within 3 frames, at 1.1 times the steady error on either side or more."""
    errors = mean_errors(model, [stimuli.flash(photo, before=BEFORE, on=ON, off=OFF) for photo in photos])

    def transient(start: int, length: int) -> Score:
        return ratio(errors[1, start : start + 3].max(), errors[1, [start - 1, start + length - 1]].max())

    scores = {"On peak / steady": transient(BEFORE, ON), "Off peak / steady": transient(BEFORE + ON, OFF)}
    return Outcome(errors, scores)


def sequence_effects(model: pk.PredictiveModel) -> Outcome:
    """The top level's error for a deviant, or a first showing, is at least 1.1 times that for a fifth."""
    sequence = functools.partial(stimuli.oddball, repeats=SHOWINGS - 1, before=BEFORE, on=BRIEF, off=BRIEF)
    # Each photograph ends one clip of each kind, so the two kinds differ only in what came before.
    pairs = [pair for a, b in zip(photos[::2], photos[1::2], strict=True) for pair in [(a, b), (b, a)]]
    deviant = mean_errors(model, [sequence(other, photo) for other, photo in pairs])[-1]
    standard = mean_errors(model, [sequence(photo, photo) for _, photo in pairs])[-1]
    first, last = slice(BEFORE, BEFORE + BRIEF), slice(-2 * BRIEF, -BRIEF)
    scores = {
        "Deviant / standard": ratio(deviant[last].mean(), standard[last].mean()),
        "First / fifth showing": ratio(standard[first].mean(), standard[last].mean()),
    }
    return Outcome(np.array([standard, deviant]), scores)


def is_illusion(snakes: float, mirrored: float, control: float) -> bool:
    return all(turn > LEAST_TURN and turn > 2 * abs(control) for turn in (snakes, -mirrored))


def illusory_motion(model: pk.PredictiveModel) -> Outcome:
    """Both wheels turn as people see them, by over 0.02 degrees a frame and over twice the control.

    A real turn of 1 degree a frame is predicted if, both ways, it reads as 0.5 to 1.5 with the right sign.
    """
    motions = {name: analysis.implied_motion(model, clip) for name, clip in wheels.items()}
    snakes, mirrored, control, forward, back = (each.rotation() for each in motions.values())
    scores = {
        "Illusion: (snakes - mirrored) / 2": Score(
            (snakes - mirrored) / 2, is_illusion(snakes, mirrored, control)
        ),
        "Snakes": Score(snakes),
        "Mirrored": Score(mirrored),
        "Control": Score(control),
        "Real turn of 1": Score((forward - back) / 2, 0.5 <= forward <= 1.5 and 0.5 <= -back <= 1.5),
    }
    return Outcome(motions, scores)


# For each model's name, the trained outcome and then those of its untrained controls.
Outcomes = dict[str, list[Outcome]]


def beside_controls(axes: Any, x: Any, curves: list[np.ndarray]) -> None:
    axes.plot(x, curves[0], ".-", color="C0", label="Trained", zorder=3)
    axes.plot(x, np.mean(curves[1:], axis=0), color="C1", label="Untrained: mean and range")
    axes.fill_between(x, np.min(curves[1:], axis=0), np.max(curves[1:], axis=0), color="C1", alpha=0.2, lw=0)


def shade(axes: Any, starts: Any, length: int) -> None:
    for start in starts:
        axes.axvspan(start - 0.5, start + length - 0.5, color="0.92", linewidth=0, zorder=0)


def plots(outcomes: Outcomes, rows: int, height: float, x_label: str) -> tuple[Figure, np.ndarray]:
    """A figure with a column of plots for each model."""
    figure = Figure(figsize=(1 + 4.2 * len(outcomes), 0.9 + rows * height), layout="constrained")
    columns = figure.subplots(rows, len(outcomes), sharex=True, squeeze=False).T
    for name, column in zip(outcomes, columns, strict=True):
        column[0].set_title(name, parse_math=False)
        column[-1].set_xlabel(x_label)
    return figure, columns


def with_legend(figure: Figure) -> Figure:
    key = figure.axes[0].get_legend_handles_labels()
    figure.legend(*key, loc="outside lower center", ncols=2, frameon=False)
    return figure


def draw_end_stopping(outcomes: Outcomes) -> Figure:
    figure, columns = plots(outcomes, 1, 2.8, "Length of the bar, in pixels")
    for [axes], networks in zip(columns, outcomes.values(), strict=True):
        beside_controls(axes, LENGTHS, [each.data for each in networks])
        axes.axhline(0, color="0.7", linewidth=0.8)
        axes.set_ylabel("Mean response / peak")
    return with_legend(figure)


def draw_on_off_responses(outcomes: Outcomes) -> Figure:
    levels = max(len(networks[0].data) for networks in outcomes.values())
    figure, columns = plots(outcomes, levels, 1.5, "Frame (shaded: the picture is on)")
    for column, networks in zip(columns, outcomes.values(), strict=True):
        count = len(networks[0].data)
        for level, axes in enumerate(column[:count]):
            beside_controls(axes, np.arange(BEFORE + ON + OFF), [each.data[level] for each in networks])
            shade(axes, [BEFORE], ON)
            axes.set(ylabel=f"Error, level {level}", ylim=(0, None))
        for axes in column[count:]:
            axes.set_visible(False)
        column[count - 1].tick_params(labelbottom=True)
    return with_legend(figure)


def draw_sequence_effects(outcomes: Outcomes) -> Figure:
    figure, columns = plots(outcomes, 2, 1.9, "Frame (shaded: a picture is on)")
    for column, (trained, *controls) in zip(columns, outcomes.values(), strict=True):
        untrained = np.mean([each.data for each in controls], axis=0)
        for axes, label, data in zip(
            column, ["Trained", "Untrained"], [trained.data, untrained], strict=True
        ):
            axes.plot(data[0], ".-", color="C2", label="One picture five times")
            axes.plot(data[1], ".--", color="C3", label="The fifth is a deviant")
            shade(axes, BEFORE + 2 * BRIEF * np.arange(SHOWINGS), BRIEF)
            axes.set_ylabel(f"{label}: top error")
    return with_legend(figure)


def draw_illusory_motion(outcomes: Outcomes) -> Figure:
    figure = Figure(figsize=(2.1 * len(wheels), 0.4 + 2.5 * len(outcomes)), layout="constrained")
    rows = figure.subplots(len(outcomes), len(wheels), squeeze=False)
    for row, (name, [trained, *_]) in zip(rows, outcomes.items(), strict=True):
        for axes, (label, motion) in zip(row, trained.data.items(), strict=True):
            magnify = 10 if label.startswith("Really") else 60
            motion.draw(axes, magnify)
            axes.set_title(f"{label}\n{number(motion.rotation(), 3)} degrees a frame", fontsize=10)
            axes.set_xlabel(f"Arrows magnified {magnify} times", fontsize=9)
        row[0].set_ylabel(name, parse_math=False)
    return figure


def number(value: float, decimals: int) -> str:
    return "none" if np.isnan(value) else f"{value:z.{decimals}f}"


def print_table(outcomes: Outcomes, decimals: int) -> None:
    print("| Model | Measure | Trained | Untrained: mean (range) | Met, trained | Met, untrained |")
    print("|---|---|---|---|---|---|")
    for name, (trained, *controls) in outcomes.items():
        for measure, score in trained.scores.items():
            scores = [each.scores.get(measure, Score(np.nan)) for each in controls]
            values, spread, verdicts = (
                [each.value for each in scores if np.isfinite(each.value)],
                "none",
                "- | -",
            )
            if values:
                mean, low, high = (number(each(values), decimals) for each in (np.mean, min, max))
                spread = f"{mean} ({low} to {high})"
            if 0 < len(values) < len(scores):
                spread += f", none in {len(scores) - len(values)}"
            if score.met is not None:
                met = sum(1 for each in scores if each.met)
                verdicts = f"{'yes' if score.met else 'no'} | {met} of {len(scores)}"
            print(f"| {name} | {measure} | {number(score.value, decimals)} | {spread} | {verdicts} |")


EXPERIMENTS: list[tuple[Callable[..., Outcome], Callable[[Outcomes], Figure], int]] = [
    (end_stopping, draw_end_stopping, 0),  # the last is the decimals of its table
    (on_off_responses, draw_on_off_responses, 2),
    (sequence_effects, draw_sequence_effects, 2),
    (illusory_motion, draw_illusory_motion, 3),
]

models = {name: pk.load_model(name) for name in args.models}
for name, model in models.items():
    if len(model.network.cell.error_units) < 2 or model.network.cell.channels != 3:
        parser.error(f"{name} must be a colour model with error units on two levels or more")
# The controls take turns in the trained model's place, so that they share its compiled steps.
weights = {
    name: [
        each.get_weights() for each in (model, *(analysis.untrained(model, seed) for seed in range(SEEDS)))
    ]
    for name, model in models.items()
}
args.out.mkdir(parents=True, exist_ok=True)
for experiment, draw, decimals in EXPERIMENTS:
    outcomes: Outcomes = {name: [] for name in models}
    for name, model in models.items():
        for each in weights[name]:
            model.set_weights(each)
            outcomes[name].append(experiment(model))
    path = args.out / f"{experiment.__name__}.png"
    draw(outcomes).savefig(path, dpi=90)
    print(f"\n{path}\nCriterion: {' '.join(str(experiment.__doc__).split())}\n")
    print_table(outcomes, decimals)
