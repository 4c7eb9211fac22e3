import pytest

from precnet_keras.data_utils import InputError
from precnet_keras.data_utils.io.download import fetch
from tests.support.footage import noise

DATA = noise(5000).tobytes()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_carries_on(server, tmp_path, ranges):
    server.files, server.cut_at, server.ranges = {"/a": DATA}, 2000, ranges
    with pytest.raises(InputError, match="resume"):
        fetch(f"{server.url}/a", tmp_path / "a")
    assert not (tmp_path / "a").exists()
    server.cut_at = None
    assert fetch(f"{server.url}/a", tmp_path / "a").read_bytes() == DATA
    assert server.requests[-1] == ("/a", 2000 if ranges else 0)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize("held", [DATA, DATA + b"more"], ids=["whole", "longer"])
def test_a_part_that_reaches_the_end(server, tmp_path, held):
    server.files = {"/a": DATA}
    (tmp_path / "a.part").write_bytes(held)
    assert fetch(f"{server.url}/a", tmp_path / "a").read_bytes() == DATA


@pytest.mark.parametrize("name", ["a.zip", "missing.zip"])
def test_without_resuming_a_failure_leaves_nothing(server, tmp_path, name):
    server.files, server.cut_at = {"/a.zip": DATA}, 2000
    with pytest.raises(InputError, match=f"Could not download .*/{name}"):
        fetch(f"{server.url}/{name}", tmp_path / name, resume=False)
    assert not any(tmp_path.iterdir())
