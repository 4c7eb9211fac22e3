"""Check and time the package on whatever device the backend finds, and print a table for the docs.

It runs on each backend that is installed, or on the one that `KERAS_BACKEND` names, and needs PyTorch for the
peer. On a machine that has only a CPU, it checks the accelerator's path there, and times small inputs. It
stops starting new rows when its time is up, and exits with 1 if a check failed.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from contestants import Case, ours, peer

from precnet_keras.catalog.presets import PRESETS
from precnet_keras.cli import options, quiet

REFERENCE = Path(__file__).parents[1] / "tests" / "samples" / "reference"
ARCHITECTURES = (
    "precnet_tiny",
    "precnet_single_lstm_tiny",
    "prednet_tiny",
    "preludenet_tiny",
    "precnet_motion",
)
Result = tuple[str, bool]  # what was measured, and whether that passes


def stripes(count: int, height: int, width: int) -> np.ndarray:
    """Clips of three frames that glide."""
    n, t, y, x, c = np.ogrid[:count, :3, :height, :width, :3]
    return np.uint8(127 + 60 * np.sin((x + t) / 2 + c + n) + 60 * np.cos((y - t / 2) / 2))


def parity(name: str, file: str, full_precision: bool) -> Result:
    """Predictions against those of the authors' program. TF32 keeps 10 of a float's 23 bits in products."""
    import keras

    import precnet_keras as pk

    if keras.backend.backend() == "jax":
        import jax

        set_precision = partial(jax.config.update, "jax_default_matmul_precision")
        choices: tuple[object, object] = "highest", None
    elif keras.backend.backend() == "torch":
        import torch

        set_precision, choices = partial(setattr, torch.backends.cudnn, "allow_tf32"), (False, True)
    else:
        import tensorflow as tf

        set_precision, choices = tf.config.experimental.enable_tensor_float_32_execution, (False, True)
    set_precision(choices[0 if full_precision else 1])
    want = np.load(REFERENCE / f"{name}.npz")
    gap = np.abs(
        pk.load_model(REFERENCE / file).predict(want["frames"], verbose=0) - want["prediction"]
    ).max()
    set_precision(choices[1])
    return f"largest difference {gap:.1e}", gap < (1e-5 if full_precision else 1e-2)


def uneven_batches(preset: str, policy: str = "float32") -> Result:
    """`fit` on a whole batch and then on a short one of another size, and a reload with the optimiser."""
    import keras

    import precnet_keras as pk

    keras.config.set_dtype_policy(policy)
    keras.utils.set_random_seed(0)
    model = pk.build_model(preset, widths=(4, 4))
    model.compile("adam")
    keras.config.set_dtype_policy("float32")
    before = model.get_weights()
    batches = [stripes(2, 16, 24), stripes(1, 12, 20)] * 4
    data = ((clips, 1 + clips[..., 0] / np.float32(8)) if model.heads else (clips,) for clips in batches)
    [loss] = model.fit(data, shuffle=False, verbose=0).history["loss"]
    moved = max(np.abs(new - old).max() for new, old in zip(model.get_weights(), before, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.keras"))
        steps = int(keras.saving.load_model(Path(folder, "model.keras")).optimizer.iterations)
    return f"loss {loss:.4f}, XLA {'on' if model.jit_compile else 'off'}", bool(
        0 < moved < 1 and loss > 0 and steps > 0
    )


def whole_run(policy: str) -> Result:
    """`pk.train` through a validation and a save, and then a stream from the saved model."""
    import keras

    import precnet_keras as pk

    keras.config.set_dtype_policy(policy)
    clips = stripes(8, 16, 24)
    with tempfile.TemporaryDirectory() as folder:
        run = pk.train(
            clips, folder, preset="precnet_tiny", widths=(4, 4), steps=4, clip_length=3, report=lambda _: None
        )
        keras.config.set_dtype_policy("float32")
        gap = np.abs(
            pk.forecast(run.model, clips[:1, :2]) - run.model.predict(clips[:1], verbose=0)[:, 2:]
        ).max()
    return f"validation MSE {run.best.val_mse:.4f}, stream within {gap:.0e}", gap < 1e-2


def speed(case: Case, calls: int) -> Result:
    """Each side's best of three rounds, taken in turn. Their first outputs must agree."""
    sides = [ours(case), peer(case)]
    agree = np.allclose(*(side() for side in sides), atol=1e-2)
    best = [0.0, 0.0]
    for _ in range(3):
        for index, side in enumerate(sides):
            began = time.perf_counter()
            for _ in range(calls):
                side()
            best[index] = max(best[index], calls / (time.perf_counter() - began))
    return f"{best[0]:.2f} steps a second, the peer {best[1]:.2f}: {best[0] / best[1]:.2f} times", agree


def preset_speed(preset: str, batch: int) -> Result:
    """Frames a second in prediction and in training, once compiled."""
    import keras

    import precnet_keras as pk

    model, rates = pk.build_model(preset), []
    model.compile("adam")
    clips = Case(preset, "train", batch).clips()[..., : model.spec.channels]
    if batch == 1:  # A CPU only shows that it runs.
        clips = clips[:, :3, :32, :48]
    for call in (model.predict_on_batch, model.train_on_batch):
        finite = all(np.isfinite(x).all() for x in keras.tree.flatten(call(clips)))
        rates.append(clips[:, :, 0, 0, 0].size / min(timeit.repeat(partial(call, clips), number=1, repeat=3)))
        if not finite:
            return f"{call.__name__} gave NaN", False
    return "{:.0f} frames a second predicted, {:.0f} trained".format(*rates), True


def checks(on_cpu: bool) -> Iterator[tuple[str, partial[Result]]]:
    """The rows of the table, the most telling first."""
    for name, file in (("precnet_rgb", "precnet_rgb.h5"), ("prednet_rgb", "prednet_rgb_weights.hdf5")):
        yield f"Parity of {name}, in full float32", partial(parity, name, file, True)
        yield f"Parity of {name}, by default (TF32 on recent GPUs)", partial(parity, name, file, False)
    for preset in ("precnet_tiny",) if on_cpu else ("precnet", "precnet_small"):
        for task in ("predict", "train"):
            case = (
                Case(preset, task, 1, 3, per_batch=True) if on_cpu else Case(preset, task, 4, per_batch=True)
            )
            yield (
                f"{preset}, {task}, {case.batch} x {case.frames} frames",
                partial(speed, case, 1 if on_cpu else 10),
            )
    for preset in ARCHITECTURES:
        yield f"{preset}: a short batch, another size, a reload", partial(uneven_batches, preset)
    for policy in ("mixed_bfloat16", "mixed_float16"):
        yield f"precnet_tiny: the same in {policy}", partial(uneven_batches, "precnet_tiny", policy)
        yield f"pk.train and a stream in {policy}", partial(whole_run, policy)
    for preset in PRESETS:
        yield f"{preset}: its speed", partial(preset_speed, preset, 1 if on_cpu else 4)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--minutes", type=options.positive, default=20, help="for each backend, after which no row starts"
    )
    minutes = parser.parse_args().minutes
    if "KERAS_BACKEND" not in os.environ:
        found = [name for name in ("tensorflow", "jax", "torch") if importlib.util.find_spec(name)]
        command = [sys.executable, __file__, f"--minutes={minutes}"]
        return max(subprocess.call(command, env=os.environ | {"KERAS_BACKEND": name}) != 0 for name in found)
    deadline = time.monotonic() + 60 * minutes
    quiet.load_keras()
    import keras

    from precnet_keras.backend.current import BACKEND

    device, failures = (BACKEND.accelerator() or "cpu").upper(), 0
    print(f"\nOn a {device}, with Keras {keras.__version__} and {keras.backend.backend()}.\n")
    print("| Check | Result | Passes |\n|---|---|---|")
    for name, check in checks(device == "CPU"):
        if time.monotonic() > deadline:
            print(f"| {name} | out of time | not run |")
            continue
        # The accelerator's path is checked on a CPU too, but timing it there would say nothing.
        os.environ["PRECNET_PATH"] = "" if check.func is speed else "accelerator"
        try:
            result, passes = check()
        except Exception as error:  # Time on an accelerator is dear, so one failure must not hide the rest.
            result, passes = f"{type(error).__name__}: {' '.join(str(error).split())[-200:]}", False
            keras.config.set_dtype_policy("float32")
        failures += not passes
        print(f"| {name} | {result} | {'yes' if passes else 'NO'} |", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())
