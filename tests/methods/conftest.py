import pytest

from tests.methods.by_hand import tiny_batch, tiny_setup


@pytest.fixture
def setup():
    return tiny_setup()


@pytest.fixture
def batch(setup):
    return tiny_batch()
