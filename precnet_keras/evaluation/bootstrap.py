"""How far each predictor is from the first, with 95% intervals by a bootstrap over recordings.

Clips of one recording resemble each other, so whole recordings are resampled, the same for every predictor.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from precnet_keras.evaluation.report import Rows
from precnet_keras.metrics import Metric

FEWEST_RECORDINGS = 5
RESAMPLES = 4000
_AT_ONCE = 200  # resamples, which bounds the memory that a set of very many recordings takes


class Difference(NamedTuple):
    """A score less the first predictor's, over the whole horizon, and its 95% interval where it has one."""

    value: float | None
    interval: tuple[float, float] | None


def only_scored(values: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """What a metric measured, as (clips, horizon, ...), with zeros for the frames that are not `scored`."""
    return np.where(scored if values.ndim == 2 else scored[..., None], values, 0)


def differences(
    per_clip: Rows, metrics: Sequence[Metric], recordings: np.ndarray, scored: np.ndarray | None = None
) -> dict[str, dict[str, Difference]]:
    """The difference of each predictor after the first, by metric.

    Args:
        per_clip: What each metric measured for each predictor, as (clips, horizon, ...).
        recordings: The number of each clip's recording, in rising order.
        scored: Booleans of (clips, horizon), false for any frame that has no measured pixel.
    """
    _, firsts = np.unique(recordings, return_index=True)
    scored = np.ones((len(recordings), 1), bool) if scored is None else scored
    sizes, count = np.add.reduceat(scored.astype(int), firsts), len(firsts)
    result: dict[str, dict[str, Difference]] = {name: {} for name in list(per_clip)[1:]}
    for metric in metrics:
        totals = [
            np.add.reduceat(only_scored(each[metric.name], scored), firsts) for each in per_clip.values()
        ]
        observed = _gaps(metric, totals, sizes, np.ones((1, count)))[:, 0]
        ends = np.full((len(result), 2), np.nan)
        if count >= FEWEST_RECORDINGS:
            random, even = np.random.default_rng(0), np.full(count, 1 / count)
            draws = (random.multinomial(count, even, _AT_ONCE) for _ in range(RESAMPLES // _AT_ONCE))
            resampled = np.concatenate([_gaps(metric, totals, sizes, each) for each in draws], axis=1)
            # Plain percentiles are too narrow for a few recordings, so they widen as Student's t does.
            tail = stats.norm.cdf(np.sqrt(count / (count - 1)) * stats.t.ppf(0.025, count - 1))
            ends = np.quantile(resampled, [tail, 1 - tail], axis=1).T
        for row, value, (low, high) in zip(result.values(), observed.tolist(), ends.tolist(), strict=True):
            interval = None if np.isnan(low) else (low, high)
            row[metric.name] = Difference(None if np.isnan(value) else value, interval)
    return result


def _gaps(metric: Metric, totals: list[np.ndarray], sizes: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The differences as (predictors - 1, resamples). `draws` says how often each recording was drawn."""
    clips = draws @ sizes
    first, *others = (metric.summarize(np.tensordot(draws, each, 1), clips).mean(axis=1) for each in totals)
    return np.array(others) - first
