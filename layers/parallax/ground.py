"""Find the ground among the points that were measured: the lowest plane that many of them lie on.

A plane is (batch, 1, 1, 3): its inverse depth at a ray is its scalar product with that ray. So it points from
the camera to the ground, and its length is one over the camera's height.
"""

import numpy as np
from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.parallax.camera import (
    Camera,
    Vector,
    dot,
    earlier,
    parts,
    place_of_least,
    products,
    sample,
    solved,
)

_TILTS = np.linspace(-2, 2, 13, dtype="float32")  # deviations from the expected tilt
_HEIGHTS = np.linspace(-2.5, 1.0, 36, dtype="float32")  # logarithms, in units of the usual depth
_BIN = float(_HEIGHTS[1] - _HEIGHTS[0])
_BELOW = 0.5  # how much a point under a plane counts against it
_LEAST_DIP = 0.04  # radians below the horizon, from which a ray can meet the ground
_ASIDE = 6.0  # camera heights to either side, at which a point counts half
_TOLERANCES = (0.1, 0.05, 0.04)  # of the height, in each round of the fit
_ROLL = 0.03  # the usual deviation of the camera's roll, in radians, where its tilt is known exactly
_EXTENT = 0.1  # the least deviation of the log depths of the points on it
_WORTH = 30.0  # how many independent measurements all the points together are worth
_PATCHES, _PATCH = (8, 10), (5, 12)  # of ground, and the points in each: rows and columns
_RATIOS = np.linspace(-0.7, 3.1, 56, dtype="float32")  # logarithms, of a patch's nearness over the plane's
_SHALLOWEST, _WIDEST = 0.045, 4.0  # of the patches: radians below the horizon, and camera heights aside
_FLAT = 1e-3  # a variance of contrast too small to correlate
_VOTE_POWER, _BEST_MATCH = 10, 1.03  # a vote is a correlation's distance from this, to minus this power
_STILL_VOTES = 2  # how many times a patch's match with its own place counts
_CHANCE = 500.0  # the votes that a chance match gets
_PEAK = 1.5  # places of `_RATIOS` around the best one, over which it is averaged


def _in_patches() -> tuple[Tensor, Tensor]:
    """Places from 0 to 1, down and across, as (patches, points, 1)."""
    sides = (
        (np.arange(a * b, dtype="float32") + 0.5) / (a * b) for a, b in zip(_PATCHES, _PATCH, strict=True)
    )
    grids = np.reshape(np.meshgrid(*sides, indexing="ij"), (2, _PATCHES[0], _PATCH[0], _PATCHES[1], -1))
    down, across = grids.swapaxes(2, 3).reshape(2, np.prod(_PATCHES), -1, 1)
    return ops.array(down), ops.array(across)


def match_ground(
    camera: Camera, now: Tensor, before: Tensor, motion: Tensor, plane: Tensor, held: Tensor
) -> Tensor:
    """Measure patches as if each lay parallel to `plane`, which finds a road that is too faint to track.

    Returns (batch, 1, patches, 4): a ray's x and y, its inverse depth, and from 0 to 1 how clear that is.
    """
    (down, across), (_, below, ahead) = _in_patches(), parts(plane)
    edge_y, edge_x = ((side / 2 - 2) / camera.focal for side in (camera.height, camera.width))
    horizon = ops.minimum(-ahead / ops.maximum(below, 1e-6), edge_y - 2 * _SHALLOWEST)
    first = ops.maximum(-edge_y - horizon, _SHALLOWEST)
    dip = first + (edge_y - horizon - first) * down * ops.sqrt(down)
    rays = (2 * across - 1) * ops.minimum(_WIDEST * dip, edge_x), horizon + dip, 1.0
    inverse, places = ops.relu(dot(rays, parts(plane))), camera.pixels(rays)
    there = camera.pixels(earlier(rays, inverse * ops.array(np.exp(_RATIOS)), motion))
    free = ops.square(1 - sample(held, *camera.scaled(0.25).pixels(rays)))
    ours = free * sample(now, *places)

    def mean(x: Tensor) -> Tensor:
        return ops.mean(x, axis=2, keepdims=True)

    def votes_of(theirs: Tensor) -> Tensor:
        theirs = free * theirs
        energies = (mean(ours * ours) + _FLAT) * (mean(theirs * theirs) + _FLAT)
        return (_BEST_MATCH - mean(ours * theirs) * ops.rsqrt(energies)) ** -_VOTE_POWER

    # A bonnet, or a car that keeps pace, matches best where it is.
    votes, still = votes_of(camera.sees(*there) * sample(before, *there)), votes_of(sample(before, *places))
    ratios = ops.array(_RATIOS)
    off = (ratios - float(_RATIOS[0])) / float(_RATIOS[1] - _RATIOS[0]) - place_of_least(-votes)
    near = votes * ops.exp(-0.5 * ops.square(off / _PEAK))
    peak, moment, total = (ops.sum(x, axis=-1, keepdims=True) for x in (near, near * ratios, votes))
    inside = (moment / peak > float(_RATIOS[1])) & (moment / peak < float(_RATIOS[-2]))  # or it is no peak
    clear = ops.where(inside, ops.square(peak / (total + _STILL_VOTES * still + _CHANCE)), 0.0)
    found = [mean(rays[0]), mean(rays[1]), mean(inverse) * ops.exp(moment / peak), clear]
    return ops.swapaxes(ops.concatenate(found, axis=-1), 1, 2)


def find_ground(
    rays: Vector, inverse: Tensor, weight: Tensor, tilt: Tensor, leeway: Tensor
) -> tuple[Tensor, Tensor]:
    """The plane, and the share of the points that lie on it. Points are (batch, 1, points, 1).

    Args:
        weight: From 0 to 1, for how well each was measured.
        tilt, leeway: How far the camera is expected to look down, and the deviation of that, in radians.
    """
    x, y, _ = rays
    usual = ops.mean(inverse, axis=2, keepdims=True)
    tilts = tilt + leeway * ops.array(_TILTS[:, None, None])
    dip = y * ops.cos(tilts) + ops.sin(tilts)
    height = ops.log(ops.maximum(dip, _LEAST_DIP) * usual / inverse)
    votes = (
        weight
        * ops.cast(dip > _LEAST_DIP, "float32")
        / (1 + ops.square(x / (_ASIDE * ops.maximum(dip, _LEAST_DIP))) ** 2)
    )
    under = (height - ops.array(_HEIGHTS)) / _BIN
    scores = ops.mean(
        votes * (ops.relu(1 - 0.5 * under * under) - _BELOW * ops.clip(under - 1.5, 0.0, 1.0)), axis=2
    )
    scores = scores * ops.array(np.exp(-0.1 * _TILTS[:, None] ** 2))
    best = place_of_least(-ops.reshape(scores, (-1, 1, 1, _TILTS.size * _HEIGHTS.size)))
    row = ops.floor((best + 0.5) / _HEIGHTS.size)
    found = tilt + leeway * (float(_TILTS[0]) + row * float(_TILTS[1] - _TILTS[0]))
    size = usual * ops.exp(-float(_HEIGHTS[0]) - (best - row * _HEIGHTS.size) * _BIN)
    plane = size * ops.concatenate([0 * found, ops.cos(found), ops.sin(found)], axis=-1)

    columns = ops.concatenate([x, y, 1 + 0 * x, inverse], axis=-1)[:, 0]
    level = (
        ops.concatenate([0 * tilt, ops.sin(tilt), -ops.cos(tilt), 0 * tilt], axis=-1)[:, 0]
        / (leeway * size)[:, 0]
    )
    upright = ops.array([[[1.0, 0, 0, 0]]], "float32") / ((_ROLL + 0.3 * leeway) * size)[:, 0]
    priors = ops.concatenate([level, upright], axis=1)
    for tolerance in _TOLERANCES:
        expected = ops.maximum(dot(rays, parts(plane)), 1e-3 * size)
        on = (
            weight
            * ops.cast(expected > _LEAST_DIP * size, "float32")
            / (1 + ops.square(x * size / (_ASIDE * expected)) ** 2)
        )
        on = on / ops.square(1 + ops.square((inverse / expected - 1) / tolerance))
        rows = (
            ops.sqrt(_WORTH * on / (ops.sum(on, axis=2, keepdims=True) + 1e-6))[:, 0]
            / (tolerance * expected)[:, 0]
        )
        rows = ops.concatenate([rows * columns, priors], axis=1)
        system = products(rows, rows)[:, :3]
        pull = (0.1 / ops.square(size))[:, 0]  # to the plane so far, in case no point lies on it
        system = system + pull * ops.concatenate(
            [ops.eye(3) + 0 * pull, ops.swapaxes(plane[:, 0], 1, 2)], axis=-1
        )
        plane = solved(system)[:, None, None]
    # Any plane cuts a wall along a line. Only the ground has points on it both near and far.
    share, nearness = ops.mean(on, axis=2, keepdims=True), ops.log(expected)
    nearness = nearness - ops.mean(on * nearness, axis=2, keepdims=True) / (share + 1e-9)
    variance = ops.mean(on * nearness * nearness, axis=2, keepdims=True) / (share + 1e-9)
    return plane, share * ops.clip(variance / _EXTENT**2 - 1, 0.0, 1.0)
