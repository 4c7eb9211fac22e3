"""Moving MNIST (Srivastava, Mansimov and Salakhutdinov, 2015): two digits that bounce in a black square."""

import functools
import gzip
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from precnet_keras.data_utils.generated.generated_set import Generator
from precnet_keras.data_utils.io.errors import InputError

SIDE, DIGIT = 64, 28
_SPEED = 0.1  # of the room that a digit has, a frame
_HELD_OUT = 12  # One training digit in so many is kept for validation.
_IDX_HEADER = 16  # bytes
_NAMES = {"train": ("train.npz", "train-images*"), "test": ("test.npz", "t10k-images*")}


def _bouncing(place: float, velocity: float) -> Iterator[int]:
    """A digit's corner along one axis, frame by frame, from a place between 0 and 1."""
    while True:
        place += velocity
        if not 0 < place < 1:
            place, velocity = min(max(place, 0), 1), -velocity
        yield int(place * (SIDE - DIGIT))


def clip(digits: np.ndarray, rng: np.random.Generator, length: int, count: int = 2) -> np.ndarray:
    """(length, 64, 64, 1) uint8 of `count` digits, by the rule of OpenSTL's generator."""
    frames = np.zeros((length, SIDE, SIDE, 1), np.uint8)
    for digit in digits[rng.integers(len(digits), size=count)]:
        row, column, turn = rng.random(3).tolist()
        heading = 2 * math.pi * turn
        corners = _bouncing(row, _SPEED * math.sin(heading)), _bouncing(column, _SPEED * math.cos(heading))
        for frame, top, left in zip(frames, *corners, strict=False):
            window = frame[top : top + DIGIT, left : left + DIGIT, 0]
            np.maximum(window, digit, out=window)
    return frames


def read_digits(source: str | os.PathLike[str] | None, split: str) -> np.ndarray:
    """The `train` or `test` digits, as (count, 28, 28) uint8.

    Args:
        source: Keras's `mnist.npz`; a `.npz` of `images`; one of LeCun's files of images; or a folder of any
            of those. By default, Keras fetches them.
    """
    if source is None:
        import keras

        try:
            return keras.datasets.mnist.load_data()[split == "test"][0]
        except Exception as error:  # Keras raises no narrower kind.
            raise InputError(f"Keras could not fetch MNIST ({error}). Give its file as the data.") from error
    path = Path(source)
    if path.is_dir():
        found = (each for name in ("mnist.npz", *_NAMES[split]) for each in sorted(path.glob(name)))
        if (path := next(found, path)).is_dir():
            raise InputError(f"{path} holds none of mnist.npz, {', '.join(_NAMES[split])}.")
    try:
        if zipfile.is_zipfile(path):
            with np.load(path) as arrays:
                digits = arrays["images" if "images" in arrays else f"x_{split}"]
        else:
            content = (
                gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
            )
            if content[:4] != b"\0\0\x08\x03":
                raise ValueError("it has another header")
            digits = np.frombuffer(content, np.uint8, offset=_IDX_HEADER).reshape(-1, DIGIT, DIGIT)
        if digits.shape[1:] != (DIGIT, DIGIT) or digits.dtype != np.uint8 or len(digits) < _HELD_OUT:
            raise ValueError(f"it holds {digits.dtype} of shape {digits.shape}")
    except (EOFError, KeyError, ValueError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a file of MNIST's digits: {error}.") from error
    return digits


def generator(data: str | os.PathLike[str] | None, stack: ExitStack) -> Generator:
    """Clips of the training digits, of which the last twelfth appear only in validation."""
    digits = read_digits(data, "train")
    parts = np.split(digits, [len(digits) - len(digits) // _HELD_OUT])
    return Generator("Moving MNIST", functools.partial(clip, parts[0]), functools.partial(clip, parts[1]))
