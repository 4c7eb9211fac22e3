"""Line plots of scores, drawn by Matplotlib."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch
from matplotlib.ticker import MaxNLocator

from precnet_keras.visualization.panels import printable

_MOST_NAMES = 12  # of recordings, along a timeline


class Curve(NamedTuple):
    """A labelled line, with a Matplotlib line style, and half the width of its interval if it has one."""

    label: str
    x: Any
    y: Any
    style: str = "-"
    half: np.ndarray | None = None


class Plot(NamedTuple):
    """The curves on one pair of axes. By default, it has the `x_label` of its grid."""

    y_label: str
    curves: Sequence[Curve]
    title: str = ""
    x_label: str = ""


def line_plots(
    rows: Sequence[Sequence[Plot]], x_label: str, title: str = "", trained: Sequence[int] = ()
) -> np.ndarray:
    """A grid of plots with one legend. The stretch `trained` is shaded, and then the plots share a scale."""
    figure = Figure(figsize=(max(7, 1 + 4 * len(rows[0])), 1.2 + 3.2 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False, sharey=bool(trained))
    colours: dict[str, str] = {}
    legend: dict[str, Any] = {}
    for axes in grid[-1, len(rows[-1]) :]:
        axes.remove()
    for axes, plot in zip(grid.flat, (plot for row in rows for plot in row), strict=False):
        for label, x, y, style, half in plot.curves:
            colour = colours.setdefault(label, f"C{len(colours)}")
            [legend[label]] = axes.plot(x, y, f".{style}", color=colour)
            if half is not None:
                axes.fill_between(x, y - half, y + half, color=colour, alpha=0.18, linewidth=0)
        if trained:
            legend["Training levels"] = axes.axvspan(trained[0], trained[-1], color="0.94", zorder=0)
        axes.set_xlabel(plot.x_label or x_label)
        axes.set_ylabel(printable(plot.y_label), parse_math=False)
        axes.set_title(printable(plot.title), parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axes.grid(alpha=0.3)
    if trained:
        grid[0, 0].set_ylim(bottom=0)
    # The labels go in afterwards: Matplotlib would read `$...$` as maths and a leading `_` as "leave out".
    key = figure.legend(
        legend.values(), ["."] * len(legend), loc="outside lower center", ncols=3, frameon=False
    )
    for text, label in zip(key.get_texts(), legend, strict=True):
        text.set(text=printable(label), parse_math=False)
    return _image(figure, title)


class Peak(NamedTuple):
    """A point on a timeline, with the frame that it belongs to."""

    at: float
    score: float
    recording: str
    frame: int
    image: np.ndarray


def timeline(
    points: np.ndarray,
    peaks: Sequence[Peak],
    threshold: float,
    axis: str,
    title: str,
    starts: Sequence[tuple[float, str]],
) -> np.ndarray:
    """Surprise over time. `points` is (frames, 2). `starts` has each recording's start and name."""
    figure = Figure(figsize=(11, 4.8 if peaks else 3.1), layout="constrained")
    heights = [2, 3] if peaks else [3]
    grid = figure.add_gridspec(len(heights), max(len(peaks), 1), height_ratios=heights)
    axes = figure.add_subplot(grid[-1, :], xlabel=axis, ylabel="Surprise (dashed: threshold)")
    axes.plot(*points.T, linewidth=1)
    axes.axhline(threshold, color="grey", linestyle="--", linewidth=1)
    if points[:, 1].max() > 10:
        axes.set_yscale("symlog", linthresh=1)
        axes.yaxis.set_major_formatter("{x:g}")
    axes.set_ylim(bottom=0)
    for start, name in starts if 1 < len(starts) <= _MOST_NAMES else ():
        axes.axvline(start, color="0.8", linewidth=1, zorder=0)
        place = axes.get_xaxis_transform()
        axes.text(start, 0.02, f" {printable(name)[-12:]}", transform=place, size=8, parse_math=False)
    for column, peak in enumerate(peaks):
        picture = figure.add_subplot(grid[0, column], xticks=[], yticks=[])
        name = f"{printable(peak.recording)[-20:]}\n" if len(starts) > 1 else ""
        picture.set_title(f"{name}frame {peak.frame}", size=10, parse_math=False)
        picture.imshow(peak.image)
        axes.plot(peak.at, peak.score, "o", color="C1")
        line = ConnectionPatch((0.5, 0), peak[:2], picture.transAxes, axes.transData, color="C1", lw=0.8)
        figure.add_artist(line).set_in_layout(False)
    return _image(figure, title)


def _image(figure: Figure, title: str) -> np.ndarray:
    figure.suptitle(printable(title), parse_math=False)
    figure.set_dpi(110)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
