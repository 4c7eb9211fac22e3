"""Train `precnet_small_everyday` or `prednet_small_everyday`: a paper's network and loss on everyday clips.

The run is cut into stages. Each leaves its weights in the output folder and starts the optimiser afresh, so
the same command goes on from the newest stage and gives the same weights as an unbroken run. The stages
form cycles of the learning rate. Every cycle ends on a finished model, and a further cycle builds on it.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
from everyday_clips import EverydayClips

import precnet_keras as pk
from precnet_keras.checkpoints import save_model
from precnet_keras.data_utils import FrameFormat
from precnet_keras.optimizers import KernelMuon

BATCH, STAGE_STEPS = 4, 500
PEAK_RATE, WEIGHT_DECAY = 1.5e-3, 0.1
WARM_UP, STAGE_WARM_UP = 150, 10  # steps


def learning_rate(step: int, cycles: Sequence[int]) -> float:
    """In each cycle: a warm-up, the peak until half-way, and then a straight line down to zero."""
    for stages in cycles:
        if step < (length := stages * STAGE_STEPS):
            break
        step -= length
    warm_up = min(1, (step + 1) / WARM_UP, (step % STAGE_STEPS + 1) / STAGE_WARM_UP)
    return PEAK_RATE * warm_up * min(1, 2 * (1 - step / length))


def batch(clips: EverydayClips, step: int) -> np.ndarray:
    """The step's number alone fixes its clips, so both networks see the same ones."""
    rng = np.random.default_rng(step)
    return np.stack([clips.draw(rng) for _ in range(BATCH)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=["precnet_small", "prednet_small"])
    parser.add_argument("footage", type=Path, help="a folder of videos")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the stages")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for 4 GB of decoded footage")
    parser.add_argument(
        "--cycles", type=int, nargs="+", default=[16, 48], help=f"stages of {STAGE_STEPS} steps in each"
    )
    args = parser.parse_args()

    clips = EverydayClips(args.footage, args.cache)
    keras.utils.set_random_seed(0)
    model = pk.build_model(args.preset, frame_format=FrameFormat(fps=10.0))
    done = sorted(args.out.glob(f"{args.preset}_[0-9][0-9][0-9].keras"))
    first = int(done[-1].stem[-3:]) if done else 0
    if done:
        model.set_weights(pk.load_model(done[-1]).get_weights())

    trained = model.variant()  # `model` stays uncompiled, so its files hold no optimiser
    optimizer = KernelMuon(0.0, momentum=0.9, rms_rate=0.3, weight_decay=WEIGHT_DECAY)
    trained.compile(optimizer, jit_compile=True)
    for stage in range(first, sum(args.cycles)):
        for variable in optimizer.variables:
            variable.assign(keras.ops.zeros_like(variable))
        began, losses = time.process_time(), []
        for step in range(stage * STAGE_STEPS, (stage + 1) * STAGE_STEPS):
            optimizer.learning_rate = learning_rate(step, args.cycles)
            trained.reset_metrics()
            losses.append(trained.train_on_batch(batch(clips, step)))
        save_model(model, args.out / f"{args.preset}_{stage + 1:03}.keras")
        seconds = time.process_time() - began
        print(f"Stage {stage + 1}: loss {np.mean(losses):.5f}, {seconds:.0f} s of processor time", flush=True)


if __name__ == "__main__":
    main()
