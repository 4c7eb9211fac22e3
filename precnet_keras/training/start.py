"""`train`: resolve what the user asked for, open the data and the run folder, and start the trainer."""

import dataclasses
import functools
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from precnet_keras.backend.current import BACKEND
from precnet_keras.backend.start import start_backend
from precnet_keras.catalog import pretrained
from precnet_keras.data_utils.generated.generated_set import GeneratedSet, Generator
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.loading import holds_pictures, name_of
from precnet_keras.models.losses import PixelLoss
from precnet_keras.recipes import Recipe
from precnet_keras.training import config
from precnet_keras.training.data import Source, Sources, mix_of, open_splits
from precnet_keras.training.history import Run
from precnet_keras.training.run_folder import SETTINGS, RunFolder, require_tensorboard
from precnet_keras.training.settings import Settings, began_untrained
from precnet_keras.training.trainer import Trainer


def _say(line: str) -> None:
    with tqdm.external_write_mode():
        print(line, flush=True)


def _are_pictures(source: Any, described: dict[str, Any]) -> bool:
    if isinstance(source, Generator):
        return holds_pictures(GeneratedSet(source, Recipe().clip_length, 1))
    return source is not None and holds_pictures(source, **described)


def train(
    data: Sources,
    out: str | os.PathLike[str],
    *,
    preset: str | keras.Model | None = None,
    init: str | os.PathLike[str] | keras.Model | None = None,
    recipe: str | Recipe | None = None,
    loss: PixelLoss | None = None,
    widths: Sequence[int] | None = None,
    level_weights: Sequence[float] | None = None,
    val: Source = None,
    steps: int | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    strategy: Any = "auto",
    size: tuple[int, int] | None = None,
    fps: float | None = None,
    axes: str | None = None,
    variable: str | None = None,
    missing: float | Sequence[float] | None = None,
    data_units: str | None = None,
    interval: float | None = None,
    no_echo: float | Sequence[float] | None = None,
    palette: str | os.PathLike[str] | None = None,
    zr: Sequence[float] | None = None,
    signals: str | os.PathLike[str] | np.ndarray | None = None,
    tensorboard: bool = False,
    report: Callable[[str], object] = _say,
    **changes: Any,
) -> Run:
    """Train into the folder `out`, or go on with the same run if it is already there, also for longer.

    With no `preset`, `init` or `recipe`, pictures fine-tune `precnet_motion`. Measurements, or an option that
    only another network has, train a PreCNet from nothing.

    Ctrl-C and SIGTERM save the run, and then raise `KeyboardInterrupt` and `SystemExit`.

    Args:
        data: Anything that `open_data` takes: a path or an address, a set, a generator or an array. Or a
            function `(rng, length)` that makes a clip; or a list of (source, share) to mix. A recipe that
            makes its own clips takes the path of its material, or None.
        preset: A name in `PRESETS`, or a model to train a copy of: one of ours, or any Keras model from the
            frames seen to the next frame or to several. By default, the recipe's preset.
        init: A trained model to fine-tune, or what `load_model` takes. `paper` and `safe` set the recipe's
            field of this name.
        recipe: A name in `RECIPES`, or a `Recipe`. By default, the architecture's own for this machine.
        loss, widths, level_weights: As for `build_model`. They are saved with the model.
        val: Validation data. By default the folder's `val` set, or else the tail of every recording.
        steps, epochs, minutes: The length of the run; give at most one. By default, the recipe's epochs.
        seed: Fixes the first weights, the order of the clips, and their crops and flips.
        strategy: `auto`, `one`, `mirrored`, `multi-worker`, `tpu:NAME`, a `tf.distribute.Strategy`, or on
            JAX a `keras.distribution.DataParallel`.
        size, fps, axes, variable, missing, data_units, interval, no_echo, palette, zr, signals: As for
            `open_data`. A model learns the signals of its first source.
        tensorboard: Also log to `out/tensorboard`.
        report: Gets each line of the run's account of itself.
        **changes: Fields of the recipe to change, such as `batch_size=8`, and `horizon=N` to learn to
            forecast N frames. `iterations=N` learns with settling.
            For a PreludeNet, also `depth_delayed`, `frames_at_once`, `static` and
            `depth_error`. For `preludenet_motion`, `fov` and `camera_height`. For `precnet_motion`,
            `keep_peaks`.
    """
    began = time.monotonic()
    config.check_length(steps, epochs, minutes, seed)
    if tensorboard:
        require_tensorboard()
    BACKEND.grow_gpu_memory()
    start_backend()
    hardware = BACKEND.hardware(strategy)
    report = report if hardware.worker == 0 else lambda _: None
    changes |= {"loss": loss, "widths": widths, "level_weights": level_weights}
    described: dict[str, Any] = {"axes": axes, "variable": variable, "missing": missing, "zr": zr}
    described |= {"data_units": data_units, "interval": interval, "no_echo": no_echo, "palette": palette}
    asking = functools.partial(config.Request.of, seed=seed, steps=steps, epochs=epochs, minutes=minutes)
    request, mix = asking(preset, init, recipe, changes, out), mix_of(data)
    chosen, first = config.choose_recipe(request, hardware), mix[0][0]

    with ExitStack() as stack:
        # Only the chief touches the folder, so the other workers need no shared disk.
        folder = RunFolder(out, tensorboard, report)
        hardware.broadcast(lambda: folder.open(stack))
        stored = hardware.broadcast(lambda: folder.read(SETTINGS))
        if request.leaves_the_model_open and not began_untrained(stored) and _are_pictures(first, described):
            request = asking(None, pretrained.keras_file(pretrained.DEFAULT), None, changes, out)
            request = dataclasses.replace(request, init=pretrained.DEFAULT, weights_vary=True)
            chosen = config.choose_recipe(request, hardware)
        earlier = Settings.decode(stored, folder.name, request, chosen) if stored else None
        checkpoint = hardware.broadcast(folder.read_checkpoint)
        resumed = earlier if checkpoint else None
        chosen = resumed.recipe if resumed else chosen
        config.check_batch(chosen, hardware)
        report(f"Training on {hardware}: {request.title(chosen)}.")

        if first is None and not chosen.generator:
            raise InputError("Give the footage to train on.")
        if resumed and isinstance(first, str | os.PathLike):  # even if the default size has changed since
            size = size or resumed.frame_size
        size = size or config.needed_size(request.spec(chosen), first, axes=axes, variable=variable)
        options: dict[str, Any] = described | {"size": size, "fps": fps, "signals": signals}
        options["horizon"] = request.recipe_changes.get("horizon")
        sources, validation = open_splits(stack, mix, val, chosen, request.like, **options)
        with hardware.scope():
            if resumed:
                model = resumed.model(request)
            else:
                model = config.make_model(request, chosen, sources[0].frames.format.channels)
                model = config.for_measurements(model, request, sources[0].frames)
                if sources[0].frames.format.signals and not model.spec.signals:
                    model = model.with_signals(sources[0].frames)
                chosen = config.scale_learning_rate(chosen, model, request.fine_tunes)
                chosen = config.blend_if_little(chosen, model, sources)
        settings = Settings.of(request, model, chosen, sources, validation)
        longer = earlier and earlier.longer(request, chosen)
        if earlier:
            earlier.check_same(settings, folder.name, any_length=bool(longer))

        length = (longer or resumed.steps) if resumed else request.length(chosen)
        trainer = Trainer(model, chosen, sources, validation, folder, hardware, request, length, report)
        if resumed:
            trainer.restore(checkpoint)
        if longer or not resumed:
            name = name_of(first) if isinstance(first, str | os.PathLike) else sources[0].frames.name
            about = {"hardware": str(hardware), "run": request.title(chosen), "data": name}
            ours = settings.encode(length or trainer.steps_that_fit(minutes or 0, began), about)
            hardware.broadcast(lambda: folder.write(SETTINGS, ours))
        # From the chief's file, so that a worker that was started with other data or options is refused.
        agreed = Settings.decode(
            hardware.broadcast(lambda: folder.read(SETTINGS)), folder.name, request, chosen
        )
        agreed.check_same(settings, folder.name)
        run = trainer.run(agreed.steps)
    report(str(run))
    return run
