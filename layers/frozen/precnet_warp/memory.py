"""What the network remembers of the last real frame: its pixels, the background, and how things move."""

from collections.abc import Callable
from typing import NamedTuple, Self

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.cell import Units
from precnet_keras.layers.motion import camera_jitter
from precnet_keras.layers.motion.optical_flow import curvature, slope, warp
from precnet_keras.layers.resampling import named_channels, smooth
from precnet_keras.layers.warping.maps import QUIET, blend, dot, enlarge, grey, overall, shrink
from precnet_keras.layers.warping.motion import camera_flow, fit_camera, follow, inside, measure_flow

_RECENT = 0.35  # the newest frame's share in a running mean
_LASTING = 0.92  # the share of its certainty that the background keeps from frame to frame
_HALF_TEXTURE = 1e-3  # the squared slope at which a pixel counts half in the camera's motion
_LEAST_TEXTURE = 1e-3  # what a flat pixel still counts
_JITTER_ROUNDS, _JITTER_TOLERANCE = 3, 0.1  # see `camera_jitter.common_shift`
_HALF_STILL = 1e-4  # the squared camera residual at which a frame counts half in the background
_HALF_OWN_SPEED = 0.5  # pixels a frame against the camera, at which it counts half too
_WEIGHT_AT_A_CUT, _LEAST_WEIGHT = 0.1, 1e-4  # of a frame in the background
_USUAL_LOG_RESIDUAL = -3
SIGNS_OF_A_CUT = 4


class Tracks(NamedTuple):
    """What is known of the thing at each place, at half the frame's size. It travels with the thing.

    The first four are flows. The rest have one channel, and those up to `grain` are root mean squares.
    """

    flow: Tensor
    usual_flow: Tensor  # its running mean
    change: Tensor  # how the flow differed from the one before, beyond the camera's shake
    earlier_change: Tensor
    difference: Tensor  # from the frame before
    residual: Tensor  # what the flow left unexplained
    camera_residual: Tensor  # what the camera's motion left unexplained
    error: Tensor  # of the prediction
    usual_error: Tensor  # its running mean
    foreground: Tensor  # the difference from the background
    contrast: Tensor  # the slope of the picture
    grain: Tensor  # its curvature
    brightness: Tensor
    light: Tensor  # the mean of the residual: how the light changed
    earlier_light: Tensor
    persistence: Tensor  # from -1 to 1: whether the residual resembles the one before
    measured: Tensor  # the share of the pixels that were not missing

    @classmethod
    def unpacked(cls, packed: Tensor) -> Self:
        """From one map of `TRACK_CHANNELS`, in which they are moved together."""
        return cls(**named_channels(packed, _TRACK_WIDTHS))


_TRACK_WIDTHS = dict.fromkeys(Tracks._fields, 1) | dict.fromkeys(Tracks._fields[:4], 2)
TRACK_CHANNELS = sum(_TRACK_WIDTHS.values())


class Memory(NamedTuple):
    """The maps lie as in the last real frame."""

    picture: Tensor
    residual: Tensor  # what the flow left unexplained in it
    background: Tensor
    certainty: Tensor  # of the background, at half the size
    tracks: Tensor  # packed
    camera: Tensor  # its latest motion
    continuity: Tensor  # the probability that the last two frames belong together


class Observation(NamedTuple):
    """A new frame, and what was expected of it.

    Attributes:
        frame: Its missing pixels are filled in.
        measured: 1 where they were not missing.
        error: The error unit of its prediction.
        before: The frame before, or the prediction that stood in for it.
        tracks: The memory's, moved to where things were predicted to be in this frame.
        travel: How far the camera moved between the last real frame and `before`.
        started: 1 if there has been a real frame before.
    """

    frame: Tensor
    measured: Tensor
    error: Tensor
    before: Tensor
    tracks: Tracks
    travel: Tensor
    started: Tensor


def update(
    memory: Memory, new: Observation, judge: Callable[[Tensor], Tensor], units: Units
) -> tuple[Memory, Tensor, Tensor]:
    """The memory after a frame; the jitter of the camera; and 1 if that jitter could be measured.

    `judge` gives the continuity from the signs of a cut. After a cut, nothing of the old memory is kept.
    """
    now, old, shade = new.frame, new.tracks, grey(new.frame)
    flow = measure_flow(shade, grey(new.before), old.flow)
    fine = enlarge(flow)
    residual = now - warp(new.before, fine)
    spread = overall(ops.abs(shade - overall(shade)))
    difference = now - new.before
    signs = [overall(grey(ops.abs(residual))), overall(grey(ops.abs(difference))), overall(old.residual)]
    signs = ops.log(ops.concatenate([*signs, spread], axis=-1) + QUIET)
    continuity = new.started * judge(
        ops.concatenate([signs[..., 1:] - signs[..., :1], signs[..., :1] - _USUAL_LOG_RESIDUAL], -1)
    )
    same = ops.cast(continuity > 0.5, "float32")
    steady = same * ops.cast(memory.continuity > 0.5, "float32")
    # The unit has the frame's size. What a clamp changes in it reaches the flow.
    flow, residual, shown = same * flow, same * residual, same * fine
    flow = flow + shrink(units.tap("flow", shown) - shown)

    edges = shrink(ops.square(slope(shade, 1)) + ops.square(slope(shade, 2)))
    textured = shrink(shrink(edges / (edges + _HALF_TEXTURE))) + _LEAST_TEXTURE
    camera = fit_camera(shrink(shrink(flow)), textured, steady * memory.camera)
    change = steady * (flow - old.flow)
    jitter = camera_jitter.common_shift(shrink(shrink(change)), textured, _JITTER_ROUNDS, _JITTER_TOLERANCE)
    drift = camera_flow(camera + new.travel, flow)
    background = warp(memory.background, camera_flow(camera + new.travel, now))

    squares = [
        difference,
        residual,
        now - warp(new.before, camera_flow(camera, now)),
        2**0.5 * same * new.error,  # half of an error unit is zero
        same * (now - background),
        curvature(shade, 1) + curvature(shade, 2),
    ]
    sums = [*(grey(ops.square(each)) for each in squares), grey(residual), grey(residual * memory.residual)]
    sums = smooth(ops.concatenate([*map(shrink, sums), edges], axis=-1))
    moved, left, camera_residual, error, foreground, grain = ops.split(ops.sqrt(sums[..., :6]), 6, axis=-1)
    light, product, contrast = ops.split(sums[..., 6:], 3, axis=-1)
    recent = blend(1.0, _RECENT, steady)
    tracks = Tracks(
        flow=flow,
        usual_flow=blend(old.usual_flow, flow, recent),
        change=change - jitter,
        earlier_change=steady * old.change,
        difference=new.started * moved,
        residual=left,
        camera_residual=camera_residual,
        error=error,
        usual_error=blend(old.usual_error, error, recent),
        foreground=foreground,
        contrast=ops.sqrt(contrast),
        grain=grain,
        brightness=shrink(shade),
        light=light,
        earlier_light=steady * old.light,
        persistence=ops.tanh(product / (left * old.residual + QUIET**2)),
        measured=shrink(grey(new.measured)),
    )

    # The background is a mean in which a frame counts the more, the stiller it was behind the camera.
    off = flow - camera_flow(camera, flow)
    still = (
        _HALF_STILL / (_HALF_STILL + ops.square(camera_residual)) / (1 + dot(off, off) / _HALF_OWN_SPEED**2)
    )
    weight = still * blend(_WEIGHT_AT_A_CUT, 1.0, same) + _LEAST_WEIGHT
    certainty = _LASTING * same * inside(0.5 * drift) * follow(memory.certainty, drift) + weight
    background = blend(background, now, enlarge(weight / certainty))
    packed = ops.concatenate(tracks, axis=-1)
    return Memory(now, residual, background, certainty, packed, camera, continuity), jitter, steady
