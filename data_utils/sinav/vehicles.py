"""Cars and vans."""

import numpy as np

from precnet_keras.data_utils.sinav.palette import GLASS, PAINT, pick
from precnet_keras.data_utils.sinav.solids import Label, Shape, assemble, make_solids, rotation, vectors
from precnet_keras.data_utils.sinav.textures import Pattern

_WHEEL = 0.34
_SILL = 0.26
# Lamps and number plates: the end (+1 is the front), the place across, and the colour.
_FITTINGS = np.array(
    [
        (1, 0.68, 0.85, 0.85, 0.75),
        (1, -0.68, 0.85, 0.85, 0.75),
        (1, 0, 0.02, 0.02, 0.02),
        (-1, 0.68, 0.55, 0.02, 0.01),
        (-1, -0.68, 0.55, 0.02, 0.01),
        (-1, 0, 0.75, 0.75, 0.7),
    ]
)


def _boxes(centre: np.ndarray, half: np.ndarray, colour: np.ndarray, taper: tuple = (0, 0)) -> np.ndarray:
    return make_solids(
        Shape.BOX, Label.VEHICLE, centre, half, colour, tint=colour * 0.75, pattern=Pattern.PAINT, taper=taper
    )


def vehicles(rng: np.random.Generator, count: int) -> np.ndarray:
    """`count` vehicles at the origin, facing along x: solids (count, pieces)."""
    van = rng.random((count, 1)) < 0.25
    long = rng.uniform(1.9, 2.35, (count, 1)) + 0.35 * van
    wide = rng.uniform(0.83, 0.93, (count, 1)) + 0.08 * van
    waist = rng.uniform(0.86, 1.02, (count, 1)) + 0.4 * van
    top = waist + rng.uniform(0.46, 0.58, (count, 1)) + 0.2 * van
    cabin = long * np.where(van, 0.84, rng.uniform(0.62, 0.74, (count, 1)))
    back, rise = -0.12 * long, (top - waist) / 2
    paint, glass = pick(rng, PAINT, count)[:, None], pick(rng, GLASS, count)[:, None]

    flank = (waist - _SILL) / 2
    body = _boxes(vectors(0, 0, _SILL + flank), vectors(long, wide, flank), paint, (0.04, 0.06))
    bumpers = _boxes(vectors(0 * long, 0, _SILL + 0.07), vectors(long + 0.06, wide + 0.01, 0.1), paint * 0.2)
    windows = _boxes(vectors(back, 0, waist + rise), vectors(cabin, wide * 0.92, rise), glass, (0.34, 0.16))
    pillar = _boxes(vectors(back, 0, waist + rise), vectors(0.07, wide * 0.935, rise), paint, (0, 0.16))
    roof = _boxes(vectors(back, 0, top + 0.01), vectors(cabin * 0.68, wide * 0.8, 0.04), paint, (0.06, 0.06))
    centre = vectors(_FITTINGS[:, 0] * long * 0.975, _FITTINGS[:, 1] * wide, waist - 0.22)
    fittings = _boxes(centre, np.array([0.05, 0.19, 0.075]), _FITTINGS[:, 2:])

    # Each axle is one long cylinder for the tyres, with a thinner and longer one for the hubs.
    radius = _WHEEL * np.array([1, 1, 0.55, 0.55])
    wheels = make_solids(
        Shape.CYLINDER,
        Label.VEHICLE,
        vectors(long * (0.62, -0.62, 0.62, -0.62), 0, _WHEEL),
        vectors(radius, radius, wide + np.array([0.03, 0.03, 0.04, 0.04])),
        np.array([[0.015], [0.015], [0.35], [0.35]]),
        axes=rotation(0, np.pi / 2),
    )
    return assemble(body, bumpers, windows, pillar, roof, fittings, wheels)
