"""The generated RTL on every backend, driven by commands written out by hand."""

import numpy as np
import pytest

from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.isa import Load, Matmul, Space, Store
from systolica_hw.spec.memory_model import MemoryModel, Response
from systolica_hw.spec.registers import MAGIC, Fault, Register, Status
from systolica_sim.backends import open_link

CONFIG = PRESETS["icebreaker"]
RING, OPERANDS, RESULT = 0x1000, 0x4000, 0x5000
PROGRAM = [
    Load(address=OPERANDS, shape=(32, 1, 1, 1)),
    Matmul(
        waits=(0, None, None, None),
        m=(4, 1),
        m_strides=(4, 0),
        k=(4, 1, 1),
        n=4,
        b_address=16,
        b_stride=4,
        c_stride=1,
    ),
    Store(
        waits=(None, 0, None, None), space=Space.ACCUMULATOR, address=RESULT, shape=(64, 1, 1, 1)
    ),
]


def launch(link, seed=0):
    """Start a 4×4×4 product, and return what it should give."""
    operands = np.random.default_rng(seed).integers(-128, 128, (2, 4, 4), np.int8)
    link.write_memory(OPERANDS, operands.tobytes())
    link.write_memory(RING, b"".join(map(encode, PROGRAM)))
    link.write_register(Register.RING_BASE, RING)
    link.write_register(Register.DOORBELL, len(PROGRAM))
    return (operands[0].astype(int) @ operands[1]).astype("<i4").tobytes()


@pytest.mark.parametrize("stall", [0, 0.5])
def test_a_product_is_exact(backend, stall):
    with open_link(backend, CONFIG, MemoryModel(stall=stall)) as link:
        assert link.read_register(Register.MAGIC) == MAGIC
        assert link.read_register(Register.CONFIG_ID) == CONFIG.id
        expected = launch(link)
        assert link.wait(5000)
        assert link.read_register(Register.FAULT) == Fault.NONE
        assert link.read_memory(RESULT, 64) == expected


def test_an_injected_error_reaches_the_device():
    with open_link("verilator", CONFIG, MemoryModel()) as link:
        link.set_response(range(RESULT, RESULT + 1), Response.SLVERR)
        launch(link)
        assert link.wait(5000)
        assert link.read_register(Register.STATUS) & Status.FAULTED
        assert link.read_register(Register.FAULT) & 0xFF == Fault.SLVERR


def test_devices_of_the_same_and_of_different_designs_share_a_process(open_probe):
    probe = open_probe("verilator")
    probe.start(reads=3)
    links = [open_link("verilator", CONFIG, MemoryModel()) for _ in range(3)]
    expected = [launch(link, seed) for seed, link in enumerate(links)]
    for link, result in reversed(list(zip(links, expected, strict=True))):
        with link:
            assert link.wait(5000)
            assert link.read_memory(RESULT, 64) == result
    assert probe.link.wait(100)
    assert probe["r"] == 3


def test_a_warm_run_builds_nothing_and_imports_no_amaranth(python):
    open_link("verilator", CONFIG, MemoryModel()).close()
    script = """
        import logging, sys
        from systolica_hw.spec.config_file import PRESETS
        from systolica_sim.backends import open_link
        from systolica_hw.spec.memory_model import MemoryModel

        logging.basicConfig(level=logging.INFO, stream=sys.stdout)
        print(open_link("verilator", PRESETS["icebreaker"], MemoryModel()).read_register(0))
        print(sorted({"amaranth", "cocotb", "rattler"} & set(sys.modules)))
    """
    assert python(script).communicate()[0] == f"{MAGIC}\n[]\n"
