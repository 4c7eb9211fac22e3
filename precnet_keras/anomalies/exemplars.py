"""Patches of normal footage, and how far a new patch is from the nearest of them."""

from collections.abc import Sequence

import numpy as np

from precnet_keras.anomalies.patches import Importance, Patches

_MOST_EXEMPLARS, _MOST_VALUES = 16_384, 3_000_000
_LEAST_SPREAD = 0.3  # so that features which never varied in normal footage do not magnify noise
_LEVEL_QUANTILE = 0.98  # The distance that scores 1 is one that held-out frames seldom reach.
_BATCH = 256
_TRAIL_RATE = 0.3  # the newest frame's share in a patch's running mean
_TRAIL_REACH = 4  # how many cells a thing may move in one frame and still be followed


def _nearest(points: np.ndarray, exemplars: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Each point's distance to the nearest exemplar. `squares` has their squared lengths."""
    found = np.empty(len(points), np.float32)
    for start in range(0, len(points), _BATCH):
        batch = points[start : start + _BATCH]
        products = (-2 * batch) @ exemplars.T
        products += squares
        found[start : start + _BATCH] = products.min(axis=1) + np.square(batch).sum(axis=1)
    return np.sqrt(np.maximum(found, 0))


def _squares(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


def _points(patches: Patches, weights: np.ndarray) -> np.ndarray:
    return np.concatenate([*patches.parts, patches.places], axis=1, dtype=np.float32) * weights


def _weights(frames: Sequence[Patches], importance: Importance) -> np.ndarray:
    """A weight for each feature, and for the row and the column."""
    count, weights = max(1, sum(len(each.places) for each in frames)), []
    for weight, *parts in zip(importance.parts, *(each.parts for each in frames), strict=False):
        mean = sum(part.sum(axis=0, dtype=float) for part in parts) / count
        spread = np.sqrt(sum(np.square(part - mean).sum() for part in parts) / count)
        weights += [weight / max(spread, _LEAST_SPREAD)] * parts[0].shape[1]
    return np.array([*weights, importance.place, importance.place], np.float32)


def _chosen(points: np.ndarray, most: int) -> np.ndarray:
    """Which points to keep: half at random, and half by how far they are from those, so rare ones stay."""
    if len(points) <= most:
        return np.arange(len(points))
    rng = np.random.default_rng(0)
    first = rng.choice(len(points), most // 2, replace=False)
    odds = np.square(_nearest(points, points[first], _squares(points[first])), dtype=float) + 1e-12
    return np.union1d(first, rng.choice(len(points), most // 2, replace=False, p=odds / odds.sum()))


class Trail:
    """The running mean of each patch's distance along its path. One odd frame then counts for little."""

    def __init__(self) -> None:
        self._places, self._means = np.zeros(0, complex), np.zeros(0)

    def follow(self, places: np.ndarray, distances: np.ndarray) -> np.ndarray:
        now = places @ (1, 1j)
        near = np.abs(now[:, None] - self._places) < _TRAIL_REACH
        before = np.where(near, self._means, 0).max(axis=1, initial=0)
        self._places, self._means = now, before + _TRAIL_RATE * (distances - before)
        return self._means


class Exemplars:
    """The normal patches of one aspect.

    Args:
        points: (exemplars, features), weighted.
        weights: What a patch's features are multiplied by.
        level: The distance that scores 1.
    """

    def __init__(self, points: np.ndarray, weights: np.ndarray, level: float) -> None:
        self.points, self.weights, self.level = points, weights, level
        self._squares = _squares(points)

    def scores(self, patches: Patches) -> np.ndarray:
        """Each patch's distance to the nearest exemplar, as a multiple of the level."""
        return _nearest(_points(patches, self.weights), self.points, self._squares) / self.level

    @classmethod
    def learn(
        cls, recordings: Sequence[Sequence[Patches]], importance: Importance, apart: int
    ) -> tuple["Exemplars", np.ndarray]:
        """Keep patches of these recordings' frames, and find the distance that is to score 1.

        It also returns each frame's score without the exemplars that are within `apart` frames of it.
        """
        frames = [frame for recording in recordings for frame in recording]
        weights, counts = _weights(frames, importance), [len(frame.places) for frame in frames]
        points = np.concatenate([_points(frame, weights) for frame in frames])
        kept = _chosen(points, min(_MOST_EXEMPLARS, _MOST_VALUES // len(weights)))
        # A blank patch is always among them, for footage in which nothing ever happens.
        exemplars = np.concatenate([points[kept], np.zeros((1, len(weights)), np.float32)])
        times = np.append(np.repeat(np.arange(len(frames)), counts)[kept], -np.inf)
        squares = _squares(exemplars)
        highest: list[float] = []
        for recording in recordings:
            trail = Trail()
            for frame in recording:
                allowed = np.where(np.abs(times - len(highest)) > apart, squares, np.float32(np.inf))
                distances = _nearest(_points(frame, weights), exemplars, allowed)
                highest.append(trail.follow(frame.places, distances).max(initial=0))
        held_out = np.array(highest)
        busy = held_out[held_out > 0] if held_out.any() else np.zeros(1)
        level = max(np.quantile(busy, _LEVEL_QUANTILE), importance.margin * busy.mean(), importance.least)
        return cls(exemplars, weights, float(level)), held_out / level
