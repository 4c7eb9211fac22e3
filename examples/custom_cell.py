"""Add a plain ConvLSTM as an architecture, train it and PreCNet alike, and score them in one table.

The commands can use it too: precnet train DATA --out RUN --import examples/custom_cell.py --preset my_lstm
"""

import argparse
from pathlib import Path

import keras
from keras import ops

import precnet_keras as pk
from precnet_keras.layers import Cell, ConvLSTM, Convolution, Network, Unit, Units


class ConvLSTMCell(Cell):
    """It reads frames, where PreCNet reads errors. Its state is the LSTM's two maps and a prediction."""

    def __init__(self, channels, width, **kwargs):
        super().__init__(**kwargs)
        self.channels, self.width = channels, width
        self.lstm = ConvLSTM([channels], width, 3, name="lstm")
        self.decoder = Convolution([width], channels, 3, name="decoder")

    def units(self):
        return {"R": Unit(0, self.width, sees_frame=True), "Ahat0": Unit(0, self.channels, sees_frame=False)}

    def initial_state(self, batch, height, width):
        return tuple(ops.zeros((batch, height, width, n)) for n in (self.width, self.width, self.channels))

    def predict(self, state):
        (hidden, memory, _), units = state, Units()
        return (hidden, memory, units.tap("Ahat0", ops.sigmoid(self.decoder.convolve(hidden)))), units

    def correct(self, state, frame):
        (hidden, memory), units = self.lstm.update(*state[:2], frame), Units()
        return (units.tap("R", hidden), memory, state[2]), units

    def stand_in(self, state):
        return state[2]


@keras.saving.register_keras_serializable(package="examples")
class ConvLSTMNetwork(Network):
    def __init__(self, channels, width, **kwargs):
        super().__init__(ConvLSTMCell, {"channels": channels, "width": width}, **kwargs)


pk.register_preset("my_lstm", ConvLSTMNetwork, width=32)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="footage to train on")
    parser.add_argument("test", help="footage to score on")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("custom_cell"), help="a folder for the runs")
    args = parser.parse_args()
    presets = ("precnet_tiny", "my_lstm")
    runs = {name: pk.train(args.train, args.out / name, preset=name, steps=args.steps) for name in presets}
    print(pk.evaluate({name: run.model for name, run in runs.items()}, args.test))
