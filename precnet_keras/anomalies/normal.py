"""What is normal for one camera: learned from its footage, saved, and compared with new frames."""

import dataclasses
import hashlib
import itertools
import json
import os
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from precnet_keras.anomalies.exemplars import Exemplars, Trail
from precnet_keras.anomalies.patches import (
    FINE,
    IMPORTANCE,
    Describer,
    Patches,
    Usual,
    grey_of,
    grid_of,
    in_cells,
    sharp_size,
    units_to_describe,
)
from precnet_keras.anomalies.view import View
from precnet_keras.anomalies.watching import SETTLING, Shown, frame_size, whole_size, whole_video
from precnet_keras.catalog.pretrained import DEFAULT, EARLIER
from precnet_keras.data_utils.io.addresses import public_name
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.io.progress import frame_bar
from precnet_keras.data_utils.loading import Data
from precnet_keras.data_utils.preprocessing import DEFAULT_FPS
from precnet_keras.data_utils.readers.live import is_live
from precnet_keras.data_utils.transforms import resize
from precnet_keras.data_utils.types import Clip, Frame, FrameFormat
from precnet_keras.data_utils.wording import counted
from precnet_keras.inference.unit_stream import NetworkStream
from precnet_keras.inference.video import Model, Video, as_model
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.writers import formats
from precnet_keras.writers.outputs import new_outputs

VERSION = 3
"""Of the saved file. It covers the layout, and the meaning of the features.

Format 1 never has lines. Formats 1 and 2 have no `least_match`.
"""

FALSE_ALARMS = 10.0
"""How many false alarms an hour the threshold allows by default."""

HOLD = 10
"""An event is over once this many frames in a row are below the threshold."""

FRAMES_FOR_PLACES = 500
"""Less footage than this cannot show everywhere that things go, so the aspects with a place are left out."""

LOST = 100.0
"""The score of a frame that does not show the camera's view."""

_LOST_SHARE = 0.6  # of the least match in normal footage: below that, the view is lost
_ASSUMED_MATCH = 0.8
_HEADER = "precnet_normal"
_LEAST_FRAMES = 50
_MOST_APART = 600  # frames: by then, the same things are seldom still in view
_USUAL_FRAMES = 100
_LEAST_TAIL = 10  # peaks
_PRIOR_PEAKS, _PRIOR_EXCESS = 2, 0.1  # what is assumed of the tail, which matters only if it has few peaks


@dataclasses.dataclass(frozen=True, eq=False)
class Normal:
    """What a model made of a fixed camera's normal footage. Get one from `Normal.learn` or `Normal.load`.

    Attributes:
        frame_format: The size, rate and units at which the footage was shown, as new footage must be too.
        frames: How many frames it was learned from.
        peaks: The highest score of each stretch of that footage when it was held out, from the highest down.
        least_match: The smallest share of the usual picture's edges that it showed for half a second.
    """

    frame_format: FrameFormat
    frames: int
    peaks: np.ndarray = dataclasses.field(repr=False)
    usual: Usual = dataclasses.field(repr=False)
    exemplars: dict[str, Exemplars] = dataclasses.field(repr=False)
    model_digest: str = dataclasses.field(repr=False)
    least_match: float = dataclasses.field(default=_ASSUMED_MATCH, repr=False)

    @classmethod
    def learn(cls, footage: Data, model: Model = DEFAULT, **reading: Any) -> "Normal":
        """Learn from every recording of some footage in which nothing unusual happens. It needs no labels.

        Args:
            **reading: `size`, `fps` and the options that describe an array, as for `write_predictions`.
        """
        if is_live(footage):
            raise InputError(f"{public_name(str(footage))} is live, but normal footage must be a recording.")
        model = as_model(model)
        own = frame_size(model, footage, **reading)
        size = reading.get("size") or whole_size(own, model)
        sharp = sharp_size(own, size)
        reading["size"] = sharp or size
        video = whole_video(model, footage, **reading)
        frame_format = dataclasses.replace(video.frame_format, height=size[0], width=size[1], fit="stretch")
        require_rate(video.clips, frame_format.fps)
        usual = _usual_picture(whole_video(model, footage, report=lambda _: None, **reading), size, sharp)
        recordings, matches = _described(video, sharp or size, size, usual)
        frames = sum(map(len, recordings))
        if frames < _LEAST_FRAMES:
            raise InputError(
                f"{video.name} has {counted(frames, 'frame')} to learn from at this rate, but at least "
                f"{_LEAST_FRAMES} are needed. Give more normal footage."
            )
        apart, exemplars, held_out = min(frames // 10, _MOST_APART), {}, {}
        for aspect in next(filter(None, recordings))[0]:
            if IMPORTANCE[aspect].place and frames < FRAMES_FOR_PLACES:
                continue
            patches = [[frame[aspect] for frame in recording] for recording in recordings]
            exemplars[aspect], held_out[aspect] = Exemplars.learn(patches, IMPORTANCE[aspect], apart)
        scores = np.max(list(held_out.values()), axis=0)
        peaks = scores[(scores > 0) & (scores == ndimage.maximum_filter1d(scores, 2 * HOLD + 1))]
        peaks = np.unique(peaks)[::-1]
        least_match = float(ndimage.median_filter(matches, HOLD - 1, mode="mirror").min())
        return cls(frame_format, frames, peaks, usual, exemplars, _digest(model), least_match)

    @property
    def reading_size(self) -> tuple[int, int]:
        """The size at which footage is best read. Thin lines need more pixels than the model sees."""
        if self.usual.sharp is None:
            return self.frame_format.height, self.frame_format.width
        return self.usual.sharp.shape[0], self.usual.sharp.shape[1]

    @property
    def hours(self) -> float:
        """The length of the footage. Frames without times are taken to come ten a second."""
        return self.frames / (self.frame_format.fps or DEFAULT_FPS) / 3600

    def threshold(self, false_alarms: float = FALSE_ALARMS) -> float:
        """The score that footage like the normal footage reaches `false_alarms` times an hour.

        The footage is seldom long enough to show so rare a score. So the highest of its held-out peaks are
        taken to fall off exponentially, at a rate that is the less certain the fewer they are.
        """
        if not 0 < false_alarms < np.inf:
            raise InputError(f"The false alarms an hour must be above zero, but got {false_alarms}.")
        # A score of 1 stands in for the peaks of footage in which nothing happened.
        peaks, allowed = self.peaks if len(self.peaks) else np.ones(1), false_alarms * self.hours
        count = min(len(peaks) // 2, max(_LEAST_TAIL, len(peaks) // 10))
        if allowed >= count + 1:
            return float(peaks[min(int(allowed), len(peaks)) - 1])
        excess = (peaks[:count] - peaks[count]).sum() + _PRIOR_PEAKS * _PRIOR_EXCESS
        return float(peaks[count] + excess * (((count + 1) / allowed) ** (1 / (count + _PRIOR_PEAKS)) - 1))

    def model_for(self, model: PredictiveModel) -> PredictiveModel:
        """The model whose units were learned. For the default one, that may be an earlier release's."""
        if _digest(model) == self.model_digest:
            return model
        if (
            _digest(model) == _digest(as_model(DEFAULT))
            and _digest(earlier := as_model(EARLIER)) == self.model_digest
        ):
            return earlier
        raise InputError(
            "What is normal was learned with another model. Use that model, or learn it again from the "
            "normal footage."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.npz` file of plain arrays. It replaces only a file that this package wrote."""
        header = {
            "version": VERSION,
            "frame_format": dataclasses.asdict(self.frame_format),
            "frames": self.frames,
            "model_digest": self.model_digest,
            "least_match": self.least_match,
            "levels": {aspect: each.level for aspect, each in self.exemplars.items()},
        }
        arrays = {_HEADER: np.array(json.dumps(header)), "peaks": self.peaks, "usual": self.usual.cells}
        if self.usual.sharp is not None:
            arrays["sharp"] = self.usual.sharp
        for aspect, each in self.exemplars.items():
            arrays |= {f"{aspect}_points": each.points, f"{aspect}_weights": each.weights}
        with new_outputs([Path(path)], [".npz"], overwrite=True) as [draft]:
            formats.save_npz(arrays, draft)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Normal":
        """Read what `save` wrote."""
        try:
            with np.load(path, allow_pickle=False) as arrays:
                header = json.loads(str(arrays[_HEADER]))
                if header["version"] in range(1, VERSION + 1):
                    exemplars = {
                        aspect: Exemplars(arrays[f"{aspect}_points"], arrays[f"{aspect}_weights"], level)
                        for aspect, level in header["levels"].items()
                    }
                    frame_format, digest = FrameFormat(**header["frame_format"]), header["model_digest"]
                    peaks, usual = arrays["peaks"], Usual(arrays["usual"], arrays.get("sharp"))
                    least_match = header.get("least_match", _ASSUMED_MATCH)
                    return cls(frame_format, header["frames"], peaks, usual, exemplars, digest, least_match)
        except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged, or was not written by `precnet surprise`.") from error
        raise InputError(
            f"{path} has format {header['version']}, but this version reads formats up to {VERSION}. "
            "Upgrade, or learn it again from the normal footage."
        )


def as_normal(normal: "Normal | Data", model: PredictiveModel, **reading: Any) -> Normal:
    """The `Normal` itself, the one that a file holds, or one that is learned from footage."""
    if isinstance(normal, Normal):
        return normal
    if isinstance(normal, str | os.PathLike) and zipfile.is_zipfile(normal):
        with zipfile.ZipFile(normal) as archive:
            if f"{_HEADER}.npy" in archive.namelist():
                return Normal.load(normal)
    return Normal.learn(normal, model, **reading)


def require_rate(clips: Iterable[Clip], fps: float | None) -> None:
    """Refuse recordings in which everything would seem faster or slower than in the normal footage."""
    for clip in clips:
        if clip.fps and fps and not 0.87 < clip.fps / fps < 1.15:
            raise InputError(
                f"{clip.name} is read at {clip.fps:.4g} fps, but the normal footage at {fps:.4g} fps, so "
                "their speeds cannot be compared. Learn with an --fps that both rates are multiples of."
            )


class Unusual:
    """Scores the frames of one recording by how far their patches are from the normal ones."""

    def __init__(self, normal: Normal) -> None:
        self._normal, self._describer = normal, Describer(normal.usual)
        self._trails = {aspect: Trail() for aspect in normal.exemplars}
        self._recovering = 0

    def scores(self, shown: Shown) -> np.ndarray:
        """A score for each cell."""
        cells = np.zeros(grid_of(shown.frame.shape), np.float32)
        if shown.match < _LOST_SHARE * self._normal.least_match:
            self._recovering = SETTLING
            return cells + LOST
        if self._recovering:  # The view is back, and the model takes that for motion.
            self._recovering -= 1
            self._describer = Describer(self._normal.usual)
            return cells
        described = self._describer.describe(shown)
        if shown.age < SETTLING:
            return cells
        for aspect, exemplars in self._normal.exemplars.items():
            patches = described[aspect]
            scores = self._trails[aspect].follow(patches.places, exemplars.scores(patches))
            at = np.minimum(np.rint(patches.places).astype(int), np.array(cells.shape) - 1)
            np.maximum.at(cells, tuple(at.T), scores)
        return ndimage.maximum_filter(cells, 3)


def _digest(model: PredictiveModel) -> str:
    return hashlib.sha256(b"".join(each.tobytes() for each in model.network.get_weights())).hexdigest()


def _pixels(video: Video, frame: Frame, size: tuple[int, int]) -> np.ndarray:
    """A frame as floats, at a size. A prepared set is read at its own."""
    return resize(video.frame_format.to_network(frame.pixels), size, "stretch")


def _usual_picture(video: Video, size: tuple[int, int], sharp: tuple[int, int] | None) -> Usual:
    """The median of frames from all through the footage."""
    kept: list[list[np.ndarray]] = []
    step = 1
    for number, frame in enumerate(itertools.chain.from_iterable(clip.frames for clip in video.clips)):
        if number % step == 0:
            given = _pixels(video, frame, sharp or size)
            cells = in_cells(resize(given, size, "stretch"), grid_of(size, FINE))
            kept.append([cells, grey_of(given)] if sharp else [cells])
        if len(kept) == 2 * _USUAL_FRAMES:
            kept, step = kept[::2], 2 * step
    with warnings.catch_warnings(action="ignore"):  # about pixels that are always missing
        medians = [np.nan_to_num(np.nanmedian(each, axis=0)) for each in zip(*kept, strict=True)]
    return Usual(medians[0], medians[1] if sharp else None)


def _described(
    video: Video, given_size: tuple[int, int], size: tuple[int, int], usual: Usual
) -> tuple[list[list[dict[str, Patches]]], list[float]]:
    """The patches of each frame of each recording, and each frame's match, once the model has settled."""
    matches: list[float] = []
    stream, recordings = (
        NetworkStream(video.model, units_to_describe(video.model.network.cell), shrink=False),
        [],
    )
    with frame_bar(0, "Learning what is normal") as bar:
        for clip in video.clips:
            stream.reset()
            view, describer, frames = View(usual.cells, video.frame_format), Describer(usual), []
            pixels = (_pixels(video, frame, given_size) for frame in video.ahead(clip.frames))
            for shown in video.ahead(view.show(stream, each, size, age) for age, each in enumerate(pixels)):
                frames.append(describer.describe(shown))
                matches += [shown.match] if shown.age >= SETTLING else []
                bar.update()
            recordings.append(frames[SETTLING:])
    return recordings, matches
