"""Cuboids, spheroids and cylinders. Each function makes `count` at the origin: solids (count, pieces)."""

import numpy as np

from precnet_keras.data_utils.sinav.palette import GLASS, PAINT, ROOFS, STONE, WALLS, pick
from precnet_keras.data_utils.sinav.solids import Label, Shape, assemble, make_solids, vectors
from precnet_keras.data_utils.sinav.textures import Pattern

_COLOURS = np.concatenate([PAINT, WALLS, STONE])


def _plain(rng: np.random.Generator, shape: Shape, label: Label, half: np.ndarray) -> np.ndarray:
    """Single shapes that rest on the ground, in any colours and pattern."""
    count = len(half)
    made = make_solids(
        shape,
        label,
        half * (0, 0, 1),
        half,
        pick(rng, _COLOURS, count),
        tint=pick(rng, _COLOURS, count),
        pattern=rng.integers(Pattern.MOTTLE, Pattern.SPOTS + 1, count),
        repeat=rng.uniform(2.5, 5.5, count),
    )
    return assemble(made)


def cuboids(rng: np.random.Generator, count: int) -> np.ndarray:
    half = rng.uniform(0.4, 1.6, (count, 1)) * rng.uniform(0.55, 1.5, (count, 3))
    return _plain(rng, Shape.BOX, Label.CUBOID, half)


def spheroids(rng: np.random.Generator, count: int) -> np.ndarray:
    radius = rng.uniform(0.35, 1.6, count)
    half = vectors(radius, radius, radius * rng.uniform(0.6, 1.4, count))
    return _plain(rng, Shape.BALL, Label.SPHEROID, half)


def cylinders(rng: np.random.Generator, count: int) -> np.ndarray:
    radius = rng.uniform(0.3, 1.3, count)
    half = vectors(radius, radius, rng.uniform(0.5, 2.4, count))
    return _plain(rng, Shape.CYLINDER, Label.CYLINDER, half)


def signs(rng: np.random.Generator, count: int) -> np.ndarray:
    """A board on a post."""
    height = rng.uniform(2.2, 4.5, count)
    centre, half = vectors(0, 0, height / 2), vectors(0.07, 0.07, height / 2)
    post = make_solids(Shape.CYLINDER, Label.CYLINDER, centre, half, pick(rng, STONE, count))
    half = vectors(0.09, *rng.uniform(0.25, 0.6, (2, count)))
    paint = pick(rng, PAINT, count)
    board = make_solids(Shape.BOX, Label.CUBOID, centre * 2, half, paint, tint=0.7, pattern=Pattern.SPOTS)
    return assemble(post, board)


def buildings(rng: np.random.Generator, count: int) -> np.ndarray:
    """Walls with windows, under a pitched or a flat roof."""
    storey = rng.uniform(2.7, 3.3, count)
    floors = rng.choice([1, 2, 2, 3, 4], count)
    half = vectors(rng.uniform(4, 8, count), rng.uniform(3, 5, count), floors * storey / 2)
    walls = make_solids(
        Shape.BOX,
        Label.CUBOID,
        half * (0, 0, 1),
        half,
        pick(rng, WALLS, count),
        tint=pick(rng, GLASS, count),
        pattern=rng.choice([Pattern.WINDOWS, Pattern.WINDOWS, Pattern.GLAZING], count),
        repeat=4 * storey,
    )
    pitched = rng.random(count) < 0.7
    rise = np.where(pitched, rng.uniform(0.9, 1.7, count), 0.15)
    roof = make_solids(
        Shape.BOX,
        Label.CUBOID,
        vectors(0, 0, floors * storey + rise),
        vectors(half[:, 0] + 0.35, half[:, 1] + 0.35, rise),
        pick(rng, ROOFS, count),
        pattern=Pattern.BRICKS,
        repeat=6,
        taper=vectors(rng.uniform(0.1, 0.5, count), 1) * pitched[:, None],
    )
    return assemble(walls, roof)
