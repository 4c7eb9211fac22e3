"""Scatter the still objects, leaving the way clear."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from precnet_keras.data_utils.sinav import nature, structures
from precnet_keras.data_utils.sinav.route import CAMERA_HEIGHT, CLEARANCE, Journey, Road
from precnet_keras.data_utils.sinav.solids import half_extents, rotation
from precnet_keras.data_utils.sinav.vehicles import vehicles

_BEHIND, _AHEAD = 50, 130
_HALF_LANE = 1.0


class _Kind(NamedTuple):
    make: Callable[[np.random.Generator, int], np.ndarray]
    in_town: float  # how many are tried for every 100 m of road
    in_country: float
    nearest: float  # metres from the verge
    furthest: float
    lined_up: bool = False


# Where two objects overlap, the earlier kind stays.
_KINDS = (
    _Kind(structures.buildings, 20, 0.6, 9, 34, lined_up=True),
    _Kind(vehicles, 9, 1.5, 1.6, 3.5, lined_up=True),
    _Kind(structures.signs, 3, 0.7, 0.5, 1.5, lined_up=True),
    _Kind(structures.cuboids, 5, 6, 0, 35),
    _Kind(structures.spheroids, 3, 5, 0, 35),
    _Kind(structures.cylinders, 4, 5, 0, 35),
    _Kind(nature.rocks, 4, 20, 0, 35),
    _Kind(nature.broadleaves, 18, 26, 1, 60),
    _Kind(nature.conifers, 3, 20, 1, 70),
    _Kind(nature.bushes, 12, 14, 0, 35),
)


def _footprints(objects: np.ndarray) -> np.ndarray:
    """The radius about each object's origin of all that hangs low enough to be hit."""
    extents = half_extents(objects)
    low = objects["centre"][..., 2] - extents[..., 2] < CAMERA_HEIGHT + CLEARANCE
    corners = np.abs(objects["centre"][..., :2]) + extents[..., :2]
    return (np.linalg.norm(corners, axis=-1) * low).max(axis=1)


def set_down(objects: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Objects at the origin, (count, pieces), moved to their x, y and heading: a flat array of solids."""
    turn = rotation(2, places[:, 2])[:, None]
    objects["axes"] = turn @ objects["axes"]
    objects["centre"] = (turn @ objects["centre"][..., None])[..., 0] + places[:, None] * (1, 1, 0)
    return objects.ravel()


def draw_scenery(
    rng: np.random.Generator, road: Road, journey: Journey, lanes: list[float], verge: float, town: float
) -> np.ndarray:
    """Solids on both sides of the road, clear of the agent's track, of the lanes and of one another.

    Args:
        lanes: The offsets from the centre line along which vehicles drive.
        verge: The offset at which the scenery begins.
        town: From 0 for open country to 1 for a street.
    """
    start, end = -_BEHIND, journey.track[-1, 0] + _AHEAD
    groups, spots = [], []
    for kind in _KINDS:
        density = (town * kind.in_town + (1 - town) * kind.in_country) * rng.uniform(0.4, 1.5)
        count = rng.poisson(density * (end - start) / 100)
        away = verge + kind.nearest + (kind.furthest - kind.nearest) * rng.random(count) ** 2
        spot = road.beside(rng.uniform(start, end, count), away * rng.choice([-1, 1], count))
        spot[:, 2] += np.pi * (rng.integers(2, size=count) if kind.lined_up else 2 * rng.random(count))
        groups.append(kind.make(rng, count))
        spots.append(spot)

    # Woods close the view to the sides and at both ends.
    count = int(36 + (end - start) / 15)
    bearing = rng.uniform(0, 2 * np.pi, count)
    reach = rng.uniform(110, 200, count)
    x = rng.uniform(0, end - _AHEAD + 1, count) + reach * np.cos(bearing)
    groups.append(nature.woods(rng, count))
    spots.append(road.beside(x, reach * np.sin(bearing)))

    places = np.concatenate(spots)[:, :2]
    radii = np.concatenate([_footprints(group) for group in groups])
    stride = np.linalg.norm(np.diff(journey.track[:, :2], axis=0), axis=1).max()
    keep = KDTree(journey.track[:, :2]).query(places)[0] > radii + CLEARANCE + stride / 2
    middle = road.beside(places[:, 0], 0)
    offsets = (places[:, 1] - middle[:, 1]) * np.cos(middle[:, 2])
    keep &= (np.abs(offsets[:, None] - lanes) > radii[:, None] + _HALF_LANE).all(axis=1)

    near = np.flatnonzero(keep[:-count])
    first, second = near[
        KDTree(places[near]).query_pairs(2 * radii[near].max(initial=0), output_type="ndarray")
    ].T
    overlap = np.linalg.norm(places[first] - places[second], axis=1) < 0.85 * (radii[first] + radii[second])
    for earlier, later in sorted(zip(first[overlap], second[overlap], strict=True)):
        keep[later] &= not keep[earlier]

    kept = np.split(keep, np.cumsum([len(group) for group in groups])[:-1])
    return np.concatenate(
        [set_down(group[ok], spot[ok]) for group, spot, ok in zip(groups, spots, kept, strict=True)]
    )
