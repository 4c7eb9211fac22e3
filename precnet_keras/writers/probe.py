"""Record a model's units along footage, into labelled arrays."""

from pathlib import Path
from typing import Any

import numpy as np

from precnet_keras.data_utils.loading import Data
from precnet_keras.inference.unit_stream import UnitStream, allocate
from precnet_keras.inference.video import Video
from precnet_keras.models.predictive import PredictiveModel
from precnet_keras.writers import formats
from precnet_keras.writers.outputs import new_outputs


def write_units(model: PredictiveModel, stream: UnitStream, source: Data, out: Path, **reading: Any) -> int:
    """Write a `.npz` and return its number of frames. `reading` goes to `Video`."""
    with new_outputs([out], [".npz"]) as [draft]:
        # A first pass counts the frames, so that a recording too large is refused at the first step.
        [clip] = Video(model, source, **reading).clips
        stamps = [(frame.index, np.nan if frame.seconds is None else frame.seconds) for frame in clip.frames]
        reading.update(recording=clip.name, report=lambda _: None)
        video = Video(model, source, **reading)
        arrays: dict[str, Any] = {}
        for t, each in enumerate(video.run(stream, count=len(stamps))):
            arrays = arrays or allocate(each.units, len(stamps))
            for name, value in each.units.items():
                arrays[name][t] = value
        # A map has three axes and a reduced one has one, so an even number includes the iterations.
        axes = [
            "frame",
            *["iteration"] * (1 - value.ndim % 2),
            *["row", "column"] * (value.ndim > 2),
            "channel",
        ]
        numbers, seconds = zip(*stamps, strict=True)
        formats.save_npz(arrays | {"frame": numbers, "seconds": seconds, "axes": axes}, draft)
    return len(stamps)
