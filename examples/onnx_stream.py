"""Stream a video through a model from `precnet export`, with ONNX Runtime and PyAV and no Keras."""

import argparse
import itertools
import json

import av
import numpy as np
import onnxruntime
from PIL import Image, ImageOps

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a .onnx file of a colour model")
parser.add_argument("video")
args = parser.parse_args()

session = onnxruntime.InferenceSession(args.model)
trained = json.loads(session.get_modelmeta().custom_metadata_map["frame_format"])
state = {each.name: np.zeros(each.shape, "float32") for each in session.get_inputs() if each.name != "frame"}
wanted = ["prediction", *(f"next_{name}" for name in state)]

prediction = None
with av.open(args.video) as video:
    rate = float(video.streams.video[0].average_rate or 10)
    every = max(1, round(rate / (trained["fps"] or 10)))
    for decoded in itertools.islice(video.decode(video=0), 0, None, every):
        image = ImageOps.fit(
            decoded.to_image(), (trained["width"], trained["height"]), Image.Resampling.BICUBIC
        )
        frame = np.asarray(image, "float32")[None] / 255
        if prediction is not None:
            print(f"{decoded.time:.2f} s: MSE {np.mean((prediction - frame) ** 2):.5f}")
        prediction, *after = session.run(wanted, {"frame": frame, **state})
        state = dict(zip(state, after, strict=True))
