"""What `precnet_motion` was in 0.2.0: a PreCNet whose bottom level predicts by moving the last frame."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Cell, Unit, Units, pyramid, sizes
from precnet_keras.layers.convolution import Coarse, ConvLSTM, Convolution
from precnet_keras.layers.motion import camera_jitter
from precnet_keras.layers.motion.optical_flow import curvature, estimate, slope, warp
from precnet_keras.layers.network import Network
from precnet_keras.layers.precnet import PreCNet, precnet_units
from precnet_keras.layers.resampling import pool, smooth

_CUES = 14  # channels that `_cues` gives the bottom level
_CONTROLS = 9  # channels that `_draw` reads from it


class MotionConstants(NamedTuple):
    """The numbers that are set by hand. A saved model holds them; one that does not was made with these."""

    flow_rounds: Sequence[int] = (1, 2, 3, 3)  # these three are the arguments of `optical_flow.estimate`
    flow_contrast: float = 0.1
    flow_stiffness: float = 0.005
    shift_rounds: int = 3  # these two are the arguments of `camera_jitter.common_shift`
    shift_tolerance: float = 0.1
    cut: float = 0.6  # a frame is a cut if flow leaves this share of its contrast unexplained,
    cut_floor: float = 0.01  # and this much more
    motion: float = 0.65  # a change is motion if flow leaves less than this share of it unexplained,
    noise: float = 0.9  # and noise if it leaves more than this
    half_edge: float = 0.01  # the squared slope at which a pixel counts half in the camera's shift
    half_activity: float = 0.005  # the change of brightness at which the network gets half its say
    error_gain: float = 8.0  # the gains scale the cues to about 1
    slope_gain: float = 4.0
    flow_gain: float = 0.25
    shake_gain: float = 2.0
    speed_control: float = 0.5  # how far one unit of each control moves the speed, the blur and the light
    blur_control: float = 0.25
    light_control: float = 0.1


class MotionState(NamedTuple):
    """PreCNet's five fields, and what was measured on the last two frames."""

    R: list[Tensor]
    C: list[Tensor]
    Ahat: list[Tensor]
    A: list[Tensor]
    E: list[Tensor]
    onward: Tensor  # the flow that the next frame has if nothing changes speed
    change: Tensor  # how the latest flow differed from the one expected, beyond the camera's jitter
    residual: Tensor  # what the latest flow left unexplained in the frame
    activity: Tensor  # 0 where the picture stands still, up to 1 where it changes
    history: Tensor  # of the camera's jitter
    tracking: Tensor  # 1 if the last two frames belong together


def _grey(x: Tensor) -> Tensor:
    return ops.mean(x, axis=-1, keepdims=True)


def _average(x: Tensor) -> Tensor:
    return ops.mean(x, axis=(1, 2, 3), keepdims=True)


class PreCNetMotionCell(Cell):
    """One step of `PreCNetMotion`. No weight depends on the number of channels in a frame."""

    default_loss = "rmse_ssim"
    settles = False

    def __init__(
        self,
        stack_sizes: Sequence[int],
        R_stack_sizes: Sequence[int],
        constants: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.A_sizes = A = sizes("stack_sizes", stack_sizes, max(len(stack_sizes), 2))
        self.R_sizes = R = sizes("R_stack_sizes", R_stack_sizes, len(A))
        if R[:-1] != A[1:]:
            raise ValueError(f"`R_stack_sizes[i]` must equal `stack_sizes[i + 1]`. Received: {R} and {A}")
        self.channels, self.top, policy = A[0], len(A) - 1, self.dtype_policy
        self.error_units = tuple(f"Ebu{level}" for level in range(len(A)))

        def lstm(phase: str, level: int, errors: int | Coarse) -> ConvLSTM:
            return ConvLSTM([errors], R[level], 3, name=f"{phase}_{level}", dtype=policy)

        self.down = [lstm("down", i, Coarse(2 * A[i + 1])) for i in range(self.top)]
        self.up = [lstm("up", i, 2 * A[i] if i else _CUES) for i in range(self.top)]
        self.down.append(lstm("down", self.top, 2 * A[-1]))  # here, which is its place in a checkpoint
        self.decoders = [
            Convolution([R[0], Coarse(R[1])], _CONTROLS, 3, gain=0.0, name="ahat_0", dtype=policy),
            *(Convolution([R[i]], A[i], 3, name=f"ahat_{i}", dtype=policy) for i in range(1, len(A))),
        ]
        self.constants = MotionConstants(**constants or {})
        self.sway = camera_jitter.JitterPredictor(name="sway")

    def predict(self, state: MotionState) -> tuple[MotionState, Units]:
        (R, C, Ahat, A, E), units = map(list, state[:5]), Units()
        for i in range(self.top, -1, -1):
            hidden, memory = self.down[i].update(R[i], C[i], E[min(i + 1, self.top)])
            R[i], C[i] = units.tap(f"Rtd{i}", hidden), units.tap(f"Ctd{i}", memory)
            if i:
                Ahat[i] = units.tap(f"Ahat{i}", ops.relu(self.decoders[i].convolve(R[i])))
                E[i] = units.tap(f"Etd{i}", self.error(Ahat[i], units.tap(f"Atd{i}", A[i])))
        Ahat[0] = self.clipped(self._draw(state, R, units), units)
        return state._replace(R=R, C=C, Ahat=Ahat, E=E), units

    def stand_in(self, state: MotionState) -> Tensor:
        return state.Ahat[0]

    def correct(self, state: MotionState, frame: Tensor) -> tuple[MotionState, Units]:
        now, before = ops.stop_gradient(frame), ops.stop_gradient(state.A[0])
        grey, k, units = _grey(now), self.constants, Units()
        measured = estimate(grey, _grey(before), k.flow_rounds, k.flow_contrast, k.flow_stiffness)
        residual = now - warp(before, measured)
        contrast = _average(ops.abs(grey - _average(grey)))
        tracking = ops.cast(_average(ops.abs(residual)) < k.cut * contrast + k.cut_floor, "float32")
        tracking = tracking * ops.cast(_average(before) > 0, "float32")
        measured, steady = units.tap("flow", tracking * measured), tracking * state.tracking
        # Noise does not carry on, so after it the best guess is the frame itself.
        unexplained = _average(ops.square(residual)) / (_average(ops.square(now - before)) + 1e-12)
        moving = ops.clip((k.noise - unexplained) / (k.noise - k.motion), 0.0, 1.0)

        edges = ops.square(ops.concatenate([slope(grey, 1), slope(grey, 2)], axis=-1))
        shift = camera_jitter.common_shift(
            measured - state.onward, edges / (edges + k.half_edge), k.shift_rounds, k.shift_tolerance
        )
        difference = smooth(smooth(_grey(ops.abs(now - before))))
        state = state._replace(
            # Each thing takes its speed along to where it is going.
            onward=moving * warp(measured, warp(measured, measured)),
            change=steady * (measured - state.onward - shift),
            residual=tracking * residual,
            activity=moving * tracking * difference / (difference + k.half_activity),
            history=camera_jitter.remember(state.history, moving * shift, steady * ops.sign(moving)),
            tracking=tracking,
        )
        R, C, Ahat, A, E = map(list, state[:5])
        A[0] = units.tap("Abu0", units.tap("Atd0", frame))
        E[0] = units.tap("Ebu0", units.tap("Etd0", self.error(Ahat[0], A[0])))
        for i, lstm in enumerate(self.up):
            hidden, memory = lstm.update(R[i], C[i], E[i] if i else self._cues(state, A[0], E[0]))
            R[i], C[i] = units.tap(f"Rbu{i}", hidden), units.tap(f"Cbu{i}", memory)
            A[i + 1] = units.tap(f"Abu{i + 1}", pool(R[i]))
            E[i + 1] = units.tap(f"Ebu{i + 1}", self.error(Ahat[i + 1], A[i + 1]))
        return state._replace(R=R, C=C, A=A, E=E), units

    def _cues(self, state: MotionState, frame: Tensor, error: Tensor) -> Tensor:
        grey, onward, k = _grey(frame), state.onward, self.constants
        shake = ops.zeros_like(onward) + ops.swapaxes(camera_jitter.strength(state.history), 2, 3)
        cues = [
            *(k.error_gain * state.tracking * _grey(half) for half in ops.split(error, 2, axis=-1)),
            k.error_gain * _grey(ops.abs(state.residual)),
            2 * grey - 1,
            *(k.slope_gain * slope(grey, axis) for axis in (1, 2)),
            k.flow_gain * onward,
            state.change,
            k.shake_gain * shake,
            k.slope_gain * (slope(onward, 1) + slope(onward, 2)),
        ]
        return ops.tanh(ops.concatenate(cues, axis=-1))

    def _draw(self, state: MotionState, R: list[Tensor], units: Units) -> Tensor:
        # Where nothing changes, the network is left no say, so a still picture is copied exactly.
        controls = state.activity * self.decoders[0].convolve(R[0], R[1])
        nudge, k = controls[..., :2], self.constants
        speed, trend, blur_y, blur_x, sharpen, persist, light = ops.split(controls[..., 2:], 7, axis=-1)
        motion = (
            (1 + k.speed_control * speed) * state.onward
            + trend * state.change
            + nudge
            + self.sway.call(state.history)
        )
        motion = units.tap("flowhat", motion)
        last = state.A[0]
        last = last + k.blur_control * (blur_y * curvature(last, 1) + blur_x * curvature(last, 2))
        moved = warp(last + persist * state.residual + k.light_control * light, motion)
        # Sampling between pixels blurs by a known amount, which the network may undo.
        between = ops.stop_gradient(motion - ops.floor(motion))
        spread = sharpen * between * (1 - between)
        return moved - spread[..., :1] * curvature(moved, 1) - spread[..., 1:] * curvature(moved, 2)

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> Any:
        maps = [pyramid(batch, height, width, [depth])[0] for depth in (2, 2, self.channels, 1)]
        history, tracking = (
            ops.zeros((batch, 1, 2, 2 * camera_jitter.LAGS), "float32"),
            ops.zeros((batch, 1, 1, 1), "float32"),
        )
        R, A = self.R_sizes, self.A_sizes
        levels = (pyramid(batch, height, width, depths) for depths in (R, R, A, A, [2 * a for a in A]))
        return MotionState._make([*levels, *maps, history, tracking])

    def units(self) -> dict[str, Unit]:
        return precnet_units(self.A_sizes, self.R_sizes) | {
            "flow": Unit(0, 2, True),
            "flowhat": Unit(0, 2, False),
        }


@keras.saving.register_keras_serializable(package="precnet_keras")
class PreCNetMotion(Network):
    """PreCNet's hierarchy and two phases, whose bottom level moves the last frame along a predicted flow.

    The bottom-up phase measures flow by Lucas-Kanade. The top-down phase carries that flow on, adds the
    camera's predicted jitter, and lets the representations adjust the flow, the sharpness and the brightness.

    Args:
        stack_sizes, R_stack_sizes: As for `PreCNet`.
        constants: Fields of `MotionConstants` to change.
        output_mode, extrap_start_time, **kwargs: See `Network`. The units are PreCNet's, `flow` (measured,
            from each frame back to the one before) and `flowhat` (its prediction).
    """

    cell_class: type[Cell] = PreCNetMotionCell

    def __init__(
        self,
        stack_sizes: Sequence[int],
        R_stack_sizes: Sequence[int],
        output_mode: str = "error",
        extrap_start_time: int | None = None,
        *,
        constants: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        constants = MotionConstants(**constants or {})._asdict()
        architecture = {"stack_sizes": stack_sizes, "R_stack_sizes": R_stack_sizes, "constants": constants}
        super().__init__(self.cell_class, architecture, output_mode, extrap_start_time, **kwargs)

    @classmethod
    def resized(
        cls, arguments: Mapping[str, Any], channels: int, widths: Sequence[int] | None
    ) -> dict[str, Any]:
        return PreCNet.resized(arguments, channels, widths)
