"""What the backend runs on, and how it compiles a function."""

import functools
from collections.abc import Callable
from typing import Any

import keras


def accelerator() -> str | None:
    """`gpu` or `tpu` if the backend has one attached. Nothing is looked for over the network."""
    if keras.backend.backend() == "jax":
        import jax

        return None if jax.default_backend() == "cpu" else jax.default_backend()
    import tensorflow as tf

    return next((kind.lower() for kind in ("TPU", "GPU") if tf.config.get_visible_devices(kind)), None)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """A pure function of tensors, compiled by XLA once for each set of shapes."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    import tensorflow as tf

    # TensorFlow counts traces by code object, and would warn once a few models have used the same function.
    return tf.function(functools.partial(function), jit_compile=True, autograph=False)
