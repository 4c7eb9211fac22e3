"""The backend that Keras is using."""

import importlib

import keras

from precnet_keras.backend.base import Backend
from precnet_keras.data_utils.io.errors import InputError

_CLASSES = {"tensorflow": "TensorFlow", "jax": "Jax", "torch": "Torch"}

if (_name := keras.backend.backend()) not in _CLASSES:
    raise InputError(f"Keras is using {_name}. Set KERAS_BACKEND to one of {', '.join(_CLASSES)}.")
BACKEND: Backend = getattr(importlib.import_module(f"precnet_keras.backend.{_name}"), _CLASSES[_name])()
