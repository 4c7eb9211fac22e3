"""A benchmark's result as a paper's table."""

import csv
import dataclasses
import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from precnet_keras.evaluation.report import Page, Report, Rows
from precnet_keras.metrics import Metric
from precnet_keras.visualization.panels import inert

_COSTS = {  # the heading, the unit and the decimals
    "parameters": ("Parameters (M)", 1e6, 2),
    "multiply_adds": ("FLOPs (G)", 1e9, 2),
    "frames_per_second": ("Frames/s", 1, 0),
}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {each: f"\\{each}" for each in "&%$#_{}"}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class BenchmarkReport(Report):
    """The scores of a benchmark. It prints as a table.

    Attributes:
        runs: For each model, its costs and scores with each seed. A model that was not trained has one entry.
        published: Other authors' rows, if they are for this data and protocol.
    """

    benchmark: str
    heading: list[str]
    clips: int
    metrics: Sequence[Metric]
    runs: dict[str, list[dict[str, float]]]
    published: Rows
    notes: list[str]

    @property
    def means(self) -> Rows:
        """Each model's figures, as means over the seeds."""
        return {
            name: {key: float(np.mean([x[key] for x in runs])) for key in runs[0]}
            for name, runs in self.runs.items()
        }

    @property
    def deviations(self) -> Rows:
        """The sample's standard deviation of each score, for the models that have several seeds."""
        return {
            name: {each.name: float(np.std([x[each.name] for x in runs], ddof=1)) for each in self.metrics}
            for name, runs in self.runs.items()
            if len(runs) > 1
        }

    def to_dict(self) -> dict[str, Any]:
        models = [
            {"name": name, **means, "deviations": self.deviations.get(name), "runs": self.runs[name]}
            for name, means in self.means.items()
        ]
        about = {
            name: getattr(self, name) for name in ("benchmark", "heading", "clips", "published", "notes")
        }
        return about | {"model": models[0], "models": models}

    def page(self) -> Page:
        deviations, table = (
            self.deviations,
            [["Model", *(x[0] for x in _COSTS.values()), *map(str, self.metrics)]],
        )
        for name, row in [*self.means.items(), *self.published.items()]:
            costs = [
                f"{row[key] / unit:,.{decimals}f}" if key in row else "-"
                for key, (_, unit, decimals) in _COSTS.items()
            ]
            scores = [
                " \N{PLUS-MINUS SIGN} ".join(
                    each.format(x.get(each.name)) for x in filter(None, (row, deviations.get(name)))
                )
                for each in self.metrics
            ]
            table.append([name, *costs, *scores])
        return Page(self.heading, [table], self.notes)

    def figures(self) -> dict[str, np.ndarray]:
        return {}

    def to_latex(self) -> str:
        """A table for the package booktabs, with the heading and the notes as its caption."""
        heading, [[header, *rows]], notes = self._page(
            lambda text: re.sub(".", lambda x: _LATEX.get(x[0], x[0]), text)
        )
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{' '.join(heading + notes)}}}"]
        lines.append(rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}")
        rules = {0: r"\toprule", 1: r"\midrule", 1 + len(self.runs): r"\midrule"}
        for at, row in enumerate([header, *rows]):
            lines += filter(None, [rules.get(at), " & ".join(row) + r" \\"])
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])

    def to_csv(self) -> str:
        """A row for each model, with unrounded figures. The first columns say what was scored."""
        text, names = io.StringIO(), [each.name for each in self.metrics]
        columns = [
            "model",
            "source",
            "data",
            "seeds",
            *_COSTS,
            *names,
            *(f"{name}_deviation" for name in names),
        ]
        table = csv.DictWriter(text, columns, lineterminator="\n")
        table.writeheader()
        for name, row in self.means.items():
            spread = {f"{key}_deviation": value for key, value in self.deviations.get(name, {}).items()}
            about = {"source": "measured", "data": inert(self.heading[0]), "seeds": len(self.runs[name])}
            table.writerow({"model": inert(name)} | about | row | spread)
        table.writerows({"model": name, "source": "published"} | row for name, row in self.published.items())
        return text.getvalue().rstrip("\n")
