"""The run folder, here or at an address: its checkpoint, its models and its logs."""

import dataclasses
import importlib.util
import io
import json
import os
import shutil
import zipfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from precnet_keras.data_utils.io import remote
from precnet_keras.data_utils.io.atomic import STAGING_PREFIX, require_writable, scratch_folder, staged
from precnet_keras.data_utils.io.errors import InputError, WriteError
from precnet_keras.models.heads import Head
from precnet_keras.training.history import LAST_MODEL, Epoch, Monitor

SETTINGS, CHECKPOINT = "settings.json", "checkpoint.npz"


@dataclass
class Progress:
    """Everything in a checkpoint that is not a variable.

    Attributes:
        loss_sum: The sum of the losses of the steps since the last validation.
    """

    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    history: list[Epoch] = field(default_factory=list)


def pack(progress: Progress, variables: list[np.ndarray]) -> bytes:
    """A checkpoint: one `.npz` file, so that its parts can never be from different steps."""
    rows = [list(epoch.columns().values()) for epoch in progress.history]
    text, file = json.dumps(vars(progress) | {"history": rows}), io.BytesIO()
    np.savez(file, *variables, progress=np.frombuffer(text.encode(), np.uint8))
    return file.getvalue()


def unpack(
    content: bytes, like: Sequence[Any], heads: Sequence[Head], folder: str
) -> tuple[Progress, list[np.ndarray]]:
    """The progress and the variables in a checkpoint, which must be shaped `like` those given."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            progress = Progress(**json.loads(arrays["progress"].tobytes()))
            variables = [arrays[f"arr_{number}"] for number in range(len(arrays) - 1)]
        if [each.shape for each in variables] != [tuple(each.shape) for each in like]:
            raise ValueError("its arrays do not fit the model")
        return dataclasses.replace(
            progress, history=[Epoch.of(row, heads) for row in progress.history]
        ), variables
    except (zipfile.BadZipFile, EOFError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder}/{CHECKPOINT} is damaged, or is from another run. To go on from the best model, train "
            "into a new folder with --init."
        ) from error


def require_tensorboard() -> None:
    """Refuse `--tensorboard` at the start if it is not installed, and not after the first epoch."""
    if importlib.util.find_spec("tensorboard") is None:
        raise InputError("--tensorboard needs TensorBoard. Install it with: pip install tensorboard")


class RunFolder:
    """Files that are replaced whole or not at all. For a run at an address, `path` holds working copies."""

    def __init__(
        self, out: str | os.PathLike[str], tensorboard: bool, report: Callable[[str], object]
    ) -> None:
        self.name = os.fspath(out).rstrip("/") or os.fspath(out)
        self.path, self._is_remote = Path(self.name), remote.is_remote(self.name)
        self._tensorboard, self._report = tensorboard, report
        self._writer: Any = None
        self._remote_names: list[str] = []
        self._blocked: set[str] = set()

    def open(self, stack: ExitStack) -> None:
        """Claim a new or an earlier run folder until `stack` closes. One that stays empty is removed."""
        if self._is_remote:
            self._remote_names = remote.names_in(self.name)
            self._refuse_strangers(self._remote_names)
            self.path = stack.enter_context(scratch_folder())
        else:
            if self.path.exists() and not self.path.is_dir():
                raise InputError(
                    f"{self.name} is a file, but a run is written into a folder. Choose another --out."
                )
            require_writable(self.path)
            made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
            self.path.mkdir(parents=True, exist_ok=True)
            self._refuse_strangers(os.listdir(self.path))
            try:
                lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
            except filelock.Timeout as error:
                raise InputError(f"{self.name} is in use by a run that is still going.") from error
            stack.callback(self._remove_if_unused, made)
            stack.enter_context(lock)
            for left_by_a_kill in self.path.glob(f"{STAGING_PREFIX}*"):
                shutil.rmtree(left_by_a_kill)
        stack.callback(lambda: self._writer and self._writer.close())

    def read(self, name: str) -> bytes | None:
        """The content of a file, or None if the run has none of that name."""
        if name in self._remote_names and not (self.path / name).exists():
            remote.download(f"{self.name}/{name}", self.path / name)
        if not (self.path / name).exists():
            return None
        return (self.path / name).read_bytes() or b" "  # An empty file is damaged, not missing.

    def read_checkpoint(self) -> bytes | None:
        """The checkpoint, or None if the run has made no progress. To start afresh would lose what it has."""
        checkpoint = self.read(CHECKPOINT)
        # A kill during the first save can leave the first epoch's model and log without a checkpoint.
        if checkpoint is None and (self.read(LAST_MODEL) or (self.read("log.csv") or b"").count(b"\n") > 2):
            raise InputError(
                f"{self.name} holds a trained model, but its {CHECKPOINT} is gone. To go on from that model, "
                "train into a new folder with --init."
            )
        return checkpoint

    def holds_model(self, name: str) -> bool:
        """Whether this `.keras` file is there, and whole."""
        try:
            with zipfile.ZipFile(io.BytesIO(self.read(name) or b"")) as archive:
                return archive.testzip() is None
        except zipfile.BadZipFile:
            return False

    def write(self, name: str, content: bytes | Callable[[Path], object]) -> None:
        """Store bytes, or what a function writes to the path that it is given."""
        try:
            with staged(self.path / name, replace=True) as draft:
                draft.write_bytes(content) if isinstance(content, bytes) else content(draft)
        except OSError as error:
            cause = (
                error
                if isinstance(error, WriteError)
                else f"Could not write {self.path / name}: {error.strerror}."
            )
            raise InputError(
                f"{cause} What was saved before is whole: make room, then run the same command again."
            ) from error
        self._upload(name)

    def write_log(self, history: Sequence[Epoch]) -> None:
        """Write `log.csv`."""
        rows = [
            history[0].columns(),
            *([str(each.step), *(f"{x:.6g}" for x in list(each.columns().values())[1:])] for each in history),
        ]
        self._write_for_viewing("log.csv", "".join(f"{','.join(row)}\n" for row in rows).encode())

    def write_plot(self, history: Sequence[Epoch], monitor: Monitor, steps: int) -> None:
        """Draw `loss.png`: the losses on the left, and the validation score and its baseline on the right."""
        figure = Figure(figsize=(9, 3.4), dpi=110, layout="tight")
        losses, scores = figure.subplots(1, 2)
        at, marker, best = (
            [each.step for each in history],
            "." if len(history) <= 40 else "",
            monitor.best(history),
        )
        losses.plot(at, [each.loss for each in history], marker=marker, color="C1", label="training")
        losses.plot(at, [each.val_loss for each in history], marker=marker, color="C0", label="validation")
        scores.plot(at, list(map(monitor.score, history)), marker=marker, color="C0", label="model")
        scores.axhline(monitor.baseline(best), color="grey", linestyle="--", label=monitor.baseline_name)
        scores.plot(best.step, monitor.score(best), "o", color="black", fillstyle="none", label="saved model")
        for axes, title in ((losses, "Loss"), (scores, f"Validation {monitor.metric_name}")):
            axes.set(
                title=title, xlabel="step", xlim=(0, 1.03 * steps), ylim=(0, 1.1 * axes.dataLim.ymax or 1)
            )
            axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False)
        self._write_for_viewing("loss.png", figure.savefig)

    def add_to_tensorboard(self, epoch: Epoch) -> None:
        """Log one epoch, if TensorBoard was asked for."""
        if not self._tensorboard:
            return
        from tensorboard.summary import Writer

        self._writer = self._writer or Writer(str(self.path / "tensorboard"))
        for name, value in list(epoch.columns().items())[2:]:
            self._writer.add_scalar(name, value, epoch.step)
        self._writer.flush()
        for events in (self.path / "tensorboard").iterdir():
            self._upload(f"tensorboard/{events.name}")

    def _write_for_viewing(self, name: str, content: bytes | Callable[[Path], object]) -> None:
        """Windows cannot replace a file that a spreadsheet has open, and that must not stop a run."""
        try:
            self.write(name, content)
        except InputError as error:
            if not isinstance(error.__cause__, PermissionError):
                raise
            if name not in self._blocked:
                self._report(
                    f"{self.path / name} is open in another program. It is brought up to date once that "
                    "closes it."
                )
            self._blocked.add(name)

    def _upload(self, name: str) -> None:
        if self._is_remote:
            remote.upload(self.path / name, f"{self.name}/{name}")

    def _refuse_strangers(self, names: list[str]) -> None:
        if SETTINGS not in names and any(name and not name.startswith(".") for name in names):
            raise InputError(f"{self.name} holds other files and is not a run folder. Choose another --out.")

    def _remove_if_unused(self, made: list[Path]) -> None:
        if not (self.path / SETTINGS).exists():
            (self.path / ".lock").unlink(missing_ok=True)
            for folder in made:
                if not any(folder.iterdir()):
                    folder.rmdir()
