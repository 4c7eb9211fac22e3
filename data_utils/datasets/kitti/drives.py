"""The names of KITTI's raw city, residential and road drives, and the papers' splits of them.

KITTI is by Geiger, Lenz, Stiller and Urtasun. The names and lengths are those listed by
mhabedank/mobility-datasets (MIT), and the split is PredNet's. The 697 test frames for depth are those of
Eigen, Puhrsch and Fergus, as listed by tinghuiz/SfMLearner (MIT). They train on the other drives.
"""

import re
from typing import NamedTuple

# Category, then date, then "drive:length". A synced drive is about six frames shorter than its listed length.
_LISTED = {
    "city": {
        "2011_09_26": (
            "1:114 2:83 5:160 9:453 11:238 13:150 14:320 17:120 18:276 48:28 51:444 56:300 57:367 "
            "59:379 60:84 84:389 91:346 93:439 95:274 96:481 104:318 106:233 113:93 117:666"
        ),
        "2011_09_28": "1:111 2:382",
        "2011_09_29": "26:164 71:1065",
    },
    "residential": {
        "2011_09_26": (
            "19:487 20:92 22:806 23:480 35:137 36:809 39:401 46:131 61:709 64:576 79:107 86:711 87:735"
        ),
        "2011_09_30": "18:2768 20:1111 27:1112 28:5183 33:1600 34:1230",
        "2011_10_03": "27:4550 34:4669",
    },
    "road": {
        "2011_09_26": "15:303 27:194 28:435 29:436 32:396 52:84 70:426 101:941",
        "2011_09_29": "4:345",
        "2011_09_30": "16:285",
        "2011_10_03": "42:1176 47:844",
    },
}
_HELD_OUT = {
    "2011_09_26_drive_0005": "val",
    "2011_09_26_drive_0104": "test",
    "2011_09_26_drive_0079": "test",
    "2011_09_26_drive_0070": "test",
}
_SLACK = 10


class Listing(NamedTuple):
    """A drive's category and split, and the fewest frames that a whole copy of it has."""

    category: str
    split: str
    least_frames: int


def _listings() -> dict[str, Listing]:
    listings = {}
    for category, dates in _LISTED.items():
        for date, drives in dates.items():
            for number, length in (map(int, drive.split(":")) for drive in drives.split()):
                name = f"{date}_drive_{number:04}"
                listings[name] = Listing(category, _HELD_OUT.get(name, "train"), length - _SLACK)
    return listings


DRIVES = _listings()
"""All 61 drives by name, such as `2011_09_26_drive_0001`, in the order in which they are stored."""


# "0-12/3" is every third frame from 0 to 12.
_EIGEN = {
    "2011_09_26_drive_0002": "0-63/3 69-75/3",
    "2011_09_26_drive_0009": "0-176/16 196-388/16",
    "2011_09_26_drive_0013": "0-10/5 20 30-50/5 60-70/5 80-140/5",
    "2011_09_26_drive_0020": "0-21/3 27 33 36 42-78/3 84",
    "2011_09_26_drive_0023": "18-216/18 252-468/18",
    "2011_09_26_drive_0027": "0-98/7 112-147/7 161-182/7",
    "2011_09_26_drive_0029": "0-196/14 268 296-408/14",
    "2011_09_26_drive_0036": "0-704/32 768 800",
    "2011_09_26_drive_0046": "0-120/5",
    "2011_09_26_drive_0048": "0-21/1",
    "2011_09_26_drive_0052": "0-22/2 26-32/2 36-52/2",
    "2011_09_26_drive_0056": "11-121/11 143-286/11",
    "2011_09_26_drive_0059": "0-154/14 182-238/14 274-372/14",
    "2011_09_26_drive_0064": "0-110/22 154-550/22",
    "2011_09_26_drive_0084": "49-153/13 179-374/13",
    "2011_09_26_drive_0086": "7-520/27 574-682/27",
    "2011_09_26_drive_0093": "0-256/16 305-417/16",
    "2011_09_26_drive_0096": "0-456/19",
    "2011_09_26_drive_0101": "80-216/34 284-930/34",
    "2011_09_26_drive_0106": "15 35-219/8",
    "2011_09_26_drive_0117": "0-494/26 546-650/26",
    "2011_09_28_drive_0002": "0-12/3 18-24/3 30-39/3 45-63/3 72 78-90/3",
    "2011_09_29_drive_0071": "0-612/36 735-807/36 879-951/36 1054",
    "2011_09_30_drive_0016": "0-88/11 110-275/11",
    "2011_09_30_drive_0018": "0-214/107 428-2247/107 2419-2740/107",
    "2011_09_30_drive_0027": "0-656/41 753-958/41 1040 1081",
    "2011_10_03_drive_0027": "0-543/181 734-2001/181 2363-4535/181",
    "2011_10_03_drive_0047": "0-224/32 288-800/32",
}


def _numbers(span: str) -> range:
    first, *rest = map(int, re.split("[-/]", span))
    last, step = rest or (first, 1)
    return range(first, last + 1, step)


EIGEN_FRAMES = {
    drive: [number for span in spans.split() for number in _numbers(span)] for drive, spans in _EIGEN.items()
}
"""The frame numbers of each test drive, in order."""
