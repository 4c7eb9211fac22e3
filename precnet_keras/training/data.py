"""Which frames are trained on and which are held out, and the batches that are drawn from them."""

import dataclasses
import functools
import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from keras import tree

from precnet_keras.data_utils.io import remote
from precnet_keras.data_utils.loading import Data, find_set, open_data, too_few_frames
from precnet_keras.data_utils.readers.live import require_recording
from precnet_keras.data_utils.readers.options import ArrayOptions
from precnet_keras.data_utils.sequences import clip_starts
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import FrameFormat, Recording
from precnet_keras.models.heads import Head
from precnet_keras.recipes import Recipe

Example = dict[str, np.ndarray]
"""`clips`, and the targets of each head by its unit."""

_HELD_OUT = 0.1
_RECORDINGS_HASHED = 64
_ORDER, _AUGMENTATION = 0, 1  # they keep the two streams of random numbers apart
_GAMMA = 2.2
_CROP_TRIES, _LEAST_MEASURED = 8, 0.25  # a crop with less than this share measured is drawn again
_DESCRIBING = [field.name for field in dataclasses.fields(ArrayOptions)]
_CURE = "Pass a smaller --clip-length, or give more footage."


class Split(NamedTuple):
    """The recordings that serve for training or for validation, and the stretch of each that does.

    Attributes:
        context: How many frames at the start of each stretch are shown to the model, but never scored.
    """

    frames: FrameSet
    recordings: list[Recording]
    stretches: list[Recording]
    context: int = 0

    def frame_count(self) -> int:
        """How many frames the stretches hold, less their context."""
        return sum(each.stop - each.start - self.context for each in self.stretches)

    def identity(self) -> dict[str, Any]:
        """What tells this footage from other footage, wherever it is kept. Quick on any size of set."""
        digest = hashlib.blake2b(digest_size=8)
        digest.update(np.array([(each.start, each.stop) for each in self.stretches], "<i8").tobytes())
        for each in self.recordings[:: math.ceil(len(self.recordings) / _RECORDINGS_HASHED)]:
            digest.update(self.frames.fingerprint(each).encode())
        shown = self.frames.format
        compared = {
            each.name: getattr(shown, each.name) for each in dataclasses.fields(shown) if each.compare
        }
        return {"frames": self.frame_count(), "hash": digest.hexdigest(), **compared}

    def example(self, start: int, length: int, heads: Sequence[Head]) -> Example:
        """The clip that begins at frame `start`, with its targets."""
        targets = {head.unit: head.read(self.frames, start, start + length) for head in heads}
        return {"clips": self.frames.read(start, start + length), **targets}


def open_splits(
    stack: ExitStack,
    data: Data,
    val: Data | None,
    clip_length: int,
    like: FrameFormat | None = None,
    horizon: int | None = None,
    **options: Any,
) -> tuple[Split, Split]:
    """The training and the validation split, open until `stack` closes. The options are `open_data`'s.

    Args:
        horizon: How many frames at the end of each clip are forecast, if the user has chosen that.
    """
    if isinstance(data, str | os.PathLike):
        require_recording(data)
        data = remote.localise(data, ("train", "val"))
    frames = stack.enter_context(open_data(data, like=like, **options))
    training = _whole(frames, clip_length)
    if val is None and (beside := find_set(data, "val")) != frames.path:
        val = beside
    if val is None:
        return _hold_out_forecasts(training, clip_length, horizon) or _hold_out(training, clip_length)
    reading: dict[str, Any] = {key: options.get(key) for key in _DESCRIBING}
    return training, _whole(
        stack.enter_context(open_data(val, prefer=("val",), like=frames.format, **reading)), clip_length
    )


def _whole(frames: FrameSet, clip_length: int) -> Split:
    usable = [each for each in frames.recordings if each.stop - each.start >= clip_length]
    if not usable:
        raise too_few_frames(frames, clip_length, "a clip", _CURE)
    return Split(frames, usable, usable)


def _hold_out_forecasts(split: Split, clip_length: int, horizon: int | None) -> tuple[Split, Split] | None:
    """The last forecast of every recording, if they are few and most are too short to spare a gap and a clip.

    The frames that lead up to it are trained on too, but those that are scored never are.
    """
    usable = split.recordings
    short = sum(each.stop - each.start < 3 * clip_length for each in usable)
    if not horizon or horizon == 1 or len(usable) * _HELD_OUT >= 1 or 2 * short <= len(usable):
        return None
    fronts, tails, cut = [], [], []
    for each in usable:
        stop = each.stop - max(horizon, int(_HELD_OUT * (each.stop - each.start)))
        if stop - each.start < clip_length:
            fronts.append(each)
        else:
            fronts.append(dataclasses.replace(each, stop=stop))
            tails.append(dataclasses.replace(each, start=stop - (clip_length - horizon)))
            cut.append(each)
    held_out = Split(split.frames, cut, tails, clip_length - horizon)
    return (Split(split.frames, usable, fronts), held_out) if tails else None


def _hold_out(split: Split, clip_length: int) -> tuple[Split, Split]:
    """The tail of every recording long enough, after a gap of one clip; or else the last recordings."""
    frames, usable = split.frames, split.recordings
    fronts, tails, cut = [], [], []
    for each in usable:
        start = each.stop - max(clip_length, int(_HELD_OUT * (each.stop - each.start)))
        if start - each.start < 2 * clip_length:
            fronts.append(each)
        else:
            fronts.append(dataclasses.replace(each, stop=start - clip_length))
            tails.append(dataclasses.replace(each, start=start))
            cut.append(each)
    if tails:
        return Split(frames, usable, fronts), Split(frames, cut, tails)
    if len(usable) == 1:
        raise too_few_frames(frames, 3 * clip_length, "training without --val", _CURE)
    last = math.ceil(_HELD_OUT * len(usable))
    return Split(frames, usable[:-last], usable[:-last]), Split(frames, usable[-last:], usable[-last:])


def stacked(examples: Sequence[Example]) -> Example:
    """Examples as one batch."""
    return tree.map_structure(lambda *parts: np.stack(parts), *examples)


class Batches:
    """Every clip once in a shuffled order, and then again in another.

    Clips are numbered through the whole run, and a clip's number seeds its crop, flip and exposure. So any
    share of any step can be read alone, by any thread or worker, and resuming needs no saved state.

    Where the recipe flips, pictures are mirrored left to right. A map of measurements has no up, so it is
    mirrored top to bottom too. Measurements of several channels may be the components of a vector, which a
    mirror would falsify, so they are never flipped. Nor is a clip with targets whose head does not say how
    they are mirrored. The exposure of measurements is never changed.

    Attributes:
        frame_size: (height, width) after cropping.
    """

    def __init__(self, split: Split, recipe: Recipe, seed: int, heads: Sequence[Head] = ()) -> None:
        self.split, self.recipe, self.seed, self.heads = split, recipe, seed, heads
        self._whole = whole = split.frames.format.height, split.frames.format.width
        height, width = map(min, whole, recipe.crop or whole)
        self.frame_size = whole[0] if any(head.needs_whole_height for head in heads) else height, width
        self._starts = clip_starts(split.stretches, recipe.clip_length)
        self._order = functools.lru_cache(maxsize=2)(self._shuffled)
        self._measured = split.frames.format.measured
        is_map = self._measured and split.frames.stored_channels == 1 and not heads
        first = int(self._starts[0])
        known = all(head.mirrored(head.read(split.frames, first, first + 1)) is not None for head in heads)
        self._flips_columns = recipe.flip and known and (is_map or bool(heads) or not self._measured)
        self._flips_rows = recipe.flip and is_map
        self._exposure = None if self._measured else recipe.exposure

    def augmentation(self) -> str:
        """A sentence that says how the clips are varied."""
        changes = ["random crops of {}x{}".format(*self.frame_size)] if self.frame_size != self._whole else []
        if self._flips_columns:
            changes.append(f"mirroring left to right{' and top to bottom' if self._flips_rows else ''}")
        if self._exposure:
            changes.append(f"exposure within \N{PLUS-MINUS SIGN}{self._exposure:g} stops")
        kept = " These are measurements, so their exposure never changes." if self._measured else ""
        return f"Augmentation: {'; '.join(changes) or 'none'}.{kept}"

    def read(self, step: int, share: int = 0, shares: int = 1) -> Example:
        """One of `shares` equal parts of the batch of `step`."""
        size = self.recipe.batch_size // shares
        first = step * self.recipe.batch_size + share * size
        return stacked([self._example(number) for number in range(first, first + size)])

    def _example(self, number: int) -> Example:
        lap, place = divmod(number, len(self._starts))
        example = self.split.example(int(self._order(lap)[place]), self.recipe.clip_length, self.heads)
        random = np.random.default_rng([self.seed, _AUGMENTATION, number])
        height, width = self.frame_size
        for _ in range(_CROP_TRIES):
            top, left = (
                random.integers(self._whole[0] - height + 1),
                random.integers(self._whole[1] - width + 1),
            )
            window = np.s_[:, top : top + height, left : left + width]
            if np.isnan(example["clips"][window]).mean() <= 1 - _LEAST_MEASURED:
                break
        across, down = (
            -1 if x and random.random() < 0.5 else 1 for x in (self._flips_columns, self._flips_rows)
        )
        example = {key: x[window] for key, x in example.items()}
        example["clips"] = example["clips"][:, ::down, ::across]
        if across < 0:
            example |= {head.unit: head.mirrored(example[head.unit]) for head in self.heads}  # type: ignore[misc]
        if self._exposure:
            gain = np.float32(2 ** (random.uniform(-self._exposure, self._exposure) / _GAMMA))
            example["clips"] = np.minimum(example["clips"] * gain, np.float32(1))
        return example

    def _shuffled(self, lap: int) -> np.ndarray:
        return np.random.default_rng([self.seed, _ORDER, lap]).permutation(self._starts)
