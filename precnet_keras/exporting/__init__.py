"""A model as ONNX or as a SavedModel, for programs that have no Keras."""
