"""Train the weights of `preludenet_motion` that the package ships, on the simulator alone.

Parallax needs no weights, so it is measured once. Many clips then play side by side, each with its own state,
and a step moves a few of them on by one frame. So the network learns from the states that it really reaches,
at the cost of one frame each. The same command goes on from the newest stage in the output folder.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from depth_clips import FIRST_JAM, TALL, WIDE, cached_clip, size_of
from keras import ops, tree

import precnet_keras as pk
from precnet_keras.backend.current import BACKEND
from precnet_keras.checkpoints import save_model
from precnet_keras.data_utils import FrameFormat
from precnet_keras.layers import Units
from precnet_keras.layers.fast_conv.mode import fast_conv
from precnet_keras.layers.parallax.camera import Camera
from precnet_keras.layers.parallax.measurement import Measurement, Track, measure
from precnet_keras.layers.parallax.network import PreludeNetMotionCell, log_inverse_depth
from precnet_keras.optimizers import KernelMuon

BATCH, PLAYING, STAGE_STEPS = 4, 64, 1000
PEAK_RATE, WARM_UP, WEIGHT_DECAY = 2.5e-3, 100, 0.1
CARRIED = ("log_inverse", "doubt", "R")


def learning_rate(step: int, cycles: Sequence[int]) -> float:
    """A cycle holds its peak for a third of its steps, and falls to zero. The next peaks half as high."""
    peak = PEAK_RATE
    for stages in cycles:
        if step < (length := stages * STAGE_STEPS):
            break
        step, peak = step - length, peak / 2
    return peak * min(1, 1.5 * (1 - step / length))


def camera_of(clip: dict[str, np.ndarray]) -> Camera:
    height, width = clip["frames"].shape[1:3]
    focal = width / 2 / np.tan(np.radians(clip["fov"]) / 2)
    return Camera(*(np.full((1, 1, 1, 1), value, "float32") for value in (focal, height, width)))


_measure = BACKEND.compiled(measure, True)


def measured_clip(number: int, cache: Path) -> dict[str, np.ndarray]:
    """A clip with its parallax, which no weight changes, and so is measured once."""
    clip, path = cached_clip(number, cache), cache / f"parallax_{number:05}.npz"
    if not path.exists():
        camera, track, steps = camera_of(clip), Track.start(1, *clip["frames"].shape[1:3]), []
        for frame in clip["frames"]:
            track, step = _measure(camera, track, frame.mean(axis=-1, dtype="float32")[None, ..., None] / 255)
            steps.append(tree.map_structure(ops.convert_to_numpy, step))
        parts = zip(Measurement._fields, zip(*steps, strict=True), strict=True)
        draft = path.with_suffix(".draft.npz")
        np.savez(draft, **{name: np.concatenate(each).astype("float16") for name, each in parts})
        draft.replace(path)
    return clip | dict(np.load(path))


class Playing:
    """A clip part-way through, mirrored or not, in colours of its own and with its horizon a little off."""

    def __init__(self, rng: np.random.Generator, clip: dict[str, np.ndarray], start: dict[str, Any]) -> None:
        self.clip, self.carried, self.at = clip, start, 0
        self.way, self.tilt = int(rng.choice([-1, 1])), rng.normal(0, 0.006)
        saturation = 0 if rng.random() < 0.15 else rng.uniform(0.2, 1.2)
        order = rng.permutation(3) if rng.random() < 0.25 else np.arange(3)
        mix = saturation * np.eye(3)[order] + (1 - saturation) / 3
        self.colours = (mix * rng.uniform(0.88, 1.12, 3) if saturation else mix).astype("float32")
        self.curve = ((np.arange(256) / 255) ** rng.uniform(0.8, 1.6)).astype("float32")

    def example(self) -> dict[str, Any]:
        """What one step needs, with a batch axis."""
        now, before, way = self.at, max(self.at - 1, 0), self.way

        def read(name: str, at: int = now) -> np.ndarray:
            return self.clip[name][at : at + 1, :, ::way]

        measured = Measurement(*(read(name).astype("float32") for name in Measurement._fields))
        mirror = np.array([way, 1, 1, 1, way, way], "float32")
        return self.carried | {
            "camera": camera_of(self.clip),
            "seen": np.full((1, 1, 1, 1), now, "float32"),
            "frames": [self.curve.take(read("frames", at)) for at in (before, now)],
            "colours": self.colours[None, None],
            "last_motion": read("motion", before) * mirror,
            "depth": read("depth").astype("float32")[..., None],
            "measured": measured._replace(
                motion=measured.motion * mirror,
                horizon=measured.horizon + np.float32(self.tilt),
                flow=measured.flow * np.array([1, way], "float32"),
            ),
        }


def loss_and_state(cell: PreludeNetMotionCell, batch: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """The loss, the Abs Rel within 80 m, and what the clips carry on."""
    before, frame = (ops.clip(each @ batch["colours"], 0, 1) for each in batch["frames"])
    state = cell.initial_state(*frame.shape[:3])
    track = state.track._replace(motion=batch["last_motion"], seen=batch["seen"])
    state = state._replace(
        camera=batch["camera"], track=track, frame=before, **{x: batch[x] for x in CARRIED}
    )
    units = Units()
    state = cell.decode(cell.predict(state)[0], frame, batch["measured"], units)

    truth, near = log_inverse_depth(1 / batch["depth"]), batch["depth"] < 80
    too_far = truth - state.log_inverse
    excess = ops.clip(too_far, 0, 1.5)
    beyond_log = (
        ops.expm1(excess) - excess
    )  # Abs Rel counts a depth that is too far for more than its log does
    doubted = ops.square(state.doubt - ops.log(ops.stop_gradient(ops.abs(too_far)) + 0.02) / 2 - 1)
    errors = ops.abs(too_far) + 0.5 * beyond_log + 0.15 * ops.abs(truth - units["guess"]) + 0.1 * doubted
    relative = ops.sum(ops.where(near, ops.abs(ops.expm1(too_far)), 0.0)) / ops.sum(ops.cast(near, "float32"))
    return ops.mean(ops.where(near, 1.0, 0.4) * errors), relative, {x: getattr(state, x) for x in CARRIED}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the stages")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for 3 GB of simulated clips")
    parser.add_argument("--worlds", type=int, default=1256)
    parser.add_argument(
        "--cycles", type=int, nargs="+", default=[9, 5], help=f"stages of {STAGE_STEPS} steps in each"
    )
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    clips: dict[tuple[int, int], list[dict[str, np.ndarray]]] = {WIDE: [], TALL: []}
    for number in range(args.worlds):
        clips[size_of(number)] += [measured_clip(number, args.cache)] * (1 if number < FIRST_JAM else 2)

    keras.utils.set_random_seed(0)
    model = pk.build_model("preludenet_motion", frame_format=FrameFormat(*WIDE, fps=10.0))
    done = sorted(args.out.glob("stage_[0-9][0-9][0-9].keras"))
    if done:
        model.set_weights(pk.load_model(done[-1]).get_weights())
    cell, weights = model.network.cell, model.trainable_weights
    optimizer = KernelMuon(0.0, momentum=0.9, rms_rate=0.3, weight_decay=WEIGHT_DECAY)
    optimizer.build(weights)

    @tf.function(jit_compile=True)
    def gradients_of(batch: dict[str, Any]) -> Any:
        with fast_conv(True), tf.GradientTape() as tape:
            loss, *rest = loss_and_state(cell, batch)
        return tape.gradient(loss, weights), loss, *rest

    update = tf.function(lambda gradients: optimizer.apply(gradients, weights), jit_compile=True)
    first = int(done[-1].stem[-3:]) if done else 0
    rng = np.random.default_rng(first)
    blank = {size: cell.initial_state(1, *size) for size in clips}
    starts = {
        size: {x: tree.map_structure(np.asarray, getattr(blank[size], x)) for x in CARRIED} for size in clips
    }

    def begin(size: tuple[int, int]) -> Playing:
        return Playing(rng, clips[size][rng.integers(len(clips[size]))], starts[size])

    playing = {size: [begin(size) for _ in range(PLAYING)] for size in clips}
    for stage in range(first, sum(args.cycles)):
        began, scores = time.process_time(), []
        for step in range(stage * STAGE_STEPS, (stage + 1) * STAGE_STEPS):
            warm_up = min(1, (step + 1 - first * STAGE_STEPS) / WARM_UP)
            optimizer.learning_rate = warm_up * learning_rate(step, args.cycles)
            size, chosen = size_of(step), rng.choice(PLAYING, BATCH, replace=False)
            examples = [playing[size][index].example() for index in chosen]
            gradients, *score, carried = gradients_of(
                tree.map_structure(lambda *x: np.concatenate(x), *examples)
            )
            update(gradients)
            scores.append(list(map(float, score)))
            for row, index in enumerate(chosen):
                each = playing[size][index]
                each.carried = tree.map_structure(lambda x, row=row: x.numpy()[row : row + 1], carried)
                each.at += 1
                if each.at == len(each.clip["frames"]):
                    playing[size][index] = begin(size)
        save_model(model, args.out / f"stage_{stage + 1:03}.keras")
        (loss, relative), seconds = np.mean(scores, axis=0), time.process_time() - began
        print(f"Stage {stage + 1}: loss {loss:.4f}, Abs Rel {relative:.3f}, {seconds:.0f} s", flush=True)

    every = np.minimum([clip["depth"][-1, ::2, ::2] for clip in clips[WIDE]], 80).astype("float32")
    save_model(model.variant(mean_depth=every.mean(axis=0)), args.out / "preludenet_motion.keras")


if __name__ == "__main__":
    main()
