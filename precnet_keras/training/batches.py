"""Training batches that depend on the seed and the step, and on nothing else."""

import functools
from typing import Any

import numpy as np
from keras import tree

from precnet_keras.data_utils.sequences import clip_starts
from precnet_keras.recipes import Recipe
from precnet_keras.training.footage import Footage

_ORDER, _AUGMENTATION = 0, 1
_GAMMA = 2.2


class Batches:
    """Every clip once in a shuffled order, and then again in another.

    Clips are numbered through the whole run, and a clip's number seeds its crop and flip. So any share of
    any step can be read alone, by any thread or worker, and resuming needs no saved state.
    """

    def __init__(self, footage: Footage, recipe: Recipe, seed: int) -> None:
        self.frames, self.recipe, self.seed = footage.frames, recipe, seed
        self.crop = recipe.crop
        self._starts = clip_starts(footage.stretches, recipe.clip_length)
        self._order = functools.lru_cache(maxsize=2)(self._shuffled)

    def read(self, step: int, share: int = 0, shares: int = 1) -> Any:
        """One of `shares` equal parts of the batch of `step`, as `model.fit` takes it."""
        size = self.recipe.batch_size // shares
        first = step * self.recipe.batch_size + share * size
        examples = []
        for number in range(first, first + size):
            lap, place = divmod(number, len(self._starts))
            random = np.random.default_rng([self.seed, _AUGMENTATION, number])
            examples.append(self.example(int(self._order(lap)[place]), random))
        return tree.map_structure(lambda *parts: np.stack(parts), *examples)

    def example(self, start: int, random: np.random.Generator) -> Any:
        """The clip that begins at frame `start`. A subclass may return it in a tuple with its targets."""
        return self.exposed(
            self.frames.read(start, start + self.recipe.clip_length)[self.window(random)], random
        )

    def exposed(self, clip: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The clip as if all of it had been shot at another exposure."""
        if not self.recipe.exposure:
            return clip
        stops = random.uniform(-self.recipe.exposure, self.recipe.exposure)
        return np.minimum(clip * np.float32(2 ** (stops / _GAMMA)), np.float32(1))

    def window(self, random: np.random.Generator) -> tuple[slice, slice, np.ndarray]:
        """An index that crops and flips any (time, height, width, ...) array of the frames' size."""
        whole = self.frames.format.height, self.frames.format.width
        height, width = map(min, whole, self.crop or whole)
        top, left = random.integers(whole[0] - height + 1), random.integers(whole[1] - width + 1)
        columns = np.arange(left, left + width)
        flipped = self.recipe.flip and random.random() < 0.5
        return slice(None), slice(top, top + height), columns[::-1] if flipped else columns

    def _shuffled(self, lap: int) -> np.ndarray:
        return np.random.default_rng([self.seed, _ORDER, lap]).permutation(self._starts)
