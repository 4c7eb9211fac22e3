"""What is asked of an ensemble, and the noise from which its members are drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from precnet_keras.catalog.pretrained import DEFAULT
from precnet_keras.data_utils.io.errors import InputError

KEY = "members"
"""Their name among a stream's units."""

USUAL, _MOST = 12, 1000
_KEPT = 0.95  # the correlation of a member's noise from one frame to the next


@dataclass(frozen=True)
class Members:
    """So many futures, which the seed fixes."""

    count: int
    seed: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.count, Integral) and 1 <= self.count <= _MOST):
            raise InputError(f"Members must be from 1 to {_MOST:,}, but got {self.count!r}.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(f"The seed must be a whole number, 0 or more, but got {self.seed!r}.")

    def noise(self, member: int, shapes: Sequence[Sequence[int]]) -> Iterator[list[np.ndarray]]:
        """Standard normal noise for each frame of one member, the same on any backend and for any count.

        Members come in pairs of opposite noise, so that few of them already lie evenly around the forecast.
        """
        random, sign = np.random.default_rng([self.seed, member // 2]), (-1) ** member

        def fresh() -> Iterator[Any]:
            return (sign * random.standard_normal(shape, "float32") for shape in shapes)

        noise = list(fresh())
        while True:
            yield noise
            noise = [
                _KEPT * old + (1 - _KEPT**2) ** 0.5 * new for old, new in zip(noise, fresh(), strict=True)
            ]


def require_members(has_them: bool, name: str) -> None:
    """Refuse a forecaster that has only one future."""
    if not has_them:
        raise InputError(
            f"{name} gives one forecast, and no members. The packaged {DEFAULT} has them, and so has what is "
            "fine-tuned from it."
        )
