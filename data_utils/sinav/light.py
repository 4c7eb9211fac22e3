"""Light, and the two scales along which it is varied."""

import math
from dataclasses import dataclass, replace

import numpy as np

from precnet_keras.data_utils.sinav.settings import require, require_whole

Colour = tuple[float, float, float]

SCALES = ("illumination", "shadows")
LEVELS = range(1, 11)


@dataclass(frozen=True)
class Light:
    """How a world is lit. Colours are linear RGB; a strength of 1 brings a white surface to full white.

    Attributes:
        elevation, azimuth: Where the sun is, in degrees: above the horizon, and left of the world's x axis.
        sun, sun_colour: Direct light on a surface that faces the sun. It casts the shadows.
        ambient, ambient_colour: Light from the whole sky on open ground.
        exposure: A gain on everything, applied before the sensor saturates.
        headlight, headlight_range: A beam along the agent's heading, and the metres at which it has died out.
    """

    elevation: float = 40.0
    azimuth: float = 120.0
    sun: float = 1.6
    sun_colour: Colour = (1.0, 0.95, 0.85)
    ambient: float = 0.4
    ambient_colour: Colour = (0.88, 0.96, 1.1)
    exposure: float = 1.0
    headlight: float = 0.0
    headlight_range: float = 40.0

    def __post_init__(self) -> None:
        require(1 <= self.elevation <= 90, "elevation", "from 1 to 90 degrees", self.elevation)
        require(math.isfinite(self.azimuth), "azimuth", "finite", self.azimuth)
        for name in ("sun", "ambient", "headlight"):
            require(0 <= getattr(self, name) < math.inf, name, "finite, 0 or more", getattr(self, name))
        for name in ("exposure", "headlight_range"):
            require(0 < getattr(self, name) < math.inf, name, "finite and above 0", getattr(self, name))
        for name in ("sun_colour", "ambient_colour"):
            colour = getattr(self, name)
            valid = np.shape(colour) == (3,) and all(0 <= part < math.inf for part in colour)
            require(valid, name, "three finite numbers, 0 or more", colour)

    @staticmethod
    def at(time: str) -> "Light":
        """The light at one of `TIMES_OF_DAY`."""
        require(time in TIMES_OF_DAY, "The time of day", f"one of {', '.join(TIMES_OF_DAY)}", time)
        return TIMES_OF_DAY[time]

    def on_scale(self, scale: str, level: int) -> "Light":
        """This light moved to a level, 1 to 10, of one of `SCALES`. The sun stays where it is."""
        require_scale(scale)
        require_whole("level", level, LEVELS[0], LEVELS[-1])
        if scale == "illumination":
            gain = 2 ** (0.7 * (level - 7))
            return replace(self, sun=self.sun * gain, ambient=self.ambient * gain)
        # Open ground gets the same light at every level; only the share that comes from the sun changes.
        slant = math.sin(math.radians(self.elevation))
        ratio = 0.1 * 1.8 ** (level - 1)
        ambient = (self.sun * slant + self.ambient) / (1 + ratio)
        return replace(self, sun=ambient * ratio / slant, ambient=ambient)


TIMES_OF_DAY = {
    "dawn": Light(5, -70, 0.35, (1.0, 0.6, 0.5), 0.16, (0.85, 0.85, 1.2)),
    "morning": Light(22, -110, 1.8, (1.0, 0.88, 0.7), 0.4),
    "noon": Light(68, 170, 1.25, (1.0, 0.98, 0.94), 0.4),
    "afternoon": Light(),
    "sunset": Light(8, 75, 1.9, (1.0, 0.45, 0.17), 0.26, (1.15, 0.8, 0.8)),
    "night": Light(45, 60, 0.015, (0.7, 0.85, 1.2), 0.008, (0.6, 0.8, 1.4), headlight=2.0),
}


def require_scale(scale: str) -> None:
    """Refuse a name that is not in `SCALES`."""
    require(scale in SCALES, "scale", " or ".join(SCALES), scale)


def daylight(rng: np.random.Generator) -> Light:
    """Some hour of a fair day. A lower sun is redder, and stronger so that the ground stays as bright."""
    elevation = rng.uniform(22, 62)
    slant = math.sin(math.radians(elevation))
    colour = (1.0, 0.84 + 0.16 * slant, 0.62 + 0.38 * slant)
    return Light(elevation, rng.uniform(-180, 180), 1.0 / slant, colour)
