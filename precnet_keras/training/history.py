"""The scores of a run, epoch by epoch, and what `train` returns."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from precnet_keras.checkpoints import load_model
from precnet_keras.data_utils.io import remote
from precnet_keras.models.heads import Head
from precnet_keras.models.predictive import PredictiveModel

MODEL, LAST_MODEL = "model.keras", "last.keras"


class Epoch(NamedTuple):
    """One validation, and the training since the one before. Every column of `log.csv` is an attribute.

    Attributes:
        seconds: The time since the run's first step.
        rate: The learning rate of the last step.
        loss: The mean training loss. It is NaN at step 0, where fine-tuning validates its starting weights.
        heads: For each head that is trained, its metric and that of its baseline, by their columns.
    """

    step: int
    seconds: float
    rate: float
    loss: float
    val_loss: float
    val_mse: float
    copy_last_mse: float
    heads: dict[str, float]

    @classmethod
    def of(cls, row: Sequence[Any], heads: Sequence[Head]) -> "Epoch":
        """The epoch whose `columns` have these values."""
        common, names = len(cls._fields) - 1, [name for head in heads for name in head.columns]
        return cls._make([*row[:common], dict(zip(names, row[common:], strict=False))])

    def columns(self) -> dict[str, float]:
        """The row of the log."""
        return dict(zip(self._fields[:-1], self[:-1], strict=True)) | self.heads

    def __getattr__(self, name: str) -> float:
        if name not in self.heads:
            raise AttributeError(f"This run has no {name}.")
        return self.heads[name]


class Monitor(NamedTuple):
    """The validation score that picks a run's model, and its baseline: their names, and their columns."""

    metric_name: str = "MSE"
    baseline_name: str = "copying the last frame"
    columns: tuple[str, str] = ("val_mse", "copy_last_mse")

    @classmethod
    def of(cls, heads: Sequence[Head]) -> "Monitor":
        """That of the first head, or else that of the frames."""
        return cls(heads[0].metric_name, heads[0].baseline_name, heads[0].columns) if heads else cls()

    def score(self, epoch: Epoch) -> float:
        return getattr(epoch, self.columns[0])

    def baseline(self, epoch: Epoch) -> float:
        return getattr(epoch, self.columns[1])

    def best(self, history: Iterable[Epoch]) -> Epoch:
        """The first epoch that has the lowest score."""
        return min(history, key=self.score)


@dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        folder: Its path or address.
        history: One entry a validation, as in `log.csv`.
    """

    folder: str
    history: tuple[Epoch, ...]
    monitor: Monitor

    @property
    def best(self) -> Epoch:
        """The entry of the saved model."""
        return self.monitor.best(self.history)

    @functools.cached_property
    def model(self) -> PredictiveModel:
        """The model with the best validation score."""
        return load_model(remote.localise(f"{self.folder}/{MODEL}"))

    @property
    def beats_copying(self) -> bool:
        """Whether its validation MSE is below that of copying the last frame."""
        return self.best.val_mse < self.best.copy_last_mse

    def __str__(self) -> str:
        ours, theirs = self.monitor.score(self.best), self.monitor.baseline(self.best)
        origin = (
            f"from step {self.best.step:,}"
            if self.best.step
            else "the starting model, which no epoch improved on"
        )
        line, baseline = f"{self.folder}/{MODEL}, {origin},", self.monitor.baseline_name
        scores = f"validation {self.monitor.metric_name} {ours:.4g} against {theirs:.4g}"
        start, gain = self.history[0], ""
        if self.best.step and not start.step:
            began = self.monitor.score(start)
            gain = f" That is {1 - ours / began:.1%} below the {began:.4g} of the model that it began with."
        if ours < theirs:
            return f"{line} beats {baseline}: {scores} ({ours / theirs:.2f} times).{gain}"
        advice = (
            "Train for longer, or on more varied footage." if theirs else "Nothing changes in those clips."
        )
        return f"{line} does NOT beat {baseline}: {scores}.{gain} {advice}"
