"""Footage in, batches out."""
