"""Load a model from whatever names one, and save it safely."""

import dataclasses
import os
import re
import shutil
import zipfile
from contextlib import ExitStack
from pathlib import Path

import keras

from precnet_keras.catalog import pretrained
from precnet_keras.catalog.presets import PRESETS
from precnet_keras.data_utils.io.atomic import scratch_folder, staged
from precnet_keras.data_utils.io.errors import InputError, WriteError
from precnet_keras.layers import Network
from precnet_keras.models.keras2_import import read_original
from precnet_keras.models.predictive import PredictiveModel


def load_model(source: str | os.PathLike[str], saved_by: str | None = None) -> PredictiveModel:
    """A model that returns frames, ready to predict or to compile and train.

    No code is ever run from the file. To go on with a saved optimiser, use `keras.saving.load_model`.

    Args:
        source: A `.keras` file or the run folder that holds it; a whole `.h5` model of the original programs,
            or their `_weights.hdf5` beside its `_model.json`; or the name of a pretrained model.
        saved_by: `tensorflow` or `theano`, for original weights that do not say which backend saved them.
    """
    if pretrained.is_meant(source):
        name, source = str(source), pretrained.keras_file(str(source))
        if not source.is_file():
            with pretrained.original_file(name) as original:
                convert(original, source, pretrained.PUBLISHED_FPS)
    path = Path(source)
    if path.is_dir():
        path /= "model.keras"
    if not path.is_file():
        hint = "A preset has no weights until it is trained. " if source in PRESETS else ""
        raise InputError(
            f"{path} does not exist. {hint}The pretrained models are: {', '.join(pretrained.NAMES)}."
        )
    return (
        as_frame_model(read_keras(path), path)
        if path.suffix.lower() == ".keras"
        else read_original(path, saved_by)
    )


def save_model(model: keras.Model, path: str | os.PathLike[str]) -> None:
    """Like `model.save`, but a failure or a kill leaves any earlier file whole."""
    if Path(path).suffix != ".keras":
        raise InputError(f"{path} must end in .keras.")
    with staged(path, replace=True) as draft:
        model.save(draft)


def convert(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    fps: float | None = None,
    saved_by: str | None = None,
) -> PredictiveModel:
    """Save any model that `load_model` reads as a `.keras` file, noting the rate that it was trained at."""
    model = load_model(source, saved_by)
    if fps:
        model.frame_format = dataclasses.replace(model.spec.usual_format, fps=fps)
    save_model(model, destination)
    return model


def read_keras(path: Path) -> keras.Model:
    """Any model in a `.keras` file, as saved but without its optimiser. No code is run from the file."""
    try:
        with zipfile.ZipFile(path), ExitStack() as stack:
            readable = path
            if path.suffix != ".keras":  # Keras insists on a lower-case extension
                readable = shutil.copyfile(path, stack.enter_context(scratch_folder()) / "model.keras")
            return keras.saving.load_model(readable, compile=False, safe_mode=True)
    except (InputError, WriteError):
        raise
    except (zipfile.BadZipFile, OSError, KeyError, NotImplementedError, TypeError, ValueError) as error:
        if missing := re.search(r"Could not locate \w+ '(.+?)'", str(error)):
            raise InputError(
                f"{path} needs {missing[1]}, which is not registered. Import the file that defines it first, "
                "which a command does with --import FILE.py."
            ) from error
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not a readable .keras model ({cause[:200]}).") from error


def first_network(model: keras.Model) -> Network | None:
    """The network of ours that a model feeds its input straight to, if there is one."""
    first = next((each for each in model.layers if not isinstance(each, keras.layers.InputLayer)), None)
    return first if isinstance(first, Network) else None


def as_frame_model(model: keras.Model, name: object) -> PredictiveModel:
    """The model that returns frames, from one of ours or from a network that the user has wired up."""
    if isinstance(model, PredictiveModel):
        plain = model.output_mode == "prediction" and model.extrap_start_time is None
        return model if plain else model.variant(output_mode="prediction", extrap_start_time=None)
    if network := first_network(model):
        return PredictiveModel(network.copy(return_sequences=True, extrap_start_time=None))
    raise InputError(
        f"{name} is a Keras model of another kind: it does not feed its input straight to one of our "
        "networks. "
        "Load it with keras.saving.load_model."
    )
