"""Run a forecaster frame by frame from Python: one compilation and constant memory, for any length."""

import copy
import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from keras import ops, tree
from numpy.typing import ArrayLike

from precnet_keras.backend import policy, trace_cache
from precnet_keras.backend.current import BACKEND
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.memory import require_memory
from precnet_keras.data_utils.io.progress import waiting
from precnet_keras.data_utils.signals import checked_rows
from precnet_keras.inference.clamps import Clamp, Schedule
from precnet_keras.inference.members import KEY, Members, require_members
from precnet_keras.layers.activations import fixed
from precnet_keras.layers.cell import Cell, Unit
from precnet_keras.layers.fast_conv.mode import fast_conv
from precnet_keras.layers.frames import MEASUREMENTS, Range, as_floats, checked_frames
from precnet_keras.layers.network import Network
from precnet_keras.layers.resampling import cells_across
from precnet_keras.layers.rollout import Clamps, Readout, Rollout
from precnet_keras.models.predictive import PredictiveModel

Units = dict[str, np.ndarray]
Row = np.ndarray | None
"""The signals of one frame, as (batch, columns)."""

_COPIES_OF_UNITS = 4  # A step's peak memory, in multiples of all its units.

# A cell's compiled programs refer to it weakly, so they are freed with it.
_compilers: weakref.WeakKeyDictionary[Cell, Callable[..., Any]] = weakref.WeakKeyDictionary()


class UnitStream:
    """Something that forecasts, part-way through some clips. A subclass defines `_begin` and `_advance`.

    Attributes:
        units: Those that it returns.
        signals: The names of those that it takes.
        repeats: If not 0, every frame is shown this many times, from a fresh state.
    """

    signals: tuple[str, ...] = ()

    def __init__(
        self,
        units: Mapping[str, Unit],
        channels: int | None,
        accepted: Range,
        batch_size: int | None,
        repeats: int = 0,
    ) -> None:
        self.units, self.repeats = units, repeats
        self._channels, self._accepted, self._batch_size = channels, accepted, batch_size
        self.reset()

    def _begin(self, pixels: np.ndarray) -> tuple[Any, Any]:
        """The state before frames like these, and its units."""
        raise NotImplementedError

    def _advance(self, state: Any, pixels: np.ndarray | None, row: Row) -> tuple[Any, Any]:
        """The next state and its units. Without a frame, the forecast goes on. `row` is the next frame's."""
        raise NotImplementedError

    def _copied(self, frames: np.ndarray) -> np.ndarray:
        """Frames as the other methods take them."""
        return as_floats(frames)

    def _pass(self, state: Any, pixels: np.ndarray, row: Row) -> Any:
        """The next state, where its units are not wanted."""
        return self._advance(state, pixels, row)[0]

    def reset(self) -> None:
        """Forget the frames so far. The next may be of another size."""
        self._state: Any = None
        self._latest: Any = None
        self._share, self._of = slice(None), 0  # which clips these are, of how many in all

    @property
    def started(self) -> bool:
        """Whether it has been given a frame."""
        return self._state is not None

    def step(self, frame: ArrayLike, signals: ArrayLike | None = None) -> Units:
        """Take in a frame of ([batch,] height, width, channels), and return each unit's entry for it.

        `signals` is the row of the frame after it.
        """
        return self._arrays(self.take_in(frame, signals))

    def take_in(
        self, frame: ArrayLike, signals: ArrayLike | None = None, predict: bool = True
    ) -> dict[str, Any]:
        """`step`, with the units as the backend holds them. Without `predict`, another frame must follow."""
        alone = np.ndim(frame) != 4
        frames = self.checked(frame, "height, width" if alone else "batch, height, width")
        frames = frames.reshape(-1, *frames.shape[-3:])
        if self.started and not self.repeats and frames.shape != self._shape:
            raise InputError(f"Frames must keep their shape {self._shape}. Received: {frames.shape}")
        pixels, row = self._copied(frames), self._row(signals, () if alone else frames.shape[:1])
        self._shape: tuple[int, ...] = frames.shape
        self._clips = 0 if alone else slice(None)
        with nullcontext() if self.started else waiting("Compiling the network"):
            if not self.started or self.repeats:
                self._state, self._latest = self._begin(pixels)
            if not predict:
                self._state = self._pass(self._state, pixels, row)
                return {}
            for _ in range(self.repeats or 1):
                before = self._latest
                self._last_step: tuple[Any, Any, Row] = self._state, pixels, row
                self._state, self._latest = self._advance(self._state, pixels, row)
        return {name: self._entry(name, before.get(name)) for name in self.units}

    def _entry(self, name: str, before: Any) -> Any:
        """A step makes the top-down units of the next frame, so this frame's were made by the step before."""
        return self._latest[name] if self.units[name].sees_frame else before

    def _row(self, signals: ArrayLike | None, batch: tuple[int, ...]) -> Row:
        if signals is None:
            return None
        if not self.signals:
            raise InputError("This model takes no signals. Train it with some first.")
        return checked_rows(signals, *batch, len(self.signals)).reshape(-1, len(self.signals))

    def skim(self, clips: np.ndarray, signals: np.ndarray | None = None) -> None:
        """Take in (batch, time, ...) for the sake of what follows. Any signals have a row more than that."""
        for t, frames in enumerate(clips.swapaxes(0, 1), start=1):
            self.take_in(frames, None if signals is None else signals[:, t], predict=t == clips.shape[1])

    def expect(self, signals: ArrayLike) -> None:
        """Predict the coming frame again, with this row in place of the one that was given for it."""
        self._state, self._latest = self._revised(signals)

    def _revised(self, signals: ArrayLike | None) -> tuple[Any, Any]:
        if not self.started:
            raise InputError("A stream must observe a frame before it can forecast.")
        row = self._row(signals, () if self._clips == 0 else self._shape[:1])
        return (self._state, self._latest) if row is None else self._advance(*self._last_step[:2], row)

    def extrapolate(self, signals: Iterable[ArrayLike | None] = ()) -> Iterator[Units]:
        """The top-down units of each frame to come, from the model's own predictions. No state changes.

        `signals` has a row for each of those frames. The first may be None, to keep the one that was given.
        """
        return map(self._arrays, self._onwards(signals))

    def _onwards(self, signals: Iterable[ArrayLike | None]) -> Iterator[Any]:
        rows = iter(signals)
        state, units = self._revised(next(rows, None))
        while True:
            yield units
            row = self._row(next(rows, None), () if self._clips == 0 else self._shape[:1])
            state, units = self._advance(state, None, row)

    def ensemble(
        self, members: Members, steps: int, signals: Iterable[ArrayLike | None] = ()
    ) -> Iterator[Units]:
        """`extrapolate` for so many steps, with the unit `members` too: ([batch,] members, H, W, C)."""
        raise NotImplementedError

    def batches(self, count: int) -> Iterator[slice]:
        """Which of `count` clips to run together. The stream is reset for each batch."""
        size = self._batch_size or count
        for start in range(0, count, size):
            self.reset()
            self._share, self._of = slice(start, start + size), count
            yield self._share

    def record(self, clips: ArrayLike, signals: ArrayLike | None = None) -> Units:
        """The units of whole clips, each as (batch, time, ...)."""
        clips = self.checked(clips, "batch, time, height, width")
        rows = None if signals is None else checked_rows(signals, *clips.shape[:2], len(self.signals) or None)
        recording: Units = {}
        for batch in self.batches(len(clips)):
            for t in range(clips.shape[1]):
                coming = [] if rows is None or t + 1 == clips.shape[1] else [rows[batch, t + 1]]
                units = self.step(clips[batch, t], *coming)
                recording = recording or allocate({n: x[0] for n, x in units.items()}, *clips.shape[:2])
                for name, value in units.items():
                    recording[name][batch, t] = value
        return recording

    def _arrays(self, units: Any) -> Units:
        return tree.map_structure(lambda x: ops.convert_to_numpy(x)[self._clips], units)

    def checked(self, frames: ArrayLike, axes: str) -> np.ndarray:
        """`checked_frames`, for this stream."""
        return checked_frames(frames, axes, self._channels, self._accepted)


class WindowStream(UnitStream):
    """The stream of a forecaster that looks at the last `seen` frames. At first it repeats one."""

    def __init__(self, forecaster: Any, seen: int) -> None:
        channels = forecaster.spec.channels
        super().__init__({"Ahat0": Unit(0, channels or 0, False)}, channels, MEASUREMENTS, None)
        self._forecaster, self._seen = forecaster, seen

    def ensemble(
        self, members: Members, steps: int, signals: Iterable[ArrayLike | None] = ()
    ) -> Iterator[Units]:
        (window, *_), _ = self._revised(next(iter(signals), None))
        expected, futures = self._forecaster.ensemble(window, steps, members)
        require_members(futures is not None, self._forecaster.name)
        return (self._arrays({"Ahat0": expected[:, t], KEY: futures[:, :, t]}) for t in range(steps))

    def _begin(self, pixels: np.ndarray) -> tuple[Any, Any]:
        return (pixels[:, None].repeat(self._seen, axis=1), None, 0), {"Ahat0": np.zeros_like(pixels)}

    def _advance(self, state: Any, pixels: np.ndarray | None, row: Row) -> tuple[Any, Any]:
        window, made, spent = state
        if pixels is not None:
            window, spent = np.concatenate([window[:, 1:], pixels[:, None]], axis=1), 0
        if not spent or spent == made.shape[1]:  # Doubling keeps a long forecast's cost in proportion.
            made = self._forecaster.forecast(window, 2 * spent or 1)
        return (window, made, spent + 1), {"Ahat0": made[:, spent].copy()}


class NetworkStream(UnitStream):
    """The stream of one of our models. It keeps the weights that the model had when it was made.

    Args:
        units: The units to return.
        clamp: Units to hold at fixed values.
        reduce: Shrinks each unit's (batch, height, width, channels) map before it is returned.
        repeats: See `UnitStream`.
        steps: How many frames it will be shown and forecast in all, if that is known. For a few, it does not
            wait for the compiler.
        shrink: False keeps a network for any size from bringing large frames to its own scale.
        iterations: In place of the network's own.
        every_iteration: Give each unit an axis for them, after the batch's.
    """

    def __init__(
        self,
        model: PredictiveModel,
        units: Sequence[str],
        clamp: Clamp = None,
        reduce: Callable[[Any], Any] | None = None,
        repeats: int = 0,
        steps: int | None = None,
        shrink: bool = True,
        iterations: int | None = None,
        every_iteration: bool = False,
    ) -> None:
        network = self._network = model.network
        self.signals, self._windowed = network.spec.signals, bool(network.spec.seen)
        iterations = network.iterations if iterations is None else network.checked_iterations(iterations)
        self._plan = policy.plan(network, "stream", steps=steps and steps * (repeats or 1) * iterations)
        self._schedule, self._every_iteration = Schedule(clamp), every_iteration
        self._name, self._settings = model.name, (network.trained_side if shrink else None, iterations)
        self._keep(tuple(Readout(name, reduce, "every" if every_iteration else "last") for name in units))
        with fast_conv(self._plan.fast_conv):  # They are copied, because PyTorch trains in place.
            self._kernels = tree.map_structure(ops.copy, fixed(self._rollout.kernels()))
        super().__init__(
            self.units, network.cell.channels, model.accepted_range, self._plan.micro_batch, repeats
        )

    def _keep(self, readouts: tuple[Readout, ...]) -> None:
        """Get the programs that return these units. Unknown ones are refused."""
        network = self._network
        self._rollout = network.driver(
            network.cell, {x.unit: x for x in readouts}, self._held(0), *self._settings
        )
        # Only a kept trace needs it. On the other backends, Keras would import TensorFlow to write it.
        config = BACKEND.keeps_traces and (type(network).__name__, network.get_config())
        compiler = functools.lru_cache(8)(functools.partial(_compile, weakref.ref(network.cell), config))
        programs = _compilers.setdefault(network.cell, compiler)(
            network.driver, self._settings, readouts, self._plan
        )
        self._start, self._step, self._observe, self._draw = programs
        self.units = {each.unit: self._rollout.units[each.unit] for each in readouts}

    def ensemble(
        self, members: Members, steps: int, signals: Iterable[ArrayLike | None] = ()
    ) -> Iterator[Units]:
        cell = self._network.cell
        require_members(bool(cell.member_units), self._name)
        self._revised(None)
        stream, asked = copy.copy(self), list(self.units)
        if lacking := [
            name for name in cell.member_units if name not in asked
        ]:  # The last step is taken again.
            stream._keep(tuple(map(Readout, [*asked, *lacking])))
            stream._state, stream._latest = stream._advance(*self._last_step)
        noises: list[Iterator[list[np.ndarray]]] = []
        for units in itertools.islice(stream._onwards(signals), steps):
            shapes = [(1, *x) for x in cell.noise_shapes(*units["spread"].shape[1:3])]
            noises = noises or [members.noise(member, shapes) for member in range(members.count)]
            needed = {name: units[name] for name in cell.member_units}
            drawn = [stream._draw(needed, list(map(ops.convert_to_tensor, next(each)))) for each in noises]
            futures = np.stack(list(map(ops.convert_to_numpy, drawn)), axis=1)[self._clips]
            yield self._arrays({name: units[name] for name in asked}) | {KEY: futures}

    def _copied(self, frames: np.ndarray) -> np.ndarray:
        """A rollout that shrinks frames converts 8-bit ones as it does so, which is quicker."""
        shrinks = frames.dtype == np.uint8 and self._rollout.factor(*frames.shape[1:3]) > 1
        return frames.copy() if shrinks else as_floats(frames)

    def _held(self, t: int, clips: slice = slice(None)) -> Clamps:
        """The clamps of the step that takes in frame `t`."""
        now, coming = (
            tree.map_structure(ops.convert_to_tensor, self._schedule.at(x, clips)) for x in (t, t + 1)
        )
        return Clamps(now, coming)

    def _begin(self, pixels: np.ndarray) -> tuple[Any, Any]:
        batch, height, width, _ = pixels.shape
        if not self.started:  # With `repeats`, every frame begins afresh.
            require_room(self._network, batch, height, width)
        for name in self._rollout.clamps.now:
            unit = self._rollout.units[name]
            stride = 2**unit.level * self._rollout.factor(height, width)  # It acts inside the cell.
            self._schedule.check(
                name, (self._of or batch, *(cells_across(x, stride) for x in (height, width)), unit.channels)
            )
        self._blank, self._clamps = ops.zeros(pixels.shape, pixels.dtype.name), self._held(0, self._share)
        state, units = self._start(self._clamps._replace(next=self._clamps.now), self._kernels, self._blank)
        return (state, 0), units

    def _advance(self, state: Any, pixels: np.ndarray | None, row: Row) -> tuple[Any, Any]:
        (state, t), frame = state, self._blank if pixels is None else ops.convert_to_tensor(pixels)
        clamps = self._held(t, self._share) if self._schedule.varies else self._clamps
        # As an array, the switch is an input of one compiled step. As a `bool`, it lets a cell skip work.
        switch = pixels is None if self._plan.eager else np.array(pixels is None)
        state, units = self._step(clamps, self._kernels, state, frame, switch, self._tensor(row))
        return (state, t + 1), units

    def _pass(self, state: Any, pixels: np.ndarray, row: Row) -> Any:
        """A network that remembers only frames need not run."""
        if not self._windowed:
            return super()._pass(state, pixels, row)
        (state, t), frame = state, ops.convert_to_tensor(pixels)
        return self._observe(self._clamps, self._kernels, state, frame, self._tensor(row)), t + 1

    def _tensor(self, row: Row) -> Any:
        """A missing row is NaN, so that one compiled step serves both."""
        missing = np.full((self._shape[0], len(self.signals)), np.nan, "float32")
        return ops.convert_to_tensor(missing if row is None else row) if self.signals else None

    def _entry(self, name: str, before: Any) -> Any:
        """Of a top-down unit's iterations, the first was made before the frame came."""
        if self.units[name].sees_frame or not self._every_iteration:
            return super()._entry(name, before)
        return ops.concatenate([before[:, -1:], self._latest[name][:, :-1]], axis=1)


def _compile(
    cell: Callable[[], Any],
    config: Any,
    driver: type[Rollout],
    settings: tuple[Any, ...],
    readouts: tuple[Readout, ...],
    plan: policy.Plan,
) -> list[Any]:
    def start(clamps: Any, kernels: Any, frames: Any) -> Any:
        return rollout(clamps).start(kernels, *frames.shape[:3])

    def step(clamps: Any, *arguments: Any) -> Any:
        return rollout(clamps).step(*arguments)

    def observe(clamps: Any, *arguments: Any) -> Any:
        return rollout(clamps).observe(*arguments)

    def draw(units: Any, noise: Any) -> Any:
        return cell().draw_member(units, noise, rollout(None).factor(*units["source"].shape[1:3]))

    def rollout(clamps: Any) -> Rollout:
        return driver(cell(), {each.unit: each for each in readouts}, clamps, *settings)

    def stepped(clamps: Any, kernels: Any, state: Any, *_: Any) -> Any:
        return state, {each.unit: 0 for each in readouts}

    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        planned = fast_conv(plan.fast_conv)(function)
        if function is step and plan.jit:
            return trace_cache.compiled(planned, (config, settings, readouts, plan), stepped)
        return planned if plan.eager else BACKEND.compiled(planned, plan.jit)

    return [compiled(each) for each in (start, step, observe, draw)]


def require_room(network: Network, batch: int, height: int, width: int) -> None:
    """Refuse frames so large that a step on them would not fit in memory."""
    needed = _COPIES_OF_UNITS * 4.0 * batch * network.rollout({}).floats(height, width)
    require_memory(needed, f"Running the model at {height}x{width}", "Use smaller frames.")


def allocate(units: Units, *counts: int) -> Units:
    """Empty arrays of (*counts, ...) for units like these, unless they would not fit in memory."""
    cure = "Record fewer units, frames or channels, or reduce each map to its mean or its centre."
    require_memory(
        np.prod(counts, dtype=float) * sum(x.nbytes for x in units.values()), "The recording", cure
    )
    return {name: np.empty((*counts, *x.shape), "float32") for name, x in units.items()}
