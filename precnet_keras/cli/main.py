"""Parse the command line, run one command, and turn bad input into one line."""

import argparse
import importlib
import pkgutil
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import NoReturn

from precnet_keras import __version__
from precnet_keras.cli import commands, quiet
from precnet_keras.data_utils.io import user_code
from precnet_keras.data_utils.io.addresses import without_passwords
from precnet_keras.data_utils.io.errors import InputError, WriteError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {without_passwords(message)} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="precnet", description="Predictive-coding video networks.")
    parser.add_argument("--version", action="version", version=f"precnet {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{found.name}")
        text = command.__doc__ or ""
        subparser = subparsers.add_parser(found.name, help=text.partition("\n")[0], description=text)
        command.add_arguments(subparser)
        subparser.add_argument(
            "--import",
            dest="imports",
            action="append",
            default=[],
            metavar="FILE.py",
            help="run your own file first, to register its networks and presets; repeatable",
        )
        subparser.set_defaults(run=command.run)
    return parser


class _Terminated(KeyboardInterrupt):
    """SIGTERM, raised as Ctrl-C is, so that unfinished outputs and temporary folders are removed."""


def _terminate(number: int, frame: FrameType | None) -> None:
    if not isinstance(
        sys.exception(), _Terminated
    ):  # `timeout` sends two, and the second would cut that short.
        raise _Terminated


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Python gives signals to no other.
            before = signal.signal(signal.SIGTERM, _terminate)
            stack.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield


def _explained(error: InputError | OSError) -> str:
    """The system's own errors name the file and the cause, and leave out the error's number."""
    if isinstance(error, InputError | WriteError) or not error.strerror:
        return str(error)
    return f"Could not use {error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."


def main(argv: Sequence[str] | None = None) -> int:
    """Run `precnet` and return its exit status."""
    args = _parser().parse_args(argv)
    user_code.only_ours = argv is None
    try:
        with _unwinding_on_sigterm():
            for path in args.imports:
                quiet.load_keras()
                user_code.import_file(path)
            return args.run(args) or 0
    except (InputError, OSError) as error:
        print(f"precnet: {without_passwords(' '.join(_explained(error).splitlines()))}", file=sys.stderr)
        return 1
    except _Terminated:
        print("precnet: terminated", file=sys.stderr)
        return 128 + signal.SIGTERM
    except KeyboardInterrupt:
        print("precnet: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
