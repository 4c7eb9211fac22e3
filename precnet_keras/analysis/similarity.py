"""How alike two sets of responses to the same stimuli are, by CKA or by RSA."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import stats
from scipy.spatial import distance

from precnet_keras.analysis.result import CONFIDENCE, Result, as_rows
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.memory import require_memory
from precnet_keras.visualization.panels import printable

_FEWEST_STIMULI = 8
_BLOCKS = 20  # of stimuli, which the jackknife leaves out in turn


@dataclasses.dataclass(frozen=True, eq=False)
class Similarity(Result):
    """A matrix over some named responses. `result["a", "b"]` is one entry.

    Attributes:
        values: It is NaN for responses that are the same for every stimulus.
        margins: Half the width of each entry's 95% interval, by a jackknife over the stimuli.
    """

    method: str
    names: tuple[str, ...]
    values: np.ndarray
    margins: np.ndarray = dataclasses.field(repr=False)

    def __getitem__(self, pair: tuple[str, str]) -> float:
        return float(self.values[tuple(map(self.names.index, pair))])

    def figure(self) -> Figure:
        """The matrix, with its values written in."""
        count, labels = len(self.names), list(map(printable, self.names))
        figure = Figure(figsize=(2.5 + 0.55 * count, 1.8 + 0.55 * count), layout="constrained")
        axes = figure.subplots()
        figure.colorbar(
            axes.imshow(self.values, "Blues", vmin=0, vmax=1), label=self.method.upper(), shrink=0.8
        )
        axes.set_xticks(range(count), labels, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(count), labels, parse_math=False)
        for (row, column), value in np.ndenumerate(self.values):
            colour = "white" if value > 0.6 else "black"
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", fontsize=8, color=colour)
        return figure


def similarity(responses: Mapping[str, ArrayLike], method: str = "cka") -> Similarity:
    """Compare levels, models or recordings of your own, each as (stimuli, ...) for the same stimuli.

    Args:
        method: `cka` is linear centred kernel alignment (Kornblith and others, 2019), by the unbiased
            estimator of Song and others (2012), without which any two wide arrays look alike. `rsa` is the
            rank correlation of the stimuli's correlation distances (Kriegeskorte and others, 2008).
    """
    if method not in ("cka", "rsa"):
        raise InputError(f"`method` must be 'cka' or 'rsa'. Received: method={method!r}")
    rows = {name: as_rows(each, name) for name, each in responses.items()}
    counts = {len(each) for each in rows.values()}
    if len(rows) < 2 or len(counts) > 1 or (count := min(counts)) < _FEWEST_STIMULI:
        listed = ", ".join(f"{name} has {len(each)}" for name, each in rows.items())
        raise InputError(
            f"Give two or more arrays for the same {_FEWEST_STIMULI} or more stimuli, but {listed}."
        )
    require_memory(24.0 * len(rows) * count**2, f"Comparing {count:,} stimuli", "Use fewer.")
    with np.errstate(all="ignore"):
        pairwise = [_products(each) if method == "cka" else _distances(each) for each in rows.values()]

        def among(kept: np.ndarray) -> np.ndarray:
            parts = (each[np.ix_(kept, kept)] for each in pairwise)
            vectors = np.array([_centred(each) if method == "cka" else _ranks(each) for each in parts])
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            return vectors @ vectors.T

        blocks, places = min(_BLOCKS, count), np.arange(count)
        variance = (blocks - 1) * np.var([among(places % blocks != block) for block in range(blocks)], axis=0)
        margins = stats.t.ppf((1 + CONFIDENCE) / 2, blocks - 1) * np.sqrt(variance)
        return Similarity(method, tuple(rows), among(places >= 0), margins)


def _products(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows[0] - (rows - rows[0]).mean(axis=0)  # exactly zero if the rows are all the same
    return centred @ centred.T


def _centred(products: np.ndarray) -> np.ndarray:
    """U-centring (Szekely and Rizzo, 2014): the product of two such vectors is the unbiased HSIC."""
    count, off = len(products), products - np.diag(np.diag(products))
    sums = off.sum(axis=0) / (count - 2)
    return distance.squareform(off - sums - sums[:, None] + sums.sum() / (count - 1), checks=False)


def _distances(rows: np.ndarray) -> np.ndarray:
    return distance.squareform(distance.pdist(rows, "correlation"))


def _ranks(distances: np.ndarray) -> np.ndarray:
    return stats.rankdata(pairs := distance.squareform(distances, checks=False)) - (len(pairs) + 1) / 2
