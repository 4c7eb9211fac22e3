"""Read the Keras 2 files of the original PreCNet and PredNet programs, as data only."""

import inspect
import json
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.layers import Network, PreCNet, PredNet
from precnet_keras.models.predictive import PredictiveModel

_NETWORKS = {"PreCNet": PreCNet, "PredNet": PredNet}
# The originals' separate convolutions that each of ours holds side by side.
_GATES = {
    "down": ("id", "fd", "cd", "od"),
    "up": ("iu", "fu", "cu", "ou"),
    "lstm": ("i", "f", "c", "o"),
    "ahat": ("ahat",),
    "a": ("a",),
}


def original_names(convolution_name: str) -> list[str]:
    """`down_1` -> `layer_id_1`, `layer_fd_1`, `layer_cd_1`, `layer_od_1`."""
    kind, level = convolution_name.split("_")
    return [f"layer_{gate}_{level}" for gate in _GATES[kind]]


def read_original(path: Path, saved_by: str | None = None) -> PredictiveModel:
    """A frame model from a whole `.h5` model, or from either file of a weights and JSON pair."""
    weights = _weights_for(path) if path.suffix.lower() == ".json" else path
    try:
        with h5py.File(weights, "r") as file:
            text = (
                file.attrs.get("model_config")
                or (path if path != weights else _description_for(path)).read_bytes()
            )
            groups = file.get("model_weights", file)
            stated = groups.attrs.get("backend", file.attrs.get("backend"))
            return _build(
                json.loads(text), groups, weights, np.asarray(stated, str).item() if stated else saved_by
            )
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise InputError(f"{path} is not a readable PreCNet or PredNet checkpoint ({error}).") from error


def _description_for(weights: Path) -> Path:
    """`x_weights-y.hdf5` goes with `x_model-y.json` or else `x_model.json`, and `x.hdf5` with `x.json`.

    PredNet's own download keeps the JSON one folder above `tensorflow_weights`.
    """
    own, base = (re.sub(f"(?i)(.*)weights{rest}", r"\g<1>model", weights.stem) for rest in ("", ".*"))
    folder = weights.absolute().parent
    names = [f"{stem}.json" for stem in (own, weights.stem, base)]
    return _other_half(weights, names, [folder, folder.parent])


def _weights_for(description: Path) -> Path:
    own, folder = re.sub("(?i)(.*)model", r"\g<1>weights", description.stem), description.parent
    names = [stem + suffix for stem in (own, description.stem) for suffix in (".hdf5", ".h5")]
    return _other_half(description, names, [folder / "tensorflow_weights", folder])


def _other_half(path: Path, names: list[str], folders: list[Path]) -> Path:
    """The file of the first of these names, in any case, that one of the folders holds."""
    held = {each.name.lower(): each for folder in reversed(folders) for each in folder.glob("*")}
    if found := next((held[name.lower()] for name in names if name.lower() in held), None):
        return found
    raise InputError(f"{path} is not a whole PreCNet or PredNet model, and there is no {names[0]} beside it.")


def _build(description: Any, groups: h5py.Group, path: Path, saved_by: str | None) -> PredictiveModel:
    entries = description["config"]["layers"]
    found = [entry for entry in entries if entry["class_name"] in _NETWORKS]
    if len(found) != 1:
        raise InputError(f"{path} is a model of another kind: it has {len(found)} PreCNet or PredNet layers.")
    config, kind = found[0]["config"], _NETWORKS[found[0]["class_name"]]
    accepted = set(inspect.signature(kind).parameters) - {"output_mode", "extrap_start_time", "kwargs"}
    arguments = {key: value for key, value in config.items() if key in accepted}
    stored = _datasets(groups[config["name"]])
    for key, sizes in arguments.items():  # before any memory is taken for them
        axis = 0 if key.endswith("filt_sizes") else -1
        largest = max(array.shape[axis] for array in stored.values() if array.ndim == 4)
        if key.endswith("sizes") and max(sizes, default=0) > largest:
            raise InputError(
                f"{path} does not fit its description: it has nothing as large as {key}={sizes}."
            )
    network = kind(**arguments, output_mode="prediction", return_sequences=True, name="network")
    arrays = _fused(network, stored, path)
    if saved_by not in ("tensorflow", "theano"):
        raise InputError(
            f"{path} does not say whether TensorFlow or Theano saved it, and their kernels differ. Run "
            "`precnet convert` with --saved-by tensorflow or --saved-by theano."
        )
    for convolution in network.cell.convolutions():
        kernel, bias = arrays[convolution.name]
        # Theano convolves, where TensorFlow correlates.
        convolution.set_weights([kernel[::-1, ::-1] if saved_by == "theano" else kernel, bias])

    level_weights = None
    for entry in entries:
        if entry["class_name"] == "TimeDistributed":
            stored = _datasets(groups[entry["config"]["name"]])
            level_weights = next(value[:, 0] for key, value in stored.items() if key.endswith("kernel"))
    sides = entries[0]["config"]["batch_input_shape"][2:]
    height, width = sides[1:] if config.get("data_format") == "channels_first" else sides[:2]
    frame_format = FrameFormat(height or 128, width or 160, network.cell.channels)
    return PredictiveModel(network, level_weights, frame_format=frame_format, name=kind.__name__.lower())


def _datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Every array below a group that is stored in the file itself, by a name like `layer_i_0/kernel`."""
    found = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and not item.external and not item.is_virtual:
            found["/".join(name.partition(":")[0].split("/")[-2:])] = item

    group.visititems(note)
    return found


def _fused(network: Network, stored: dict[str, h5py.Dataset], path: Path) -> dict[str, list[np.ndarray]]:
    arrays: dict[str, list[np.ndarray]] = {}
    for convolution in network.cell.convolutions():
        arrays[convolution.name] = []
        for weight in (convolution.kernel, convolution.bias):
            shape = (*weight.shape[:-1], convolution.filters)
            gates = []
            for name in (f"{layer}/{weight.name}" for layer in original_names(convolution.name)):
                if name not in stored or stored[name].shape != shape:
                    actual = f"has shape {stored[name].shape}" if name in stored else "is missing"
                    raise InputError(
                        f"{path} does not fit its description: {name} {actual}, but should be {shape}."
                    )
                gates.append(stored.pop(name)[()])
            arrays[convolution.name].append(np.concatenate(gates, axis=-1))
    if stored:
        raise InputError(f"{path} does not fit its description, which has no place for {min(stored)}.")
    return arrays
