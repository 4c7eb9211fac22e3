"""GeoTIFF files, through rasterio, which knows their scale, mask, units and projection."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from precnet_keras.data_utils.axes import MOST_COLOURS, parse_axes
from precnet_keras.data_utils.io.atomic import scratch_folder
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.readers.source import Georeference, Grid
from precnet_keras.data_utils.readers.variables import Array, require_extra

_ALONE = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}
"""GDAL would otherwise read files that lie beside this one, which may name any file or host."""


@contextmanager
def _opened(path: Path, page: int) -> Iterator[Any]:
    rasterio = require_extra("geotiff", path)
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    name = f"GTIFF_DIR:{page + 1}:{path.absolute()}" if page else path.absolute()
    with rasterio.Env(**_ALONE), rasterio.open(name, driver="GTiff") as file:
        yield file


def open_geotiff(path: Path, pages: list[int], axes: str | None, raw: bool) -> Array:
    """These pages of a file as (pages, height, width, bands). With `raw`, values are left as stored."""
    scratch = ExitStack()
    with _opened(path, pages[0]) as file:
        bands = np.array([at for at, kind in enumerate(file.colorinterp) if kind.name != "alpha"])
        shape, place = (len(pages), *file.shape, len(bands)), file.transform
        masked = any(flags[0].name != "all_valid" for flags in file.mask_flag_enums)
        scaled = (set(file.scales), set(file.offsets)) != ({1}, {0}) and not raw
        units = file.units[0] or file.tags(1).get("units") or ("" if masked or scaled else None)
        upright = place.is_rectilinear and place.a and not place.is_identity
        where = Georeference(file.crs.to_wkt() if file.crs else "", (place.c, place.f), (place.a, place.e))
        interleaved = file.count > MOST_COLOURS and file.interleaving.name == "pixel"

    @cache
    def by_band(page: int) -> Path:
        """A copy from which a few bands can be read without decoding all the others."""
        import rasterio.shutil

        copy = scratch.enter_context(scratch_folder()) / "bands.tif"
        scratch.callback(by_band.cache_clear)
        with _opened(path, page) as file:
            rasterio.shutil.copy(file, copy, driver="GTiff", interleave="band")
        return copy

    def read_page(page: int, chosen: np.ndarray) -> np.ndarray:
        copied = interleaved and len(chosen) < len(bands)
        with _opened(by_band(page), 0) if copied else _opened(path, page) as file:
            values = file.read((chosen + 1).tolist(), masked=masked).transpose(1, 2, 0)
            floats = np.result_type(values.dtype, np.float32)
            if scaled:
                values = values * np.take(file.scales, chosen) + np.take(file.offsets, chosen)
        return np.ma.filled(values.astype(floats), np.nan) if masked or scaled else values

    def read(index: tuple[Any, ...]) -> np.ndarray:
        return np.stack([read_page(page, bands[index[3]]) for page in np.array(pages)[index[0]]])

    given = parse_axes(axes).replace("H", "").replace("W", "") if axes else ""
    if len(bands) > MOST_COLOURS and not given:
        raise InputError(
            f"{path} has {len(bands)} bands. Pass --axes HWT if they are times, or --axes HWC if channels."
        )
    letters = "NHWT" if given[-1:] == "T" and len(bands) > 1 else "THWN" if given == "N" else "THWC"
    return Array(
        shape, read, letters, units, grid=Grid("", where if upright else None), release=scratch.close
    )
