"""One module a command.

A module's docstring is its help. It defines `add_arguments(parser)` and `run(args)`, and imports anything
slow (Keras, scikit-image, Matplotlib, PyAV) inside `run`, so that `--help` answers at once. Before Keras,
it calls `quiet.load_keras()`.
"""
