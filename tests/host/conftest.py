import numpy as np
import pytest

import systolica as sy


@pytest.fixture
def dev():
    with sy.Device(backend="model") as device:
        yield device


@pytest.fixture
def int8():
    """Makes seeded random int8 arrays."""
    random = np.random.default_rng(0)
    return lambda *shape: random.integers(-128, 128, shape, dtype=np.int8)


@pytest.fixture(scope="session")
def program():
    """Returns the commands that a device has been given and has not finished."""
    return lambda device: [slot.command for slot in device._driver._ring]
