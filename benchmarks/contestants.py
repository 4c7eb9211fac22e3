"""The programs that the benchmark times. Each runs in its own process, and imports only what it needs."""

import os
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import instrumented
import numpy as np
from commands import pan
from race import mark_imported

import precnet_keras as pk
from precnet_keras.catalog.presets import PRESETS
from precnet_keras.catalog.pretrained import PACKAGED
from precnet_keras.cli import quiet

HEIGHT, WIDTH = 128, 160
Call = Callable[[], Any]


class Case(NamedTuple):
    """`task` is `predict`, `train` or `stream`, on `batch` clips of `frames` frames.

    `per_batch` uses `train_on_batch` and `predict_on_batch`, since `fit` starts more slowly than a GPU steps.
    """

    preset: str
    task: str
    batch: int = 1
    frames: int = 10
    per_batch: bool = False

    @property
    def has_peer(self) -> bool:
        return self.preset in ("precnet", "precnet_small", "precnet_tiny")

    def clips(self) -> np.ndarray:
        """Ten random frames a clip. A longer clip repeats them."""
        clips = np.random.default_rng(0).random((self.batch, 10, HEIGHT, WIDTH, 3), "float32")
        return clips if self.task == "stream" else clips[:, np.arange(self.frames) % 10]

    def weights(self) -> list[np.ndarray]:
        """The same PreCNet weights for everyone, in the order down, up, decoders."""
        R = PRESETS[self.preset].architecture["R_stack_sizes"]
        A, rng = (3, *R[:-1]), np.random.default_rng(1)
        shapes = [(r + 2 * a, 4 * r) for r, a in zip(R, (*A[1:], A[-1]), strict=True)]
        shapes += [(r + 2 * a, 4 * r) for r, a in zip(R[:-1], A, strict=False)] + list(zip(R, A, strict=True))
        pairs = [(rng.normal(0, (9 * i) ** -0.5, (3, 3, i, o)), rng.normal(0.2, 0.1, o)) for i, o in shapes]
        return [array.astype("float32") for pair in pairs for array in pair]


def _start(backend: str | None = None) -> None:
    os.environ.update({"KERAS_BACKEND": backend} if backend else {})
    quiet.load_keras()
    mark_imported()


def _model(name: str, **changes: Any) -> Any:
    """A packaged model, or else a preset."""
    return pk.load_model(name) if name in PACKAGED else pk.build_model(name, **changes)


def ours(
    case: Case,
    *,
    plain: bool = False,
    recompute: bool = False,
    probe: bool = False,
    backend: str | None = None,
) -> Call:
    """The public calls, with their default settings unless a flag says otherwise."""
    _start(backend)
    model = _model(case.preset, recompute=recompute)
    clips = case.clips()[..., : model.spec.channels]
    if case.has_peer:
        weights = case.weights()
        for i, convolution in enumerate(model.network.cell.convolutions()):
            convolution.set_weights(weights[2 * i : 2 * i + 2])
    if plain or case.task == "train":
        model.compile("adam", jit_compile=False if plain else "auto")
    if probe:
        return lambda: pk.probe(model, clips, reduce="mean") and None
    if case.per_batch:
        return partial(model.train_on_batch if case.task == "train" else model.predict_on_batch, clips)
    if case.task == "train":
        return lambda: model.fit(clips, batch_size=case.batch, shuffle=False, verbose=0).history["loss"][0]
    if case.task == "predict":
        return lambda: model.predict(clips, batch_size=case.batch, verbose=0)
    stream = pk.Stream(model)

    def observe() -> Any:
        for t in range(case.frames):
            stream.observe(clips[:, t % 10])
        return stream.prediction

    return observe


def peer(case: Case, *, compiled: bool = False) -> Call:
    """PyTorch, from NumPy arrays to NumPy arrays like ours."""
    import torch
    from peer import Peer

    mark_imported()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, clips = Peer(PRESETS[case.preset].architecture["R_stack_sizes"]), case.clips()
    model.load(case.weights())
    model.to(device)
    if compiled:
        model.step = torch.compile(model.step, dynamic=False)  # type: ignore[method-assign]
    optimizer, states = torch.optim.Adam(model.parameters()), []

    def tensor(array: np.ndarray) -> Any:
        return torch.from_numpy(array).to(device).movedim(-1, -3)

    def train() -> float:
        optimizer.zero_grad()
        loss = model.loss(tensor(clips))
        loss.backward()
        optimizer.step()
        return loss.item()

    def predict() -> np.ndarray:
        with torch.inference_mode():
            return model(tensor(clips)).movedim(-3, -1).cpu().numpy()

    def observe() -> np.ndarray:
        with torch.inference_mode():
            for t in range(case.frames):
                frame = tensor(clips[:, t % 10])
                states[:] = [model.step(states[0] if states else model.start(frame), frame)]
                prediction = states[0][2][0].movedim(-3, -1).cpu().numpy()
        return prediction

    return {
        "train": train,
        "predict": predict,
        "stream": observe,
    }[case.task]


def onnx_runtime(case: Case) -> Call:
    """Our exported one-step model, streamed."""
    _start("tensorflow")
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        pk.export(_model(case.preset), Path(folder, "step.onnx"), size=(HEIGHT, WIDTH))
        session = onnxruntime.InferenceSession(Path(folder, "step.onnx"))
    feed = {each.name: np.zeros(each.shape, "float32") for each in session.get_inputs()}
    states, clips = [name for name in feed if name != "frame"], case.clips()

    def observe() -> None:
        for t in range(case.frames):
            feed["frame"] = clips[:, t % 10, ..., : feed["frame"].shape[-1]]
            feed.update(zip(states, session.run([f"next_{name}" for name in states], feed), strict=True))

    return observe


def first_frame(preset: str, size: tuple[int, int]) -> Call:
    """A stream of a packaged model, whose first call compiles it for this size."""
    _start()
    stream, frame = pk.Stream(pk.load_model(preset)), next(pan(1, *size))
    return lambda: stream.observe(frame).shape


def dis(size: tuple[int, int]) -> Call:
    """The next frame by OpenCV's DIS flow."""
    from forecasts import extrapolated

    before, now = pan(2, *size)
    return lambda: extrapolated(before, now).shape


PYTHON_CALLS: dict[str, Callable[[Any, np.ndarray], Any]] = {
    "model.predict": lambda model, clip: model.predict(clip[None], verbose=0),
    "pk.Stream": lambda model, clip: [*map(pk.Stream(model).observe, clip)],
    "pk.forecast": lambda model, clip: pk.forecast(model, clip[None, :10], len(clip) - 10),
    "pk.forecast, 4 members": lambda model, clip: pk.forecast(model, clip[None, :15], 5, members=4),
    "pk.probe": lambda model, clip: pk.probe(model, clip[None], reduce="mean"),
    "pk.evaluate": lambda model, clip: pk.evaluate(model, clip),
    "pk.Monitor": lambda model, clip: [*map(pk.Monitor(model).observe, clip)],
    "pk.estimate_depth": lambda model, clip: pk.estimate_depth(model, clip[None]),
}


def python_call(name: str, size: tuple[int, int], backend: str) -> Call:
    """One of those, on 20 frames. It returns the seconds that the network's own programs took."""
    _start(backend)
    instrumented.install()
    model = pk.load_model("preludenet_motion" if "depth" in name else "precnet_motion")
    clip = np.stack([*pan(20, *size)])

    def call() -> float:
        instrumented.calls.clear()
        with warnings.catch_warnings(action="ignore"):  # A pan over a photo has no depth.
            PYTHON_CALLS[name](model, clip)
        return sum(seconds for each in instrumented.calls.values() for _, seconds in each)

    return call


def matrix_product() -> Call:
    """One product of two 2048x2048 matrices, for the machine's arithmetic limit."""
    _start()
    from keras import ops

    from precnet_keras.backend.current import BACKEND

    matrix, product = ops.convert_to_tensor(np.ones((2048, 2048), "float32")), BACKEND.compiled(ops.matmul)
    return lambda: float(product(matrix, matrix)[0, 0]) and None
