"""The performance counters, and the record of a measured run."""

from collections.abc import Mapping
from dataclasses import dataclass

from systolica_hw.spec.config import Config
from systolica_hw.spec.link import Link
from systolica_hw.spec.registers import Control, Counter, Register, counters

__all__ = ["Counters", "Run"]

_FOLLOWED = (Counter.CYCLES, Counter.READ_BEATS, Counter.WRITE_BEATS)
"""The counters whose wraps are counted. Each rises by at most one a cycle."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """What one operator, or one `Device.measure` block, cost."""

    cycles: int | None
    """From the first doorbell to the last command's finish. `None` on the model."""
    macs: int
    """Useful multiply-accumulates."""
    utilization: float | None
    """`macs` ÷ (PEs × `cycles`), from 0 to 1. `None` on the model."""
    bytes_read: int
    """Whole beats, commands included."""
    bytes_written: int
    """Whole beats."""
    commands: int
    counters: Mapping[str, int]
    """The hardware's counters, by their names in lower case."""


class Counters:
    """Reads the counters, following those of cycles and beats past `counter_bits`."""

    def __init__(self, link: Link, config: Config) -> None:
        self._link = link
        self._config = config
        self._modulus = 1 << min(config.counter_bits, 32)
        self._totals = dict.fromkeys(_FOLLOWED, 0)
        self._unread_cycles = 0

    def allow_for(self, cycles: int) -> None:
        """Note that up to `cycles` have passed, and look at the counters before they can lap."""
        self._unread_cycles += cycles
        if self._unread_cycles >= self._modulus // 4:
            self._follow()

    def take(self) -> dict[Counter, int]:
        """Return an idle device's counters, and clear them."""
        self._follow()
        read = self._link.read_register
        values = {
            counter: self._totals[counter]
            if counter in _FOLLOWED
            else read(counter) | read(counter + 4) << 32
            for counter in counters(self._config)
        }
        self._link.write_register(Register.CONTROL, Control.CLEAR_COUNTERS)
        self._totals = dict.fromkeys(_FOLLOWED, 0)
        return values

    def _follow(self) -> None:
        # Only the low word is read, so a counter that is running cannot tear.
        for counter, total in self._totals.items():
            self._totals[counter] += (self._link.read_register(counter) - total) % self._modulus
        self._unread_cycles = 0
