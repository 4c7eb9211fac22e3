"""One step of a model, with its state as inputs and outputs, for programs that have no Keras."""

import dataclasses
import importlib.util
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops, tree

from precnet_keras.backend import policy
from precnet_keras.backend.current import BACKEND
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.memory import require_memory
from precnet_keras.data_utils.io.progress import waiting
from precnet_keras.data_utils.types import SOFTWARE
from precnet_keras.data_utils.wording import counted
from precnet_keras.inference.forecaster import Forecastable, as_forecaster
from precnet_keras.layers.fast_conv.mode import fast_conv, unfused
from precnet_keras.layers.frames import to_network_frames, with_channels_of
from precnet_keras.layers.rollout import Readout
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.writers.outputs import FOLDER, kind_of, new_outputs

_COPIES_OF_UNITS = 4  # An export's peak memory, in multiples of all the units of one step.
_MOST_STEPS = 32  # Each adds a copy of the network's operations to the graph.
_AHEAD = {"prediction": "forecast", "uncertainty": "forecast_uncertainty"}


def export(
    model: Forecastable,
    path: str | os.PathLike[str],
    size: tuple[int, int] | None = None,
    *,
    channels: int | None = None,
    steps: int = 1,
    overwrite: bool = True,
) -> None:
    """Write ONNX if `path` ends in `.onnx`, or else a SavedModel folder.

    The inputs are `frame`, float32 in [0, 1] of (1, height, width, channels), and the state. The outputs are
    `prediction`, of the next frame; the model's other results, such as `uncertainty` or `depth`; and
    `next_<name>` for each input of the state. A stream starts from zeros. It computes in float32, whatever
    the model's precision. A model with signals also takes `signals`, of (1, steps, columns).

    Args:
        model: One of ours, any Keras model that `evaluate` scores, or the path or name of either.
        size: (height, width). By default, the size that the model was trained on.
        channels: 1 makes a colour model take and give grey frames.
        steps: Above 1, it also gives a `forecast` of so many frames, and their `forecast_uncertainty`.
        overwrite: Replace an earlier export. Anything else at `path` is always refused.
    """
    BACKEND.require_export()
    if not 1 <= steps <= _MOST_STEPS:
        raise InputError(f"An export forecasts from 1 to {_MOST_STEPS} steps, but got {steps}.")
    model = as_forecaster(model).network_model("exported")
    onnx, cell = kind_of(Path(path)) == ".onnx", model.network.cell
    if onnx and not importlib.util.find_spec("tf2onnx"):
        raise InputError(f'{path} needs the onnx extra: pip install ".[onnx]" in a clone of precnet-keras.')
    frame_format = model.spec.usual_format
    height, width = size or (frame_format.height, frame_format.width)
    if min(height, width) < 1:
        raise InputError(f"A frame must be at least 1x1, but got {height}x{width}.")
    if model.spec.size not in (None, (height, width)):
        raise InputError("{} takes only frames of {}x{}.".format(model.name, *model.spec.size))
    channels = channels or cell.channels
    if channels != cell.channels and (channels, cell.channels) != (1, 3):
        raise InputError(f"{model.name} takes {counted(cell.channels, 'channel')}, and not {channels}.")
    if model.network.compute_dtype != "float32":  # ONNX has few operations for the short types.
        model = model.with_network(dtype="float32")
    needed = _COPIES_OF_UNITS * 4.0 * model.network.rollout({}).floats(height, width)
    require_memory(needed, f"Exporting at {height}x{width}", "Choose a smaller --size.")
    exported = dataclasses.replace(
        frame_format, height=height, width=width, channels=channels, signals=model.spec.signals
    )
    kinds = [".onnx", ".savedmodel", ".tf", FOLDER]
    with new_outputs([Path(path)], kinds, overwrite=overwrite) as [draft], waiting("Exporting"):
        step, metadata = (
            _one_step(model, height, width, channels, steps, onnx),
            json.dumps(dataclasses.asdict(exported)),
        )
        (_write_onnx if onnx else _write_saved_model)(step, draft, metadata)


def _one_step(model: PredictiveModel, height: int, width: int, channels: int, steps: int, onnx: bool) -> Any:
    import tensorflow as tf

    cell = model.network.cell
    units, signals = cell.units(), model.spec.signals
    heads = [*model.heads, *cell.results]
    rollout = model.network.rollout(
        {"prediction": Readout("Ahat0")} | {unit: Readout(unit) for unit in heads}
    )
    first, first_outputs = rollout.start(rollout.kernels(), 1, height, width)
    with fast_conv(onnx and policy.plan(model.network, "stream").fast_conv), unfused():
        weights = tree.map_structure(ops.convert_to_numpy, rollout.kernels())
    # The state crosses the boundary as its difference from the first state, so that zeros are a fresh start.
    origins = dict(zip(_names(first), map(ops.convert_to_numpy, tree.flatten(first)), strict=True))

    def constant(x: Any) -> Any:
        return tf.constant(np.asarray(x))

    def afresh(kernels: Any, frame: Any) -> dict[str, Any]:
        """A static model's heads, which come from this frame alone, repeated as in its training."""
        state, after = tree.map_structure(constant, (first, first_outputs))
        for _ in range(model.still_steps):
            before = after
            state, after = rollout.step(kernels, state, frame)
        return {unit: (after if units[unit].sees_frame else before)[unit] for unit in heads}

    def step(shown: Any, *given: Any) -> dict[str, Any]:
        rows, given = (
            (ops.unstack(given[0], steps, axis=1), given[1:]) if signals else ([None] * steps, given)
        )
        kernels, frame = tree.map_structure(constant, weights), to_network_frames(shown, cell.channels)
        parts = [x + origin if origin.any() else x for x, origin in zip(given, origins.values(), strict=True)]
        state, results = rollout.step(kernels, tree.pack_sequence_as(first, parts), frame, False, rows[0])
        ahead, later = [dict(results)], state
        for row in rows[1:]:
            later, outputs = rollout.step(kernels, later, frame, True, row)
            ahead.append(outputs)
        for name in _AHEAD.keys() & results.keys() if steps > 1 else ():
            results[_AHEAD[name]] = ops.stack([each[name] for each in ahead], axis=1)
        results |= {
            name: with_channels_of(shown, results[name])
            for name in results.keys() & {"prediction", "forecast"}
        }
        for (name, origin), x in zip(origins.items(), tree.flatten(state), strict=True):
            results[f"next_{name}"] = x - origin if origin.any() else x
        return results | afresh(kernels, frame) if model.static else results

    shapes: dict[str, Any] = {"frame": (1, height, width, channels)} | (
        {"signals": (1, steps, len(signals))} if signals else {}
    )
    shapes |= {name: origin.shape for name, origin in origins.items()}
    signature = [tf.TensorSpec(shape, name=name) for name, shape in shapes.items()]
    return tf.function(step, input_signature=signature, autograph=False)


def _names(state: Any, prefix: str = "state") -> list[str]:
    """A name for each map of a state, such as `state_r_0`."""
    if not isinstance(state, tuple | list):
        return [prefix.lower()]
    fields = getattr(state, "_fields", range(len(state)))
    return [
        name for field, part in zip(fields, state, strict=True) for name in _names(part, f"{prefix}_{field}")
    ]


def _write_saved_model(step: Any, path: Path, frame_format: str) -> None:
    import tensorflow as tf

    module = tf.Module()
    module.step, module.frame_format = step, tf.Variable(frame_format, trainable=False)
    tf.saved_model.save(module, os.fspath(path), signatures=step)


def _write_onnx(step: Any, path: Path, frame_format: str) -> None:
    from precnet_keras.exporting.onnx_graph import converted

    graph = converted(step)
    graph.metadata_props.add(key="frame_format", value=frame_format)
    graph.metadata_props.add(key="software", value=SOFTWARE)
    path.write_bytes(graph.SerializeToString())
