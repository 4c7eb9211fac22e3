"""Trace a frame into layers: what the sun, the ambient light and the headlight each give at unit strength.

Light adds, so any strengths and colours can be applied afterwards without casting another ray.
"""

import math
from typing import NamedTuple

import numpy as np

from precnet_keras.data_utils.sinav.terrain import Terrain
from precnet_keras.data_utils.sinav.textures import pyramids
from precnet_keras.data_utils.sinav.tracer.intersect import normal_at
from precnet_keras.data_utils.sinav.tracer.jit import inline, kernel
from precnet_keras.data_utils.sinav.tracer.rays import GROUND, SKY, first_hit, in_shadow, open_sky
from precnet_keras.data_utils.sinav.tracer.surfaces import (
    CLEAR_HORIZON,
    GREY_HORIZON,
    ground_colour,
    sky_colours,
    solid_colour,
)
from precnet_keras.data_utils.sinav.tracer.vector import (
    Vector,
    along,
    clamp,
    dot,
    mix,
    scaled,
    times,
    transposed_times,
    unit,
    vector,
)
from precnet_keras.data_utils.sinav.tracer.view import Lamps, Moment, View

Layers = tuple[Vector, Vector, Vector]

# The centre of a pixel, and four more places on a rotated grid for pixels that an edge crosses.
_OFFSETS = np.array([(0, 0), (-0.45, -0.15), (0.15, -0.45), (0.45, 0.15), (-0.15, 0.45)])
_THIN_SHADOWS = 3.0  # metres of ground under one pixel, beyond which a shadow could slip between two rays


class Traced(NamedTuple):
    """`layers` is (H, W, 3 lights, RGB). The rest belong to the centre of each pixel."""

    layers: np.ndarray
    depth: np.ndarray
    thing: np.ndarray
    face: np.ndarray
    shadow: np.ndarray
    colour: np.ndarray


@inline
def _lit(
    view: View, lamps: Lamps, visibility: float, thing: int, point: Vector, normal: Vector, colour: Vector
) -> tuple[Layers, bool]:
    """The three layers of a matt surface seen through haze, and whether it is out of the sun."""
    sun = vector(lamps.to_sun[2])
    facing = dot(normal, sun)
    shadow = facing <= 0 or in_shadow(view, lamps, point, thing)
    bounced_off_ground = 0.07 * sun[2] * (1 - normal[2])
    direct = bounced_off_ground + (0.0 if shadow else facing)

    if thing == GROUND:
        ambient = open_sky(view, lamps, point)
    else:
        height = clamp((point[2] + view.eye[2]) / 0.9)
        ambient = (0.8 + 0.25 * normal[2] + 0.15 * facing) * (0.65 + 0.35 * height)

    # The headlight is at the camera, so none of its shadows can be seen. It is dipped, like a car's.
    distance = math.sqrt(dot(point, point))
    direction = scaled(point, 1 / distance)
    beam = clamp((dot(direction, lamps.heading) - 0.8) / 0.2) ** 2 * clamp(1 - 5 * direction[2])
    beam *= clamp(1 - distance / lamps.headlight_range) ** 2 * (0.6 - 0.4 * dot(normal, direction))

    haze = distance / (distance + visibility)
    return (
        mix(scaled(colour, direct), scaled(CLEAR_HORIZON, sun[2]), haze),
        mix(scaled(colour, ambient), GREY_HORIZON, haze),
        scaled(colour, beam),
    ), shadow


@inline
def _pixel_side(view: View, side: int, ray: Vector, depth: float, normal: Vector) -> Vector:
    """How far the point seen moves over its surface for one pixel across (0) or down (1)."""
    step = view.to_ray[0, side], view.to_ray[1, side], view.to_ray[2, side]
    return scaled(along(step, ray, -dot(normal, step) / min(dot(normal, ray), -1e-4)), depth)


@inline
def _cast(
    view: View, lamps: Lamps, terrain: Terrain, textures: np.ndarray, out: Traced, y: int, x: int, index: int
) -> Layers:
    """The layers along ray `index` of a pixel. Ray 0 also records what it met."""
    u, v = x + _OFFSETS[index, 0], y + _OFFSETS[index, 1]
    ray = times(view.to_ray, (u, v, 1.0))
    depth, thing, face = first_hit(view, u, v)
    if index == 0:
        out.depth[y, x], out.thing[y, x], out.face[y, x], out.shadow[y, x] = depth, thing, face, False
    if thing == SKY:
        pixel = math.sqrt((view.to_ray[0, 0] ** 2 + view.to_ray[1, 0] ** 2) / dot(ray, ray))
        clear, grey = sky_colours(terrain, textures, unit(ray), pixel)
        return scaled(clear, lamps.to_sun[2, 2]), grey, (0.0, 0.0, 0.0)

    point = scaled(ray, depth)
    own = outward = normal = (0.0, 0.0, 1.0)
    if thing != GROUND:
        placed = view.placed[thing]
        own = along(vector(placed.eye), times(placed.to_own, point), 1.0)
        outward = normal_at(placed, own, face)
        normal = unit(transposed_times(placed.to_own, outward))

    # A texture is already averaged over the pixel, so later rays that meet the same face reuse it.
    if index and out.thing[y, x] == thing and out.face[y, x] == face:
        colour = vector(out.colour[y, x])
    else:
        across, down = _pixel_side(view, 0, ray, depth, normal), _pixel_side(view, 1, ray, depth, normal)
        if thing == GROUND:
            colour = ground_colour(terrain, textures, along(view.eye, point, 1.0), across, down)
        else:
            colour = solid_colour(
                view.solids[thing], view.placed[thing], textures, own, outward, across, down
            )
    layers, shadow = _lit(view, lamps, terrain.visibility, thing, point, normal, colour)
    if index == 0:
        out.shadow[y, x] = shadow
        out.colour[y, x, 0], out.colour[y, x, 1], out.colour[y, x, 2] = colour
    return layers


@inline
def _differs(out: Traced, y: int, x: int, row: int, column: int) -> bool:
    other = (out.thing[row, column] != out.thing[y, x]) | (out.face[row, column] != out.face[y, x])
    return other | (out.shadow[row, column] != out.shadow[y, x])


@inline
def _on_edge(view: View, out: Traced, y: int, x: int) -> bool:
    height, width = out.depth.shape
    ground_span = -(out.depth[y, x] ** 2) * view.to_ray[2, 1] / view.eye[2]
    return (
        (out.thing[y, x] == GROUND and ground_span > _THIN_SHADOWS)
        | _differs(out, y, x, max(y - 1, 0), x)
        | _differs(out, y, x, min(y + 1, height - 1), x)
        | _differs(out, y, x, y, max(x - 1, 0))
        | _differs(out, y, x, y, min(x + 1, width - 1))
    )


@inline
def _average_in(mean: np.ndarray, value: Vector, earlier: int) -> None:
    mean[0], mean[1], mean[2] = mix(vector(mean), value, 1 / (earlier + 1))


@kernel
def _trace(view: View, lamps: Lamps, terrain: Terrain, textures: np.ndarray, out: Traced) -> None:
    height, width = out.depth.shape
    for first, last in ((0, 1), (1, len(_OFFSETS))):
        for y in range(height):
            for x in range(width):
                if first and not _on_edge(view, out, y, x):
                    continue
                for index in range(first, last):
                    layers = _cast(view, lamps, terrain, textures, out, y, x, index)
                    _average_in(out.layers[y, x, 0], layers[0], index)
                    _average_in(out.layers[y, x, 1], layers[1], index)
                    _average_in(out.layers[y, x, 2], layers[2], index)


def trace(moment: Moment, terrain: Terrain, size: tuple[int, int]) -> Traced:
    """One ray through every pixel, and four more where the neighbours see another face or another light."""
    out = Traced(
        layers=np.zeros((*size, 3, 3), np.float32),
        depth=np.empty(size),
        thing=np.empty(size, np.int32),
        face=np.empty(size, np.uint8),
        shadow=np.empty(size, np.bool_),
        colour=np.empty((*size, 3)),
    )
    _trace(moment.view, moment.lamps(), terrain, pyramids(), out)
    return out
