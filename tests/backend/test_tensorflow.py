"""What is particular to TensorFlow."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest

from precnet_keras.backend.current import BACKEND
from tests.support.models import noise, small

if keras.backend.backend() != "tensorflow":
    pytest.skip("needs KERAS_BACKEND=tensorflow", allow_module_level=True)

import tensorflow as tf


def test_a_loop_keeps_only_what_its_gradient_reads():
    def step(state, factor):
        return [(state[0] * factor + 1) * 0.5 * 2]

    @tf.function
    def slope(factor):
        with tf.GradientTape() as tape:
            tape.watch(factor)
            [end], _ = BACKEND.scan(lambda x, _: (BACKEND.sparing(step)(x, factor), {}), [tf.ones(())], 3, {})
        return tape.gradient(end, factor)

    assert slope(tf.constant(2.0)) == 3 * 2**2 + 2 * 2 + 1  # of x^3 + x^2 + x + 1
    operations = slope.get_concrete_function(tf.constant(2.0)).graph.get_operations()
    assert [each.type for each in operations].count("EmptyTensorList") == 1  # the state


def test_a_traced_loop_gives_the_frames_and_the_weights_their_eager_gradients():
    model, clips = small(), tf.constant(noise(2, 3, 8, 8, 3) / 255, "float32")

    def gradients():
        with tf.GradientTape() as tape:
            tape.watch(clips)
            total = tf.reduce_sum(model(clips, training=True) ** 2)
        return tape.gradient(total, [clips, *model.trainable_weights])

    for traced, eager in zip(tf.function(gradients)(), gradients(), strict=True):
        assert np.abs(eager).max() > 0
        np.testing.assert_allclose(traced, eager, atol=1e-4 * np.abs(eager).max())


@pytest.mark.slow
def test_on_another_backend_neither_a_stream_nor_a_command_imports_it(tmp_path):
    pytest.importorskip("jax")
    small().save(tmp_path / "m.keras")
    stream = "import precnet_keras as pk; pk.Stream(pk.load_model('m.keras'))"
    command = "from precnet_keras.cli.main import main; assert main() == 0"
    for script in (stream, command):
        program = f"{script}; import sys; assert 'tensorflow' not in sys.modules"
        subprocess.run(
            [sys.executable, "-c", program, "convert", "m.keras", "--out", "again.keras"],
            cwd=tmp_path,
            env=os.environ | {"KERAS_BACKEND": "jax"},
            check=True,
        )
