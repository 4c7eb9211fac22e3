"""Run a model frame by frame from Python: one compilation and constant memory, for any length."""

import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from keras import ops, tree
from numpy.typing import ArrayLike

from precnet_keras.backend import policy
from precnet_keras.backend.current import BACKEND
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.memory import require_memory
from precnet_keras.data_utils.io.progress import waiting
from precnet_keras.data_utils.types import FrameFormat
from precnet_keras.layers.activations import fixed
from precnet_keras.layers.cell import Cell
from precnet_keras.layers.fast_conv.mode import fast_conv
from precnet_keras.layers.frames import as_frames, check_frames, is_measured
from precnet_keras.layers.rollout import Readout, Rollout
from precnet_keras.layers.warping import full_size
from precnet_keras.models.predictive import PredictiveModel

Clamp = Mapping[str, ArrayLike] | None
Units = dict[str, np.ndarray]

_COPIES_OF_UNITS = 4  # A step's peak memory, in multiples of all its units.
_COPIES_OF_FRAME = 12  # The same for drawing at full size, in multiples of the frame.

# A cell's compiled programs refer to it weakly, so they are freed with it.
_compilers: weakref.WeakKeyDictionary[Cell, Callable[..., Any]] = weakref.WeakKeyDictionary()


def _compile(cell: Callable[[], Any], readouts: tuple[Readout, ...], plan: policy.Plan) -> list[Any]:
    def start(clamps: Any, kernels: Any, frames: Any) -> Any:
        return rollout(clamps).start(kernels, *frames.shape[:3])

    def step(clamps: Any, *arguments: Any) -> Any:
        return rollout(clamps).step(*arguments)

    def rollout(clamps: Any) -> Rollout:
        return Rollout(cell(), {each.unit: each for each in readouts}, clamps)

    programs = map(fast_conv(plan.fast_conv), (start, step))
    return [each if plan.eager else BACKEND.compiled(each, plan.jit) for each in programs]


class UnitStream:
    """A model part-way through some clips. It keeps the weights that the model had when it was made.

    Args:
        units: The units to return.
        clamp: Units to hold at fixed values.
        reduce: Shrinks each unit's (batch, height, width, channels) map before it is returned.
        repeats: If not 0, every frame is shown this many times, from a fresh state.
        steps: How many frames it will be shown and forecast in all, if that is known. For a few, it does not
            wait for the compiler.
    """

    def __init__(
        self,
        model: PredictiveModel,
        units: Sequence[str],
        clamp: Clamp = None,
        reduce: Callable[[Any], Any] | None = None,
        repeats: int = 0,
        steps: int | None = None,
    ) -> None:
        self._cell = model.network.cell
        self._plan = policy.plan(model.network, "stream", steps=steps and steps * (repeats or 1))
        self._accepted = model.accepted_range
        readouts = tuple(Readout(name, reduce) for name in units)
        clamps = {name: ops.convert_to_tensor(value, "float32") for name, value in (clamp or {}).items()}
        rollout = Rollout(self._cell, {each.unit: each for each in readouts}, clamps)  # refuses unknown units
        self.units, self.repeats = {name: rollout.units[name] for name in units}, repeats
        with fast_conv(self._plan.fast_conv):
            kernels = tree.map_structure(ops.copy, fixed(rollout.kernels()))  # PyTorch trains in place.
        compiler = functools.lru_cache(8)(functools.partial(_compile, weakref.ref(self._cell)))
        programs = _compilers.setdefault(self._cell, compiler)(readouts, self._plan)
        self._start, self._step = (functools.partial(each, clamps, kernels) for each in programs)
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far. The next may be of another size."""
        self._state: Any = None
        self._latest: Any = None

    def step(self, frame: ArrayLike) -> Units:
        """Take in a frame of ([batch,] height, width, channels), and return each unit's entry for it."""
        return self._arrays(self._take_in(frame))

    def _take_in(self, frame: ArrayLike) -> dict[str, Any]:
        alone = np.ndim(frame) != 4
        frames = self.checked(frame, "height, width" if alone else "batch, height, width")
        frames = frames.reshape(-1, *frames.shape[-3:])
        if self._state is not None and not self.repeats and frames.shape != self._shape:
            raise InputError(f"Frames must keep their shape {self._shape}. Received: {frames.shape}")
        pixels = frames / np.float32(255) if frames.dtype == np.uint8 else frames.astype("float32")
        self._shape: tuple[int, ...] = frames.shape
        self._clips = 0 if alone else slice(None)
        with waiting("Compiling the network") if self._state is None else nullcontext():
            if self._state is None or self.repeats:
                self._begin(pixels)
            for _ in range(self.repeats or 1):
                before = self._latest
                self._state, self._latest = self._advance(self._state, pixels)
        # A step makes the top-down units of the next frame, so this frame's were made by the step before.
        return {n: (self._latest if u.sees_frame else before)[n] for n, u in self.units.items()}

    def extrapolate(self) -> Iterator[Units]:
        """The top-down units of each frame to come, from the model's own predictions. No state changes."""
        if self._state is None:
            raise InputError("A stream must observe a frame before it can forecast.")
        state, units = self._state, self._latest
        while True:
            yield self._arrays(units)
            state, units = self._advance(state, None)

    def _begin(self, pixels: np.ndarray) -> None:
        if self._state is None:  # With `repeats`, every frame begins afresh.
            require_room(self._cell, *pixels.shape[:3])
        self._blank = ops.zeros(pixels.shape, "float32")
        self._state, self._latest = self._start(self._blank)

    def _advance(self, state: Any, pixels: np.ndarray | None) -> tuple[Any, Any]:
        """The next state and its units. Without a frame, the model is fed its own prediction."""
        frame = self._blank if pixels is None else ops.convert_to_tensor(pixels)
        # As an array, the switch is an input of one compiled step. As a `bool`, it lets a cell skip work.
        return self._step(state, frame, pixels is None if self._plan.eager else np.array(pixels is None))

    def batches(self, count: int) -> Iterator[slice]:
        """Which of `count` clips to run together. The stream is reset for each batch."""
        size = self._plan.micro_batch or count
        for start in range(0, count, size):
            self.reset()
            yield slice(start, start + size)

    def record(self, clips: ArrayLike) -> Units:
        """The units of whole clips, each as (batch, time, ...)."""
        clips = self.checked(clips, "batch, time, height, width")
        recording: Units = {}
        for batch in self.batches(len(clips)):
            for t in range(clips.shape[1]):
                units = self.step(clips[batch, t])
                recording = recording or allocate({n: x[0] for n, x in units.items()}, *clips.shape[:2])
                for name, value in units.items():
                    recording[name][batch, t] = value
        return recording

    def _arrays(self, units: Any) -> Units:
        return tree.map_structure(lambda x: ops.convert_to_numpy(x)[self._clips], units)

    def checked(self, frames: ArrayLike, axes: str) -> np.ndarray:
        """An array with the named `axes` and the model's channels. A colour model also takes grey frames."""
        array, channels = as_frames(frames), self._cell.channels
        if array.shape[-1:] == (1,) and channels == 3:
            array = np.broadcast_to(array, (*array.shape[:-1], 3))
        if array.ndim != len(axes.split(",")) + 1 or array.shape[-1] != channels or not array.size:
            raise InputError(f"Expected frames of shape ({axes}, {channels}). Received: shape={array.shape}")
        check_frames(array, self._accepted)
        return array


def require_room(cell: Cell, batch: int, height: int, width: int) -> None:
    """Refuse frames so large that a step on them would not fit in memory."""
    needed = _COPIES_OF_UNITS * 4.0 * batch * height * width * cell.floats_per_pixel
    require_memory(needed, f"Running the model at {height}x{width}", "Use smaller frames.")


def allocate(units: Units, *counts: int) -> Units:
    """Empty arrays of (*counts, ...) for units like these, unless they would not fit in memory."""
    cure = "Record fewer units, frames or channels, or reduce each map to its mean or its centre."
    require_memory(
        np.prod(counts, dtype=float) * sum(x.nbytes for x in units.values()), "The recording", cure
    )
    return {name: np.empty((*counts, *x.shape), "float32") for name, x in units.items()}


@functools.cache
def _full_size_programs(factor: int, jit: bool) -> list[Any]:
    def take(frames: Any, picture: Any, expected: Any) -> tuple[Any, Any]:
        """The small frames, and the last real pictures, in which missing pixels are as predicted."""
        measured = is_measured(frames)
        real = ops.any(measured, axis=(1, 2, 3), keepdims=True)
        return full_size.shrunk(frames, factor), ops.where(
            real, ops.where(measured, frames, expected), picture
        )

    def draw(picture: Any, small: Any, units: Any) -> Any:
        small = small[:, : units["Ahat0"].shape[1], : units["Ahat0"].shape[2]]
        large = {"Ahat0": full_size.redraw(picture, small, units["Ahat0"], units["flowhat"], factor)}
        if "uncertainty" in units:
            large["uncertainty"] = full_size.enlarged(units["uncertainty"], factor, picture)
        return large

    return [BACKEND.compiled(each, jit) for each in (take, draw)]


class FullSizeStream(UnitStream):
    """A stream for frames of any size, if the model moves pixels. For other models it is a `UnitStream`.

    The network sees large frames shrunk by a whole factor, to about the size that it was trained on. `Ahat0`
    and `uncertainty` come back at the frames' own size, and the other units at the network's.
    """

    def __init__(
        self, model: PredictiveModel, units: Sequence[str], clamp: Clamp = None, steps: int | None = None
    ) -> None:
        trained = model.frame_format or FrameFormat()
        self._model_side = min(trained.height, trained.width)
        needed = ["Ahat0", "flowhat"] if model.network.cell.moves_pixels else []
        super().__init__(model, list(dict.fromkeys([*units, *needed])), clamp, steps=steps)

    def factor(self, height: int, width: int) -> int:
        """How many pixels of such a frame, each way, make one of the network's."""
        return max(1, min(height, width) // self._model_side) if self._cell.moves_pixels else 1

    def _begin(self, pixels: np.ndarray) -> None:
        factor = self.factor(*pixels.shape[1:3])
        self._shrinks = factor > 1
        if not self._shrinks:
            return super()._begin(pixels)
        self._take, self._draw = _full_size_programs(factor, BACKEND.has_xla())
        what = f"Running the model at {pixels.shape[1]}x{pixels.shape[2]}"
        require_memory(_COPIES_OF_FRAME * pixels.nbytes, what, "Use smaller frames.")
        super()._begin(pixels[:, ::factor, ::factor])
        self._picture = ops.zeros(pixels.shape, "float32")
        self._latest = self._shown(self._state, self._latest)

    def _advance(self, state: Any, pixels: np.ndarray | None) -> tuple[Any, Any]:
        if not self._shrinks:
            return super()._advance(state, pixels)
        if pixels is not None:
            pixels, self._picture = self._take(pixels, self._picture, self._latest["Ahat0"])
        state, units = super()._advance(state, pixels)
        return state, self._shown(state, units)

    def _shown(self, state: Any, units: Any) -> Any:
        drawn = {name: units[name] for name in ("Ahat0", "flowhat", "uncertainty") if name in units}
        return units | self._draw(self._picture, state.memory.picture, drawn)


class Stream(FullSizeStream):
    """Feed a model one frame at a time, for as long as you like, in constant memory.

    `precnet_motion` takes frames of any size: it finds the motion at its own scale, and moves the full-size
    pixels.

    Args:
        model: It is read once: later training does not reach this stream.
        clamp: Units to hold at fixed values, as for `probe`.
    """

    def __init__(self, model: PredictiveModel, clamp: Clamp = None) -> None:
        super().__init__(model, ["Ahat0"], clamp)

    @property
    def prediction(self) -> np.ndarray | None:
        """What the latest `observe` returned."""
        return None if self._state is None else next(self._predictions())

    def observe(self, frame: ArrayLike) -> np.ndarray:
        """Take in a frame (height, width, channels) and return the prediction of the next, as floats.

        Frames of several clips, as (batch, height, width, channels), give a prediction for each.
        """
        self._take_in(frame)
        self._grey = np.shape(frame)[-1] == 1
        return next(self._predictions())

    def forecast(self, steps: int) -> np.ndarray:
        """The next `steps` frames, as ([batch,] steps, H, W, C). The stream stays where it is."""
        _check_steps(steps, next(self._predictions()).size)
        return np.stack(list(itertools.islice(self._predictions(), steps)), axis=-4)

    def _predictions(self) -> Iterator[np.ndarray]:
        for units in self.extrapolate():
            yield units["Ahat0"].mean(axis=-1, keepdims=True) if self._grey else units["Ahat0"]


def forecast(model: PredictiveModel, clips: ArrayLike, steps: int = 1, clamp: Clamp = None) -> np.ndarray:
    """The `steps` frames that follow each clip: (batch, time, H, W, C) -> (batch, steps, H, W, C)."""
    stream, clips, results = Stream(model, clamp), as_frames(clips), []
    _check_steps(steps, stream.checked(clips, "batch, time, height, width")[:, 0].size)
    for batch in stream.batches(len(clips)):
        for frames in clips[batch].swapaxes(0, 1):
            stream.observe(frames)
        results.append(stream.forecast(steps))
    return np.concatenate(results)


def _check_steps(steps: int, values_per_step: int) -> None:
    if steps < 1:
        raise InputError(f"`steps` must be 1 or more. Received: steps={steps}")
    # The frames are float32, and are held twice while they are joined.
    require_memory(8.0 * steps * values_per_step, f"A forecast of {steps:,} frames", "Ask for fewer steps.")
