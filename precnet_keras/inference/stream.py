"""Forecast from clips, or from frames as they come."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.memory import require_memory
from precnet_keras.data_utils.signals import checked_rows
from precnet_keras.inference.clamps import Clamp
from precnet_keras.inference.forecaster import Forecastable, as_forecaster
from precnet_keras.inference.members import KEY, Members, require_members
from precnet_keras.layers.frames import as_frames, checked_frames, in_channels


class Stream:
    """Feed a model one frame at a time, for as long as you like, in constant memory.

    Args:
        model: Anything that `evaluate` scores. One of our models is read once, so later training does not
            reach this stream. A function is given the last ten frames.
        clamp: Units to hold at fixed values, as for `probe`.
    """

    def __init__(self, model: Forecastable, clamp: Clamp = None) -> None:
        self._units = as_forecaster(model).stream(["Ahat0"], clamp)

    def reset(self) -> None:
        """Forget the frames so far. The next may be of another size."""
        self._units.reset()

    @property
    def prediction(self) -> np.ndarray | None:
        """What the latest `observe` returned."""
        return next(self._predictions()) if self._units.started else None

    def observe(self, frame: ArrayLike, signals: ArrayLike | None = None) -> np.ndarray:
        """Take in a frame (height, width, channels) and return the prediction of the next, as floats.

        Frames of several clips, as (batch, height, width, channels), give a prediction for each.

        Args:
            signals: For a model that takes them, the row of the next frame.
        """
        self._units.take_in(frame, signals)
        self._channels = np.shape(frame)[-1]
        return next(self._predictions())

    def expect(self, signals: ArrayLike) -> np.ndarray:
        """Give the next frame's row of signals after `observe`, and get a new prediction."""
        self._units.expect(signals)
        return next(self._predictions())

    def forecast(
        self, steps: int, signals: ArrayLike | None = None, *, members: int | None = None, seed: int = 0
    ) -> np.ndarray:
        """The next `steps` frames, as ([batch,] steps, H, W, C). The stream stays where it is.

        Args:
            signals: A row for each of those frames, as ([batch,] steps, columns).
            members, seed: As for `forecast`. The result is then ([batch,] members, steps, H, W, C).
        """
        coming = next(self._predictions())
        ensemble = None if members is None else Members(members, seed)
        _check_steps(steps, coming.size * (members or 1))
        rows = (
            ()
            if signals is None
            else np.moveaxis(checked_rows(signals, *coming.shape[:-3], steps, None), -2, 0)
        )
        if ensemble:
            futures = (units[KEY] for units in self._units.ensemble(ensemble, steps, rows))
            return np.stack([in_channels(each, self._channels) for each in futures], axis=-4)
        return np.stack(list(itertools.islice(self._predictions(rows), steps)), axis=-4)

    def _predictions(self, rows: Iterable[ArrayLike] = ()) -> Iterator[np.ndarray]:
        return (in_channels(units["Ahat0"], self._channels) for units in self._units.extrapolate(rows))


def forecast(
    model: Forecastable,
    clips: ArrayLike,
    steps: int = 1,
    clamp: Clamp = None,
    *,
    signals: ArrayLike | None = None,
    members: int | None = None,
    seed: int = 0,
) -> np.ndarray:
    """The `steps` frames that follow each clip: (batch, time, H, W, C) -> (batch, steps, H, W, C).

    Args:
        model: Anything that `evaluate` scores.
        signals: (batch, time + steps, columns). The prediction of a frame reads the rows up to its own.
        members: Give so many sharp futures, as (batch, members, steps, H, W, C), in place of one that is
            soft where it is unsure.
        seed: Fixes the members.
    """
    forecaster, clips = as_forecaster(model, clamp=clamp), as_frames(clips)
    spec = forecaster.spec
    if clamp and len(forecaster.units) == 1:
        raise InputError(f"{forecaster.name} has no units to hold.")
    ensemble, rows = None if members is None else Members(members, seed), None
    values = checked_frames(clips, "batch, time, height, width", spec.channels, forecaster.accepted)[
        :, 0
    ].size
    _check_steps(steps, values * (members or 1))
    if signals is not None:
        if not forecaster.takes_signals:
            raise InputError(f"{forecaster.name} takes no signals. Train it with some first.")
        rows = checked_rows(signals, len(clips), clips.shape[1] + steps, len(spec.signals) or None)
    if ensemble is None:
        return forecaster.forecast(clips, steps, signals=rows)
    _, futures = forecaster.ensemble(clips, steps, ensemble, signals=rows)
    require_members(futures is not None, forecaster.name)
    return np.asarray(futures)


def _check_steps(steps: int, values_per_step: int) -> None:
    if steps < 1:
        raise InputError(f"`steps` must be 1 or more. Received: steps={steps}")
    # The frames are float32, and are held twice while they are joined.
    require_memory(8.0 * steps * values_per_step, f"A forecast of {steps:,} frames", "Ask for fewer steps.")
