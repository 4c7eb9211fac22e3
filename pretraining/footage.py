"""The everyday videos that the packaged models learn from, decoded once and read at random."""

from collections.abc import Callable, Sequence
from pathlib import Path

import av
import numpy as np
from PIL import Image

from precnet_keras.data_utils.io.atomic import staged

_SHORT_SIDE = 192  # pixels of a stored video


def _decode(path: Path) -> np.ndarray:
    """The frames of a video, at 30 a second or fewer."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        height, width = stream.codec_context.height, stream.codec_context.width
        shrink = min(1.0, _SHORT_SIDE / min(height, width))
        size = {"height": round(shrink * height), "width": round(shrink * width)}
        step = max(1, round(float(stream.average_rate or 30) / 30))
        frames = (frame for index, frame in enumerate(container.decode(stream)) if index % step == 0)
        return np.stack(
            [frame.to_ndarray(format="rgb24", interpolation="BICUBIC", **size) for frame in frames]
        )


def cached(path: Path, make: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
    """An array that is made once, and then mapped from its file."""
    if not path.exists():
        with staged(path, replace=True) as draft:
            np.save(draft, make(*arguments))
    return np.load(path, mmap_mode="r")


class Footage:
    """The videos in a folder that have at least `frames` frames, and `side` pixels each way.

    Args:
        balance: How far, from 0 to 1, a subfolder of many videos is made to count less for each.
        held_out: Subfolders to leave out.
    """

    def __init__(
        self,
        folder: Path,
        cache: Path,
        frames: int,
        side: int,
        balance: float = 0,
        held_out: Sequence[str] = (),
    ) -> None:
        self.videos, sources = [], []
        for path in sorted(folder.rglob("*")):
            if path.suffix.lower() in (".mp4", ".mkv") and path.parent.name not in held_out:
                video = cached(cache / f"{'_'.join(path.relative_to(folder).parts)}.npy", _decode, path)
                if len(video) >= frames and min(video.shape[1:3]) >= side:
                    self.videos.append(video)
                    sources.append(path.parent)
        if not self.videos:
            raise SystemExit(f"{folder} holds no .mp4 or .mkv video of at least {side} pixels a side.")
        # A long film counts for more than a short clip, but not in proportion.
        counts = np.array([sources.count(each) for each in sources])
        weights = np.sqrt([len(each) for each in self.videos] / counts**balance)
        self._chances = weights / weights.sum()

    def video(self, rng: np.random.Generator) -> np.ndarray:
        return self.videos[rng.choice(len(self.videos), p=self._chances)]

    def texture(self, rng: np.random.Generator, rows: int, columns: int) -> Image.Image:
        """The most detailed of three frames, mirrored this far beyond its edges for a window to move over."""
        frames = [video[rng.integers(len(video))] for video in (self.video(rng) for _ in range(3))]
        frame = max(frames, key=lambda each: np.abs(np.diff(each[::4, ::2, 1].astype("int16"))).mean())
        return Image.fromarray(np.pad(frame, [(rows, rows), (columns, columns), (0, 0)], "symmetric"))
