"""Measure how the picture and the camera have moved. Nothing here has weights or a gradient.

A flow has one (down, right) vector for every 2x2 pixels, in pixels of the frame, and points to where they
came from. A camera's motion is affine, as (batch, 1, 3, 2): a shift, and its change down and across.
"""

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.motion.optical_flow import normal_equations, positions, solve_flow, warp
from precnet_keras.layers.resampling import opaque_zeros, smooth, upsample
from precnet_keras.layers.warping.maps import dot, enlarge, shrink

_ROUNDS = (1, 2, 2, 2)  # of Lucas-Kanade at each size, from the finest
_CHOOSING = (1, 2)  # the sizes at which the expected flow competes with the one measured so far
_SHADING = 0.8  # the share of the local mean that is taken out, so that a change of light is not motion
_CONTRAST = 0.05  # slopes weaker than this count for less
_STIFFNESS = 0.005  # the pull towards the neighbours' flow
_MATCH_FLOOR = 0.002  # a mismatch too small to tell two flows apart
_DECISIVENESS, _LOYALTY = 6, 0.7  # the slope and the bias of the choice, over the log of their mismatches
_RIDGE = 1e-3  # keeps the camera's fit finite where all the texture lies on a line
_CAMERA_ROUNDS, _CAMERA_TOLERANCE = 3, 0.02  # a squared distance above the tolerance counts little


def follow(x: Tensor, flow: Tensor) -> Tensor:
    """Sample a map of the flow's own size along the flow."""
    return warp(x, 0.5 * flow)


def inside(flow: Tensor) -> Tensor:
    """1 where `warp` would read within the map, and 0 elsewhere."""
    _, height, width, _ = ops.shape(flow)
    row, column = positions(flow)
    rows = ops.logical_and(row > -0.5, row < ops.cast(height, "float32") - 0.5)
    columns = ops.logical_and(column > -0.5, column < ops.cast(width, "float32") - 0.5)
    return ops.cast(ops.logical_and(rows, columns), "float32")


def _refine(now: Tensor, before: Tensor, flow: Tensor) -> Tensor:
    """One robust Lucas-Kanade step."""
    fine = enlarge(flow)
    terms = normal_equations(now, before, fine, inside(fine), _CONTRAST)
    sums = ops.split(smooth(ops.concatenate([smooth(shrink(terms)), _STIFFNESS * flow], axis=-1)), 7, axis=-1)
    return solve_flow(sums[:5], _STIFFNESS, sums[5:])


def _better(now: Tensor, before: Tensor, flow: Tensor, other: Tensor) -> Tensor:
    """At each place, mostly the one of two flows that explains the picture better."""
    errors = [ops.abs(warp(before, upsample(each)) - now) for each in (flow, other)]
    errors = smooth(shrink(ops.concatenate(errors, axis=-1))) + _MATCH_FLOOR
    return flow + (other - flow) * ops.sigmoid(
        _DECISIVENESS * ops.log(errors[..., :1] / errors[..., 1:]) - _LOYALTY
    )


def measure_flow(now: Tensor, before: Tensor, expected: Tensor) -> Tensor:
    """The flow that warps the grey picture `before` into `now`, from coarse to fine."""
    pairs, guesses = [ops.concatenate([now, before], axis=-1)], [expected]
    for _ in _ROUNDS[1:]:
        pairs.append(smooth(shrink(pairs[-1])))
        guesses.append(0.5 * shrink(guesses[-1]))
    flow = opaque_zeros(guesses[-1])
    for level in reversed(range(len(_ROUNDS))):
        pair = pairs[level]
        if level + 1 < len(pairs):
            pair, flow = pair - _SHADING * enlarge(pairs[level + 1]), 2 * enlarge(flow)
        for done in range(_ROUNDS[level]):
            if level in _CHOOSING and done == 1:
                flow = _better(pair[..., :1], pair[..., 1:], flow, guesses[level])
            flow = _refine(pair[..., :1], pair[..., 1:], flow)
    return flow


def _places(like: Tensor) -> tuple[Tensor, Tensor]:
    """Each row and each column of a map, from -1 to 1."""
    _, height, width, _ = ops.shape(like)
    rows, columns = (
        (2 * ops.cast(ops.arange(side), "float32") + 1) / ops.cast(side, "float32") - 1
        for side in (height, width)
    )
    return rows[:, None, None], columns[:, None]


def camera_flow(camera: Tensor, like: Tensor) -> Tensor:
    """A camera's motion at every place of a map."""
    rows, columns = _places(like)
    return camera[:, :, :1] + rows * camera[:, :, 1:2] + columns * camera[:, :, 2:]


def fit_camera(flow: Tensor, weight: Tensor, camera: Tensor) -> Tensor:
    """The affine motion that most of the flow agrees with, by least squares reweighted from `camera` on."""
    rows, columns = _places(flow)
    for _ in range(_CAMERA_ROUNDS):
        off = flow - camera_flow(camera, flow)
        trust = weight / (_CAMERA_TOLERANCE + dot(off, off))

        def mean(x: Tensor, trust: Tensor = trust) -> Tensor:
            return ops.sum(trust * x, (1, 2), keepdims=True) / ops.sum(trust, (1, 2), keepdims=True)

        middle_y, middle_x = mean(rows), mean(columns)
        y, x = rows - middle_y, columns - middle_x
        yy, yx, xx = mean(y * y) + _RIDGE, mean(y * x), mean(x * x) + _RIDGE
        along_y, along_x, area = mean(y * flow), mean(x * flow), yy * xx - yx * yx
        down, across = (xx * along_y - yx * along_x) / area, (yy * along_x - yx * along_y) / area
        camera = ops.concatenate([mean(flow) - middle_y * down - middle_x * across, down, across], axis=2)
    return camera
