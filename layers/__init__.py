"""The networks. Only `keras.ops`: no files and no plotting."""

import keras  # noqa: F401  (first, so that `_register` finds no half-imported module)

from precnet_keras.layers.baselines.convlstm import StackedConvLSTM
from precnet_keras.layers.baselines.predrnn import PredRNN
from precnet_keras.layers.baselines.simvp import SimVP
from precnet_keras.layers.cell import Cell, Unit, Units
from precnet_keras.layers.convolution import Coarse, ConvLSTM, Convolution
from precnet_keras.layers.feed_forward import FeedForward
from precnet_keras.layers.frozen.precnet_motion import PreCNetMotion, PreCNetMotionCell
from precnet_keras.layers.frozen.precnet_warp.network import PreCNetWarp, PreCNetWarpCell
from precnet_keras.layers.frozen.preludenet_motion.network import PreludeNetMotion, PreludeNetMotionCell
from precnet_keras.layers.network import Network
from precnet_keras.layers.parallax.network import PreludeNetSfM, PreludeNetSfMCell
from precnet_keras.layers.precnet import PreCNet, PreCNetCell
from precnet_keras.layers.prednet import PredNet, PredNetCell
from precnet_keras.layers.preludenet import PreludeNet, PreludeNetCell
from precnet_keras.layers.steering import Signal
from precnet_keras.layers.warping.network import PreCNetFlow, PreCNetFlowCell

__all__ = [
    "Cell",
    "Coarse",
    "ConvLSTM",
    "Convolution",
    "FeedForward",
    "Network",
    "PreCNet",
    "PreCNetCell",
    "PreCNetFlow",
    "PreCNetFlowCell",
    "PreCNetMotion",
    "PreCNetMotionCell",
    "PreCNetWarp",
    "PreCNetWarpCell",
    "PredNet",
    "PredNetCell",
    "PredRNN",
    "PreludeNet",
    "PreludeNetCell",
    "PreludeNetMotion",
    "PreludeNetMotionCell",
    "PreludeNetSfM",
    "PreludeNetSfMCell",
    "Signal",
    "SimVP",
    "StackedConvLSTM",
    "Unit",
    "Units",
]
