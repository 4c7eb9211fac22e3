"""PreludeNet (Ziskind, Kim and Burachas, 2022): a PredNet whose errors are decoded into depth."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Cell, Unit, Units, patch_level, pyramid, sizes
from precnet_keras.layers.convolution import Coarse, ConvLSTM, Convolution
from precnet_keras.layers.network import Network, arguments_for
from precnet_keras.layers.prednet import PredNetCell, PredNetState
from precnet_keras.layers.resampling import from_patches, to_patches, upsample


class PreludeNetState(NamedTuple):
    """The encoder's state, and one map a decoder block from the finest to the coarsest."""

    encoder: PredNetState
    frames: Tensor  # the latest frames that the encoder was given, oldest channels first
    R: list[Tensor]
    C: list[Tensor]
    E: list[Tensor]


class PreludeNetCell(PredNetCell):
    """One step of PreludeNet. The arguments are those of `PreludeNet`."""

    def __init__(
        self,
        stack_sizes: Sequence[int],
        depth_stack_sizes: Sequence[int],
        depth_delayed: bool = False,
        frames_at_once: int = 1,
        patch: int = 1,
        depth_range: Sequence[float] = (0.5, 150.0),
        stale_feedback: bool = True,
        **kwargs: Any,
    ) -> None:
        [frames_at_once] = sizes("frames_at_once", [frames_at_once], 1)
        patch_level(patch)
        channels, *features = sizes("stack_sizes", stack_sizes, max(len(stack_sizes), 2))
        A, threes = [channels * frames_at_once * patch**2, *features], [3] * len(stack_sizes)
        super().__init__(A, A, threes[1:], threes, threes, stale_feedback=stale_feedback, **kwargs)
        self.channels, self.depth_delayed, self.frames_at_once = channels, depth_delayed, frames_at_once
        self.settles = frames_at_once == 1
        self.patch, (self.nearest, self.farthest) = patch, depth_range
        self.D_sizes = D = sizes("depth_stack_sizes", depth_stack_sizes, self.levels - 1)
        above, policy = [*D[1:], A[-1]], self.dtype_policy
        self.depth_lstms = [
            ConvLSTM([2 * D[i], 1, Coarse(above[i])], D[i], 3, name=f"depth_lstm_{i}", dtype=policy)
            for i in range(len(D))
        ]
        self.depth_decoders = [
            Convolution([D[i]], D[i], 3, name=f"depth_ahat_{i}", dtype=policy) for i in range(len(D))
        ]
        self.depth_encoders = [
            Convolution([2 * A[i], Coarse(2 * above[i])], D[i], 3, name=f"depth_a_{i}", dtype=policy)
            for i in range(len(D))
        ]
        self.depth_heads = [
            Convolution([D[i]], patch**2, 1 if i else 3, name=f"depth_head_{i}", dtype=policy)
            for i in range(len(D))
        ]

    def predict(self, state: Any) -> tuple[Any, Units]:
        encoder, units = super().predict(state.encoder)
        R, C, above = list(state.R), list(state.C), encoder.R[-1]
        for i in reversed(range(len(R))):
            R[i], C[i] = self.depth_lstms[i].update(R[i], C[i], state.E[i], _rows(R[i]), above)
            R[i], C[i] = units.tap(f"Rd{i}", R[i]), units.tap(f"Cd{i}", C[i])
            above = R[i]
        # Each block refines the guess of the one before, so the coarse ones learn from the start.
        guess, *finer = (
            from_patches(head.convolve(x), self.patch)
            for head, x in zip(self.depth_heads[::-1], R[::-1], strict=True)
        )
        for correction in finer:
            guess = upsample(guess) + correction
        units.tap(
            "depth", self.nearest * ops.exp(math.log(self.farthest / self.nearest) * ops.sigmoid(guess))
        )
        return state._replace(encoder=encoder, R=R, C=C), units

    def draw(self, R: Tensor, units: Units) -> Tensor:
        """Of several frames at once, the units show only the newest."""
        drive = from_patches(self.decoders[0].convolve(R), self.patch)
        frames = self.clipped(drive[..., -self.channels :], units)
        if self.frames_at_once > 1:
            older = ops.minimum(ops.relu(drive[..., : -self.channels]), self.pixel_max)
            frames = ops.concatenate([older, frames], axis=-1)
        return to_patches(frames, self.patch)

    def correct(self, state: Any, frame: Tensor) -> tuple[Any, Units]:
        frames = frame
        if self.frames_at_once > 1:
            frames = ops.concatenate([state.frames[..., self.channels :], frame], axis=-1)
        encoder, units = super().correct(state.encoder, to_patches(frames, self.patch))
        E, before = list(state.E), encoder.E[-1]
        for i in reversed(range(len(E))):
            A = units.tap(f"Ad{i}", ops.relu(self.depth_encoders[i].convolve(encoder.E[i], before)))
            Ahat = units.tap(f"Ahatd{i}", ops.relu(self.depth_decoders[i].convolve(state.R[i])))
            E[i] = before = units.tap(f"Ed{i}", self.error(Ahat, A))
        return state._replace(encoder=encoder, frames=frames, E=E), units

    def stand_in(self, state: Any) -> Tensor:
        return from_patches(super().stand_in(state.encoder), self.patch)[..., -self.channels :]

    def expected(self, state: Any) -> Tensor:
        return from_patches(super().expected(state.encoder), self.patch)[..., -self.channels :]

    def start_safely(self) -> None:
        """Also open the gates, so that a frame reaches the depth through all the levels from the start."""
        super().start_safely()
        for lstm in (*self.lstms[1:], *self.depth_lstms):
            lstm.bias.assign(ops.repeat(ops.array([1.0, -1.0, 0.0, 1.0]), lstm.filters))

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> Any:
        D = self.D_sizes
        [frames] = pyramid(batch, height, width, [self.channels * self.frames_at_once])
        height, width = height // self.patch, width // self.patch
        R, C, E = (pyramid(batch, height, width, depths) for depths in (D, D, [2 * d for d in D]))
        return PreludeNetState(super().initial_state(batch, height, width), frames, R, C, E)

    def units(self) -> dict[str, Unit]:
        units = super().units()
        for i, D in enumerate(self.D_sizes):
            units |= {f"Rd{i}": Unit(i, D, False), f"Cd{i}": Unit(i, D, False), f"Ahatd{i}": Unit(i, D, True)}
            units |= {f"Ad{i}": Unit(i, D, True), f"Ed{i}": Unit(i, 2 * D, True)}
        halvings = patch_level(self.patch)
        units = {name: unit._replace(level=unit.level + halvings) for name, unit in units.items()}
        frame = Unit(0, self.channels, False)
        return units | {"Ahat0": frame, "Z0": frame, "depth": Unit(0, 1, self.depth_delayed)}


def _rows(like: Tensor) -> Tensor:
    """A map that runs from -1 at the top to 1 at the bottom."""
    height = ops.shape(like)[1]
    rows = (2 * ops.cast(ops.arange(height), "float32") + 1) / ops.cast(height, "float32") - 1
    return ops.zeros_like(like[..., :1]) + rows[:, None, None]


@keras.saving.register_keras_serializable(package="precnet_keras")
class PreludeNet(Network):
    """PreludeNet over a whole clip.

    Args:
        stack_sizes: Channels of the encoder's levels. The first is the frame's.
        depth_stack_sizes: Channels of the decoder's blocks, from full size to the coarsest. There is one
            block for each encoder level but the top.
        depth_delayed: Give the depth of each frame after seeing it. Otherwise depth is predicted, like the
            frame itself, from the frames before. Either way entry t of `depth` belongs to frame t.
        frames_at_once: The encoder takes and predicts this many frames; only the newest is put out.
        patch: The bottom level takes each square of this side as one pixel, and the read-out gives a depth
            for every pixel in it. The paper's is 1. At 2, every map has a quarter of the pixels.
        depth_range: The nearest and the farthest depth that it can give, in metres.
        stale_feedback: See `PredNet`.
        output_mode, extrap_start_time, **kwargs: See `Network`. The units are PredNet's; `Rd`, `Cd`,
            `Ahatd`, `Ad` and `Ed` followed by a level for the decoder; and `depth`, in metres.
    """

    cell_class: type[Cell] = PreludeNetCell

    def __init__(
        self,
        stack_sizes: Sequence[int],
        depth_stack_sizes: Sequence[int],
        depth_delayed: bool = False,
        frames_at_once: int = 1,
        output_mode: str = "error",
        extrap_start_time: int | None = None,
        *,
        patch: int = 1,
        depth_range: Sequence[float] = (0.5, 150.0),
        stale_feedback: bool = True,
        **kwargs: Any,
    ) -> None:
        architecture = arguments_for(PreludeNetCell, locals())
        super().__init__(self.cell_class, architecture, output_mode, extrap_start_time, **kwargs)

    @classmethod
    def resized(
        cls, arguments: Mapping[str, Any], channels: int, widths: Sequence[int] | None
    ) -> dict[str, Any]:
        """`widths` are the encoder's channels above the frame's. The decoder gets half of each."""
        decoder = {"depth_stack_sizes": [max(1, width // 2) for width in widths]} if widths else {}
        return {**arguments, **decoder, "stack_sizes": (channels, *(widths or arguments["stack_sizes"][1:]))}
