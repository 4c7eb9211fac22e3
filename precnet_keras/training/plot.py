"""The picture of a run's progress."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from precnet_keras.training.progress import Epoch


def plot_history(history: Sequence[Epoch], best: Epoch, steps: int, path: Path) -> None:
    """The losses on the left; on the right, the validation score against its baseline."""
    figure = Figure(figsize=(9, 3.4), dpi=110, layout="tight")
    losses, errors = figure.subplots(1, 2)
    at, marker = [each.step for each in history], "." if len(history) <= 40 else ""
    losses.plot(at, [each.loss for each in history], marker=marker, color="C1", label="training")
    losses.plot(at, [each.val_loss for each in history], marker=marker, color="C0", label="validation")
    errors.plot(at, [each.contest.ours for each in history], marker=marker, color="C0", label="model")
    errors.axhline(best.contest.theirs, color="grey", linestyle="--", label=best.contest.baseline)
    errors.plot(best.step, best.contest.ours, "o", color="black", fillstyle="none", label="saved model")
    for axes, title in ((losses, "Loss"), (errors, f"Validation {best.contest.measure}")):
        axes.set(title=title, xlabel="step", xlim=(0, 1.03 * steps), ylim=(0, 1.1 * axes.dataLim.ymax or 1))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    figure.savefig(path)
