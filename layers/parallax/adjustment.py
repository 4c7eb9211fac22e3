"""Bundle adjustment: the camera's motions and focal length, and each point's depth, from tracks to views.

The points lie on a grid in the newest frame. Tensors are (batch, views, points, channels).
"""

import math
from typing import NamedTuple

import numpy as np
from keras import ops, tree

from precnet_keras.backend.current import BACKEND
from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.parallax.camera import LEAST_Z, Vector, cross, dot, parts, products, rotated, solved
from precnet_keras.layers.resampling import stored

_ROUNDS = 5
_TOLERANCE, _FIRST_TOLERANCE = 0.5, 30.0  # squared deviations, above which a track counts little
_PULL = 1.0  # of a point's expected inverse depth, over the mean's square: it is as sure as that is large
_YIELDING = 10.0  # The pull gives way where the tracks disagree with it.
_DAMPING = 1e-3  # of a step of the motion, over the square of the focal length
_RESTING = 0.08  # the weight of `_at_rest`, in a pixel, while the lens is sought
_MOST_TURN = 0.6  # radians from a view
_MOST_ZOOM = 0.15  # the change in the log of the focal length in a round
_LOYALTY = 1.04  # times the rival's cost, below which the solution so far is kept
_RIGID = 1e8  # times that damping, for a step that may not change
_CIRCLING = 0.35  # the share of its fit that a camera on a vehicle loses if its turn and its step cancel
_DIVERGED = 1e12  # a squared deviation, and the cost of one that is NaN
_NEAREST, _BEHIND = 20.0, -0.02  # the highest and the lowest inverse depth, over the mean


class Tracks(NamedTuple):
    """Where each point is now and was in each view, as (row, column) from the picture's centre."""

    now: Tensor
    then: Tensor
    precision: Tensor  # the yy, yx and xx of `then`


class Solution(NamedTuple):
    """The unknowns."""

    motions: Tensor
    log_focal: Tensor
    inverse_depth: Tensor


class _Equation(NamedTuple):
    """One row of the least squares for each track: its residual, and its slope in each unknown."""

    residual: Tensor
    motion: list[Tensor]
    log_focal: Tensor
    inverse_depth: Tensor


def _linearised(tracks: Tracks, at: Solution, tolerance: Tensor) -> list[_Equation]:
    """The two equations of each track, weighed by its precision, and the less the further off it is."""
    focal, shift, turn = ops.exp(at.log_focal), parts(at.motions), parts(at.motions[..., 3:])
    x, y, z = map(stored, rotated((tracks.now[..., 1:] / focal, tracks.now[..., :1] / focal, 1.0), turn))
    turned, axis = (x, y, z), rotated((0.0, 0.0, 1.0), turn)
    near = stored(1 / ops.maximum(z + at.inverse_depth * shift[2], LEAST_Z))
    across, down = (stored((turned[i] + at.inverse_depth * shift[i]) * near) for i in (0, 1))
    off_y, off_x = tracks.then[..., :1] - focal * down, tracks.then[..., 1:] - focal * across
    yy, yx, xx = parts(tracks.precision)
    roots = [(ops.sqrt(yy), yx * ops.rsqrt(yy)), (0.0, ops.sqrt(ops.relu(xx - yx * yx / yy)))]  # Cholesky's
    residuals = [stored(a * off_y + b * off_x) for a, b in roots]
    trust = stored(ops.rsqrt(1 + (residuals[0] ** 2 + residuals[1] ** 2) / tolerance) ** 1.5)
    equations = []
    for (of_y, of_x), residual in zip(roots, residuals, strict=True):
        outward, gain = trust * (of_x * across + of_y * down), focal * near
        slope: Vector = stored(gain * trust * of_x), stored(gain * trust * of_y), stored(-gain * outward)
        motion = [*(at.inverse_depth * each for each in slope), *cross(turned, slope)]
        zoom = focal * outward + dot(slope, axis) - dot(slope, turned)
        equations.append(_Equation(trust * residual, motion, zoom, dot(slope, shift)))
    return equations


def _at_rest(at: Solution, weight: Tensor) -> list[_Equation]:
    """Two equations for each view, which ask that its step shift the picture by nothing.

    A turn through a long lens looks like a step along a flat wall through a wide one, and is likelier.
    """
    gain, zero = weight * ops.exp(at.log_focal), 0 * at.motions[..., :1]
    return [
        _Equation(-gain * x, [zero + gain * (i == axis) for i in range(6)], gain * x, zero)
        for axis, x in enumerate(parts(at.motions)[:2])
    ]


def _of_depth(equations: list[_Equation], inverse: Tensor, expected: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each point's precision by its tracks, the same with its pull, and its gradient."""
    pull = _PULL / (
        ops.square(ops.mean(expected, axis=2, keepdims=True)) + _YIELDING * ops.square(inverse - expected)
    )
    precision = ops.sum(sum(ops.square(x.inverse_depth) for x in equations), axis=1, keepdims=True)
    gradient = ops.sum(sum(x.inverse_depth * x.residual for x in equations), axis=1, keepdims=True)
    return precision, stored(precision + pull), stored(gradient + pull * (expected - inverse))


def _bounded(inverse: Tensor, expected: Tensor) -> Tensor:
    mean = ops.mean(expected, axis=2, keepdims=True)
    return ops.minimum(ops.maximum(inverse, _BEHIND * mean), _NEAREST * mean)


def _descend(
    tracks: Tracks, start: Solution, focal_precision: Tensor, straight: Tensor
) -> tuple[Solution, Tensor, Tensor]:
    """Gauss-Newton rounds from `start`, whose depths and focal length are also what is expected.

    Where `straight` is 1, the steps keep their sideways parts.

    Returns the solution, the precision that the tracks add to the log of the focal length, and each
    point's precision.
    """
    batch, views = ops.shape(tracks.then)[0], tracks.then.shape[1]
    own = ops.array(np.eye(views, dtype="float32")[:, None, :, None])  # Each view has six unknowns to itself.
    mean, focal = ops.mean(start.inverse_depth, axis=2, keepdims=True), ops.exp(start.log_focal)
    aside = mean * mean * (1 + _RIGID * straight)
    damping = ops.concatenate([aside, aside, mean * mean, *[1 + 0 * mean] * 3], axis=-1)
    damping = _DAMPING * ops.square(focal) * damping
    stiffness = ops.concatenate([*[damping] * views, focal_precision], axis=-1)[:, 0]
    resting = _RESTING * mean * ops.cast(focal_precision < _RIGID, "float32")
    last = ops.array(
        np.eye(6 * views + 1, 6 * views + 2, 1, "float32")[-1] * np.eye(6 * views + 1, dtype="float32")[-1:].T
    )

    def columns(x: list[Tensor]) -> Tensor:
        """From each view's six, and two that all share, to those of the whole system."""
        x = stored(ops.concatenate(x, axis=-1))
        spread = ops.reshape(x[..., None, :6] * own, (batch, views, -1, 6 * views))
        return ops.concatenate([spread, x[..., 6:]], axis=-1)

    def round_(
        state: tuple[Solution, Tensor, Tensor], number: Tensor
    ) -> tuple[tuple[Solution, Tensor, Tensor], dict[str, Tensor]]:
        at, _, _ = state
        left = ops.relu(1 - ops.cast(number, "float32") / (_ROUNDS - 2))
        equations = _linearised(tracks, at, _TOLERANCE * (_FIRST_TOLERANCE / _TOLERANCE) ** left)
        precision, total, gradient = _of_depth(equations, at.inverse_depth, start.inverse_depth)
        rows = [columns([*x.motion, x.log_focal, x.residual]) for x in equations]
        shared = ops.sum(sum(row * x.inverse_depth for row, x in zip(rows, equations, strict=True)), axis=1)
        shared = ops.concatenate([shared[..., :-1], gradient[:, 0]], axis=-1)
        # The depths are eliminated (Schur), which leaves a small system.
        rows += [columns([*x.motion, x.log_focal, x.residual]) for x in _at_rest(at, resting)]
        flat = ops.concatenate([ops.reshape(row, (batch, -1, 6 * views + 2)) for row in rows], axis=1)
        system = products(flat, flat) - products(shared / total[:, 0], shared)
        system = system[:, :-1] + ops.eye(6 * views + 1, 6 * views + 2) * ops.swapaxes(stiffness, 1, 2)
        system = system + last * (focal_precision * (start.log_focal - at.log_focal))[:, 0]
        system = system + 1e-5 * ops.eye(6 * views + 1, 6 * views + 2) * system  # against rounding
        answers = solved(ops.concatenate([system, 0 * system[..., :1] + last[:, -1:]], axis=-1), 2)
        step, variance = answers[..., 0], answers[:, -1:, None, 1:]
        inverse = at.inverse_depth + (gradient - (shared[..., :-1] @ step[..., None])[:, None]) / total
        motions = at.motions + ops.reshape(step[:, :-1], (batch, views, 1, 6))
        motions = ops.concatenate([motions[..., :3], ops.clip(motions[..., 3:], -_MOST_TURN, _MOST_TURN)], -1)
        log_focal = at.log_focal + ops.clip(step[:, -1:, None, None], -_MOST_ZOOM, _MOST_ZOOM)
        gained = ops.relu(1 / variance - focal_precision)
        return (Solution(motions, log_focal, _bounded(inverse, start.inverse_depth)), gained, precision), {}

    return BACKEND.scan(round_, (start, 0 * focal_precision, 0 * start.inverse_depth), _ROUNDS, {})[0]


def _circling(at: Solution) -> Tensor:
    """The flow that the last turn and the last step cancel, over the flow that is left, up to 1."""
    motion, mean = at.motions[:, :1], ops.mean(at.inverse_depth, axis=2, keepdims=True)
    (x, y, z), (pitch, yaw, _) = parts(mean * motion), parts(motion[..., 3:])
    left = ops.square(x + yaw) + ops.square(y - pitch) + 0.1 * z * z + ops.exp(-2 * at.log_focal)
    return ops.sqrt(ops.clip((y * pitch - x * yaw) / left, 0.0, 1.0))


def _rival(start: Solution, sideways: Tensor) -> Solution:
    """A start with much the same flow. It steps aside `sideways` times as far, and turns for the rest."""
    mean, (x, y, z) = ops.mean(start.inverse_depth, axis=2, keepdims=True), parts(start.motions)
    turn = start.motions[..., 3:] + (1 - sideways) * mean * ops.concatenate([-y, x, 0 * z], axis=-1)
    inverse = ops.maximum(mean + sideways * (start.inverse_depth - mean), 0.1 * mean)
    z = z + (1 + sideways) * ops.where(z < 0, -1.0, 1.0) * ops.sqrt(x * x + y * y)
    return Solution(ops.concatenate([sideways * x, sideways * y, z, turn], axis=-1), start.log_focal, inverse)


def _cost(tracks: Tracks, at: Solution, riding: Tensor) -> Tensor:
    """How badly a solution fits.

    Circling explains anything that moves across the picture, such as the lorries of a traffic jam. So it
    costs more for a camera on a vehicle.
    """
    squares = sum(ops.square(each.residual) for each in _linearised(tracks, at, math.inf))
    sharp = ops.minimum(tracks.precision[..., :1] + tracks.precision[..., 2:], 1.0)
    # The `where` also keeps XLA from merging all of the above into the sum, which is slow.
    costs = ops.where(squares < _DIVERGED, sharp * squares / (squares + 2 * _TOLERANCE), _DIVERGED)
    cost, most = (ops.sum(each, axis=(1, 2), keepdims=True) for each in (costs, sharp))
    return ops.where(cost < _DIVERGED, cost + _CIRCLING * riding * _circling(at) * (most - cost), cost)


def adjust(
    tracks: Tracks, start: Solution, focal_precision: Tensor, sideways: Tensor, riding: Tensor
) -> tuple[Solution, Tensor, Tensor]:
    """`_descend` from `start` and from a rival, and keep the rival's end if it fits clearly better.

    A step to the side looks much like a turn, so the rival drops that step, or mirrors it if `sideways` is
    -1. On a vehicle, a rival without one is held straight. If both diverge, the start is kept.
    """
    x, y, z = parts(start.motions[:, :1])
    sideways = sideways * (1 - riding * ops.cast(x * x + y * y <= z * z, "float32"))
    twice = (
        (tracks, riding, start, focal_precision, 0 * riding),
        (tracks, riding, _rival(start, sideways), focal_precision, riding * (1 + sideways)),
    )
    tracks, riding, *given = tree.map_structure(lambda *both: ops.concatenate(both), *twice)
    ends = _descend(tracks, *given)
    ours, theirs = ops.split(_cost(tracks, ends[0], riding), 2)

    def better(both: Tensor, neither: Tensor) -> Tensor:
        chosen = ops.where(ours < _LOYALTY * theirs, *ops.split(both, 2))
        return ops.where(ops.minimum(ours, theirs) < _DIVERGED, chosen, neither)

    return tree.map_structure(better, ends, (start, 0 * start.log_focal, 0 * start.inverse_depth))


def triangulate(tracks: Tracks, start: Solution) -> tuple[Tensor, Tensor, Tensor]:
    """With the motions known: each point's inverse depth, its precision, and how far its tracks then miss."""
    at = start
    for tolerance in (_FIRST_TOLERANCE, 4 * _TOLERANCE):
        equations = _linearised(tracks, at, tolerance)
        precision, total, gradient = _of_depth(equations, at.inverse_depth, start.inverse_depth)
        at = at._replace(
            inverse_depth=stored(_bounded(at.inverse_depth + gradient / total, start.inverse_depth))
        )
    miss = ops.sum(sum(ops.square(x.residual) for x in equations), axis=1, keepdims=True)
    return at.inverse_depth, precision, miss
