"""The look of the ground and the sky."""

from typing import NamedTuple

import numpy as np

from precnet_keras.data_utils.sinav.light import Colour
from precnet_keras.data_utils.sinav.palette import EARTH, PLANTS, STONE, TARMAC, pick
from precnet_keras.data_utils.sinav.route import Road

LANE = 3.5


class Terrain(NamedTuple):
    """Colours are linear reflectances, and lengths are metres."""

    plants: Colour
    earth: Colour
    surface: Colour  # of the road
    shoulder: Colour
    half_width: float  # of the road; 0 where there is none
    shoulder_width: float
    markings: float  # the opacity of the painted lines
    dash: float  # the period of the broken lines
    shift: tuple[float, float]  # of the textures, so that no two worlds share a patch
    cloud: float
    visibility: float  # the distance at which haze makes up half of a pixel
    road_start: float
    road: np.ndarray  # (samples, 2): the centre line's y, and the cosine of its heading
    grain: float = 0.5  # how much of the soil's texture shows in the road; 0 is plain asphalt


def draw_terrain(rng: np.random.Generator, road: Road, half_width: float, paved: bool) -> Terrain:
    """Ground with a marked road, a dirt track, or (at a half width of 0) neither."""
    palettes = (PLANTS, EARTH, TARMAC if paved else EARTH[:2], STONE if paved else EARTH)
    plants, earth, surface, shoulder = (tuple(pick(rng, colours, 1)[0].tolist()) for colours in palettes)
    return Terrain(
        plants,
        earth,
        surface,
        shoulder,
        half_width=float(half_width),
        shoulder_width=float(np.where(half_width > 0, rng.uniform(0.4, 2.5), 0.0)),
        markings=rng.uniform(0.5, 1) * paved,
        dash=rng.uniform(6, 12),
        shift=(rng.uniform(0, 1000), rng.uniform(0, 1000)),
        cloud=rng.uniform(0.35, 0.7),
        visibility=rng.uniform(700, 2000),
        road_start=float(road.x[0]),
        road=np.stack([road.y, np.cos(road.heading)], axis=-1),
    )
