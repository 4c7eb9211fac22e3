"""The order of an array's axes: N for recordings, T for time, H and W for the picture, C for channels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from precnet_keras.data_utils.io.errors import InputError, UnclearInput
from precnet_keras.data_utils.transforms import check_shape

ORDER = "NTHWC"
MOST_COLOURS = 4
"""A last axis this short holds channels, since no picture is so narrow."""
_LABELS = {
    "N": "n batch clip sequence recording member realization ensemble number",
    "T": "t time frame step valid_time forecast_period",
    "H": "y h height row ny lat latitude rlat grid_latitude projection_y_coordinate south_north",
    "W": "x w width column nx lon longitude rlon grid_longitude projection_x_coordinate west_east",
    "C": "c channel band",
}


def axis_letter(label: str) -> str:
    """The letter of an axis with this name, or nothing if the name does not tell."""
    return next((x for x, names in _LABELS.items() if label.lower().removesuffix("s") in names.split()), "")


def parse_axes(text: str) -> str:
    """The letters that a user gave, in upper case."""
    axes = text.strip().upper()
    if len(set(axes)) != len(axes) or not {"H", "W"} <= set(axes) <= set(ORDER):
        raise InputError(
            f"Axes are named by the letters N (recordings), T (time), H, W and C (channels), each at most "
            f"once and with H and W among them, but got {text!r}."
        )
    return axes


def find_axes(shape: tuple[int, ...], given: str | None, name: object, option: str = "--axes {}") -> str:
    """The axes of an array: those given, or else the only likely reading of its shape.

    Args:
        option: How the user would give them, for the message when there are several readings.
    """
    if given:
        axes = parse_axes(given)
        if len(axes) != len(shape):
            raise InputError(f"{name} has shape {shape}, but {option.format(axes)} names {len(axes)} axes.")
        return axes
    if not 2 <= len(shape) <= 5:
        raise UnclearInput(f"{name} has shape {shape}, but footage has from two to five axes.")
    if len(shape) == 2:
        return "HW"
    if shape[-1] <= MOST_COLOURS:
        readings = [ORDER[-len(shape) :]]
        if len(shape) > 3 and shape[-2] < shape[-3] and _time_may_be_last(*shape[-4:-1]):
            readings.append("NHWTC"[-len(shape) :])
    elif len(shape) == 3:
        readings = ["THW", "HWT"] if _time_may_be_last(*shape) else ["THW"]
    elif shape[-3] in (1, 3):
        readings = ["NTCHW"[-len(shape) :]]
    elif len(shape) == 4:
        readings = ["NTHW", "TNHW", "NHWT", "THWC", "TCHW", "HWCT"]
    else:
        readings = ["NTHWC", "NTCHW", "NCTHW", "NCHWT", "NHWCT"]
    if len(readings) == 1:
        return readings[0]
    *others, last = map(option.format, readings)
    raise InputError(
        f"{name} has shape {shape}, which can be read in several ways. Pass {', '.join(others)} or {last}, "
        "where N counts recordings, T is time and C is channels."
    )


def _time_may_be_last(first: int, middle: int, last: int) -> bool:
    """Whether the first two axes are squarer than the last two, and are square or leave an odd picture."""
    squarer = max(first, middle) * min(middle, last) < max(middle, last) * min(first, middle)
    return squarer and (first == middle or middle > 1.5 * last or last > 4 * middle)


def clips_shape(shape: tuple[int, ...], axes: str, name: object) -> tuple[int, ...]:
    """The shape as (recordings, time, height, width, channels), with 1 for an axis that is absent."""
    lengths = tuple(shape[axes.index(letter)] if letter in axes else 1 for letter in ORDER)
    if 0 in lengths[:2]:
        raise InputError(f"{name} has shape {shape}, so it holds no frames.")
    check_shape(lengths[2:], name)
    return lengths


def take_frames(
    read: Callable[[Any], Any], axes: str, recording: int, times: slice | list[int]
) -> np.ndarray:
    """Frames of one recording as (time, height, width, channels). `read` indexes the array."""
    wanted = {"N": slice(recording, recording + 1), "T": times}
    values = np.asarray(read(tuple(wanted.get(letter, slice(None)) for letter in axes)))
    absent = [letter for letter in ORDER if letter not in axes]
    present = [*axes, *absent]
    values = values.reshape(*values.shape, *(1 for _ in absent))
    return values.transpose([present.index(letter) for letter in ORDER])[0]
