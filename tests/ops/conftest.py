import pytest


@pytest.fixture
def ops(device):
    return device.load("ops")
