"""Convert between rain rates, accumulations and reflectivity."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.source import Source, shared_units
from precnet_keras.data_utils.readers.timing import seconds_in
from precnet_keras.data_utils.types import Frame, FrameFormat
from precnet_keras.data_utils.wording import duration

_HOUR = 3600
_MILLIMETRES = {"mm": 1.0, "kgm-2": 1.0, "kg/m2": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "inches": 25.4}
_RAIN = re.compile(rf"({'|'.join(sorted(_MILLIMETRES, key=len)[::-1])})(?:/([\d.]*)([a-z]+)|([a-z]+)-1)?")
_LOWEST_DBZ, _LEAST_RAIN = -70.0, -0.01
"""Lower values are codes, which would pass for dry ground once they were converted."""


class Rain(NamedTuple):
    """Units of rain: so many millimetres in so many seconds, which an accumulation does not state."""

    millimetres: float
    seconds: float | None


DBZ = Rain(0, None)


def rain_units(units: str | None) -> Rain | None:
    """What units such as `dBZ`, `mm`, `mm/5min` or `kg m-2 s-1` mean, if they can be those of rain."""
    text = re.sub(r"[\s*^]|(?<!\d)\.|\.(?!\d)", "", (units or "").lower())
    if not (match := _RAIN.fullmatch(text)):
        return DBZ if text == "dbz" else None
    if not (unit := match[3] or match[4]):
        return Rain(_MILLIMETRES[match[1]], None)
    seconds = float(match[2] or 1) * seconds_in(unit)
    return Rain(_MILLIMETRES[match[1]], seconds) if seconds else None


def same_units(one: str, other: str) -> bool:
    """Whether two names mean the same, as `mm` and `kg m-2` do."""
    return (rain_units(one) or one) == (rain_units(other) or other)


def converted(
    sources: Sequence[Source],
    like: FrameFormat | None,
    zr: Sequence[float] | None,
    report: Callable[[str], object],
) -> list[Source] | None:
    """Rain in the units of a model that knows rain, or else with `zr` in dBZ. None if it needs no change.

    Args:
        zr: The a and b of Z = a R^b, with R in mm/h.
    """
    model = like if like and rain_units(like.units) else None
    if not (model or zr):
        return None
    name, units = sources[0].label, shared_units(sources)
    wanted, floor = (model.units or "", model.offset) if model else ("dBZ", 0.0)
    ours, theirs = rain_units(units), rain_units(wanted) or DBZ
    if zr and not ours:
        raise InputError(f"--zr is for rain, but {name} is in {units or 'no units'}. Pass --data-units.")
    if not ours:
        return None
    if ours == theirs:
        if ours != DBZ or not model or not (sources[0].first_pixels() < floor - model.scale / 4).any():
            return None
        report(f"{name}: reflectivity below {floor:g} dBZ, the lowest that the model knows, counts as that.")
        return [
            _converted(source, wanted, _LOWEST_DBZ, lambda values: np.maximum(values, floor))
            for source in sources
        ]

    cures, fps = [], sources[0].fps
    if DBZ in (ours, theirs) and not zr:
        cures.append("--zr with the a and b of Z = a R^b, such as Marshall and Palmer's --zr 200 1.6")
    if ours != DBZ and not ours.seconds and (theirs == DBZ or theirs.seconds):
        period = duration(1, fps).replace(" ", "") if fps else "5min"
        cures.append(f"--data-units with the period of one accumulation, such as '{units}/{period}'")
    if cures:
        needs = f"the model was trained on {wanted}" if model else "--zr makes dBZ"
        raise InputError(f"{name} is in {units}, but {needs}. To convert it, pass {'; and '.join(cures)}.")
    how = " by Z = {:g} R^{:g}".format(*zr) if zr and DBZ in (ours, theirs) else ""
    seconds = theirs.seconds
    if theirs != DBZ and not seconds and (ours == DBZ or ours.seconds):
        if not (model and model.fps):
            raise InputError(f"{name} is in {units}, but the model knows {wanted} in an unknown time.")
        seconds, how = 1 / model.fps, f" in {duration(1, model.fps)}{how}"
    a, b = zr or (1, 1)

    def convert(values: np.ndarray) -> np.ndarray:
        if ours == DBZ:
            rate = (10 ** (values / 10) / a) ** (1 / b)
        else:
            rate = values * ours.millimetres * _HOUR / (ours.seconds or _HOUR)
        if theirs != DBZ:
            return rate * (seconds or _HOUR) / _HOUR / theirs.millimetres
        with np.errstate(divide="ignore"):  # Dry ground gets the floor.
            return np.maximum(10 * np.log10(a * np.maximum(rate, 0) ** b), floor)

    report(f"{name} is converted from {units} to {wanted}{how}, and results are in {wanted}.")
    least = _LOWEST_DBZ if ours == DBZ else _LEAST_RAIN if theirs == DBZ else -np.inf
    return [_converted(source, wanted, least, convert) for source in sources]


def _converted(
    source: Source, units: str, least: float, convert: Callable[[np.ndarray], np.ndarray]
) -> Source:
    def change(frame: Frame) -> Frame:
        if (lowest := np.fmin.reduce(frame.pixels, axis=None)) < least:
            raise InputError(
                f"{frame.origin or source.label} holds {lowest:g}, which no rain gives. Pass "
                f"--missing={lowest:g} if that was not measured, or --no-echo={lowest:g} if it was dry."
            )
        return replace(frame, pixels=convert(frame.pixels.astype(np.float64)).astype(np.float32))

    return source.mapped(change, units=units, scaling=None)
