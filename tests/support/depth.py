"""Small depth footage and a small PreludeNet."""

import dataclasses
import functools

import numpy as np

import precnet_keras as pk
from precnet_keras.data_utils import Clip, Frame, sinav, write_set

SMALL = {"patch": 1, "stack_sizes": (3, 4), "depth_stack_sizes": (4,)}


def small_model(**changes):
    """The same lively weights on every call and backend."""
    model, random = pk.build_model("preludenet_tiny", **SMALL | changes), np.random.default_rng(0)
    model.set_weights([random.normal(0, 0.2, w.shape) if w.ndim > 1 else w for w in model.get_weights()])
    return model


def shaded(length, seed=0, size=(8, 12)):
    """Grey frames of random blocks, and their stored depth: a pixel's value tells it, as value / 8 metres."""
    blocks = np.random.default_rng(seed).integers(32, 256, (length, 2, 3), dtype=np.uint8)
    grey = blocks.repeat(size[0] // 2, 1).repeat(size[1] // 3, 2)
    return np.stack([grey] * 3, axis=-1), grey.astype(np.uint16) * 32


def read_shade(frames):
    """The perfect method for `shaded` footage."""
    return frames[..., 0] * 255 / 8


def write_depth_set(folder, name, *recordings, **more):
    """Each recording is frames and their stored depth. `more` are extras that every frame shares."""
    clips = [
        Clip(
            f"take {n}",
            [Frame(x, t, extras={"depth": y, **more}) for t, (x, y) in enumerate(zip(*each, strict=True))],
            10,
        )
        for n, each in enumerate(recordings)
    ]
    return write_set(folder, name, clips)


@functools.cache
def street(number, frames=6, size=(96, 416), **changes):
    """The frames, the metres and the poses of a simulated street. The poses start at the identity."""
    settings = dataclasses.replace(sinav.STREETS, size=size, frames=frames, **changes)
    film = list(
        sinav.render(sinav.make_world(number, settings, split="test"), channels=["metres", "pose"]).frames
    )
    metres, poses = (np.stack([each.extras[name] for each in film]) for name in ("metres", "pose"))
    return np.stack([each.pixels for each in film]), metres, np.linalg.inv(poses[0]) @ poses


def abs_rel(depth, truth):
    scored = (truth > 0) & (truth < 80)
    return np.mean(np.abs(np.minimum(depth, 80)[scored] / truth[scored] - 1))
