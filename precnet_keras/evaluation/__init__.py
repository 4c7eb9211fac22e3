"""Score models under the papers' protocols."""

from precnet_keras.evaluation.frame_report import FrameReport, Scores
from precnet_keras.evaluation.frames import evaluate
from precnet_keras.writers.predict import write_predictions

__all__ = ["FrameReport", "Scores", "evaluate", "write_predictions"]
