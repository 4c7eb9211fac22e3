"""Carry the measured motion on to the coming frame, and describe the result to the network."""

from typing import NamedTuple, Self

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.frozen.precnet_warp.memory import Memory, Tracks
from precnet_keras.layers.motion import camera_jitter
from precnet_keras.layers.motion.optical_flow import slope
from precnet_keras.layers.resampling import smooth
from precnet_keras.layers.warping.maps import QUIET, dot, enlarge, shrink
from precnet_keras.layers.warping.motion import camera_flow, follow, inside

CUES = 39
_SLOW = 0.03  # pixels a frame
_LEAST_SPEED = 0.5  # pixels a frame: a slower flow has hardly any direction
_USUAL_DIFFERENCE = 0.02  # of brightness
_LEAST_CERTAINTY = 0.01
_FASTEST, _FARTHEST = 1e3, 1e4  # pixels
_OLDEST = 32.0  # frames: the network is told of no greater age


class Trajectory(NamedTuple):
    """Where each place of a frame comes from.

    Attributes:
        flow: To the frame before.
        displacement: To the last real frame, whose pixels are therefore moved only once.
        travel: The camera's motion since that frame.
        jitter_history: The history of the camera's jitter, real and then predicted.
        age: How many frames ago the last real one was.
    """

    flow: Tensor
    displacement: Tensor
    travel: Tensor
    jitter_history: Tensor
    age: Tensor

    def bounded(self) -> Self:
        """Within limits far beyond any real motion. A long forecast could grow until it overflows."""
        return self._replace(
            flow=ops.clip(self.flow, -_FASTEST, _FASTEST),
            displacement=ops.clip(self.displacement, -_FARTHEST, _FARTHEST),
            jitter_history=ops.clip(self.jitter_history, -_FASTEST, _FASTEST),
        )


class Extrapolation(NamedTuple):
    """The coming frame if everything keeps its speed, and other flows that the network may prefer.

    Attributes:
        tracks: The memory's, packed, moved along the trajectory.
        in_place: The flow of the frame before, unmoved: right for a road or a stream.
        around: The mean flow of the neighbourhood.
        jitter: The camera's predicted jitter, which is part of the trajectory.
    """

    trajectory: Trajectory
    tracks: Tensor
    in_place: Tensor
    around: Tensor
    jitter: Tensor


def advect(memory: Memory, trajectory: Trajectory, jitter: Tensor) -> Extrapolation:
    """One frame further along. Each thing takes its speed to where it is going."""
    shift = ops.stop_gradient(jitter)
    flow = follow(trajectory.flow, trajectory.flow) + shift
    displacement = flow + follow(trajectory.displacement, flow)
    travel = trajectory.travel + memory.camera + ops.pad(shift, [[0, 0], [0, 0], [0, 2], [0, 0]])
    jitter_history = camera_jitter.remember(trajectory.jitter_history, shift, 1.0)
    around = enlarge(enlarge(smooth(shrink(shrink(flow)))))
    ahead = Trajectory(flow, displacement, travel, jitter_history, trajectory.age + 1)
    return Extrapolation(ahead, follow(memory.tracks, displacement), trajectory.flow + shift, around, jitter)


def _size(flow: Tensor) -> Tensor:
    return 0.3 * ops.log(dot(flow, flow) + _SLOW**2) + 0.5


def _along(flow: Tensor, other: Tensor) -> Tensor:
    """From -1 to 1: how far two flows agree."""
    return 2 * dot(flow, other) / (dot(flow, flow) + dot(other, other) + _SLOW**2)


def cues(memory: Memory, extrapolation: Extrapolation) -> Tensor:
    """`CUES` channels, whose plain factors and offsets bring each to about unit size.

    Most are logarithms or ratios, so that calm footage looks like busy.
    """
    trajectory, t = extrapolation.trajectory, Tracks.unpacked(extrapolation.tracks)
    flow, age = trajectory.flow, ops.minimum(trajectory.age, _OLDEST)
    own, drift = flow - camera_flow(memory.camera, flow), camera_flow(trajectory.travel, flow)
    speed = ops.sqrt(dot(flow, flow) + _LEAST_SPEED**2)
    behind = follow(ops.concatenate([Tracks.unpacked(memory.tracks).foreground, memory.certainty], -1), drift)

    def ratio(a: Tensor, b: Tensor) -> Tensor:
        return ops.log((a + QUIET) / (b + QUIET))

    foreground_behind, certainty_behind = ops.split(behind, 2, axis=-1)
    in_place, around, displacement = extrapolation.in_place, extrapolation.around, trajectory.displacement
    local = {
        "residual": 0.6 * ratio(t.residual, _USUAL_DIFFERENCE),
        "contrast": 0.6 * ratio(t.contrast, _USUAL_DIFFERENCE),
        "foreground behind": 0.6 * ratio(foreground_behind, _USUAL_DIFFERENCE),
        "difference over residual": 1.5 * ratio(t.difference, t.residual),
        "camera residual over residual": 1.5 * ratio(t.camera_residual, t.residual),
        "error over residual": 1.5 * ratio(t.error, t.residual),
        "foreground over residual": 1.5 * ratio(t.foreground, t.residual),
        "usual error over error": 2 * ratio(t.usual_error, t.error),
        "grain over contrast": 2 * ratio(t.grain, t.contrast),
        "certainty behind": 0.5 * ops.log(certainty_behind + _LEAST_CERTAINTY),
        "brightness": ops.tanh(3 * t.brightness - 1.5),
        "change of light": ops.tanh(t.light / (t.residual + QUIET)),
        "earlier change of light": ops.tanh(t.earlier_light / (t.residual + QUIET)),
        "persistence": 2 * t.persistence,
        "missing": 1 - t.measured,
        "speed": _size(flow),
        "acceleration": _size(t.change),
        "speed against the camera": _size(own),
        "speed against the neighbours": _size(around - flow),
        "speed against that measured": _size(t.flow - flow),
        "distance against the camera": _size(displacement - drift),
        "direction": flow / speed,
        "direction of acceleration": ops.tanh(2 * t.change / speed),
        "direction against the camera": ops.tanh(own / speed),
        "speeding up": 2 * _along(t.change, flow),
        "steady acceleration": 2 * _along(t.change, t.earlier_change),
        "usually faster": 2 * _along(t.usual_flow - t.flow, flow),
        "faster in place": 2 * _along(in_place - flow, flow),
        "faster around": 2 * _along(around - flow, flow),
        "faster as measured": 2 * _along(t.flow - flow, t.flow),
        "divergence": ops.tanh(4 * (slope(flow[..., :1], 1) + slope(flow[..., 1:], 2))),
        "from outside the frame": 2 - 2 * inside(0.5 * displacement),
    }
    overall = {
        "jitter": _size(ops.swapaxes(camera_jitter.strength(trajectory.jitter_history), 2, 3)),
        "freshness": 2 / age - 1,
        "age": 0.7 * ops.log(age) - 0.5,
        "cut": 2 - 2 * memory.continuity,
    }
    everywhere = ops.zeros_like(speed) + ops.concatenate([*overall.values()], axis=-1)
    return ops.concatenate([*local.values(), everywhere], axis=-1)
