"""What all scoring shares: gathering scores, and showing them as text, Markdown, HTML and figures."""

import html
import os
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from precnet_keras.metrics import Metric
from precnet_keras.visualization.panels import printable
from precnet_keras.writers import formats
from precnet_keras.writers.outputs import new_outputs

Rows = dict[str, dict[str, Any]]
"""Scores by the name of a predictor, and then of a metric."""

Table = list[list[str]]
"""A header and then the rows. The first column is text, and the others are figures."""


class Accumulator:
    """Gathers the scores of each row of a table, one example at a time."""

    def __init__(self) -> None:
        self._rows: Rows = defaultdict(lambda: defaultdict(list))

    def add(self, row: str, scores: Mapping[str, Any]) -> None:
        """Take in one example's scores, by metric."""
        for name, value in scores.items():
            self._rows[row][name].append(value)

    def arrays(self, *shape: int) -> Rows:
        """Every score, with the examples along the first axis, or else in this `shape`."""
        return {
            row: {name: np.reshape(x, shape) if shape else np.array(x) for name, x in scores.items()}
            for row, scores in self._rows.items()
        }

    def means(self) -> Rows:
        """The mean of each score. One that was ever NaN is left out."""
        return {
            row: {name: float(x.mean()) for name, x in scores.items() if not np.isnan(x).any()}
            for row, scores in self.arrays().items()
        }


def middles(count: int, parts: int) -> np.ndarray:
    """Which of `count` examples a figure shows: the middle of each of `parts` equal stretches."""
    return (2 * np.arange(parts) + 1) * count // (2 * parts)


def score_table(
    title: str, rows: Iterable[tuple[str, Mapping[str, Any]]], metrics: Iterable[Metric]
) -> Table:
    """A row for each predictor, and a column for each metric."""
    metrics = list(metrics)
    body = ([name, *(each.format(scores.get(each.name)) for each in metrics)] for name, scores in rows)
    return [[title, *map(str, metrics)], *body]


class Page(NamedTuple):
    """What a report shows: lines, tables, and lines again. A table with no rows is left out."""

    heading: list[str]
    tables: list[Table]
    footer: list[str]


class Report(ABC):
    """The result of scoring. It prints as tables."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for `json.dumps`."""

    @abstractmethod
    def page(self) -> Page:
        """The text of the report."""

    @abstractmethod
    def figures(self) -> dict[str, np.ndarray]:
        """RGB images by their file names."""

    def save_figures(self, folder: str | os.PathLike[str], *, overwrite: bool = True) -> list[Path]:
        """Write the figures into a folder, and return their paths.

        Args:
            overwrite: Replace figures that this package wrote. Any other file is always left as it is.
        """
        images = self.figures()
        paths = [Path(folder, name) for name in images]
        with new_outputs(paths, overwrite=overwrite) as drafts:
            for image, draft in zip(images.values(), drafts, strict=True):
                formats.save_png(image, draft)
        return paths

    def to_markdown(self) -> str:
        """What `print` shows, as Markdown."""
        heading, tables, footer = self._page(lambda text: re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", text))
        ruled = ([header, [":--"] + ["--:"] * (len(header) - 1), *rows] for header, *rows in tables)
        blocks = ([f"| {' | '.join(row)} |" for row in table] for table in ruled)
        return "\n\n".join(map("\n".join, [heading, *blocks, [f"- {line}" for line in footer]]))

    def __repr__(self) -> str:
        heading, tables, footer = self._page(str)
        return "\n\n".join(map("\n".join, [heading, *map(_aligned, tables), footer]))

    def _repr_html_(self) -> str:
        heading, tables, footer = self._page(html.escape)
        blocks = [
            f"<p>{'<br>'.join(heading)}</p>",
            *map(_html_table, tables),
            f"<p>{'<br>'.join(footer)}</p>",
        ]
        # The classes stop a notebook from reading a name with dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'

    def _page(self, escape: Callable[[str], str]) -> Page:
        def texts(lines: list[str]) -> list[str]:
            return [escape(printable(line)) for line in lines]

        heading, tables, footer = self.page()
        return Page(texts(heading), [list(map(texts, each)) for each in tables if each[1:]], texts(footer))


def _aligned(table: Table) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return ["   ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in table]


def _html_table(table: Table) -> str:
    header, *rows = table
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join(f"<tr><th>{name}</th><td>{'</td><td>'.join(cells)}</td></tr>" for name, *cells in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
