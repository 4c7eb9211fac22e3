"""The training and test splits of the PreludeNet paper."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from precnet_keras.data_utils.sinav.channels import CHANNELS, bytes_per_frame, checked_channels
from precnet_keras.data_utils.sinav.light import LEVELS, require_scale
from precnet_keras.data_utils.sinav.rendering import checked_workers, render, render_levels
from precnet_keras.data_utils.sinav.settings import Settings, require_whole
from precnet_keras.data_utils.sinav.world import World, make_world, require_source
from precnet_keras.data_utils.types import Clip

TRAINING_LEVELS = range(3, 9)
_MOST_HELD_BYTES = 2**30


@dataclass(frozen=True)
class Split:
    """Clips of many worlds, rendered as they are read. It can be read again, with the same result.

    Attributes:
        name: `train` shows each world once, at a level from 3 to 8. `test` shows other worlds, each at
            levels 1 to 10 in turn.
        worlds: How many. The paper has 1,000 and 100. A smaller split is the start of a larger one.
        scale: Along which the light varies. Both scales use the same worlds.
        channels: Which of `CHANNELS` go into `Frame.extras`.
        workers: Threads; all cores by default. The result does not depend on it.
    """

    name: str
    worlds: int
    settings: Settings = field(default_factory=Settings)
    scale: str = "illumination"
    seed: int = 0
    channels: Iterable[str] = CHANNELS
    workers: int | None = None

    def __post_init__(self) -> None:
        require_source(self.name, self.seed)
        require_whole("worlds", self.worlds, 1, 2**32)
        require_scale(self.scale)
        checked_workers(self.workers)
        object.__setattr__(self, "channels", checked_channels(self.channels))

    def world(self, number: int) -> World:
        return make_world(number, self.settings, split=self.name, seed=self.seed)

    def levels(self, number: int) -> range:
        """The levels at which a world is shown. Each run of six training worlds has all six, shuffled."""
        if self.name == "test":
            return LEVELS
        run, place = divmod(number, len(TRAINING_LEVELS))
        level = int(np.random.default_rng([self.seed, run]).permutation(TRAINING_LEVELS)[place])
        return range(level, level + 1)

    def __len__(self) -> int:
        return self.worlds * len(self.levels(0))

    def __iter__(self) -> Iterator[Clip]:
        channels = tuple(self.channels)
        other_levels = (len(LEVELS) - 1) * bytes_per_frame(self.settings, ())
        held = self.settings.frames * (bytes_per_frame(self.settings, channels) + other_levels)
        all_at_once = self.name == "test" and held <= _MOST_HELD_BYTES
        for number in range(self.worlds):
            world = self.world(number)
            if all_at_once:
                yield from render_levels(world, self.scale, channels=channels, workers=self.workers)
                continue
            for level in self.levels(number):
                light = world.light.on_scale(self.scale, level)
                clip = render(world, light, channels=channels, workers=self.workers)
                yield replace(clip, name=world.name_at(self.scale, level))
