"""Prepared sets, as footage again."""

from collections.abc import Iterator
from functools import partial

from precnet_keras.data_utils.readers.source import Source
from precnet_keras.data_utils.store.frame_set import FrameSet
from precnet_keras.data_utils.transforms import as_pixels
from precnet_keras.data_utils.types import Frame, Recording


def recordings_of(frames: FrameSet) -> list[Source]:
    """Each recording of a set, with its stored values. Frames are numbered from the recording's start."""
    fps = frames.format.fps

    def read(recording: Recording, step: int) -> Iterator[Frame]:
        with frames:
            for at in range(recording.start, recording.stop, step):
                index = at - recording.start
                pixels = as_pixels(frames.read_stored(at, at + 1)[0], frames.name)
                extras = {key: frames.read_extra(key, at, at + 1)[0] for key in frames.extras}
                yield Frame(pixels, index, index / fps if fps else None, extras)

    size, scaling = (frames.format.height, frames.format.width), (frames.format.scale, frames.format.offset)
    return [
        Source(
            each.name,
            frames.name,
            each.stop - each.start,
            fps,
            partial(read, each),
            size,
            keeps_size=True,
            scaling=scaling,
            fit=frames.format.fit,
            units=frames.format.units,
            signals=frames.format.signals,
            resized=not frames.format.own_grid,
        )
        for each in frames.recordings
    ]
