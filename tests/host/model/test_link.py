import pytest

from systolica import Config, Fault, Load, Matmul, MemoryModel, Store
from systolica.model.link import ModelLink
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.registers import Control, Counter, Interrupt, Register, Status


def start(*commands):
    link = ModelLink(Config(ring_commands=4), MemoryModel(size=4096))
    link.write_memory(0, b"".join(c if isinstance(c, bytes) else encode(c) for c in commands))
    link.write_register(Register.DOORBELL, len(commands))
    return link


def test_waiting_stops_at_each_enabled_interrupt():
    link = start(Load(notify=True), Matmul(), Matmul(), Matmul())
    assert link.wait(100)
    assert link.read_register(Register.STATUS) == Status.BUSY
    link.write_register(Register.IRQ_STATUS, Interrupt.NOTIFY)
    assert link.wait(100)
    assert link.read_register(Register.IRQ_STATUS) == Interrupt.IDLE
    link.write_register(Register.IRQ_ENABLE, Interrupt.FAULT)
    assert not link.wait(100)
    assert link.read_register(Register.MATRIX_FINISHED) == 3


@pytest.mark.parametrize(
    ("command", "value"),
    [
        (bytes(64), Fault.BAD_OPCODE),
        (Matmul(transpose_a=True), Fault.NOT_BUILT),
        (Store(address=4096), Fault.DECERR | 4 << 8),
    ],
)
def test_a_fault_stops_the_device_until_a_reset(command, value):
    link = start(Load(), command, Load())
    assert link.wait(100)
    assert link.read_register(Register.FAULT) == value
    assert link.read_register(Register.STATUS) & Status.FAULTED
    assert link.read_register(Register.LOAD_FINISHED) == 1
    link.write_register(Register.CONTROL, Control.RESET)
    cleared = [Register.STATUS, Register.FAULT, Register.DOORBELL, Register.LOAD_FINISHED]
    assert [link.read_register(register) for register in cleared] == [0] * 4


def test_a_ring_outside_memory_is_a_fetch_fault():
    link = start(Load())
    link.write_register(Register.RING_BASE, 4096)
    assert link.read_register(Register.FAULT) == Fault.DECERR


def test_counters_include_fetches_and_clear():
    link = start(Load(address=15, shape=(2, 1, 1, 1)))
    link.wait(1)
    assert link.read_register(Counter.READ_BEATS) == 4 + 2
    link.write_register(Register.CONTROL, Control.CLEAR_COUNTERS)
    assert link.read_register(Counter.READ_BEATS) == 0
