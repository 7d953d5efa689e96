"""Decoding the `FAULT` register."""

import pytest

import systolica as sy
from systolica.faults import first_fault
from systolica.model.link import ModelLink
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.registers import Register

CONFIG = sy.Config(cores=2, links=True)


@pytest.mark.parametrize(
    ("words", "site"),
    [
        ([0x00001], (sy.Fault.BAD_OPCODE, 0, None)),
        ([0x10105], (sy.Fault.DECERR, 1, Engine.LOAD)),
        ([0x00006, 0x10105, 0], (sy.Fault.DECERR, 3, Engine.LOAD)),
        ([0, 0x00006], (sy.Fault.LINK, 2, None)),
        *(([word], None) for word in (0, 0x000FF, 0x00905, 0x20105)),
    ],
)
def test_the_fault_is_that_of_the_chip_which_stopped_the_others(words, site):
    assert first_fault(words, CONFIG) == site


def test_a_register_that_names_no_fault_is_a_device_error():
    class Garbled(ModelLink):
        def read_register(self, offset):
            return 0xFFFF_FFFF if offset == Register.FAULT else super().read_register(offset)

    with sy.Device(backend=Garbled(sy.Config())) as dev:
        dev.stream.enqueue(sy.Load(address=0xF000_0000))
        with pytest.raises(sy.DeviceError, match="reads 0xffffffff, which names no fault"):
            dev.submit().wait()
