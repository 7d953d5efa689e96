from types import SimpleNamespace

import numpy as np
import pytest

import systolica as sy

from .soc import BASE
from .test_uio import CONFIG, check_products


class Mmio:
    """Like PYNQ's, it takes nothing but a plain `int`."""

    def __init__(self, soc, length=4096):
        self._soc, self.length = soc, length

    def read(self, offset):
        return np.uint32(self._soc.run(self._soc.hardware.read_register, offset))

    def write(self, offset, data):
        assert type(data) is int
        self._soc.run(self._soc.hardware.write_register, offset, data)


def allocate(soc):
    """A cacheable buffer, every view of which has its own address, as PYNQ's has."""

    class Buffer(np.ndarray):
        @property
        def device_address(self):
            return BASE + self.ctypes.data - soc.contents.ctypes.data

        def flush(self):
            soc.cache.write_through(self.device_address - BASE, self.nbytes)

        def invalidate(self):
            soc.cache.invalidate(self.device_address - BASE, self.nbytes)

    return soc.contents.view(Buffer)


@pytest.mark.parametrize(
    ("shaped", "start"),
    [
        (lambda buffer: buffer, BASE),
        (lambda buffer: buffer.view(np.uint32).reshape(16, -1), BASE),
        (lambda buffer: buffer[100:-100], BASE + 4096),
    ],
    ids=["bytes", "words", "part"],
)
def test_products_run_on_the_rtl(soc, int8, shaped, start):
    with sy.PynqLink(Mmio(soc), shaped(allocate(soc))) as link, sy.Device(CONFIG, link) as dev:
        check_products(dev, int8)
        assert dev.memory.base == start


def test_an_overlays_driver_stands_for_its_mmio(soc, int8):
    with sy.PynqLink(SimpleNamespace(mmio=Mmio(soc)), allocate(soc)) as link:
        for _ in range(2):
            with sy.Device(CONFIG, link) as dev:
                assert dev.matmul([[2]], [[3]]) == 6


def test_wrong_arguments_are_explained(soc):
    mmio, buffer = Mmio(soc), allocate(soc)
    for arguments, message in [
        ((0xA000_0000, buffer), r"must be a pynq\.MMIO, not int"),
        ((Mmio(soc, length=4), buffer), "has 4 bytes, but the registers take 4,096"),
        ((mmio, np.zeros(1 << 16, np.uint8)), r"must come from pynq\.allocate"),
        ((mmio, buffer[::2]), "must be contiguous"),
        ((mmio, buffer[:1000]), "too small"),
    ]:
        with pytest.raises(sy.InputError, match=message):
            sy.PynqLink(*arguments)
