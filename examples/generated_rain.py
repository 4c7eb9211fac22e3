"""Write made-up rain events as NetCDF files, on which to try the nowcasting guide.

    python examples/generated_rain.py rain

Showers drift with the wind, grow and fade. The corners lie beyond the radar's reach, and are missing.
"""

import argparse
from pathlib import Path

import numpy as np
import xarray
from scipy import ndimage


def event(seed: int, frames: int, size: tuple[int, int]) -> xarray.Dataset:
    """Reflectivity every five minutes, on a grid of 2 km."""
    random = np.random.default_rng(seed)
    direction = random.uniform(0, 2 * np.pi)
    wind = random.uniform(1, 2) * np.array([np.sin(direction), np.cos(direction)])  # pixels a frame
    field = np.zeros((frames, *size))
    for width, life, weight in ((12, 30, 1.0), (4, 8, 0.7), (1.5, 3, 0.25)):  # Small showers are short-lived.
        noise = random.normal(size=field.shape)
        noise = ndimage.gaussian_filter(noise, (life, width, width), mode=("reflect", "wrap", "wrap"))
        field += weight * (noise - noise.mean()) / noise.std()
    moved = np.stack([ndimage.shift(each, t * wind, mode="grid-wrap") for t, each in enumerate(field)])
    dbz = np.maximum(0, 14 * moved + 2)
    y, x = (2.0 * (np.arange(side) - side / 2) for side in size)
    dbz[:, np.hypot(y[:, None], x) > 1.15 * max(size)] = np.nan
    times = np.datetime64("2024-06-01T12:00", "ns") + np.timedelta64(5, "m") * np.arange(frames)
    return xarray.Dataset(
        {"reflectivity": (("time", "y", "x"), dbz.astype("float32"), {"units": "dBZ"})},
        {"time": times, "y": ("y", -y, {"units": "km"}), "x": ("x", x, {"units": "km"})},
    )


def write(folder: Path, frames: int = 44, size: tuple[int, int] = (128, 128)) -> None:
    """Four events to train on, and two to test on."""
    for split, seeds in (("train", range(4)), ("test", range(4, 6))):
        (folder / split).mkdir(parents=True)
        for seed in seeds:
            event(seed, frames, size).to_netcdf(folder / split / f"event{seed}.nc", engine="h5netcdf")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a new folder, which gets train/ and test/")
    write(parser.parse_args().folder)
