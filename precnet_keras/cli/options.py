"""Arguments and argument types that several commands share."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

DESCRIBING = ("axes", "variable", "missing", "data_units", "interval", "no_echo", "palette", "zr")


def size(text: str) -> tuple[int, int]:
    """`128x160` as (height, width)."""
    match = re.fullmatch(r"\s*(\d+)\s*[xX\N{MULTIPLICATION SIGN}]\s*(\d+)\s*", text)
    if not match or 0 in (sides := (int(match[1]), int(match[2]))):
        raise argparse.ArgumentTypeError(f"expected HEIGHTxWIDTH, such as 128x160, but got {text!r}")
    return sides


def whole(text: str) -> int:
    """A whole number, 0 or more."""
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, but got {text!r}")
    return int(text)


def count(text: str) -> int:
    """A whole number, 1 or more."""
    if whole(text) == 0:
        raise argparse.ArgumentTypeError("expected 1 or more, but got 0")
    return int(text)


def positive(text: str) -> float:
    """A finite number above zero."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above zero, but got {text!r}")
    return value


def number(text: str) -> float:
    """Any number."""
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, but got {text!r}") from None


def numbers(text: str) -> list[float]:
    """Numbers parted by commas."""
    return [number(each) for each in text.split(",") if each.strip()]


def seconds(text: str) -> float:
    """A length of time with its unit, such as `5min`."""
    match = re.fullmatch(r"\s*([\d.]+)\s*(ms|s|sec|min|h|d)\s*", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"expected a time such as 30s, 5min, 1h or 1d, but got {text!r}")
    return positive(match[1]) * {"ms": 0.001, "s": 1, "sec": 1, "min": 60, "h": 3600, "d": 86400}[match[2]]


def add_model(parser: argparse.ArgumentParser, default: str | None) -> None:
    """Add `--model`, which is required unless there is a default."""
    kinds = "a file, a run folder, a pretrained name or FILE.py:NAME" + (
        " (default: %(default)s)" if default else ""
    )
    parser.add_argument("--model", default=default, required=default is None, help=kinds)


def given(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    """Those of `names` that the user set."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def add_array_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the `DESCRIBING` options, which say what the data holds."""
    add = parser.add_argument
    add(
        "--axes",
        metavar="LETTERS",
        help="an array's axes, such as TNHW: N recordings, T time, H, W, C channels",
    )
    add("--variable", metavar="NAME", help="the array to read from a .npz, HDF5 or NetCDF file")
    add("--missing", type=number, action="append", metavar="VALUE", help="it marks missing data; repeatable")
    add("--no-echo", type=number, action="append", metavar="VALUE", help="it marks dry ground; repeatable")
    add("--palette", metavar="TABLE", help="a text file with the value of each index of a picture's palette")
    add("--data-units", metavar="NAME", help="of the values, such as dBZ (default: the file's)")
    add("--interval", type=seconds, metavar="TIME", help="between frames, such as 5min (default: the file's)")
    add(
        "--zr",
        type=positive,
        nargs=2,
        metavar=("A", "B"),
        help="convert rain by Z = A R^B, such as 200 1.6: to the model's units, or else to dBZ",
    )


def add_signals(parser: argparse.ArgumentParser) -> None:
    """Add `--signals`."""
    text = "signals such as steering, by frame or by `seconds`; `beside` takes each video's NAME.csv"
    parser.add_argument("--signals", metavar="FILE.csv", help=text)


class _Flattened(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, sum(values, getattr(namespace, self.dest) or []))


def add_members(add: Callable[..., object], members: str, thresholds: str) -> None:
    """Add `--members`, `--seed` and `--thresholds`, with what the first and the last are for."""
    add("--members", type=count, metavar="N", help=members)
    add("--seed", type=whole, metavar="N", help="fixes the members (default: 0)")
    text = f"{thresholds} these values, in the data's units"
    add("--thresholds", nargs="+", action=_Flattened, type=numbers, metavar="X", help=text)


def add_playback(parser: argparse.ArgumentParser) -> None:
    """Add the options of a command that runs a model along one recording."""
    parser.add_argument("--recording", metavar="NAME", help="one of several (default: the newest or first)")
    parser.add_argument("--size", type=size, metavar="HxW", help="for raw footage (default: the model's)")
    parser.add_argument("--fps", type=positive, metavar="N", help="for raw footage (default: the model's)")
