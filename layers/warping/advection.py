"""Carry the measured motion on to the coming frame, describe it to the network, and let that steer it."""

from typing import NamedTuple

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion import camera_jitter
from precnet_keras.layers.motion.optical_flow import slope
from precnet_keras.layers.resampling import named_channels, smooth, stored
from precnet_keras.layers.warping.maps import dot, enlarge_stored, overall, shrink, total
from precnet_keras.layers.warping.memory import HINDSIGHT, LOOKS, Memory, Tracks
from precnet_keras.layers.warping.motion import camera_flow, follow, inside

TURNS = (
    "faster",
    "in place",
    "neighbours",
    "camera",
    "measured",
    "jitter",
    "usual",
    "acceleration",
    "earlier acceleration",
)
"""The changes to the flow that the network weighs. Where nothing moves they are zero."""

CONTROLS = {"turns": len(TURNS), "free": 2, "farther": 1, "camera travel": 1}
CUES, STEERING = LOOKS + HINDSIGHT + 2 * len(TURNS) + 13, sum(CONTROLS.values())
_SLOW, _LEAST_SPEED = 0.03, 0.5  # pixels a frame: a slower flow has hardly any size, or direction
_LEAST_CERTAINTY = 0.01
_FASTEST, _FARTHEST = 1e3, 1e4  # pixels, far beyond any real motion. A long forecast could overflow.
OLDEST = 16.0
"""Frames. The network is told of no greater age."""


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


class Extrapolation(NamedTuple):
    """The coming frame if everything keeps its speed.

    Attributes:
        tracks: The memory's, packed, moved along the trajectory.
        turns: The flows of `TURNS`: first all their parts down, and then those to the right.
        jitter: The camera's predicted jitter, which is part of the trajectory.
    """

    trajectory: Trajectory
    tracks: Tensor
    turns: Tensor
    jitter: Tensor


def advect(memory: Memory, latest: Trajectory, jitter: Tensor) -> tuple[Extrapolation, Tensor]:
    """One frame further along, with each thing taking its speed to where it goes; and the network's cues.

    Most cues are logarithms or ratios, so that calm footage looks like busy. Their plain factors and offsets
    bring each to about unit size.
    """
    shift, camera = ops.stop_gradient(jitter), camera_flow(memory.camera, latest.flow)
    flow = stored(follow(latest.flow, latest.flow) + shift)
    displacement = stored(flow + follow(latest.displacement, flow))
    travel = latest.travel + memory.camera + ops.pad(shift, [[0, 0], [0, 0], [0, 2], [0, 0]])
    history, age = camera_jitter.remember(latest.jitter_history, shift, 1.0), latest.age + 1
    tracks = stored(follow(memory.tracks, displacement))
    t, drift = Tracks.unpacked(tracks), camera_flow(travel, flow)

    around = enlarge_stored(enlarge_stored(smooth(shrink(stored(shrink(flow))))))
    others = [1.5 * flow, latest.flow + shift, around, camera, t.flow, flow - shift]
    turns = [*(each - flow for each in others), t.usual_flow - t.flow, t.change, t.earlier_change]
    turns = stored(ops.concatenate([each[..., at : at + 1] for at in (0, 1) for each in turns], axis=-1))
    down, right = ops.split(turns, 2, axis=-1)
    squares, square = down * down + right * right, dot(flow, flow)

    def size(squared: Tensor) -> Tensor:
        return 0.3 * ops.log(squared + _SLOW**2) + 0.5

    told = ops.minimum(age, OLDEST)
    whole_frame = [
        size(ops.swapaxes(ops.square(camera_jitter.strength(history)), 2, 3)),
        size(overall(square)),
        2 / told - 1,
        0.7 * ops.log(told) - 0.5,
        2 - 2 * memory.continuity,
    ]
    cues = [
        t.looks,
        t.hindsight,
        size(squares),
        4 * (down * flow[..., :1] + right * flow[..., 1:]) / (squares + square + _SLOW**2),
        flow / ops.sqrt(square + _LEAST_SPEED**2),
        size(dot(displacement - drift, displacement - drift)),
        0.5 * ops.log(follow(memory.certainty, drift) + _LEAST_CERTAINTY),
        ops.tanh(4 * ops.concatenate([slope(flow[..., :1], 1), slope(flow[..., 1:], 2)], axis=-1)),
        2 - 2 * inside(0.5 * displacement),
        ops.zeros_like(square) + ops.concatenate(whole_frame, axis=-1),
    ]
    ahead = Trajectory(flow, displacement, travel, history, age)
    return Extrapolation(ahead, tracks, turns, jitter), ops.concatenate(cues, axis=-1)


def steer(latest: Trajectory, extrapolation: Extrapolation, swerve: Tensor, controls: Tensor) -> Trajectory:
    """The trajectory after the network's corrections. With all at 0, the measured motion goes on.

    Args:
        swerve: A change in the camera's motion that the extrapolation lacks.
    """
    c, (flow, _, travel, history, age) = named_channels(controls, CONTROLS), extrapolation.trajectory
    turns = [total(c["turns"] * x) for x in ops.split(extrapolation.turns, 2, axis=-1)]
    free = 0.25 * c["free"] * ops.sqrt(ops.sqrt(ops.stop_gradient(dot(flow, flow)) + _SLOW**2))
    flow = flow + ops.concatenate(turns, -1) + free
    flow = stored(ops.clip(flow + camera_flow(swerve, flow), -_FASTEST, _FASTEST))
    before = stored(follow(latest.displacement, flow))
    # The later a forecast, the more it may also take back of the way so far.
    back = c["farther"] * before + c["camera travel"] * (camera_flow(latest.travel, flow) - before)
    displacement = ops.clip(flow + before + back / ops.maximum(age, 2.0), -_FARTHEST, _FARTHEST)
    return Trajectory(
        flow, stored(displacement), travel + swerve, ops.clip(history, -_FASTEST, _FASTEST), age
    )
