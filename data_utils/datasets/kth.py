"""KTH Actions (Schuldt, Laptev and Caputo, 2004), as the video benchmarks use it.

`00sequences.txt` lists the frames in which the person is in view. Each unbroken range is a recording.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from skimage.transform import resize

from precnet_keras.data_utils.datasets.building import FoundSplit, Item
from precnet_keras.data_utils.io.archives import Member, find
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.readers.video import open_video
from precnet_keras.data_utils.types import Frame

SIZE, _FPS = (128, 128), 25.0
_LONGEST = 10_000  # frames, far more than any of its videos has
_PERSONS = {"train": range(1, 17), "test": range(17, 26)}
_VIDEOS = {"train": 383, "test": 216}
_NAME = r"person(\d\d)_[a-z]+_d\d"


def listed_ranges(text: str) -> dict[str, list[tuple[int, int]]]:
    """The first and the last frame of each range, counted from 1, by its video. Those that touch are one."""
    found = {}
    for name, _, listed in re.findall(rf"({_NAME})\s+frames\s+(.*)", text):
        pairs = re.findall(r"(\d+)\s*-\s*(\d+)", listed)
        frames = {frame for first, last in pairs for frame in range(int(first), min(int(last), _LONGEST) + 1)}
        firsts, lasts = (sorted(frame for frame in frames if frame + way not in frames) for way in (-1, 1))
        found[name] = list(zip(firsts, lasts, strict=True))
    return found


def _stretch(file: Member, name: str, first: int, last: int) -> Source:
    [video] = open_video(file, name, resample=_FPS)

    def read(step: int) -> Iterator[Frame]:
        for frame in islice(video.read(1), first - 1, last, step):
            small = resize(frame.pixels[..., :1], SIZE, 1, "edge", preserve_range=True, anti_aliasing=False)
            yield replace(frame, pixels=np.rint(small).astype(np.uint8))

    return replace(video, read=read, count=min(last, video.count) - first + 1, size=SIZE, times=None)


def find_splits(roots: Sequence[Path], name: str | None = None) -> list[FoundSplit]:
    """Persons 1 to 16 as `train` and 17 to 25 as `test`: the first channel, stretched bilinearly."""
    where = ", ".join(map(str, roots))
    if not (lists := list(find(roots, r"00sequences\.txt"))):
        raise InputError(f"{where} holds no 00sequences.txt, which is published beside KTH's videos.")
    ranges = listed_ranges(lists[0][1].read().decode("latin-1"))
    files = {match[1].lower(): file for match, file in find(roots, rf"({_NAME})_uncomp\.avi")}
    splits = []
    for split, persons in _PERSONS.items():
        videos = [
            each for each in sorted(files.keys() & ranges) if int(re.findall(_NAME, each)[0]) in persons
        ]
        items = [
            Item(f"{video}-{first}", [files[video]], partial(_stretch, files[video], video, first, last))
            for video in videos
            for first, last in ranges[video]
        ]
        coverage = f"{len(videos)} of KTH's {_VIDEOS[split]} {split} videos"
        complete, shape = len(videos) == _VIDEOS[split], (SIZE, "stretch")
        splits.append(FoundSplit("kth", split, items, complete, coverage, _FPS, shape, channels=1, fps=_FPS))
    if not (found := [each for each in splits if each.items]):
        raise InputError(f"{where} holds none of KTH's videos, such as person01_boxing_d1_uncomp.avi.")
    return found
