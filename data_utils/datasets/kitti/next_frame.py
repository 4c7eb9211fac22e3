"""KITTI raw, as PredNet and PreCNet use it: the right colour camera of 61 drives."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from precnet_keras.data_utils.datasets.building import FPS, FoundSplit, Item
from precnet_keras.data_utils.datasets.kitti.drives import DRIVES
from precnet_keras.data_utils.datasets.kitti.raw import KittiRaw, unbroken
from precnet_keras.data_utils.io.archives import Member, read_each
from precnet_keras.data_utils.io.download import fetch
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.images import decode_image
from precnet_keras.data_utils.readers.signal_tables import OXTS, attach, oxts_rows
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.types import Frame

ARCHIVES = "https://s3.eu-central-1.amazonaws.com/avg-kitti/raw_data"
CAMERA = "image_03"
SPLITS = ("train", "val", "test")


def open_camera(files: dict[int, Member], name: str) -> Source:
    """A camera's pictures, given by frame number, as a recording."""

    def read(step: int) -> Iterator[Frame]:
        kept = dict(list(files.items())[::step])
        for (number, member), contents in zip(kept.items(), read_each(kept.values()), strict=True):
            yield Frame(decode_image(contents, member), number, number / FPS, origin=str(member))

    return Source(name, name, len(files), FPS, read)


def _with_oxts(files: dict[int, Member], name: str, oxts: dict[int, Member]) -> Source:
    if lacking := files.keys() - oxts:
        raise InputError(f"{name} has no oxts/data/{min(lacking):010}.txt, which --signals needs.")
    return attach(open_camera(files, name), OXTS, oxts_rows(oxts[number] for number in files))


def splits(roots: Sequence[Path], signals: bool = False) -> list[FoundSplit]:
    """The papers' training, validation and test drives, as far as this copy has them."""
    copy = KittiRaw(roots, [CAMERA, "oxts"] if signals else [CAMERA])
    found = []
    for split in SPLITS:
        wanted = {drive: DRIVES[drive] for drive in drives_of(split)}
        items, present, whole = [], 0, 0
        for drive, listing in wanted.items():
            runs = unbroken(copy.files(drive, CAMERA))
            name = f"{listing.category}-{drive}_sync"
            opener = partial(_with_oxts, oxts=copy.files(drive, "oxts")) if signals else open_camera
            items += [Item(name, list(run.values()), partial(opener, run, name)) for run in runs]
            present += bool(runs)
            whole += len(runs) == 1 and len(runs[0]) >= listing.least_frames
        coverage = f"{present} of {len(wanted)} KITTI {split} drives"
        if whole < present:
            coverage += f", {present - whole} with frames missing"
        if items:
            notes = {"signals": OXTS} if signals else {}
            found.append(FoundSplit("kitti", split, items, whole == len(wanted), coverage, FPS, notes=notes))
    if not found:
        raise InputError(
            f"{copy} holds none of KITTI's city, residential or road drives "
            f"(<drive>_sync/{CAMERA}/data/*.png, in folders or zips). Pass --download to fetch them."
        )
    return found


def drives_of(split: str) -> list[str]:
    """The drives of one of the papers' splits."""
    return [drive for drive, listing in DRIVES.items() if listing.split == split]


def download(
    roots: Sequence[Path], split: str | None = None, drives: Callable[[str], list[str]] = drives_of
) -> None:
    """Fetch the zips of the drives that `roots` lack, for one split or all, into the first root."""
    if split not in (None, *SPLITS):
        raise InputError(f"KITTI has no {split} split, only {', '.join(SPLITS)}.")
    held = set(KittiRaw([root for root in roots if root.exists()], [CAMERA]).drives)
    for drive in (drive for name in SPLITS if split in (None, name) for drive in drives(name)):
        path = roots[0] / f"{drive}_sync.zip"
        if drive not in held and not path.exists():
            fetch(f"{ARCHIVES}/{drive}/{path.name}", path)
