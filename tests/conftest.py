import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")  # tests mostly wait for compiling
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_collection_modifyitems(items):
    """The slow folders first, so that parallel workers finish together."""
    items.sort(key=lambda item: item.path.parent.name not in ("networks", "training", "uses"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not SHARED.is_dir():
        pytest.skip("needs the real footage in ../shared")


@pytest.fixture(scope="session")
def shared():
    return SHARED


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def precnet(capsys):
    """Run the command line in this process."""
    from precnet_keras.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
