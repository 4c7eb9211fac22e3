"""What the network remembers of the last real frame: its pixels, the background, and how things move."""

from collections.abc import Callable
from typing import NamedTuple, Self

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Units
from precnet_keras.layers.motion import camera_jitter
from precnet_keras.layers.motion.optical_flow import curvature, slope, warp
from precnet_keras.layers.resampling import named_channels, smooth, stored
from precnet_keras.layers.warping import hindsight
from precnet_keras.layers.warping.maps import QUIET, blend, dot, enlarge_stored, grey, overall, shrink
from precnet_keras.layers.warping.motion import camera_flow, fit_camera, follow, inside, measure_flow

_RECENT = 0.35  # the newest frame's share in a running mean
_LATELY = 0.4  # the same for hindsight
_FADING = 0.5  # the share of the novelty that lasts into the next frame
_LASTING = 0.92  # the share of its certainty that the background keeps from frame to frame
_HALF_TEXTURE = 1e-3  # the squared slope at which a pixel counts half in the camera's motion
_LEAST_TEXTURE = 1e-3  # what a flat pixel still counts
_JITTER_ROUNDS, _JITTER_TOLERANCE = 3, 0.1  # see `camera_jitter.common_shift`
_HALF_STILL = 1e-4  # the squared camera residual at which a frame counts half in the background
_HALF_OWN_SPEED = 0.5  # pixels a frame against the camera, at which it counts half too
_WEIGHT_AT_A_CUT, _LEAST_WEIGHT = 0.1, 1e-4  # of a frame in the background
_USUAL_DIFFERENCE = 0.02  # of brightness
STILL = 1e-5
"""A mean difference between frames, below which the picture stands still."""

SIGNS_OF_A_CUT, LOOKS, HINDSIGHT = 4, 15, 14


class Tracks(NamedTuple):
    """What is known of the thing at each place, at half the frame's size. It travels with the thing."""

    flow: Tensor
    usual_flow: Tensor  # its running mean
    change: Tensor  # how it differed from the flow before, beyond the camera's jitter
    earlier_change: Tensor
    usual_error: Tensor  # the running mean of the prediction's
    hindsight: Tensor  # the running means of `HINDSIGHT` cues
    looks: Tensor  # `LOOKS` cues for the network

    @classmethod
    def unpacked(cls, packed: Tensor) -> Self:
        """From one map of `TRACK_CHANNELS`, in which they are moved together."""
        return cls(**named_channels(packed, _TRACK_WIDTHS))


_TRACK_WIDTHS = dict(zip(Tracks._fields, (2, 2, 2, 2, 1, HINDSIGHT, LOOKS), strict=True))
TRACK_CHANNELS = sum(_TRACK_WIDTHS.values())


class Memory(NamedTuple):
    """The maps lie as in the last real frame."""

    picture: Tensor
    novelty: Tensor  # its difference from a running mean along the flow: noise, or what is new
    background: Tensor
    certainty: Tensor  # of the background, at half the size
    tracks: Tensor  # packed
    camera: Tensor  # its latest motion
    difference: Tensor  # the mean absolute difference from the frame before
    residual: Tensor  # what of that the flow left unexplained
    continuity: Tensor  # the probability that the two frames belong together


class Observation(NamedTuple):
    """A new frame, and what was expected of it.

    Attributes:
        frame: Where it was missing, it has the predicted pixels.
        error: The prediction less the frame.
        measured: 1 where it was not missing.
        before: The frame before, or the prediction that stood in for it.
        tracks: The memory's, moved to where things were expected in this frame.
        travel: How far the camera moved between the last real frame and `before`.
        flow, turns: The flow that was predicted for this frame, and the changes that it was weighed from.
        started: 1 if there has been a real frame before.
    """

    frame: Tensor
    error: Tensor
    measured: Tensor
    before: Tensor
    tracks: Tracks
    travel: Tensor
    flow: Tensor
    turns: Tensor
    started: Tensor


def mean_difference(a: Tensor, b: Tensor) -> Tensor:
    """Of two pictures, as (batch, 1, 1, 1). XLA would merge an `abs` into the mean, and be slower for it."""
    return ops.mean(ops.where(a > b, a - b, b - a), axis=(1, 2, 3), keepdims=True)


def update(
    memory: Memory, new: Observation, judge: Callable[[Tensor], Tensor], units: Units
) -> tuple[Memory, Tensor, Tensor]:
    """The memory after a frame; the jitter of the camera; and 1 if that jitter could be measured.

    `judge` gives the continuity from the signs of a cut. A cut or a standstill clears the old memory.
    """
    now, old = new.frame, new.tracks
    shade, shade_before = stored(grey(now)), stored(grey(new.before))
    flow = stored(measure_flow(shade, shade_before, old.flow))
    fine = enlarge_stored(flow)
    if (shown := units.tap("flow", fine)) is not fine:  # It is clamped.
        flow, fine = shrink(shown), shown
    residual, lasting = stored(now - warp(new.before, fine)), stored(warp(memory.novelty, fine))

    difference, left = mean_difference(now, new.before), mean_difference(residual, 0.0)
    signs = [
        difference,
        memory.residual,
        mean_difference(shade, overall(shade)),
        0 * left + _USUAL_DIFFERENCE,
    ]
    continuity = new.started * judge(ops.log((ops.concatenate(signs, -1) + QUIET) / (left + QUIET)))
    same = ops.cast(ops.logical_and(continuity > 0.5, difference > STILL), "float32")
    steady = same * ops.cast(memory.continuity > 0.5, "float32")
    flow, recent = same * flow, blend(1.0, _RECENT, steady)
    units.tap("flow", same * fine)

    small, small_before = stored(shrink(shade)), stored(shrink(shade_before))
    slopes = stored(shrink(ops.square(ops.concatenate([slope(shade, 1), slope(shade, 2)], -1))))
    textured = shrink(shrink(grey(slopes) / (grey(slopes) + _HALF_TEXTURE / 2))) + _LEAST_TEXTURE
    camera = fit_camera(stored(shrink(shrink(flow))), stored(textured), steady * memory.camera)
    change = steady * (flow - old.flow)
    jitter = camera_jitter.common_shift(
        stored(shrink(shrink(change))), stored(textured), _JITTER_ROUNDS, _JITTER_TOLERANCE
    )
    background = stored(warp(memory.background, camera_flow(camera + new.travel, now)))
    off_camera = stored(small - follow(small_before, camera_flow(camera, flow)))

    def energy(x: Tensor) -> Tensor:
        return shrink(stored(grey(ops.square(x))))

    energies = {
        "residual": same * energy(residual),
        "error": same * energy(new.error),
        "camera residual": ops.square(off_camera),
        "difference": energy(shade - shade_before),
        "residual in colour": energy(residual - grey(residual)),
        "foreground": same * energy(now - background),
        "grain": energy(curvature(shade, 1) + curvature(shade, 2)),
        "contrast": slopes,
    }
    sums = [
        *energies.values(),
        same * shrink(grey(residual)),
        steady * shrink(stored(grey(residual * lasting))),
    ]
    sums = stored(smooth(ops.concatenate(sums, axis=-1)))
    sizes, light, persistence = stored(ops.sqrt(sums[..., :-2]) + QUIET), sums[..., -2:-1], sums[..., -1:]
    unexplained, error, unexplained_by_camera = sizes[..., :1], sizes[..., 1:2], sums[..., 2:3]
    usual_error = blend(old.usual_error, error, recent)
    looks = [
        0.6 * ops.log(unexplained / _USUAL_DIFFERENCE),
        ops.log(sizes[..., 1:] / unexplained),
        2 * ops.log(usual_error / error),
        2 * ops.tanh(persistence / ops.square(unexplained)),
        ops.tanh(light / unexplained),
        ops.tanh(3 * small - 1.5),
        1 - shrink(grey(new.measured)),
        steady * ops.tanh(dot(change - jitter, old.change) / (dot(old.change, old.change) + _HALF_STILL)),
    ]
    wrong = stored(grey(new.error))
    lessons = [
        hindsight.of_flow(stored(steady * (flow - new.flow)), new.turns),
        same * hindsight.of_pixels(wrong, stored(shade + wrong), [shade_before, grey(background)]),
    ]
    lately = blend(old.hindsight, ops.concatenate(lessons, axis=-1), blend(1.0, _LATELY, steady))
    motions = [flow, blend(old.usual_flow, flow, recent), change - jitter, steady * old.change]
    tracks = ops.concatenate([*motions, usual_error, lately, *looks], axis=-1)

    # The background is a mean in which a frame counts the more, the stiller it was behind the camera.
    own, drift = flow - camera_flow(camera, flow), camera_flow(camera + new.travel, flow)
    still = _HALF_STILL / (_HALF_STILL + unexplained_by_camera) / (1 + dot(own, own) / _HALF_OWN_SPEED**2)
    weight = still * blend(_WEIGHT_AT_A_CUT, 1.0, same) + _LEAST_WEIGHT
    certainty = stored(_LASTING * same * inside(0.5 * drift) * follow(memory.certainty, drift) + weight)
    background = blend(background, now, enlarge_stored(weight / certainty))
    novelty = same * (residual + _FADING * lasting)
    fresh = Memory(
        now, novelty, background, certainty, tracks, camera, new.started * difference, left, continuity
    )
    return fresh, jitter, steady
