"""Python files that the user names on the command line. No model or data file ever leads here."""

import functools
import importlib.machinery
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from precnet_keras.data_utils.io.errors import InputError

only_ours = False
"""Whether this process is the `precnet` command, and has run none of the user's code."""


def names_code(text: object) -> bool:
    """Whether this has the form `FILE.py:NAME`."""
    return isinstance(text, str) and bool(re.fullmatch(r".+\.py:\w+", text, re.IGNORECASE))


def import_file(path: str | Path) -> ModuleType:
    """Run a file as a module, once. As for a script, it can import the files beside it."""
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist.")
    return _import(Path(path).resolve())


@functools.cache
def _import(path: Path) -> ModuleType:
    global only_ours
    only_ours = False
    name = f"user_{path.stem}"  # so that a file called `layers.py` or `random.py` hides no other module
    spec = importlib.util.spec_from_loader(name, importlib.machinery.SourceFileLoader(name, str(path)))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    spec.loader.exec_module(module)  # an error in it keeps its traceback, which its author needs
    return module


def load_object(text: str) -> Any:
    """What `FILE.py:NAME` stands for."""
    path, _, name = text.rpartition(":")
    module = import_file(path)
    if not hasattr(module, name):
        raise InputError(f"{path} defines nothing called {name}.")
    return getattr(module, name)
