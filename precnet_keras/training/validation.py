"""Score a model on fixed clips of whole frames, each score beside that of its baseline."""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import ops
from skimage.transform import resize

from precnet_keras.backend.hardware import Hardware
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.progress import waiting
from precnet_keras.data_utils.sequences import clip_starts
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.frames import is_measured
from precnet_keras.models.heads import Head
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.recipes import Recipe
from precnet_keras.training.data import Split, stacked

_USUAL_PIXELS = 128 * 160
_WITHIN_A_CLIP = (1, 2, 3, 4)


class ClipScores(keras.Model):
    """For each clip: the loss, the MSE, the MSE of copying, and each head's metric and that of its baseline.

    The MSEs start at the third frame, the first that motion can predict. For a model that extrapolates they
    cover its forecast, and copying holds the last frame that it saw. Heads are scored on the last frame.
    Missing pixels count in neither MSE. A model that keeps peaks is scored before it puts them back.
    """

    def __init__(self, model: PredictiveModel) -> None:
        super().__init__(dtype="float32")
        self.model, self.jit_compile = model, model.jit_compile
        self.build()

    def build(self, input_shape: object = None) -> None:
        """The model has its weights already."""

    def call(self, batch: dict[str, dict[str, Tensor]]) -> Tensor:
        model, example = self.model, self.model.as_learned(batch["example"])
        clips, outputs, head_losses = model.planned(model.run, example)
        scores = [model.loss_layer.per_clip(clips, outputs) + head_losses]
        first = model.extrap_start_time or min(2, clips.shape[1] - 1)
        last = first if model.extrap_start_time else clips.shape[1] - 1
        latest = [clips[:, 0]]  # Where a frame is missing, copying holds the last value that was measured.
        for t in range(1, last):
            latest.append(ops.where(is_measured(clips[:, t]), clips[:, t], latest[-1]))
        copied = ops.stack(latest[first - 1 :], axis=1)
        scored = ops.logical_and(is_measured(clips[:, first:]), is_measured(copied))
        count = ops.maximum(ops.sum(ops.cast(scored, "float32"), axis=_WITHIN_A_CLIP), 1)
        for guess in (outputs[model.loss_layer.fitted][:, first:], copied):
            errors = ops.where(scored, guess - clips[:, first:], 0.0)
            scores.append(ops.sum(ops.square(errors), axis=_WITHIN_A_CLIP) / count)
        for unit, head in model.heads.items():
            if unit in example:
                guesses = outputs[unit][:, -1], batch["baselines"][unit]
                scores += [head.metric(guess, example[unit][:, -1]) for guess in guesses]
        return ops.stack(scores, axis=1)


class Validation:
    """The mean scores over clips that are the same for every seed and every number of devices.

    Each device takes one clip at a time. Shapes stay static: a short last round is filled with repeats, whose
    scores are dropped.
    """

    def __init__(
        self, model: PredictiveModel, heads: Sequence[Head], split: Split, recipe: Recipe, hardware: Hardware
    ) -> None:
        self.split, self.heads, self.clip_length, self.hardware = split, heads, recipe.clip_length, hardware
        size, count = (split.frames.format.height, split.frames.format.width), recipe.validation_clips
        if recipe.crop:  # A step costs the same on large frames, so validation must too.
            count = math.ceil(count * min(1, _USUAL_PIXELS / math.prod(size)))
        starts = self._scored("unique")
        if len(starts) < count:
            starts = self._scored("all")
        if not len(starts):
            raise InputError(
                f"No validation clip of {split.frames.name} ends on a frame with {heads[0].unit} that can be "
                "scored. Pass a set that has some as --val."
            )
        self.starts = np.sort(np.random.default_rng(0).choice(starts, min(count, len(starts)), replace=False))
        self.rounds = math.ceil(len(self.starts) / hardware.replicas)
        self._baselines = {
            head.unit: resize(np.atleast_3d(head.baseline), size, order=1, mode="edge") for head in heads
        }
        with hardware.scope():
            self._predict = hardware.predictor(ClipScores(model))

    def __call__(self) -> list[float]:
        with waiting("Validating"):
            ours = np.sum([self.round(number) for number in range(self.rounds)], axis=0)
        return (self.hardware.all_reduce(ours) / len(self.starts)).tolist()

    def round(self, number: int) -> np.ndarray:
        """The sum of the scores of this worker's clips in one round."""
        local = self.hardware.replicas // self.hardware.workers
        places = number * self.hardware.replicas + self.hardware.worker * local + np.arange(local)
        starts = self.starts.take(places, mode="clip")
        examples = stacked([self.split.example(int(start), self.clip_length, self.heads) for start in starts])
        scores = self._predict({"example": examples, "baselines": stacked([self._baselines] * local)})
        return scores[places < len(self.starts)].sum(axis=0, dtype=np.float64)

    def _scored(self, mode: str) -> np.ndarray:
        """The starts of the clips whose last frame every head can score."""
        starts = clip_starts(self.split.stretches, self.clip_length, mode)
        for head in self.heads:
            ends = (head.read(self.split.frames, stop - 1, stop) for stop in starts + self.clip_length)
            starts = starts[np.fromiter(map(head.is_scored, ends), bool)]
        return starts
