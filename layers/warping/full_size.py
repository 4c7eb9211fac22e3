"""Predict a large frame with a network that sees it shrunk by a whole factor, by moving its own pixels."""

from typing import Any, NamedTuple

import keras
from keras import ops

from precnet_keras.backend.base import Outputs
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import State, Units
from precnet_keras.layers.frames import is_measured, to_unit_range
from precnet_keras.layers.motion.optical_flow import curvature, sides, warp
from precnet_keras.layers.resampling import cells_across, pad_to_multiple, smooth, stored
from precnet_keras.layers.rollout import Kernels, Readout, Rollout
from precnet_keras.layers.warping.maps import grey, sampling_blur, within_range
from precnet_keras.layers.warping.peaks import shortfall

_FADING = 2  # Detail too fine for the network to see fades as this power of the finest that it does see.
_FAINT = 1e-5  # a squared curvature too small to tell how much of it was kept


class FullSizeState(NamedTuple):
    """The cell's state, and two frames of the full size."""

    small: State
    picture: Tensor  # the last real frame, with its missing pixels as they were predicted
    prediction: Tensor


class FullSizeRollout(Rollout):
    """Runs the cell on frames that are shrunk to about `trained_side`, if they are at least twice as large.

    Units of the frame's own level come back at the full size, and the others as the cell made them.

    Attributes:
        raises_peaks: Whether kept peaks are those of the large frame, whose small showers shrinking dilutes.
    """

    raises_peaks = True

    def factor(self, height: Tensor, width: Tensor) -> Tensor:
        """It is a tensor once TensorFlow has seen two sizes, and traces one program for all."""
        if self.trained_side is None:
            return 1
        if isinstance(height, int) and isinstance(width, int):
            return max(1, min(height, width) // self.trained_side)
        return ops.maximum(ops.minimum(height, width) // self.trained_side, 1)

    def start(
        self, kernels: Kernels, batch: Tensor, height: Tensor, width: Tensor, training: bool = False
    ) -> tuple[State, Outputs]:
        if _is_one(factor := self.factor(height, width)):
            return super().start(kernels, batch, height, width, training)
        rows, columns = (cells_across(side, factor) for side in (height, width))
        small, units = self._small().start(kernels, batch, rows, columns, training)
        black = ops.zeros((batch, height, width, self.cell.channels), "float32")
        wanted = {name: self._enlarged(name, x, factor, black) for name, x in units.items()}
        return FullSizeState(small, black, black), self._chosen({}, self._read(Units(wanted), height, width))

    def step(
        self,
        kernels: Kernels,
        state: State,
        frame: Tensor,
        extrapolate: Tensor | bool = False,
        row: Tensor = None,
    ) -> tuple[State, Outputs]:
        _, height, width, _ = ops.shape(frame)
        if _is_one(factor := self.factor(height, width)):
            return super().step(kernels, state, frame, extrapolate, row)
        small, units = self._small().step(kernels, state.small, shrunk(frame, factor), extrapolate, row)
        measured = ops.ones((1, 1, 1, 1), "bool") if _is_8_bit(frame) else is_measured(frame)
        seen = ops.logical_and(measured, ops.logical_not(ops.cast(extrapolate, "bool")))
        frame = ops.where(seen, to_unit_range(frame), state.prediction)
        picture = ops.where(ops.any(seen, axis=(1, 2, 3), keepdims=True), frame, state.picture)
        memory = (small if self.steering is None else small.cell).memory

        def full_size(name: str) -> Tensor:
            if name not in ("Ahat0", "expectation"):
                return self._enlarged(name, units[name], factor, frame)
            _, rows, columns, _ = ops.shape(units[name])
            raised = self.raises_peaks and name == "Ahat0" and "expectation" in units
            predicted = units["expectation" if raised else name]
            drawn = self.redraw(
                picture, memory.picture[:, :rows, :columns], predicted, units["flowhat"], factor
            )
            if raised:
                moved = warp(picture, ops.floor(full_size("flowhat") + 0.5))  # Whole pixels keep their peaks.
                drawn = drawn + ops.stop_gradient(shortfall(grey(drawn), grey(moved)))
            if isinstance(factor, int):
                return drawn
            return ops.where(factor > 1, drawn, enlarged(units[name], factor, frame))

        large = Units(Abu0=frame, Ebu0=self.cell.error(state.prediction, frame))
        large |= {name: full_size(name) for name in units if name not in large}
        return FullSizeState(small, picture, large["Ahat0"]), self._chosen(
            {}, self._read(large, height, width)
        )

    def redraw(
        self, picture: Tensor, small: Tensor, predicted: Tensor, flow: Tensor, factor: Tensor
    ) -> Tensor:
        """The prediction at the size of `picture`.

        Where the network has only moved the small picture, this is the large one, moved likewise. Where it
        has softened or replaced it, the large one fades, and the network's own prediction takes its place.

        Args:
            picture, small: The last real frame, and the same as the network saw it.
            predicted, flow: The network's `Ahat0` and `flowhat`.
        """
        kept, rest = split_prediction(small, predicted, flow)
        # All learning goes through the small prediction.
        rest = predicted - ops.stop_gradient(predicted - rest)
        kept, flow = ops.stop_gradient(kept), ops.stop_gradient(ops.cast(factor, "float32") * flow)
        moved = warp(picture, enlarged(flow, factor, picture))
        return within_range(
            enlarged(kept, factor, picture) * moved + enlarged(rest, factor, picture), picture
        )

    def _small(self) -> Rollout:
        names = {"Ahat0", "flowhat", *(readout.unit for readout in self.readouts.values())}
        names |= self.units.keys() & {"expectation"}
        return Rollout(self.cell, {name: Readout(name) for name in sorted(names)}, self.clamps)

    def _enlarged(self, name: str, x: Tensor, factor: Tensor, like: Tensor) -> Tensor:
        if self.units[name].level:
            return x
        return enlarged(x * ops.cast(factor, "float32") if name in ("flow", "flowhat") else x, factor, like)


def _is_one(factor: Any) -> bool:
    return isinstance(factor, int) and factor == 1


def _is_8_bit(frames: Tensor) -> bool:
    """Such frames have no missing pixels to look for."""
    return keras.backend.standardize_dtype(frames.dtype) == "uint8"


def shrunk(frames: Tensor, factor: Tensor) -> Tensor:
    """The mean of each square's measured pixels, as floats, or NaN if it has none."""
    frames = pad_to_multiple(frames, factor)
    batch, height, width, channels = ops.shape(frames)

    def added(x: Tensor, size: Tensor) -> Tensor:
        """The sums of each `factor` runs of `size` values. XLA fuses a sum of slices, but not a reduction."""
        x = ops.reshape(x, (-1, factor, size))
        if isinstance(factor, int):
            return sum(ops.cast(x[:, at], "float32") for at in range(factor))
        return ops.sum(ops.cast(x, "float32"), axis=1)

    def sums(x: Tensor) -> Tensor:
        x = added(stored(added(x, width * channels)), channels)
        return ops.reshape(x, (batch, height // factor, width // factor, channels))

    if _is_8_bit(frames):
        return sums(frames) / (255 * ops.cast(factor * factor, "float32"))
    frames = to_unit_range(frames)
    measured = is_measured(frames)
    return sums(ops.where(measured, frames, 0.0)) / sums(measured)


def enlarged(x: Tensor, factor: Tensor, like: Tensor) -> Tensor:
    """The reverse of `shrunk`, by bilinear interpolation."""
    offsets = (ops.cast(ops.arange(factor), "float32") + 0.5) / ops.cast(factor, "float32") - 0.5
    for axis in (2, 1):
        shape = [side * factor if at == axis else side for at, side in enumerate(ops.shape(x))]
        x = stored(x)
        x, before, after = (
            ops.expand_dims(each, axis + 1) for each in (x, *(stored(y - x) for y in sides(x, axis)))
        )
        offset = ops.reshape(offsets, (-1, *[1] * (3 - axis)))
        x = ops.reshape(x + ops.relu(-offset) * before + ops.relu(offset) * after, shape)
    _, height, width, _ = ops.shape(like)
    return x[:, :height, :width]


def split_prediction(picture: Tensor, predicted: Tensor, displacement: Tensor) -> tuple[Tensor, Tensor]:
    """The share of the moved picture's detail that a prediction keeps at each place, and the rest of it."""
    moved, spread = warp(picture, displacement), sampling_blur(displacement)
    moved = moved - (spread[..., :1] * curvature(moved, 1) + spread[..., 1:] * curvature(moved, 2))
    had, has = (curvature(x, 1) + curvature(x, 2) for x in (moved, predicted))
    shared, whole = ops.split(smooth(ops.concatenate([grey(had * has), grey(had * had)], -1)) + _FAINT, 2, -1)
    kept = ops.clip(shared / whole, 0.0, 1.0) ** _FADING
    return kept, predicted - kept * moved
