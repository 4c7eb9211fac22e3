import subprocess
import sys

import numpy as np
import pytest
from keras import ops

import precnet_keras as pk
from precnet_keras.data_utils import InputError
from precnet_keras.layers import PreCNetCell
from tests.support.depth import shaded, street
from tests.support.exports import onnx_stream, stream
from tests.support.models import TINY, dtype_policy, lively, small, uncompiled
from tests.support.scoring import RGB

tf = pytest.importorskip("tensorflow")
onnxruntime = pytest.importorskip("onnxruntime")


@pytest.mark.slow
@pytest.mark.parametrize("name", TINY)
def test_exports_match_keras_over_twenty_frames(name, motion, pan, tmp_path):
    model = motion if name == "motion" else lively(TINY[name][0], **TINY[name][1])
    frames = pan(21)[:, 20:50, 20:58] / np.float32(255)
    frames[5, 3, 4], frames[9] = np.nan, np.nan
    units = ["prediction"] + ["depth"] * (name == "preludenet")
    want = model.network(frames[None], output_mode=units)
    for target in ("step.onnx", "saved"):
        pk.export(model, tmp_path / target, size=(30, 38))

    loaded = tf.saved_model.load(tmp_path / "saved")
    signature = loaded.signatures["serving_default"]
    shapes = {key: spec.shape for key, spec in signature.structured_input_signature[1].items()}
    saved = stream(lambda feed: signature(**feed), shapes, frames[:20])
    assert np.isfinite(want["prediction"]).all()
    for steps in (onnx_stream(tmp_path / "step.onnx", frames[:20]), saved):
        for t, outputs in enumerate(steps):
            np.testing.assert_allclose(outputs["prediction"], want["prediction"][:, t + 1], atol=1e-4)
            if "depth" in want:  # delayed, so it belongs to the frame just given
                np.testing.assert_allclose(outputs["depth"], want["depth"][:, t], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["standard", "delayed"])
def test_a_static_model_exports_the_depth_of_its_stream(kind, request, tmp_path):
    model, frames = request.getfixturevalue(kind).variant(static=True, still_steps=2), shaded(3)[0]
    pk.export(model, tmp_path / "step.onnx", size=(8, 12))
    steps = onnx_stream(tmp_path / "step.onnx", frames / np.float32(255))
    depth = [outputs["depth"][0, ..., 0] for outputs in steps]
    np.testing.assert_allclose(depth, pk.estimate_depth(model, frames[None])[0], rtol=1e-4)


@pytest.mark.slow
def test_exported_parallax_gives_the_depth_and_the_motion_of_its_stream(tmp_path):
    model, frames = pk.load_model("preludenet_motion"), street(1, speed=(24, 30))[0] / np.float32(255)
    pk.export(model, tmp_path / "step.onnx", size=frames.shape[1:3])
    with uncompiled():
        want = pk.probe(model, frames[None], ["depth", "motion", "scale"])
    for t, outputs in enumerate(onnx_stream(tmp_path / "step.onnx", frames)):
        assert np.abs(outputs["depth"] / want["depth"][:, t] - 1).mean() < 0.01
        for name in ("motion", "scale"):
            np.testing.assert_allclose(outputs[name], want[name][:, t], atol=0.01)
    assert outputs["scale"] > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("path", ["cpu", "accelerator"])
def test_a_wide_network_has_tiles_in_onnx_only_for_a_cpu(path, pan, tmp_path, monkeypatch):
    monkeypatch.setenv("PRECNET_PATH", path)
    model, frames = lively("precnet_tiny", widths=(112,)), pan(4)[:, :6, :9] / np.float32(255)
    pk.export(model, tmp_path / "step.onnx", size=(6, 9))
    *_, last = onnx_stream(tmp_path / "step.onnx", frames[:3])
    np.testing.assert_allclose(last["prediction"], np.array(model(frames[None]))[:, 3], atol=1e-4)
    kinds = {node.op_type for node in pytest.importorskip("onnx").load(tmp_path / "step.onnx").graph.node}
    assert ("MatMul" in kinds) == (path == "cpu")


@pytest.mark.slow
def test_a_colour_model_of_short_floats_exports_for_grey_frames_in_float32(pan, tmp_path):
    frames, exact = pan(3)[:, :6, :8, :1] / np.float32(255), small()
    with dtype_policy("mixed_bfloat16"):
        pk.export(small(), tmp_path / "step.onnx", size=(6, 8), channels=1)
    *_, last = onnx_stream(tmp_path / "step.onnx", frames[:2])
    np.testing.assert_allclose(
        last["prediction"], np.array(exact(frames[None]))[:, 2], atol=1e-5, strict=True
    )
    with pytest.raises(InputError, match="takes 3 channels, and not 2"):
        pk.export(exact, tmp_path / "other.onnx", channels=2)


@pytest.mark.slow
def test_an_operation_that_onnx_lacks_is_refused_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(
        PreCNetCell, "clipped", lambda self, drive, units: units.tap("Ahat0", ops.log1p(drive))
    )
    with pytest.raises(InputError, match="no operation Log1p"):
        pk.export(small(), tmp_path / "step.onnx", size=(4, 4))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_export_replaces_an_earlier_one(model, tmp_path):
    for name in ("step.onnx", "saved"):
        for side in (4, 8):
            pk.export(model, tmp_path / name, size=(side, side))
    assert onnxruntime.InferenceSession(tmp_path / "step.onnx").get_inputs()[0].shape == [1, 8, 8, 3]
    assert '"height": 8' in tf.saved_model.load(tmp_path / "saved").frame_format.numpy().decode()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="a limit on file size stands in for a full disk")
def test_a_disk_that_fills_up_gives_one_line(tmp_path):
    script = (
        "import resource, sys; from precnet_keras.cli.main import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000));"
        "print([main(['export', sys.argv[1], '--size', '8x8', '--out', x]) for x in ('a.onnx', 'saved')])"
    )
    done = subprocess.run([sys.executable, "-Bc", script, RGB], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[1, 1]\n" and "Traceback" not in done.stderr
    lines = [line for line in done.stderr.splitlines() if line.startswith("precnet:")]
    assert lines == [f"precnet: Could not write {name}: File too large." for name in ("a.onnx", "saved")]
    assert not list(tmp_path.iterdir())
