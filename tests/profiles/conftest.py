import pytest
from profiles.programs import Bench


@pytest.fixture
def bench(firmware):
    return Bench(firmware)
