"""Measure a depth model's odometry and its streaming speed: python benchmarks/depth.py [DRIVE ...]"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image

import precnet_keras as pk
from precnet_keras.data_utils import sinav

SETTLED = 5  # frames that are seen but not scored


def step_errors(model: pk.PredictiveModel, drive: Path) -> np.ndarray:
    """The relative error of each step's length, for pictures beside a `poses.txt` like KITTI's."""
    stream, places = pk.DepthStream(model), []
    for file in sorted(path for path in drive.iterdir() if path.suffix.lower() in (".jpg", ".png")):
        stream.step(np.asarray(Image.open(file).convert("RGB")))
        places.append(stream.pose[:3, 3])
    truth = np.loadtxt(drive / "poses.txt").reshape(-1, 3, 4)[:, :, 3]
    ours, true = (np.linalg.norm(np.diff(each, axis=0), axis=1) for each in (places, truth))
    return np.abs(ours / true - 1)[SETTLED - 1 :]


def frames_a_second(model: pk.PredictiveModel) -> tuple[float, float]:
    """How fast a drive at 128x416 streams once it is compiled: by the clock, and by processor time."""
    world = sinav.make_world(0, sinav.Settings((128, 416), frames=30, speed=(5, 15), pan=0), split="test")
    first, *frames = (frame.pixels for frame in sinav.render(world, channels=()).frames)
    stream = pk.DepthStream(model)
    stream.observe(first)
    clock, processor = time.perf_counter(), time.process_time()
    for frame in frames:
        stream.observe(frame)
    return len(frames) / (time.perf_counter() - clock), len(frames) / (time.process_time() - processor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drives", nargs="*", type=Path, help="folders of frames, each with a poses.txt")
    parser.add_argument("--model", default="preludenet_motion")
    args = parser.parse_args()
    model = pk.load_model(args.model)
    for drive in args.drives:
        errors = step_errors(model, drive)
        print(
            f"{drive.name}: steps are off {np.median(errors):.1%} in the median, {errors.max():.1%} at most"
        )
    print(
        "128x416: {:.0f} frames a second, or {:.0f} for each second of processor time".format(
            *frames_a_second(model)
        )
    )


if __name__ == "__main__":
    main()
