"""Train `precnet_motion` for several horizons. It needs TensorFlow.

Many shots play side by side, each with the network's state for it. A step takes a few of them three frames
further, and learns from those predictions and from the forecast that follows. So the network learns in the
settled state in which it is used, and no work goes into warming up.

The run is cut into stages. Each leaves its weights in the output folder, and the same command goes on from
the newest.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from jitter import train_sway
from keras import ops, tree
from motion_shots import HEIGHT, WIDTH, Shot, Shots

import precnet_keras as pk
from precnet_keras.backend.current import BACKEND
from precnet_keras.checkpoints import save_model
from precnet_keras.data_utils import FrameFormat
from precnet_keras.layers.fast_conv.mode import fast_conv
from precnet_keras.layers.frames import without_missing
from precnet_keras.layers.rollout import Readout, Rollout
from precnet_keras.layers.warping.maps import grey
from precnet_keras.models.losses import miscalibration, rough_ssim
from precnet_keras.optimizers import KernelMuon

BATCH, PLAYING, STAGE_STEPS = 4, 96, 500
SEEN, AHEAD = 3, 4  # frames in a step: real ones, and forecast ones beyond the next
PEAK_RATE, WEIGHT_DECAY, WARM_UP = 2.5e-3, 0.05, 60
FAR_WEIGHT, SSIM_WEIGHT, UNCERTAINTY_WEIGHT, CUT_WEIGHT = 0.7, 3.0, 0.05, 0.1
FLOOR = 5e-6  # a squared error that is not worth lowering


@dataclass
class Playing:
    """A shot, the number of its next frame, where it ends, and the state that has seen the frames before."""

    shot: Shot
    at: int
    stop: int
    state: Any


def make_step(model: pk.PredictiveModel, optimizer: keras.Optimizer) -> Any:
    """The compiled training step."""
    rollout = Rollout(model.network.cell, {name: Readout(name) for name in ("Ahat0", "uncertainty")})
    weights = model.trainable_weights
    like = dict.fromkeys(("mse", "ssim", "miscalibration", "continuity"), np.zeros(BATCH, "float32"))

    def play(kernels: Any, state: Any, frames: Any, targets: Any, extrapolate: bool) -> Any:
        def one(state: Any, t: Any) -> Any:
            state, units = rollout.step(kernels, state, frames[t], extrapolate)
            actual, predicted = without_missing(targets[t], units["Ahat0"])
            return state, {
                "mse": ops.mean(ops.square(predicted - actual), axis=(1, 2, 3)),
                "ssim": rough_ssim(grey(actual), grey(predicted)),
                "miscalibration": miscalibration(targets[t], units["Ahat0"], units["uncertainty"]),
                "continuity": state.memory.continuity[:, 0, 0, 0],
            }

        return BACKEND.scan(one, state, targets.shape[0], like)

    @tf.function(jit_compile=True, autograph=False)
    @fast_conv(True)
    def step(state: Any, frames: Any, targets: Any, continues: Any, skipped: Any) -> Any:
        """`skipped` frames are forecast, without learning, before the last `AHEAD` targets."""
        with tf.GradientTape() as tape:
            kernels = rollout.kernels()
            state, near = play(kernels, state, frames, targets[:SEEN], False)
            with tape.stop_recording():
                _, later = tf.while_loop(
                    lambda t, _: t < skipped,
                    lambda t, s: (t + 1, rollout.step(kernels, s, frames[0], True)[0]),
                    (0, state),
                )
            later = later._replace(
                R=[ops.where(skipped > 0, a, b) for a, b in zip(later.R, state.R, strict=True)]
            )
            _, far = play(kernels, later, targets[SEEN:], targets[SEEN:], True)

            # The logarithm makes calm shots count as much as busy ones.
            errors = ops.stack(
                [ops.mean(ops.log(ops.mean(each["mse"], axis=0) + FLOOR)) for each in (near, far)]
            )
            ssim, doubt = (
                ops.mean(near[key]) + FAR_WEIGHT * ops.mean(far[key]) for key in ("ssim", "miscalibration")
            )
            judged = near["continuity"]
            cuts = -ops.mean(ops.log(ops.where(continues, judged, 1 - judged) + 1e-4))
            loss = (
                errors[0]
                + FAR_WEIGHT * errors[1]
                - SSIM_WEIGHT * ssim
                + UNCERTAINTY_WEIGHT * doubt
                + CUT_WEIGHT * cuts
            )
        optimizer.apply(tape.gradient(loss, weights), weights)
        return state, ops.concatenate([errors, ops.stack([ssim / (1 + FAR_WEIGHT), cuts])])

    return step


def advance(
    step: Any, playing: list[Playing], shots: Shots, blank: Any, rng: np.random.Generator
) -> np.ndarray:
    """One step on shots of its choice, which it moves on. Returns the scores."""
    skipped = rng.choice([0, rng.integers(1, 9), rng.integers(9, 26)], p=[0.86, 0.09, 0.05])
    left = np.array([each.shot.length - each.at - SEEN - AHEAD - 1 for each in playing])
    skipped = min(skipped, np.sort(left)[-2 * BATCH])
    chosen = [playing[i] for i in rng.choice(np.flatnonzero(left >= skipped), BATCH, replace=False)]
    times = [*range(SEEN + 1), *range(SEEN + 1 + skipped, SEEN + 1 + skipped + AHEAD)]
    clips = np.array([[each.shot.frame(each.at + t) for each in chosen] for t in times], "float32")
    continues = np.array([[each.at + t > 0 for each in chosen] for t in range(SEEN)])
    state = tree.map_structure(lambda *parts: np.concatenate(parts), *(each.state for each in chosen))
    state, scores = step(state, clips[:SEEN], clips[1:], continues, np.array(skipped, "int32"))
    state = tree.map_structure(np.asarray, state)
    for i, each in enumerate(chosen):
        each.at, each.state = each.at + SEEN, tree.map_structure(lambda x, i=i: x[i : i + 1].copy(), state)
        if each.at >= each.stop:  # Half of the shots follow the one before with a cut.
            vars(each).update(vars(begin(shots, each.state if rng.random() < 0.5 else blank, rng)))
    return np.asarray(scores)


def begin(shots: Shots, state: Any, rng: np.random.Generator) -> Playing:
    shot = shots.draw(rng)
    return Playing(shot, 0, min(shot.length - SEEN - AHEAD, rng.integers(10, 28)), state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="a folder with a folder of videos for each source")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the stages")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for 4 GB of decoded footage")
    parser.add_argument("--stages", type=int, default=16, help=f"each has {STAGE_STEPS} steps")
    parser.add_argument("--hold-out", nargs="*", default=(), help="sources to leave out, to validate on")
    args = parser.parse_args()

    shots = Shots(args.footage, args.cache, args.hold_out)
    keras.utils.set_random_seed(0)
    model = pk.build_model("precnet_motion", frame_format=FrameFormat(fps=10.0))
    cell = model.network.cell
    done = sorted(args.out.glob("stage_[0-9][0-9][0-9].keras"))
    first = int(done[-1].stem[-3:]) if done else 0
    if done:
        model.set_weights(pk.load_model(done[-1]).get_weights())
    else:
        train_sway(cell.sway, np.random.default_rng(0), paths=30_000, epochs=6)

    cell.sway.trainable = False
    optimizer = KernelMuon(0.0, momentum=0.9, rms_rate=0.3, weight_decay=WEIGHT_DECAY)
    optimizer.build(model.trainable_weights)
    step, rng = make_step(model, optimizer), np.random.default_rng(first)
    cell.sway.trainable = True
    blank = tree.map_structure(np.asarray, cell.initial_state(1, HEIGHT, WIDTH))
    playing = [begin(shots, blank, rng) for _ in range(PLAYING)]
    for stage in range(first, args.stages):
        began, scores = time.process_time(), []
        for count in range(stage * STAGE_STEPS, (stage + 1) * STAGE_STEPS):
            warm_up, left = (
                (count + 1 - first * STAGE_STEPS) / WARM_UP,
                1 - count / (args.stages * STAGE_STEPS),
            )
            optimizer.learning_rate = PEAK_RATE * min(1, warm_up, left / 0.6)
            scores.append(advance(step, playing, shots, blank, rng))
        save_model(model, args.out / f"stage_{stage + 1:03}.keras")
        near, far, ssim, cuts = np.mean(scores, axis=0)
        print(
            f"Stage {stage + 1}: log MSE {near:.3f} next and {far:.3f} further, SSIM {ssim:.3f}, "
            f"cuts {cuts:.3f}, {time.process_time() - began:.0f} s of processor time",
            flush=True,
        )


if __name__ == "__main__":
    main()
