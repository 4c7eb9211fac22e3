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

# The centre of a pixel, and four more places on a rotated grid for pixels that an edge crosses.
_OFFSETS = np.array([(0, 0), (-0.45, -0.15), (0.15, -0.45), (0.45, 0.15), (-0.15, 0.45)])
_THIN_SHADOWS = 2.0  # metres of ground under one pixel, beyond which a shadow could slip between two rays


class Traced(NamedTuple):
    """`layers` is (H, W, 3 lights, RGB). The rest are (H, W), and belong to the centre of each pixel."""

    layers: np.ndarray
    depth: np.ndarray
    thing: np.ndarray
    face: np.ndarray
    shadow: np.ndarray


@inline
def _pixel_side(view: View, side: int, ray: Vector, depth: float, normal: Vector) -> Vector:
    """How far the point seen moves over its surface for one pixel across (0) or down (1)."""
    step = view.to_ray[0, side], view.to_ray[1, side], view.to_ray[2, side]
    return scaled(along(step, ray, -dot(normal, step) / min(dot(normal, ray), -1e-4)), depth)


@inline
def _lit(
    view: View, lamps: Lamps, terrain: Terrain, textures: np.ndarray, ray: Vector, hit: tuple[float, int, int]
) -> tuple[tuple[Vector, Vector, Vector], bool]:
    """The three layers along one ray, and whether the point that it meets is out of the sun."""
    depth, thing, face = hit
    sun, length = vector(lamps.to_sun[2]), math.sqrt(dot(ray, ray))
    direction = scaled(ray, 1 / length)
    if thing == SKY:
        pixel = math.sqrt(view.to_ray[0, 0] ** 2 + view.to_ray[1, 0] ** 2) / length
        clear, grey = sky_colours(terrain, textures, direction, pixel)
        return (scaled(clear, sun[2]), grey, (0.0, 0.0, 0.0)), False

    point = scaled(ray, depth)
    own = outward = normal = (0.0, 0.0, 1.0)
    if thing != GROUND:
        placed = view.placed[thing]
        own = along(vector(placed.eye), times(placed.to_own, point), 1.0)
        outward = normal_at(placed, own, face)
        normal = unit(transposed_times(placed.to_own, outward))
    across, down = _pixel_side(view, 0, ray, depth, normal), _pixel_side(view, 1, ray, depth, normal)
    if thing == GROUND:
        colour = ground_colour(terrain, textures, along(view.eye, point, 1.0), across, down)
        ambient = open_sky(view, lamps, point)
    else:
        colour = solid_colour(view.solids[thing], view.placed[thing], textures, own, outward, across, down)
        height = clamp((point[2] + view.eye[2]) / 0.9)
        ambient = (0.8 + 0.25 * normal[2] + 0.15 * dot(normal, sun)) * (0.65 + 0.35 * height)

    facing = dot(normal, sun)
    shadow = facing <= 0 or in_shadow(view, lamps, point, thing)
    bounced = 0.07 * sun[2] * (1 - normal[2])
    direct = bounced + (0.0 if shadow else facing)

    distance = depth * length
    beam = clamp((dot(direction, lamps.heading) - 0.8) / 0.2) ** 2 * clamp(1 - 5 * direction[2])
    beam *= clamp(1 - distance / lamps.headlight_range) ** 2 * (0.4 - 0.6 * dot(normal, direction))
    haze = distance / (distance + terrain.visibility)
    return (
        mix(scaled(colour, direct), scaled(CLEAR_HORIZON, sun[2]), haze),
        mix(scaled(colour, ambient), GREY_HORIZON, haze),
        scaled(colour, beam),
    ), shadow


@inline
def _on_edge(view: View, out: Traced, y: int, x: int) -> bool:
    height, width = out.depth.shape
    thing, face, shadow = out.thing[y, x], out.face[y, x], out.shadow[y, x]
    edge = thing == GROUND and -(out.depth[y, x] ** 2) * view.to_ray[2, 1] > _THIN_SHADOWS * view.eye[2]
    for row, column in (
        (max(y - 1, 0), x),
        (min(y + 1, height - 1), x),
        (y, max(x - 1, 0)),
        (y, min(x + 1, width - 1)),
    ):
        edge |= (out.thing[row, column] != thing) | (out.face[row, column] != face)
        edge |= out.shadow[row, column] != shadow
    return edge


@kernel
def _trace(view: View, lamps: Lamps, terrain: Terrain, textures: np.ndarray, out: Traced) -> None:
    height, width = out.depth.shape
    for first, last in ((0, 1), (1, len(_OFFSETS))):
        for y in range(height):
            for x in range(width):
                if first and not _on_edge(view, out, y, x):
                    continue
                for index in range(first, last):
                    u, v = x + _OFFSETS[index, 0], y + _OFFSETS[index, 1]
                    hit = first_hit(view, u, v)
                    layers, shadow = _lit(
                        view, lamps, terrain, textures, times(view.to_ray, (u, v, 1.0)), hit
                    )
                    if index == 0:
                        out.depth[y, x], out.thing[y, x], out.face[y, x] = hit
                        out.shadow[y, x] = shadow
                    weight = 1 / (index + 1)  # a running mean
                    for light in range(3):
                        for channel in range(3):
                            so_far = out.layers[y, x, light, channel] if index else 0.0
                            out.layers[y, x, light, channel] = so_far + weight * (
                                layers[light][channel] - so_far
                            )


def trace(moment: Moment, terrain: Terrain, size: tuple[int, int]) -> Traced:
    """One ray through every pixel, and four more where the neighbours see another face or another light."""
    out = Traced(
        np.empty((*size, 3, 3), np.float32),
        np.empty(size),
        np.empty(size, np.int32),
        np.empty(size, np.uint8),
        np.empty(size, np.bool_),
    )
    _trace(moment.view, moment.lamps(), terrain, pyramids(), out)
    return out
