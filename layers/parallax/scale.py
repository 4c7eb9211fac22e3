"""Bring lengths to metres by the camera's height above the ground, where that is given or can be assumed."""

from typing import NamedTuple

from keras import ops

from precnet_keras.layers.activations import Tensor
from precnet_keras.layers.parallax.camera import HEIGHT, SLACK, dot, parts, rotated
from precnet_keras.layers.parallax.filters import halved
from precnet_keras.layers.parallax.ground import find_ground, match_ground
from precnet_keras.layers.parallax.measurement import Measurement, Track
from precnet_keras.layers.warping.maps import blend

_MOVING = 0.4  # pixels of parallax a frame, at which the camera counts half as moving
_RECENT = 0.15  # the newest step's share in a running mean
_UNSETTLED = 2.0  # first steps, whose direction may be far off and is forgotten
_SWAY = 0.12  # how far a vehicle's steps stray from their usual direction, in radians
_ROCKING = 0.012  # how far it pitches and rolls in a frame, in radians
_RIDING = 0.3  # the share of that rocking, in squares, that few hands stay below
_LEEWAYS = (0.008, 0.02, 0.25)  # of the tilt in radians: on a vehicle, for another calm camera, and by hand
_TILTS = (-0.3, 0.8)  # radians. Beyond these, a wall would pass for the ground.
_WELL_MEASURED = 0.15  # an error in log depth at which a point counts half
_GUESSED = 0.15  # what a point counts that was not measured at all
_ESTIMATED, _MATCHED = 0.2, 40.0  # the weights of a point of the depth map, and of a patch of ground
_ENOUGH_GROUND = 0.08  # the share of the picture at which the ground counts half
_INERTIA, _MOST_INERTIA = 0.2, 2.5  # of the scale, in sightings of the ground: for each so far, and in all
_LEAST_INERTIA = 0.02
_LOSS = 0.03  # of `known`, in a frame of moving with no ground in view


class Footing(NamedTuple):
    """How the camera stands to the ground."""

    plane: Tensor
    heading: Tensor  # the running mean of the steps' directions
    straying: Tensor  # that of their squared deviations, in units of a vehicle's
    rocking: Tensor  # the same for its pitching and rolling
    steps: Tensor  # how many it has taken
    steadiness: Tensor  # from 0 to 1: whether it moves as on a vehicle
    found: Tensor  # how often the ground has given the scale
    known: Tensor  # from 0 to 1: whether it still does

    @property
    def riding(self) -> Tensor:
        """1 if the camera rocks so little that it is likely to be on a vehicle, and otherwise 0."""
        return ops.cast(self.rocking < _RIDING, "float32")

    @classmethod
    def start(cls, zero: Tensor) -> "Footing":
        """A level camera, from zeros of (batch, 1, 1, 1)."""
        return cls(
            zero + ops.array([0, 1 / HEIGHT, 0], "float32"), zero + ops.zeros((3,), "float32"), *[zero] * 6
        )


def tilt_of(plane: Tensor) -> Tensor:
    """How far the camera looks down at it, in radians."""
    return ops.arctan(plane[..., 2:] / ops.maximum(plane[..., 1:2], 1e-6))


def _unit(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(dot(parts(vectors), parts(vectors)) + 1e-12)


def _running(mean: Tensor, squares: Tensor, rate: Tensor) -> Tensor:
    return blend(mean, ops.minimum(ops.sum(squares, axis=-1, keepdims=True), 10.0), rate)


def update(
    footing: Footing,
    track: Track,
    log_inverse: Tensor,
    doubt: Tensor,
    measured: Measurement,
    height_given: bool,
) -> tuple[Footing, Tensor]:
    """The footing after a step, and how many times as large the world must become for it."""
    step, turn, inverse = track.motion[..., :3], track.motion[..., 3:], halved(ops.exp(log_inverse))
    parallax = dot(parts(step), parts(step)) * ops.square(
        track.camera.focal * ops.mean(inverse, axis=(1, 2), keepdims=True) / 2
    )
    moving = ops.square(parallax) / (ops.square(parallax) + _MOVING**4)
    steps = footing.steps + moving
    rate, direction = moving * ops.maximum(_RECENT, 1 / ops.maximum(steps - _UNSETTLED, 1.0)), _unit(step)
    # A vehicle may go into reverse, and may slip sideways in a turn.
    direction = direction * ops.where(dot(parts(direction), parts(footing.heading)) < 0, -1.0, 1.0)
    heading = footing.heading + rate * (direction - footing.heading)
    stray = ops.square(direction - _unit(heading)) * ops.array([0.1, 1.0, 0.1]) / _SWAY**2
    straying = _running(footing.straying, stray, rate)
    rock = ops.square(turn) * ops.array([1.0, 0.0, 1.0]) / _ROCKING**2
    rocking = _running(footing.rocking, rock, ops.maximum(_RECENT, 1 / track.seen))
    calm = 1 / (1 + ops.square(ops.square(rocking)))
    steadiness = calm * ops.minimum(steps, 1.0) / (1 + ops.square(ops.square(straying)))

    # A vehicle moves along the ground, so the horizon passes through its heading.
    _, down, forward = parts(_unit(heading))
    by_heading = steadiness * ops.clip(4 * forward * forward - 1, 0.0, 1.0)
    carried = ops.concatenate(rotated(parts(footing.plane), parts(-turn)), axis=-1)
    along = ops.arctan(-down * forward / (forward * forward + 1e-3))
    tilt = blend(ops.clip(tilt_of(carried), *_TILTS), along, by_heading)
    leeway = blend(_LEEWAYS[2], blend(_LEEWAYS[1], _LEEWAYS[0], by_heading), calm**0.25)

    relative = measured.tracked_precision * ops.square(inverse) * _WELL_MEASURED**2
    sure = 1 / (1 + ops.square(ops.exp(halved(doubt)) / _WELL_MEASURED))
    weight = _GUESSED + (1 - track.held) * sure * (0.3 + relative) / (1 + relative)
    quarter = track.camera.scaled(0.25)
    x, y, _ = rays = quarter.rays(inverse)
    maps = ops.concatenate(
        [x + 0 * y, y + 0 * x, inverse, _ESTIMATED * weight * quarter.sees(*quarter.pixels(rays), SLACK)],
        axis=-1,
    )[:, 1::2, ::2]
    size = ops.sqrt(dot(parts(carried), parts(carried)))
    expected = size * ops.concatenate([0 * tilt, ops.cos(tilt), ops.sin(tilt)], axis=-1)
    patches = match_ground(
        track.camera,
        track.views[0].contrast,
        measured.near.contrast,
        measured.near.motion,
        expected,
        track.held,
    )
    points = ops.reshape(maps, (ops.shape(maps)[0], 1, -1, 4))
    # The first frame is matched with itself, so rounding alone would choose the patches' depths.
    first = track.seen < 1.5
    worth = ops.where(first, 0.0, _MATCHED)
    patches = ops.concatenate([patches[..., :3], worth * patches[..., 3:]], axis=-1)
    points = ops.concatenate([points, patches], axis=2)
    x, y, inverse, weight = ops.split(points, 4, axis=-1)
    plane, share = find_ground((x, y, 1.0), inverse, weight, tilt, leeway)

    # The first guess is brought to its own ground, so that the numbers are usable before anything moves.
    support = ops.square(share) / (ops.square(share) + _ENOUGH_GROUND**2)
    seen = ops.where(tilt_of(plane) < _TILTS[1], support * ops.where(first, 1.0, moving), 0.0)
    grounded = 1.0 if height_given else ops.where(first, 1.0, ops.clip(4 * steadiness - 2, 0.0, 1.0))
    trust, size = seen * grounded, ops.sqrt(dot(parts(plane), parts(plane)))
    inertia = ops.minimum(_LEAST_INERTIA + _INERTIA * footing.found, _MOST_INERTIA)
    larger = (HEIGHT * size) ** (trust / (trust + inertia))
    plane = blend(carried, plane, seen / (seen + 0.1)) / larger
    known = ops.maximum(moving * trust, footing.known * (1 - _LOSS * moving))
    found = footing.found + moving * trust
    return Footing(plane, heading, straying, rocking, steps, steadiness, found, known), larger
