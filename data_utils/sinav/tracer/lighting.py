"""What the sun, the ambient light and the headlight each give at a point, at unit strength."""

import math

from precnet_keras.data_utils.sinav.tracer.jit import inline
from precnet_keras.data_utils.sinav.tracer.rays import GROUND, in_shadow, open_sky
from precnet_keras.data_utils.sinav.tracer.surfaces import CLEAR_HORIZON, GREY_HORIZON
from precnet_keras.data_utils.sinav.tracer.vector import Vector, clamp, dot, mix, scaled, vector
from precnet_keras.data_utils.sinav.tracer.view import Lamps, View

Layers = tuple[Vector, Vector, Vector]


@inline
def lit(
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
