"""Check the frames in anything that `fit`, `evaluate` and `predict` take, before a compiled step sees them.

A step that XLA has compiled cannot raise an error about its values, so this happens on the way in.
"""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.signals import columns_for
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.layers.frames import OUT_OF_RANGE, Range, as_frames, check_frames


def clips_in(batch: Any) -> Any:
    """The clips of a batch: itself, its first part, or its entry `clips`."""
    while isinstance(batch, tuple | list) and len(batch):
        batch = batch[0]
    return batch["clips"] if isinstance(batch, Mapping) else batch


def with_weights(x: Any, sample_weight: Any) -> dict[str, Any]:
    """Clips, or a dict of them and their targets, with their sample weights.

    Keras drops weights that come without `y`, and takes none by the frame for targets that are a dict.
    """
    example = dict(x) if isinstance(x, Mapping) else {"clips": clips_in(x)}
    shape, weights = tuple(example["clips"].shape[:2]), np.asarray(sample_weight, "float32")
    if weights.shape not in (shape[:1], (shape[0], 1), shape):
        raise InputError(
            f"`sample_weight` must be (batch,) or (batch, time), here {shape}. Received: {weights.shape}"
        )
    return example | {"sample_weight": weights}


def in_columns(data: Any, signals: tuple[str, ...]) -> Any:
    """The same data. If it is a generator of signals, it then gives them in the order of a model's."""
    if signals and isinstance(getattr(data, "frames", None), FrameSet) and data.signals:
        columns_for(signals, data.frames.format.signals, data.frames.name)
        data = copy.copy(data)
        data.signals = signals
    return data


def checked(data: Any, accepted: Range) -> Any:
    """The same data, with NaN under any mask. Arrays are checked now, and later batches as they come."""

    def check(batch: Any) -> Any:
        clips = clips_in(batch)
        if np.ma.is_masked(clips):
            return check(keras.tree.map_structure(lambda x: as_frames(x) if x is clips else x, batch))
        if hasattr(clips, "__array__"):
            check_frames(as_frames(clips), accepted)
        return batch

    def guard_batch(*batch: Any) -> Any:
        import tensorflow as tf  # A tf.data pipeline runs on TensorFlow, whatever the backend is.

        clips, (least, most) = clips_in(batch), accepted
        if clips.dtype.is_floating:
            tf.debugging.Assert(~tf.reduce_any((clips < least) | (clips > most)), [OUT_OF_RANGE])
        return batch if len(batch) > 1 else batch[0]

    if isinstance(data, keras.utils.PyDataset):
        return _CheckedDataset(data, accepted)
    if isinstance(data, Iterator):
        return (check(batch) for batch in data)
    if hasattr(data, "element_spec") and hasattr(data, "map"):  # a tf.data.Dataset
        return data.map(guard_batch)
    if hasattr(data, "collate_fn"):  # a PyTorch DataLoader
        loader = copy.copy(data)
        loader.collate_fn = functools.partial(_collated, data.collate_fn, accepted)
        return loader
    return check(data)


def _collated(collate: Callable[[Any], Any], accepted: Range, examples: Any) -> Any:
    return checked(collate(examples), accepted)


class _CheckedDataset(keras.utils.PyDataset):
    def __init__(self, dataset: keras.utils.PyDataset, accepted: Range) -> None:
        super().__init__(dataset.workers, dataset.use_multiprocessing, dataset.max_queue_size)
        self.dataset, self.accepted = dataset, accepted

    @property
    def num_batches(self) -> int | None:
        return self.dataset.num_batches

    def __getitem__(self, index: int) -> Any:
        return checked(self.dataset[index], self.accepted)

    def on_epoch_begin(self) -> None:
        self.dataset.on_epoch_begin()

    def on_epoch_end(self) -> None:
        self.dataset.on_epoch_end()
