"""Signals beside the frames, such as steering: a row of named numbers for each frame, with NaN if missing.

Row t is known before frame t is seen.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.wording import counted, some_of

KEY = "signals"
"""The name of a frame's extra that holds its row, and of a batch's entry."""

MOST_COLUMNS = 256


def numbered(count: int) -> tuple[str, ...]:
    """The names of columns that have none of their own."""
    return tuple(f"column {at}" for at in range(1, count + 1))


def checked_rows(rows: ArrayLike, *shape: int | None) -> np.ndarray:
    """Signals as float32, unless they are not numbers of this shape. None allows any side."""
    array = np.asarray(rows)
    fits = array.ndim == len(shape) and all(a in (b, None) for a, b in zip(shape, array.shape, strict=True))
    if not (fits and array.size and array.dtype.kind in "buif"):
        wanted = ", ".join(str(side or "columns") for side in shape)
        raise InputError(f"Expected signals of shape ({wanted}). Received: {array.dtype} of {array.shape}")
    if np.isinf(array).any():
        raise InputError("A signal is infinite. Mark a missing one with NaN.")
    return np.ma.filled(np.ma.asarray(rows).astype("float32"), np.nan)


def columns_for(wanted: Sequence[str], given: Sequence[str], name: object) -> list[int]:
    """Where a model's signals lie among some data's. Case does not matter, and unnamed ones go by place."""
    if tuple(given) == numbered(len(given)) or tuple(wanted) == numbered(len(wanted)):
        if len(given) != len(wanted):
            raise InputError(
                f"{name} has {counted(len(given), 'signal')}, but the model takes {len(wanted)}."
            )
        return list(range(len(given)))
    places = {each.casefold(): at for at, each in enumerate(given)}
    if lacking := [each for each in wanted if each.casefold() not in places]:
        raise InputError(
            f"The model needs the signal {lacking[0]!r}, but those of {name} are {some_of(list(given), 12)}."
        )
    return [places[each.casefold()] for each in wanted]
