"""The public home of the strategy for `model.fit` on several workers. It needs TensorFlow."""

from precnet_keras.backend.tensorflow import MultiWorkerStrategy

__all__ = ["MultiWorkerStrategy"]
