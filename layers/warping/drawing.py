"""From a trajectory to the predicted frame: move the real pixels, let the painter look, and mix.

The plain factors on the controls only set how fast each of them learns.
"""

from typing import NamedTuple

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion.optical_flow import curvature, slope, warp
from precnet_keras.layers.resampling import from_patches, named_channels, smooth, stored, to_patches
from precnet_keras.layers.warping.advection import OLDEST, Trajectory
from precnet_keras.layers.warping.maps import (
    QUIET,
    blend,
    enlarge_stored,
    grey,
    sampling_blur,
    shrink,
    soften,
    within_range,
)
from precnet_keras.layers.warping.memory import Memory, Tracks
from precnet_keras.layers.warping.motion import camera_flow, follow

_SLOWER = 0.7  # the share of the trajectory that a second guess goes, untrained
GUESSING, SIGHTS = 2, 15

# What is taken from each share before its sigmoid, so that an untrained network mixes in little.
RELUCTANCE = {"background": 3, "soft": 3, "second guess": 1, "blur": 2, "wider": 2}
_SHARE_SLOPE, _MOST_DOUBT = 3, 8.0
CONTROLS = {"shares": len(RELUCTANCE), "novelty": 2, "blur": 2, "paint": 4, "doubt": 1}
MIXING = sum(CONTROLS.values())


class Sketch(NamedTuple):
    """The memory's pictures, moved to the coming frame.

    Attributes:
        flow: The displacement at the frame's size.
        second_guess: The picture at half the size, moved another distance.
        error: The error to expect at each place, by the errors so far.
    """

    flow: Tensor
    picture: Tensor
    novelty: Tensor
    background: Tensor
    second_guess: Tensor
    error: Tensor


def sketch(memory: Memory, tracks: Tracks, trajectory: Trajectory, flow: Tensor, controls: Tensor) -> Sketch:
    """Each real pixel is moved once, however far ahead the forecast is."""
    way, travel = ops.stop_gradient(trajectory.displacement), ops.stop_gradient(trajectory.travel)
    picture, novelty = (stored(warp(x, flow)) for x in (memory.picture, memory.novelty))
    background = stored(warp(memory.background, camera_flow(travel, flow)))
    farther, drifting = ops.split(controls, GUESSING, -1)
    other_way = stored((_SLOWER + farther) * way + drifting * camera_flow(travel, way))
    guess = stored(follow(stored(shrink(memory.picture)), other_way))
    error = tracks.usual_error * ops.sqrt(ops.minimum(trajectory.age, OLDEST)) + QUIET
    return Sketch(flow, picture, ops.stop_gradient(novelty), background, guess, stored(error))


def sights(sketch: Sketch, trajectory: Trajectory) -> Tensor:
    """What the painter sees: `SIGHTS` channels at half the frame's size, in units of the expected error."""
    patches = stored(to_patches(grey(sketch.picture), 2))
    small, way = stored(grey(patches)), trajectory.displacement
    others = [stored(shrink(grey(sketch.background))), grey(sketch.second_guess)]
    seen = [
        patches - smooth(small),
        stored(to_patches(grey(sketch.novelty), 2)),
        *(x - small for x in others),
    ]
    seen.append(stored(shrink(grey(ops.abs(sketch.background - sketch.picture)))))
    stretch = ops.concatenate([slope(way, 1), slope(way, 2)], axis=-1)
    seen = stored(ops.concatenate([stored(ops.concatenate(seen, -1)) / (3 * sketch.error), stretch], axis=-1))
    return ops.stop_gradient(2 * ops.tanh(seen))


def mix(sketch: Sketch, memory: Memory, controls: Tensor, changing: Tensor) -> tuple[Tensor, Tensor]:
    """The frame to expect, and its expected absolute error at half the size.

    Args:
        changing: 0 where the picture stands still, and is to be copied exactly.
    """
    c = named_channels(changing * controls, CONTROLS)
    shares = changing * ops.sigmoid(_SHARE_SLOPE * c["shares"] - ops.array([*RELUCTANCE.values()], "float32"))
    second, *softer = ops.split(stored(shares[..., 2:]), 3, axis=-1)
    settings = enlarge_stored(
        ops.concatenate([shares[..., :2], 0.5 * c["novelty"], 0.25 * c["blur"]], axis=-1)
    )
    reveal, soft, persist, persist_colour, blur_down, blur_across = ops.split(settings, 6, axis=-1)

    x, spread = sketch.picture, sampling_blur(ops.stop_gradient(sketch.flow))
    x = stored(x + persist * sketch.novelty + persist_colour * (sketch.novelty - grey(sketch.novelty)))
    x = (
        x
        + (blur_down - spread[..., :1]) * curvature(x, 1)
        + (blur_across - spread[..., 1:]) * curvature(x, 2)
    )
    x = stored(blend(x, sketch.background, reveal))

    # Where the network is unsure it turns to a soft picture, which may also follow the second guess.
    small = stored(blend(stored(shrink(x)), sketch.second_guess, second))
    x = blend(x, enlarge_stored(soften(small, softer)), soft)
    x = x + stored(from_patches(0.5 * sketch.error * c["paint"], 2))
    doubt = sketch.error * ops.exp(ops.clip(controls[..., -1:], -_MOST_DOUBT, _MOST_DOUBT))
    return within_range(x, memory.picture), doubt
