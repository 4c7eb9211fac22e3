"""What a physiologist measures, on a model's units. Each result holds arrays and draws its own figure."""

from precnet_keras.analysis.decoding import Decoding, decode
from precnet_keras.analysis.motion import Motion, implied_motion, motion_between
from precnet_keras.analysis.receptive_fields import ReceptiveFields, receptive_fields
from precnet_keras.analysis.representations import labelled_clips, representations, untrained
from precnet_keras.analysis.result import interval
from precnet_keras.analysis.similarity import Similarity, similarity
from precnet_keras.analysis.tuning import TuningCurves, tuning_curves, unit_centre

__all__ = [
    "Decoding",
    "Motion",
    "ReceptiveFields",
    "Similarity",
    "TuningCurves",
    "decode",
    "implied_motion",
    "interval",
    "labelled_clips",
    "motion_between",
    "receptive_fields",
    "representations",
    "similarity",
    "tuning_curves",
    "unit_centre",
    "untrained",
]
