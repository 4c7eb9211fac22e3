"""Render worlds as clips."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from precnet_keras.data_utils.io.prefetch import usable_cores
from precnet_keras.data_utils.sinav.channels import CHANNELS, SIGNALS, checked_channels, measure
from precnet_keras.data_utils.sinav.light import LEVELS, Light
from precnet_keras.data_utils.sinav.settings import require_whole
from precnet_keras.data_utils.sinav.tracer.sensor import expose
from precnet_keras.data_utils.sinav.tracer.shading import trace
from precnet_keras.data_utils.sinav.tracer.view import Moment
from precnet_keras.data_utils.sinav.world import World
from precnet_keras.data_utils.types import Clip, Frame


def checked_workers(workers: int | None) -> int:
    """The number of threads to use. None means one for each core that this process may run on."""
    if workers is None:
        return usable_cores()
    require_whole("workers", workers, 1)
    return workers


def render_frame(world: World, index: int, lights: Sequence[Light], channels: tuple[str, ...]) -> list[Frame]:
    """One frame under lights that have the sun in the same place and the same headlight range."""
    moment = Moment(world, index + 1, lights[0])
    traced = trace(moment, world.terrain, world.settings.size)
    extras = measure(world, index + 1, moment, traced, channels)
    return [
        Frame(expose(traced.layers, light), index, index / world.settings.fps, extras) for light in lights
    ]


def _film(
    world: World, lights: Sequence[Light], channels: tuple[str, ...], workers: int
) -> Iterator[list[Frame]]:
    """Every frame in order. Threads work only a little ahead of the reader, so memory stays bounded."""
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[list[Frame]]] = deque()
        for index in range(world.settings.frames):
            pending.append(pool.submit(render_frame, world, index, lights, channels))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@dataclass(frozen=True)
class _LazyFrames:
    world: World
    light: Light
    channels: tuple[str, ...]
    workers: int

    def __iter__(self) -> Iterator[Frame]:
        return (frames[0] for frames in _film(self.world, [self.light], self.channels, self.workers))

    def __len__(self) -> int:
        return self.world.settings.frames


def render(
    world: World,
    light: Light | None = None,
    *,
    channels: Iterable[str] = CHANNELS,
    workers: int | None = None,
) -> Clip:
    """The journey through a world, as a clip whose frames are rendered each time they are read.

    Args:
        world: From `make_world`.
        light: The default is the world's own daylight.
        channels: Which of `CHANNELS`, and perhaps `signals`, go into `Frame.extras`.
        workers: Threads; all cores by default. The result does not depend on it.
    """
    frames = _LazyFrames(world, light or world.light, checked_channels(channels), checked_workers(workers))
    return Clip(world.name, frames, world.settings.fps, signals=SIGNALS * ("signals" in frames.channels))


def render_levels(
    world: World, scale: str, *, channels: Iterable[str] = CHANNELS, workers: int | None = None
) -> list[Clip]:
    """A world at levels 1 to 10 of a scale, held in memory. The rays are cast once for all ten clips."""
    lights = [world.light.on_scale(scale, level) for level in LEVELS]
    channels = checked_channels(channels)
    film = _film(world, lights, channels, checked_workers(workers))
    return [
        Clip(
            world.name_at(scale, level), frames, world.settings.fps, signals=SIGNALS * ("signals" in channels)
        )
        for level, frames in zip(LEVELS, zip(*film, strict=True), strict=True)
    ]
