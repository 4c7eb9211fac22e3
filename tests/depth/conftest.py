import pytest

from tests.depth.support import shaded, small_model, write_depth_set


@pytest.fixture(scope="session")
def standard():
    return small_model()


@pytest.fixture(scope="session")
def delayed():
    return small_model(depth_delayed=True)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shaded")
    write_depth_set(folder, "train", shaded(30, 1), shaded(30, 2))
    write_depth_set(folder, "test", shaded(8, 3), shaded(7, 4))
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
