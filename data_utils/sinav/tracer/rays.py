"""What a ray meets: from the camera, towards the sun, and from the ground to the sky."""

import math

from precnet_keras.data_utils.sinav.tracer.bounds import GLOOM_REACH
from precnet_keras.data_utils.sinav.tracer.grid import covers, members_at, spread, to_tiles
from precnet_keras.data_utils.sinav.tracer.intersect import BOX, intersect
from precnet_keras.data_utils.sinav.tracer.jit import inline
from precnet_keras.data_utils.sinav.tracer.vector import Vector, along, clamp, dot, times, vector
from precnet_keras.data_utils.sinav.tracer.view import Lamps, View

# What a ray can meet besides a solid, which goes by its index.
SKY, GROUND = -2, -1


@inline
def first_hit(view: View, x: float, y: float) -> tuple[float, int, int]:
    """The depth, the thing and the face seen at a point on the screen."""
    ray = times(view.to_ray, (x, y, 1.0))
    depth, thing, face = math.inf, SKY, 0
    if ray[2] < -1e-9:
        depth, thing = -view.eye[2] / ray[2], GROUND
    x, y = to_tiles(x), to_tiles(y)
    start, stop = members_at(view.screen, x, y)
    for member in range(start, stop):
        index = view.screen.members[member]
        solid = view.placed[index]
        if solid.near > depth:
            break
        if covers(view.screen, index, x, y):
            t, side = intersect(solid, vector(solid.eye), times(solid.to_own, ray))
            if t < depth:
                depth, thing, face = t, index, side
    return depth, thing, face


@inline
def in_shadow(view: View, lamps: Lamps, point: Vector, own: int) -> bool:
    """Whether another solid hides the sun. Solids are convex, so none casts a shadow on itself."""
    across, up, sunward = times(lamps.to_sun, point)
    x, y = spread(across), spread(up)
    start, stop = members_at(lamps.sun, x, y)
    for member in range(start, stop):
        index = lamps.sun.members[member]
        solid = view.placed[index]
        if covers(lamps.sun, index, x, y) and index != own and solid.sunward > sunward:
            origin = along(vector(solid.eye), times(solid.to_own, point), 1.0)
            if intersect(solid, origin, times(solid.to_own, vector(lamps.to_sun[2])))[0] < math.inf:
                return True
    return False


@inline
def open_sky(view: View, lamps: Lamps, point: Vector) -> float:
    """Roughly the share of ambient light that reaches a point on the ground, past the solids near it."""
    x, y = spread(point[0]), spread(point[1])
    share = 1.0
    start, stop = members_at(lamps.overhead, x, y)
    for member in range(start, stop):
        index = lamps.overhead.members[member]
        if covers(lamps.overhead, index, x, y):
            solid, half = view.placed[index], view.solids[index].half
            own = times(solid.to_own, (point[0] - solid.centre[0], point[1] - solid.centre[1], 0.0))
            if solid.shape == BOX:
                gap = max((abs(own[0]) - 1) * half[0], (abs(own[1]) - 1) * half[1])
            else:
                gap = (math.sqrt(dot(own, own)) - 0.9) * max(half[0], half[1])
            share *= 1 - solid.gloom * clamp(1 - gap / GLOOM_REACH) ** 2
    return share
