"""A simulator of navigation video with controllable light.

It follows the description of SINAV in Ziskind, Kim and Burachas, "Learning Invariant World State
Representations with Predictive Coding", section 3.1. The worlds and the values of the scales are our own.
"""

from precnet_keras.data_utils.sinav.channels import CHANNELS
from precnet_keras.data_utils.sinav.light import LEVELS, SCALES, TIMES_OF_DAY, Light
from precnet_keras.data_utils.sinav.rendering import render, render_levels
from precnet_keras.data_utils.sinav.saving import save
from precnet_keras.data_utils.sinav.settings import STREETS, Settings
from precnet_keras.data_utils.sinav.solids import Label, Shape, make_solids
from precnet_keras.data_utils.sinav.splits import Split
from precnet_keras.data_utils.sinav.textures import Pattern
from precnet_keras.data_utils.sinav.world import ClipName, World, make_world, steered

__all__ = [
    "CHANNELS",
    "LEVELS",
    "SCALES",
    "STREETS",
    "TIMES_OF_DAY",
    "ClipName",
    "Label",
    "Light",
    "Pattern",
    "Settings",
    "Shape",
    "Split",
    "World",
    "make_solids",
    "make_world",
    "render",
    "render_levels",
    "save",
    "steered",
]
