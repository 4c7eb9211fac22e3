"""Optical flow and camera jitter, for every network that measures motion."""
