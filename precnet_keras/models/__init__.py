"""Functional models that carry their loss and remember their footage."""

import keras  # noqa: F401  (first, so that the hook in precnet_keras finds no half-imported model module)

from precnet_keras.models.building import build_model
from precnet_keras.models.depth import DepthModel
from precnet_keras.models.predictive import PredictiveModel

__all__ = ["DepthModel", "PredictiveModel", "build_model"]
