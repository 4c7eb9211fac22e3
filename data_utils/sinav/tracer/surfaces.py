"""The colours of the ground, the solids and the sky. `across` and `down` are the sides of the pixel."""

import numpy as np

from precnet_keras.data_utils.sinav.route import SPACING
from precnet_keras.data_utils.sinav.terrain import LANE, Terrain
from precnet_keras.data_utils.sinav.textures import Pattern
from precnet_keras.data_utils.sinav.tracer.filtering import Pair, band, dashes, sample
from precnet_keras.data_utils.sinav.tracer.jit import inline
from precnet_keras.data_utils.sinav.tracer.vector import Record, Vector, clamp, mix, scaled, times, vector

_SOIL, _CLOUDS = int(Pattern.SOIL), int(Pattern.CLOUDS)
# The sky is the sum of a clear one that the sun lights and a grey one that the ambient light does.
CLEAR_HORIZON, GREY_HORIZON = (0.42, 0.55, 0.76), (0.6, 0.56, 0.5)
_CLEAR_ZENITH, _GREY_ZENITH = (0.02, 0.13, 0.58), (0.36, 0.37, 0.38)
_LINE_PAINT = (0.62, 0.62, 0.58)


@inline
def _flat(a: Vector, angle_cos: float, angle_sin: float) -> Pair:
    return angle_cos * a[0] - angle_sin * a[1], angle_sin * a[0] + angle_cos * a[1]


@inline
def ground_colour(
    terrain: Terrain, textures: np.ndarray, point: Vector, across: Vector, down: Vector
) -> Vector:
    """The colour of the ground at `point`, which is in the world's own coordinates."""
    # The same soil at two scales, at an angle to each other, so that no repeat shows.
    at = point[0] + terrain.shift[0], point[1] + terrain.shift[1], 0.0
    bare, gain = 0.0, 1.0
    for repeat, cos, sin, weight in ((67.0, 1.0, 0.0, 0.7), (7.3, 0.8, 0.6, 0.3)):
        a, b = sample(
            textures, _SOIL, repeat, _flat(at, cos, sin), _flat(across, cos, sin), _flat(down, cos, sin)
        )
        bare, gain = bare + weight * a, gain * (1 + (b - 1) * (1.3 - weight))
    colour = scaled(mix(terrain.plants, terrain.earth, bare * bare), gain)
    if terrain.half_width == 0:
        return colour

    place = min(max((point[0] - terrain.road_start) / SPACING, 0.0), len(terrain.road) - 1.001)
    row, road = int(place), terrain.road
    slope, cos = (road[row + 1, 0] - road[row, 0]) / SPACING, road[row, 1]
    middle = road[row, 0] + slope * SPACING * (place - row)
    offset = abs(point[1] - middle) * (cos + (road[row + 1, 1] - cos) * (place - row))
    blur = 1.2 * cos * (abs(across[1] - slope * across[0]) + abs(down[1] - slope * down[0])) + 0.02
    shoulder = band(offset, terrain.half_width + terrain.shoulder_width + 0.6 * (bare - 0.5), blur + 0.15)
    if shoulder == 0:
        return colour
    colour = mix(colour, scaled(terrain.shoulder, 0.3 + 0.7 * gain), shoulder)

    in_lane = offset - LANE * np.floor(offset / LANE)
    ruts = band(abs(in_lane - LANE / 2) - 0.8, 0.25, blur + 0.5)
    grain, patches = terrain.grain, 0.6 * terrain.grain
    wear = (1 - grain + grain * gain) * (1 - patches / 2 + patches * bare) * (1 - 0.16 * ruts)
    colour = mix(colour, scaled(terrain.surface, wear), band(offset, terrain.half_width, blur))
    broken = band(offset, 0.07, blur) + (
        band(offset - LANE, 0.07, blur) if terrain.half_width > 2 * LANE else 0
    )
    broken *= dashes(point[0], terrain.dash, 0.4, abs(across[0]) + abs(down[0]) + 0.02)
    lines = broken + band(offset - terrain.half_width + 0.3, 0.07, blur)
    return mix(colour, scaled(_LINE_PAINT, wear), clamp(lines) * terrain.markings)


@inline
def _unwrapped(a: Vector, half: np.ndarray, u: int, v: int) -> Pair:
    return a[u] * half[u], a[v] * half[v]


@inline
def solid_colour(
    solid: Record,
    placed: Record,
    textures: np.ndarray,
    own: Vector,
    normal: Vector,
    across: Vector,
    down: Vector,
) -> Vector:
    """`own` and `normal` are in the solid's own space. The pattern is projected along its nearest axis."""
    half = solid.half
    x, y, z = abs(normal[0]) / half[0], abs(normal[1]) / half[1], abs(normal[2]) / half[2]
    u, v = (0, 1) if z > 1.5 * max(x, y) else ((1, 2) if x > y else (0, 2))
    share, gain = sample(
        textures,
        np.int64(solid.pattern),
        solid.repeat,
        _unwrapped((own[0] + 1, own[1] + 1, own[2] + 1), half, u, v),
        _unwrapped(times(placed.to_own, across), half, u, v),
        _unwrapped(times(placed.to_own, down), half, u, v),
    )
    return scaled(mix(vector(solid.colour), vector(solid.tint), share), gain)


@inline
def sky_colours(
    terrain: Terrain, textures: np.ndarray, direction: Vector, pixel: float
) -> tuple[Vector, Vector]:
    """The clear and the grey sky in a unit direction, for a pixel that spans `pixel` radians."""
    up = max(direction[2], 0.0)
    far = 1 / (up + 0.14)
    at = direction[0] * far + terrain.shift[0], direction[1] * far + terrain.shift[1]
    across, down = scaled(direction, pixel * far), scaled(direction, pixel * far * far)
    density, gain = sample(textures, _CLOUDS, 11.0, at, (-across[1], across[0]), (down[0], down[1]))
    cloud = clamp((density + terrain.cloud - 1.02) * 4) * clamp(up * 14)
    height = 1.25 * up / (up + 0.25)
    white = gain * (1.15 - 0.55 * density)
    return (
        mix(mix(CLEAR_HORIZON, _CLEAR_ZENITH, height), scaled((0.66, 0.68, 0.74), white), cloud),
        mix(mix(GREY_HORIZON, _GREY_ZENITH, height), scaled((0.66, 0.62, 0.55), white), cloud),
    )
