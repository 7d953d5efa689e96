import numpy as np
import pytest

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MAX_LATENCY, MemoryModel


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("latency", value) for value in (-1, MAX_LATENCY + 1, 1.5, "32", True)],
        *[("stall", value) for value in (-0.1, 1, float("nan"), float("inf"), "0.5")],
        pytest.param("stall", 2**1024, id="beyond-floats"),
        *[("seed", value) for value in (-1, 2**64, None)],
        *[("size", value) for value in (0, 5000, 2**41)],
        *[("base", value) for value in (-4096, 64)],
        *[("bandwidth", value) for value in (0, -2, 1e-9, float("nan"), float("inf"), "4", True)],
    ],
)
def test_a_bad_value_is_refused_by_name(key, value):
    with pytest.raises(InputError, match=f"{key} = {value!r} is not allowed: it must be"):
        MemoryModel(**{key: value})


def test_numpy_scalars_become_plain_numbers():
    model = MemoryModel(np.int8(5), np.float32(0.5), np.uint64(7), bandwidth=np.int8(4))
    assert repr(model) == repr(MemoryModel(5, 0.5, 7, bandwidth=4.0))


@pytest.mark.parametrize(
    ("model", "addr_bits", "addresses"),
    [
        (MemoryModel(), 64, range(2 << 30)),
        (MemoryModel(), 24, range(1 << 24)),
        (MemoryModel(base=3 << 30), 32, range(3 << 30, 4 << 30)),
        (MemoryModel(base=8192, size=4096), 32, range(8192, 12288)),
    ],
)
def test_addresses(model, addr_bits, addresses):
    assert model.addresses(Config(addr_bits=addr_bits)) == addresses


@pytest.mark.parametrize("model", [MemoryModel(base=1 << 32), MemoryModel(size=1 << 33)])
def test_a_memory_beyond_the_bus_is_refused(model):
    with pytest.raises(InputError, match="addr_bits = 32"):
        model.addresses(Config())
