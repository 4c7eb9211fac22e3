"""From the network's controls to the predicted frame. With all controls at 0, the measured motion goes on.

The plain factors on the controls only set how fast each of them learns.
"""

from typing import NamedTuple

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Units
from precnet_keras.layers.frozen.precnet_warp.advection import Extrapolation, Trajectory
from precnet_keras.layers.frozen.precnet_warp.memory import Memory, Tracks
from precnet_keras.layers.motion.optical_flow import curvature, slope, warp
from precnet_keras.layers.resampling import named_channels
from precnet_keras.layers.warping.maps import (
    QUIET,
    blend,
    dot,
    enlarge,
    overall,
    sampling_blur,
    shrink,
    soften,
    within_range,
)
from precnet_keras.layers.warping.motion import camera_flow, follow

_STILL = 1e-5  # a mean difference between frames, below which the picture counts as standing still
_HALF_BLUR_SPEED = 0.3  # pixels a frame, at which motion blur may have half its full strength
_MOST_DOUBT = 8.0  # in the logarithm of the uncertainty
_SHARE_SLOPE = 3


class Controls(NamedTuple):
    """What the network decides for each place, in the order of its output's channels.

    The fields up to `to_camera_travel` steer. Most weigh a flow that was measured, so that where nothing
    moves they can move nothing. Those that begin with `second` make a second guess of the displacement.
    """

    free: Tensor  # a flow of the network's own
    faster: Tensor
    to_in_place: Tensor
    to_neighbours: Tensor
    to_camera: Tensor
    to_measured: Tensor
    to_usual: Tensor
    acceleration: Tensor
    earlier_acceleration: Tensor
    jitter: Tensor
    shift_down: Tensor  # these two move the flow's own edges
    shift_right: Tensor
    farther: Tensor  # these two revise the displacement so far
    to_camera_travel: Tensor
    second_aside: Tensor
    shares: Tensor  # how much to mix in of each entry of `_RELUCTANCE`, before a sigmoid
    second_speed: Tensor
    second_drift: Tensor
    persistence: Tensor  # of the warp residual
    blur_down: Tensor
    blur_across: Tensor
    light_trend: Tensor
    light_offset: Tensor
    light_gain: Tensor
    doubt: Tensor


# What is taken from each share before its sigmoid, so that an untrained network mixes in little.
_RELUCTANCE = {"background": 3, "soft": 3, "second guess": 1, "blur": 2, "wider blur": 2, "widest blur": 2}
_WIDTHS = dict.fromkeys(Controls._fields, 1) | {"free": 2, "second_aside": 2, "shares": len(_RELUCTANCE)}
CONTROLS = sum(_WIDTHS.values())


def _steer(memory: Memory, extrapolation: Extrapolation, t: Tracks, c: Controls) -> tuple[Tensor, Tensor]:
    """The flow and the displacement."""
    flow, displacement, travel, _, age = extrapolation.trajectory
    turn = (
        0.25 * c.free * ops.sqrt(ops.sqrt(dot(flow, flow) + dot(t.change, t.change)))
        + c.faster * (0.5 * flow)
        + c.to_in_place * (extrapolation.in_place - flow)
        + c.to_neighbours * (extrapolation.around - flow)
        + c.to_camera * (camera_flow(memory.camera, flow) - flow)
        + c.to_measured * (t.flow - flow)
        + c.to_usual * (t.usual_flow - t.flow)
        + c.acceleration * t.change
        + c.earlier_acceleration * t.earlier_change
        + c.jitter * extrapolation.jitter
        + c.shift_down * (2 * slope(flow, 1))
        + c.shift_right * (2 * slope(flow, 2))
    )
    # The later a forecast, the more it may also take back of the way so far.
    back = c.farther * (displacement - flow) + c.to_camera_travel * (camera_flow(travel, flow) - displacement)
    return flow + turn, displacement + turn + back / ops.maximum(age, 2.0)


def draw(
    memory: Memory, extrapolation: Extrapolation, swerve: Tensor, controls: Tensor, units: Units
) -> tuple[Tensor, Trajectory]:
    """The frame to expect, and the trajectory that it took.

    Args:
        swerve: A change in the camera's motion that the extrapolation lacks.
        controls: A map of half the frame's size.
    """
    t, trajectory = Tracks.unpacked(extrapolation.tracks), extrapolation.trajectory
    changing = ops.minimum(overall(Tracks.unpacked(memory.tracks).difference) / _STILL, 1.0)
    c = Controls(**named_channels(controls, _WIDTHS))
    aside = camera_flow(swerve, trajectory.flow)
    flow, displacement = (changing * each + aside for each in _steer(memory, extrapolation, t, c))
    trajectory = trajectory._replace(travel=trajectory.travel + ops.stop_gradient(swerve))
    shares = changing * ops.sigmoid(_SHARE_SLOPE * c.shares - ops.array([*_RELUCTANCE.values()], "float32"))
    reveal, soft, second, *softer = ops.split(shares, len(_RELUCTANCE), axis=-1)
    speed = ops.sqrt(dot(trajectory.flow, trajectory.flow))
    error = t.usual_error * ops.sqrt(trajectory.age)
    units.tap("uncertainty", enlarge((error + QUIET) * ops.exp(ops.clip(c.doubt, -_MOST_DOUBT, _MOST_DOUBT))))

    # The real pixels, moved once, and the background where it comes out from behind them.
    fine = units.tap("flowhat", enlarge(displacement))
    rough = ops.stop_gradient(fine)
    moving = 0.25 * changing * speed / (speed + _HALF_BLUR_SPEED)
    settings = ops.concatenate(
        [0.5 * changing * c.persistence, moving * c.blur_down, moving * c.blur_across, reveal, soft], -1
    )
    persist, blur_y, blur_x, reveal, soft = ops.split(enlarge(settings), 5, axis=-1)
    x = warp(memory.picture, fine) + persist * warp(memory.residual, rough)
    spread = sampling_blur(rough)
    x = x + ((blur_y - spread[..., :1]) * curvature(x, 1) + (blur_x - spread[..., 1:]) * curvature(x, 2))
    x = blend(x, warp(memory.background, camera_flow(trajectory.travel, x)), reveal)

    # Where the network is unsure it turns to a soft picture, which may also follow a second guess.
    small, drift = shrink(x), camera_flow(trajectory.travel, flow)
    other = (
        (0.7 + 0.5 * c.second_speed) * trajectory.displacement
        + 0.5 * c.second_drift * drift
        + 0.5 * c.second_aside * ops.sqrt(speed)
    )
    y = soften(blend(small, follow(shrink(memory.picture), other), second), softer)
    lighting = changing * (c.light_trend * t.light + 0.5 * error * (c.light_offset + c.light_gain * small))
    x = blend(x, enlarge(y), soft) + enlarge(lighting)

    taken = trajectory._replace(flow=ops.stop_gradient(flow), displacement=ops.stop_gradient(displacement))
    return within_range(x, memory.picture), taken.bounded()
