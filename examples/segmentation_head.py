"""Give PreludeNet a segmentation head, as its paper proposes, and train it on the simulator's labels.

Make the data first: precnet simulate --out labelled --worlds 300 --frames 8 --size 32x104 --channels labels
"""

import argparse

import keras
import matplotlib.pyplot as plt
import numpy as np
from keras import ops

import precnet_keras as pk
from precnet_keras.data_utils import sinav
from precnet_keras.layers import Convolution, PreludeNet, PreludeNetCell, Unit

CLASSES = len(sinav.Label)


class SegmentingCell(PreludeNetCell):
    """The unit `labels` holds a logit for each class, read from the finest block of the depth decoder."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.classifier = Convolution([self.D_sizes[0]], CLASSES, 3, name="classifier")

    def units(self):
        return super().units() | {"labels": Unit(0, CLASSES, sees_frame=self.depth_delayed)}

    def predict(self, state):
        state, units = super().predict(state)
        units.tap("labels", self.classifier.convolve(units["Rd0"]))
        return state, units


@keras.saving.register_keras_serializable(package="examples")
class SegmentingNet(PreludeNet):
    cell_class = SegmentingCell


@keras.saving.register_keras_serializable(package="examples")
class SegmentationHead(pk.Head):
    unit, metric_name, baseline_name = "labels", "pixel error", "each pixel's commonest label"

    def loss(self, output, target, frames):
        return ops.mean(ops.sparse_categorical_crossentropy(target, output, from_logits=True), axis=(2, 3))

    def metric(self, output, target):
        return ops.mean(ops.cast(ops.argmax(output, -1) != ops.cast(target, "int32"), "float32"), axis=(1, 2))

    def mirrored(self, target):
        return target[:, :, ::-1]

    def fit_baseline(self, frames, recordings):
        return np.mean([np.eye(CLASSES)[self.read(frames, r.start, r.start + 1)[0]] for r in recordings], 0)


pk.register_preset(
    "segmenting",
    SegmentingNet,
    recipes=("depth_cpu", "depth_accelerator"),
    heads=[SegmentationHead(), pk.DepthHead(weight=1.0, error="log")],
    stack_sizes=(3, 12, 24),
    depth_stack_sizes=(12, 24),
    depth_delayed=True,
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a set that holds labels")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--out", default="segmentation", help="the run folder")
    args = parser.parse_args()
    model = pk.train(args.data, args.out, preset="segmenting", steps=args.steps).model

    settings = sinav.Settings(size=(model.frame_format.height, model.frame_format.width), frames=6)
    _, rows = plt.subplots(
        3, 3, figsize=(9, 3.4), layout="constrained", subplot_kw={"xticks": [], "yticks": []}
    )
    for seed, row in enumerate(rows):
        frames = list(
            sinav.render(sinav.make_world(seed, settings, split="test"), channels=["labels"]).frames
        )
        logits = pk.probe(model, [[frame.pixels for frame in frames]], "labels")["labels"][0, -1]
        for axes, image in zip(
            row, (frames[-1].pixels, frames[-1].extras["labels"], logits.argmax(-1)), strict=True
        ):
            axes.imshow(image, cmap="tab10", vmin=0, vmax=9, interpolation="nearest")
    for axes, title in zip(rows[0], ("An unseen world", "True labels", "The head's labels"), strict=True):
        axes.set_title(title)
    plt.savefig(f"{args.out}/labels.png")
