"""Batches of clips for `model.fit`."""

import math
import os
from typing import Any

import keras
import numpy as np

from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.sequences import clip_starts
from precnet_keras.data_utils.store.frame_set import FrameSet


class SequenceGenerator(keras.utils.PyDataset):
    """Clips from a hickle set, read as they are needed. It takes the arguments of PredNet's generator.

    Args:
        data_file: `X_<name>.hkl`, or an open `FrameSet`.
        source_file: One recording name a frame. By default, `sources_<name>.hkl` beside the frames.
        nt: Frames in a clip.
        batch_size: Clips in a batch. The last batch may be shorter.
        shuffle: Whether to take the clips in a new random order each epoch.
        seed: Makes that order repeatable.
        output_mode: The targets: one zero a clip for "error", or the clips themselves for "prediction".
        sequence_start_mode: "all" starts a clip at every frame; "unique" takes clips that do not overlap.
        N_seq: Use only this many clips, the same each epoch: a random choice if `shuffle`, else the first.
        data_format: Only "channels_last".
        signals: Whether to yield the set's signals, if it has any.
        **kwargs: `workers`, `use_multiprocessing` and `max_queue_size`, as for any `PyDataset`.

    A batch is `(clips, targets)`, where `clips` is float32 in [0, 1]: (batch, nt, height, width, channels).
    With signals, its first part is a dict of those `clips` and their `signals`, as (batch, nt, columns).
    """

    def __init__(
        self,
        data_file: str | os.PathLike[str] | FrameSet,
        source_file: str | os.PathLike[str] | None = None,
        nt: int = 10,
        batch_size: int = 8,
        shuffle: bool = False,
        seed: int | None = None,
        output_mode: str = "error",
        sequence_start_mode: str = "all",
        N_seq: int | None = None,
        data_format: str | None = "channels_last",
        signals: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if output_mode not in ("error", "prediction"):
            raise InputError(f"output_mode must be 'error' or 'prediction', but got {output_mode!r}.")
        if data_format not in (None, "channels_last"):
            raise InputError(
                f"data_format must be 'channels_last', as all models are, but got {data_format!r}."
            )
        for argument, value in (("batch_size", batch_size), ("N_seq", N_seq)):
            if value is not None and value < 1:
                raise InputError(f"{argument} must be 1 or more, but got {value}.")
        self.frames = data_file if isinstance(data_file, FrameSet) else FrameSet(data_file, source_file)
        self.nt, self.batch_size, self.shuffle, self.output_mode = nt, batch_size, shuffle, output_mode
        self.signals = self.frames.format.signals if signals else ()
        self.im_shape = (self.frames.format.height, self.frames.format.width, self.frames.format.channels)
        starts = clip_starts(self.frames.recordings, nt, sequence_start_mode)
        if not len(starts):
            longest = max(each.stop - each.start for each in self.frames.recordings)
            raise InputError(
                f"The longest recording in {self.frames.path} has {longest} frames, but nt is {nt}."
            )
        self._random = np.random.default_rng(seed)
        self.possible_starts = (self._random.permutation(starts) if shuffle else starts)[:N_seq]
        self.N_sequences = len(self.possible_starts)

    def __len__(self) -> int:
        return math.ceil(self.N_sequences / self.batch_size)

    def __getitem__(self, index: int) -> tuple[Any, np.ndarray]:
        first = range(len(self))[index] * self.batch_size
        clips = self._clips(starts := self.possible_starts[first : first + self.batch_size])
        if self.signals:
            rows = np.stack([self.frames.read_signals(at, at + self.nt, self.signals) for at in starts])
            return {"clips": clips, "signals": rows}, self._targets(clips)
        return clips, self._targets(clips)

    def _targets(self, clips: np.ndarray) -> np.ndarray:
        return clips if self.output_mode == "prediction" else np.zeros(len(clips), np.float32)

    def on_epoch_end(self) -> None:
        if self.shuffle:
            self.possible_starts = self._random.permutation(self.possible_starts)

    def create_all(self) -> np.ndarray:
        """Every clip in one array, which must fit in memory."""
        return self._clips(self.possible_starts)

    def _clips(self, starts: np.ndarray) -> np.ndarray:
        clips = np.empty((len(starts), self.nt, *self.im_shape), np.float32)
        for clip, start in zip(clips, starts, strict=True):
            clip[:] = self.frames.read(start, start + self.nt)
        return clips
