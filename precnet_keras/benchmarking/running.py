"""Train models alike, and score them on a benchmark."""

import json
import math
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from tqdm import tqdm

from precnet_keras.backend.current import BACKEND
from precnet_keras.benchmarking.records import BENCHMARKS, SUMMED, Benchmark
from precnet_keras.benchmarking.table import BenchmarkReport
from precnet_keras.catalog.presets import PRESETS
from precnet_keras.data_utils.io import user_code
from precnet_keras.data_utils.io.atomic import scratch_folder, staged
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.progress import note
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.wording import counted
from precnet_keras.evaluation import checks
from precnet_keras.evaluation.baselines import FRAME_BASELINES
from precnet_keras.evaluation.depth import evaluate_depth
from precnet_keras.evaluation.lineup import Lineup, models_of, named
from precnet_keras.inference.forecaster import SEEN, Forecaster, as_forecaster, require_finite
from precnet_keras.layers.fast_conv.mode import fast_conv
from precnet_keras.layers.frames import already_checked
from precnet_keras.layers.rollout import Readout
from precnet_keras.metrics import Metric
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.training import train
from precnet_keras.training.config import check_length

_AT_ONCE = 2**21  # values of seen frames in a batch
_COPYING = FRAME_BASELINES[0]


def benchmark(
    name: str,
    models: Lineup,
    data: str | os.PathLike[str] | None = None,
    *,
    clips: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seeds: int = 1,
    out: str | os.PathLike[str] | None = None,
    train_data: str | os.PathLike[str] | None = None,
    report: Callable[[str], object] = note,
    **changes: Any,
) -> BenchmarkReport:
    """Score models on one of the field's benchmarks, after training them alike if a length is given.

    Args:
        name: `moving-mnist`, `kth`, `caltech`, `caltech-openstl` or `eigen-depth`.
        models: Whatever `evaluate` takes. With `steps` or `minutes`, presets and Keras models that are not
            from a file are trained first. Files, run folders and functions are always scored as they are.
        data: The data as it is published, or as `prepare` wrote it. By default, Keras fetches MNIST.
        clips: Score only so many, evenly spread.
        steps, minutes: How long each model is trained.
        seeds: Train each with the seeds from 0 up to this many.
        out: The folder for the runs and their scores. The same call goes on from what is there.
        train_data: By default `data`. For Caltech, it is KITTI.
        report: Gets each line of the runs' accounts of themselves.
        **changes: For `train`, such as `batch_size`.
    """
    if name not in BENCHMARKS:
        raise InputError(f"There is no benchmark {name!r}. The benchmarks are: {', '.join(BENCHMARKS)}.")
    record, length = BENCHMARKS[name], {"steps": steps, "minutes": minutes}
    check_length(steps, None, minutes, 0)
    if not (trains := bool(steps or minutes)) and (seeds != 1 or changes or train_data):
        raise InputError("Seeds and the options of training need --steps or --minutes.")
    if trains and out is None:
        raise InputError("Training needs a folder for its runs. Pass --out.")
    if seeds < 1 or (clips is not None and (clips < 1 or not record.horizon)):
        raise InputError("Seeds and clips must be 1 or more, and depth is scored on whole recordings.")
    lineup = {
        label: each if trains and _is_untrained(each) else as_forecaster(each, label)
        for label, each in named(models, [_COPYING.name]).items()
    }

    with ExitStack() as stack:
        work = Path(out) if out is not None else stack.enter_context(scratch_folder())
        test = record.test.test(Path(data) if data else None, work, stack)
        starts = everything = record.starts(test.frames.recordings, SEEN + (record.horizon or 0))
        if clips and clips < len(everything):
            starts = everything[np.arange(clips) * len(everything) // clips]
        if record.horizon and not len(starts):
            raise InputError(f"No recording of {test.frames.name} has {SEEN + record.horizon} frames.")
        ours = models_of([each for each in lineup.values() if isinstance(each, Forecaster)])
        notes = (
            [line for line in checks.audit(test.frames, ours, 1)[1] if "trained on" in line]
            if test.frames.notes
            else []
        )
        source = train_data or (data if record.train.name == record.test.name else None)

        def run(label: str, seed: int) -> dict[str, float]:
            folder = work / re.sub(r"[^\w.-]+|^\.", "_", label) / f"seed{seed}"
            rate = {"rate": record.rates[preset]} if (preset := str(lineup[label])) in record.rates else {}
            options = {**record.changes, **rate, **changes, **length, "recipe": record.recipe, "seed": seed}
            path = record.train.path(Path(source) if source else None, "train", work)
            done = train(path, folder, preset=lineup[label], report=report, **options)
            scored = {
                "step": done.history[-1].step,
                "data": test.frames.fingerprint(test.frames.recordings[0]),
            }
            scored |= {"benchmark": name, "clips": len(starts), "coverage": test.description}
            return _remembered(
                folder / "scores.json",
                scored,
                lambda: _scores(record, as_forecaster(done.model, label), test.frames, starts),
            )

        runs = {
            label: [_scores(record, each, test.frames, starts)]
            if isinstance(each, Forecaster)
            else [run(label, seed) for seed in range(seeds)]
            for label, each in (lineup | ({_COPYING.name: _COPYING} if record.horizon else {})).items()
        }

    heading = [f"{record.title}: {test.description}."]
    if record.horizon:
        part = f" of {len(everything):,}" if len(starts) < len(everything) else ""
        heading.append(
            f"Clips: {len(starts):,}{part}, with {SEEN} frames seen and {record.horizon} forecast."
        )
    if trained := [label for label, each in lineup.items() if not isinstance(each, Forecaster)]:
        how_long = counted(steps, "step") if steps else f"{minutes:g} minutes"
        spread = ", as mean and standard deviation" if seeds > 1 else ""
        heading.append(
            f"Trained for {how_long} each, with {counted(seeds, 'seed')}{spread}: {', '.join(trained)}."
        )
    unit = "clip" if record.horizon else "frame"
    notes.append(f"FLOPs are the multiply-adds of one {unit}. Frames/s is for this machine.")
    if SUMMED[0] in record.metrics:
        notes.append("MSE and MAE are summed over a frame, before the forecast is clipped.")
    comparable = test.published and len(starts) == len(everything)
    left_out = "Published rows are left out, because this is not all of the data that they were measured on."
    notes.append(
        f"The last rows were not measured here. They are from {record.source}" if comparable else left_out
    )
    return BenchmarkReport(
        name, heading, len(starts), record.metrics, runs, record.published if comparable else {}, notes
    )


def _is_untrained(given: Any) -> bool:
    if user_code.names_code(given):
        given = user_code.load_object(given)
    if isinstance(given, str):
        return given in PRESETS and not os.path.exists(given)
    return isinstance(given, keras.Model) and not getattr(given, "is_trained", False)


def _remembered(
    path: Path, scored: Mapping[str, Any], score: Callable[[], dict[str, float]]
) -> dict[str, float]:
    """The scores in a file, if they are of the same thing, or else new ones, which replace them."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (stored := json.loads(path.read_bytes()))["scored"] == scored:
            return stored["scores"]
    scores = score()
    with staged(path, replace=True) as draft:
        draft.write_text(json.dumps({"scored": scored, "scores": scores}, indent=2))
    return scores


def _scores(
    record: Benchmark, forecaster: Forecaster, frames: FrameSet, starts: np.ndarray
) -> dict[str, float]:
    """Its costs and its scores."""
    if record.horizon:
        scores = _frame_scores(record.metrics, forecaster, frames, starts, record.horizon)
    else:
        began = time.perf_counter()
        scores = evaluate_depth(forecaster, frames).model
        scores["frames_per_second"] = len(frames) / (time.perf_counter() - began)
    if forecaster.model is None:
        return scores
    frame = frames.format.height, frames.format.width, forecaster.spec.channels or frames.format.channels
    work = _multiply_adds(forecaster, frame, record.horizon)
    return (
        scores | {"parameters": forecaster.model.count_params()} | ({"multiply_adds": work} if work else {})
    )


def _frame_scores(
    metrics: Sequence[Metric], forecaster: Forecaster, frames: FrameSet, starts: np.ndarray, horizon: int
) -> dict[str, float]:
    size = max(1, _AT_ONCE // (SEEN * frames.format.height * frames.format.width * frames.format.channels))
    sums, speeds = np.zeros(len(metrics)), []
    for first in tqdm(range(0, len(starts), size), f"Scoring {forecaster.name}", disable=None, leave=False):
        clips = np.stack(
            [frames.read(start, start + SEEN + horizon) for start in starts[first : first + size]]
        )
        for _ in range(1 if first else 2):  # The very first call compiles.
            began = time.perf_counter()
            forecast = require_finite(forecaster.forecast(clips[:, :SEEN], horizon), forecaster.name)
        speeds.append(len(clips) * horizon / (time.perf_counter() - began))
        for raw, actual in zip(np.concatenate(forecast), np.concatenate(clips[:, SEEN:]), strict=True):
            sums += [each.function(raw if each in SUMMED else raw.clip(0, 1), actual) for each in metrics]
    scores = dict(zip((each.name for each in metrics), (sums / len(starts) / horizon).tolist(), strict=True))
    return scores | {"frames_per_second": float(np.median(speeds))}


def _multiply_adds(forecaster: Forecaster, frame: tuple[int, int, int], horizon: int | None) -> float | None:
    """Those of a forecast, or of one frame, by plain convolutions. None if the backend cannot count them."""
    model, seen = forecaster.model, ops.zeros((1, SEEN, *frame))
    with fast_conv(False), already_checked():
        if not isinstance(model, PredictiveModel):
            made = model.compute_output_spec(seen).shape
            once = BACKEND.multiply_adds(model, seen)
            return once and once * math.ceil((horizon or 1) / (made[1] if len(made) == 5 else 1))
        if forecaster.spec.seen:
            clip = ops.zeros((1, SEEN + (horizon or 1), *frame))
            return BACKEND.multiply_adds(lambda x: model.network(x, extrap_start_time=SEEN), clip)
        rollout = model.network.rollout({name: Readout(name) for name in ("Ahat0", *model.heads)})
        rollout.iterations = 1  # The backends cannot count a loop.
        kernels = rollout.kernels()
        once = BACKEND.multiply_adds(
            rollout.step, kernels, rollout.start(kernels, 1, *frame[:2])[0], seen[:, 0]
        )
        return once and once * model.network.iterations * (SEEN + horizon - 1 if horizon else 1)
