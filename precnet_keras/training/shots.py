"""Train on long shots a clip at a time, with the network's state carried from each clip to the next.

Several batches of shots take turns, so that two steps in a row do not learn from the same ones.
"""

import enum
from collections.abc import Mapping
from typing import Any

from keras import ops, tree

from precnet_keras.backend import policy
from precnet_keras.layers.activations import Tensor, fixed
from precnet_keras.layers.cell import State
from precnet_keras.layers.rollout import Carry
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.recipes import Recipe

TURNS = 8
"""How many batches of shots are playing."""


class Opening(enum.IntEnum):
    """What a clip starts from."""

    NOTHING = 0
    CUT = 1  # the state at the end of another shot
    CLIP_BEFORE = 2


def schedule(recipe: Recipe, step: int) -> tuple[int, int, bool]:
    """Which batch of shots a step plays, the frame that it starts at, and whether the shots are new."""
    clips = (recipe.span - recipe.clip_length) // recipe.stride + 1
    played, turn = divmod(step, TURNS)
    shot, clip = divmod(
        played + turn, clips
    )  # Each starts a clip further in, so they end at different times.
    return shot * TURNS + turn, clip * recipe.stride, clip == 0 or played == 0


class CarryingModel(PredictiveModel):
    """A model that holds the states of the shots that are playing, in the order of their turns.

    A batch for training has an `opening` for each clip. Any other is run as usual.
    """

    def play(self, recipe: Recipe, frame_size: tuple[int, int]) -> list[Any]:
        """Make the variables for the states, and return them."""
        rollout, self._stride = self.network.rollout({}), recipe.stride
        blank, _ = rollout.start(rollout.kernels(), recipe.batch_size, *frame_size)
        self.states = [
            self.add_weight((TURNS, *each.shape), "zeros", "float32", trainable=False, autocast=False)
            for each in tree.flatten(blank)
        ]
        return list(self.states)

    def run(
        self, example: Mapping[str, Tensor], training: bool = False, carry: Carry | None = None
    ) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        example = dict(example)
        if (opening := example.pop("opening", None)) is None:
            return super().run(example, training)

        def take(blank: State) -> State:
            parts = [
                ops.where(
                    ops.reshape(opening == Opening.NOTHING.value, (-1, *[1] * (x.ndim - 1))), x, held[0]
                )
                for x, held in zip(tree.flatten(blank), self.states, strict=True)
            ]
            return tree.pack_sequence_as(blank, parts)

        def keep(state: State) -> None:
            for held, x in zip(self.states, tree.flatten(fixed(state)), strict=True):
                held.assign(ops.concatenate([held[1:], x[None]]))

        frames, outputs, loss = super().run(example, training, Carry(self._stride, take, keep))
        cuts = ops.logical_and(
            opening[:, None] != Opening.CLIP_BEFORE.value, ops.arange(frames.shape[1]) == 0
        )
        side_loss = self.network.cell.side_loss(outputs, cuts)[:, : self._stride]
        return frames, outputs, loss + ops.mean(side_loss, axis=1)

    def _plan(self, *arguments: Any) -> policy.Plan:
        """The states are for whole batches."""
        return super()._plan(*arguments)._replace(micro_batch=None)
