"""Score depth, and the frames predicted along the way, beside their baselines."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from precnet_keras.data_utils.depth_maps import TRUTH_KEYS, ground_truth, require_depth, require_square_set
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.loading import Data, find_set
from precnet_keras.data_utils.sinav.solids import Label
from precnet_keras.data_utils.store.frame_set import FrameSet, companion
from precnet_keras.data_utils.types import Recording
from precnet_keras.data_utils.wording import counted
from precnet_keras.depth import DepthStream
from precnet_keras.evaluation import checks, paper_results
from precnet_keras.evaluation.depth.estimates import (
    MeanDepth,
    add_mean_depth,
    depths,
    describe_mean_depth,
    give_camera,
)
from precnet_keras.evaluation.lineup import Lineup, as_forecasters, models_of
from precnet_keras.evaluation.protocols import SKIP, DepthProtocol
from precnet_keras.evaluation.report import Accumulator, Page, Report, Rows, middles, score_table
from precnet_keras.inference.forecaster import Forecaster
from precnet_keras.inference.video import stretched
from precnet_keras.metrics import DEPTH_CAP, DEPTH_METRICS, FRAME_METRICS, Metric
from precnet_keras.visualization.layouts import Sample, depth_samples

_FRAME_METRICS = [FRAME_METRICS[name] for name in ("mae", "mse", "psnr", "ssim")]
_GAINS = [
    Metric(f"{name}_gain", np.divide, label=f"{name.upper()} gain", decimals=2) for name in ("mae", "mse")
]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class DepthReport(Report):
    """Depth scores, and the conventions that they were taken under. It prints as tables.

    Attributes:
        scores: The metrics of each forecaster by its name, and then of the baseline.
        object_scores: The same without ground and sky, if the set has the simulator's labels.
        next_frame: For each model, `mae`, `mse`, `psnr` and `ssim` of its predicted frames, and the same with
            `copy_` before them for copying the last frame.
        mean_of: The training set of the baseline.
        paper: The paper's own figures, if this is its test set.
    """

    data: str
    ground_truth: str
    protocol: DepthProtocol
    skip: int
    frames: int
    scores: Rows
    object_scores: Rows
    next_frame: Rows
    mean_of: str | None
    paper: Rows
    notes: list[str]
    samples: list[Sample]

    @property
    def model(self) -> dict[str, float]:
        """The scores of the first forecaster, or the only one."""
        return next(iter(self.scores.values()))

    @property
    def baseline(self) -> dict[str, float] | None:
        """The scores of the training-set mean."""
        return self.scores.get(MeanDepth.name)

    def to_dict(self) -> dict[str, Any]:
        fields = {key: value for key, value in vars(self).items() if key != "samples"}
        protocol = {"protocol": "depth", **dataclasses.asdict(self.protocol)}
        return fields | protocol | {"model": self.model, "baseline": self.baseline}

    def figures(self) -> dict[str, np.ndarray]:
        return {"depth.png": depth_samples(self.samples, self.data, 320)}

    def page(self) -> Page:
        heading = [
            f"Depth on {self.data}: {counted(self.frames, 'frame')}, leaving out the first {self.skip} of "
            "each recording.",
            f"Ground truth: {self.ground_truth}. Estimates are resized to it bilinearly.",
            str(self.protocol),
        ]
        rows: list[tuple[str, dict[str, float]]] = []
        for name, row in self.next_frame.items():
            copying = "Copy last frame", {key[5:]: x for key, x in row.items() if key.startswith("copy_")}
            gains = {f"{key}_gain": row[f"copy_{key}"] / row[key] for key in ("mae", "mse") if row[key]}
            rows = [*(rows[:-1] if rows[-1:] == [copying] else rows), (name, row | gains), copying]
        tables = [
            score_table("All pixels", (self.scores | self.paper).items(), DEPTH_METRICS),
            score_table("Objects only", self.object_scores.items(), DEPTH_METRICS),
            score_table("Next frame", rows, _FRAME_METRICS + _GAINS),
        ]
        footer = ["Each metric is taken for each frame and then averaged.", describe_mean_depth(self.mean_of)]
        if rows:
            footer.append(
                "Frames are scored at each model's own size. A gain is copying's error over the model's."
            )
        return Page(heading, tables, footer + [f"Note: {line}" for line in self.notes])


def evaluate_depth(
    methods: Lineup,
    data: Data,
    *,
    crop: str | None = None,
    cap: float = DEPTH_CAP,
    median_scaling: bool = False,
    skip: int = SKIP,
    mean_of: str | os.PathLike[str] | None = None,
    fov: float | None = None,
    camera_height: float | None = None,
) -> DepthReport:
    """Run along each recording, and score every frame that has depth, at the size of its ground truth.

    Args:
        methods: A model, anything that `load_model` takes, or a function from (time, height, width, channels)
            frames in [0, 1] to (time, h, w) metres; a list of those; or a dict of them by label.
        data: A set with depth, or a folder with such a test set.
        crop, cap, median_scaling: See `DepthProtocol`. The default crop is `garg` for KITTI, or else `none`.
        skip: Frames at the start of each recording that are seen but not scored.
        mean_of: The training set of the baseline. By default the one beside `data`, or the first model's own.
        fov, camera_height: The camera, for the models that take one.
    """
    if skip < 0:
        raise InputError(f"skip must be 0 or more, but got {skip}.")
    forecasters = as_forecasters(methods, [MeanDepth.name])
    give_camera(forecasters, fov, camera_height)
    models = models_of(forecasters)
    moving = {name: model for name, model in models.items() if not DepthStream(model, name=name).repeats}
    everywhere, objects, next_frame, samples, sizes = Accumulator(), Accumulator(), Accumulator(), [], set()
    with checks.open_test_data(data, models) as frames:
        require_depth(frames, frames.name)
        if any(model.spec.whole_width for model in models.values()):
            require_square_set(frames)
        dataset, beside = frames.notes.get("dataset"), find_set(frames.path.parent, "train")
        protocol = DepthProtocol(
            crop or ("garg" if dataset == paper_results.EIGEN else "none"), cap, median_scaling
        )
        origin = add_mean_depth(
            forecasters, mean_of or (beside if beside and companion(beside, "depth").exists() else None)
        )
        wanted = {each: _with_depth(frames, each, skip) for each in frames.recordings}
        total = sum(map(len, wanted.values()))
        examples = (
            each for job in wanted.items() if job[1] for each in _estimates(frames, *job, forecasters)
        )
        bar = tqdm(examples, "Scoring", total, unit=" frames", disable=None, leave=False)
        for count, (recording, at, units) in enumerate(bar):
            keys = (key for key in (*TRUTH_KEYS, "labels") if key in frames.extras)
            extras = {key: frames.read_extra(key, at, at + 1)[0] for key in keys}
            truth, maps = ground_truth(extras), {name: each["depth"] for name, each in units.items()}
            sizes.add(truth.shape)
            for name, depth in maps.items():
                everywhere.add(name, protocol.score(truth, depth))
                if "labels" in extras and extras["labels"].shape == truth.shape:
                    objects.add(name, protocol.score(truth, depth, extras["labels"] > Label.GROUND))
            for name, model in moving.items() if at > recording.start else ():
                last, actual = (stretched(frame, model) for frame in frames.read(at - 1, at + 1))
                for prefix, guess in (("", units[name]["Ahat0"]), ("copy_", last)):
                    next_frame.add(name, {prefix + x.name: x.function(guess, actual) for x in _FRAME_METRICS})
            if count in middles(total, 4):
                label = f"{recording.name}, {at - recording.start}"
                samples.append(Sample(label, frames.read(at, at + 1)[0], truth, maps))
        if not (scores := everywhere.means()):
            raise InputError(
                f"{frames.name} has nothing to score: no frame after the first {skip} of a recording has "
                f"depth below {cap:g} m inside the crop. See --skip, --cap and --crop."
            )
        _, notes = checks.audit(frames, models, skip + 1)
    paper, remarks = paper_results.depth_rows(frames.notes)
    kind = frames.notes.get(
        "ground_truth", "the simulator's depth" if dataset == "sinav" else "the set's depth maps"
    )
    return DepthReport(
        data=frames.name,
        ground_truth=f"{kind}, at {' or '.join(f'{h}x{w}' for h, w in sorted(sizes))}",
        protocol=protocol,
        skip=skip,
        frames=len(everywhere.arrays()[forecasters[0].name]["abs_rel"]),
        scores=scores,
        object_scores=objects.means(),
        next_frame=next_frame.means(),
        mean_of=origin,
        paper=paper,
        notes=notes + remarks,
        samples=samples,
    )


def _with_depth(frames: FrameSet, recording: Recording, skip: int) -> list[int]:
    places = range(recording.start + skip, recording.stop)
    return [at - recording.start for at in places if frames.read_extra("depth", at, at + 1).any()]


def _estimates(
    frames: FrameSet, recording: Recording, numbers: list[int], forecasters: Sequence[Forecaster]
) -> Iterator[tuple[Recording, int, Rows]]:
    """For these frames of a recording, their place in the set and each forecaster's units."""

    def read(number: int) -> np.ndarray:
        return frames.read(recording.start + number, recording.start + number + 1)[0]

    runs = {each.name: depths(each, read, numbers, ["Ahat0"]) for each in forecasters}
    for number in numbers:
        yield recording, recording.start + number, {name: next(run) for name, run in runs.items()}
