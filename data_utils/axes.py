"""The order of an array's axes: N for recordings, T for time, H and W for the picture, C for channels."""

from typing import Any

import numpy as np

from precnet_keras.data_utils.io.errors import InputError, UnclearInput
from precnet_keras.data_utils.transforms import check_shape

ORDER = "NTHWC"
_MOST_COLOURS = 4
"""A last axis this short holds channels, since no picture is so narrow."""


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
    if shape[-1] <= _MOST_COLOURS:
        return ORDER[-len(shape) :]
    if len(shape) == 3:
        return "THW"
    if shape[-3] in (1, 3):
        return "NTCHW"[-len(shape) :]
    readings = ["NTHW", "TNHW", "THWC", "TCHW"] if len(shape) == 4 else ["NTHWC", "NTCHW", "NCTHW"]
    *others, last = map(option.format, readings)
    raise InputError(
        f"{name} has shape {shape}, which can be read in several ways. Pass {', '.join(others)} or {last}, "
        "where N counts recordings, T is time and C is channels."
    )


def clips_shape(shape: tuple[int, ...], axes: str, name: object) -> tuple[int, ...]:
    """The shape as (recordings, time, height, width, channels), with 1 for an axis that is absent."""
    lengths = tuple(shape[axes.index(letter)] if letter in axes else 1 for letter in ORDER)
    if 0 in lengths[:2]:
        raise InputError(f"{name} has shape {shape}, so it holds no frames.")
    check_shape(lengths[2:], name)
    return lengths


def take_frames(array: Any, axes: str, recording: int, times: slice | list[int]) -> np.ndarray:
    """Frames of one recording as (time, height, width, channels). Only they are read from `array`."""
    wanted = {"N": slice(recording, recording + 1), "T": times}
    values = np.asarray(array[tuple(wanted.get(letter, slice(None)) for letter in axes)])
    absent = [letter for letter in ORDER if letter not in axes]
    present = [*axes, *absent]
    values = values.reshape(*values.shape, *(1 for _ in absent))
    return values.transpose([present.index(letter) for letter in ORDER])[0]
