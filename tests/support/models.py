"""Small models and clips."""

import contextlib
import io
import os
import zipfile
from unittest import mock

import h5py
import keras
import numpy as np

import precnet_keras as pk

TINY = {
    "precnet": ("precnet_tiny", {}),
    "single_lstm": ("precnet_single_lstm_tiny", {}),
    "patches": ("precnet_patches", {"widths": (6, 8)}),
    "prednet": ("prednet_tiny", {}),
    "preludenet": ("preludenet_tiny", {"depth_delayed": True, "frames_at_once": 2}),
    "predrnn": ("predrnn_small", {"widths": (6, 6)}),
    "motion": ("precnet_motion", {}),
}


def lively(preset, **changes):
    """A model in which every weight matters: nothing is left at zero."""
    keras.utils.set_random_seed(0)
    model, rng = pk.build_model(preset, **changes), np.random.default_rng(0)
    model.set_weights([weight + rng.normal(0, 0.03, weight.shape) for weight in model.get_weights()])
    return model


def small(**changes):
    """An untrained PreCNet of two levels, with the same weights on every call."""
    keras.utils.set_random_seed(0)
    return pk.build_model("precnet_tiny", **{"widths": (4, 6)} | changes)


def smallest(**changes):
    """The same with one level, which is quicker to trace."""
    return small(widths=(4,), **changes)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, "uint8")


def stripes(count, length, height, width):
    """Colour clips that glide."""
    n, t, y, x, c = np.ogrid[:count, :length, :height, :width, :3]
    return np.uint8(127 + 60 * np.sin((x + t) / 2 + c + n) + 60 * np.cos((y - t / 2) / 2))


def weight_layout(model, folder):
    """The paths of the weights in a `.keras` file, and their order in the model, which a checkpoint has."""
    model.save(folder / "model.keras")
    with zipfile.ZipFile(folder / "model.keras") as archive:
        file, stored = h5py.File(io.BytesIO(archive.read("model.weights.h5"))), []
    file.visititems(lambda name, item: stored.append(name) if isinstance(item, h5py.Dataset) else None)
    return {"file": stored, "model": ["/".join(each.path.split("/")[-2:]) for each in model.weights]}


@contextlib.contextmanager
def dtype_policy(name):
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy("float32")


@contextlib.contextmanager
def uncompiled():
    """Run eagerly with plain convolutions, which for one step is far quicker than compiling."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, PRECNET_PATH="accelerator"))
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            stack.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
            tf.config.run_functions_eagerly(True)
        yield
