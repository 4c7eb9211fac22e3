"""Trained models that load by name."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from precnet_keras.data_utils.io.download import cache_folder, fetch
from precnet_keras.data_utils.io.errors import InputError

REPOSITORY = "https://raw.githubusercontent.com/ctu-vras/precnet/a5c0ee95d136a3d76712e088c94620a5c49f5048"


class Published(NamedTuple):
    """A file in the PreCNet authors' repository, and the git blob id that verifies it."""

    path: str
    blob_id: str


PUBLISHED = {
    "precnet_kitti": Published(
        "model_data_kitti/precnet_kitti_model.1000.h5", "77c6c7d992ffc5ceb65f8340595a93dacecb1bc7"
    ),
    "precnet_bdd_small": Published(
        "model_data_bdd_small/precnet_bdd100k_model.1000.h5", "016f15dc9d68798a4bcf29127bd99b33755679e6"
    ),
    "precnet_bdd_large": Published(
        "model_data_bdd_large/precnet_bdd100k_model.10000.h5", "5748cf1165c171429711f9917a654bdb4f9f9d41"
    ),
}
DEFAULT, DEPTH = "precnet_motion", "preludenet_motion"
#: The default model of release 0.3.0, which a `normal.npz` of that time needs.
EARLIER = "precnet_motion_030"
#: Our own, inside the package.
PACKAGED = (
    DEFAULT,
    DEPTH,
    "preludenet_tiny",
    "precnet_small_everyday",
    "precnet_small_everyday_lall",
    "prednet_small_everyday",
    "precnet_moving_mnist",
    EARLIER,
)
NAMES = (*PACKAGED, *PUBLISHED)
#: The rate of the footage that the authors trained on. Their files do not record it.
PUBLISHED_FPS = 10.0


def is_meant(source: object) -> bool:
    """Whether `source` means a pretrained model. A file or a run folder of that name comes first."""
    if not isinstance(source, str) or source not in NAMES:
        return False
    return not (
        os.path.isfile(source)
        or any(Path(source, name).exists() for name in ("model.keras", "settings.json"))
    )


def keras_file(name: str) -> Path:
    """Where a named model is kept. One of the authors' is there once it has been downloaded and converted."""
    return (Path(__file__).parents[1] / "weights" if name in PACKAGED else cache_folder()) / f"{name}.keras"


@contextmanager
def original_file(name: str) -> Iterator[Path]:
    """The authors' own file, verified: a temporary download, or one that the user has put in the cache."""
    url = f"{REPOSITORY}/{PUBLISHED[name].path}"
    by_hand = keras_file(name).with_suffix(".h5")
    cure = f"To supply it by hand, save {url} as {by_hand}."
    with tempfile.TemporaryDirectory() as folder:
        try:
            original = by_hand if by_hand.is_file() else fetch(url, Path(folder, by_hand.name), resume=False)
        except InputError as error:
            raise InputError(f"{error} {cure}") from error
        if _blob_id(original.read_bytes()) != PUBLISHED[name].blob_id:
            what = by_hand if original == by_hand else "The download"
            raise InputError(f"{what} is not the published {name}: its checksum differs. {cure}")
        yield original


def _blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
