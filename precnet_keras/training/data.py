"""Which frames are trained on and which are held out, and the batches that are drawn from them."""

import dataclasses
import functools
import hashlib
import importlib
import math
import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from keras import tree

from precnet_keras.data_utils.generated.generated_set import Generate, GeneratedSet, Generator
from precnet_keras.data_utils.io import remote, user_code
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.loading import Data, find_set, is_raw, open_data, too_few_frames
from precnet_keras.data_utils.readers.live import require_recording
from precnet_keras.data_utils.readers.options import ArrayOptions
from precnet_keras.data_utils.readers.signal_tables import BESIDE
from precnet_keras.data_utils.sequences import clip_starts
from precnet_keras.data_utils.signals import KEY
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.types import FrameFormat, Recording
from precnet_keras.models.heads import Head
from precnet_keras.recipes import Recipe
from precnet_keras.training import shots

Source: TypeAlias = Data | Generate | Generator | None
Sources: TypeAlias = Source | Sequence[tuple[Source, float]]
"""Footage or a function that makes clips, or several of those with the share of the clips that each gives."""

Example = dict[str, np.ndarray]
"""`clips`, any `signals`, and the targets of each head by its unit."""

_HELD_OUT = 0.1
_RECORDINGS_HASHED = 64
_GENERATED = 64  # clips in a lap
_ORDER, _AUGMENTATION, _MIX = range(3)  # they keep the streams of random numbers apart
_GAMMA = 2.2
_WITHOUT_SIGNALS = 0.1  # the share of the clips whose signals are hidden, so that a model can do without them
_CROP_TRIES, _LEAST_MEASURED = 8, 0.25  # a crop with less than this share measured is drawn again
_DESCRIBING = [field.name for field in dataclasses.fields(ArrayOptions)]
_CURE = "Pass a smaller --clip-length, or give more footage."


class Split(NamedTuple):
    """The recordings that serve for training or for validation, and the stretch of each that does.

    Attributes:
        context: How many frames at the start of each stretch are shown to the model, but never scored.
        share: Its weight among the sources of a run.
        signals: The names of those that the model takes.
    """

    frames: FrameSet
    recordings: list[Recording]
    stretches: list[Recording]
    context: int = 0
    share: float = 1.0
    signals: tuple[str, ...] = ()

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
        if shown.signals:
            compared["signals"] = shown.signals
            digest.update(self.frames.read_signals(self.stretches[0].start, self.stretches[0].stop).tobytes())
        return {"frames": self.frame_count(), "hash": digest.hexdigest(), **compared}

    def example(self, start: int, length: int, heads: Sequence[Head]) -> Example:
        """The clip that begins at frame `start`, with its targets."""
        targets = {head.unit: head.read(self.frames, start, start + length) for head in heads}
        if self.signals:
            targets[KEY] = self.frames.read_signals(start, start + length, self.signals)
        return {"clips": self.frames.read(start, start + length), **targets}


def open_splits(
    stack: ExitStack,
    data: Sources,
    val: Source,
    recipe: Recipe,
    like: FrameFormat | None = None,
    horizon: int | None = None,
    **options: Any,
) -> tuple[list[Split], Split]:
    """The split of each source for training, and the one for validation, open until `stack` closes.

    The first source sets the format of the others, and gives the validation clips unless there is `val`.

    Args:
        horizon: How many frames at the end of each clip are forecast, if the user has chosen that.
        **options: For `open_data`.
    """
    (first, share), *others = mix_of(data)
    if recipe.generator and not isinstance(first, Generator):
        if not isinstance(first, str | os.PathLike | None):
            raise InputError(f"The recipe {recipe.name} makes its own clips, so its data must be a path.")
        module = importlib.import_module(f"precnet_keras.data_utils.generated.{recipe.generator}")
        first = module.generator(first, stack)
    if isinstance(first, str | os.PathLike):
        require_recording(first)
        first = remote.localise(first, ("train", "val"))

    def opened(source: Any, like: FrameFormat | None, held_out: bool = False, **reading: Any) -> Split:
        if not isinstance(source, Generator):
            if reading.get(KEY) is BESIDE and source is not first and not is_raw(source):
                reading[KEY] = None
            frames = open_data(source, prefer=("val" if held_out else "train",), like=like, **reading)
            return _whole(stack.enter_context(frames), recipe.clip_length if held_out else recipe.span)
        count = recipe.validation_clips if held_out else _GENERATED
        made = GeneratedSet(source, recipe.clip_length if held_out else recipe.span, count, held_out)
        return Split(made.in_channels(like.channels) if like else made, made.recordings[:1], made.recordings)

    training = opened(first, like, **options)
    own = training.frames.format
    reading: dict[str, Any] = {key: options.get(key) for key in _DESCRIBING}
    if options.get(KEY) is not None:  # A table is for the first source, so the others need their own.
        reading[KEY] = BESIDE
    if val is None and (beside := find_set(first, "val")) != training.frames.path:
        val = first if isinstance(first, Generator) else beside
    if val is not None:
        validation = opened(_as_source(val), own, True, **reading)
    else:
        training, validation = _hold_out_forecasts(training, recipe.span, horizon) or _hold_out(
            training, recipe.span
        )
    mixed = [opened(source, own, **reading)._replace(share=weight) for source, weight in others]
    return [training._replace(share=share), *mixed], validation


def mix_of(data: Sources) -> list[tuple[Any, float]]:
    """Each source with its share, and any function as a `Generator`."""
    listed = isinstance(data, list | tuple) and data and all(type(x) is tuple and len(x) == 2 for x in data)
    mix: Any = data if listed else [(data, 1.0)]
    if not all(0 < share < math.inf for _, share in mix):
        raise InputError(f"Each source's share must be above zero, but got {[share for _, share in mix]}.")
    return [(_as_source(source), float(share)) for source, share in mix]


def _as_source(source: Any) -> Any:
    if user_code.names_code(source):
        found = user_code.load_object(source)
        return Generator(source, found) if callable(found) else found
    return Generator(getattr(source, "__name__", "the function"), source) if callable(source) else source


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
    """The clips of each step, from sources that are picked at random by their shares.

    Clips are numbered through the whole run, and a clip's number seeds all that is random about it. So any
    share of any step can be read alone, by any thread or worker, and resuming needs no saved state.

    Attributes:
        frame_size: (height, width) after cropping, which fits into the frames of every source.
    """

    def __init__(
        self, splits: Sequence[Split], recipe: Recipe, seed: int, heads: Sequence[Head] = ()
    ) -> None:
        self.recipe, self.seed = recipe, seed
        whole = [min(getattr(each.frames.format, side) for each in splits) for side in ("height", "width")]
        height, width = map(min, whole, recipe.crop or whole)
        self.frame_size = whole[0] if any(head.needs_whole_height for head in heads) else height, width
        self.sources = [Clips(each, recipe, seed, heads, self.frame_size) for each in splits]
        self._chances = np.array([each.share for each in splits]) / sum(each.share for each in splits)
        self._shot = functools.lru_cache(2 * shots.TURNS * recipe.batch_size)(self._example)

    def read(self, step: int, share: int = 0, shares: int = 1) -> Example:
        """One of `shares` equal parts of the batch of `step`."""
        recipe, size = self.recipe, self.recipe.batch_size // shares
        batch, at, new = shots.schedule(recipe, step) if recipe.shot_length else (step, 0, True)
        numbers = range(
            batch * recipe.batch_size + share * size, batch * recipe.batch_size + (share + 1) * size
        )
        if not recipe.shot_length:
            return stacked(list(map(self._example, numbers)))
        clips = [{key: x[at : at + recipe.clip_length] for key, x in self._shot(n).items()} for n in numbers]
        cuts = np.random.default_rng([self.seed, _MIX, step, 1]).random(size) < 0.5 * (step >= shots.TURNS)
        opening = np.where(
            new, np.where(cuts, shots.Opening.CUT, shots.Opening.NOTHING), shots.Opening.CLIP_BEFORE
        )
        return stacked(clips) | {"opening": opening.astype("int32")}

    def _example(self, number: int) -> Example:
        source = np.random.default_rng([self.seed, _MIX, number]).choice(len(self.sources), p=self._chances)
        return self.sources[source].example(number)


class Clips:
    """Every clip of one source in a shuffled order, and then again in another, cropped and varied.

    Where the recipe flips, pictures are mirrored left to right. A map of measurements has no up, so it is
    mirrored top to bottom too. Measurements of several channels may be the components of a vector, which a
    mirror would falsify, so they are never flipped. Nor is a clip with targets whose head does not say how
    they are mirrored. The exposure of measurements is never changed.
    """

    def __init__(
        self, split: Split, recipe: Recipe, seed: int, heads: Sequence[Head], size: tuple[int, int]
    ) -> None:
        self.split, self.recipe, self.seed, self.heads, self.frame_size = split, recipe, seed, heads, size
        self._whole = split.frames.format.height, split.frames.format.width
        self._starts = clip_starts(split.stretches, recipe.span)
        self._order = functools.lru_cache(maxsize=2)(self._shuffled)
        self._measured = split.frames.format.measured
        is_map = self._measured and split.frames.stored_channels == 1 and not heads
        first = int(self._starts[0])
        known = all(head.mirrored(head.read(split.frames, first, first + 1)) is not None for head in heads)
        if split.signals:
            known = known and recipe.negated is not None
            self._signs = np.ones(len(split.signals), "float32")
            if unknown := set(recipe.negated or ()) - set(split.signals):
                raise InputError(
                    f"There is no signal {min(unknown)!r}. The signals are: {', '.join(split.signals)}."
                )
            self._signs[[split.signals.index(name) for name in recipe.negated or ()]] = -1
        self._flips_columns = recipe.flip and known and (is_map or bool(heads) or not self._measured)
        self._flips_rows = recipe.flip and is_map and not split.signals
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

    def example(self, number: int) -> Example:
        """The clip that has this number in the run."""
        lap, place = divmod(number, len(self._starts))
        split = self.split._replace(frames=self.split.frames.lap(self.seed, lap))
        example = split.example(int(self._order(lap)[place]), self.recipe.span, self.heads)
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
        example = {key: x if key == KEY else x[window] for key, x in example.items()}
        example["clips"] = example["clips"][:, ::down, ::across]
        if across < 0:
            example |= {head.unit: head.mirrored(example[head.unit]) for head in self.heads}  # type: ignore[misc]
        if self._exposure:
            gain = np.float32(2 ** (random.uniform(-self._exposure, self._exposure) / _GAMMA))
            example["clips"] = np.minimum(example["clips"] * gain, np.float32(1))
        if KEY in example:
            kept = np.float32(np.nan if random.random() < _WITHOUT_SIGNALS else 1)
            example[KEY] = kept * example[KEY] * (self._signs if across < 0 else 1)
        return example

    def _shuffled(self, lap: int) -> np.ndarray:
        return np.random.default_rng([self.seed, _ORDER, lap]).permutation(self._starts)
