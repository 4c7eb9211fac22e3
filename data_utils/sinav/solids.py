"""The convex pieces that every object is made of."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from precnet_keras.data_utils.sinav.settings import require
from precnet_keras.data_utils.sinav.textures import Pattern


class Label(IntEnum):
    """What a pixel shows. Everything above `GROUND` is an object."""

    SKY = 0
    GROUND = 1
    ROCK = 2
    TREE = 3
    VEHICLE = 4
    CUBOID = 5
    SPHEROID = 6
    CYLINDER = 7


class Shape(IntEnum):
    """Each fits the cube from -1 to 1. A cylinder stands along z; a boulder is a ball with flat chips off."""

    BOX = 0
    CYLINDER = 1
    BALL = 2
    BOULDER = 3


SOLID = np.dtype(
    [
        ("shape", "i4"),
        ("label", "i4"),
        ("pattern", "i4"),
        ("body", "i4"),  # 0 for the still world; otherwise the moving vehicle in whose frame it is given
        ("centre", "f8", 3),
        ("half", "f8", 3),
        ("axes", "f8", (3, 3)),  # its own x, y and z, as columns
        ("taper", "f8", 2),
        ("colour", "f8", 3),
        ("tint", "f8", 3),
        ("repeat", "f8"),
    ],
    align=True,
)


def vectors(*components: ArrayLike) -> np.ndarray:
    """Components that broadcast together, stacked along a new last axis."""
    return np.stack(np.broadcast_arrays(*components), axis=-1)


def rotation(axis: int, angle: ArrayLike) -> np.ndarray:
    """Right-handed turns about x, y or z (0, 1 or 2), in radians: (...) -> (..., 3, 3)."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*np.shape(angle), 3, 3))
    matrix[..., axis, axis] = 1
    matrix[..., first, first] = matrix[..., second, second] = np.cos(angle)
    matrix[..., second, first] = np.sin(angle)
    matrix[..., first, second] = -np.sin(angle)
    return matrix


def make_solids(
    shape: ArrayLike,
    label: Label,
    centre: ArrayLike,
    half: ArrayLike,
    colour: ArrayLike = 0.5,
    *,
    tint: ArrayLike | None = None,
    pattern: ArrayLike = Pattern.MOTTLE,
    repeat: ArrayLike = 4.0,
    axes: ArrayLike | None = None,
    taper: ArrayLike = 0.0,
) -> np.ndarray:
    """An array of solids, one for each centre. The other arguments broadcast against the centres.

    Args:
        shape: A `Shape`.
        label: What its pixels are labelled.
        centre, half: (..., 3) in metres: the middle, and half the extent along each of its own axes.
        colour, tint: (..., 3) linear reflectances that the pattern mixes. The tint defaults to the colour.
        pattern, repeat: A `Pattern`, and the metres after which it repeats.
        axes: (..., 3, 3) rotations. The default is upright.
        taper: (..., 2): how much of the width in x and y is lost at the top. A cylinder uses the first.
    """
    made = np.zeros(np.shape(centre)[:-1] or 1, SOLID)
    made["shape"], made["label"], made["centre"], made["half"] = shape, label, centre, half
    made["colour"], made["tint"] = colour, colour if tint is None else tint
    made["pattern"], made["repeat"], made["taper"] = pattern, repeat, taper
    made["axes"] = np.eye(3) if axes is None else axes
    return made


def check_solids(solids: np.ndarray, bodies: int) -> None:
    """Refuse solids that cannot be drawn in a world of so many bodies."""
    require(
        solids.dtype == SOLID and solids.ndim == 1, "solids", "a flat array from make_solids", solids.shape
    )
    ranges = {
        "shape": (0, max(Shape)),
        "pattern": (0, max(Pattern)),
        "body": (0, bodies - 1),
        "centre": (-1e6, 1e6),
        "half": (1e-6, 1e6),
        "axes": (-1.001, 1.001),
        "taper": (0, 1),
        "repeat": (1e-3, 1e6),
    }
    for name, (low, high) in ranges.items():
        outside = solids[name][~((low <= solids[name]) & (solids[name] <= high))]
        require(not outside.size, f"A solid's {name}", f"from {low:g} to {high:g}", outside[:3].tolist())


def assemble(*pieces: np.ndarray) -> np.ndarray:
    """Pieces of n objects, each (n,) or (n, k), as one array (n, pieces)."""
    return np.concatenate([piece[:, None] if piece.ndim == 1 else piece for piece in pieces], axis=1)


def half_extents(pieces: np.ndarray) -> np.ndarray:
    """Half the sides of an upright box around each solid: (...) -> (..., 3)."""
    return np.einsum("...ij,...j->...i", np.abs(pieces["axes"]), pieces["half"])
