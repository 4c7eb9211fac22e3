"""Where a ray enters a solid, in the solid's own space, in which it fits the cube from -1 to 1.

A hit is (t, face): the ray's parameter, infinite for a miss, and the number of the face.
"""

import math

import numpy as np

from precnet_keras.data_utils.sinav.solids import Shape
from precnet_keras.data_utils.sinav.tracer.jit import inline
from precnet_keras.data_utils.sinav.tracer.vector import Record, Vector, along, dot

BOX, CYLINDER, BALL, BOULDER = (int(shape) for shape in Shape)
# Faces 0 to 5 are +z, -z, +x, -x, +y and -y. A boulder's chips follow the curved face.
CURVED = 6


def _chips(count: int) -> np.ndarray:
    """Planes n.p = 1 that cut into the unit ball, spread over it in a golden-angle spiral."""
    index = np.arange(count)
    z, angle = 1 - (2 * index + 1) / count, 2.4 * index + 0.4 * np.sin(5.0 * index)
    normals = np.stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z], axis=-1)
    return normals / (0.79 + 0.09 * np.sin(7.0 * index))[:, None]


_CHIPS = _chips(18)


@inline
def _plane(solid: Record, face: int) -> tuple[Vector, float]:
    """A flat face as (n, c), with n.p <= c inside."""
    if face > CURVED:
        chip = face - CURVED - 1
        return (_CHIPS[chip, 0], _CHIPS[chip, 1], _CHIPS[chip, 2]), 1.0
    sign = 1.0 - 2.0 * (face & 1)
    if face < 2:
        return (0.0, 0.0, sign), 1.0
    if face < 4:
        return (sign, 0.0, solid.taper[0] / 2), 1 - solid.taper[0] / 2
    return (0.0, sign, solid.taper[1] / 2), 1 - solid.taper[1] / 2


@inline
def intersect(solid: Record, origin: Vector, ray: Vector) -> tuple[float, int]:
    """The first hit ahead of `origin`. A solid is the overlap of its half-spaces and its curved part."""
    enter, leave, face = -math.inf, math.inf, CURVED
    first, last = 0, (6 if solid.shape == BOX else 2)
    if solid.shape >= BALL:
        a, b = dot(ray, ray), dot(origin, ray)
        spare = b * b - a * (dot(origin, origin) - 1)
        if spare < 0:
            return math.inf, 0
        enter, leave = (-b - math.sqrt(spare)) / a, (-b + math.sqrt(spare)) / a
        first, last = CURVED + 1, (CURVED + 1 + len(_CHIPS) if solid.shape == BOULDER else 0)

    for side in range(first, last):
        outward, limit = _plane(solid, side)
        closing, room = dot(outward, ray), limit - dot(outward, origin)
        if closing < 0:
            if room / closing > enter:
                enter, face = room / closing, side
        elif closing > 0:
            leave = min(leave, room / closing)
        elif room < 0:
            return math.inf, 0
    if enter > leave:
        return math.inf, 0

    if solid.shape == CYLINDER:
        start = max(enter, 0.0)
        point, slope = along(origin, ray, start), solid.taper[0] / 2
        radius, growth = 1 - slope - slope * point[2], -slope * ray[2]
        outside = point[0] ** 2 + point[1] ** 2 - radius**2
        if outside > 0:
            b = point[0] * ray[0] + point[1] * ray[1] - radius * growth
            spare = b * b - (ray[0] ** 2 + ray[1] ** 2 - growth**2) * outside
            if spare < 0 or math.sqrt(spare) <= b:
                return math.inf, 0
            enter, face = start + outside / (math.sqrt(spare) - b), CURVED
    return (enter if 0 < enter <= leave else math.inf), face


@inline
def normal_at(solid: Record, point: Vector, face: int) -> Vector:
    """The outward direction at a point on a face; not of unit length."""
    if face != CURVED:
        return _plane(solid, face)[0]
    if solid.shape == CYLINDER:
        return point[0], point[1], solid.taper[0] / 2 * math.sqrt(point[0] ** 2 + point[1] ** 2) + 1e-12
    return point
