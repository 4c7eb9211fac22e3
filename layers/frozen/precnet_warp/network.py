"""A predictive-coding hierarchy that steers real pixels, in place of painting new ones."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops, tree

from precnet_keras.layers.activations import Tensor, fixed
from precnet_keras.layers.cell import WHOLE_FRAME, Cell, Unit, Units, pyramid, sizes
from precnet_keras.layers.convolution import Coarse, Convolution, GatedUpdate
from precnet_keras.layers.frozen.precnet_warp.advection import CUES, Extrapolation, Trajectory, advect, cues
from precnet_keras.layers.frozen.precnet_warp.drawing import CONTROLS, draw
from precnet_keras.layers.frozen.precnet_warp.full_size import BilinearRollout
from precnet_keras.layers.frozen.precnet_warp.memory import (
    SIGNS_OF_A_CUT,
    TRACK_CHANNELS,
    Memory,
    Observation,
    Tracks,
    update,
)
from precnet_keras.layers.motion import camera_jitter
from precnet_keras.layers.motion.optical_flow import warp
from precnet_keras.layers.network import InputSpec, Network, arguments_for
from precnet_keras.layers.resampling import from_patches, to_patches
from precnet_keras.layers.warping.maps import grey, overall
from precnet_keras.layers.warping.peaks import shortfall

_FEWEST_HALVINGS = 4  # of a frame, which measuring flow and softening need
_CUT_BIAS, _CUT_GAIN = 3, 8  # of the continuity's logit: untrained, the network sees no cuts
_CUT_WEIGHT, _LEAST_CHANCE = 0.1, 1e-4  # of the loss of the continuity
_SMALL_JITTER = 0.2  # pixels, below which the loss of its prediction is a square


class WarpState(NamedTuple):
    """The lists have one map a level."""

    R: list[Tensor]  # the representations
    Ahat: list[Tensor]  # the predicted frame, and each upper level's prediction of its input
    latest: Tensor  # the last frame, or the prediction that stood in for it
    memory: Memory
    extrapolation: Extrapolation


class PreCNetWarpCell(Cell):
    """One step of `PreCNetWarp`. No weight depends on the number of channels in a frame."""

    default_loss = "rmse_ssim"
    results = ("uncertainty",)
    settles = False
    side_units = ("continuity", "Ejitter")

    def __init__(self, channels: int, widths: Sequence[int], keep_peaks: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.keep_peaks = keep_peaks
        self.widths = R = sizes("widths", widths, max(len(widths), 2))
        self.channels, self.top = channels, len(R) - 1
        self.A_sizes = A = (channels, *((3 * width + 3) // 4 for width in R[1:]))
        self.error_units = tuple(f"Ebu{level}" for level in range(len(R)))
        upper, policy = range(1, len(R)), self.dtype_policy

        def dense(name: str, inputs: int, outputs: int, gain: float = 1.0) -> Convolution:
            return Convolution([inputs], outputs, 1, gain=gain, name=name, dtype=policy)

        self.encoders = [dense("a_0", CUES, R[0]), *(dense(f"a_{i}", 4 * R[i - 1], A[i]) for i in upper)]
        self.up = [GatedUpdate([2 * A[i]], R[i], 3, name=f"up_{i}", dtype=policy) for i in upper]
        self.down = [
            *(GatedUpdate([Coarse(R[i + 1])], R[i], 3, name=f"down_{i}", dtype=policy) for i in upper[:-1]),
            GatedUpdate([R[-1]], R[-1], 1, name=f"down_{self.top}", dtype=policy),
        ]
        self.advice, self.mix = dense("advice", R[1], 4 * R[0], 2.0), dense("down_0", R[0], R[0], 1.4)
        self.decoders = [
            dense("ahat_0", R[0], CONTROLS, 0.0),
            *(dense(f"ahat_{i}", R[i], A[i], 0.3) for i in upper),
        ]
        self.cut = Convolution([SIGNS_OF_A_CUT], 1, 1, gain=0.0, name="cut", dtype="float32")
        self.sway = camera_jitter.JitterPredictor(name="sway")

    @property
    def coarsest(self) -> int:
        return max(super().coarsest, 2**_FEWEST_HALVINGS)

    def correct(self, state: WarpState, frame: Tensor) -> tuple[WarpState, Units]:
        return self.observe(state, frame, ops.ones_like(frame, "bool"), False)

    def observe(
        self, state: WarpState, frame: Tensor, measured: Tensor, extrapolate: Tensor | bool
    ) -> tuple[WarpState, Units]:
        """A real frame renews the memory. Without one, that stays and the predicted trajectory goes on."""
        units, predicted = Units(), state.Ahat[0]
        seen = ops.logical_and(measured, ops.logical_not(extrapolate))
        frame = units.tap("Abu0", ops.where(seen, frame, predicted))
        error = units.tap("Ebu0", self.error(predicted, frame))
        # Each step learns from its own error how to steer, which is quick.
        frame, before, memory, past = fixed((frame, state.latest, state.memory, state.extrapolation))
        trajectory, started = past.trajectory, ops.cast(past.trajectory.age > 0, "float32")
        if extrapolate is not True:
            observation = Observation(
                frame,
                ops.cast(seen, "float32"),
                ops.stop_gradient(error),
                before,
                Tracks.unpacked(past.tracks),
                trajectory.travel * (1 - 1 / ops.maximum(trajectory.age, 1.0)),
                started,
            )
            fresh, jitter, steady = update(memory, observation, self._continuity, units)
            # The jitter that was predicted for this frame makes way for the real one.
            jitter_history = steady * ops.concatenate(
                [ops.swapaxes(jitter, 2, 3), trajectory.jitter_history[..., 1:]], axis=-1
            )
            flow = Tracks.unpacked(fresh.tracks).flow
            restart = Trajectory(flow, 0 * flow, 0 * fresh.camera, jitter_history, 0 * trajectory.age)
            real = ops.any(seen, axis=(1, 2, 3), keepdims=True)
            memory, trajectory = tree.map_structure(
                lambda a, b: ops.where(real, a, b), (fresh, restart), (memory, trajectory)
            )
            started = ops.where(real, 1.0, started)
        memory = memory._replace(continuity=units.tap("continuity", memory.continuity))
        units.tap("Ejitter", camera_jitter.error(state.extrapolation.jitter, trajectory.jitter_history))
        extrapolation = advect(memory, trajectory, self.sway.call(trajectory.jitter_history))

        R = [units.tap("Rbu0", self.encoders[0].convolve(cues(memory, extrapolation)))]
        for i in range(1, self.top + 1):
            below = to_patches(R[-1] if i > 1 else ops.relu(R[0]), 2)
            A = units.tap(f"Abu{i}", self.encoders[i].convolve(below))
            E = units.tap(f"Ebu{i}", self.error(state.Ahat[i], A))
            R.append(units.tap(f"Rbu{i}", self.up[i - 1].update(state.R[i], E)))
        extrapolation = extrapolation._replace(
            trajectory=extrapolation.trajectory._replace(age=started * extrapolation.trajectory.age)
        )
        return WarpState(R, state.Ahat, frame, memory, extrapolation), units

    def _continuity(self, signs: Tensor) -> Tensor:
        return ops.sigmoid(_CUT_BIAS + _CUT_GAIN * self.cut.convolve(signs))

    def steered(self) -> dict[str, float]:
        """Signals mostly tell how the camera is about to move."""
        return {"swerve": 1.0, "Rtd0": 1.0, "Rtd1": 1.0}

    def side_loss(self, units: Mapping[str, Tensor], cuts: Tensor) -> Tensor:
        """The pixels' loss reaches neither the judge of cuts nor the jitter's predictor."""
        continuity = units["continuity"][:, :, 0, 0, 0]
        misjudged = -ops.log(ops.where(cuts, 1 - continuity, continuity) + _LEAST_CHANCE)
        missed = ops.sqrt(ops.square(units["Ejitter"]) + _SMALL_JITTER**2) - _SMALL_JITTER
        return _CUT_WEIGHT * misjudged + ops.mean(missed, axis=(2, 3, 4))

    def predict(self, state: WarpState) -> tuple[WarpState, Units]:
        R, Ahat, units = list(state.R), list(state.Ahat), Units()
        for i in range(self.top, 0, -1):
            above = R[i + 1] if i < self.top else ops.zeros_like(R[i]) + overall(R[i])
            R[i] = units.tap(f"Rtd{i}", self.down[i - 1].update(R[i], above))
            Ahat[i] = units.tap(f"Ahat{i}", self.decoders[i].convolve(R[i]))
        advised = ops.relu(R[0] + from_patches(self.advice.convolve(R[1]), 2))
        R[0] = units.tap("Rtd0", advised + ops.relu(self.mix.convolve(advised)))
        extrapolation = fixed(state.extrapolation)._replace(jitter=state.extrapolation.jitter)
        jitter = ops.pad(ops.stop_gradient(extrapolation.jitter), [[0, 0], [0, 0], [0, 0], [0, 4]])
        swerve = ops.reshape(units.tap("swerve", jitter) - jitter, (-1, 1, 3, 2))
        expected, trajectory = draw(
            fixed(state.memory), extrapolation, swerve, 0.5 * self.decoders[0].convolve(R[0]), units
        )
        Ahat[0] = units.tap("expectation" if self.keep_peaks else "Ahat0", expected)
        if self.keep_peaks:
            moved = warp(grey(state.memory.picture), units["flowhat"])
            units.tap("Ahat0", Ahat[0] + fixed(shortfall(grey(Ahat[0]), moved)))
        return state._replace(
            R=R, Ahat=Ahat, extrapolation=extrapolation._replace(trajectory=trajectory)
        ), units

    def first_predict(self, state: WarpState) -> tuple[WarpState, Units]:
        """With nothing to move, it predicts black, and expects to be wrong by half the range."""
        frame, units = state.Ahat[0], Units()
        for i, (R, Ahat) in enumerate(zip(state.R, state.Ahat, strict=True)):
            units.tap(f"Rtd{i}", R)
            units.tap(f"Ahat{i}", Ahat)
        units.tap("flowhat", ops.concatenate([frame[..., :1]] * 2, axis=-1))
        units.tap("uncertainty", frame[..., :1] + 0.5)
        units.tap("swerve", ops.reshape(state.memory.camera, (-1, 1, 1, 6)))
        if self.keep_peaks:
            units.tap("expectation", frame)
        return state, units

    def stand_in(self, state: WarpState) -> Tensor:
        return state.Ahat[0]

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> WarpState:
        def half(channels: int) -> Tensor:
            return ops.zeros((batch, height // 2, width // 2, channels), "float32")

        def whole(*shape: int) -> Tensor:
            return ops.zeros((batch, 1, *shape), "float32")

        frame = ops.zeros((batch, height, width, self.channels), "float32")
        R, Ahat = (pyramid(batch, height // 2, width // 2, each) for each in (self.widths, self.A_sizes))
        memory = Memory(frame, frame, frame, half(1), half(TRACK_CHANNELS), whole(3, 2), whole(1, 1))
        trajectory = Trajectory(half(2), half(2), whole(3, 2), whole(2, 2 * camera_jitter.LAGS), whole(1, 1))
        extrapolation = Extrapolation(trajectory, half(TRACK_CHANNELS), half(2), half(2), whole(1, 2))
        return WarpState(R, [frame, *Ahat[1:]], frame, memory, extrapolation)

    def units(self) -> dict[str, Unit]:
        found: dict[str, Unit] = {}
        for i, (width, A) in enumerate(zip(self.widths, self.A_sizes, strict=True)):
            level = i + 1 if i else 0
            found |= {f"Rtd{i}": Unit(i + 1, width, False), f"Ahat{i}": Unit(level, A, False)}
            found |= {f"Abu{i}": Unit(level, A, True), f"Ebu{i}": Unit(level, 2 * A, True)}
            found[f"Rbu{i}"] = Unit(i + 1, width, True)
        if self.keep_peaks:
            found["expectation"] = found["Ahat0"]
        motion = {"flow": Unit(0, 2, True), "flowhat": Unit(0, 2, False)}
        found |= {"continuity": Unit(WHOLE_FRAME, 1, True), "Ejitter": Unit(WHOLE_FRAME, 2, True)}
        found["swerve"] = Unit(WHOLE_FRAME, 6, False)
        return found | motion | {"uncertainty": Unit(0, 1, False)}


@keras.saving.register_keras_serializable(package="precnet_keras")
class PreCNetWarp(Network):
    """Our variant of PreCNet, which predicts a frame by moving the pixels of the last real one.

    The bottom-up phase measures the motion, carries it on, and sends errors up the hierarchy. The top-down
    phase corrects that motion, and chooses where to show the background and where to be soft.

    Args:
        channels: Of a frame.
        widths: The channels of each level's representation. The first level has half the frame's size.
        keep_peaks: Raise the prediction until high values are as common in it as in the last real frame. The
            unit `expectation` is then the prediction before that, which the loss and the error units read.
        output_mode, extrap_start_time, **kwargs: See `Network`. The units are named as PreCNet's. There are
            also `flow` (measured, from each frame back to the one before), `flowhat` (predicted, back to the
            last real frame), `uncertainty` (each pixel's expected absolute error), `continuity` (the chance
            that there was no cut), `swerve` (the predicted change in the camera's affine motion, which
            without signals is its jitter) and `Ejitter` (the error in that jitter).
    """

    needs = InputSpec(any_size=True)
    driver = BilinearRollout

    def __init__(
        self,
        channels: int,
        widths: Sequence[int],
        output_mode: str = "error",
        extrap_start_time: int | None = None,
        *,
        keep_peaks: bool = False,
        **kwargs: Any,
    ) -> None:
        architecture = arguments_for(PreCNetWarpCell, locals())
        super().__init__(PreCNetWarpCell, architecture, output_mode, extrap_start_time, **kwargs)
