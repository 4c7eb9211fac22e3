"""Steer a simulated camera towards a goal picture, by asking a model what each steering would show.

    python examples/plan_steering.py run --picture futures.png

The model must have learned from `precnet simulate --steering`. At every frame the planner forecasts the rest
of the way for several rates of turn, and takes the one whose last frame is nearest to the goal.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import precnet_keras as pk
from precnet_keras.data_utils import sinav
from precnet_keras.visualization.colours import frame_image
from precnet_keras.visualization.panels import Panel, strip

SEEN, AHEAD = 6, 5
RATES = np.linspace(-24, 24, 13)  # degrees a second, to the left
REACHED = 1.5  # degrees from the goal's bearing


def drive(world: sinav.World, rates: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """The frames and their signals, with these rates after the frames seen and then none."""
    steering = np.zeros(SEEN + AHEAD)
    steering[SEEN : SEEN + len(rates)] = rates
    frames = list(sinav.render(sinav.steered(world, steering), channels=["signals"]).frames)
    return np.stack([each.pixels for each in frames]), np.stack([each.extras["signals"] for each in frames])


def futures(
    model: pk.PredictiveModel, world: sinav.World, taken: list[float], rates: np.ndarray
) -> np.ndarray:
    """For each rate, the frames that are left if it is held from now on."""
    (frames, signals), now, stream = drive(world, taken), SEEN + len(taken), pk.Stream(model)
    for frame, next_row in zip(frames[:now], signals[1:], strict=False):
        stream.observe(frame, next_row)
    plans = (signals[now:] + np.array([np.radians(rate), 0]) for rate in rates)
    return np.stack([stream.forecast(len(plan), plan) for plan in plans])


def miss(model: pk.PredictiveModel, world: sinav.World, secret: float) -> float:
    """How many degrees the planner ends from the view that a secret rate leads to."""
    goal, taken = drive(world, [secret] * AHEAD)[0][-1] / 255, []
    for _ in range(AHEAD):
        errors = np.square(futures(model, world, taken, RATES)[:, -1] - goal).mean(axis=(1, 2, 3))
        taken.append(RATES[errors.argmin()])
    return abs(sum(taken) - AHEAD * secret) / world.settings.fps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--worlds", type=int, default=10)
    parser.add_argument("--picture", type=Path, help="also draw three futures of the first world")
    args = parser.parse_args()
    model = pk.load_model(args.model)
    size = model.frame_format.height, model.frame_format.width
    settings = sinav.Settings(size, SEEN + AHEAD, speed=(0, 6), pan=0)
    worlds = [sinav.make_world(number, settings, split="test", seed=1) for number in range(args.worlds)]

    random, reached = np.random.default_rng(0), 0
    for world in worlds:
        secret = random.choice([-1, 1]) * random.uniform(8, 20)
        off = miss(model, world, secret)
        reached += off <= REACHED
        away = secret * AHEAD / settings.fps
        print(f"{world.name}: the goal lay {away:+.1f} degrees away, and was missed by {off:.1f}.")
    print(f"It came within {REACHED} degrees in {reached} of {len(worlds)} worlds.")

    if args.picture:
        last, rows = Panel(drive(worlds[0], [])[0][SEEN - 1]), []
        for name, rate in (("Left", RATES[-1]), ("Straight", 0), ("Right", RATES[0])):
            [forecast], actual = (
                futures(model, worlds[0], [], np.array([rate])),
                drive(worlds[0], [rate] * AHEAD)[0],
            )
            rows.append(
                (name, [last, *(Panel(frame_image(x), "", True) for x in forecast[::2]), Panel(actual[-1])])
            )
        headings = [
            "Last seen",
            *(f"Forecast +{ahead}" for ahead in range(1, AHEAD + 1, 2)),
            f"Actual +{AHEAD}",
        ]
        Image.fromarray(strip(headings, rows)).save(args.picture)


if __name__ == "__main__":
    main()
