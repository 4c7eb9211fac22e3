"""The networks. Only `keras.ops`: no files and no plotting."""
