"""Simulated fixed cameras over a road or a square, with staged anomalies and their labels.

A camera's number decides its scenery, its light and where it stands. Its footage has sensor noise, and is
compressed as a real camera's is.
"""

import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from precnet_keras.data_utils import sinav
from precnet_keras.data_utils.sinav import Label, Shape, make_solids, nature, structures
from precnet_keras.data_utils.sinav.palette import PAINT, pick
from precnet_keras.data_utils.sinav.solids import rotation, vectors
from precnet_keras.data_utils.sinav.vehicles import vehicles

FPS = 10
LANE = 1.75  # metres from the centre line to the middle of a lane
ROAD_REACH, SQUARE_REACH = 40, 18  # metres to either side, beyond which nothing is in view
ANOMALIES = {
    "road": ("wrong_way", "too_slow", "unknown_object"),
    "square": ("cyclist", "skater", "cart", "slow_cyclist"),
}


class Mover(NamedTuple):
    """Solids that cross x = 0 at `when` seconds, `y` metres from the centre line. A leg also swings."""

    solids: np.ndarray
    when: float
    y: float
    velocity: float
    drift: float = 0.0
    swing: float = 0.0

    def track(self, times: np.ndarray) -> np.ndarray:
        since = times - self.when
        x = self.velocity * since + self.swing * np.sin(2 * np.pi * 0.65 * self.velocity * since)
        return vectors(x, self.y + self.drift * since, 0.0 if self.velocity > 0 else np.pi)


def traffic(rng: np.random.Generator, seconds: float) -> list[Mover]:
    """Cars and vans that keep to the right at 7 to 11 m/s, about one in five seconds each way."""
    movers = []
    for way in (1, -1):
        when = rng.uniform(-6, -2)
        while (when := when + 2.2 + rng.exponential(2.8)) < seconds + 5:
            y = -way * LANE + rng.uniform(-0.3, 0.3)
            movers.append(Mover(vehicles(rng, 1)[0], when, y, way * rng.uniform(7, 11)))
    return movers


def odd_vehicle(rng: np.random.Generator, kind: str, take: int, when: float) -> list[Mover]:
    """A mover that differs from the traffic in one thing only: its direction, its speed or its shape."""
    way = 1 if take % 2 else -1
    usual = Mover(vehicles(rng, 1)[0], when, -way * LANE, way * rng.uniform(7, 11))
    if kind == "wrong_way":
        return [usual._replace(velocity=-usual.velocity)]
    if kind == "too_slow":
        return [usual._replace(velocity=usual.velocity / 4)]
    shape, half = [
        (Shape.BALL, (1.1, 1.1, 1.1)),
        (Shape.CYLINDER, (0.8, 0.8, 1.3)),
        (Shape.BOULDER, (1.4, 1.0, 0.9)),
    ][take % 3]
    return [
        usual._replace(solids=make_solids(shape, Label.ROCK, [(0, 0, half[2])], half, pick(rng, PAINT, 1)))
    ]


def person(rng: np.random.Generator, when: float, velocity: float, rides: float = 0.0) -> list[Mover]:
    """A body and two legs, which swing unless the person rides on something `rides` metres high."""
    tall, y, drift = rng.uniform(0.9, 1.08), rng.uniform(-3.5, 3.5), rng.normal(0, 0.08)
    coat, trousers = pick(rng, PAINT, 2) * rng.uniform(0.1, 0.7, (2, 1))

    def part(
        shape: Shape, height: float, half: tuple[float, ...], colour: object, y: float = 0
    ) -> np.ndarray:
        return make_solids(
            shape, Label.CUBOID, [(0, y, tall * height + rides)], tall * np.array(half), colour
        )

    body = [part(Shape.BALL, 1.15, (0.2, 0.25, 0.42), coat), part(Shape.BALL, 1.63, (0.11,) * 3, 0.08)]
    legs = [(part(Shape.BOX, 0.43, (0.08, 0.08, 0.43), trousers, 0.1 * side), side) for side in (1, -1)]
    return [
        Mover(np.concatenate(body), when, y, velocity, drift),
        *(Mover(leg, when, y, velocity, drift, 0 if rides else 0.2 * side) for leg, side in legs),
    ]


def crowd(rng: np.random.Generator, seconds: float) -> list[Mover]:
    """People who walk both ways at 1 to 1.7 m/s."""
    times = rng.uniform(-14, seconds + 14, round(0.9 * (seconds + 28)))
    return [part for when in times for part in person(rng, when, rng.choice([-1, 1]) * rng.uniform(1, 1.7))]


def odd_passer(rng: np.random.Generator, kind: str, take: int, when: float) -> list[Mover]:
    """Someone on wheels, among people on foot."""
    velocity = (1 if take % 2 else -1) * rng.uniform(*(1.3, 2.0) if kind == "slow_cyclist" else (2.0, 3.6))
    if kind == "cart":
        cart = vehicles(rng, 1)[0]
        for field in ("centre", "half"):
            cart[field] *= 0.7
        return [Mover(cart, when, rng.uniform(-3, 3), velocity)]
    rider = person(rng, when, velocity, rides=0.1)
    if kind == "skater":
        return rider
    hubs, upright = [(-0.55, 0, 0.34), (0.55, 0, 0.34)], rotation(0, np.pi / 2)
    wheels = make_solids(Shape.CYLINDER, Label.VEHICLE, hubs, (0.34, 0.34, 0.02), 0.12, axes=upright)
    return [*rider, rider[0]._replace(solids=wheels)]


class Camera:
    """A camera on a pole beside a `place`, which is "road" or "square"."""

    def __init__(self, place: str, number: int) -> None:
        self.place, self.number = place, number
        rng, road = np.random.default_rng([number, 0]), place == "road"
        self._size, self._fov = ((144, 216), 55) if road else ((240, 360), 30)
        bearing = np.radians(rng.uniform(45, 90) if road else rng.uniform(80, 100))
        away, high = (rng.uniform(17, 22), rng.uniform(12, 16)) if road else (38, rng.uniform(13, 18))
        self._pose = np.eye(4)
        level = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
        self._pose[:3, :3] = rotation(2, bearing) @ rotation(1, np.arctan2(high, away)) @ level
        self._pose[:3, 3] = -away * np.cos(bearing), -away * np.sin(bearing), high
        self._light = sinav.Light(elevation=rng.uniform(40, 70), azimuth=rng.uniform(0, 360))
        if not road:
            self._light = replace(self._light, sun=0.3, ambient=1.3)
        scenery = []
        for make, count, nearest in (
            (nature.bushes, 14, 7),
            (nature.broadleaves, 6, 10),
            (structures.buildings, 3, 22),
        ):
            group = make(rng, count)
            group["centre"] += vectors(rng.uniform(-30, 30, count), nearest + rng.uniform(0, 6, count), 0)[
                :, None
            ]
            scenery.append(group.ravel())
        self._scenery = np.concatenate(scenery, dtype=scenery[0].dtype)

    def world(self, movers: list[Mover], seconds: float) -> sinav.World:
        settings = sinav.Settings(self._size, round(seconds * FPS), FPS, self._fov, speed=(0, 0))
        world, times = sinav.make_world(self.number, settings), settings.times
        road = self.place == "road"
        terrain = world.terrain._replace(
            road=np.zeros_like(world.terrain.road) + np.array([0, 1]),
            half_width=3.8 if road else 6.0,
            shoulder_width=0.8,
            markings=0.8 if road else 0.0,
            surface=(0.14, 0.14, 0.15) if road else (0.35, 0.35, 0.33),
        )
        solids = [mover.solids.copy() for mover in movers]
        for body, each in enumerate(solids, 1):
            each["body"] = body
        tracks = np.stack([np.zeros((len(times), 3)), *(mover.track(times) for mover in movers)], axis=1)
        tracks[np.abs(tracks[..., 0]) > (ROAD_REACH if road else SQUARE_REACH), 0] = 10_000
        return replace(
            world,
            terrain=terrain,
            journey=replace(world.journey, poses=np.tile(self._pose, (len(times), 1, 1))),
            solids=np.concatenate([self._scenery, *solids], dtype=self._scenery.dtype),
            bodies=tracks,
            light=self._light,
        )

    def normal(self, take: int, seconds: float) -> sinav.World:
        rng = np.random.default_rng([self.number, 1, take])
        return self.world((traffic if self.place == "road" else crowd)(rng, seconds), seconds)

    def staged(self, kind: str, take: int) -> tuple[sinav.World, np.ndarray]:
        """Normal footage with one anomaly, and the frames that show the middle of any piece of it."""
        rng = np.random.default_rng([self.number, 2, ANOMALIES[self.place].index(kind), take])
        seconds = {"too_slow": 16, "wrong_way": 9, "unknown_object": 9}.get(kind, 11)
        if self.place == "road":
            odd = odd_vehicle(rng, kind, take, seconds - 3)
            usual = [each for each in traffic(rng, seconds) if not self._meet(each, odd[0])]
        else:
            when = seconds - 2 if take < 2 else 0  # It comes into view, or else it leaves.
            odd, usual = odd_passer(rng, kind, take, when), crowd(rng, seconds)
        world = self.world(usual + odd, seconds)
        track = odd[0].track(world.settings.times[1:])[:, None]
        pieces = track * (1, 1, 0) + odd[0].solids["centre"] @ rotation(2, track[0, 0, 2]).T
        to_screen = world.settings.intrinsics @ self._pose[:3, :3].T
        x, y, depth = np.moveaxis((pieces - self._pose[:3, 3]) @ to_screen.T, -1, 0)
        height, width = self._size
        shown = (x > 0) & (x < width * depth) & (y > 0) & (y < height * depth)
        return world, np.flatnonzero(shown.any(axis=1))

    @staticmethod
    def _meet(one: Mover, other: Mover) -> bool:
        times = np.arange(-5, 25, 1 / FPS)
        first, second = one.track(times), other.track(times)
        return bool(((np.abs(first - second)[:, :2] < (6, 2)).all(axis=1) & (np.abs(first[:, 0]) < 22)).any())

    def frames(self, world: sinav.World) -> Iterator[np.ndarray]:
        rng = np.random.default_rng(len(world.solids))
        for frame in sinav.render(world, channels=()).frames:
            pixels = frame.pixels + 2 * rng.standard_normal((*self._size, 1), np.float32)
            if self.place == "square":
                pixels = pixels.mean(axis=2, keepdims=True).repeat(3, axis=2)
            yield pixels.clip(0, 255).round().astype(np.uint8)

    def film(self, world: sinav.World, path: Path) -> None:
        """Write a world's footage, unless it is there already."""
        if path.exists():
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path.with_suffix(".part")), "w", "mp4") as movie:
            stream = movie.add_stream("libx264", FPS, {"crf": "20", "preset": "veryfast"})
            stream.codec_context.height, stream.codec_context.width = self._size
            for pixels in self.frames(world):
                movie.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            movie.mux(stream.encode())
        path.with_suffix(".part").rename(path)

    def stage(self, folder: Path, takes: int) -> None:
        """For each kind of anomaly, write a folder of recordings and their labels."""
        for kind in ANOMALIES[self.place]:
            rows: list[tuple[object, ...]] = [("recording", "first", "last")]
            for take in range(takes):
                world, shown = self.staged(kind, take)
                self.film(world, folder / kind / f"{take}.mp4")
                rows.append((f"{take}.mp4", shown[0], shown[-1]))
            with (folder / f"{kind}.csv").open("w", newline="") as file:
                csv.writer(file).writerows(rows)
