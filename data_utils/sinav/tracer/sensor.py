"""Turn layers into a picture under a given light."""

import numpy as np

from precnet_keras.data_utils.sinav.light import Light
from precnet_keras.data_utils.sinav.tracer.jit import kernel

_STEPS = 16383
_LINEAR = np.linspace(0, 1, _STEPS + 1)
_SRGB = np.rint(255 * np.where(_LINEAR < 0.0031308, 12.92 * _LINEAR, 1.055 * _LINEAR ** (1 / 2.4) - 0.055))
_RESPONSE = _SRGB.astype(np.uint8)
_HEADLIGHT_COLOUR = (1.0, 0.93, 0.78)


@kernel
def _expose(layers: np.ndarray, gains: np.ndarray, response: np.ndarray, pixels: np.ndarray) -> None:
    for pixel in range(len(pixels)):
        for channel in range(3):
            value = 0.5
            for light in range(3):
                value += layers[pixel, light, channel] * gains[light, channel]
            pixels[pixel, channel] = response[int(min(value, _STEPS) if value > 0 else 0.0)]


def expose(layers: np.ndarray, light: Light) -> np.ndarray:
    """(H, W, 3 lights, RGB) -> (H, W, RGB) as 8-bit sRGB. Each channel saturates by itself."""
    colours = np.array([light.sun_colour, light.ambient_colour, _HEADLIGHT_COLOUR])
    gains = colours * [[light.sun], [light.ambient], [light.headlight]] * light.exposure * _STEPS
    pixels = np.empty((*layers.shape[:2], 3), np.uint8)
    _expose(layers.reshape(-1, 3, 3), gains, _RESPONSE, pixels.reshape(-1, 3))
    return pixels
