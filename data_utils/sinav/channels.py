"""What a frame can carry besides its pixels."""

from collections.abc import Iterable

import numpy as np

from precnet_keras.data_utils.sinav.settings import Settings, require
from precnet_keras.data_utils.sinav.solids import Label
from precnet_keras.data_utils.sinav.tracer.flow import backward_flow
from precnet_keras.data_utils.sinav.tracer.rays import SKY
from precnet_keras.data_utils.sinav.tracer.shading import Traced
from precnet_keras.data_utils.sinav.tracer.view import Moment
from precnet_keras.data_utils.sinav.world import World

# Bytes for each pixel, and for each frame besides.
_SIZES = {
    "depth": (2, 0),
    "metres": (4, 0),
    "flow": (8, 0),
    "occluded": (1, 0),
    "labels": (1, 0),
    "moving": (1, 0),
    "shadow": (1, 0),
    "pose": (0, 128),
    "intrinsics": (0, 72),
    "speed": (0, 4),
    "turn_rate": (0, 4),
    "signals": (0, 8),
}
CHANNELS = tuple(name for name in _SIZES if name != "signals")
"""Those that are given by default. Signals are not, since a model would then learn to need them."""
DEPTH_CAP = 80.0
SIGNALS = ("turn_rate", "speed")
"""The camera's controls."""


def checked_channels(channels: Iterable[str]) -> tuple[str, ...]:
    """The names without repeats. An unknown one is refused."""
    names = (channels,) if isinstance(channels, str) else tuple(dict.fromkeys(channels))
    for name in names:
        require(name in _SIZES, "A channel", f"one of {', '.join(_SIZES)}", name)
    return names


def bytes_per_frame(settings: Settings, channels: Iterable[str]) -> int:
    """The size of RGB and the named channels, uncompressed."""
    pixels = settings.size[0] * settings.size[1]
    return 3 * pixels + sum(_SIZES[name][0] * pixels + _SIZES[name][1] for name in channels)


def measure(
    world: World, step: int, now: Moment, traced: Traced, names: tuple[str, ...]
) -> dict[str, np.ndarray]:
    """The named channels of the frame at `step`. They are read-only, since light levels share them."""
    journey = world.journey
    found = {
        "shadow": traced.shadow,
        "pose": journey.poses[step].copy(),
        "intrinsics": world.settings.intrinsics,
        "speed": np.array(journey.speed[step], np.float32),
        "turn_rate": np.array((journey.yaw[step] - journey.yaw[step - 1]) * world.settings.fps, np.float32),
    }
    found["signals"] = np.array([found[name] for name in SIGNALS])
    if "depth" in names:
        capped = np.rint(np.minimum(traced.depth, DEPTH_CAP) * 256).astype(np.uint16)
        found["depth"] = np.where(traced.thing == SKY, np.uint16(0), capped)
    if "metres" in names:
        found["metres"] = traced.depth.astype(np.float32)
    # The sky and the ground are things -2 and -1, so they go at the end of these two tables.
    if "labels" in names:
        labels = np.append(world.solids["label"], [Label.SKY, Label.GROUND])
        found["labels"] = labels.astype(np.uint8).take(traced.thing)
    if "moving" in names:
        found["moving"] = np.append(world.solids["body"] > 0, [False, False]).take(traced.thing)
    if "flow" in names or "occluded" in names:
        before = Moment(world, step - 1, world.light)
        found["flow"], found["occluded"] = backward_flow(now.view, before.view, traced)
    for name in names:
        found[name].setflags(write=False)
    return {name: found[name] for name in names}
