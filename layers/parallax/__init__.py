"""Depth and ego-motion from the parallax between frames."""
