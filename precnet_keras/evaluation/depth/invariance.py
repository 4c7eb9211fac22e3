"""How depth, and the representations behind it, change when nothing but the light does."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats
from tqdm import trange

from precnet_keras.data_utils import sinav
from precnet_keras.data_utils.depth_maps import ground_truth, require_depth
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.memory import require_memory
from precnet_keras.data_utils.loading import TO_RUN_ON, open_data
from precnet_keras.data_utils.readers.stored import recordings_of
from precnet_keras.data_utils.sinav import LEVELS
from precnet_keras.data_utils.sinav.route import CAMERA_HEIGHT
from precnet_keras.data_utils.sinav.splits import TRAINING_LEVELS
from precnet_keras.data_utils.types import Clip, FrameFormat
from precnet_keras.depth import with_camera
from precnet_keras.evaluation.depth.estimates import MeanDepth, add_mean_depth, depths, describe_mean_depth
from precnet_keras.evaluation.lineup import Lineup, as_forecasters, models_of
from precnet_keras.evaluation.protocols import SKIP, DepthProtocol
from precnet_keras.evaluation.report import Accumulator, Page, Report, Rows
from precnet_keras.inference.forecaster import Forecaster
from precnet_keras.inference.probing import list_units
from precnet_keras.metrics import DEPTH_METRICS, Metric
from precnet_keras.visualization.layouts import Sample, depth_samples
from precnet_keras.visualization.plots import Curve, Plot, line_plots

WORLDS = 20
REFERENCE = 5
"""The light level that the others are compared with."""

Worlds = sinav.Split | str | os.PathLike[str]
_PICTURED_LEVELS = (1, 3, 5, 8, 10)
_BYTES_PER_PIXEL = 40  # a journey's frames as uint8 and twice as float32, its true depth and an estimate


def drift(unit: np.ndarray, reference: np.ndarray) -> float:
    """The RMS change of a (height, width, channels) map, over the reference's RMS spread across space."""
    spread = np.sqrt(reference.var(axis=(0, 1), dtype=np.float64).mean())
    return float(np.sqrt(np.mean((unit - reference) ** 2)) / max(spread, 1e-6))


def _interval(values: np.ndarray) -> np.ndarray | None:
    """Half the width of the 95% Student interval of the mean over worlds. None for one world."""
    return stats.sem(values) * stats.t.ppf(0.975, len(values) - 1) if len(values) > 1 else None


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class InvarianceReport(Report):
    """Depth error and drift at each light level. It prints as tables.

    Attributes:
        errors: `errors[scale][method][measure]` is an array of (worlds, levels).
        drift: `drift[scale][model][unit]` is the same, for how far the unit is from itself at level 5.
        mean_of: The training set of the baseline.
    """

    about: list[str]
    protocol: DepthProtocol
    skip: int
    metric: Metric
    errors: dict[str, Rows]
    drift: dict[str, Rows]
    mean_of: str | None
    samples: dict[str, list[Sample]]

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for `json.dumps`. Each array becomes its `mean` and `interval` by level."""

        def plain(node: Any) -> Any:
            if isinstance(node, Mapping):
                return {key: plain(value) for key, value in node.items()}
            half = _interval(node)
            return {"mean": node.mean(axis=0).tolist(), "interval": None if half is None else half.tolist()}

        facts = {"about": self.about, "levels": list(LEVELS), "skip": self.skip, "mean_of": self.mean_of}
        return facts | dataclasses.asdict(self.protocol) | plain({"errors": self.errors, "drift": self.drift})

    def figures(self) -> dict[str, np.ndarray]:
        errors = [_plot(str(self.metric), self._chosen(scale), scale) for scale in self.errors]
        images = {"errors.png": line_plots([errors], "Light level", trained=TRAINING_LEVELS)}
        label = f"Drift from level {REFERENCE}"
        if rows := [
            [_plot(label, drifts[model], f"{model}, {scale}") for scale, drifts in self.drift.items()]
            for model in next(iter(self.drift.values()))
        ]:
            images["drift.png"] = line_plots(rows, "Light level", trained=TRAINING_LEVELS)
        return images | {
            f"{x}.png": depth_samples(each, x.capitalize(), 208) for x, each in self.samples.items()
        }

    def page(self) -> Page:
        tables = []
        for scale in self.errors:
            chosen = self._chosen(scale)
            errors = [[f"{self.metric}, {scale}", *chosen]]
            for at, level in enumerate(LEVELS):
                errors.append([f"Level {level}", *(_with_interval(each[:, at]) for each in chosen.values())])
            for level in (LEVELS[0], LEVELS[-1]):
                pairs = (each.mean(axis=0)[[level - 1, REFERENCE - 1]] for each in chosen.values())
                ratios = (f"{ours / usual:.2f}" if usual else "-" for ours, usual in pairs)
                errors.append([f"Level {level} / level {REFERENCE}", *ratios])
            drifts = [[f"Drift, {scale}", *map(str, LEVELS)]]
            for model, units in self.drift[scale].items():
                drifts += [[f"{model} {x}", *map("{:.2f}".format, units[x].mean(axis=0))] for x in units]
            tables += [errors, drifts]
        heading = [*self.about, f"The first {self.skip} frames of each are not scored. {self.protocol}"]
        footer = [
            "Errors are means over worlds, with 95% intervals.",
            f"Drift is a unit's RMS change from level {REFERENCE} at the last frame, over its spread.",
        ]
        return Page(heading, tables, [*footer, describe_mean_depth(self.mean_of)])

    def _chosen(self, scale: str) -> dict[str, np.ndarray]:
        return {method: curves[self.metric.name] for method, curves in self.errors[scale].items()}


def _with_interval(values: np.ndarray) -> str:
    half = _interval(values)
    return f"{values.mean():.3f}" + ("" if half is None else f" +/- {half:.3f}")


def _plot(label: str, curves: Mapping[str, np.ndarray], title: str) -> Plot:
    lines = [
        Curve(name, LEVELS, values.mean(axis=0), "--" if name == MeanDepth.name else "-", _interval(values))
        for name, values in curves.items()
    ]
    return Plot(label, lines, title)


def measure_invariance(
    methods: Lineup,
    data: Worlds | Sequence[Worlds] | None = None,
    *,
    measure: str = "rmse_log",
    median_scaling: bool = False,
    skip: int = SKIP,
    mean_of: str | os.PathLike[str] | None = None,
) -> InvarianceReport:
    """Score the same journeys at all ten levels of each light scale.

    A model that takes a camera, and has been given none, is told the simulator's.

    Args:
        methods, median_scaling, skip: As for `evaluate_depth`.
        data: For each scale, a test `sinav.Split` with depth, or a test set from `precnet simulate`. By
            default, 20 worlds are rendered for both.
        measure: The one of `DEPTH_METRICS` that tables and plots show.
        mean_of: The training set of the baseline. By default, the first model's own.
    """
    metrics = {metric.name: metric for metric in DEPTH_METRICS}
    if measure not in metrics:
        raise InputError(f"The measure must be one of {', '.join(metrics)}, but got {measure!r}.")
    if data is None:
        data = [sinav.Split("test", WORLDS, scale=scale, channels=["depth"]) for scale in sinav.SCALES]
    forecasters = as_forecasters(methods, [MeanDepth.name])
    protocol = DepthProtocol(median_scaling=median_scaling)
    origin = add_mean_depth(forecasters, mean_of)
    sets = [data] if isinstance(data, sinav.Split | str | os.PathLike) else data
    opened = [_open(x, skip) for x in sets]
    lenses = {x.settings.fov if isinstance(x, sinav.Split) else None for x in sets}
    for each in forecasters:
        if models_of([each]) and (own := each.model.network.architecture).get("camera_height", 0) is None:
            fov = own["fov"] or (next(iter(lenses)) if len(lenses) == 1 else None)
            each.model = with_camera(each.model, fov, CAMERA_HEIGHT)
    if len({scale for scale, *_ in opened}) != len(opened) or not opened:
        raise InputError("Give one test set for each light scale, or for just one of them.")
    report = InvarianceReport([], protocol, skip, metrics[measure], {}, {}, origin, {})
    for scale, count, description, clips in opened:
        errors, drifts = Accumulator(), Accumulator()
        for _ in trange(count, desc=scale.capitalize(), unit=" worlds", disable=None, leave=False):
            levels = {level: _journey(next(clips), level, forecasters, report, errors) for level in LEVELS}
            for _, units in levels.values():
                for name, usual in levels[REFERENCE][1].items():
                    drifts.add(name, {unit: drift(units[name][unit], usual[unit]) for unit in usual})
            report.samples.setdefault(scale, [levels[level][0] for level in _PICTURED_LEVELS])
        report.about.append(f"{scale.capitalize()}: {count:,} worlds of {description}.")
        report.errors[scale], report.drift[scale] = (each.arrays(count, -1) for each in (errors, drifts))
    return report


def _journey(
    clip: Clip, level: int, forecasters: Sequence[Forecaster], report: InvarianceReport, errors: Accumulator
) -> tuple[Sample, Rows]:
    """Add one clip's mean errors. Returns its last frame, and each model's representations of that frame."""
    frames = list(clip.frames)
    pixels = FrameFormat().to_network(np.stack([frame.pixels for frame in frames]))
    truths = [ground_truth(frame.extras) for frame in frames[report.skip :]]
    wanted = [x for model in models_of(forecasters).values() for x in list_units(model) if x.startswith("R")]
    scores, last = Accumulator(), {}
    for each in forecasters:
        estimates = depths(each, pixels.__getitem__, range(report.skip, len(frames)), wanted)
        for truth, last[each.name] in zip(truths, estimates, strict=True):
            scores.add(each.name, report.protocol.score(truth, last[each.name]["depth"]))
    for row in scores.means().items():
        errors.add(*row)
    maps = {name: units.pop("depth") for name, units in last.items()}
    maps.pop(MeanDepth.name, None)
    return Sample(f"Level {level}", pixels[-1].copy(), truths[-1], maps), last


def _open(data: Worlds, skip: int) -> tuple[str, int, str, Iterator[Clip]]:
    """The scale, how many worlds there are, what their clips are like, and those clips."""
    if isinstance(data, sinav.Split):
        if data.name != "test" or "depth" not in data.channels:
            raise InputError("The invariance test needs a `test` split with the channel `depth`.")
        name: object = "Each world"
        scale, count, length, size = data.scale, data.worlds, data.settings.frames, data.settings.size
        clips = iter(data)
    else:
        with open_data(data, prefer=TO_RUN_ON) as frames:
            require_depth(frames, data)
        name, names = frames.name, [sinav.ClipName.parse(each.name) for each in frames.recordings]
        scale, count = names[0].scale, len(names) // len(sinav.LEVELS)
        if [(each.scale, each.level) for each in names] != [(scale, level) for level in sinav.LEVELS] * count:
            raise InputError(
                f"{name} does not show each world at all ten levels. Simulate with --test-worlds."
            )
        length = min(each.stop - each.start for each in frames.recordings)
        size = frames.format.height, frames.format.width
        clips = (Clip(each.name, each.read(1)) for each in recordings_of(frames))
    if not 0 <= skip < length:
        raise InputError(
            f"{name} has {length} frames, so skip must be from 0 to {length - 1}, but is {skip}."
        )
    what = f"A journey of {length} frames at {size[0]}x{size[1]}"
    require_memory(_BYTES_PER_PIXEL * length * size[0] * size[1], what, "Use fewer frames, or smaller ones.")
    return scale, count, f"{length} frames at {size[0]}x{size[1]}", clips
