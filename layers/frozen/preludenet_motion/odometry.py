"""Visual odometry: rotation and heading from optical flow, and the length of the step from the road."""

import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.parallax.camera import (
    HEIGHT,
    Camera,
    Vector,
    counted,
    cross,
    dot,
    earlier,
    ground_inverse_depth,
    parts,
    place_of_least,
    rotated,
    sample,
    solved,
)

STEPS = (0.8 * np.sinh(0.035 * np.arange(-25, 71))).astype("float32")
"""The lengths of step that are tried, from 0.8 m backwards to 4.6 m forwards."""

_TOLERANCES = (2.0, 1.0, 0.5, 0.3, 0.2, 0.2)  # pixels off the epipolar line, in each round of the fit
_BLOCKS, _BLOCK = (4, 10), (8, 10)  # the patches of road, and the points in each: rows and columns
_FARTHEST_ROAD, _HALF_ROAD = 22.0, 4.0  # metres
_STIFFNESS = (1e3, 1e3, 1e3, 1e3, 5e3)  # the pull to the expected rotation vector and heading
_LIMITS = (0.25, 0.25, 0.25, 1.7, 0.7)  # of those, in radians
_MARGIN = 2  # pixels between the road's patches and the frame's edge
_FLAT = 1e-3  # a variance of contrast too small to correlate
_STEP_CHANGE, _STEP_CHANGE_SHARE, _ANY_CHANGE = 0.03, 0.01, 1e-5  # metres; of the step; the chance of a jump
_VOTE_POWER, _BEST_MATCH = 10, 1.03  # a vote is a correlation's distance from this, to minus this power
_VOTE_GAIN, _VOTE_WEIGHT = 60, 0.5  # from votes to log odds
_STANDSTILL = 0.06  # metres
# Log odds against a standstill while the picture streams, a step while it stands, and a step the wrong way.
_AGAINST_STANDSTILL, _AGAINST_STEP, _AGAINST_WRONG_WAY = 5, 10, 20
_PEAK = 3  # the sigma, in places of `STEPS`, over which the best step is averaged
_ALIKE, _ALIKE_SHARE = 0.02, 0.1  # metres, and of the step, within which a vote supports it
_RIVALS = (0.65, 1.5)  # times the step: a patch agrees only as far as it supports these less


def direction(heading: Tensor) -> Vector:
    """The unit vector of (batch, 1, 1, 2) angles: to the right of the optical axis, and below it."""
    right, down = heading[..., :1], heading[..., 1:]
    return ops.sin(right) * ops.cos(down), ops.sin(down), ops.cos(right) * ops.cos(down)


def horizon_of(heading: Tensor) -> Tensor:
    """The y of the horizon. A vehicle moves along the ground, so the horizon passes through its heading."""
    _, down, forward = direction(heading)
    return down * forward / (forward * forward + 0.01)


def fit_epipolar(camera: Camera, flow: Tensor, structure: Tensor, expected: Tensor) -> Tensor:
    """The rotation vector and the heading, (batch, 1, 1, 5), that put the flow on its epipolar lines.

    Args:
        camera: That of the maps, which have a quarter of the frame's size.
        flow: In units of the focal length.
        structure: The yy, yx and xx of each vector's precision. An edge tells nothing along itself.
        expected: Where the fit starts, and what it keeps to where the flow does not tell.
    """
    rays, (yy, yx, xx) = camera.rays(flow), parts(structure)
    seen = rays[0] + flow[..., 1:], rays[1] + flow[..., :1], 1.0
    determinant = yy * xx - yx * yx
    pixel = 1 / (4 * camera.focal)
    stiffness = ops.array(_STIFFNESS, "float32")
    batch, fitted = ops.shape(flow)[0], expected
    for tolerance in _TOLERANCES:
        turned, heading = rotated(rays, parts(fitted)), fitted[..., 3:]
        ahead = direction(heading)
        line = cross(ahead, turned)
        miss = dot(line, seen)
        slack = (yy * line[0] - yx * line[1]) / determinant, (xx * line[1] - yx * line[0]) / determinant
        spread = slack[0] * line[0] + slack[1] * line[1] + 1e-6
        distance = ops.square(miss / (tolerance * pixel)) / (line[0] * line[0] + line[1] * line[1] + 1e-6)
        weight = 1 / (spread * ops.square(pixel * (1 + distance)))
        # Slopes are taken at the likeliest point on the line. At the point seen, noise would bias them.
        likeliest = seen[0] - slack[0] * miss / spread, seen[1] - slack[1] * miss / spread, 1.0
        plane = cross(turned, likeliest)
        rightwards = ahead[2], 0.0, -ahead[0]
        slopes = [
            *cross(turned, cross(likeliest, ahead)),
            dot(plane, rightwards),
            dot(plane, cross(ahead, rightwards)),
        ]
        rows = ops.reshape(ops.concatenate([*slopes, -miss], axis=-1), (batch, -1, 6))
        system = ops.matmul(ops.swapaxes(rows[..., :5] * ops.reshape(weight, (batch, -1, 1)), 1, 2), rows)
        pull = (stiffness * (expected - fitted))[:, 0, 0, :, None]
        system = system + (
            ops.pad(ops.eye(5) * stiffness, [[0, 0], [0, 1]]) + ops.pad(pull, [[0, 0], [0, 0], [5, 0]])
        )
        limits = np.array(_LIMITS, "float32")
        fitted = ops.maximum(ops.minimum(fitted + solved(system)[:, None, None], limits), -limits)
    return fitted


def road_matches(camera: Camera, now: Tensor, before: Tensor, unit_step: Tensor, horizon: Tensor) -> Tensor:
    """How well each patch of the road ahead correlates with the frame before, for each of `STEPS`.

    `unit_step` is the motion for a step of one metre. Returns (batch, patches, 1, steps), with the
    patches row by row from the farthest.
    """
    down, across = (
        (np.arange(a * b, dtype="float32") + 0.5) / (a * b) for a, b in zip(_BLOCKS, _BLOCK, strict=True)
    )

    def by_patch(grid: np.ndarray) -> Tensor:
        grid = grid.reshape(_BLOCKS[0], _BLOCK[0], _BLOCKS[1], _BLOCK[1]).swapaxes(1, 2)
        return ops.array(grid.reshape(np.prod(_BLOCKS), -1, 1))

    down, across = map(by_patch, np.meshgrid(down, 2 * across - 1, indexing="ij"))
    bottom = (camera.height / 2 - _MARGIN) / camera.focal
    top = ops.minimum(horizon + HEIGHT / _FARTHEST_ROAD, 0.9 * bottom)
    y = top + (bottom - top) * down
    inverse_depth = ops.maximum(ground_inverse_depth((0.0, y, 1.0), horizon), 0.0)
    rays = (
        across * ops.minimum(_HALF_ROAD * inverse_depth, (camera.width / 2 - _MARGIN) / camera.focal),
        y,
        1.0,
    )
    ours = sample(now, *camera.pixels(rays))
    theirs = sample(before, *camera.pixels(earlier(rays, inverse_depth * ops.array(STEPS), unit_step)))
    ours = ours - ops.mean(ours, axis=2, keepdims=True)

    def mean(x: Tensor) -> Tensor:
        return ops.mean(x, axis=2, keepdims=True)

    spread = ops.maximum(mean(theirs * theirs) - ops.square(mean(theirs)), 0.0)
    return mean(ours * theirs) * ops.rsqrt((mean(ours * ours) + _FLAT) * (spread + _FLAT))


def _transitions() -> np.ndarray:
    """The chance of each step after each other: nearly the same, or rarely any at all."""
    sigma = _STEP_CHANGE + _STEP_CHANGE_SHARE * np.abs(STEPS[:, None])
    change = np.exp(-0.5 * ((STEPS[:, None] - STEPS) / sigma) ** 2)
    return (change / change.sum(axis=1, keepdims=True) + _ANY_CHANGE).astype("float32")


def weigh_steps(
    belief: Tensor, matches: Tensor, in_motion: Tensor, way: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Update a histogram of the step's length, (batch, 1, 1, steps), with the votes of the road's patches.

    A patch votes for the steps at which it matches better than at others, so plain asphalt and lines along
    the road abstain. While the scene streams past, a patch that stands still is a bonnet or a car that keeps
    pace, and has no vote.

    Args:
        matches: From `road_matches`.
        in_motion: From 0 for a picture that stands still to 1.
        way: 1 if the scene streams past as when driving forwards, -1 as when reversing, and 0 if neither.

    Returns:
        The histogram; the step; and how many patches agree with it both far away and close by. An upright
        surface can match some step in one row, but only the ground matches the same step in all.
    """
    votes = ops.softmax(-_VOTE_POWER * ops.log(_BEST_MATCH - matches), axis=-1)
    steps = ops.array(STEPS)
    still, moving = ops.array(np.exp(-0.5 * (STEPS / _STANDSTILL) ** 2)), ops.abs(way)
    sides = np.tile(np.linspace(-1, 1, _BLOCKS[1], dtype="float32"), _BLOCKS[0])[:, None, None]
    weight = ops.exp(-(sides**2)) * (1 - moving * ops.sum(votes * still, axis=-1, keepdims=True))
    evidence = _VOTE_WEIGHT * ops.sum(weight * ops.log(1 + _VOTE_GAIN * votes), axis=1, keepdims=True)
    evidence = evidence - _AGAINST_STANDSTILL * moving * still
    evidence = evidence - _AGAINST_STEP * (1 - in_motion) * ops.minimum(ops.abs(steps), 1.0)
    evidence = evidence - _AGAINST_WRONG_WAY * ops.relu(-way * ops.sign(steps))
    belief = ops.softmax(ops.log(ops.matmul(belief, _transitions()) + 1e-9) + evidence, axis=-1)

    best = place_of_least(-belief)
    near = ops.exp(-ops.square(counted(len(STEPS)) - best) / (2 * _PEAK**2))
    peak = near * ops.sqrt(belief)
    step = ops.sum(peak * steps, axis=-1, keepdims=True) / ops.sum(peak, axis=-1, keepdims=True)

    def support(length: Tensor) -> Tensor:
        alike = ops.exp(-0.5 * ops.square((steps - length) / (_ALIKE + _ALIKE_SHARE * ops.abs(length))))
        return ops.reshape(ops.sum(votes * alike * ops.relu(matches), axis=-1), (-1, 1, 1, *_BLOCKS))

    agreeing = ops.relu(support(step) - ops.maximum(*(support(rival * step) for rival in _RIVALS)))
    farthest, far, close, closest = ops.split(ops.sum(agreeing, axis=-1), _BLOCKS[0], axis=-1)
    on_ground = ops.maximum(ops.minimum(farthest, close + closest), ops.minimum(farthest + far, closest))
    return belief, step, on_ground
