"""The result of scoring predicted frames."""

import csv
import dataclasses
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.data_utils.wording import counted, lead_time, rate
from precnet_keras.evaluation import paper_results
from precnet_keras.evaluation.bootstrap import FEWEST_RECORDINGS, Difference
from precnet_keras.evaluation.ensembles import Calibration, calibration_figure
from precnet_keras.evaluation.protocols import Protocol
from precnet_keras.evaluation.report import Page, Report, Rows, Table, score_table
from precnet_keras.metrics import Metric, Threshold
from precnet_keras.visualization.colours import Palette
from precnet_keras.visualization.layouts import Sample, clips_across, time_across
from precnet_keras.visualization.panels import inert, with_bars
from precnet_keras.visualization.plots import Curve, Plot, line_plots

CSV_COLUMNS = ("predictor", "recording", "start", "ahead")
RESERVED_NAMES = (
    *CSV_COLUMNS,
    "name",
    "values",
    "points",
    "horizon_mean",
    "psnr_capped",
    "parameters",
    "trained_on",
    "clipped",
    "members",
    "rank_histogram",
    "reliability",
)
"""Columns, attributes and JSON keys that a metric of the same name would hide."""


def known(value: float) -> float | None:
    """A number, or None in place of NaN."""
    return None if np.isnan(value) else float(value)


@dataclasses.dataclass(frozen=True)
class Scores:
    """One predictor's means over all clips. Each metric is also an attribute, such as `scores.mse`.

    Attributes:
        values: By metric, a number for `next-frame` and a list by horizon for `multi-frame`. None stands
            where a metric has no value, as SSIM has none for frames smaller than its window.
        horizon_mean: By metric, the mean of those values over the horizon.
        psnr_capped: How many frames, over all horizons, had their PSNR capped.
    """

    name: str
    values: dict[str, Any]
    horizon_mean: dict[str, float | None] = dataclasses.field(default_factory=dict)
    psnr_capped: int = 0

    def __getattr__(self, metric: str) -> Any:
        if metric not in vars(self).get("values", ()):
            raise AttributeError(f"{metric!r} is not among the metrics that were scored")
        return self.values[metric]

    def points(self, metric: str) -> dict[int, float]:
        """The known values of a metric, by horizon from 1."""
        values = self.values.get(metric)
        numbered = enumerate(values if isinstance(values, list) else [values], 1)
        return {horizon: value for horizon, value in numbered if value is not None}

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for `json.dumps`."""
        return {
            "name": self.name,
            **self.values,
            "horizon_mean": self.horizon_mean,
            "psnr_capped": self.psnr_capped,
        }


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class FrameReport(Report):
    """Scores, and what they were measured on. It prints as a table.

    Attributes:
        metrics, shown: All that were scored, and those of them that tables and plots show.
        models, copy_last, flow, constant: The scores of each model and of the baselines.
        differences: By predictor and metric, its score less the first model's, with a 95% interval.
        per_clip: By predictor and metric, an array of (clips, horizon), or of a pooled metric's counts.
        places: For each clip, its recording and the number in it of the clip's first frame.
        parameters, trained_on: By model name, its size and the scored recordings that it was trained on.
        clipped: By model name, the share of its values that lay outside [0, 1] and were clipped.
        calibration: By the name of each model that gave members, the counts for its rank histogram, and for
            its reliability at the `thresholds`.
        paper: The paper's own figures, if these are its clips.
        matches_paper: Whether `copy_last` is the paper's, where that can be checked.
    """

    data: str
    format: FrameFormat
    protocol: Protocol
    metrics: tuple[Metric, ...]
    shown: tuple[Metric, ...]
    palette: Palette
    clips: int
    recordings: int
    models: tuple[Scores, ...]
    copy_last: Scores
    flow: Scores
    constant: Scores
    differences: Mapping[str, Mapping[str, Difference]]
    per_clip: Rows
    places: Sequence[tuple[str, int]]
    parameters: Mapping[str, int]
    trained_on: Mapping[str, list[str]]
    clipped: Mapping[str, float]
    thresholds: Sequence[Threshold]
    calibration: Mapping[str, Calibration]
    silenced: tuple[str, ...]
    paper: tuple[Scores, ...]
    matches_paper: bool | None
    notes: tuple[str, ...]
    samples: tuple[Sample, ...]

    @property
    def model(self) -> Scores:
        """The scores of the first model, or the only one."""
        return self.models[0]

    @property
    def baselines(self) -> dict[str, Scores]:
        """The scores of the baselines, by their keys in the JSON."""
        return {"copy_last": self.copy_last, "flow": self.flow, "constant": self.constant}

    def to_dict(self) -> dict[str, Any]:
        models = [
            each.to_dict()
            | {"parameters": self.parameters.get(each.name), "trained_on": self.trained_on.get(each.name, [])}
            | {"clipped": self.clipped[each.name]}
            | (self.calibration[each.name].to_dict(self.thresholds) if each.name in self.calibration else {})
            for each in self.models
        ]
        protocol, fps = dataclasses.asdict(self.protocol), self.format.fps
        return {
            "data": self.data,
            "protocol": protocol.pop("name"),
            **protocol,
            "lead_seconds": [ahead / fps for ahead in range(1, self.protocol.horizon + 1)] if fps else None,
            "clips": self.clips,
            "recordings": self.recordings,
            "metrics": [each.name for each in self.metrics],
            "format": dataclasses.asdict(self.format),
            "silenced": list(self.silenced),
            "model": models[0],
            "models": models,
            **{key: each.to_dict() for key, each in self.baselines.items()},
            "differences": {
                name: {metric: each._asdict() for metric, each in row.items()}
                for name, row in self.differences.items()
            },
            "paper": [{"name": each.name, **each.values} for each in self.paper],
            "matches_paper": self.matches_paper,
            "formulas": {each.name: each.formula for each in self.metrics},
            "notes": list(self.notes),
        }

    def to_csv(self) -> str:
        """The scores of every predicted frame: a row for each predictor, clip and horizon."""
        text = io.StringIO()
        table = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        table.writerow([*CSV_COLUMNS, *(inert(each.name) for each in self.metrics)])
        for name, measured in self.per_clip.items():
            scores = np.stack([each.summarize(measured[each.name], 1) for each in self.metrics], axis=-1)
            for (recording, start), clip in zip(self.places, scores, strict=True):
                for ahead, values in enumerate(clip.tolist(), 1):
                    table.writerow([inert(name), inert(recording), start, ahead, *map(known, values)])
        return text.getvalue()

    def figures(self) -> dict[str, np.ndarray]:
        title = ", ".join([self._footage(), *(f"{unit} silenced" for unit in self.silenced)])
        trust = (
            {"calibration.png": calibration_figure(self.calibration, self.thresholds, title)}
            if self.calibration
            else {}
        )
        if not self.protocol.by_horizon:
            return {"next-frame.png": clips_across(self.samples, title, self.palette)} | trust
        groups = ((self.models, "-"), (self.baselines.values(), "--"), (self.paper, ":"))
        styled = [(each, style) for group, style in groups for each in group]
        plots = []
        step, _, unit = lead_time(1, self.format).partition(" ")
        for metric in self.shown:
            lines = [(each.name, each.points(metric.name), style) for each, style in styled]
            if curves := [
                Curve(name, float(step) * np.array([*xy]), [*xy.values()], style)
                for name, xy, style in lines
                if xy
            ]:
                plots.append(Plot(str(metric), curves))
        across = 3 if len(plots) in (3, 5, 6) or len(plots) > 8 else 2
        rows = [plots[at : at + across] for at in range(0, len(plots), across)]
        headings = [lead_time(ahead, self.format) for ahead in self.protocol.pictured]
        strips = [time_across(each, headings, self.palette) for each in self.samples]
        return {
            "multi-frame.png": with_bars(np.concatenate(strips), self.palette.bars()),
            "horizon.png": line_plots(rows, f"Lead time ({unit})" if unit else "Frames ahead", title),
        } | trust

    def page(self) -> Page:
        protocol = self.protocol
        clips = counted(self.clips, "overlapping clip" if protocol.overlap else "non-overlapping clip")
        heading = [
            f"Scores on {self._footage()}.",
            f"Protocol {protocol.name}: {clips}, each with {counted(protocol.seen, 'frame')} seen and "
            f"{protocol.horizon} predicted.",
        ]
        if self.silenced:
            heading.append(f"Held at zero: {', '.join(self.silenced)}.")
        measured, decimals = [*self.models, *self.baselines.values()], paper_results.DECIMALS[protocol.name]
        theirs = [dataclasses.replace(x, decimals=decimals.get(x.name, x.decimals)) for x in self.metrics]
        if protocol.by_horizon and (self._in_units or self.calibration):
            tables = [self._by_lead_time(metric, measured) for metric in self.shown]
        elif protocol.by_horizon:
            heading.append(f"Each entry is {' / '.join(map(str, self.metrics))}.")
            means = ([x.format(each.horizon_mean[x.name]) for x in self.metrics] for each in measured)
            ours = [*_horizon_table(measured, self.metrics), ["Mean", *map(" / ".join, means)]]
            tables = [ours, _horizon_table(self.paper, theirs)]
        else:
            table = score_table("", [(each.name, each.values) for each in measured], self.shown)
            table[0] += ["MSE / copy", "Parameters"]
            for row, each in zip(table[1:], measured, strict=True):
                row.append(f"{each.mse / self.copy_last.mse:.2f}" if self.copy_last.mse else "-")
                row.append(f"{self.parameters[each.name]:,}" if each.name in self.parameters else "-")
            paper = score_table("", [(each.name, each.values) for each in self.paper], theirs)
            tables = [table + [[*row, "-", "-"] for row in paper[1:]]]
        formulas = [f"{each}: {each.formula}." for each in self.shown if each.formula]
        if self.recordings >= FEWEST_RECORDINGS:
            tables.append([[f"Minus {self.model.name}", *map(str, self.shown)]])
            for name, gaps in self.differences.items():
                tables[-1].append([name, *(_with_interval(each, gaps[each.name]) for each in self.shown)])
            formulas.append(
                "Differences are of means over the horizon, with 95% intervals from resampling the "
                f"{self.recordings:,} recordings."
            )
        return Page(heading, tables, formulas + [f"Note: {line}" for line in self.notes])

    @property
    def _in_units(self) -> bool:
        return self.format.in_units or self.shown != self.metrics

    def _by_lead_time(self, metric: Metric, columns: Sequence[Scores]) -> Table:
        """One metric, with a row for each lead time and a column for each predictor."""
        table = [[str(metric), *(each.name for each in columns)]]
        for ahead in range(1, self.protocol.horizon + 1):
            cells = (metric.format(each.values[metric.name][ahead - 1]) for each in columns)
            table.append([lead_time(ahead, self.format), *cells])
        return [*table, ["Mean", *(metric.format(each.horizon_mean[metric.name]) for each in columns)]]

    def _footage(self) -> str:
        pace = rate(self.format.fps) if self.format.fps else "an unstated frame rate"
        return f"{self.data}, {self.format.height}x{self.format.width}x{self.format.channels} at {pace}"


def _horizon_table(columns: Sequence[Scores], metrics: Sequence[Metric]) -> Table:
    """A row for each horizon, and a column for each predictor."""
    points = [[each.points(metric.name) for metric in metrics] for each in columns]
    table = [["Ahead", *(each.name for each in columns)]]
    for ahead in sorted({horizon for column in points for each in column for horizon in each}):
        cells = (map(Metric.format, metrics, [each.get(ahead) for each in column]) for column in points)
        table.append([str(ahead), *map(" / ".join, cells)])
    return table


def _with_interval(metric: Metric, difference: Difference) -> str:
    ends = f" [{', '.join(map(metric.format, difference.interval))}]" if difference.interval else ""
    return metric.format(difference.value) + ends
