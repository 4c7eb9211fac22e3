"""Run an export along some frames."""

import numpy as np


def stream(step, shapes, frames, signals=None):
    state = {
        name: np.zeros(shape, "float32") for name, shape in shapes.items() if name not in ("frame", "signals")
    }
    for t, frame in enumerate(frames):
        outputs = step({"frame": frame[None], **state} | ({"signals": signals[t]} if signals else {}))
        state = {name: outputs[f"next_{name}"] for name in state}
        yield outputs


def onnx_stream(path, frames, signals=None):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names, shapes = [x.name for x in session.get_outputs()], {x.name: x.shape for x in session.get_inputs()}
    return stream(
        lambda feed: dict(zip(names, session.run(names, feed), strict=True)), shapes, frames, signals
    )
