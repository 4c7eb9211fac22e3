"""Several devices against one, with `precnet_tiny`. Validation has five clips, which two cannot share."""

import json
import os
import signal
import socket
import subprocess
import sys
from unittest import mock

import keras
import numpy as np
import pytest

import precnet_keras as pk
from precnet_keras.data_utils import FrameSet, InputError
from tests.support.training import QUICK, Watched, drifting, small_model, start, wait, weights

needs_tensorflow = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="needs TensorFlow")
# At a kink, rounding decides a gradient, and Adam makes that a large difference in the weights.
SMOOTH = {"error_activation": "softplus", "Ahat_activation": "softplus", "LSTM_inner_activation": "sigmoid"}


def five_steps(data, out, **arguments):
    tiny = pk.PRESETS["precnet_tiny"]
    with mock.patch.dict(
        pk.PRESETS, precnet_tiny=tiny._replace(architecture={**tiny.architecture, **SMOOTH})
    ):
        return pk.train(data, out, recipe=QUICK, steps=5, loss="l2", **{"report": print} | arguments)


def assert_same(folder, single):
    """The weights after the fifth step, and every logged score."""
    count = len(pk.load_model(single).weights)
    with np.load(folder / "checkpoint.npz") as ours, np.load(single / "checkpoint.npz") as theirs:
        gap = max(abs(ours[f"arr_{i}"] - theirs[f"arr_{i}"]).max() for i in range(count))
    print(f"Largest difference in weights: {gap:.2g}")
    assert gap < 1e-5
    logs = [np.loadtxt(each / "log.csv", delimiter=",", skiprows=1)[:, 2:] for each in (folder, single)]
    np.testing.assert_allclose(*logs, rtol=1e-4)


@pytest.fixture(scope="module")
def single(data, tmp_path_factory):
    five_steps(data, folder := tmp_path_factory.mktemp("single"), strategy="one")
    return folder


def mirrored(data, out):
    import tensorflow as tf

    from precnet_keras.backend.tensorflow import named_strategy as named

    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_visible_devices([cpu])
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    lines = []
    five_steps(data, out, strategy="mirrored", report=lines.append)
    assert "2 CPUs" in lines[0]

    clips = drifting(16).reshape(4, 4, 8, 8, 3)
    models = []
    for strategy in (tf.distribute.get_strategy(), named("mirrored")):  # TensorFlow allows a process one
        with strategy.scope():
            models.append(small_model())
            models[-1].compile("adam")
        models[-1].fit(clips, batch_size=4, epochs=5, shuffle=False, verbose=0)
    np.testing.assert_allclose(*map(weights, models), atol=1e-5)
    assert abs(weights(models[0]) - weights(small_model())).max() > 1e-3


@needs_tensorflow
@pytest.mark.slow
def test_two_mirrored_cpus_by_name_and_under_the_users_own_scope(data, single, tmp_path):
    assert wait(start(mirrored, data, tmp_path)) == 0
    assert_same(tmp_path, single)


def worker(addresses, index, data, folder, dies):
    os.environ["TF_CONFIG"] = json.dumps(
        {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
    )
    starts, lines = [], []

    def watch(_, start, __):
        starts.append(start)
        if dies and (folder / "run0/checkpoint.npz").exists():
            os.kill(os.getpid(), signal.SIGKILL)

    five_steps(Watched(data, watch), folder / f"run{index}", report=lines.append)
    (folder / f"seen{index}.json").write_text(json.dumps({"starts": starts, "lines": lines}))


def two_workers(data, folder, second_dies):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in (one, two)]
    return [start(worker, addresses, i, data, folder, second_dies and i == 1) for i in range(2)]


@needs_tensorflow
@pytest.mark.slow
def test_two_workers_share_the_reading_and_resume_after_one_is_killed(data, single, tmp_path):
    chief, second = two_workers(data, tmp_path, second_dies=True)
    assert wait(second) == -signal.SIGKILL
    assert wait(chief) not in (0, None)
    assert [wait(each) for each in two_workers(data, tmp_path, second_dies=False)] == [0, 0]
    assert_same(tmp_path / "run0", single)
    assert not (tmp_path / "run1").exists()
    first, other = (json.loads((tmp_path / f"seen{i}.json").read_text()) for i in range(2))
    assert "2 workers" in first["lines"][0] and "Resuming from step 3 of 5." in first["lines"]
    assert not other["lines"]
    last_clip = 106  # It also fills the last round of validation.
    assert set(first["starts"]) & set(other["starts"]) == {last_clip}


@pytest.mark.slow
def test_two_jax_devices(data, tmp_path):
    pytest.importorskip("jax")
    script = f"""
from tests.training.test_distributed import five_steps
for strategy in ("one", "mirrored"):
    five_steps({str(data)!r}, {str(tmp_path)!r} + "/" + strategy, strategy=strategy)
"""
    jax = {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | jax, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Training on 2 CPUs (jax)" in done.stdout
    assert_same(tmp_path / "mirrored", tmp_path / "one")


@needs_tensorflow
def test_the_whole_step_compiles_under_xla_on_the_pipelines_static_shapes(data, monkeypatch):
    """What a TPU asks for. XLA refuses a function that calls back to the host."""
    import tensorflow as tf

    from precnet_keras.backend.current import BACKEND
    from precnet_keras.optimizers import scheduled_optimizer
    from precnet_keras.training.data import Batches, Split
    from precnet_keras.training.validation import ClipScores

    monkeypatch.setenv("PRECNET_PATH", "accelerator")
    with FrameSet(data) as frames:
        batches = Batches([Split(frames, frames.recordings, frames.recordings)], QUICK, 0)
        model = small_model()
        model.compile(scheduled_optimizer(QUICK)[0])
        model.optimizer.build(model.trainable_variables)
        with BACKEND.hardware(tf.distribute.OneDeviceStrategy("CPU:0")).feed(batches, 0) as dataset:
            assert dataset.element_spec["clips"].shape.as_list() == [4, 4, 6, 6, 3]
            batch = next(iter(dataset))
    before = weights(model)
    step = tf.function(model.train_step, jit_compile=True)
    assert np.isfinite(step(batch)["loss"]) and abs(weights(model) - before).max() > 0
    compiled = step.experimental_get_compiler_ir(batch)(stage="hlo")
    assert not any(
        word in compiled for word in ("[<=", ",<=", "outfeed", "infeed", "callback", "host_transfer")
    )
    assert np.isfinite(tf.function(ClipScores(model), jit_compile=True)({"example": batch})).all()


@needs_tensorflow
@pytest.mark.parametrize("config", ["{", '{"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"index": 3}}'])
def test_a_bad_tf_config_is_refused(data, tmp_path, monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(InputError, match="TF_CONFIG"):
        five_steps(data, tmp_path)
