"""Train PreCNet, single-LSTM PreCNet and PredNet of about equal size for equal steps, and print one table."""

import argparse
import sys
from functools import partial
from pathlib import Path

import precnet_keras as pk

PRESETS = ["precnet_tiny", "precnet_single_lstm_tiny", "prednet_tiny"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train", help="footage to train on")
parser.add_argument("test", help="footage to score on")
parser.add_argument("--steps", type=int, default=1500)
parser.add_argument("--presets", nargs="+", default=PRESETS)
parser.add_argument("--out", type=Path, default=Path("comparison"), help="a folder for the runs")
args = parser.parse_args()

models = {}
for preset in args.presets:
    report = partial(print, file=sys.stderr)
    model = pk.train(
        args.train, args.out / preset, preset=preset, recipe="cpu", steps=args.steps, report=report
    ).model
    models[preset] = model
print(pk.evaluate(models, args.test).to_markdown())
