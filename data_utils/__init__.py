"""Footage in, batches out."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from precnet_keras.data_utils.clip import Clip, Frame, FrameFormat, Recording
    from precnet_keras.data_utils.errors import InputError
    from precnet_keras.data_utils.generator import SequenceGenerator
    from precnet_keras.data_utils.opening import open_data, read_footage
    from precnet_keras.data_utils.sequences import clip_starts
    from precnet_keras.data_utils.store import FrameSet, write_set

# Each name is imported on first use, so that the command line starts at once.
_HOMES = {
    "Clip": "clip",
    "Frame": "clip",
    "FrameFormat": "clip",
    "FrameSet": "store",
    "InputError": "errors",
    "Recording": "clip",
    "SequenceGenerator": "generator",
    "clip_starts": "sequences",
    "open_data": "opening",
    "read_footage": "opening",
    "write_set": "store",
}
__all__ = [
    "Clip",
    "Frame",
    "FrameFormat",
    "FrameSet",
    "InputError",
    "Recording",
    "SequenceGenerator",
    "clip_starts",
    "open_data",
    "read_footage",
    "write_set",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
