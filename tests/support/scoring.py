from pathlib import Path

import numpy as np

from precnet_keras.data_utils import Clip, Frame, write_set

REFERENCE = Path(__file__).parents[1] / "samples" / "reference"
RGB, GREY = REFERENCE / "precnet_rgb.h5", REFERENCE / "precnet_gray4.h5"
SIZE = (13, 19)


def noise(count, size=SIZE, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *size, channels), np.uint8)


def store(folder, *recordings, fps=10.0, source_fps=None, **options):
    clips = [
        Clip(f"take{number}", [Frame(pixels, at) for at, pixels in enumerate(frames)], fps, source_fps)
        for number, frames in enumerate(recordings)
    ]
    return write_set(folder, "test", clips, **options)


def write_movie(path, images, fps):
    from precnet_keras.writers import formats

    return formats.write(images, {path: np.asarray}, lambda: fps)


def repeat_last(seen, steps):
    return np.stack([seen[:, -1]] * steps, axis=1)
