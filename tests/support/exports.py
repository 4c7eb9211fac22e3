"""Run an export along some frames."""

import numpy as np


def stream(step, shapes, frames):
    state = {name: np.zeros(shape, "float32") for name, shape in shapes.items() if name != "frame"}
    for frame in frames:
        outputs = step({"frame": frame[None], **state})
        state = {name: outputs[f"next_{name}"] for name in state}
        yield outputs


def onnx_stream(path, frames):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names, shapes = [x.name for x in session.get_outputs()], {x.name: x.shape for x in session.get_inputs()}
    return stream(lambda feed: dict(zip(names, session.run(names, feed), strict=True)), shapes, frames)
