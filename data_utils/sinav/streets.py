"""Streets and country roads as a car's camera meets them: lined verges, queues, stops, turns and jolts."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from precnet_keras.data_utils.sinav import nature, structures
from precnet_keras.data_utils.sinav.palette import EARTH, FOLIAGE, PAINT, PLANTS, STONE, WALLS, WOOD, pick
from precnet_keras.data_utils.sinav.route import (
    CLEARANCE,
    SPACING,
    Journey,
    Road,
    draw_journey,
    draw_road,
    draw_speed,
    sway,
)
from precnet_keras.data_utils.sinav.scenery import draw_scenery, set_down
from precnet_keras.data_utils.sinav.settings import Settings
from precnet_keras.data_utils.sinav.solids import (
    Label,
    Shape,
    assemble,
    half_extents,
    make_solids,
    rotation,
    vectors,
)
from precnet_keras.data_utils.sinav.terrain import LANE, Terrain, draw_terrain
from precnet_keras.data_utils.sinav.textures import Pattern
from precnet_keras.data_utils.sinav.vehicles import clear_of_agent, vehicles

_BEHIND, _AHEAD = 15, 130  # metres of verge that are lined, around the journey
_TOWN_SPEED, _TURNING_SPEED = 16.0, 8.0
_JAM_SPEED = 5.0  # settings that allow no more than this make a traffic jam
_PANEL = 4.0  # the length of one piece of a wall, a hedge or a bank

Maker = Callable[[np.random.Generator, int], np.ndarray]


def _panels(
    count: int, label: Label, thickness: float, low: float, high: float, **look: object
) -> np.ndarray:
    """Boxes that are all alike, and join up into a row."""
    centre = np.tile([0, 0, (low + high) / 2], (count, 1))
    half = (0.52 * _PANEL, thickness / 2, (high - low) / 2)
    return assemble(make_solids(Shape.BOX, label, centre, half, **look))  # type: ignore[arg-type]


def _walls(rng: np.random.Generator, count: int) -> np.ndarray:
    colour, tint = pick(rng, np.concatenate([WALLS, STONE, WOOD]), 2)
    pattern = rng.choice([Pattern.BRICKS, Pattern.PLANKS, Pattern.STONE, Pattern.PAINT])
    height = rng.uniform(0.6, 3)
    return _panels(
        count, Label.CUBOID, 0.3, 0, height, colour=colour, tint=(colour + tint) / 2, pattern=pattern
    )


def _hedges(rng: np.random.Generator, count: int) -> np.ndarray:
    [green], height = pick(rng, FOLIAGE, 1), rng.uniform(0.8, 3.2)
    look = {"colour": 0.5 * green, "tint": green, "pattern": Pattern.LEAVES, "taper": (0, 0.3)}
    return _panels(count, Label.TREE, 1.2, 0, height, repeat=rng.uniform(2, 6), **look)


def _banks(rng: np.random.Generator, count: int) -> np.ndarray:
    look = {"colour": pick(rng, PLANTS, 1), "tint": pick(rng, EARTH, 1), "pattern": Pattern.SOIL}
    return _panels(count, Label.GROUND, 9, 0, rng.uniform(0.4, 3.5), repeat=9, taper=(0, 0.9), **look)


def _pavements(rng: np.random.Generator, count: int) -> np.ndarray:
    pattern = rng.choice([Pattern.BRICKS, Pattern.PAINT, Pattern.MOTTLE])
    return _panels(count, Label.GROUND, 2.4, 0, 0.13, colour=pick(rng, STONE, 1), pattern=pattern)


def _rails(rng: np.random.Generator, count: int) -> np.ndarray:
    [grey], top = pick(rng, STONE, 1), rng.uniform(0.7, 1.1)
    rail = _panels(count, Label.CUBOID, 0.1, top - 0.3, top, colour=grey, pattern=Pattern.PAINT)
    middle = np.tile([0, 0, top / 2], (count, 1))
    return assemble(rail, make_solids(Shape.BOX, Label.CUBOID, middle, (0.06, 0.04, top / 2), grey / 2))


def _houses(rng: np.random.Generator, count: int) -> np.ndarray:
    """Buildings, of which some have bare plaster for walls."""
    houses = structures.buildings(rng, count)
    bare = rng.random(count) < 0.25
    houses["pattern"][bare, 0], houses["tint"][bare, 0] = Pattern.PAINT, houses["colour"][bare, 0]
    return houses


def _people(rng: np.random.Generator, count: int) -> np.ndarray:
    """Legs, a body and a head."""
    tall = rng.uniform(0.85, 1.1, (count, 1, 1))
    centre = vectors(0, 0, [0.45, 1.15, 1.62])
    half = [(0.15, 0.18, 0.5), (0.17, 0.27, 0.42), (0.1, 0.1, 0.13)]
    clothes = pick(rng, PAINT, 3 * count).reshape(count, 3, 3) * rng.uniform(0.1, 1, (count, 3, 1))
    return make_solids(Shape.BALL, Label.SPHEROID, tall * centre, tall * half, clothes)


def _cars(rng: np.random.Generator, count: int) -> np.ndarray:
    """Vehicles, of which many are dark and a few are as large as a lorry."""
    fleet = vehicles(rng, count)
    size = np.where(rng.random((count, 1, 1)) < 0.12, (1.3, 1.3, 1.7), rng.uniform(0.92, 1.03, (count, 1, 1)))
    fleet["centre"] *= size
    fleet["half"] *= np.einsum("...ij,...i->...j", np.abs(fleet["axes"]), size)
    shade = np.where(rng.random((count, 1, 1)) < 0.35, 0.15, 1.0)
    for name in ("colour", "tint"):
        fleet[name][:, :5] *= shade  # the bodywork, and not the lamps or the wheels
    return fleet


def _lorries(rng: np.random.Generator, count: int) -> np.ndarray:
    """Vehicles whose body is drawn out into a dark chassis, under a box or a tank in place of the windows."""
    fleet = vehicles(rng, count)
    size = vectors(rng.uniform(3.5, 6, count), 1.22, 0.35)[:, None] / fleet["half"][:, :1]
    size[..., 2] = 1
    fleet["centre"] *= size
    fleet["half"][:, :-4] *= size
    fleet["half"][:, -4:] *= vectors(1.45, 1.45, size[..., 1])
    fleet["centre"][:, -4:, 2] *= 1.45
    rise, tank = rng.uniform(1.0, 1.5, count), rng.random(count) < 0.3
    long, paint = fleet["half"][:, 0, 0], fleet["colour"][:, 0].copy()
    fleet[:, 2] = make_solids(
        np.where(tank, Shape.CYLINDER, Shape.BOX),
        Label.VEHICLE,
        vectors(0, 0, 1 + rise),
        np.where(tank[:, None], vectors(rise, 1.25, long), vectors(long, 1.25, rise)),
        paint * rng.uniform(0.2, 1, (count, 1)),
        tint=pick(rng, PAINT, count) * rng.uniform(0.2, 1, (count, 1)),
        pattern=rng.choice(
            [Pattern.PAINT, Pattern.PLANKS, Pattern.STRIPES, Pattern.SPOTS, Pattern.GLAZING], count
        ),
        repeat=rng.uniform(4, 14, count),
        axes=rotation(1, np.where(tank, np.pi / 2, 0)),
    )
    for name in ("colour", "tint"):
        fleet[name][:, :2] *= 0.15
    return fleet


# What may line a stretch of verge: its maker, the metres from one to the next, half of its width, the share
# of places that are filled, and how likely it is in town and in the country. One is drawn from each row.
_ROWS: tuple[tuple[tuple[Maker | None, float, float, float, float, float], ...], ...] = (
    (
        (_cars, 5.8, 1.0, 0.8, 5, 0.3),
        (_pavements, _PANEL, 1.2, 1, 2, 0.3),
        (_rails, _PANEL, 0.2, 1, 0.3, 3),
        (_people, 3, 0.4, 0.3, 0.7, 0),
        (structures.signs, 14, 0.3, 0.7, 1, 1),
        (None, 0, 0.5, 0, 1.5, 5),
    ),
    (
        (_walls, _PANEL, 0.2, 1, 2, 0.5),
        (_hedges, _PANEL, 0.6, 1, 2, 1.5),
        (nature.bushes, 2.2, 1.2, 0.85, 2, 2),
        (nature.broadleaves, 8, 1.0, 0.8, 2, 2),
        (_banks, _PANEL, 4.5, 1, 0.2, 2),
        (None, 0, 0.5, 0, 3, 4),
    ),
    (
        (_houses, 13, 5.0, 0.9, 6, 0.3),
        (nature.broadleaves, 4.5, 2.5, 0.9, 2, 3),
        (nature.conifers, 4, 2.0, 0.9, 0.3, 1),
        (None, 0, 0.0, 0, 1, 4),
    ),
)


def _draw_speed(rng: np.random.Generator, settings: Settings) -> np.ndarray:
    """The usual speed; or, where the settings allow a standstill, sometimes braking, a wait and a start."""
    speed, times = draw_speed(rng, settings), settings.times
    if settings.speed[0] > 0 or rng.random() > 0.18:
        return speed
    from_stop = np.abs(times - rng.uniform(0, 1.2) * times[-1]) - rng.uniform(0.5, 2.5)
    return np.clip(rng.uniform(1.5, 4) * from_stop, 0, speed)


def _with_corner(rng: np.random.Generator, road: Road, driven: float) -> Road:
    """The same length of road, straight but for one corner near the journey."""
    half_turn, radius = rng.choice([-1, 1]) * rng.uniform(0.4, 0.8), rng.uniform(8, 25)
    heading = half_turn * np.tanh((road.x - rng.uniform(0, driven + 5)) / (abs(half_turn) * radius))
    y = np.cumsum(np.tan(heading)) * SPACING
    return Road(road.x, y - np.interp(0, road.x, y), heading)


def _mounted(rng: np.random.Generator, settings: Settings, journey: Journey) -> Journey:
    """The journey of a camera that is fixed a little askew, on a car that dips as it brakes, and bounces."""
    distance = np.cumsum(journey.speed) / settings.fps
    dip = 0.003 * np.gradient(journey.speed) * settings.fps
    pitch = rng.normal(0, 0.07 if rng.random() < 0.2 else 0.025) + dip
    pitch = pitch + rng.uniform(0, 0.008) * sway(rng, distance, 5, 14)
    slip = rng.uniform(0, 1.5) * np.gradient(journey.track[:, 2]) / np.maximum(np.gradient(distance), 0.05)
    yaw = rng.normal(0, 0.02) + slip  # a camera ahead of the rear axle looks to the outside of a bend
    poses = journey.poses.copy()
    poses[:, :3, :3] = (
        poses[:, :3, :3] @ rotation(1, yaw) @ rotation(0, pitch) @ rotation(2, rng.normal(0, 0.015))
    )
    return Journey(journey.track, poses, journey.speed, journey.yaw - yaw)


def _draw_traffic(
    rng: np.random.Generator, road: Road, journey: Journey, settings: Settings, lanes: dict[float, int]
) -> tuple[np.ndarray, np.ndarray]:
    """As `draw_traffic`, but lanes that go the agent's way brake and wait when it does."""
    times, pace = settings.times[:, None], journey.speed.mean()
    driven = np.concatenate([[0], np.cumsum(journey.speed[1:])])[:, None] / settings.fps
    crowding = rng.uniform(0.4, 1) if journey.speed.min() == 0 else rng.uniform(0, 0.75) ** 2
    jam, tracks, heavy = settings.speed[1] <= _JAM_SPEED, [], []
    for offset, direction in lanes.items():
        gaining = rng.choice([0, 0.5, 2.5]) * rng.normal()
        moved = driven + max(gaining, -pace) * times if direction > 0 else -rng.uniform(0, pace + 8) * times
        gained, gap = driven - moved, 7.5 + 0.5 * journey.speed.min()
        lorries = jam and rng.random() < 0.55
        gap, filled = gap + (7 if lorries else 0), 0.9 if jam else crowding
        slots = np.arange(gained.min() - 20 - gap * rng.random(), gained.max() + 120, gap)
        slots = slots[rng.random(len(slots)) < filled]
        track = road.follow(offset + rng.uniform(-0.4, 0.4), slots + rng.uniform(0, 0.8, len(slots)) + moved)
        track[..., 2] += np.pi if direction < 0 else 0.0
        tracks.append(track)
        heavy += [lorries] * len(slots)
    every = np.concatenate(tracks, axis=1)
    fleet = _cars(rng, len(heavy))
    fleet[np.flatnonzero(heavy)] = _lorries(rng, sum(heavy))
    return clear_of_agent(fleet, every, journey)


def _line_verges(
    rng: np.random.Generator, road: Road, journey: Journey, verge: float, town: bool
) -> np.ndarray:
    """Stretches of up to three rows of things, one behind another, on both sides."""
    solids, track = [], KDTree(journey.track[:, :2])
    for side in (-1, 1):
        start = -_BEHIND - rng.uniform(0, 20)
        while start < journey.track[-1, 0] + _AHEAD:
            length, edge = rng.uniform(15, 60), verge
            for row in _ROWS:
                odds = np.array([kind[4 if town else 5] for kind in row])
                make, gap, half_width, filled, *_ = row[rng.choice(len(row), p=odds / odds.sum())]
                middle = edge + half_width + rng.exponential(0.5 if town else 1.2)
                edge = middle + half_width
                if make is None:
                    continue
                along = np.arange(start, start + length, gap)
                places = road.follow(side * middle, along[rng.random(len(along)) < filled])
                if make is _cars:
                    places[:, 2] += rng.choice([0, 0, np.pi, np.pi / 2]) + rng.normal(0, 0.04, len(places))
                things = make(rng, len(places))
                reach = (np.abs(things["centre"]) + half_extents(things))[..., 1].min(axis=1, initial=np.inf)
                clear = track.query(places[:, :2])[0] > reach + CLEARANCE
                solids.append(set_down(things[clear], places[clear]))
            start += length
    return _pruned(np.concatenate([*solids, _cars(rng, 0).ravel()]), journey)


def _pruned(solids: np.ndarray, journey: Journey) -> np.ndarray:
    """The solids but for those, such as low branches, that would brush the camera as it passes."""
    eyes = journey.poses[:, :3, 3]
    to_eye = eyes[KDTree(eyes).query(solids["centre"])[1]] - solids["centre"]
    outside = np.abs(np.einsum("nij,ni->nj", solids["axes"], to_eye)) - solids["half"]
    return solids[np.linalg.norm(outside.clip(min=0), axis=1) > CLEARANCE]


def draw_street(
    rng: np.random.Generator, settings: Settings
) -> tuple[Terrain, Journey, np.ndarray, np.ndarray]:
    """The terrain, the journey, the solids and the bodies of a `World`."""
    speed = _draw_speed(rng, settings)
    town = rng.random() < (0.8 if speed.max() < _TOWN_SPEED else 0.2)
    side, jam = rng.choice([-1, -1, -1, 1]), settings.speed[1] <= _JAM_SPEED
    each_way = 2 if rng.random() < (0.8 if jam else 0.3) else 1
    width = LANE if each_way == 2 or not town else rng.uniform(2.2, LANE)
    lanes = {float(way * side * width * (lane + 0.5)): way for lane in range(each_way) for way in (1, -1)}
    verge = width * each_way + 0.3
    if jam and rng.random() < 0.7:  # a one-way road
        lanes = dict.fromkeys(lanes, 1)

    road = draw_road(rng, settings, speed)
    if speed.max() < _TURNING_SPEED and rng.random() < 0.4:
        road = _with_corner(rng, road, speed.sum() / settings.fps)
    own_lane = side * width * (rng.integers(each_way) + 0.5)
    journey = _mounted(rng, settings, draw_journey(rng, settings, road, speed, own_lane, 0.4))
    terrain = draw_terrain(rng, road, verge, paved=True)
    terrain = terrain._replace(
        grain=0.5 * rng.random() ** 2,
        markings=terrain.markings * (1.0 if rng.random() < (0.5 if town else 0.9) else 0.0),
        shoulder_width=terrain.shoulder_width * (3.0 if town else 0.5),
    )
    traffic, bodies = _draw_traffic(rng, road, journey, settings, lanes)
    rows = _line_verges(rng, road, journey, verge, town)
    beyond = draw_scenery(rng, road, journey, list(lanes), verge + rng.uniform(4, 25), float(town))
    return terrain, journey, np.concatenate([rows, beyond, traffic], dtype=beyond.dtype), bodies
