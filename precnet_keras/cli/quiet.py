"""Start Keras quickly, and without TensorFlow's chatter."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from precnet_keras.data_utils.io import user_code
from precnet_keras.data_utils.io.progress import waiting


def load_keras() -> None:
    """Import Keras and find the devices. A command calls this before anything that imports Keras.

    Some start-up lines ignore TensorFlow's log level, so standard error is shut for that moment. Setting
    `TF_CPP_MIN_LOG_LEVEL=0` shows them all, which is how to learn why a GPU is not found.
    """
    chatty = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0"
    with _standard_error(shut=not chatty) as terminal, waiting("Starting Keras", terminal), _uncollected():
        from precnet_keras.backend.current import BACKEND
        from precnet_keras.backend.start import start_backend

        BACKEND.grow_gpu_memory()
        start_backend()
        BACKEND.accelerator()
        if user_code.only_ours and "tensorflow" not in sys.modules:
            _keep_tensorflow_out()


def _keep_tensorflow_out() -> None:
    """On any backend, Keras imports it to look for its types, which costs seconds and half a gigabyte.

    Keras looks only once, so it is made to do so while the import fails.
    """
    import keras

    sys.modules["tensorflow"] = None  # type: ignore[assignment]
    keras.saving.serialize_keras_object(keras.initializers.Zeros())
    del sys.modules["tensorflow"]


@contextmanager
def _uncollected() -> Iterator[None]:
    """Keep the garbage collector away from what Keras imports. Searching that takes seconds, also at exit."""
    first = "keras" not in sys.modules and gc.isenabled()
    if first:
        gc.disable()
    try:
        yield
    finally:
        if first:
            gc.freeze()
            gc.enable()


@contextmanager
def _standard_error(shut: bool) -> Iterator[TextIO]:
    """Yield a file that reaches standard error even while that is shut."""
    sys.stderr.flush()
    with open(os.dup(2), "w") as real, open(os.devnull, "wb") as nowhere:
        try:
            os.dup2(nowhere.fileno() if shut else 2, 2)
            yield real
        finally:
            os.dup2(real.fileno(), 2)
