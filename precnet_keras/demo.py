"""The packaged models on a simulated drive."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from precnet_keras.catalog.pretrained import DEFAULT, DEPTH
from precnet_keras.checkpoints import load_model
from precnet_keras.data_utils import sinav
from precnet_keras.data_utils.io.progress import note
from precnet_keras.data_utils.sinav.route import CAMERA_HEIGHT
from precnet_keras.depth import DepthStream
from precnet_keras.evaluation import FrameReport, evaluate
from precnet_keras.inference.video import Video
from precnet_keras.visualization.colours import depth_image, frame_image
from precnet_keras.visualization.layouts import error_panel
from precnet_keras.visualization.panels import Panel, compose, with_scale
from precnet_keras.writers import formats
from precnet_keras.writers.outputs import new_outputs

_CLIPS, _START, _FORECAST = 3, 3, 5
_DRIVE = sinav.Settings(size=(128, 416), frames=_CLIPS * 11, speed=(5, 10), pan=10)


def demo(out: Path, seed: int = 0) -> FrameReport:
    """Write `demo.gif` into the new folder `out`, and return the next-frame scores."""
    note("Simulating a world that no model has seen...")
    world = sinav.make_world(seed, _DRIVE, split="test")
    frames = np.stack([frame.pixels for frame in sinav.render(world, channels=()).frames])
    note("Predicting it...")
    model, depth = (
        load_model(DEFAULT),
        DepthStream(load_model(DEPTH), fov=_DRIVE.fov, camera_height=CAMERA_HEIGHT),
    )

    def pictures() -> Iterator[np.ndarray]:
        for frame in frames[:_START]:
            depth.step(frame)
        video = Video(model, frames, size=_DRIVE.size)
        stream = video.forecaster.stream(["Ahat0"])
        for each in video.run(stream, _START, len(frames) - _START - _FORECAST, _FORECAST):
            assert each.actual is not None
            actual, predicted = frame_image(each.actual), frame_image(each.units["Ahat0"])
            metres = depth.step(predicted if each.ahead else actual)["depth"][..., 0]
            above = [
                Panel(actual, "Actual, unseen" if each.ahead else "Actual"),
                Panel(predicted, f"Forecast +{each.ahead}" if each.ahead else "Predicted", each.ahead > 0),
            ]
            below = [
                Panel(depth_image(metres), "Depth" if depth.scale_known else "Depth, of unknown scale"),
                error_panel(each.actual, each.units["Ahat0"]),
            ]
            yield from [with_scale(compose([above, below]))] * (3 if each.ahead else 1)

    with new_outputs([out]) as [folder]:
        folder.mkdir()
        formats.write(pictures(), {folder / "demo.gif": np.asarray}, lambda: _DRIVE.fps)
        return evaluate({DEFAULT: model}, frames.reshape(_CLIPS, -1, *frames.shape[1:]))
