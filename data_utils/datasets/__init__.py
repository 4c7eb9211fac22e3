"""The papers' data sets, from what their owners publish to stored sets.

A data set is one module and one row of `DATASETS`. The module defines `find_splits(roots, name, **options)`,
which returns `building.FoundSplit`s; `name` is the one split that the user asked for, or None.
"""

import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from precnet_keras.data_utils.io.errors import InputError


class Dataset(NamedTuple):
    """A module of this package, and the options of `precnet prepare` that its `find_splits` takes."""

    module: str
    options: tuple[str, ...] = ()


DATASETS = {
    "kitti": Dataset("kitti.splits", ("download", "depth", "signals")),
    "caltech": Dataset("caltech"),
    "kth": Dataset("kth"),
    "bdd100k": Dataset("bdd100k", ("list", "skip_missing", "subset", "val_subset", "seed")),
}


def prepare_dataset(
    dataset: str,
    roots: Sequence[Path],
    folder: str | os.PathLike[str],
    name: str | None = None,
    size: tuple[int, int] | None = None,
    fit: str | None = None,
    **options: Any,
) -> list[Path]:
    """Write the splits of the copy at `roots` into `folder`. The size and fit default to the paper's."""
    from precnet_keras.data_utils.datasets.building import build  # Not above, so that `--help` stays quick.

    module = importlib.import_module(f"{__name__}.{DATASETS[dataset].module}")
    splits = module.find_splits(roots, name, **options)
    if not (chosen := [split for split in splits if name in (None, split.name)]):
        raise InputError(f"This copy has no {name} split, only {', '.join(split.name for split in splits)}.")
    return build(chosen, Path(folder), size, fit)
