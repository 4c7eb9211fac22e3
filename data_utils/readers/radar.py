"""Radar composites in the HDF5 formats of OPERA (ODIM) and of KNMI."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.missing import NO_ECHO_DBZ, calibrated
from precnet_keras.data_utils.readers.series import date_in
from precnet_keras.data_utils.readers.source import Georeference, Grid
from precnet_keras.data_utils.readers.variables import Array, numbers_of, text_of

_UNITS = {"RATE": "mm/h", "ACRR": "mm", "HGHT": "km", "VIL": "kg m-2"}
_UNITS |= dict.fromkeys(("DBZH", "DBZV", "DBZ", "TH", "TV"), "dBZ")
"""Those of the ODIM quantities that have a value where there is no echo."""
_LOWEST_DBZ = -65
"""Some services give no echo a value this low. Anything lower is only the end of the type's range."""
_KNMI_UNITS = {"DBZ": "dBZ", "MM": "mm", "MM/H": "mm/h", "KM": "km"}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_FORMULA = re.compile(r"GEO=([-+]?[\d.]+(?:E[-+]?\d+)?)\*PV(?:\+?([-+][\d.]+(?:E[-+]?\d+)?))?")

Nodes = Mapping[str, Any]
"""A file's groups and data sets, by their paths."""


def _inherited(nodes: Nodes, name: str, *groups: str) -> dict[str, Any]:
    """The attributes of these groups at each level above a data set. The nearest level wins."""
    levels = [name[: match.end()] for match in re.finditer("^|/", name)]
    paths = (f"{level}{group}".strip("/") for level in levels for group in groups)
    return {key: value for path in paths if path in nodes for key, value in nodes[path].attrs.items()}


def fields(nodes: Nodes) -> dict[str, str]:
    """The quantity of each data set of a composite, other than those that tell its quality."""
    found = {}
    for name in filter(re.compile(r"dataset\d+/data\d+/data|image\d+/image_data").fullmatch, nodes):
        stated = _inherited(nodes, name, "what", "")
        found[name] = text_of(stated.get("quantity", stated.get("image_geo_parameter", "")))
    return {name: text for name, text in found.items() if not text.startswith(("QIND", "QUALITY"))}


def composite(stored: Array, nodes: Nodes, name: str, path: Path) -> Array | None:
    """The measurements in a data set, with their time and place, if it is in one of these formats."""
    if "quantity" in (what := _inherited(nodes, name, "what")):
        root = _inherited(nodes, "", "what")
        return _odim(stored, what | root, _inherited(nodes, name, "where"), nodes[name].dtype)
    knmi = _inherited(nodes, name, "overview", "geographic", "geographic/map_projection", "", "calibration")
    return _knmi(stored, knmi, path) if "calibration_formulas" in knmi else None


def _scan(stored: Array, units: str, time: str, grid: Grid, *calibration: Any) -> Array:
    date = date_in(time)
    timed = {} if date is None else {"times": np.array([date]), "calendar": "standard"}
    array = Array(stored.shape, lambda index: calibrated(stored.read(index), *calibration), units=units)
    return replace(array, grid=grid, **timed)  # type: ignore[arg-type]


def _odim(stored: Array, what: dict[str, Any], where: dict[str, Any], dtype: np.dtype) -> Array:
    quantity = text_of(what["quantity"])
    gain, offset = (*numbers_of(what, "gain"), 1)[0], (*numbers_of(what, "offset"), 0)[0]
    units, undetect = _UNITS.get(quantity, ""), numbers_of(what, "undetect")
    floor = 0 if units else np.nan
    if units == "dBZ":
        floor = offset if dtype.kind == "u" and undetect == [0] and offset > _LOWEST_DBZ else NO_ECHO_DBZ
    time = "".join(text_of(what.get(key, what.get(f"end{key}", ""))) for key in ("date", "time"))
    place, (rows, columns) = None, stored.shape[-2:]
    corner, row = ("UL", 0) if "UL_lon" in where else ("LL", rows)
    stated = numbers_of(where, f"{corner}_lon", f"{corner}_lat", "xscale", "yscale")
    if len(stated) == 4 and (projection := text_of(where.get("projdef", ""))):
        lon, lat, across, down = map(float, stated)
        ends = numbers_of(where, "LL_lon", "LL_lat", "UR_lon", "UR_lat")
        if re.search("=(lon|lat)", projection) and len(ends) == 4:  # Its scales may be metres or degrees.
            across, down = float(ends[2] - ends[0]) % 360 / columns, float(ends[3] - ends[1]) / rows
        place = Georeference(projection, (lon, lat), (across, -down), row, in_degrees=True)
    nodata = numbers_of(what, "nodata")
    return _scan(stored, units, time, Grid(quantity, place), gain, offset, nodata, undetect, floor)


def _knmi(stored: Array, stated: dict[str, Any], path: Path) -> Array:
    text = text_of(stated["calibration_formulas"])
    if not (formula := _FORMULA.fullmatch(re.sub(r"\s", "", text.upper()))):
        raise InputError(f"{path} has the calibration {text!r}, but only GEO=gain*PV+offset can be applied.")
    quantity = text_of(stated.get("image_geo_parameter", ""))
    units = quantity.partition("[")[2].rstrip("]")
    units = _KNMI_UNITS.get(units.upper(), units)
    # Reflectivity products call their lowest code missing, but it is what dry ground gets.
    fills = [code for code in numbers_of(stated, "calibration_missing_data") if code or units != "dBZ"]
    fills += numbers_of(stated, "calibration_out_of_image")
    time = text_of(stated.get("image_datetime_valid", stated.get("product_datetime_end", ""))).upper()
    if (day := re.fullmatch(r"(\d\d)-(\w{3})-(\d{4});(.*)", time)) and day[2] in _MONTHS:
        time = f"{day[3]}{_MONTHS.index(day[2]) + 1:02}{day[1]} {day[4]}"
    place = None
    sizes = numbers_of(stated, "geo_pixel_size_x", "geo_pixel_size_y", "geo_column_offset", "geo_row_offset")
    if len(sizes) == 4 and (projection := text_of(stated.get("projection_proj4_params", ""))):
        unit = 1000 if text_of(stated.get("geo_dim_pixel", "KM")).startswith("KM") else 1
        across, down, left, top = map(float, sizes)
        # The Earth's radii are given in kilometres too, which other programs would take for a small planet.
        metres = re.sub(r"(\+[ab]=)(6\d{3}\.\d*)", lambda x: f"{x[1]}{float(x[2]) * 1000:.1f}", projection)
        corner, spacing = (left * across * unit, top * down * unit), (across * unit, down * unit)
        place = Georeference(metres.replace("+units=km", ""), corner, spacing)
    return _scan(stored, units, time, Grid(quantity, place), float(formula[1]), float(formula[2] or 0), fills)
