"""Predictive-coding video networks for Keras 3."""

__version__ = "0.1.0"
