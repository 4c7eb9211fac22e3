"""Footage in, files out: predictions, depth and units as movies, pictures and numbers."""
