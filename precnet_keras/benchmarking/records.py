"""Each benchmark as one record: its data, its protocol, its scores and the published rows.

OpenSTL's protocols and figures (Tan and others, 2023) are those of its repository at c74deb5.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from precnet_keras.data_utils.datasets import prepare_dataset
from precnet_keras.data_utils.generated import moving_mnist
from precnet_keras.data_utils.generated.generated_set import GeneratedSet, Generator
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.loading import find_set, open_data
from precnet_keras.data_utils.sequences import clip_starts
from precnet_keras.data_utils.store.array_set import ArraySet
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import Recording
from precnet_keras.evaluation import paper_results
from precnet_keras.evaluation.report import Rows
from precnet_keras.metrics import DEPTH_METRICS, FRAME_METRICS, Metric, mae, mse

_OFFICIAL_FILE, _OFFICIAL_SHAPE = "mnist_test_seq.npy", (20, 10_000, 64, 64)
_QUICK_ACTIONS, _QUICK_STEP = ("jogging", "running"), 3  # KTH's clips of these begin so many frames apart.


class TestData(NamedTuple):
    """What is scored, what a table calls it, and whether it is all of the data behind the published rows."""

    frames: FrameSet
    description: str
    published: bool


class Dataset(NamedTuple):
    """One of `precnet prepare`'s data sets, with the name that its sets record, and its options."""

    name: str
    recorded: str
    options: Mapping[str, Any] = {}

    def path(self, given: Path | None, split: str, work: Path) -> Path:
        """The set of a split. The data as it is published is first prepared into the folder `work`."""
        if given is None:
            raise InputError(f"Give the {self.name} data as --{'data' if split == 'test' else 'train-data'}.")
        if given.suffix.lower() == ".hkl" or find_set(given, split):
            return given
        folder = work / f"{self.recorded}-{split}"
        if not find_set(folder, split):
            prepare_dataset(self.name, [given], folder, split, **self.options)
        return folder

    def test(self, given: Path | None, work: Path, stack: ExitStack) -> TestData:
        frames = stack.enter_context(open_data(self.path(given, "test", work), prefer=("test",)))
        if (frames.notes.get("dataset"), frames.notes.get("split")) != (self.recorded, "test"):
            raise InputError(f"{frames.name} is not a test set from `precnet prepare --dataset {self.name}`.")
        return TestData(frames, frames.notes["coverage"], frames.notes["complete"])


class MovingMnist:
    """The official test file, or else clips that are generated from the test digits."""

    name = "MNIST"

    def path(self, given: Path | None, split: str, work: Path) -> Path | None:
        return None if given and given.suffix.lower() == ".npy" else given

    def test(self, given: Path | None, work: Path, stack: ExitStack) -> TestData:
        official = given / _OFFICIAL_FILE if given and (given / _OFFICIAL_FILE).exists() else given
        if not (official and official.suffix.lower() == ".npy"):
            clip = functools.partial(moving_mnist.clip, moving_mnist.read_digits(given, "test"))
            frames = GeneratedSet(Generator("Moving MNIST", clip), *_OFFICIAL_SHAPE[:2], held_out=True)
            return TestData(frames, "clips generated from the test digits, and not the official file", False)
        try:
            values = np.load(official, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise InputError(f"{official} is not a readable .npy file.") from error
        if values.shape[:1] + values.shape[2:] != (20, 64, 64) or values.dtype != np.uint8:
            raise InputError(
                f"{official} must hold uint8 of {_OFFICIAL_SHAPE}, but has {values.dtype} of {values.shape}."
            )
        return TestData(ArraySet(values, "TNHW"), str(official), values.shape == _OFFICIAL_SHAPE)


def from_the_start(recordings: Sequence[Recording], length: int) -> np.ndarray:
    """The starts of clips that do not overlap."""
    return clip_starts(recordings, length, "unique")


def from_the_end(recordings: Sequence[Recording], length: int) -> np.ndarray:
    """The same from each recording's end, as OpenSTL cuts them. Those of KTH's quick actions do overlap."""
    steps = (
        _QUICK_STEP if any(f"_{x}_" in each.name for x in _QUICK_ACTIONS) else length for each in recordings
    )
    starts = [
        np.arange(each.stop - length, each.start - 1, -step)
        for each, step in zip(recordings, steps, strict=True)
    ]
    return np.sort(np.concatenate(starts))


def _summed(name: str, mean: Callable[..., float]) -> Metric:
    return Metric(f"summed_{name}", lambda x, y: x.size * mean(x, y), label=name.upper(), decimals=2)


SUMMED = (_summed("mse", mse), _summed("mae", mae))
"""Sums over a frame, which are taken before the forecast is clipped."""

_OPENSTL_SCORES = (*SUMMED, *(FRAME_METRICS[name] for name in ("psnr", "ssim_openstl", "ssim")))
# Moving MNIST's parameters in millions, MSE, MAE and SSIM; and then the MSE and SSIM of KTH and of Caltech.
_OPENSTL = {
    "ConvLSTM-S": ((15.0, 29.80, 90.64, 0.9288), (47.65, 0.8977), (139.6, 0.9345)),
    "PredNet": ((12.5, 161.38, 201.16, 0.7783), (152.11, 0.8094), (159.8, 0.9286)),
    "PhyDNet": ((3.1, 28.19, 78.64, 0.9374), (91.12, 0.8322), (312.2, 0.8615)),
    "PredRNN": ((23.8, 23.97, 72.82, 0.9462), (41.07, 0.9097), (130.4, 0.9374)),
    "PredRNN++": ((38.6, 22.06, 69.58, 0.9509), (39.84, 0.9124), (125.5, 0.9433)),
    "DMVFN": ((3.5, 123.67, 179.96, 0.8140), (59.61, 0.8976), (183.9, 0.9314)),
    "SimVP": ((58.0, 32.15, 89.05, 0.9268), (41.11, 0.9065), (160.2, 0.9338)),
    "SimVP with gSTA": ((46.8, 26.69, 77.19, 0.9402), (45.02, 0.9049), (129.7, 0.9454)),
    "TAU": ((44.7, 24.60, 71.93, 0.9454), (45.32, 0.9086), (131.1, 0.9456)),
}


def _openstl(column: int, *names: str) -> Rows:
    rows = {
        f"OpenSTL: {model}": dict(zip(names, row[column], strict=True)) for model, row in _OPENSTL.items()
    }
    return {
        model: row | ({"parameters": round(1e6 * row["parameters"])} if column == 0 else {})
        for model, row in rows.items()
    }


@dataclass(frozen=True)
class Benchmark:
    """One of the field's benchmarks.

    Attributes:
        test, train: Where the data to score comes from, and that to train on.
        horizon: How many frames are forecast after ten are seen. None scores depth, along each recording.
        starts: Where the clips begin.
        recipe, changes: How every model is trained. By default, by its own recipe.
        rates: The learning rate that validation chose for a preset, in runs of a few minutes.
        published, source: Other authors' rows, and a sentence on where they are from.
    """

    title: str
    test: Dataset | MovingMnist
    train: Dataset | MovingMnist
    horizon: int | None
    metrics: Sequence[Metric] = _OPENSTL_SCORES
    starts: Callable[[Sequence[Recording], int], np.ndarray] = from_the_end
    recipe: str | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    rates: Mapping[str, float] = field(default_factory=dict)
    published: Rows = field(default_factory=dict)
    source: str = ""


_SHORT_RUNS = {"batch_size": 4, "rate": 3e-3, "turn": 0.02, "validation_clips": 32, "steps_per_epoch": 1000}
_KTH, _DEPTH = Dataset("kth", "kth"), Dataset("kitti", paper_results.EIGEN, {"depth": "lidar-forward"})
_CALTECH = Benchmark(
    "KITTI to Caltech, by the PreCNet paper's protocol",
    Dataset("caltech", "caltech"),
    Dataset("kitti", "kitti"),
    1,
    [FRAME_METRICS[name] for name in ("mse", "psnr", "ssim")],
    from_the_start,
    "kitti_caltech",
    _SHORT_RUNS,
    published=paper_results.NEXT_FRAME_ROWS,
    source="the PreCNet paper.",
)
BENCHMARKS = {
    "moving-mnist": Benchmark(
        "Moving MNIST",
        MovingMnist(),
        MovingMnist(),
        10,
        recipe="moving_mnist",
        changes=_SHORT_RUNS,
        rates={
            "precnet_patches_small": 6e-3,
            "prednet_tiny": 6e-3,
            "convlstm_small": 1.2e-2,
            "predrnn_small": 6e-3,
            "simvp_small": 6e-3,
        },
        published=_openstl(0, "parameters", "summed_mse", "summed_mae", "ssim_openstl"),
        source="OpenSTL's table, after 200 epochs of 10,000 clips.",
    ),
    "kth": Benchmark(
        "KTH, from its videos",
        _KTH,
        _KTH,
        20,
        recipe="kth",
        changes=_SHORT_RUNS,
        published=_openstl(1, "summed_mse", "ssim_openstl"),
        source="OpenSTL's table, on 3,167 clips of PredRNN's release of these videos as JPEG files.",
    ),
    "caltech": _CALTECH,
    "caltech-openstl": replace(
        _CALTECH,
        title="KITTI to Caltech, by OpenSTL's protocol",
        metrics=_OPENSTL_SCORES,
        starts=from_the_end,
        published=_openstl(2, "summed_mse", "ssim_openstl"),
        source="OpenSTL's table, for which it documents 1,983 clips, and leaves Caltech's colours as BGR.",
    ),
    "eigen-depth": Benchmark(
        "Depth on Eigen's split of KITTI",
        _DEPTH,
        _DEPTH,
        None,
        DEPTH_METRICS,
        published=paper_results.DEPTH_ROWS,
        source="the PreludeNet paper, which names no crop, cap or ground truth.",
    ),
}
