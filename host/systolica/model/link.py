"""The model behind the device's registers and command ring."""

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import decode
from systolica_hw.spec.isa import COMMAND_BYTES, ENGINES, ISA_VERSION
from systolica_hw.spec.limits import refusal
from systolica_hw.spec.registers import (
    FAULT_ENGINE_SHIFT,
    MAGIC,
    Control,
    Counter,
    Fault,
    Interrupt,
    Register,
    Status,
    counters,
    finished_register,
)
from systolica_sim.memory_model import MemoryModel

from .executor import EngineFault, Executor
from .memory import MainMemory

__all__ = ["ModelLink"]

_WORD = (1 << 32) - 1
_ALL_INTERRUPTS = sum(Interrupt)


class ModelLink:
    """A `Link` to a device that runs its commands one by one, in program order.

    It has no timing: a command takes one cycle of `wait` or one register read, and the counters
    of cycles stay at zero. Of `memory`, only the addresses and the seed matter.
    """

    def __init__(self, config: Config, memory: MemoryModel | None = None) -> None:
        memory = memory or MemoryModel()
        self._config = config
        self._memory = MainMemory(memory.addresses(config), memory.seed)
        self.executor = Executor(config, self._memory, memory.seed)
        self._fetched = 0
        self._registers: dict[int, int] = dict.fromkeys(Register, 0) | {
            Register.MAGIC: MAGIC,
            Register.ISA_VERSION: ISA_VERSION,
            Register.CONFIG_ID: config.id,
            Register.IRQ_ENABLE: _ALL_INTERRUPTS,
        }
        reach = (1 << config.addr_bits) - 1
        self._writable: dict[int, int] = {
            Register.IRQ_ENABLE: _ALL_INTERRUPTS,
            Register.RING_BASE: reach & _WORD & -COMMAND_BYTES,
            Register.RING_BASE_HIGH: reach >> 32,
            Register.DOORBELL: 2 * config.ring_commands - 1,
        }

    @property
    def memory(self) -> range:
        """The bus addresses that the runtime may use."""
        return self._memory.addresses

    def read_memory(self, address: int, size: int) -> bytes:
        """Return `size` bytes of main memory."""
        return self._memory.read(address, size)

    def write_memory(self, address: int, data: bytes) -> None:
        """Write main memory."""
        self._memory.write(address, data)

    def read_register(self, offset: int) -> int:
        """Return the 32-bit register at a byte offset."""
        self._step()
        if offset == Register.STATUS:
            return Status.BUSY * self._busy | Status.FAULTED * bool(self._registers[Register.FAULT])
        if offset in self._registers:
            return self._registers[offset]
        for counter in counters(self._config):
            if offset in (counter, counter + 4):
                count = self.executor.counts[counter] % (1 << self._config.counter_bits)
                return count >> 8 * (offset - counter) & _WORD
        return 0

    def write_register(self, offset: int, value: int) -> None:
        """Write the 32-bit register at a byte offset."""
        if offset in self._writable:
            self._registers[offset] = value & self._writable[offset]
        elif offset == Register.IRQ_STATUS:
            self._registers[offset] &= ~int(value)
        elif offset == Register.CONTROL:
            if value & Control.RESET:
                self._reset()
            if value & Control.CLEAR_COUNTERS:
                self.executor.counts.clear()

    def wait(self, cycles: int) -> bool:
        """Run up to `cycles` commands, stopping once `irq` is high, and return `irq`."""
        for _ in range(cycles):
            if self._irq or not self._step():
                break
        return self._irq

    def close(self) -> None:
        """Do nothing: the model holds only Python objects."""

    @property
    def _irq(self) -> bool:
        return bool(self._registers[Register.IRQ_STATUS] & self._registers[Register.IRQ_ENABLE])

    @property
    def _busy(self) -> bool:
        return self._fetched != self._registers[Register.DOORBELL]

    def _reset(self) -> None:
        cleared = (Register.FAULT, Register.DOORBELL, Register.IRQ_STATUS)
        self._registers.update(dict.fromkeys((*cleared, *map(finished_register, ENGINES)), 0))
        self._fetched = 0

    def _step(self) -> bool:
        """Run the next command, and return whether there was one to run."""
        if not self._busy or self._registers[Register.FAULT]:
            return False
        self._registers[Register.FAULT] = self._run_next()
        if self._registers[Register.FAULT]:
            self._raise(Interrupt.FAULT)
        elif not self._busy:
            self._raise(Interrupt.IDLE)
        return True

    def _run_next(self) -> int:
        """Fetch, decode and execute one command, and return the value of `FAULT`."""
        registers, slots = self._registers, self._config.ring_commands
        ring = registers[Register.RING_BASE_HIGH] << 32 | registers[Register.RING_BASE]
        address = ring + self._fetched % slots * COMMAND_BYTES
        if not self._memory.holds(address, address + COMMAND_BYTES - 1):
            return int(Fault.DECERR)
        data = self._memory.read(address, COMMAND_BYTES)
        self.executor.counts[Counter.READ_BEATS] += COMMAND_BYTES // self._config.bus_bytes
        if refused := refusal(self._config, data):
            return int(refused.fault)
        command = decode(data)
        try:
            self.executor.execute(command)
        except EngineFault as error:
            return error.fault | command.engine + 1 << FAULT_ENGINE_SHIFT

        finished = finished_register(command.engine)
        registers[finished] = (registers[finished] + 1) % (2 * slots)
        self._fetched = (self._fetched + 1) % (2 * slots)
        if command.notify:
            self._raise(Interrupt.NOTIFY)
        return int(Fault.NONE)

    def _raise(self, interrupt: Interrupt) -> None:
        self._registers[Register.IRQ_STATUS] |= int(interrupt)
