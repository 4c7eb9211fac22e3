"""What can be set about the camera and its journey."""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from precnet_keras.data_utils.io.errors import InputError

LONGEST_SECONDS = 300


def require(holds: bool, name: str, rule: str, value: object) -> None:
    """Refuse a setting that breaks its rule."""
    if not holds:
        raise InputError(f"{name} must be {rule}, but got {value!r}.")


def require_whole(name: str, value: int, low: int, high: float = math.inf) -> None:
    """Refuse anything but a whole number from `low` to `high`."""
    rule = f"a whole number, {low} or more" if high == math.inf else f"a whole number from {low} to {high}"
    require(isinstance(value, Integral) and low <= value <= high, name, rule, value)


@dataclass(frozen=True)
class Settings:
    """The camera and its journey. `size` and `fov` change only the picture; the rest also change the world.

    Attributes:
        size: (height, width) in pixels.
        frames: The length of a clip.
        fps: Frames a second.
        fov: The horizontal field of view in degrees. Pixels are square. The default is close to KITTI's.
        speed: The lowest and highest speed of the agent, in metres a second.
        pan: The furthest that the camera turns from the agent's heading, in degrees.
        streets: Make streets and country roads as a car's camera meets them, in place of the paper's worlds.
        steering: The camera is also turned at up to so many degrees a second, which change without warning.
        rooms: Make furnished rooms, with a hand-held camera that has a pace of its own.
    """

    size: tuple[int, int] = (128, 418)
    frames: int = 50
    fps: float = 10.0
    fov: float = 81.0
    speed: tuple[float, float] = (0.0, 15.0)
    pan: float = 30.0
    streets: bool = False
    steering: float = 0.0
    rooms: bool = False

    def __post_init__(self) -> None:
        require(np.shape(self.size) == (2,), "size", "(height, width)", self.size)
        require_whole("The height", self.size[0], 8, 4096)
        require_whole("The width", self.size[1], 8, 4096)
        require_whole("frames", self.frames, 1, 10_000)
        require(1 <= self.fps <= 1000, "fps", "from 1 to 1000", self.fps)
        most = int(LONGEST_SECONDS * self.fps)
        require(self.frames <= most, "frames", f"at most {most} ({LONGEST_SECONDS} seconds)", self.frames)
        require(5 <= self.fov <= 150, "fov", "from 5 to 150 degrees", self.fov)
        in_order = np.shape(self.speed) == (2,) and 0 <= self.speed[0] <= self.speed[1] <= 40
        require(in_order, "speed", "a lowest and then a highest value, from 0 to 40 m/s", self.speed)
        require(0 <= self.pan <= 180, "pan", "from 0 to 180 degrees", self.pan)
        require(0 <= self.steering <= 360, "steering", "from 0 to 360 degrees a second", self.steering)
        require(not (self.streets and self.rooms), "A world", "streets or rooms", "both")
        # Plain tuples, whatever kind of sequence came in, so that settings compare and go into JSON.
        object.__setattr__(self, "size", tuple(map(int, self.size)))
        object.__setattr__(self, "speed", tuple(map(float, self.speed)))

    @property
    def intrinsics(self) -> np.ndarray:
        """The 3x3 camera matrix. The centre of the top left pixel is (0, 0)."""
        height, width = self.size
        focal = width / 2 / math.tan(math.radians(self.fov) / 2)
        return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])

    @property
    def times(self) -> np.ndarray:
        """Seconds at each step. Step 0 is the moment before frame 0, so that frame 0 has a flow too."""
        return np.arange(-1, self.frames) / self.fps


STREETS = Settings(speed=(0, 30), pan=0, streets=True)
"""Streets, seen from a camera that is fixed to a car."""
