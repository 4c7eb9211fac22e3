"""Turn minutes into steps."""

import time

from precnet_keras.training.fitting import Fitter
from precnet_keras.training.validation import Validation

_WARM_UP = 2
_SAVE_SECONDS = 0.7


def steps_in(minutes: float, began: float, fitter: Fitter, validation: Validation) -> int:
    """How many steps fit, with their validations, into what is left of `minutes` since the time `began`.

    A few steps are timed once they are compiled, and then undone. However long getting ready has taken,
    training gets at least half of the minutes.
    """
    budget, untouched = 60 * minutes, fitter.state()
    trial = min(0.1 * budget, max(3.0, 0.015 * budget), 60.0)
    ends: list[float] = []

    def enough(_: float) -> bool:
        ends.append(time.monotonic())
        return len(ends) > _WARM_UP and ends[-1] - ends[_WARM_UP - 1] > trial

    fitter.fit(0, 2**30, enough)
    fitter.restore(untouched)
    timed = ends[_WARM_UP - 1 :]
    if len(timed) < 2:  # The loss was not finite, which the run itself will report.
        return fitter.batches.recipe.steps_per_epoch
    step = (timed[-1] - timed[0]) / (len(timed) - 1)

    validation.round(0)
    before = time.monotonic()
    validation.round(0)
    check = (time.monotonic() - before) * validation.rounds + _SAVE_SECONDS

    left = max(budget - (time.monotonic() - began), budget / 2)
    epoch = fitter.batches.recipe.steps_per_epoch
    epochs, rest = divmod(left, epoch * step + check)
    return max(1, int(epochs) * epoch + max(0, int((rest - check) / step)))
