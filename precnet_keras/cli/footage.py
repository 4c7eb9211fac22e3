"""What the commands that run a model along footage share."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from precnet_keras.cli import options, quiet
from precnet_keras.data_utils.io import remote
from precnet_keras.data_utils.io.atomic import refuse_existing
from precnet_keras.data_utils.io.errors import InputError


def add_arguments(
    parser: argparse.ArgumentParser, model: str | None, live: bool = False, **source: Any
) -> None:
    """Add SOURCE, `--model` with this default, and the options that say how to read the source."""
    kinds = "a set, or footage that `prepare` accepts"
    kinds += "; or live: -, camera:0 or a stream's address" if live else ""
    parser.add_argument("source", metavar="SOURCE", help=kinds, **source)
    options.add_model(parser, model)
    options.add_playback(parser)
    options.add_array_arguments(parser)


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of `names`, and of the options that say how to read the source, that the user set."""
    return options.given(args, ("recording", "size", "fps", *options.DESCRIBING, *names))


def start(outputs: Iterable[Path], source: str | None = None) -> None:
    """Refuse a missing source or an output that cannot be written, and only then take time to load Keras."""
    for path in outputs:
        refuse_existing(path)
    from precnet_keras.data_utils.readers.live import is_live  # It imports PyAV, which --help does without.

    if source is not None and not (remote.is_remote(source) or is_live(source) or os.path.exists(source)):
        raise InputError(f"{source} does not exist.")
    quiet.load_keras()
