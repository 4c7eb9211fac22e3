"""What a linear readout can tell from some responses, on stimuli that it has not learned from."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from precnet_keras import stimuli
from precnet_keras.analysis.result import Result, as_rows, interval
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.visualization.panels import printable

_PENALTIES = np.logspace(-1, 6, 15)


@dataclasses.dataclass(frozen=True, eq=False)
class Decoding(Result):
    """The cross-validated score of a readout from each of some named responses.

    Attributes:
        measure: `accuracy` for classes, and for numbers the `variance explained`.
        intervals: The 95% interval of each score, by a bootstrap over the groups.
        chance: The score of always giving the commonest class, or the mean.
        predictions: For each stimulus, from the readout that did not learn from it.
    """

    measure: str
    scores: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    chance: float
    predictions: dict[str, np.ndarray] = dataclasses.field(repr=False)

    def figure(self) -> Figure:
        """Each score with its interval."""
        figure = Figure(figsize=(6, 1 + 0.35 * len(self.scores)), layout="constrained")
        axes, places = figure.subplots(), range(len(self.scores))
        axes.hlines(places, *np.transpose(list(self.intervals.values())))
        axes.plot(list(self.scores.values()), places, "o")
        axes.axvline(self.chance, color="0.6", linestyle="--")
        axes.set_yticks(places, list(map(printable, self.scores)), parse_math=False)
        axes.set(xlabel=f"{self.measure.capitalize()} (dashed: chance)", ylim=(len(places) - 0.5, -0.5))
        return figure


def decode(
    responses: Mapping[str, ArrayLike], labels: ArrayLike, groups: ArrayLike | None = None, *, folds: int = 5
) -> Decoding:
    """Fit a ridge readout to each array of (stimuli, ...), and score it by cross-validation.

    Each fold chooses its own scaling and penalty, from the stimuli that it learns from.

    Args:
        labels: Classes, as text or whole numbers; or floats to regress, as (stimuli,) or (stimuli, values).
        groups: Stimuli of one group, such as the clips of a recording, always share a fold.
    """
    from sklearn import linear_model, model_selection, pipeline, preprocessing  # It takes a second.

    truth = np.asarray(labels)
    classes = truth.dtype.kind != "f"
    members = np.arange(len(truth)) if groups is None else np.unique(groups, return_inverse=True)[1]
    rows = {name: as_rows(each, name) for name, each in responses.items()}
    stimuli.require_count(2, folds=folds)
    if {len(each) for each in (members, *rows.values())} != {len(truth)} or (classes and truth.ndim != 1):
        raise InputError(f"There are labels of shape {truth.shape}, so all else needs {len(truth)} rows too.")
    if not classes:
        truth = as_rows(truth, "labels")
    kinds, counts = np.unique(truth, return_counts=True, axis=0)
    fewest = min(len(set(members[truth == kind])) for kind in kinds) if classes else members.max() + 1
    if len(kinds) < 2 or fewest < folds:
        raise InputError(
            f"{folds} folds need labels that differ, and as many stimuli or groups"
            f"{' of each class' * classes}, but there are {fewest}."
        )
    # Shuffled, because recordings that are neighbours are often alike.
    shuffled = np.random.default_rng(0).permutation(members.max() + 1)[members]
    splitter = (model_selection.StratifiedGroupKFold if classes else model_selection.GroupKFold)(folds)
    ridge = linear_model.RidgeClassifierCV(_PENALTIES) if classes else linear_model.RidgeCV(_PENALTIES)
    readout = pipeline.make_pipeline(preprocessing.StandardScaler(), ridge)
    predictions, scores, intervals = {}, {}, {}
    for name, each in rows.items():
        guess = model_selection.cross_val_predict(readout, each, truth, groups=shuffled, cv=splitter)
        guess = predictions[name] = guess.reshape(np.shape(labels))
        if classes:
            missed, possible = guess != truth, np.ones(len(truth))
        else:
            missed, possible = (
                np.square(x - truth).sum(axis=1) for x in (guess.reshape(truth.shape), truth.mean(axis=0))
            )
        sums = [np.bincount(members, x) for x in (missed, possible)]
        scores[name], intervals[name] = interval(lambda a, b: 1 - a.sum() / b.sum(), *sums)
    chance = counts.max() / len(truth) if classes else 0.0
    return Decoding(
        "accuracy" if classes else "variance explained", scores, intervals, float(chance), predictions
    )
