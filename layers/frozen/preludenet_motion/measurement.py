"""All that geometry alone can tell from one more frame. It has no weights and no gradient."""

from typing import NamedTuple

from keras import ops

from precnet_keras.layers.activations import Tensor, fixed
from precnet_keras.layers.frozen.preludenet_motion import odometry
from precnet_keras.layers.parallax import stereo
from precnet_keras.layers.parallax.camera import Camera, ground_inverse_depth
from precnet_keras.layers.parallax.filters import blurred, doubled, halved, local_contrast
from precnet_keras.layers.parallax.matching import log_brightness, precision_of, rough_flow, sharpen

_USUAL_DEPTH = 30.0  # metres, for the first guess of the flow above the road
_HALF_MOVING = 0.5  # pixels of parallax at which a window counts half as moving
_MOVING_SHARE, _MOVING_SLOPE = 0.2, 4  # the picture moves from this share of it on, and fully a quarter later
_SETTLING, _SETTLING_POWER = 2, 1.3  # frames in which the heading follows each step, and how that fades
_HEADING_METRES, _MOST_HEADING_GAIN = 6, 0.3  # afterwards it is averaged over this distance
_LEAST_STEP, _LEAST_AGREEING = 0.04, 0.8  # metres, and patches of road, above which the scale is found
_SCALE_LOSS = 0.03  # a frame, while moving with no ground in view


class Track(NamedTuple):
    """What odometry carries from frame to frame."""

    contrast: Tensor  # the local contrast of the last frame
    picture: Tensor  # its log brightness and its local contrast, at half the size
    motion: Tensor
    heading: Tensor  # averaged over the last few metres
    belief: Tensor  # a histogram over `odometry.STEPS`
    scale: Tensor
    seen: Tensor  # frames so far

    @classmethod
    def start(cls, batch: Tensor, height: Tensor, width: Tensor) -> "Track":
        steps = len(odometry.STEPS)
        motion, heading, belief, scale, seen = (
            ops.zeros((batch, 1, 1, n), "float32") for n in (6, 2, steps, 1, 1)
        )
        contrast = ops.zeros((batch, height, width, 1), "float32")
        picture = ops.zeros((batch, height // 2, width // 2, 2), "float32")
        return cls(contrast, picture, motion, heading, belief + 1 / steps, scale, seen)


class Measurement(NamedTuple):
    """One frame's parallax.

    Attributes:
        motion: Since the frame before; see `camera`.
        horizon: Its y.
        flow: In pixels of the frame, at a quarter of its size.
        doubts: At a quarter of the size: the flow's mismatch, and the cost and the spread of `stereo.sweep`.
        inverse_depth: Inverse depth, at half the size.
        log_precision, mismatch: Those of its fit.
    """

    motion: Tensor
    horizon: Tensor
    flow: Tensor
    doubts: Tensor
    inverse_depth: Tensor
    log_precision: Tensor
    mismatch: Tensor


def _rough_flow(half: Camera, track: Track, now: Tensor, before: Tensor) -> Tensor:
    """Lucas-Kanade flow after warping by the last motion over level ground, which leaves little to find."""
    ground = ground_inverse_depth(half.rays(now), odometry.horizon_of(track.heading))
    guess = half.flow(ops.maximum(ground, 1 / _USUAL_DEPTH) + ops.zeros_like(now), track.motion)
    return rough_flow(now, before, guess)


def _streaming(quarter: Camera, flow: Tensor, structure: Tensor, unit_step: Tensor) -> tuple[Tensor, Tensor]:
    """Whether the picture moves apart from any turning, and which way; see `odometry.weigh_steps`."""
    texture = ops.sqrt(structure[..., :1] + structure[..., 2:])
    down, right = stereo.along_epipolar(quarter, ops.zeros_like(texture), unit_step)
    pixels = 4 * stereo.triangulate(quarter, flow / 4, unit_step) * ops.sqrt(down * down + right * right)
    moves = pixels * ops.abs(pixels) / (pixels * pixels + _HALF_MOVING**2)
    either_way, net = (
        ops.sum(texture * each, axis=(1, 2), keepdims=True) / ops.sum(texture, axis=(1, 2), keepdims=True)
        for each in (ops.abs(moves), moves)
    )
    moving, one_way = (
        ops.clip(_MOVING_SLOPE * (x - _MOVING_SHARE), 0.0, 1.0) for x in (either_way, ops.abs(net))
    )
    return moving, ops.sign(net) * one_way


def measure(camera: Camera, track: Track, grey: Tensor) -> tuple[Track, Measurement]:
    """Take in a grey frame whose sides are multiples of 4. The first is compared with itself."""
    half, quarter, started = camera.scaled(0.5), camera.scaled(0.25), track.seen > 0.5
    brightness = log_brightness(grey)
    now, small = local_contrast(brightness), halved(brightness)
    picture = ops.concatenate([small, local_contrast(small)], axis=-1)
    before, picture_before = (
        ops.where(started, track.contrast, now),
        ops.where(started, track.picture, picture),
    )

    flow, _, _ = sharpen(
        camera, now, before, doubled(2 * _rough_flow(half, track, small, picture_before[..., :1]))
    )
    flow, structure, miss = sharpen(camera, now, before, blurred(flow, 0.5, grow=4))
    structure = precision_of(structure, miss)
    expected = ops.concatenate([track.motion[..., 3:], track.heading], axis=-1)
    fitted = odometry.fit_epipolar(quarter, flow / camera.focal, structure, expected)
    unit_step = ops.concatenate([*odometry.direction(fitted[..., 3:]), fitted[..., :3]], axis=-1)

    # A car's bouncing shows in the heading of a single step, so the horizon follows it only over metres.
    in_motion, way = _streaming(quarter, flow, structure, unit_step)
    at_first = ops.power(ops.minimum(_SETTLING / (track.seen + 0.5), 1.0), _SETTLING_POWER)
    gain = in_motion * ops.maximum(
        at_first, ops.minimum(ops.abs(track.motion[..., 2:3]) / _HEADING_METRES, _MOST_HEADING_GAIN)
    )
    heading = track.heading + gain * (fitted[..., 3:] - track.heading)
    horizon = odometry.horizon_of(heading)

    matches = odometry.road_matches(camera, now, before, unit_step, horizon)
    belief, step, agreeing = odometry.weigh_steps(track.belief, matches, in_motion, way)
    belief, step = ops.where(started, belief, track.belief), ops.where(started, step, 0.0)
    motion = ops.concatenate([step * unit_step[..., :3], unit_step[..., 3:]], axis=-1)
    # The scale is learned from a step over visible ground, kept at a stop, and slowly lost without ground.
    found = (
        in_motion
        * ops.clip(ops.abs(step) / _LEAST_STEP - 1, 0.0, 1.0)
        * ops.clip(agreeing - _LEAST_AGREEING, 0.0, 1.0)
    )
    scale = ops.maximum(found, track.scale * (1 - _SCALE_LOSS * ops.abs(way)))

    inverse_depth, doubts = stereo.sweep(half, picture[..., 1:], picture_before[..., 1:], motion)
    inverse_depth, *_ = stereo.refine(camera, now, before, motion, doubled(inverse_depth))
    inverse_depth, *fit = stereo.refine(camera, now, before, motion, inverse_depth)
    measurement = Measurement(
        motion, horizon, flow, ops.concatenate([miss, doubts], axis=-1), inverse_depth, *fit
    )
    return fixed((Track(now, picture, motion, heading, belief, scale, track.seen + 1), measurement))
