"""Score predicted frames: every forecaster and baseline on the same clips, a few clips at a time."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import psutil
from tqdm import tqdm

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.memory import require_memory
from precnet_keras.data_utils.loading import Data, too_few_frames
from precnet_keras.data_utils.missing import ever_measured
from precnet_keras.data_utils.normalization import overshoot
from precnet_keras.data_utils.sequences import clip_starts
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.data_utils.wording import some_of
from precnet_keras.evaluation import bootstrap, checks, paper_results
from precnet_keras.evaluation.baselines import FRAME_BASELINES
from precnet_keras.evaluation.ensembles import Calibration, ensemble_metrics
from precnet_keras.evaluation.frame_report import RESERVED_NAMES, FrameReport, Scores, known
from precnet_keras.evaluation.lineup import Lineup, as_forecasters, models_of
from precnet_keras.evaluation.protocols import Protocol
from precnet_keras.evaluation.report import Accumulator, Rows, middles
from precnet_keras.inference.forecaster import SEEN, Forecaster, signal_columns
from precnet_keras.inference.members import Members
from precnet_keras.metrics import (
    FRAME_METRICS,
    FSS_WINDOW,
    PSNR_CAP,
    Metric,
    Threshold,
    as_metric,
    checked_thresholds,
    errors_in_units,
    ms_ssim_scales,
    threshold_metrics,
)
from precnet_keras.visualization.colours import Palette
from precnet_keras.visualization.layouts import Sample

_MOST_THREADS = 8
_PAPER_METRICS = ("mse", "psnr", "ssim")


def evaluate(
    models: Lineup,
    data: Data,
    protocol: str = "next-frame",
    *,
    seen: int | None = None,
    horizon: int | None = None,
    overlap: bool = False,
    metrics: str | Metric | Sequence[Any] | None = None,
    thresholds: float | Sequence[float] = (),
    window: int = FSS_WINDOW,
    members: int | None = None,
    seed: int = 0,
    silence: str | Sequence[str] = (),
    **reading: Any,
) -> FrameReport:
    """Score forecasters beside three baselines: copying the last frame, optical flow, and a constant.

    Args:
        models: One forecaster, a list, or a dict of them by label. Each is one of our models or anything that
            `load_model` takes; a Keras model, or its file, from the frames seen to the next frame or to
            several; or a function `(seen, steps)` from (batch, seen, H, W, C) to (batch, steps, H, W, C).
        data: A path to a set or to footage, a `FrameSet`, a `SequenceGenerator` (for its frames: the protocol
            picks the clips), or an array of (clips, time, height, width, channels).
        protocol: After `seen` frames, `next-frame` scores the next one and `multi-frame` each of the next 15.
        seen: By default 10, or as many as a feed-forward model takes.
        horizon: For `multi-frame`, another number than 15.
        overlap: Start a clip at every frame. The paper's clips do not overlap.
        metrics: Names, such as `lpips`, or `Metric`s. MSE is always scored, since the notes rest on it. By
            default PSNR and SSIM are too, and for measurements RMSE and MAE, which are then in their units.
        thresholds: Values in the data's units, at each of which CSI, FSS, POD, FAR and bias are scored too.
        window: The side of the windows of FSS, in pixels.
        members, seed: Also score so many members of each forecaster that has them: by CRPS, spread over
            error, a rank histogram, and at each threshold the Brier score and reliability. A function returns
            them as (batch, members, steps, H, W, C), and is given `members` and `seed` if it takes them.
        silence: Units to hold at zero in each of our models.
        **reading: `size` and `fps` replace those that the first model was trained on, for raw footage.
            `signals`, `missing` and the others that describe the data are as for `open_data`.
    """
    plan = Protocol.named(protocol, horizon, overlap, SEEN if seen is None else seen)
    chosen = _chosen_metrics(_PAPER_METRICS if metrics is None else metrics)
    values, ensemble = checked_thresholds(thresholds), None if members is None else Members(members, seed)
    if window < 1:
        raise InputError(f"The window must be 1 or more, but got {window}.")
    silenced = (silence,) if isinstance(silence, str) else tuple(silence)
    forecasters = as_forecasters(models, [each.name for each in FRAME_BASELINES], silenced)
    ours, specs = models_of(forecasters), [each.spec for each in forecasters]
    seen = seen or next(filter(None, (spec.seen for spec in specs)), SEEN)
    plan = dataclasses.replace(plan, seen=seen)
    reading["size"] = reading.get("size") or next(filter(None, (spec.size for spec in specs)), None)
    if silenced and not ours:
        raise InputError("Only this package's models have units to silence, and none is being scored.")
    if reading.get("size"):
        _require_room(forecasters, seen + 1, *reading["size"])
    with checks.open_test_data(
        data, ours, channels=_channels(forecasters), own_channels=True, **reading
    ) as frames:
        users = any(each not in FRAME_METRICS.values() for each in chosen)
        levels = [Threshold.of(value, frames.format, frames.dtype) for value in values]
        added = [metric for level in levels for metric in threshold_metrics(level, window)]
        added += ensemble_metrics(frames.format, levels) if ensemble else []
        chosen, shown = _for_data(
            chosen, metrics is None, added, frames.format.in_units or bool(levels), frames.format
        )
        for each in forecasters:
            each.suit(frames.format, frames.span)
        spare = max(each.stop - each.start for each in frames.recordings) - seen
        if spare < plan.horizon:
            cure = f"A horizon of {spare} would fit." if spare > 0 else ""
            raise too_few_frames(frames, plan.length, f"{plan.name} scoring", cure)
        _require_room(
            forecasters,
            plan.length + 3 * (members or 0) * plan.horizon,
            frames.format.height,
            frames.format.width,
        )
        starts = clip_starts(frames.recordings, plan.length, "all" if overlap else "unique")
        numbers = np.searchsorted([each.stop for each in frames.recordings], starts, "right")
        homes = (frames.recordings[number] for number in numbers)
        places = {start: (x.name, start - x.start) for start, x in zip(starts.tolist(), homes, strict=True)}
        trained, notes = checks.audit(frames, ours, plan.length)
        entries = _entries(forecasters, frames, len(starts), notes.append)
        forecasts = _forecasts(frames, [*places], plan, entries, ensemble)
        per_clip, scored, samples, calibration = _score(
            frames, places, plan, forecasts, chosen, levels, users
        )
    if not scored.any():
        raise InputError(f"No clip of {frames.name} has a pixel that was measured both before and after.")
    if not scored.all():
        notes.append(f"Left out for having no measured pixel: {np.sum(~scored):,} of {scored.size:,} frames.")
    everyone = [_averaged(name, each, scored, chosen, plan) for name, each in per_clip.items()]
    *scores, copy_last, flow, constant = everyone
    notes += [line for each in forecasters for line in each.notes]
    notes += [
        f"{x.name} has no members, so it counts as one."
        for x in forecasters
        if ensemble and x.name not in calibration
    ]
    notes += [
        f"{each.name}: {100 * each.clipped:.3g}% of its values lay outside [0, 1], and were clipped."
        for each in forecasters
        if each.clipped
    ]
    notes += _notes_on_models(scores[: len(forecasters)], copy_last, constant)
    notes += _notes_on_metrics(everyone, shown, frames.format, len(starts) * plan.horizon)
    if (recordings := len(set(numbers))) < bootstrap.FEWEST_RECORDINGS:
        notes.append(
            f"There are no intervals: they need {bootstrap.FEWEST_RECORDINGS} recordings or more, and these "
            f"clips come from {recordings}."
        )
    paper, remarks = paper_results.frame_rows(frames, plan)
    matches = None
    if paper and not plan.by_horizon and all(FRAME_METRICS[name] in chosen for name in _PAPER_METRICS):
        matches, verdict = paper_results.check_copy_last(copy_last.values)
        remarks.append(verdict)
    return FrameReport(
        data=frames.name,
        format=frames.format,
        protocol=plan,
        metrics=chosen,
        shown=shown,
        palette=Palette.of(frames.format, frames.span),
        clips=len(starts),
        recordings=recordings,
        models=tuple(scores),
        copy_last=copy_last,
        flow=flow,
        constant=constant,
        differences=bootstrap.differences(per_clip, chosen, numbers, scored),
        per_clip=per_clip,
        places=list(places.values()),
        parameters={
            x.name: x.forecaster.model.count_params() for x in entries if x.forecaster.model is not None
        },
        trained_on=trained,
        clipped={each.name: each.forecaster.clipped for each in entries},
        thresholds=levels,
        calibration=calibration,
        silenced=silenced,
        paper=tuple(Scores(*row) for row in paper.items()),
        matches_paper=matches,
        notes=(*notes, *remarks),
        samples=tuple(samples),
    )


def _chosen_metrics(asked: Any) -> tuple[Metric, ...]:
    chosen: dict[str, Metric] = {}
    for metric in map(as_metric, [asked] if isinstance(asked, str | Metric) or callable(asked) else asked):
        if metric.name in RESERVED_NAMES or chosen.setdefault(metric.name, metric) != metric:
            raise InputError(
                f"The name {metric.name!r} is taken. Give the metric another: Metric(name, function)."
            )
    return (*chosen.values(),) if "mse" in chosen else (FRAME_METRICS["mse"], *chosen.values())


def _for_data(
    chosen: tuple[Metric, ...],
    by_default: bool,
    added: list[Metric],
    in_units: bool,
    frame_format: FrameFormat,
) -> tuple[tuple[Metric, ...], tuple[Metric, ...]]:
    """The metrics to score on this data, and those of them that tables and plots show."""
    errors = {x.name: x for x in errors_in_units(frame_format.units, frame_format.scale) if in_units}
    if by_default and in_units:
        return (*chosen, *errors.values(), *added), (*errors.values(), *added)
    asked = [errors.get(x.name, x) if x in FRAME_METRICS.values() else x for x in chosen]
    everything = _chosen_metrics([*asked, *added])
    return everything, everything


def _channels(forecasters: Sequence[Forecaster]) -> int | None:
    """Those that all can take. A colour model also takes grey."""
    channels = {each.name: each.spec.channels for each in forecasters if each.spec.channels}
    if len(counts := set(channels.values())) > 1 and counts != {1, 3}:
        listed = ", ".join(f"{name} takes {count}" for name, count in channels.items())
        raise InputError(f"Models in one table must take the same channels, but {listed}. Score them apart.")
    return min(counts, default=None)


def _require_room(forecasters: Sequence[Forecaster], length: int, height: int, width: int) -> None:
    """Refuse clips of which one, with a forecast from each forecaster, would not fit in memory."""
    for each in forecasters:
        each.require_room(height, width)
    copies = len(forecasters) + len(FRAME_BASELINES) + 1
    needed = 4.0 * copies * length * height * width * (_channels(forecasters) or 3)
    require_memory(needed, f"Scoring {length:,} frames of {height}x{width}", "Use fewer or smaller frames.")


def _is_bounded(frames: FrameSet) -> bool:
    """Whether values outside [0, 1] are mistakes, as they are in pictures."""
    return not (frames.format.in_units or overshoot(frames.span, frames.format.scale, frames.format.offset))


class _Entry(NamedTuple):
    """A row of the table: a forecaster, its signals' columns, and how many clips on it takes them from."""

    name: str
    forecaster: Forecaster
    columns: list[int]
    offset: int = 0


def _entries(
    forecasters: Sequence[Forecaster], frames: FrameSet, clips: int, report: Callable[[str], object]
) -> list[_Entry]:
    """Each forecaster. One with signals comes again with another clip's, to show whether it uses them."""
    columns = signal_columns(forecasters, frames.format, frames.name, report)
    entries = [_Entry(each.name, each, own) for each, own in zip(forecasters, columns, strict=True)]
    shuffled = (
        x._replace(name=f"{x.name}, signals shuffled", offset=clips // 2) for x in entries if x.columns
    )
    return [*entries, *(shuffled if clips > 1 else ())]


Forecasts = dict[str, tuple[np.ndarray, np.ndarray | None]]
"""By name, the forecast of a clip and any members of it."""


def _forecasts(
    frames: FrameSet, starts: list[int], plan: Protocol, entries: Sequence[_Entry], members: Members | None
) -> Iterator[tuple[int, np.ndarray, Forecasts]]:
    """Each clip's start and frames, with each entry's forecast of those that it has not seen."""
    size, bounded = 1 if members else min(each.forecaster.batch_size for each in entries), _is_bounded(frames)
    for first in range(0, len(starts), size):
        clips = np.stack([frames.read(start, start + plan.length) for start in starts[first : first + size]])
        results: Forecasts = {}
        for name, forecaster, columns, offset in entries:
            others = (starts[(first + at + offset) % len(starts)] for at in range(len(clips)))
            rows = (
                np.stack([frames.read_signals(x, x + plan.length)[:, columns] for x in others])
                if columns
                else None
            )
            if members:  # Each clip has noise of its own.
                own = dataclasses.replace(members, seed=members.seed * len(starts) + first)
                results[name] = forecaster.ensemble(clips[:, : plan.seen], plan.horizon, own, bounded, rows)
            else:
                results[name] = forecaster.forecast(clips[:, : plan.seen], plan.horizon, bounded, rows), None
        for at, clip in enumerate(clips):
            yield (
                starts[first + at],
                clip,
                {name: (x[at], y if y is None else y[at]) for name, (x, y) in results.items()},
            )


def _score(
    frames: FrameSet,
    places: dict[int, tuple[str, int]],
    plan: Protocol,
    clips: Iterator[tuple[int, np.ndarray, Forecasts]],
    metrics: Sequence[Metric],
    thresholds: Sequence[Threshold],
    one_thread: bool,
) -> tuple[Rows, np.ndarray, list[Sample], dict[str, Calibration]]:
    """The scores as (clips, horizon), which frames count, a few clips to show, and the members' calibration.

    A pixel counts if it was measured, and also was in some frame that the forecasters saw.

    Baselines and metrics run in threads while the models work on the next clip. Scores are gathered in order,
    so the number of threads never changes a result. A user's metric may need `one_thread`.
    """
    starts, bounded = list(places), _is_bounded(frames)
    pictured = {starts[at] for at in middles(len(starts), 2 if plan.by_horizon else 5)}
    accumulator, samples, scored = Accumulator(), {}, {}
    calibration: dict[str, Calibration] = {}

    def work(start: int, clip: np.ndarray, made: Forecasts) -> tuple[Rows, dict[str, Calibration]]:
        seen, actual = clip[: plan.seen], clip[plan.seen :]
        made |= {x.name: (x.forecast(seen[None], plan.horizon, bounded)[0], None) for x in FRAME_BASELINES}
        covered = ever_measured(seen)
        forecasts = {name: np.where(covered, each, np.nan) for name, (each, _) in made.items()}
        if start in pictured:
            (recording, first), steps = places[start], plan.pictured - 1
            estimates = {name: each[steps] for name, each in forecasts.items()}
            label = f"{recording}, {first + plan.seen}"
            samples[start] = Sample(label, seen[-1].copy(), actual[steps], estimates)
        counts = covered & ~np.isnan(actual)
        scored[start], actual = counts.any(axis=(1, 2, 3)), np.where(counts, actual, np.nan)
        rows, counted = {}, {}
        for name, (forecast, members) in made.items():
            every = forecast[None] if members is None else members
            rows[name] = {
                x.name: measure(x, counts, every if x.members else forecast, actual) for x in metrics
            }
            if members is not None:
                counted[name] = Calibration.of(members, actual, thresholds)
        return rows, counted

    def measure(metric: Metric, counts: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
        predicted = np.moveaxis(predicted if counts.all() else np.where(counts, predicted, np.nan), -4, 0)
        pair = (
            map(frames.format.from_network, (predicted, actual))
            if metric.source_units
            else (predicted, actual)
        )
        return np.array(list(map(metric.measure, *pair)))

    def gather(leaving: int) -> None:
        while len(pending) > leaving:
            rows, counted = pending.popleft().result()
            for row in rows.items():
                accumulator.add(*row)
            for name, each in counted.items():
                calibration[name] = calibration[name].plus(each) if name in calibration else each

    threads = 1 if one_thread else min(psutil.cpu_count() or 1, _MOST_THREADS)
    pending: deque[Future[Any]] = deque()
    with (
        tqdm(clips, "Scoring", len(starts), unit=" clips", disable=None, leave=False) as bar,
        ThreadPoolExecutor(threads) as pool,
    ):
        for job in bar:
            pending.append(pool.submit(work, *job))
            gather(threads)
        gather(0)
    return (
        accumulator.arrays(),
        np.array([scored[start] for start in starts]),
        [samples[start] for start in sorted(samples)],
        calibration,
    )


def _averaged(
    name: str, per_clip: dict[str, np.ndarray], scored: np.ndarray, metrics: Sequence[Metric], plan: Protocol
) -> Scores:
    sums = {x.name: bootstrap.only_scored(per_clip[x.name], scored).sum(axis=0) for x in metrics}
    scores = {x.name: x.summarize(sums[x.name], scored.sum(axis=0)) for x in metrics}
    values = {key: list(map(known, x)) if plan.by_horizon else known(x[0]) for key, x in scores.items()}
    capped = int((per_clip["psnr"] >= PSNR_CAP).sum()) if FRAME_METRICS["psnr"] in metrics else 0
    return Scores(name, values, {key: known(x.mean()) for key, x in scores.items()}, capped)


def _notes_on_models(models: Sequence[Scores], copy_last: Scores, constant: Scores) -> Iterator[str]:
    copying, blank = copy_last.points("mse"), constant.points("mse")
    for each in models:
        errors = each.points("mse")
        if errors.get(1, 0) > copying.get(1, np.inf):
            yield f"{each.name} predicts the next frame worse than copying the last one does."
        if faded := [ahead for ahead, error in errors.items() if error >= blank.get(ahead, np.inf)]:
            where = "" if len(faded) == len(errors) else f" at these horizons: {some_of(faded, 8)}"
            yield f"{each.name} does no better in MSE than a constant colour{where}."


def _notes_on_metrics(
    everyone: Sequence[Scores], metrics: Sequence[Metric], frame_format: FrameFormat, frames: int
) -> Iterator[str]:
    size, scales = (
        f"{frame_format.height}x{frame_format.width}",
        ms_ssim_scales(frame_format.height, frame_format.width),
    )
    for metric in metrics:
        if not any(each.points(metric.name) for each in everyone):
            yield f"There is no {metric}: it has no value for these frames of {size}."
        elif metric == FRAME_METRICS["ms_ssim"] and scales < 5:
            yield (
                f"Only {scales} of the 5 scales of MS-SSIM fit frames of {size}, so it cannot be compared "
                "with figures from frames of 161 pixels a side or more."
            )
    for each in everyone:
        if each.psnr_capped and FRAME_METRICS["psnr"] in metrics:
            yield f"{each.name}: PSNR is at its cap for {each.psnr_capped:,} of {frames:,} frames."
