"""The training loop: take steps, validate, save, and again. Every worker takes the same turns."""

import dataclasses
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from precnet_keras.backend import policy
from precnet_keras.backend.current import BACKEND
from precnet_keras.backend.hardware import READ_AHEAD, Hardware
from precnet_keras.data_utils.depth_maps import require_square_set
from precnet_keras.data_utils.generated.generated_set import GeneratedSet
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.memory import require_memory
from precnet_keras.data_utils.io.progress import waiting
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.optimizers import learning_rate_at, scheduled_optimizer
from precnet_keras.recipes import Recipe
from precnet_keras.training.config import Request
from precnet_keras.training.data import Batches, Split
from precnet_keras.training.history import LAST_MODEL, MODEL, Epoch, Monitor, Run
from precnet_keras.training.run_folder import CHECKPOINT, Progress, RunFolder, pack, unpack
from precnet_keras.training.shots import TURNS, CarryingModel
from precnet_keras.training.validation import Validation

_CHECKPOINT_SECONDS = 300  # the longest time between two checkpoints
_PLOT_SECONDS = 30  # the shortest time between two plots
_STEPS_A_MINUTE = 150  # a guess, for the choice of XLA, which comes before any step is timed
_WARM_UP_STEPS, _SAVE_SECONDS = 2, 0.7  # for fitting a run into its minutes
_KEPT_FOR_GRADIENTS = 3  # times the size of the units, at the least


class Diverged(InputError):
    """The loss or the weights stopped being finite."""


class Trainer:
    """Trains `model` by a recipe, and keeps its run folder.

    Args:
        steps: The length of the run, if it is known yet.
    """

    def __init__(
        self,
        model: PredictiveModel,
        recipe: Recipe,
        sources: Sequence[Split],
        validation: Split,
        folder: RunFolder,
        hardware: Hardware,
        request: Request,
        steps: int | None,
        report: Callable[[str], object],
    ) -> None:
        *sources, validation = (each._replace(signals=model.spec.signals) for each in (*sources, validation))
        self.model, self.recipe, self.sources = model, recipe, sources
        self.folder, self.hardware, self.request, self.report = folder, hardware, request, report
        self.progress, self._plotted, self._remembered = Progress(), -math.inf, False

        training = sources[0]
        for split in (*sources, validation) if model.spec.whole_width else ():
            require_square_set(split.frames)

        # A head is trained if the data holds its targets.
        self.heads, model.still_steps = [], recipe.clip_length
        for unit, head in list(model.heads.items()):
            if all(unit in each.frames.extras for each in sources):
                model.heads[unit] = dataclasses.replace(
                    head, baseline=head.fit_baseline(training.frames, training.stretches)
                )
                self.heads.append(model.heads[unit])
            else:
                report(head.without_targets(model.network.cell))
        self.monitor = Monitor.of(self.heads)
        self.batches = Batches(sources, recipe, request.seed, self.heads)
        model.remember(training.frames, [], stretch=any(head.needs_whole_height for head in self.heads))

        # A variant that shares the weights is compiled, so that the model itself saves without an optimiser.
        changes: dict[str, Any] = {"revive": model.revive and recipe.init == "safe"}
        if recipe.extrap_start_time:
            # Only the pixel error is against the true frames, so the others count only if the user asks.
            weights = request.model_changes.get("level_weights")
            changes |= {"extrap_start_time": recipe.extrap_start_time, "level_weights": weights}
        long_run = (steps or _STEPS_A_MINUTE * (request.minutes or 0)) >= (recipe.xla_from or math.inf)
        with hardware.scope():
            plan = policy.plan(
                model.network, "train", self.batches.frame_size, "auto", BACKEND.is_distributed(), long_run
            )
            self._require_memory(plan)
            self.compiled = (CarryingModel if recipe.shot_length else type(model))(
                **model.arguments() | changes
            )
            held = (
                self.compiled.play(recipe, self.batches.frame_size)
                if isinstance(self.compiled, CarryingModel)
                else []
            )
            optimizer, self._total_steps = scheduled_optimizer(recipe)
            self.compiled.compile(optimizer, jit_compile=plan.jit, **_added_loss(request.model))
            self.compiled.optimizer.build(self.compiled.trainable_variables)
            blends = recipe.blend and request.fine_tunes
            self._origins = (
                [keras.Variable(x, trainable=False) for x in model.get_weights()] if blends else []
            )
        moments = [each for each in self.compiled.optimizer.variables if each is not self._total_steps]
        self.variables = [*model.weights, *moments, *self._origins, *held]
        self.validate = Validation(self.compiled, self.heads, validation, recipe, hardware)

    def restore(self, checkpoint: bytes) -> None:
        """Go back to where an earlier process was."""
        self.progress, values = unpack(checkpoint, self.variables, self.heads, self.folder.name)
        self._assign(values)

    def run(self, steps: int) -> Run:
        """Take whatever is left of `steps`, saving after every epoch, every few minutes, and on a signal."""
        progress, epoch_steps, hardware = self.progress, self.recipe.steps_per_epoch, self.hardware
        self._announce(steps)
        with hardware.scope():
            self._total_steps.assign(float(steps))
        origin = time.monotonic() - progress.seconds
        bar = tqdm(
            total=steps,
            initial=progress.step,
            unit=" steps",
            disable=hardware.worker > 0 or None,
            leave=False,
        )

        def should_pause(loss: float) -> bool:
            bar.set_postfix_str(f"loss {loss:.5f}", refresh=False)
            bar.update()
            return bool(signals) or time.monotonic() - origin - progress.seconds > _CHECKPOINT_SECONDS

        with bar, _deferred_signals() as signals:
            if self.request.fine_tunes and progress.step == 0 and not progress.history:
                self._end_epoch(steps, 0.0, math.nan)  # so that the best model is never worse than the start
                hardware.broadcast(lambda: self._save(steps))
            while progress.step < steps:
                first = progress.history[-1].step if progress.history else 0
                end = min(steps, (progress.step // epoch_steps + 1) * epoch_steps)
                taken, loss = self._fit(progress.step, end, should_pause)
                progress.step += taken
                progress.loss_sum += taken * loss
                self._require_finite([loss, *self._values()])
                if progress.step == end:
                    self._end_epoch(steps, time.monotonic() - origin, progress.loss_sum / (end - first))
                progress.seconds = time.monotonic() - origin
                by_worker = np.eye(hardware.workers, dtype=np.int64)[hardware.worker] * max(
                    signals, default=0
                )
                received = int(hardware.all_reduce(by_worker).max())
                hardware.broadcast(lambda: self._save(steps))
                if received and progress.step < steps:
                    self.report(
                        f"Saved at step {progress.step:,} of {steps:,}. Run the same command to go on."
                    )
                    raise KeyboardInterrupt() if received == signal.SIGINT else SystemExit(128 + received)
            hardware.broadcast(lambda: self._finish(steps))
        return Run(self.folder.name, tuple(progress.history), self.monitor)

    def steps_that_fit(self, minutes: float, began: float) -> int:
        """How many steps fit, with their validations, into what is left of `minutes` since the time `began`.

        A few steps are timed once they are compiled, and then undone. However long getting ready has taken,
        training gets at least half of the minutes.
        """
        budget, untouched = 60 * minutes, self._values()
        trial = min(0.1 * budget, max(3.0, 0.015 * budget), 60.0)
        ends: list[float] = []

        def has_enough(_: float) -> bool:
            ends.append(time.monotonic())
            return len(ends) > _WARM_UP_STEPS and ends[-1] - ends[_WARM_UP_STEPS - 1] > trial

        with waiting("Timing a few steps"):
            self._fit(0, 2**30, has_enough)
        self._assign(untouched)
        if len(ends) <= _WARM_UP_STEPS:  # The loss was not finite, which the run itself will report.
            return self.recipe.steps_per_epoch
        with waiting("Compiling the validation"):
            self.validate.round(0)
        before = time.monotonic()
        self.validate.round(0)
        now = time.monotonic()
        step, pause = (
            np.diff(ends[_WARM_UP_STEPS - 1 :]).mean(),
            (now - before) * self.validate.rounds + _SAVE_SECONDS,
        )
        return steps_in(max(budget - (now - began), budget / 2), step, pause, self.recipe.steps_per_epoch)

    def _fit(self, start: int, stop: int, should_pause: Callable[[float], bool]) -> tuple[int, float]:
        """Take steps `start` to `stop`, and return how many were taken and their mean loss.

        `should_pause` gets that mean after each step. It ends early if that is true on any worker, or if the
        loss is not finite.
        """
        taken, loss = 0, math.nan

        def after_step(_: int, logs: dict[str, Any]) -> None:
            nonlocal taken, loss
            first_step.close()
            taken, loss = taken + 1, float(logs["loss"])
            wanted = should_pause(loss) or not math.isfinite(loss)
            self.compiled.stop_training = bool(self.hardware.all_reduce(np.array([wanted], np.int64))[0])

        callbacks = [keras.callbacks.LambdaCallback(on_train_batch_end=after_step)]
        with self.hardware.feed(self.batches, start) as data, ExitStack() as first_step:
            first_step.enter_context(waiting("Compiling the training step"))
            # Keras's own `fit`, because a set gives frames that need no check.
            keras.Model.fit(
                self.compiled,
                data,
                steps_per_epoch=stop - start,
                callbacks=callbacks,
                shuffle=False,
                verbose=0,
            )
        return taken, loss

    def _end_epoch(self, steps: int, seconds: float, loss: float) -> None:
        with self._blended():
            progress, monitor, scores = self.progress, self.monitor, self.validate()
        self._require_finite(scores)
        learning_rate = float(learning_rate_at(self.recipe, max(0, progress.step - 1), steps))
        epoch = Epoch.of([progress.step, seconds, learning_rate, loss, *scores], self.heads)
        progress.history.append(epoch)
        progress.loss_sum = 0.0
        trained = f"loss {loss:.4g}" if progress.step else "before training"
        best = ", best so far" if progress.step and epoch is monitor.best(progress.history) else ""
        self.report(
            f"Step {epoch.step:,}/{steps:,}: {trained}, validation {monitor.metric_name} "
            f"{monitor.score(epoch):.4g} "
            f"({monitor.baseline_name} {monitor.baseline(epoch):.4g}){best}"
        )

    def _save(self, steps: int) -> None:
        """The checkpoint goes last, so after a kill the rest is simply written again."""
        history = self.progress.history
        if history and history[-1].step == self.progress.step:
            if history[-1] is self.monitor.best(history):
                self._save_model(MODEL)
            if self.progress.step == steps:
                self._save_model(LAST_MODEL)
            self.folder.write_log(history)
            self.folder.add_to_tensorboard(history[-1])
            if self.progress.step < steps and time.monotonic() - self._plotted > _PLOT_SECONDS:
                self.folder.write_plot(history, self.monitor, steps)
                self._plotted = time.monotonic()
        self.folder.write(CHECKPOINT, pack(self.progress, self._values()))

    def _finish(self, steps: int) -> None:
        """Leave a whole folder, also when the run had ended before and a file has been lost since."""
        folder, history = self.folder, self.progress.history
        folder.write_log(history)
        folder.write_plot(history, self.monitor, steps)
        if not folder.holds_model(LAST_MODEL):
            self._save_model(LAST_MODEL)
        if not folder.holds_model(MODEL):
            if (best := self.monitor.best(history)) is not history[-1]:
                raise InputError(
                    f"{folder.name}/{MODEL}, from step {best.step:,}, is missing or damaged. "
                    f"{folder.name}/{LAST_MODEL} is the model of the last step."
                )
            self._save_model(MODEL)
            self.report(f"{folder.name}/{MODEL} was missing or damaged, and is restored from the checkpoint.")

    def _save_model(self, name: str) -> None:
        if not self._remembered:  # not at the start, because it reads from every recording
            for each in reversed(self.sources):  # The first has the last word on the format.
                self.model.remember(each.frames, each.recordings)
            self._remembered = True
        with self._blended():
            self.folder.write(name, self.model.save)

    @contextmanager
    def _blended(self) -> Iterator[None]:
        """Inside the block, the model has the weights that the recipe's `blend` asks for."""
        if not self._origins:
            yield
            return
        trained, share = self.model.get_weights(), self.recipe.blend
        starts = map(keras.ops.convert_to_numpy, self._origins)
        with self.hardware.scope():
            self.model.set_weights([a + share * (b - a) for a, b in zip(starts, trained, strict=True)])
        try:
            yield
        finally:
            with self.hardware.scope():
                self.model.set_weights(trained)

    def _announce(self, steps: int) -> None:
        split, done = self.validate.split, self.progress.step
        held_out = " held out" if split.frames is self.sources[0].frames else ""
        origins = " and ".join(
            each.frames.name if isinstance(each.frames, GeneratedSet) else f"{each.frame_count():,} frames"
            for each in self.sources
        )
        self.report(
            f"{steps:,} steps of {self.recipe.batch_size} clips from {origins}, at learning rates up to "
            f"{self.recipe.rate:g}. Validation clips: {len(self.validate.starts)}, from "
            f"{split.frame_count():,} frames{held_out}."
        )
        self.report(self.batches.sources[0].augmentation())
        if self._origins and (self.recipe.blend or 1) < 1:
            self.report(
                f"The model keeps {self.recipe.blend:.0%} of the change. `--blend 1` keeps all of it."
            )
        if signals := self.model.spec.signals:
            lacking = [each.frames.name for each in (*self.sources, split) if not each.frames.format.signals]
            missing = f" They are missing in {' and '.join(dict.fromkeys(lacking))}." if lacking else ""
            self.report(f"Signals: {', '.join(signals)}.{missing}")
        if self.model.loss_layer.fitted != "prediction":
            self.report(
                "Its forecasts keep the strength of the peaks. --no-keep-peaks gives the lowest RMSE."
            )
        if done >= steps:
            self.report(f"{self.folder.name} is already finished, after {steps:,} steps.")
        elif done:
            self.report(f"Resuming from step {done:,} of {steps:,}.")

    def _values(self) -> list[np.ndarray]:
        return [np.array(keras.ops.convert_to_numpy(each)) for each in self.variables]

    def _assign(self, values: list[np.ndarray]) -> None:
        with self.hardware.scope():
            for variable, value in zip(self.variables, values, strict=True):
                variable.assign(value)

    def _require_memory(self, plan: policy.Plan) -> None:
        """The batches that are read ahead, and on a CPU what the backward pass keeps, must fit."""
        network, recipe, size = self.model.network, self.recipe, self.batches.frame_size
        clips = recipe.batch_size // self.hardware.workers
        frames = recipe.clip_length * (READ_AHEAD + 2) + 2 * TURNS * (recipe.shot_length or 0)
        floats = 1.0 * clips * frames * network.cell.channels * math.prod(size)
        if self.hardware.kind == "cpu":
            kept_steps = (
                (plan.micro_batch or clips)
                * network.iterations
                * (1 if network.recompute else recipe.clip_length)
            )
            floats += kept_steps * network.rollout({}).floats(*size) * _KEPT_FOR_GRADIENTS
        cure = "Pass a smaller --batch-size, --clip-length or --crop."
        require_memory(4 * floats, f"A step on {recipe.batch_size:,} clips", cure)

    def _require_finite(self, values: list[Any]) -> None:
        if not all(np.isfinite(each).all() for each in values):
            kept = "No model had been saved"
            if self.progress.history:
                kept = f"{MODEL} is the good one from step {self.monitor.best(self.progress.history).step:,}"
            raise Diverged(
                f"Training stopped at step {self.progress.step:,}: the loss or the weights became NaN or "
                f"infinite. {kept}. Try a lower --rate in a new folder."
            )


def steps_in(seconds: float, step_seconds: float, pause_seconds: float, epoch_steps: int) -> int:
    """The most steps that fit into `seconds`, when a pause follows every epoch and the last step."""
    epochs, rest = divmod(seconds, epoch_steps * step_seconds + pause_seconds)
    return max(1, int(epochs) * epoch_steps + max(0, int((rest - pause_seconds) / step_seconds)))


def _added_loss(start: PredictiveModel | None) -> dict[str, Any]:
    """The arguments of `compile` for the further loss on frames that the user's model was compiled with."""
    if start is None or start.output_mode != "prediction" or getattr(start, "loss", None) is None:
        return {}
    return {"loss": start.loss, "loss_weights": start.get_compile_config()["loss_weights"]}


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Yield a list that gets the number of each Ctrl-C and SIGTERM. A second Ctrl-C is not put off."""
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    main = threading.current_thread() is threading.main_thread()  # Python gives signals to no other.
    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if main}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
