"""Carry the measured motion on to the coming frame, and describe the result to the network."""

from typing import NamedTuple

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion import camera_shake
from precnet_keras.layers.motion.optical_flow import slope
from precnet_keras.layers.resampling import smooth
from precnet_keras.layers.warping.maps import QUIET, dot, enlarge, shrink
from precnet_keras.layers.warping.motion import camera_flow, follow, inside
from precnet_keras.layers.warping.scene import Scene, Tracks

CUES = 39
_SLOW = 0.03  # pixels a frame
_FASTEST, _FARTHEST = 1e3, 1e4  # pixels: a long forecast can speed itself up until it overflows
_OLDEST = 32.0  # frames: the network is told of no greater age


class Course(NamedTuple):
    """Where each place of a frame comes from.

    Attributes:
        flow: To the frame before.
        displacement: To the last real frame, whose pixels are therefore moved only once.
        travel: The camera's motion since that frame.
        shake: The history of the camera's jolts, real and then predicted.
        age: How many frames ago the last real one was.
    """

    flow: Tensor
    displacement: Tensor
    travel: Tensor
    shake: Tensor
    age: Tensor


class Outlook(NamedTuple):
    """The coming frame if everything keeps its speed, and other flows that the network may prefer.

    Attributes:
        tracks: The scene's, packed, moved along the course.
        in_place: The flow of the frame before, unmoved: right for a road or a stream.
        around: The mean flow of the neighbourhood.
        jolt: The camera's predicted jolt, which is part of the course.
    """

    course: Course
    tracks: Tensor
    in_place: Tensor
    around: Tensor
    jolt: Tensor


def look_ahead(scene: Scene, course: Course, jolt: Tensor) -> Outlook:
    """One frame further along. Each thing takes its speed to where it is going."""
    jolt, before = (ops.clip(each, -_FASTEST, _FASTEST) for each in (jolt, course.flow))
    jolted = ops.stop_gradient(jolt)
    flow = follow(before, before) + jolted
    displacement = ops.clip(flow + follow(course.displacement, flow), -_FARTHEST, _FARTHEST)
    travel = course.travel + scene.camera + ops.pad(jolted, [[0, 0], [0, 0], [0, 2], [0, 0]])
    shake = camera_shake.remember(course.shake, jolted, 1.0)
    around = enlarge(enlarge(smooth(shrink(shrink(flow)))))
    ahead = Course(flow, displacement, travel, shake, course.age + 1)
    return Outlook(ahead, follow(scene.tracks, displacement), before + jolted, around, jolt)


def _size(flow: Tensor) -> Tensor:
    return 0.3 * ops.log(dot(flow, flow) + _SLOW**2) + 0.5


def _along(flow: Tensor, other: Tensor) -> Tensor:
    """From -1 to 1: how far two flows agree."""
    return 2 * dot(flow, other) / (dot(flow, flow) + dot(other, other) + _SLOW**2)


def cues(scene: Scene, outlook: Outlook) -> Tensor:
    """`CUES` channels of about unit size. Most are logarithms or ratios, so calm footage looks like busy."""
    course, t = outlook.course, Tracks.unpacked(outlook.tracks)
    flow, age = course.flow, ops.minimum(course.age, _OLDEST)
    own, drift = flow - camera_flow(scene.camera, flow), camera_flow(course.travel, flow)
    speed = ops.sqrt(dot(flow, flow) + 0.25)
    behind = follow(ops.concatenate([Tracks.unpacked(scene.tracks).foreground, scene.certainty], -1), drift)

    def ratio(a: Tensor, b: Tensor) -> Tensor:
        return ops.log((a + QUIET) / (b + QUIET))

    maps = [
        *(0.6 * ratio(each, 0.02) for each in (t.leftover, t.contrast, behind[..., :1])),
        *(1.5 * ratio(each, t.leftover) for each in (t.difference, t.unrest, t.error, t.foreground)),
        2 * ratio(t.usual_error, t.error),
        2 * ratio(t.grain, t.contrast),
        0.5 * ops.log(behind[..., 1:] + 0.01),
        ops.tanh(3 * t.brightness - 1.5),
        *(ops.tanh(each / (t.leftover + QUIET)) for each in (t.light, t.earlier_light)),
        2 * t.persistence,
        1 - t.measured,
        *map(_size, (flow, t.change, own, outlook.around - flow, t.flow - flow, course.displacement - drift)),
        flow / speed,
        ops.tanh(2 * t.change / speed),
        ops.tanh(own / speed),
        2 * _along(t.change, flow),
        2 * _along(t.change, t.earlier_change),
        2 * _along(t.usual_flow - t.flow, flow),
        2 * _along(outlook.in_place - flow, flow),
        2 * _along(outlook.around - flow, flow),
        2 * _along(t.flow - flow, t.flow),
        ops.tanh(4 * (slope(flow[..., :1], 1) + slope(flow[..., 1:], 2))),
        2 - 2 * inside(0.5 * course.displacement),
    ]
    shaking = ops.swapaxes(camera_shake.strength(course.shake), 2, 3)
    whole = [_size(shaking), 2 / age - 1, 0.7 * ops.log(age) - 0.5, 2 - 2 * scene.continuity]
    return ops.concatenate([*maps, ops.zeros_like(speed) + ops.concatenate(whole, axis=-1)], axis=-1)
