"""The files of a copy of KITTI raw, whether in folders or still in their zips."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from precnet_keras.data_utils.io.archives import Member, find
from precnet_keras.data_utils.io.errors import InputError

_DATE = r"\d{4}_\d\d_\d\d"


class KittiRaw:
    """An index of the synced drives at or under `roots`.

    Args:
        sensors: The folders of a drive to index, such as `image_02`, `image_03` or `velodyne_points`.

    Read the members that it gives with `Member.read`, or many at once with `archives.read_each`.
    """

    def __init__(self, roots: Iterable[str | os.PathLike[str]], sensors: Iterable[str]) -> None:
        self._files: dict[tuple[str, str], dict[int, Member]] = defaultdict(dict)
        self._calibrations: dict[tuple[str, str], Member] = {}
        self._roots = [Path(root) for root in roots]
        pattern = (
            rf"(?P<drive>{_DATE}_drive_\d{{4}})_sync/(?P<sensor>{'|'.join(sensors)})(?:/data)?/(?P<frame>\d+)"
            rf"\.(?:png|jpg|bin|txt)|(?P<date>{_DATE})/calib_(?P<kind>\w+)\.txt"
        )
        for match, member in find(self._roots, pattern):
            if match["date"]:
                self._calibrations[match["date"], match["kind"]] = member
                continue
            files = self._files[match["drive"], match["sensor"]]
            if member.entry is None or int(match["frame"]) not in files:  # An unpacked copy is the quicker.
                files[int(match["frame"])] = member

    def __str__(self) -> str:
        return ", ".join(map(str, self._roots))

    @property
    def drives(self) -> list[str]:
        """The drives found, named like `2011_09_26_drive_0001`."""
        return sorted({drive for drive, _ in self._files})

    @property
    def calibrated(self) -> set[str]:
        """The days for which there are calibration files, such as `2011_09_26`."""
        return {date for date, _ in self._calibrations}

    def files(self, drive: str, sensor: str) -> dict[int, Member]:
        """One sensor's files by frame number, in order. It is empty if there are none."""
        return dict(sorted(self._files.get((drive, sensor), {}).items()))

    def calibration(self, drive: str, kind: str) -> Member:
        """`calib_<kind>.txt` for the day of a drive, where `kind` is such as `cam_to_cam`."""
        date = drive[:10]
        if (date, kind) not in self._calibrations:
            raise InputError(f"{self} has no {date}/calib_{kind}.txt, which is in KITTI's {date}_calib.zip.")
        return self._calibrations[date, kind]


def unbroken(files: dict[int, Member]) -> list[dict[int, Member]]:
    """Files by frame number, cut wherever a number is missing, so that no clip spans the gap."""
    runs: list[dict[int, Member]] = []
    for number, member in files.items():
        if not runs or number - 1 not in runs[-1]:
            runs.append({})
        runs[-1][number] = member
    return runs
