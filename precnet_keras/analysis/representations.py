"""What a network's units hold about each of some clips, as arrays to compare and to decode."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from numpy.typing import ArrayLike

from precnet_keras import stimuli
from precnet_keras.data_utils.io.archives import in_natural_order, is_hidden
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.memory import require_memory
from precnet_keras.data_utils.loading import open_data, too_few_frames
from precnet_keras.data_utils.sequences import clip_starts
from precnet_keras.inference.clamps import Clamp
from precnet_keras.inference.probing import probe_stream
from precnet_keras.layers.frames import as_floats, as_frames
from precnet_keras.models.predictive import PredictiveModel

PIXELS = "pixels"


def representations(
    model: PredictiveModel,
    clips: ArrayLike,
    units: str | Sequence[str],
    *,
    grid: int | tuple[int, int] = 4,
    frames: int = 1,
    clamp: Clamp = None,
) -> dict[str, np.ndarray]:
    """Each unit once the network has seen a clip: {name: (clips, rows, columns, channels)}.

    Args:
        units: Names from `list_units`. `pixels` is the control: the last two frames, side by side.
        grid: Each map is averaged over so many rows and columns of cells, or fewer if it is smaller.
        frames: It is also averaged over so many of the last frames.
        clamp: As for `probe`.
    """
    names, cells = [units] if isinstance(units, str) else list(units), np.broadcast_to(grid, 2).tolist()
    stream = probe_stream(model, [name for name in names if name != PIXELS], clamp=clamp)
    clips = as_frames(clips)
    length = stream.checked(clips, "batch, time, height, width").shape[1]
    stimuli.require_count(1, frames=frames, rows=cells[0], columns=cells[1])
    if frames > length:
        raise InputError(f"The clips have {length} frames, so {frames} cannot be averaged.")
    found: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for batch in stream.batches(len(clips)):
        steps = []
        for t in range(length):
            stream.take_in(clips[batch, t])
            if t >= length - frames:
                pixels = as_floats(np.concatenate([clips[batch, max(t - 1, 0)], clips[batch, t]], axis=-1))
                maps = next(stream.extrapolate()) | {PIXELS: pixels}
                steps.append({name: _pooled(maps[name], cells) for name in names})
        for name in names:
            found[name].append(np.mean([step[name] for step in steps], axis=0))
    return {name: np.concatenate(parts) for name, parts in found.items()}


def _pooled(maps: np.ndarray, cells: Sequence[int]) -> np.ndarray:
    for axis, count in zip((1, 2), cells, strict=True):
        parts = np.array_split(maps, min(count, maps.shape[axis]), axis)
        maps = np.stack([part.mean(axis) for part in parts], axis)
    return maps


def untrained(model: PredictiveModel, seed: int = 0) -> PredictiveModel:
    """The same model with the weights that `build_model` would start it from, as a control.

    This sets Keras's random seed.
    """
    keras.utils.set_random_seed(seed)
    network = type(model.network).from_config(model.network.get_config())
    network.cell.start_safely()
    changes: dict[str, Any] = {"network": network, "trained_on": ()}
    return type(model)(**model.arguments() | changes)


class Labelled(NamedTuple):
    """Clips with the class of each, and the number of the recording that each is from."""

    clips: np.ndarray
    labels: np.ndarray
    groups: np.ndarray


def labelled_clips(
    folder: str | os.PathLike[str], model: PredictiveModel, length: int = 10, **reading: Any
) -> Labelled:
    """The footage in a folder for each class, as the model is to see it, cut into clips that do not overlap.

    Pass `groups` on to `decode`, so that no recording is both learned from and scored.

    Args:
        **reading: For `open_data`, such as `size`.
    """
    inside = Path(folder).iterdir() if Path(folder).is_dir() else ()
    classes = in_natural_order(each for each in inside if each.is_dir() and not is_hidden(each.name))
    if len(classes) < 2:
        raise InputError(f"{folder} must hold a folder of footage for each of two classes or more.")
    clips: list[np.ndarray] = []
    labels: list[str] = []
    groups: list[int] = []
    reading.setdefault("like", model.spec.usual_format)
    for path in classes:
        with open_data(path, **reading) as frames:
            if not len(starts := clip_starts(frames.recordings, length, "unique")):
                raise too_few_frames(frames, length, "a clip", "Pass a smaller `length`.")
            shape = (frames.format.height, frames.format.width, frames.format.channels)
            reading["size"] = shape[:2]  # Small footage is not enlarged, so the first class sets the size.
            needed = 8.0 * (len(clips) + len(starts)) * length * np.prod(shape)
            require_memory(needed, "Holding these clips", "Pass a smaller `size`.")
            numbers = np.searchsorted([each.stop for each in frames.recordings], starts, "right")
            clips += [frames.read(start, start + length) for start in starts]
        labels += [path.name] * len(starts)
        groups += (numbers + max(groups, default=-1) + 1).tolist()
    return Labelled(np.stack(clips), np.array(labels), np.array(groups))
