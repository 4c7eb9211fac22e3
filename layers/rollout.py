"""The driver that every architecture shares: time, padding, extrapolation, and which units are kept."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal, NamedTuple

import keras
from keras import ops, tree

from precnet_keras.backend.base import Outputs
from precnet_keras.backend.current import BACKEND
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Cell, State, Unit, Units, clamping, steering
from precnet_keras.layers.convolution import using
from precnet_keras.layers.fast_conv.algorithms import Kernel, for_a_loop, for_small_maps
from precnet_keras.layers.fast_conv.mode import fast, fast_conv
from precnet_keras.layers.frames import is_measured
from precnet_keras.layers.resampling import cells_across, crop, opaque_zeros, pad_to_multiple, widen
from precnet_keras.layers.steering import Changes, Course


class Readout(NamedTuple):
    """A unit to keep.

    Attributes:
        reduce: Shrinks its (batch, height, width, channels) map first.
        iteration: Which of a step's iterations it is taken from: the `last`, the `first`, or `every` one,
            along an axis after the batch's.
    """

    unit: str
    reduce: Callable[[Tensor], Tensor] | None = None
    iteration: Literal["last", "first", "every"] = "last"


class Clamps(NamedTuple):
    """Values to hold units at: on the frame at hand, and in the top-down phase that predicts the next."""

    now: Mapping[str, Tensor]
    next: Mapping[str, Tensor]


class Kernels(NamedTuple):
    """A cell's weights at one moment: its convolutions in their prepared form, and any other weights."""

    convolutions: list[Kernel]
    others: list[Tensor]


@dataclass(frozen=True)
class Carry:
    """How a clip goes on from the one before it in a long shot.

    Attributes:
        stride: How many frames later the next clip begins. Any forecast starts there too.
        take: From the state before any frame, the one to start from.
        keep: Is given the state from which the next clip starts.
    """

    stride: int
    take: Callable[[State], State]
    keep: Callable[[State], None]


class Steered(NamedTuple):
    """The state of a cell that takes signals, and what they have said."""

    cell: State
    signals: Course


class Rollout:
    """Runs a cell through time.

    Between frames the state rests after a top-down phase, with its prediction of the coming frame made. So
    a step is `correct` and then `predict`, and a clip never ends on a phase that feeds nothing. The methods
    read weights only through `kernels`, which makes them pure functions that any backend can compile.

    Args:
        cell: The architecture.
        readouts: What to keep at each step, by the name that it is to have.
        clamps: Units to hold at fixed values.
        trained_side, iterations: As for `Network`.
    """

    def __init__(
        self,
        cell: Cell,
        readouts: Mapping[str, Readout],
        clamps: Clamps | None = None,
        trained_side: int | None = None,
        iterations: int = 1,
    ) -> None:
        self.cell, self.readouts, self.clamps = cell, readouts, clamps or Clamps({}, {})
        self.trained_side, self.iterations = trained_side, iterations
        self.units, self.steering = cell.units(), getattr(cell, "steering", None)
        self.multiple, self.convolutions = cell.coarsest, cell.convolutions()
        prepared = {id(weight) for each in self.convolutions for weight in each.weights}
        self.others = [weight for weight in cell.weights if id(weight) not in prepared]
        for name in (*(readout.unit for readout in readouts.values()), *self.clamps.now):
            if name not in self.units:
                raise InputError(f"There is no unit {name!r}. The units are: {', '.join(self.units)}.")

    def kernels(self) -> Kernels:
        """The cell's weights as they are now, ready for the other methods."""
        others = [ops.convert_to_tensor(weight) for weight in self.others]
        return Kernels([convolution.prepare() for convolution in self.convolutions], others)

    def factor(self, height: Tensor, width: Tensor) -> Tensor:
        """How many pixels of such a frame, each way, make one of the cell's."""
        return 1

    def stride(self, unit: Unit, height: Tensor, width: Tensor) -> Tensor:
        """How many pixels of such a frame one pixel of a unit spans."""
        return 2**unit.level * self.factor(height, width) if unit.level else 1

    def floats(self, height: int, width: int) -> float:
        """The size of all the units of one step on such a frame."""
        return sum(
            x.channels * height * width / self.stride(x, height, width) ** 2 for x in self.units.values()
        )

    def start(
        self, kernels: Kernels, batch: Tensor, height: Tensor, width: Tensor, training: bool = False
    ) -> tuple[State, Outputs]:
        """The first top-down phase, which has seen nothing.

        It is the same for every clip, and at every pixel away from the edges. So it is computed once, and on
        a CPU on a frame just large enough to have a middle.
        """
        padded = [cells_across(side, self.multiple) * self.multiple for side in (height, width)]
        small = padded
        known = all(isinstance(side, int) for side in padded)
        if self.cell.reach is not None and known and not self.clamps.now and BACKEND.on_cpu_path():
            enough = (2 * cells_across(self.cell.reach, self.multiple) + 1) * self.multiple
            small = [min(side, enough) for side in padded]
            kernels = kernels._replace(
                convolutions=[for_small_maps(each, training) for each in kernels.convolutions]
            )
        zero = opaque_zeros(ops.cast(ops.sum(tree.flatten(kernels)[0]), "float32"))
        with self._bound(kernels, self.clamps.next):
            state, units = self.cell.first_predict(
                tree.map_structure(lambda x: x + zero, self.cell.initial_state(1, *small))
            )

        def grow(x: Tensor) -> Tensor:
            if small is not padded:
                x = widen(x, *(x.shape[axis + 1] * padded[axis] // small[axis] for axis in (0, 1)))
            return ops.broadcast_to(x, (batch, *ops.shape(x)[1:]))

        wanted = {name for name, *_ in self.readouts.values() if not self.units[name].sees_frame}
        units = Units({name: grow(value) for name, value in units.items() if name in wanted})
        state = tree.map_structure(grow, state)
        state = state if self.steering is None else Steered(state, self.steering.blank(batch))
        return state, self._chosen({}, self._read(units, height, width))

    def step(
        self,
        kernels: Kernels,
        state: State,
        frame: Tensor,
        extrapolate: Tensor | bool = False,
        row: Tensor = None,
    ) -> tuple[State, Outputs]:
        """Take in frame t, or the cell's stand-in if `extrapolate` is true, and predict frame t + 1.

        `row` holds the signals of frame t + 1. Returns the units of step t that see the frame, and the other
        units of step t + 1.
        """
        _, height, width, _ = ops.shape(frame)
        state, course, changes = self._steered(kernels, state, frame, extrapolate, row)
        earlier: Outputs = {}
        if self.iterations > 1:
            state, frame, earlier = self._settle(kernels, state, frame, extrapolate)
            extrapolate = False
        with steering(changes):
            with self._bound(kernels, self.clamps.now):
                state, bottom_up = self.cell.observe(state, *self._given(frame, extrapolate))
            with self._bound(kernels, self.clamps.next):
                state, top_down = self.cell.predict(state)
        if self.steering is not None:
            top_down["Ahat0"] = self.steering.moved(course, top_down["Ahat0"])
        outputs = self._chosen(earlier, self._read(Units(bottom_up | top_down), height, width))
        return state if course is None else Steered(state, course), outputs

    def observe(self, kernels: Kernels, state: State, frame: Tensor, row: Tensor = None) -> State:
        """Take in a frame and predict nothing, for a cell that needs no prediction to take in the next."""
        state, course, _ = self._steered(kernels, state, frame, False, row)
        with self._bound(kernels, self.clamps.now):
            state, _ = self.cell.observe(state, *self._given(frame, False))
        return state if course is None else Steered(state, course)

    def _steered(
        self, kernels: Kernels, state: State, frame: Tensor, extrapolate: Tensor | bool, row: Tensor
    ) -> tuple[State, Course | None, Changes]:
        """The cell's own state; and with signals, their course and what they do to its units."""
        if self.steering is None:
            return state, None, {}
        real = ops.any(is_measured(frame), axis=(1, 2, 3), keepdims=True)
        real = ops.logical_and(real, ops.logical_not(ops.cast(extrapolate, "bool")))
        with self._bound(kernels, {}):
            return state.cell, *self.steering.step(state.signals, row, real)

    def _given(self, frame: Tensor, extrapolate: Tensor | bool) -> tuple[Tensor, Tensor, Tensor | bool]:
        """The arguments of `Cell.observe`."""
        frame = pad_to_multiple(frame, self.multiple)
        measured = is_measured(frame)
        ignored = extrapolate if isinstance(extrapolate, bool) else ops.cast(extrapolate, "bool")
        return ops.where(measured, frame, 0.0), measured, ignored

    def _settle(
        self, kernels: Kernels, state: State, frame: Tensor, extrapolate: Tensor | bool
    ) -> tuple[State, Tensor, Outputs]:
        """Every iteration but the last: the state, the frame that they were all shown, and their readouts."""
        batch, height, width, _ = ops.shape(frame)
        shown = self.cell.shown(state, *self._given(frame, extrapolate))
        wanted = (key for key, readout in self.readouts.items() if readout.iteration != "last")
        like = {key: self._blank(key, batch, height, width) for key in wanted}

        def once(state: State, _: Tensor) -> tuple[State, Outputs]:
            with self._bound(kernels, self.clamps.now):
                state, bottom_up = self.cell.correct(state, shown)
                state, top_down = self.cell.predict(state)
            outputs = self._read(Units(bottom_up | top_down), height, width)
            return state, {key: outputs[key] for key in like}

        state, earlier = BACKEND.scan(fast_conv(fast())(once), state, self.iterations - 1, like)
        return state, shown, earlier

    def _chosen(self, earlier: Outputs, last: Outputs) -> Outputs:
        """Each readout from the iterations that it asks for."""
        chosen = {}
        for key, value in last.items():
            if self.readouts[key].iteration == "every":
                every = ops.concatenate([earlier[key], value[None]]) if key in earlier else value[None]
                chosen[key] = ops.swapaxes(every, 0, 1)
            else:
                chosen[key] = earlier[key][0] if key in earlier else value
        return chosen

    def run(
        self,
        clips: Tensor,
        extrap_start_time: int | None = None,
        recompute: bool = False,
        training: bool = False,
        carry: Carry | None = None,
        signals: Tensor | None = None,
    ) -> Outputs:
        """The readouts of whole clips, each as (batch, time, ...).

        With `recompute`, the backward pass runs each step again in place of keeping what it computed.
        """
        batch, length, height, width, _ = ops.shape(clips)
        frames, kernels = ops.swapaxes(clips, 0, 1), self.kernels()
        state, first = self.start(kernels, batch, height, width, training)
        kernels = kernels._replace(convolutions=list(map(for_a_loop, kernels.convolutions)))
        like = {key: self._blank(key, batch, height, width) for key in self.readouts}

        def along(state: State, begin: int, stop: Tensor, extrapolate: bool | None) -> tuple[State, Outputs]:
            """Steps `begin` to `stop`. If `extrapolate` is None, each step finds it out from the time."""

            def step(kernels: Kernels, state: State, given: Mapping[str, Tensor]) -> tuple[State, Outputs]:
                return self.step(kernels, state, **{"extrapolate": extrapolate, **given})

            if recompute:  # The backward pass traces the step again, later, and must take the same path.
                advance = keras.remat(fast_conv(fast())(step))
            else:  # Clamps are not among its arguments, and may need a gradient.
                advance = BACKEND.sparing(step) if training and not self.clamps.now else step

            def at(state: State, t: Tensor) -> tuple[State, Outputs]:
                given = {"frame": ops.take(frames, begin + t, axis=0)}
                if extrapolate is None:
                    given["extrapolate"] = ops.cast(
                        t >= extrap_start_time, "float32"
                    )  # remat takes no booleans
                if signals is not None:  # What follows the last frame is never put out.
                    given["row"] = ops.take(signals, ops.minimum(begin + t + 1, length - 1), axis=1)
                return advance(kernels, state, given)

            return BACKEND.scan(at, state, stop - begin, like)

        # The last frame is looked at only if a unit needs it, or if the loop would be empty without it.
        fewer = max(length - 1, 1) if isinstance(length, int) else ops.maximum(length - 1, 1)
        steps = length if len(first) < len(like) else fewer
        if carry is None:
            _, kept = along(state, 0, steps, False if extrap_start_time is None else None)
        else:
            state, kept = along(carry.take(state), 0, carry.stride, False)
            carry.keep(state)
            if steps > carry.stride:
                _, rest = along(state, carry.stride, steps, extrap_start_time is not None)
                kept = {key: ops.concatenate([kept[key], rest[key]]) for key in kept}
        for key, value in first.items():
            kept[key] = ops.concatenate([value[None], kept[key][: length - 1]])
        return {key: ops.swapaxes(value, 0, 1) for key, value in kept.items()}

    @contextmanager
    def _bound(self, kernels: Kernels, clamps: Mapping[str, Tensor]) -> Iterator[None]:
        values = list(zip(self.others, kernels.others, strict=True))
        others = keras.StatelessScope(values) if values else nullcontext()
        with using(self.convolutions, kernels.convolutions), others, clamping(clamps):
            yield

    def _read(self, units: Units, height: Tensor, width: Tensor) -> Outputs:
        outputs = {}
        for key, (name, reduce, _) in self.readouts.items():
            if name in units:
                value = crop(units[name], height, width, self.stride(self.units[name], height, width))
                outputs[key] = reduce(value) if reduce else value
        return outputs

    def _blank(self, key: str, batch: Tensor, height: Tensor, width: Tensor) -> Tensor:
        name = self.readouts[key].unit
        zeros = ops.zeros((batch, height, width, self.units[name].channels), "float32")
        return self._read(Units({name: zeros}), height, width)[key]
