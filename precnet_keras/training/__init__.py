"""Train a model in a run folder, on any hardware, so that a killed run carries on exactly."""

from precnet_keras.training.api import train
from precnet_keras.training.loop import Diverged
from precnet_keras.training.progress import Epoch
from precnet_keras.training.run import Run

__all__ = ["Diverged", "Epoch", "Run", "train"]
