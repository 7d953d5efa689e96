import numpy as np
import pytest

import systolica as sy
from systolica.model.memory import MainMemory

BASE = 2**63


def test_bytes_cross_pages_anywhere_in_a_huge_memory():
    memory, edge = MainMemory(range(BASE, BASE + 2**40)), BASE + 2**39
    memory.write(edge - 3, b"[abcd]")
    addresses = np.array([edge + 1, edge - 1, edge + 1], np.uint64)
    assert memory.gather(addresses).tobytes() == b"dbd"
    memory.scatter(addresses, np.frombuffer(b"xyz", np.uint8))
    assert memory.read(edge - 3, 6) == b"[aycz]"


def test_the_host_cannot_reach_outside():
    with pytest.raises(sy.InputError, match="2 bytes at 0xfff lie outside"):
        MainMemory(range(4096)).read(4095, 2)
