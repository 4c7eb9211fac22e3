"""All that geometry alone can tell from one more frame. It has no weights and no gradient.

The frame is matched with three views: the frame before, and two key frames that are kept until the camera has
moved enough. So a slow hand gathers as much parallax as a car.
"""

from typing import NamedTuple

from keras import ops, tree

from precnet_keras.layers.activations import Tensor, fixed
from precnet_keras.layers.motion.optical_flow import warp
from precnet_keras.layers.parallax import adjustment, stereo
from precnet_keras.layers.parallax.camera import SLACK, Camera, composed, stretched
from precnet_keras.layers.parallax.filters import blurred, doubled, halved, local_contrast
from precnet_keras.layers.parallax.matching import log_brightness, precision_of, rough_flow, sharpen
from precnet_keras.layers.resampling import stored

VIEWS = 3
_ENOUGH, _SWEPT = 5.0, 4.0  # pixels of parallax: for a new key frame, and for a view to be searched
_MOST_TURN = 0.17  # radians from a key frame
_LEAST_MATCHING = 0.5  # the share of its first precision that a key frame must keep
_LEAST_TURN = 0.02  # radians between views, below which they tell nothing about the lens
FOCAL_WORTH = 0.01
"""The share of their precision that tracks are worth for the focal length, since their errors are alike."""
_STIFFNESS = 0.5  # the share of that precision which holds it. With all, a narrow lens is found too slowly.
_FOCAL_KEPT = 0.93  # the share of its precision that lasts a frame of turning
_FIXED = 1e12  # the precision of a focal length that was given
_USUAL_INVERSE = 0.09  # The search suits a scene of this mean inverse depth.
_TRUSTED_MISS, _AGREEING = 0.15, 0.15  # a mismatch, and a difference in log depth, that count half
_LOST = 0.27  # the mismatch from which a track counts for nothing
_TIE = 1e-3  # Without it, rounding would choose the matching depth while the camera stands still.
_CUT = 0.62  # the mean mismatch of the best flow between pictures that are unrelated
_STREAMING, _HELD_RATE = 1.0, 0.2  # pixels of flow at which the scene moves; the newest such frame's share


class View(NamedTuple):
    """An earlier frame."""

    contrast: Tensor
    small: Tensor  # its local contrast at half the size
    flow: Tensor  # to it from the latest frame, at a quarter of the size
    motion: Tensor  # since it


class Track(NamedTuple):
    """What is carried from frame to frame."""

    camera: Camera
    views: list[View]  # the latest frame itself, and the key frames
    brightness: Tensor  # of the latest frame, at half the size
    motion: Tensor
    focal_precision: Tensor
    held: Tensor  # from 0 to 1, at a quarter of the size: it moves with the camera, as a bonnet does
    seen: Tensor  # frames so far

    @classmethod
    def start(cls, camera: Camera, height: Tensor, width: Tensor, focal_precision: float) -> "Track":
        """For maps that are padded to this size."""

        def zeros(level: int, channels: int = 1) -> Tensor:
            return ops.zeros(
                (ops.shape(camera.focal)[0], height // 2**level, width // 2**level, channels), "float32"
            )

        one = 0 * camera.focal
        motion = ops.concatenate([one] * 6, axis=-1)
        views = [View(zeros(0), zeros(1), zeros(2, 2), motion)] * VIEWS
        return cls(camera, views, zeros(1), motion, one + min(focal_precision, _FIXED), zeros(2), one)


class Measurement(NamedTuple):
    """One frame's parallax. Precisions are those of inverse depth.

    Attributes:
        flow: To the frame before, in pixels of the frame, at a quarter of its size.
        tracked, tracked_precision: Inverse depth from the tracks, at a quarter of the size.
        doubts: At a quarter of the size: the flow's mismatch, how far the tracks miss any still point, and
            the cost and the spread of `stereo.sweep`.
        matched, matched_precision, mismatch: Inverse depth from the pictures themselves, at half the size.
        near: The latest view that has parallax enough.
        cut: Whether the frame has nothing in common with the one before.
    """

    flow: Tensor
    tracked: Tensor
    tracked_precision: Tensor
    doubts: Tensor
    matched: Tensor
    matched_precision: Tensor
    mismatch: Tensor
    near: View
    cut: Tensor


def weighted_mean(x: Tensor, weight: Tensor) -> Tensor:
    """Over the picture. It is 0 where nothing has any weight."""
    return ops.sum(x * weight, axis=(1, 2), keepdims=True) / (
        ops.sum(weight, axis=(1, 2), keepdims=True) + 1e-3
    )


def common_offset(differences: Tensor, weight: Tensor) -> Tensor:
    """What most of some differences in log depth share."""
    offset = weighted_mean(differences, weight)
    for _ in range(2):
        offset = weighted_mean(
            differences, weight / ops.square(1 + ops.square((differences - offset) / _AGREEING))
        )
    return offset


def _length(vectors: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(vectors), axis=-1, keepdims=True))


def _points(x: Tensor, views: int, stride: int) -> Tensor:
    """Maps that are joined along the batch, view by view, as (batch, views, points, channels)."""
    x = x[:, stride // 2 :: stride, stride // 2 :: stride]
    _, rows, columns, channels = ops.shape(x)
    return ops.swapaxes(ops.reshape(x, (views, -1, rows * columns, channels)), 0, 1)


def _joined(parts: list[Tensor]) -> Tensor:
    return tree.map_structure(lambda *each: ops.concatenate(each, axis=0), *parts)


def _choose(condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    return tree.map_structure(lambda a, b: ops.where(condition, a, b), chosen, otherwise)


def measure(
    track: Track, grey: Tensor, expected: Tensor, sureness: Tensor, riding: Tensor
) -> tuple[Track, Measurement]:
    """Take in a grey frame whose sides are multiples of 8. The first is compared with itself.

    Args:
        expected, sureness: The last frame's inverse depth after its step, and a weight for each place, at
            half the size. The results keep to its scale.
        riding: 1 if the camera seems to be on a vehicle.
    """
    camera, started, brightness = track.camera, track.seen > 0.5, log_brightness(grey)
    small = halved(brightness)
    new = View(
        stored(local_contrast(brightness)),
        stored(local_contrast(small)),
        0 * track.views[0].flow,
        0 * track.motion,
    )
    before, *keys = views = _choose(started, track.views, [new] * VIEWS)

    # The flow to the frame before, and through that to the key frames.
    guess = stored(camera.scaled(0.5).flow(expected, track.motion))
    flow = doubled(2 * rough_flow(small, ops.where(started, track.brightness, small), guess))
    flow, _, _ = sharpen(camera, new.contrast, before.contrast, flow, SLACK)
    flows = _joined([flow, *(flow + warp(key.flow, flow / 4) for key in keys)])
    cameras, now = _joined([camera] * VIEWS), _joined([new.contrast] * VIEWS)
    flows, structure, miss = sharpen(
        cameras, now, _joined([x.contrast for x in views]), blurred(flows, 0.5, grow=4), SLACK
    )
    flow, texture, first_miss = (x[: ops.shape(grey)[0]] for x in (flows, structure, miss))
    held = _held(track, new.contrast, before.contrast, flow, texture)
    precision = stored(
        precision_of(structure * _joined([1 - held] * VIEWS) / (1 + (miss / _LOST) ** 8), miss)
    )

    carried = halved(warp(ops.concatenate([ops.log(expected), sureness], axis=-1), doubled(flow) / 2))
    expected, sureness = stored(ops.exp(carried[..., :1])), carried[..., 1:]
    quarter = camera.scaled(0.25)
    x, y, _ = quarter.rays(expected)
    places = camera.focal * ops.concatenate([y + 0 * x, x + 0 * y], axis=-1)

    def tracks(stride: int) -> adjustment.Tracks:
        here = _points(places, 1, stride)
        return adjustment.Tracks(
            here, here + _points(flows, VIEWS, stride), _points(precision, VIEWS, stride)
        )

    motions = ops.concatenate([composed(track.motion, each.motion) for each in views], axis=1)
    turning = ops.max(_length(motions[..., 3:5]), axis=1, keepdims=True) > _LEAST_TURN
    start = adjustment.Solution(motions, ops.log(camera.focal), _points(expected, 1, 2))
    lens = ops.where(turning, _STIFFNESS * track.focal_precision, _FIXED)
    sideways = -ops.mod(track.seen + 1, 2.0)
    solution, gained, sure = adjustment.adjust(tracks(2), start, lens, sideways, riding)
    lasting = _FOCAL_KEPT * track.focal_precision + gained
    free = ops.logical_and(turning, track.focal_precision < _FIXED)
    focal_precision = ops.where(free, ops.maximum(lasting, track.focal_precision), track.focal_precision)
    camera = camera._replace(focal=ops.where(free, ops.exp(solution.log_focal), camera.focal))

    # Parallax has no scale of its own, so it keeps to that of the depth so far.
    ratio = ops.maximum(solution.inverse_depth, 0.1 * start.inverse_depth) / start.inverse_depth
    relative = sure * ops.square(ops.relu(solution.inverse_depth))  # so what keeps its place has no say
    scale = ops.exp(
        common_offset(ops.log(ratio), _points(sureness, 1, 2) * relative / (relative + _AGREEING**-2))
    )
    motions = stretched(solution.motions, scale)
    found = adjustment.triangulate(
        tracks(1), adjustment.Solution(motions, solution.log_focal, _points(expected, 1, 1))
    )
    tracked, tracked_precision, off = (ops.reshape(each, ops.shape(expected)) for each in found)

    # A track that was lost is taken up again where geometry puts it.
    motions = [motions[:, at : at + 1] for at in range(VIEWS)]
    rigid = _joined([camera.scaled(0.25)] * VIEWS).flow(_joined([tracked] * VIEWS), _joined(motions)) * 4
    flows = rigid + (flows - rigid) / (1 + ops.square(ops.square(miss / _TRUSTED_MISS)))
    views = [
        x._replace(flow=a, motion=b) for x, a, b in zip(views, ops.split(flows, VIEWS), motions, strict=True)
    ]

    mean = ops.mean(expected, axis=(1, 2), keepdims=True)
    parallax = [camera.focal * mean * _length(x.motion[..., :3] * ops.array([1.0, 1.0, 0.4])) for x in views]
    near, far = _choose(
        parallax[0] > _SWEPT, views[:2], _choose(parallax[1] > _SWEPT, views[1:], views[:0:-1])
    )
    shrink = _USUAL_INVERSE / mean
    near_motion, far_motion = (stretched(each.motion, 1 / shrink) for each in (near, far))
    inverse, doubts = stereo.sweep(camera.scaled(0.5), new.small, near.small, near_motion, _TIE)
    inverse, log_precision, _ = stereo.refine(
        camera, new.contrast, near.contrast, near_motion, doubled(inverse)
    )
    inverse, log_precision, mismatch = stereo.refine(camera, new.contrast, far.contrast, far_motion, inverse)
    doubts = ops.concatenate([first_miss, off, doubts], axis=-1)
    matched = inverse / shrink, (ops.exp(log_precision) - 1) * shrink * shrink, mismatch

    cut = weighted_mean(first_miss, texture[..., :1] + texture[..., 2:]) > _CUT
    matching = ops.split(ops.mean(precision[..., :1], axis=(1, 2), keepdims=True), VIEWS)
    stale = (
        (parallax[1] > _ENOUGH)
        | (_length(motions[1][..., 3:]) > _MOST_TURN)
        | (matching[1] < _LEAST_MATCHING * matching[0])
    )
    track = Track(
        camera,
        [new, *_choose(stale, views[:2], views[1:])],
        small,
        motions[0],
        focal_precision,
        held,
        track.seen + 1,
    )
    return fixed((track, Measurement(flow, tracked, tracked_precision, doubts, *matched, near, cut)))


def _held(track: Track, now: Tensor, before: Tensor, flow: Tensor, structure: Tensor) -> Tensor:
    """What keeps its place in the picture while the scene streams past."""
    change, energy = (
        blurred(x, 3.0, shrink=4) for x in (ops.square(now - before), now * now + before * before)
    )
    textured, speed = energy / (energy + 0.1), _length(flow)
    streaming = weighted_mean(
        speed * speed / (speed * speed + _STREAMING**2), structure[..., :1] + structure[..., 2:]
    )
    still = 1 / (1 + ops.square(ops.square(change / (0.06 * energy + 1e-3))))
    rate = ops.maximum(_HELD_RATE, 1 / (track.seen + 1)) * ops.clip(4 * streaming - 1.2, 0.0, 1.0)
    return track.held + rate * textured * (still - track.held)
