"""KITTI's two uses: next-frame prediction, and depth on Eigen's split."""

from collections.abc import Sequence
from pathlib import Path

from precnet_keras.data_utils.datasets.building import FoundSplit
from precnet_keras.data_utils.datasets.kitti import depth as with_depth
from precnet_keras.data_utils.datasets.kitti import next_frame
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.signal_tables import BESIDE


def find_splits(
    roots: Sequence[Path],
    name: str | None,
    download: bool = False,
    depth: str | None = None,
    signals: str | None = None,
) -> list[FoundSplit]:
    """The splits in this copy, after fetching what it lacks if `download`. `depth` names a ground truth."""
    if signals and (depth or signals != BESIDE):
        raise InputError(f"KITTI's signals are its oxts. Pass --signals {BESIDE}, and no --depth.")
    if depth:
        if download:
            with_depth.download(roots, name, depth)
        return with_depth.splits(roots, depth)
    if download:
        next_frame.download(roots, name)
    return next_frame.splits(roots, bool(signals))
