"""How each level's error units answer a picture that comes and goes, in a trained and an untrained model."""

import argparse

import keras
import numpy as np
import skimage.data
from matplotlib.figure import Figure
from skimage.transform import resize

import precnet_keras as pk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="precnet_motion")
parser.add_argument("--side", type=int, default=64, help="of the pictures, in pixels")
parser.add_argument("--out", default="on_off_responses.png")
args = parser.parse_args()

trained = pk.load_model(args.model)
keras.utils.set_random_seed(0)
untrained = type(trained).from_config(trained.get_config())

# Grey, one long showing, grey, and then six short ones.
shown = np.array([0] * 8 + [1] * 10 + [0] * 10 + [1, 1, 0, 0] * 6)
photos = [skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee(), skimage.data.rocket()]
pictures = np.stack([resize(photo, (args.side, args.side)) for photo in photos])
clips = np.where(shown[:, None, None, None], pictures[:, None], 0.5)

errors = trained.network.cell.error_units
figure = Figure(figsize=(9, 1.9 * len(errors)), layout="constrained")
plots = figure.subplots(len(errors), sharex=True, squeeze=False)[:, 0]
for label, model in [("trained", trained), ("untrained", untrained)]:
    recording = pk.probe(model, clips, errors, reduce="mean")
    for plot, name in zip(plots, errors, strict=True):
        plot.plot(np.arange(2, len(shown)), recording[name].mean(axis=(0, 2))[2:], ".-", label=label)
        plot.set_ylabel(f"Mean of {name}")
for plot in plots:
    for frame in np.flatnonzero(shown):
        plot.axvspan(frame - 0.5, frame + 0.5, color="0.9", linewidth=0, zorder=0)
plots[0].legend()
plots[-1].set_xlabel("Frame (shaded: the picture is on)")
figure.savefig(args.out, dpi=90)
