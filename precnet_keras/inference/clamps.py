"""Hold units at given values, for all time or for some frames."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from precnet_keras.data_utils.io.errors import InputError

_AXES = ("batch", "time", "height", "width", "channels")


class Lesion(NamedTuple):
    """A clamp on a unit's entries for the frames from `start` up to, but not including, `stop`."""

    start: int = 0
    stop: float = math.inf
    value: ArrayLike = 0.0


Clamp: TypeAlias = Mapping[str, ArrayLike | Lesion] | None


class Schedule:
    """A clamp's values at each frame.

    A value broadcasts against (batch, height, width, channels). One of five axes has time after the batch,
    as a recording has, and leaves the unit free once it ends. NaN leaves an entry free too.

    Attributes:
        varies: Whether they are not the same at every frame.
    """

    def __init__(self, clamp: Clamp) -> None:
        self._lesions: dict[str, tuple[Lesion, np.ndarray]] = {}
        for name, given in (clamp or {}).items():
            lesion = given if isinstance(given, Lesion) else Lesion(value=given)
            values = np.asarray(lesion.value, "float32")
            if values.ndim > len(_AXES) or not values.size or np.isinf(values).any():
                raise InputError(
                    f"The clamp of {name} must be finite or NaN, with at most the axes {', '.join(_AXES)}."
                )
            if not 0 <= lesion.start < lesion.stop:
                raise InputError(
                    f"A lesion must start at 0 or later and then stop, but {name}'s has {lesion[:2]}."
                )
            if values.ndim < len(_AXES):
                values = values.reshape((1,) * (4 - values.ndim) + values.shape)[:, None]
            self._lesions[name] = lesion, values
        self.varies = any(
            x[:2] != Lesion()[:2] or values.shape[1] > 1 for x, values in self._lesions.values()
        )

    def check(self, name: str, shape: tuple[int, ...]) -> None:
        """Refuse a unit's values unless they suit its (batch, height, width, channels)."""
        own = self._lesions[name][1][:, 0].shape
        if any(side not in (1, wanted) for side, wanted in zip(own, shape, strict=True)):
            raise InputError(
                f"{name} is (batch, height, width, channels) = {shape} at each frame, but its clamp is {own}."
            )

    def at(self, t: int, clips: slice) -> dict[str, np.ndarray]:
        """The values for entry `t` of these clips. Their shapes are the same for every `t`."""
        found = {}
        for name, (lesion, values) in self._lesions.items():
            values, place = values[clips] if len(values) > 1 else values, t if values.shape[1] > 1 else 0
            held = lesion.start <= t < lesion.stop and place < values.shape[1]
            found[name] = values[:, place] if held else np.full_like(values[:, 0], np.nan)
        return found
