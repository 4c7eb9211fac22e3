"""The training step for large frames, on TensorFlow and one CPU.

It takes a batch's gradient one clip at a time. The update is the same, but one clip's maps stay in the cache,
and memory does not grow with the batch.
"""

from typing import Any

import keras
from keras import tree

from precnet_keras.models import tuning


def suits(model: keras.Model, data: Any) -> bool:
    """Whether the frames are large enough to gain, and the loss is a mean over the clips."""
    if keras.backend.backend() != "tensorflow" or model.run_eagerly or not tuning.alone_on_cpu(model):
        return False
    _, _, height, width, _ = tree.flatten(data)[0].shape
    averaged = model.loss is None or isinstance(model.loss, str)
    return bool(averaged and height and width) and tuning.clips_at_once(height, width) == 1


def compiled_train_step(model: keras.Model, data: Any) -> dict[str, Any]:
    """`train_step` under XLA, for a model too narrow to have chosen it before it saw the frames."""
    import tensorflow as tf

    model.jit_compile = True
    try:
        return tf.function(lambda data: train_step(model, data), jit_compile=True, autograph=False)(data)
    finally:
        model.jit_compile = False


def train_step(model: keras.Model, data: Any) -> dict[str, Any]:
    """What `keras.Model.train_step` does."""
    import tensorflow as tf

    weights = model.trainable_weights
    count = tf.shape(tree.flatten(data)[0])[0]
    share = 1 / tf.cast(count, "float32")

    def add(index: Any, total: Any, sums: list[Any], outputs: Any) -> tuple[Any, ...]:
        clip = tree.map_structure(lambda x: x if x is None else x[index][None], data)
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(clip)
        with tf.GradientTape() as tape:
            output = model(x, training=True)
            loss = share * model.compute_loss(x, y, output, sample_weight, training=True)
            scaled = model.optimizer.scale_loss(loss)
        gradients = tape.gradient(scaled, weights)
        sums = [old if new is None else old + new for old, new in zip(sums, gradients, strict=True)]
        return index + 1, total + loss, sums, outputs.write(index, output[0])

    start = (0, 0.0, [tf.zeros(weight.shape) for weight in weights], tf.TensorArray("float32", count))
    _, loss, gradients, outputs = tf.while_loop(lambda i, *_: i < count, add, start, maximum_iterations=count)
    model.optimizer.apply_gradients(zip(gradients, weights, strict=True))
    next(metric for metric in model.metrics if metric.name == "loss").update_state(loss, sample_weight=count)
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    return model.compute_metrics(x, y, outputs.stack(), sample_weight)
