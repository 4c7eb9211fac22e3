import pytest

import precnet_keras as pk
from tests.evaluation.footage import RGB


@pytest.fixture(scope="package")
def model():
    """Random weights, large enough that its predictions depend on every frame it has seen."""
    return pk.load_model(RGB)
