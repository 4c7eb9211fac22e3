"""Our variant of PreCNet, whose bottom level predicts by moving the last frame."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Cell, Unit, Units, pyramid
from precnet_keras.layers.convolution import Coarse, Convolution
from precnet_keras.layers.motion import camera_shake
from precnet_keras.layers.motion.optical_flow import curvature, estimate, slope, warp
from precnet_keras.layers.network import Network
from precnet_keras.layers.precnet import PreCNet, PreCNetCell
from precnet_keras.layers.resampling import smooth

_CUES = 14  # channels that `evidence` gives the bottom level
_CONTROLS = 9  # channels that `draw` reads from it


class MotionConstants(NamedTuple):
    """The numbers that are set by hand. A saved model holds them; one that does not was made with these."""

    flow_rounds: Sequence[int] = (1, 2, 3, 3)  # these three are the arguments of `optical_flow.estimate`
    flow_contrast: float = 0.1
    flow_stiffness: float = 0.005
    shift_rounds: int = 3  # these two are the arguments of `camera_shake.common_shift`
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
    change: Tensor  # how the latest flow differed from the one expected, beyond the camera's sway
    leftover: Tensor  # what the latest flow left unexplained in the frame
    activity: Tensor  # 0 where the picture stands still, up to 1 where it changes
    history: Tensor  # of the camera's sway
    tracking: Tensor  # 1 if the last two frames belong together


def _grey(x: Tensor) -> Tensor:
    return ops.mean(x, axis=-1, keepdims=True)


def _average(x: Tensor) -> Tensor:
    return ops.mean(x, axis=(1, 2, 3), keepdims=True)


class PreCNetMotionCell(PreCNetCell):
    """One step of `PreCNetMotion`. No weight depends on the number of channels in a frame."""

    default_loss = "rmse_ssim"

    def __init__(
        self,
        stack_sizes: Sequence[int],
        R_stack_sizes: Sequence[int],
        constants: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if len(stack_sizes) < 2:
            raise ValueError(f"`stack_sizes` must have two levels or more. Received: {stack_sizes}")
        threes = [3] * len(stack_sizes)
        super().__init__(stack_sizes, R_stack_sizes, threes, threes, **kwargs)
        self.constants = MotionConstants(**constants or {})
        self.sway = camera_shake.Sway(name="sway")

    def bottom(self, size: int) -> tuple[int, Convolution]:
        inputs: list[int | Coarse] = [self.R_sizes[0], Coarse(self.R_sizes[1])]
        return _CUES, Convolution(inputs, _CONTROLS, size, gain=0.0, name="ahat_0", dtype=self.dtype_policy)

    def start_safely(self) -> None:
        """Untrained, this cell already extrapolates the measured flow."""

    def correct(self, state: Any, frame: Tensor) -> tuple[Any, Units]:
        now, before = ops.stop_gradient(frame), ops.stop_gradient(state.A[0])
        grey, k, own = _grey(now), self.constants, Units()
        measured = estimate(grey, _grey(before), k.flow_rounds, k.flow_contrast, k.flow_stiffness)
        leftover = now - warp(before, measured)
        contrast = _average(ops.abs(grey - _average(grey)))
        tracking = ops.cast(_average(ops.abs(leftover)) < k.cut * contrast + k.cut_floor, "float32")
        tracking = tracking * ops.cast(_average(before) > 0, "float32")
        measured, steady = own.tap("flow", tracking * measured), tracking * state.tracking
        # Noise does not carry on, so after it the best guess is the frame itself.
        unexplained = _average(ops.square(leftover)) / (_average(ops.square(now - before)) + 1e-12)
        moving = ops.clip((k.noise - unexplained) / (k.noise - k.motion), 0.0, 1.0)

        edges = ops.square(ops.concatenate([slope(grey, 1), slope(grey, 2)], axis=-1))
        shift = camera_shake.common_shift(
            measured - state.onward, edges / (edges + k.half_edge), k.shift_rounds, k.shift_tolerance
        )
        difference = smooth(smooth(_grey(ops.abs(now - before))))
        state = state._replace(
            # Each thing takes its speed along to where it is going.
            onward=moving * warp(measured, warp(measured, measured)),
            change=steady * (measured - state.onward - shift),
            leftover=tracking * leftover,
            activity=moving * tracking * difference / (difference + k.half_activity),
            history=camera_shake.remember(state.history, moving * shift, steady * ops.sign(moving)),
            tracking=tracking,
        )
        state, units = super().correct(state, frame)
        return state, Units(units | own)

    def evidence(self, state: Any, frame: Tensor, error: Tensor) -> Tensor:
        grey, onward, k = _grey(frame), state.onward, self.constants
        shake = ops.zeros_like(onward) + ops.swapaxes(camera_shake.strength(state.history), 2, 3)
        cues = [
            *(k.error_gain * state.tracking * _grey(half) for half in ops.split(error, 2, axis=-1)),
            k.error_gain * _grey(ops.abs(state.leftover)),
            2 * grey - 1,
            *(k.slope_gain * slope(grey, axis) for axis in (1, 2)),
            k.flow_gain * onward,
            state.change,
            k.shake_gain * shake,
            k.slope_gain * (slope(onward, 1) + slope(onward, 2)),
        ]
        return ops.tanh(ops.concatenate(cues, axis=-1))

    def draw(self, state: Any, R: list[Tensor], units: Units) -> Tensor:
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
        moved = warp(last + persist * state.leftover + k.light_control * light, motion)
        # Sampling between pixels blurs by a known amount, which the network may undo.
        between = ops.stop_gradient(motion - ops.floor(motion))
        spread = sharpen * between * (1 - between)
        return moved - spread[..., :1] * curvature(moved, 1) - spread[..., 1:] * curvature(moved, 2)

    def initial_state(self, batch: Tensor, height: Tensor, width: Tensor) -> Any:
        maps = [pyramid(batch, height, width, [depth])[0] for depth in (2, 2, self.channels, 1)]
        history, tracking = (
            ops.zeros((batch, 1, 2, 2 * camera_shake.LAGS), "float32"),
            ops.zeros((batch, 1, 1, 1), "float32"),
        )
        return MotionState._make([*super().initial_state(batch, height, width), *maps, history, tracking])

    def units(self) -> dict[str, Unit]:
        return super().units() | {"flow": Unit(0, 2, True), "flowhat": Unit(0, 2, False)}


@keras.saving.register_keras_serializable(package="precnet_keras")
class PreCNetMotion(Network):
    """PreCNet's hierarchy and two phases, whose bottom level moves the last frame along a predicted flow.

    The bottom-up phase measures flow by Lucas-Kanade. The top-down phase carries that flow on, adds the
    camera's predicted sway, and lets the representations adjust the flow, the sharpness and the brightness.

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
