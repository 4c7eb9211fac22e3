"""Trees, bushes and rocks. Each function makes `count` of them at the origin: solids (count, pieces)."""

import numpy as np

from precnet_keras.data_utils.sinav.palette import FOLIAGE, NEEDLES, STONE, WOOD, pick
from precnet_keras.data_utils.sinav.solids import Label, Shape, assemble, make_solids, rotation, vectors
from precnet_keras.data_utils.sinav.textures import Pattern


def _trunks(rng: np.random.Generator, height: np.ndarray) -> np.ndarray:
    radius = height * rng.uniform(0.03, 0.05, len(height))
    centre, half = vectors(0, 0, height / 2), vectors(radius, radius, height / 2)
    wood = pick(rng, WOOD, len(height))
    return make_solids(
        Shape.CYLINDER, Label.TREE, centre, half, wood, pattern=Pattern.BARK, repeat=2.5, taper=0.4
    )


def _crowns(rng: np.random.Generator, middle: np.ndarray, radius: np.ndarray, lobes: int) -> np.ndarray:
    """A core with smaller lobes around it, at the height `middle`."""
    count = len(middle)
    outward = rng.normal(size=(count, lobes, 3))
    outward *= 0.68 / np.linalg.norm(outward, axis=-1, keepdims=True)
    half = rng.uniform(0.26, 0.48, (count, lobes, 1)) * rng.uniform(0.8, 1.15, (count, lobes, 3))
    outward[:, 0], half[:, 0] = 0, 0.72
    size = vectors(radius, radius, radius * rng.uniform(0.75, 1.2, count))[:, None]
    centre = outward * size + vectors(0, 0, middle)[:, None]
    green = pick(rng, FOLIAGE, count)[:, None] * (1 + 0.4 * outward[..., 2:])
    return make_solids(
        Shape.BALL,
        Label.TREE,
        centre,
        half * size,
        green * 0.75,
        tint=green * (1.35, 1.25, 0.9),
        pattern=Pattern.LEAVES,
        repeat=(2 + 1.6 * radius[:, None]) * rng.uniform(0.8, 1.2, (count, lobes)),
    )


def broadleaves(rng: np.random.Generator, count: int) -> np.ndarray:
    radius = rng.uniform(1.3, 3.8, count)
    middle = 1.2 * radius + rng.uniform(1.0, 2.8, count)
    return assemble(_trunks(rng, middle), _crowns(rng, middle, radius, 13))


def bushes(rng: np.random.Generator, count: int) -> np.ndarray:
    radius = rng.uniform(0.5, 1.7, count)
    return _crowns(rng, 0.45 * radius, radius, 6)


def woods(rng: np.random.Generator, count: int) -> np.ndarray:
    """Clumps that stand for a whole wood on the skyline."""
    radius = rng.uniform(7, 15, count)
    clumps = _crowns(rng, 0.25 * radius, radius, 6)
    clumps["centre"][..., :2] *= 2
    clumps["half"][..., :2] *= 1.5
    return clumps


def conifers(rng: np.random.Generator, count: int) -> np.ndarray:
    height = rng.uniform(4, 13, (count, 1))
    tier = np.linspace(0, 1, 5)
    radius = height * rng.uniform(0.17, 0.26, (count, 1)) * (1 - 0.62 * tier)
    centre, half = vectors(0, 0, height * (0.34 + 0.53 * tier)), vectors(radius, radius, height * 0.17)
    green = pick(rng, NEEDLES, count)[:, None]
    cones = make_solids(
        Shape.CYLINDER, Label.TREE, centre, half, green, tint=green * 1.5, pattern=Pattern.LEAVES, taper=1
    )
    return assemble(_trunks(rng, height[:, 0] / 2), cones)


def rocks(rng: np.random.Generator, count: int) -> np.ndarray:
    """A boulder, half sunk, with a smaller one against it."""
    size = np.exp(rng.uniform(np.log(0.45), np.log(2.6), (count, 1))) * (1, 0.5)
    half = size[..., None] * rng.uniform(0.7, 1.2, (count, 2, 3))
    turns = rng.uniform(0, 2 * np.pi, (3, count, 2))
    stone = pick(rng, STONE, count)[:, None]
    return make_solids(
        Shape.BOULDER,
        Label.ROCK,
        vectors(size * (0, 1.7), 0, size * 0.3),
        half,
        stone,
        tint=stone * (0.6, 0.64, 0.55),
        pattern=Pattern.STONE,
        repeat=2 + 2 * size,
        axes=rotation(2, turns[0]) @ rotation(1, turns[1]) @ rotation(0, turns[2]),
    )
