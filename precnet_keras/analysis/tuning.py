"""Tuning curves: how a unit's response changes with one property of a stimulus."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from precnet_keras import stimuli
from precnet_keras.analysis.result import Result, unit_named
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.inference.clamps import Clamp
from precnet_keras.inference.probing import probe_stream
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.visualization.panels import printable


@dataclasses.dataclass(frozen=True, eq=False)
class TuningCurves(Result):
    """One curve for each channel of a unit.

    Attributes:
        unit: Its name.
        label: What was varied.
        values: (values,), as they were given.
        time_courses: (values, time, channels): the activity, less that at the same moment of a grey clip.
            Entry t is the first that frame t of the stimulus can reach.
    """

    unit: str
    label: str
    values: np.ndarray
    time_courses: np.ndarray = dataclasses.field(repr=False)

    @property
    def responses(self) -> np.ndarray:
        """(values, channels): the mean of each time course."""
        return self.time_courses.mean(axis=1)

    @property
    def preferred(self) -> np.ndarray:
        """(channels,): the value with the greatest response, or NaN if none raises the channel."""
        return np.where(self.responses.max(axis=0) > 0, self.values[self.responses.argmax(axis=0)], np.nan)

    @property
    def suppression(self) -> np.ndarray:
        """(channels,): the share of the peak response that is lost at the largest value, from 0 to 1.

        For the length of a bar, this is end-stopping. It is NaN if no value raises the channel.
        """
        peak, last = self.responses.max(axis=0), self.responses[self.values.argmax()]
        return 1 - last.clip(min=0) / np.where(peak > 0, peak, np.nan)

    def figure(self) -> Figure:
        """Every channel's curve, with the five strongest in colour."""
        figure = Figure(figsize=(6.5, 3.6), layout="constrained")
        axes, order = figure.subplots(), np.argsort(self.values)
        values, responses = self.values[order], self.responses[order]
        axes.plot(values, responses, color="0.85", linewidth=0.8)
        for channel in np.argsort(-responses.max(axis=0))[:5]:
            axes.plot(values, responses[:, channel], ".-", label=f"Channel {channel}")
        axes.set_xlabel(printable(self.label), parse_math=False)
        axes.set_ylabel(f"Response of {self.unit}", parse_math=False)
        figure.legend(loc="outside right upper", frameon=False)
        return figure


def unit_centre(model: PredictiveModel, unit: str, size: stimuli.Size) -> tuple[float, float]:
    """The position of the cell that `reduce="centre"` records, to pass to a stimulus as its `centre`.

    It is seldom the very middle of the frame: at level 2 of an even map it is 2 pixels right and 2 down.
    """
    stride = 2 ** unit_named(model, unit).level
    x, _ = stimuli.coordinates(size)
    down, right = ((-(-side // stride) // 2 + 0.5) * stride - side / 2 for side in x.shape)
    return right, -down


def tuning_curves(
    model: PredictiveModel,
    unit: str,
    stimulus: Callable[[float], ArrayLike],
    values: Sequence[float] | np.ndarray,
    *,
    label: str = "Value",
    reduce: str = "centre",
    before: int = 5,
    clamp: Clamp = None,
) -> TuningCurves:
    """Show `stimulus(value)` for each value, from a fresh state and after some grey, and record one unit.

    Args:
        stimulus: Returns clips of (batch, time, height, width, channels), of one shape for all values. The
            responses to several clips, such as the phases of a grating, are averaged.
        label: What the values are, for the figure.
        reduce: `centre` records the cell at `unit_centre`, and `mean` the mean of the whole map.
        before: Frames of grey, in which the network settles.
        clamp: As for `probe`, also in the grey clip. Its time counts from the first frame of grey.
    """
    delay = 0 if unit_named(model, unit).sees_frame else 1
    stimuli.require_count(0, before=before)
    if reduce not in ("centre", "mean"):
        raise InputError(f"`reduce` must be 'centre' or 'mean'. Received: reduce={reduce!r}")
    numbers = np.asarray(values)
    if numbers.ndim != 1 or not numbers.size or numbers.dtype.kind not in "iuf":
        raise InputError("`values` must be a list of one or more numbers.")
    stream = probe_stream(model, unit, reduce, clamp=clamp)

    def record(clips: np.ndarray) -> np.ndarray:
        padded = np.pad(clips, [(0, 0), (before, delay), *[(0, 0)] * 3], constant_values=stimuli.GREY)
        return stream.record(padded)[unit][:, before + delay :].mean(axis=0)

    activity, shapes = [], set()
    for value in numbers.tolist():
        clips = stream.checked(stimulus(value), "batch, time, height, width")
        shapes.add(clips.shape[1:])
        if len(shapes) > 1:
            raise InputError(f"Every stimulus must have one length and size. Received: {sorted(shapes)}")
        activity.append(record(clips / np.float32(255) if clips.dtype == np.uint8 else clips))
    resting = record(np.full((1, *shapes.pop()), stimuli.GREY, "float32"))
    return TuningCurves(unit, label, numbers, np.stack(activity) - resting)
