import sys

import pytest

from tests.training.large import measure


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and /proc")
@pytest.mark.slow
@pytest.mark.thorough
def test_two_million_frames_train_in_under_two_gigabytes(tmp_path):
    """The network is small, so that the data's share shows. Compiling the default one takes far more."""
    try:
        assert measure(tmp_path, 2_000_000, "--preset", "precnet_tiny")["peak_megabytes"] < 2000
    finally:
        (tmp_path / "X_train.hkl").unlink()
