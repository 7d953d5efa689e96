"""A link through mapped registers and one physically contiguous DMA buffer."""

import time
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.geometry import round_up
from systolica_hw.spec.link import (
    LINE_BYTES,
    Link,
    check_addresses,
    check_offset,
    check_value,
    whole_lines,
)
from systolica_hw.spec.memory_model import PAGE_BYTES
from systolica_hw.spec.registers import Control, Register, Status

from ...errors import DeviceError, DeviceTimeoutError

__all__ = ["MappedLink"]

_SLOWEST_CLOCK_HZ = 1e6
"""The clock is not known, so a wait lasts long enough for any that is likely."""
_POLL_SECONDS = 50e-6
_STOP_SECONDS = 1.0


class MappedLink(Link, ABC):
    """A `Link` to registers and a buffer in this process's memory. Leaving a `with` closes it.

    `contents` is the buffer's bytes, and `bus_address` is where the accelerator sees the first.
    Only whole pages of it are used. No line of the CPU's cache is dirty between two calls, so none
    can be written back over what the accelerator has stored.
    """

    real_time = True

    def __init__(self, contents: memoryview, bus_address: int) -> None:
        start, end = round_up(bus_address, PAGE_BYTES), bus_address + len(contents)
        self._addresses = range(start, end - end % PAGE_BYTES)
        if not self._addresses:
            raise InputError(
                f"the DMA buffer is too small: its {len(contents):,} bytes hold no whole page"
            )
        self._contents, self._bus_address = contents, bus_address
        self._driven = self._closed = False
        # Whoever last used the buffer may have left dirty lines.
        self._flush(self._within(self._addresses))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def memory(self) -> range:
        return self._addresses

    def read_memory(self, address: int, size: int) -> bytes:
        lines = self._lines(address, size)
        copy = _aligned_bytes(len(lines))
        if size:
            self._read_lines(lines, copy)
        return copy[address - lines.start :][:size].tobytes()

    def write_memory(self, address: int, data: bytes) -> None:
        data = bytes(data)
        lines = self._lines(address, len(data))
        if not data:
            return
        copy = _aligned_bytes(len(lines))
        # A line that is written in part keeps its other bytes, which the device may have stored.
        if address != lines.start:
            self._read_lines(lines[:LINE_BYTES], copy[:LINE_BYTES])
        if address + len(data) != lines.stop:
            self._read_lines(lines[-LINE_BYTES:], copy[-LINE_BYTES:])
        copy[address - lines.start :][: len(data)] = np.frombuffer(data, np.uint8)
        part = self._within(lines)
        try:
            self._contents[part] = copy.data
        finally:
            self._flush(part)

    def read_register(self, offset: int) -> int:
        self._check_open()
        check_offset(offset)
        return self._read_register(int(offset))

    def write_register(self, offset: int, value: int) -> None:
        self._check_open()
        check_offset(offset)
        check_value(value)
        self._driven = True
        self._write_register(int(offset), int(value))

    def wait(self, cycles: int) -> bool:
        # The registers decide, so a late, stale or missing interrupt costs only time.
        deadline = time.monotonic() + cycles / _SLOWEST_CLOCK_HZ
        while True:
            seconds, causes = deadline - time.monotonic(), self.read_register(Register.IRQ_STATUS)
            if causes and causes & self.read_register(Register.IRQ_ENABLE):
                return True
            if seconds <= 0:
                return False
            self._sleep(seconds)

    def close(self) -> None:
        """Stop the accelerator and let its bursts complete, so that the buffer can be freed."""
        if self._closed:
            return
        self._closed = True
        try:
            # A device that was only read may be no accelerator at all.
            if self._driven:
                self._stop()
        finally:
            self._contents.release()
            self._release()

    def _stop(self) -> None:
        self._write_register(int(Register.CONTROL), int(Control.RESET))
        deadline = time.monotonic() + _STOP_SECONDS
        while True:
            late = time.monotonic() > deadline
            if not self._read_register(int(Register.STATUS)) & sum(Status):
                return
            if late:
                raise DeviceTimeoutError(
                    f"the device did not stop within {_STOP_SECONDS:g} s, so it may still write to "
                    "the DMA buffer: check that its m_axi port reaches that memory"
                )
            time.sleep(_POLL_SECONDS)

    def _check_open(self) -> None:
        if self._closed:
            raise DeviceError("the link is closed")

    def _lines(self, address: int, size: int) -> range:
        self._check_open()
        check_addresses(self._addresses, address, size)
        return whole_lines(int(address), int(address + size))

    def _within(self, addresses: range) -> slice:
        return slice(addresses.start - self._bus_address, addresses.stop - self._bus_address)

    def _read_lines(self, lines: range, copy: NDArray[np.uint8]) -> None:
        self._invalidate(part := self._within(lines))
        copy.data[:] = self._contents[part]

    def _sleep(self, seconds: float) -> None:
        """Return after `seconds` at the latest, and sooner if `irq` may have risen."""
        time.sleep(min(seconds, _POLL_SECONDS))

    @abstractmethod
    def _read_register(self, offset: int) -> int: ...

    @abstractmethod
    def _write_register(self, offset: int, value: int) -> None: ...

    @abstractmethod
    def _flush(self, part: slice) -> None:
        """Write whole lines of the buffer from the CPU's cache to main memory."""

    @abstractmethod
    def _invalidate(self, part: slice) -> None:
        """Drop whole lines of the buffer from the CPU's cache."""

    @abstractmethod
    def _release(self) -> None:
        """Give up whatever was opened."""


def _aligned_bytes(size: int) -> NDArray[np.uint8]:
    """An array that starts on a line, to copy to or from the buffer.

    An uncached mapping is device memory on Arm, where an unaligned access is a bus error. `memcpy`
    makes none as long as both of its addresses and its size are aligned.
    """
    spare = np.empty(size + LINE_BYTES, np.uint8)
    return spare[-spare.ctypes.data % LINE_BYTES :][:size]
