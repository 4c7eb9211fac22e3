"""A predictive-coding hierarchy that steers real pixels, and a painter that mends the result."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops, tree

from precnet_keras.layers.activations import Tensor, fixed
from precnet_keras.layers.cell import WHOLE_FRAME, Cell, Unit, Units, pyramid, sizes
from precnet_keras.layers.convolution import BottleneckGRU, Convolution
from precnet_keras.layers.motion import camera_jitter
from precnet_keras.layers.network import InputSpec, Network, arguments_for
from precnet_keras.layers.resampling import from_patches, smooth, stored, to_patches
from precnet_keras.layers.warping import advection, cadence, drawing, members
from precnet_keras.layers.warping.advection import Extrapolation, Trajectory
from precnet_keras.layers.warping.full_size import FullSizeRollout
from precnet_keras.layers.warping.maps import enlarge_stored, grey, overall, shrink
from precnet_keras.layers.warping.memory import (
    SIGNS_OF_A_CUT,
    STILL,
    TRACK_CHANNELS,
    Memory,
    Observation,
    Tracks,
    mean_difference,
    update,
)
from precnet_keras.layers.warping.peaks import shortfall

_FEWEST_HALVINGS = 4  # of a frame, which measuring flow and softening need
_CUT_BIAS, _CUT_GAIN = 3, 8  # of the continuity's logit: untrained, the network sees no cuts
_CUT_WEIGHT, _LEAST_CHANCE = 0.1, 1e-4  # of the loss of the continuity
_SMALL_JITTER = 0.2  # pixels, below which the loss of its prediction is a square
_RELU_GAIN = 1.4


class FlowState(NamedTuple):
    """The lists have one map a level."""

    R: list[Tensor]  # the representations
    Ahat: list[Tensor]  # the predicted frame, and each upper level's prediction of its input
    latest: Tensor  # the last frame, or the prediction that stood in for it
    memory: Memory
    trajectory: Trajectory  # of that frame
    extrapolation: Extrapolation  # of the next that is no repeat
    steered: Trajectory  # the same after the network's corrections
    cadence: Tensor


def _choose(condition: Tensor, chosen: Any, otherwise: Any) -> Any:
    return tree.map_structure(lambda a, b: ops.where(condition, a, b), chosen, otherwise)


class PreCNetFlowCell(Cell):
    """One step of `PreCNetFlow`. No weight depends on the number of channels in a frame."""

    default_loss = "rmse_ssim"
    results = ("uncertainty",)
    settles, elementwise = False, True
    side_units = ("continuity", "Ejitter")
    noise_shapes, draw_member = staticmethod(members.noise_shapes), staticmethod(members.draw)

    def __init__(self, channels: int, widths: Sequence[int], keep_peaks: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.keep_peaks = keep_peaks
        self.member_units = ("expectation" if keep_peaks else "Ahat0", "source", "flowhat", "spread")
        self.widths = R = sizes("widths", widths, max(len(widths), 2))
        self.channels, self.top = channels, len(R) - 1
        self.A_sizes = A = (channels, *((width + 1) // 2 for width in R[1:]))
        self.error_units = tuple(f"Ebu{level}" for level in range(len(R)))
        upper, policy = range(1, len(R)), self.dtype_policy

        def dense(
            name: str, inputs: Sequence[int], outputs: int, gain: float = 1.0, size: int = 1
        ) -> Convolution:
            return Convolution(inputs, outputs, size, gain=gain, name=name, dtype=policy)

        self.encoders = [
            dense("a_0", [advection.CUES], R[0]),
            *(dense(f"a_{i}", [4 * R[i - 1]], A[i]) for i in upper),
        ]
        self.up = [BottleneckGRU(2 * A[i], R[i], name=f"up_{i}", dtype=policy) for i in upper]
        self.down = [BottleneckGRU(0, R[i], name=f"down_{i}", dtype=policy) for i in upper]
        self.advice = [dense(f"advice_{i - 1}", [R[i]], 4 * R[i - 1], 2.0) for i in upper]
        self.gists = [dense("gist_0", [R[0], R[1]], R[0]), dense("gist", [R[-1]], R[-1])]
        self.mix = dense("down_0", [R[0]], R[0], _RELU_GAIN)
        self.decoders = [
            dense("ahat_0", [R[0]], advection.STEERING + drawing.GUESSING, 0.0),
            *(dense(f"ahat_{i}", [R[i]], A[i], 0.3) for i in upper),
        ]
        self.painter = [
            dense("painter_sights", [drawing.SIGHTS, R[0]], R[0], _RELU_GAIN),
            dense("painter_up", [4 * R[0]], R[1], _RELU_GAIN),
            dense("painter_wide", [R[1]], R[1], _RELU_GAIN, size=3),
            dense("painter_down", [R[1]], 4 * R[0]),
            dense("painter_out", [R[0]], drawing.MIXING, 0.0),
        ]
        self.spread = [
            dense("spread_0", [R[0], R[0], R[1]], R[1], _RELU_GAIN),
            dense("spread_1", [R[1]], members.SPREAD, 0.0),
        ]
        self.cut = Convolution([SIGNS_OF_A_CUT], 1, 1, gain=0.0, name="cut", dtype="float32")
        self.sway = camera_jitter.JitterPredictor(name="sway")

    @property
    def coarsest(self) -> int:
        return max(super().coarsest, 2**_FEWEST_HALVINGS)

    def correct(self, state: FlowState, frame: Tensor) -> tuple[FlowState, Units]:
        return self.observe(state, frame, ops.ones_like(frame, "bool"), False)

    def observe(
        self, state: FlowState, frame: Tensor, measured: Tensor, extrapolate: Tensor | bool
    ) -> tuple[FlowState, Units]:
        """A new frame renews the memory. Without one, that stays and the predicted trajectory goes on."""
        units, predicted = Units(), state.Ahat[0]
        seen = ops.logical_and(measured, ops.logical_not(extrapolate))
        frame = units.tap("Abu0", ops.where(seen, frame, predicted))
        missed, errors = predicted - frame, self.error(predicted, frame)
        if (shown := units.tap("Ebu0", errors)) is not errors:  # It is clamped.
            missed = ops.subtract(*ops.split(shown, 2, axis=-1))
        # Each step learns from its own error how to steer, which is quick.
        frame, missed, past = fixed((frame, missed, state))
        memory, repeated = past.memory, cadence.expects_repeat(past.cadence)
        trajectory = _choose(repeated, past.trajectory, past.steered)
        started = ops.cast(past.steered.age > 0, "float32")
        if extrapolate is not True:
            tracks, travel = Tracks.unpacked(past.extrapolation.tracks), past.trajectory.travel
            expected = tracks, travel, past.steered.flow, past.extrapolation.turns
            new = Observation(frame, missed, ops.cast(seen, "float32"), past.latest, *expected, started)
            fresh, jitter, steady = update(memory, new, self._continuity, units)
            history = camera_jitter.remember(past.trajectory.jitter_history, jitter, steady)
            flow = Tracks.unpacked(fresh.tracks).flow
            restart = Trajectory(flow, 0 * flow, 0 * travel, history, 0 * started)
            real = ops.any(seen, axis=(1, 2, 3), keepdims=True)
            same = cadence.is_repeat(past.cadence, mean_difference(frame, past.latest), memory.difference)
            repeated = ops.where(real, same, repeated)
            trajectory = _choose(repeated, past.trajectory, _choose(real, restart, past.steered))
            memory = _choose(ops.logical_and(real, ops.logical_not(same)), fresh, memory)
            started = ops.where(real, 1.0, started)
        memory = memory._replace(continuity=units.tap("continuity", memory.continuity))
        units.tap("Ejitter", camera_jitter.error(state.extrapolation.jitter, trajectory.jitter_history))
        extrapolation, cues = advection.advect(memory, trajectory, self.sway.call(trajectory.jitter_history))
        ahead = extrapolation.trajectory
        extrapolation = extrapolation._replace(trajectory=ahead._replace(age=started * ahead.age))

        R = [units.tap("Rbu0", self.encoders[0].convolve(cues))]
        for i in range(1, self.top + 1):
            below = to_patches(R[-1] if i > 1 else ops.relu(R[0]), 2)
            A = units.tap(f"Abu{i}", self.encoders[i].convolve(below))
            E = units.tap(f"Ebu{i}", self.error(state.Ahat[i], A))
            R.append(units.tap(f"Rbu{i}", self.up[i - 1].update(state.R[i], E)))
        pattern = cadence.remember(past.cadence, repeated)
        return FlowState(
            R, state.Ahat, frame, memory, trajectory, extrapolation, past.steered, pattern
        ), units

    def _continuity(self, signs: Tensor) -> Tensor:
        return ops.sigmoid(_CUT_BIAS + _CUT_GAIN * self.cut.convolve(signs))

    def predict(self, state: FlowState) -> tuple[FlowState, Units]:
        R, Ahat, units = list(state.R), list(state.Ahat), Units()
        advice = self.gists[-1].convolve(overall(R[-1]))
        for i in range(self.top, 0, -1):
            R[i] = units.tap(f"Rtd{i}", self.down[i - 1].update(R[i], advice=advice))
            Ahat[i] = units.tap(f"Ahat{i}", self.decoders[i].convolve(R[i]))
            advice = from_patches(self.advice[i - 1].convolve(R[i]), 2)
        advised = ops.relu(R[0] + advice + self.gists[0].convolve(overall(ops.relu(R[0])), overall(R[1])))
        R[0] = units.tap("Rtd0", advised + ops.relu(self.mix.convolve(advised)))

        memory, extrapolation = fixed(state.memory), fixed(state.extrapolation)
        tracks, changing = Tracks.unpacked(extrapolation.tracks), ops.minimum(memory.difference / STILL, 1.0)
        # It cancels. So its predictor gets a gradient of zero, where Keras would warn that it has none.
        jitter = ops.pad(state.extrapolation.jitter, [[0, 0], [0, 0], [0, 0], [0, 4]])
        swerve = ops.reshape(units.tap("swerve", jitter) - jitter, (-1, 1, 3, 2))
        steering, guessing = ops.split(
            0.5 * changing * self.decoders[0].convolve(R[0]), [advection.STEERING], -1
        )
        steered = advection.steer(state.trajectory, extrapolation, swerve, steering)
        repeats = cadence.expects_repeat(state.cadence)
        flow = ops.where(repeats, state.trajectory.displacement, steered.displacement)
        flow = units.tap("flowhat", enlarge_stored(flow))
        sketch = drawing.sketch(memory, tracks, steered, flow, 0.5 * guessing)
        painter = self._paint(drawing.sights(sketch, steered), R[0])
        expected, doubt = drawing.mix(sketch, memory, 0.5 * self.painter[-1].convolve(painter), changing)

        Ahat[0] = units.tap(
            "expectation" if self.keep_peaks else "Ahat0", ops.where(repeats, state.latest, expected)
        )
        if self.keep_peaks:
            units.tap("Ahat0", Ahat[0] + fixed(shortfall(grey(Ahat[0]), grey(sketch.picture))))
        units.tap("uncertainty", enlarge_stored(doubt))
        units.tap("source", memory.picture)
        hidden = ops.relu(self.spread[0].convolve(*fixed([shrink(painter), shrink(R[0]), R[1]])))
        controls, doubt = smooth(self.spread[1].convolve(hidden)), fixed(smooth(stored(shrink(doubt))))
        age = ops.minimum(ops.where(repeats, state.trajectory.age, steered.age), advection.OLDEST)
        units.tap(
            "spread",
            members.spread(controls, age, doubt, changing * ops.minimum(age, 1.0)),
        )
        return state._replace(R=R, Ahat=Ahat, steered=fixed(steered)), units

    def _paint(self, sights: Tensor, R: Tensor) -> Tensor:
        """The painter's features: what it sees at each place, and what a wider look adds."""
        near, up, wide, down, _ = self.painter
        x = near.convolve(sights, R)
        around = ops.relu(up.convolve(to_patches(ops.relu(x), 2)))
        return ops.relu(x + from_patches(down.convolve(around + ops.relu(wide.convolve(around))), 2))

    def first_predict(self, state: FlowState) -> tuple[FlowState, Units]:
        """With nothing to move, it predicts black, and expects to be wrong by half the range."""
        units, (batch, height, width, _) = Units(), ops.shape(state.latest)
        for name, (level, channels, sees_frame) in self.units().items():
            if not sees_frame:
                size = (1, 1) if level == WHOLE_FRAME else (height // 2**level, width // 2**level)
                units.tap(
                    name, ops.zeros((batch, *size, channels), "float32") + 0.5 * (name == "uncertainty")
                )
        return state, units

    def stand_in(self, state: FlowState) -> Tensor:
        return state.Ahat[0]

    def steered(self) -> dict[str, float]:
        """Signals mostly tell how the camera is about to move."""
        return {"swerve": 1.0, "Rtd0": 1.0, "Rtd1": 1.0}

    def side_loss(self, units: Mapping[str, Tensor], cuts: Tensor) -> Tensor:
        """The pixels' loss reaches neither the judge of cuts nor the jitter's predictor."""
        continuity = units["continuity"][:, :, 0, 0, 0]
        misjudged = -ops.log(ops.where(cuts, 1 - continuity, continuity) + _LEAST_CHANCE)
        missed = ops.sqrt(ops.square(units["Ejitter"]) + _SMALL_JITTER**2) - _SMALL_JITTER
        return _CUT_WEIGHT * misjudged + ops.mean(missed, axis=(2, 3, 4))

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> FlowState:
        def half(channels: int) -> Tensor:
            return ops.zeros((batch, height // 2, width // 2, channels), "float32")

        def whole(*shape: int) -> Tensor:
            return ops.zeros((batch, 1, *shape), "float32")

        frame, one = ops.zeros((batch, height, width, self.channels), "float32"), whole(1, 1)
        R, Ahat = (pyramid(batch, height // 2, width // 2, each) for each in (self.widths, self.A_sizes))
        memory = Memory(frame, frame, frame, half(1), half(TRACK_CHANNELS), whole(3, 2), one, one, one)
        still = Trajectory(half(2), half(2), whole(3, 2), whole(2, 2 * camera_jitter.LAGS), one)
        extrapolation = Extrapolation(
            still, half(TRACK_CHANNELS), half(2 * len(advection.TURNS)), whole(1, 2)
        )
        return FlowState(
            R, [frame, *Ahat[1:]], frame, memory, still, extrapolation, still, whole(1, cadence.LENGTH)
        )

    def units(self) -> dict[str, Unit]:
        found: dict[str, Unit] = {}
        for i, (width, A) in enumerate(zip(self.widths, self.A_sizes, strict=True)):
            level = i + 1 if i else 0
            found |= {f"Rtd{i}": Unit(i + 1, width, False), f"Ahat{i}": Unit(level, A, False)}
            found |= {f"Abu{i}": Unit(level, A, True), f"Ebu{i}": Unit(level, 2 * A, True)}
            found[f"Rbu{i}"] = Unit(i + 1, width, True)
        found |= dict.fromkeys(["source", *["expectation"] * self.keep_peaks], found["Ahat0"])
        found |= {
            "flow": Unit(0, 2, True),
            "flowhat": Unit(0, 2, False),
            "swerve": Unit(WHOLE_FRAME, 6, False),
        }
        found |= {"continuity": Unit(WHOLE_FRAME, 1, True), "Ejitter": Unit(WHOLE_FRAME, 2, True)}
        return found | {"uncertainty": Unit(0, 1, False), "spread": Unit(2, members.SPREAD, False)}


@keras.saving.register_keras_serializable(package="precnet_keras")
class PreCNetFlow(Network):
    """Our variant of PreCNet, which moves the pixels of the last real frame and paints what that misses.

    The bottom-up phase measures the motion, carries it on, and sends errors up the hierarchy. The top-down
    phase corrects that motion. A painter then looks at the moved frame, chooses where to show the background
    and where to be soft, and adds light and shade of its own.

    Args:
        channels: Of a frame.
        widths: The channels of each level's representation. The first level has half the frame's size.
        keep_peaks: Raise the prediction until high values are as common in it as in the last real frame. The
            unit `expectation` is then the prediction before that, which the loss and the error units read.
        output_mode, extrap_start_time, **kwargs: See `Network`. The units are named as PreCNet's, but these:
            `flow` is measured, from each frame back to the one before. `flowhat` is predicted, back to the
            last real frame, which is `source`. `uncertainty` is each pixel's expected absolute error, and
            `spread` says how members differ. `continuity` is the chance that there was no cut. `swerve` is
            the predicted change in the camera's affine motion, which without signals is its jitter, and
            `Ejitter` the error in that jitter.
    """

    needs = InputSpec(any_size=True, fastest=60)
    driver = FullSizeRollout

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
        architecture = arguments_for(PreCNetFlowCell, locals())
        super().__init__(PreCNetFlowCell, architecture, output_mode, extrap_start_time, **kwargs)
