"""The line of the road, and the journey of the agent and its camera along it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from precnet_keras.data_utils.sinav.settings import Settings
from precnet_keras.data_utils.sinav.solids import rotation, vectors

CAMERA_HEIGHT = 1.65
CLEARANCE = 0.8  # metres that every object keeps from the agent
TRAFFIC_SPEED = 14.0
SPACING = 0.5
_SIDEWAYS_ACCELERATION = 3.0
# The camera's right, down and forward, when it looks along x with z up.
_CAMERA_AXES = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


@dataclass(frozen=True)
class Road:
    """A centre line that winds along the x axis, sampled every `SPACING` metres. It need not be paved."""

    x: np.ndarray
    y: np.ndarray
    heading: np.ndarray

    def beside(self, x: ArrayLike, offset: ArrayLike) -> np.ndarray:
        """(..., 3): x, y and the road's heading, `offset` metres to the left of the centre line."""
        x = np.asarray(x)
        heading = np.interp(x, self.x, self.heading)
        return vectors(x, np.interp(x, self.x, self.y) + np.asarray(offset) / np.cos(heading), heading)

    def follow(self, offset: ArrayLike, distance: np.ndarray) -> np.ndarray:
        """(..., 3): x, y and heading after `distance` metres along a lane, counted from x = 0."""
        y = self.beside(self.x, offset)[:, 1]
        slope = np.gradient(y, SPACING)
        along = np.cumsum(np.hypot(SPACING, np.diff(y, prepend=y[0])))
        along -= np.interp(0, self.x, along)
        return vectors(*(np.interp(distance, along, values) for values in (self.x, y, np.arctan(slope))))


@dataclass(frozen=True)
class Journey:
    """Where the agent and its camera are at each of `Settings.times`.

    Attributes:
        track: (steps, 3): the agent's x, y and heading.
        poses: (steps, 4, 4): camera to world.
        speed: (steps,), in metres a second.
        yaw: (steps,): the camera's bearing in radians, not wrapped.
    """

    track: np.ndarray
    poses: np.ndarray
    speed: np.ndarray
    yaw: np.ndarray


def camera_poses(places: np.ndarray, yaw: ArrayLike, pitch: ArrayLike, roll: ArrayLike) -> np.ndarray:
    """(steps, 4, 4) from the camera to the world. A positive pitch looks down."""
    poses = np.tile(np.eye(4), (len(places), 1, 1))
    poses[:, :3, :3] = rotation(2, yaw) @ rotation(1, pitch) @ rotation(0, roll) @ _CAMERA_AXES
    poses[:, :3, 3] = places
    return poses


def sway(rng: np.random.Generator, at: np.ndarray, shortest: float, longest: float) -> np.ndarray:
    """A smooth curve within [-1, 1], made of two waves with periods between those given."""
    phases = 2 * np.pi * (at[:, None] / rng.uniform(shortest, longest, 2) + rng.random(2))
    return np.sin(phases) @ (0.65, 0.35)


def draw_speed(rng: np.random.Generator, settings: Settings) -> np.ndarray:
    """The agent's speed at each step: it swings about a pace of its own, and stays within the settings."""
    low, high = settings.speed
    swing = min(rng.uniform(1, 3), (high - low) / 2)
    return low + swing + rng.random() * (high - low - 2 * swing) + swing * sway(rng, settings.times, 6, 14)


def draw_road(rng: np.random.Generator, settings: Settings, speed: np.ndarray) -> Road:
    """A road with bends that suit the speed, long enough that no vehicle reaches its end."""
    reach = 700 + 2 * (speed.max() + TRAFFIC_SPEED) * settings.frames / settings.fps
    x = np.arange(-reach, reach, SPACING)
    curvature = rng.uniform(0.05, 1) * _SIDEWAYS_ACCELERATION / max(speed.max(), 10) ** 2
    slopes = rng.uniform(0.25, 0.5) * np.array([1, 0.45])
    frequencies = curvature * np.array([0.75, 0.25]) / slopes
    phases = x[:, None] * frequencies + rng.uniform(0, 2 * np.pi, 2)
    y = np.sin(phases) @ (slopes / frequencies)
    return Road(x, y - np.interp(0, x, y), np.arctan(np.cos(phases) @ slopes))


def draw_journey(
    rng: np.random.Generator, settings: Settings, road: Road, speed: np.ndarray, lane: float, weave: float
) -> Journey:
    """Drive at `speed`, `lane` metres left of the centre line, straying up to `weave` metres from it."""
    times = settings.times
    distance = np.concatenate([[0], np.cumsum(speed[1:])]) / settings.fps
    wavelength = 5 * max(speed.max(), 7)
    track = road.follow(lane + weave * sway(rng, road.x, wavelength, 2 * wavelength), distance)

    # The camera looks about by the clock, and is jolted by the distance covered.
    pan = np.radians(settings.pan) * rng.random() ** 1.5
    yaw = track[:, 2] + pan * sway(rng, times, 6, 14)
    pitch = min(pan, 0.5) * 0.12 * sway(rng, times, 5, 11) + 0.003 * sway(rng, distance, 7, 18)
    roll = 0.012 * sway(rng, distance, 25, 60)
    places = vectors(track[:, 0], track[:, 1], CAMERA_HEIGHT + 0.015 * sway(rng, distance, 8, 20))
    return Journey(track, camera_poses(places, yaw, pitch, roll), speed, yaw)
