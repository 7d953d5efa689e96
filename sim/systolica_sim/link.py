"""What the links to every simulator have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.link import Link, check_addresses, check_offset, check_value
from systolica_hw.spec.memory_model import MemoryModel, Response
from systolica_hw.spec.trace_notes import TraceNotes

from .errors import SimulationError

__all__ = ["REGISTER_TIMEOUT_CYCLES", "RESET_CYCLES", "SimulatedLink", "register_timeout"]

RESET_CYCLES = 4
REGISTER_TIMEOUT_CYCLES = 1000


class SimulatedLink(Link, ABC):
    """A `Link` that also counts cycles and injects bus errors. Leaving a `with` closes it.

    The public methods check their arguments, so a simulator implements only the private ones.
    A link serves one thread at a time.
    """

    _slice_cycles: ClassVar[int]
    """The longest that the simulator runs without returning to Python, where Ctrl-C is seen."""

    def __init__(self, config: Config, memory: MemoryModel) -> None:
        self._addresses = memory.addresses(config)
        self._closed = False
        self.notes: TraceNotes | None = None
        """The notes of the trace that it records, if any. The runtime adds the layers."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def memory(self) -> range:
        return self._addresses

    @property
    def links(self) -> "Sequence[SimulatedLink]":
        """The links to all the chips of its simulation, in order, if it leads to the first."""
        return [self]

    @property
    def cycle(self) -> int:
        """The clock cycles since reset."""
        self._check_open()
        return self._cycle()

    def set_response(self, addresses: range, response: Response) -> None:
        """Give this response to every beat that overlaps `addresses`, from now on.

        A later call overrides an earlier one, so `Response.OKAY` mends the memory. A write's
        failed beats change nothing. The host's own reads and writes are not affected.
        """
        if addresses.step != 1:
            raise InputError(f"{addresses} is not allowed: the addresses must be consecutive")
        self._check_memory(addresses.start, addresses.stop - addresses.start)
        if addresses:
            self._set_response(addresses[0], addresses[-1], Response(response))

    def read_memory(self, address: int, size: int) -> bytes:
        self._check_memory(address, size)
        return self._read_memory(int(address), int(size))

    def write_memory(self, address: int, data: bytes) -> None:
        data = bytes(data)
        self._check_memory(address, len(data))
        self._write_memory(int(address), data)

    def read_register(self, offset: int) -> int:
        self._check_register(offset)
        return self._read_register(int(offset))

    def write_register(self, offset: int, value: int) -> None:
        self._check_register(offset)
        check_value(value)
        self._write_register(int(offset), int(value))

    def wait(self, cycles: int) -> bool:
        self._check_open()
        while cycles > self._slice_cycles:
            if self._wait(self._slice_cycles):
                return True
            cycles -= self._slice_cycles
        return self._wait(max(int(cycles), 0))

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._close()

    def _check_open(self) -> None:
        if self._closed:
            raise SimulationError("the link is closed")

    def _check_memory(self, address: int, size: int) -> None:
        self._check_open()
        check_addresses(self._addresses, address, size)

    def _check_register(self, offset: int) -> None:
        self._check_open()
        check_offset(offset)

    @abstractmethod
    def _cycle(self) -> int: ...

    @abstractmethod
    def _set_response(self, first: int, last: int, response: Response) -> None: ...

    @abstractmethod
    def _read_memory(self, address: int, size: int) -> bytes: ...

    @abstractmethod
    def _write_memory(self, address: int, data: bytes) -> None: ...

    @abstractmethod
    def _read_register(self, offset: int) -> int: ...

    @abstractmethod
    def _write_register(self, offset: int, value: int) -> None: ...

    @abstractmethod
    def _wait(self, cycles: int) -> bool: ...

    @abstractmethod
    def _close(self) -> None: ...


def register_timeout(access: str, offset: int) -> SimulationError:
    """The error for a `"read"` or `"write"` that the AXI4-Lite port never answered."""
    return SimulationError(
        f"the device did not answer a {access} of register {offset:#x} within "
        f"{REGISTER_TIMEOUT_CYCLES:,} cycles"
    )
