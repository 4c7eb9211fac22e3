"""Scores of members, as (members, height, width, channels), and whether their chances can be trusted."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.metrics import Metric, Threshold, errors_in_units
from precnet_keras.visualization.plots import Curve, Plot, line_plots


def _measured(members: np.ndarray, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = ~(np.isnan(actual) | np.isnan(members).any(axis=0))
    return members[:, known], actual[known]


def crps_sums(members: np.ndarray, actual: np.ndarray) -> tuple[float, int]:
    """The summed CRPS of the members' own distribution (Hersbach, 2000), and the number of pixels."""
    members, actual = _measured(members, actual)
    errors, count = np.sort(np.subtract(members, actual, dtype=float), axis=0), len(members)
    ranks = 2 * np.arange(count) - count + 1
    return (np.abs(errors).sum() - ranks @ errors.sum(axis=1) / count) / count, actual.size


def spread_sums(members: np.ndarray, actual: np.ndarray) -> tuple[float, float]:
    """The summed variance, allowing for few members (Fortin and others, 2014), and the squared error."""
    (members, actual), count = _measured(members, actual), len(members)
    variance = members.var(axis=0, dtype=float).sum() * (count + 1) / (count - 1) if count > 1 else np.nan
    return variance, np.square(members.mean(axis=0, dtype=float) - actual).sum()


def brier_sums(members: np.ndarray, actual: np.ndarray, level: float) -> tuple[float, int]:
    """The summed squared error of the chance of reaching a level, and the number of pixels."""
    members, actual = _measured(members, actual)
    return np.square((members >= level).mean(axis=0) - (actual >= level)).sum(), actual.size


def ensemble_metrics(frame_format: FrameFormat, thresholds: Sequence[Threshold]) -> list[Metric]:
    """CRPS, spread over error, and the Brier score at each threshold."""
    crps = Metric("crps", crps_sums, pool=np.divide, label="CRPS")
    if frame_format.in_units:
        _, mae = errors_in_units(frame_format.units, frame_format.scale)
        crps = replace(mae, name="crps", function=crps_sums, label=mae.label.replace("MAE", "CRPS"))
    spread = Metric(
        "spread_error",
        spread_sums,
        pool=lambda variance, error: np.sqrt(variance / error),
        label="Spread / error",
        decimals=2,
        formula="the members' deviation over the RMSE of their mean, which ideally is 1",
    )
    briers = (
        Metric(
            f"brier_{value:g}",
            functools.partial(brier_sums, level=level),
            pool=np.divide,
            label=f"Brier {at}",
            decimals=4,
            formula=f"mean squared error of the chance of {at} or more",
        )
        for value, level, at in thresholds
    )
    crps = replace(crps, formula="continuous ranked probability score, which for one forecast is its MAE")
    return [replace(each, members=True) for each in (crps, spread, *briers)]


class Calibration(NamedTuple):
    """Counts of pixels, over all clips and lead times.

    Attributes:
        ranks: For each rank of the truth among the members. Ties share their ranks, and a pixel on which all
            agree, such as dry ground, is left out.
        said, happened: For each threshold and number of members that reached it: how often that was so, and
            how often the truth then reached it too.
    """

    ranks: np.ndarray
    said: np.ndarray
    happened: np.ndarray

    @classmethod
    def of(cls, members: np.ndarray, actual: np.ndarray, thresholds: Sequence[Threshold]) -> Self:
        """From members with a first axis more than the truth has."""
        (members, actual), bins = _measured(members, actual), len(members) + 1
        below, tied = (members < actual).sum(axis=0), (members == actual).sum(axis=0)
        shares = (tied < len(members)) / (tied + 1)
        steps = np.bincount(below, shares, bins + 1) - np.bincount(below + tied + 1, shares, bins + 1)
        votes = [((members >= x.level).sum(axis=0), actual >= x.level) for x in thresholds]
        said = np.reshape([np.bincount(x, None, bins) for x, _ in votes], (-1, bins))
        return cls(
            np.cumsum(steps)[:-1], said, np.reshape([np.bincount(*x, bins) for x in votes], (-1, bins))
        )

    def plus(self, other: Self) -> Self:
        """The counts of both."""
        return type(self)(*map(np.add, self, other))

    def to_dict(self, thresholds: Sequence[Threshold]) -> dict[str, Any]:
        """The share of each rank; and by threshold, each chance that was given and how often it came true."""
        chances, reliability = np.linspace(0, 1, len(self.ranks)), {}
        for threshold, said, happened in zip(thresholds, self.said, self.happened, strict=True):
            columns = {"chance": chances, "observed": happened / np.maximum(said, 1), "pixels": said}
            reliability[f"{threshold.value:g}"] = {key: x[said > 0].tolist() for key, x in columns.items()}
        ranks = np.maximum(self.ranks, 0) / max(self.ranks.sum(), 1)
        return {"members": len(ranks) - 1, "rank_histogram": ranks.tolist(), "reliability": reliability}


def calibration_figure(
    found: Mapping[str, Calibration], thresholds: Sequence[Threshold], title: str
) -> np.ndarray:
    """The rank histogram, and a reliability diagram for each threshold."""
    results = {name: each.to_dict(thresholds) for name, each in found.items()}
    ranks = {name: np.array(each["rank_histogram"]) for name, each in results.items()}
    curves = [Curve(name, np.arange(len(x)), len(x) * x) for name, x in ranks.items()]
    ideal = Curve("Ideal", [0, max(map(len, ranks.values())) - 1], [1, 1], ":")
    plots = [
        Plot("Times as often as expected", [*curves, ideal], "Rank histogram", "Members below the truth")
    ]
    for value, _, at in thresholds:
        points = {name: each["reliability"][f"{value:g}"] for name, each in results.items()}
        curves = [
            Curve(name, *(100 * np.array(x[key]) for key in ("chance", "observed")))
            for name, x in points.items()
        ]
        curves.append(Curve("Ideal", [0, 100], [0, 100], ":"))
        plots.append(Plot("How often it came true (%)", curves, f"Reliability at {at}", "Chance given (%)"))
    return line_plots([plots[at : at + 2] for at in range(0, len(plots), 2)], "", title)
