"""The papers' own figures, and whether a table may be set beside them.

Those on Caltech Pedestrian are from Tables III to V of Straka, Svoboda and Hoffmann's PreCNet paper. Those on
KITTI are from Table 2 of Ziskind, Kim and Burachas's PreludeNet paper.
"""

from collections.abc import Mapping
from typing import Any

from precnet_keras.data_utils.datasets.kitti.depth import DATASET as EIGEN
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.evaluation.protocols import Protocol
from precnet_keras.evaluation.report import Rows
from precnet_keras.metrics import DEPTH_METRICS

_NEXT_FRAME = {  # MSE, PSNR and SSIM
    "copy last frame": (0.00795, 23.2, 0.779),
    "PredNet, KITTI": (0.00242, 27.6, 0.905),
    "PreCNet-small, KITTI": (0.00220, 28.0, 0.919),
    "PreCNet-single-LSTMs, KITTI": (0.00209, 28.3, 0.926),
    "PreCNet, KITTI": (0.00205, 28.4, 0.929),
    "PreCNet, BDD100K 41K": (0.00201, 28.6, 0.926),
    "PreCNet, BDD100K 2M": (0.00167, 29.4, 0.938),
}
_MULTI_FRAME: dict[str, Any] = {  # no MSE; PSNR and SSIM at 1, 3, 6, 9, 12 and 15 frames ahead
    "PredNet, KITTI": ([], [27.6, 21.7, 20.3, 19.1, 18.3, 17.5], [0.90, 0.72, 0.66, 0.61, 0.58, 0.54]),
    "PreCNet, KITTI": ([], [28.5, 23.4, 20.2, 18.4, 17.2, 16.3], [0.93, 0.82, 0.69, 0.61, 0.56, 0.53]),
    "PreCNet, BDD100K 2M": ([], [29.5, 24.6, 21.4, 19.4, 18.3, 17.4], [0.94, 0.85, 0.73, 0.65, 0.59, 0.56]),
}
_DEPTH = {
    "training-set mean": (0.361, 4.826, 8.102, 0.377, 0.638, 0.804, 0.894),
    "standard": (0.138, 0.973, 5.024, 0.203, 0.822, 0.945, 0.979),
    "depth-delayed": (0.131, 0.911, 5.179, 0.200, 0.831, 0.945, 0.980),
    "static frames": (0.141, 0.951, 5.154, 0.208, 0.822, 0.942, 0.979),
    "2 frames": (0.139, 0.998, 5.061, 0.204, 0.822, 0.941, 0.978),
    "3 frames": (0.141, 1.035, 5.085, 0.205, 0.823, 0.939, 0.978),
}
_TOLERANCES = {"mse": 0.00005, "psnr": 0.1, "ssim": 0.002}
DECIMALS = {"next-frame": {"psnr": 1}, "multi-frame": {"psnr": 1, "ssim": 2}}
"""Where the paper gives fewer than we do."""


def _rows(table: Mapping[str, Any], metrics: Any) -> Rows:
    return {f"Paper: {name}": dict(zip(metrics, row, strict=True)) for name, row in table.items()}


NEXT_FRAME_ROWS = _rows(_NEXT_FRAME, _TOLERANCES)
DEPTH_ROWS = _rows(_DEPTH, [metric.name for metric in DEPTH_METRICS])


def _by_horizon(values: list[float]) -> list[float | None]:
    return list(map(dict(zip((1, 3, 6, 9, 12, 15), values, strict=False)).get, range(1, 16)))


def frame_rows(frames: FrameSet, protocol: Protocol) -> tuple[Rows, list[str]]:
    """The PreCNet paper's rows if these are its clips. For Caltech, also a note on whether they are."""
    own = frames.format
    if frames.notes.get("dataset") != "caltech":
        return {}, []
    if (own.height, own.width, own.channels, own.fit) != (128, 160, 3, "crop"):
        reason = "its frames were 128x160 colour crops"
    elif not frames.notes.get("complete"):
        reason = "this is only part of the Caltech test set"
    elif protocol != Protocol.named(protocol.name):
        reason = "it scored other clips"
    else:
        table = {name: map(_by_horizon, row) for name, row in _MULTI_FRAME.items()}
        rows = _rows(table, _TOLERANCES) if protocol.by_horizon else NEXT_FRAME_ROWS
        return rows, ['Figures marked "Paper" are from the PreCNet paper, not measured here.']
    return {}, [f"The paper's figures are left out, because {reason}."]


def check_copy_last(measured: Mapping[str, Any]) -> tuple[bool, str]:
    """Whether next-frame copy-last scores, which depend only on the data, are the paper's; and a note."""
    theirs = zip(_TOLERANCES.items(), _NEXT_FRAME["copy last frame"], strict=True)
    if all(abs(measured[name] - value) <= tolerance for (name, tolerance), value in theirs):
        return True, "Data check passed: copying the last frame scores as it does in the paper."
    return False, (
        "Data check FAILED: copying the last frame does not score as it does in the paper, so these frames "
        "differ from theirs and the rows cannot be compared."
    )


def depth_rows(notes: Mapping[str, Any]) -> tuple[Rows, list[str]]:
    """The PreludeNet paper's rows if a set's notes are those of its test set. For part of it, only a note."""
    if notes.get("dataset") != EIGEN or notes["split"] != "test":
        return {}, []
    if not notes["complete"]:
        return {}, [f"The paper's figures are left out, because this set has {notes['coverage']}."]
    return DEPTH_ROWS, [
        'Figures marked "Paper" are from the PreludeNet paper, not measured here. It names no crop, cap or '
        "ground truth; the tables that it quotes usually take garg, 80 m and lidar-forward."
    ]
