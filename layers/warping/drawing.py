"""From the network's controls to the predicted frame. With all controls at 0, the measured motion goes on."""

import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Units
from precnet_keras.layers.motion.optical_flow import curvature, slope, warp
from precnet_keras.layers.resampling import smooth
from precnet_keras.layers.warping.course import Course, Outlook
from precnet_keras.layers.warping.maps import QUIET, blend, dot, enlarge, overall, shrink
from precnet_keras.layers.warping.motion import camera_flow, follow
from precnet_keras.layers.warping.scene import Scene, Tracks

CONTROLS = 32
_STEERING = 15  # of the controls
_RELUCTANCE = np.array([3, 3, 1, 2, 2, 2], "float32")  # an untrained network mixes in little
_STILL = 1e-5  # a mean difference between frames, below which the picture counts as standing still


def _steer(scene: Scene, outlook: Outlook, t: Tracks, controls: Tensor) -> tuple[Tensor, Tensor]:
    """The flow and the displacement.

    The controls weigh flows that were measured, so that where nothing moves they can move nothing.
    """
    flow, displacement, travel, _, age = outlook.course
    options = [
        0.5 * flow,
        outlook.in_place - flow,
        outlook.around - flow,
        camera_flow(scene.camera, flow) - flow,
        t.flow - flow,
        t.usual_flow - t.flow,
        t.change,
        t.earlier_change,
        outlook.jolt,
        2 * slope(flow, 1),
        2 * slope(flow, 2),
    ]
    weights = ops.split(controls[..., 2:], _STEERING - 2, axis=-1)
    free = 0.25 * controls[..., :2] * ops.sqrt(ops.sqrt(dot(flow, flow) + dot(t.change, t.change)))
    turn = sum((weight * option for weight, option in zip(weights, options, strict=False)), free)
    # The later a forecast, the more it may also take back of the way so far.
    back = weights[-2] * (displacement - flow) + weights[-1] * (camera_flow(travel, flow) - displacement)
    return flow + turn, displacement + turn + back / ops.maximum(age, 2.0)


def _soften(x: Tensor, shares: list[Tensor]) -> Tensor:
    """Mix a map with its blur, which is mixed with a wider blur, and so on."""
    if not shares:
        return x
    coarse = _soften(smooth(shrink(x)) if len(shares) == 1 else shrink(x), [shrink(s) for s in shares[1:]])
    return blend(x, enlarge(coarse), shares[0])


def sampling_blur(flow: Tensor) -> Tensor:
    """How much of its curvature along each axis a picture gains by being sampled between its pixels."""
    between = flow - ops.floor(flow)
    return 0.5 * between * (1 - between)


def within_range(x: Tensor, picture: Tensor) -> Tensor:
    """Clipped to [0, 1]. Measurements may lie outside that, and then their forecast may go as far."""
    low = ops.minimum(ops.min(picture, axis=(1, 2, 3), keepdims=True), 0.0)
    high = ops.maximum(ops.max(picture, axis=(1, 2, 3), keepdims=True), 1.0)
    return ops.minimum(ops.maximum(x, low), high)


def draw(scene: Scene, outlook: Outlook, controls: Tensor, units: Units) -> tuple[Tensor, Course]:
    """The frame to expect, and the course that it took. `controls` is a map of half the frame's size."""
    t, course = Tracks.unpacked(outlook.tracks), outlook.course
    changing = ops.minimum(overall(Tracks.unpacked(scene.tracks).difference) / _STILL, 1.0)
    flow, displacement = (changing * each for each in _steer(scene, outlook, t, controls[..., :_STEERING]))
    aside, shares = controls[..., _STEERING : _STEERING + 2], controls[..., _STEERING + 2 : _STEERING + 8]
    slower, stay, persist, blur_y, blur_x, light, offset, gain, doubt = ops.split(
        controls[..., _STEERING + 8 :], 9, axis=-1
    )
    reveal, soft, second, *softer = ops.split(
        changing * ops.sigmoid(ops.subtract(3 * shares, _RELUCTANCE)), 6, axis=-1
    )
    speed = ops.sqrt(dot(course.flow, course.flow))
    error = t.usual_error * ops.sqrt(course.age)
    units.tap("uncertainty", enlarge((error + QUIET) * ops.exp(ops.clip(doubt, -8.0, 8.0))))

    # The real pixels, moved once, and the background where it comes out from behind them.
    fine = units.tap("flowhat", enlarge(displacement))
    rough = ops.stop_gradient(fine)
    moving = 0.25 * changing * speed / (speed + 0.3)
    settings = ops.concatenate([0.5 * changing * persist, moving * blur_y, moving * blur_x, reveal, soft], -1)
    persist, blur_y, blur_x, reveal, soft = ops.split(enlarge(settings), 5, axis=-1)
    x = warp(scene.picture, fine) + persist * warp(scene.leftover, rough)
    spread = sampling_blur(rough)
    x = x + ((blur_y - spread[..., :1]) * curvature(x, 1) + (blur_x - spread[..., 1:]) * curvature(x, 2))
    x = blend(x, warp(scene.background, camera_flow(course.travel, x)), reveal)

    # Where the network is unsure it turns to a soft picture, which may also follow a second guess.
    small, drift = shrink(x), camera_flow(course.travel, flow)
    other = (0.7 + 0.5 * slower) * course.displacement + 0.5 * stay * drift + 0.5 * aside * ops.sqrt(speed)
    y = _soften(blend(small, follow(shrink(scene.picture), other), second), softer)
    lighting = changing * (light * t.light + 0.5 * error * (offset + gain * small))
    x = blend(x, enlarge(y), soft) + enlarge(lighting)

    taken = course._replace(flow=ops.stop_gradient(flow), displacement=ops.stop_gradient(displacement))
    return within_range(x, scene.picture), taken
