"""Watch a camera from Python, one frame at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from precnet_keras.anomalies import sudden
from precnet_keras.anomalies.normal import FALSE_ALARMS, Normal, Unusual, as_normal
from precnet_keras.anomalies.patches import units_to_describe
from precnet_keras.anomalies.view import View
from precnet_keras.anomalies.watching import SETTLING, WARM_UP, Shown, show, whole_size
from precnet_keras.catalog.pretrained import DEFAULT
from precnet_keras.data_utils.io.errors import InputError
from precnet_keras.data_utils.loading import Data
from precnet_keras.data_utils.transforms import resize
from precnet_keras.inference.unit_stream import NetworkStream
from precnet_keras.inference.video import Model, as_model
from precnet_keras.layers.frames import as_frames


class Observation(NamedTuple):
    """A frame's score, which is the highest value of its (height, width) map of scores."""

    score: float
    map: np.ndarray


class Monitor:
    """Scores a camera's frames as they come, in constant memory.

    Args:
        normal: A `Normal`, a file that holds one, or footage to learn one from. With it, a frame scores by
            how much it differs from that footage. Without it, a frame scores by how sudden it is.
        false_alarms: With `normal`, how many an hour `threshold` is to allow.
        size: Without `normal`, the size at which the model sees a frame. By default, the whole frame is
            shrunk to the scale that the model was trained on.

    Attributes:
        threshold: The score from which a frame counts as an event.
        frame, prediction: The latest frame at the model's size, and what the model had predicted for it.
    """

    frame: np.ndarray
    prediction: np.ndarray

    def __init__(
        self,
        model: Model = DEFAULT,
        normal: Normal | Data | None = None,
        *,
        false_alarms: float | None = None,
        size: tuple[int, int] | None = None,
    ) -> None:
        self._model, self._size = as_model(model), size
        self.normal = None if normal is None else as_normal(normal, self._model, size=size)
        self.threshold = sudden.THRESHOLD
        if self.normal:
            self._model = self.normal.model_for(self._model)
            self._size = self.normal.frame_format.height, self.normal.frame_format.width
            self.threshold = self.normal.threshold(FALSE_ALARMS if false_alarms is None else false_alarms)
        elif false_alarms is not None:
            raise InputError("A rate of false alarms needs normal footage to measure it on. Pass --normal.")
        self._stream = NetworkStream(self._model, units_to_describe(self._model.network.cell), shrink=False)
        self.reset()

    def reset(self) -> None:
        """Start on another recording. Its first ten frames are a warm-up, and score 0."""
        self._scorer = Unusual(self.normal) if self.normal else sudden.Novelty()
        self._view = View(self.normal.usual.cells, self.normal.frame_format) if self.normal else None
        self._seen = 0
        self.skip()

    def skip(self) -> None:
        """Say that frames were lost, so that the jump is no event. The next four frames score 0."""
        self._stream.reset()
        self._age = 0

    def observe(self, frame: ArrayLike) -> Observation:
        """Score the next frame, which is (height, width, channels) of any size: uint8, or floats in [0, 1].

        Frames must come at the rate of the normal footage, `normal.frame_format.fps`, or else at the model's.
        """
        return self.score(self.show(frame), np.shape(frame)[:2])

    def show(self, frame: ArrayLike) -> Shown:
        """The network's half of `observe`. One thread may show frames while another scores earlier ones."""
        pixels = self._stream.checked(np.atleast_3d(as_frames(frame)), "height, width")
        size = self._size or whole_size((pixels.shape[0], pixels.shape[1]), self._model)
        if self.normal and self._view:
            given = resize(pixels, self.normal.reading_size, "stretch")
            shown = self._view.show(self._stream, given, size, self._age)
        else:
            shown = show(self._stream, pixels, size, self._age)
        self._age += 1
        return shown

    def score(self, shown: Shown, size: Sequence[int]) -> Observation:
        """The other half of `observe`, with a map of `size`. Frames must be scored in the order shown."""
        self.frame, self.prediction = shown.actual, shown.predicted
        cells = self._scorer.scores(shown)
        if self._seen < WARM_UP or shown.age < SETTLING:
            cells = np.zeros_like(cells)
        self._seen += 1
        rows, columns = (
            np.arange(side) * count // side for side, count in zip(size, cells.shape, strict=True)
        )
        return Observation(float(cells.max()), cells[:, columns][rows])
