"""Tables that give the value of each index of a picture's palette."""

import re
from pathlib import Path

import numpy as np

from precnet_keras.data_utils.io.errors import InputError

_ROW = re.compile(r"(\d+(?:\.\d*e\+\d\d|\.0*)?)(?:\s*[,;]\s*|\s+)([-+]?(?:\d*[.,]?\d+(?:e[-+]?\d+)?|nan))")


def read_table(path: Path) -> dict[float, float]:
    """The value of each index. A row holds the two, and any lines before the first row are a heading."""
    table: dict[float, float] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        text = line.partition("#")[0].replace('"', "").replace("\N{MINUS SIGN}", "-").lower().strip()
        row = _ROW.fullmatch(text.rstrip(",; \t"))
        # A comma cannot both part the columns and mark the decimals, unless the value is quoted.
        if row and float(row[1]) not in table and line.partition('"')[0].rstrip(",; \t").count(",") < 2:
            table[float(row[1])] = float(row[2].replace(",", "."))
        elif text.strip(",; \t") and (table or re.match(r"[-+\d][\d.e+]*[,;\s]+[-+.\d]", text)):
            raise InputError(
                f"Line {number} of {path} is {line[:40]!r}, but each row needs an index of its own and then "
                "its value or nan, such as 17,0.25."
            )
    if not table:
        raise InputError(f"{path} has no row of an index and its value, such as 17,0.25, in UTF-8.")
    return table


def looked_up(indices: np.ndarray, table: dict[float, float], name: object) -> np.ndarray:
    """The value of each pixel of a picture of indices. NaN stays."""
    if indices.shape[2] > 1:
        raise InputError(f"--palette is for pictures of indices, but {name} has {indices.shape[2]} channels.")
    present, places = np.unique(indices, return_inverse=True)
    if unknown := [index for index in present.tolist() if index not in table and index == index]:
        raise InputError(
            f"{name} uses the index {unknown[0]:g}, which --palette does not list. Give it a value, or nan."
        )
    values = np.array([table.get(index, np.nan) for index in present.tolist()], np.float32)
    return values[places].reshape(indices.shape)
