"""The `uio:DEVICE` backend: registers and interrupt through UIO, and memory in a DMA buffer."""

import errno
import mmap
import os
import select
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from systolica_hw.spec.errors import Error, InputError

from ...errors import DeviceError
from .mapped import MappedLink
from .sysfs import Mapping, device_file, find_buffer, find_device, find_registers

__all__ = ["UioLink"]

_UNMASK = struct.pack("i", 1)
_EVENT_COUNT_BYTES = 4
_TO_DEVICE, _FROM_DEVICE = 1, 2
"""The kernel's directions of DMA."""


class UioLink(MappedLink):
    """A `Link` to the accelerator whose registers are the first map of a UIO device.

    Main memory is the u-dma-buf `buffer`, which is cached, or else the device's second map, which
    is not. Waiting sleeps until the interrupt, or polls if the device has none.
    """

    def __init__(self, device: str, buffer: str | None = None) -> None:
        folder = find_device(device)
        registers, memory = find_registers(folder), find_buffer(folder, buffer)
        self._name = folder.name
        self._opened = ExitStack()
        with self._opened:
            self._file = self._claim(device_file(folder))
            # Each access to an element is one 32-bit load or store, as the registers need.
            self._registers = self._opened.enter_context(self._map(self._file, registers).cast("I"))
            self._syncs: dict[int, int] = {}
            if buffer is None:
                contents = self._map(self._file, memory)
            else:
                contents = self._map(self._claim(device_file(memory.folder)), memory)
                self._syncs = {
                    _TO_DEVICE: self._open(memory.folder / "sync_for_device", os.O_WRONLY),
                    _FROM_DEVICE: self._open(memory.folder / "sync_for_cpu", os.O_WRONLY),
                }
            self._has_interrupt = True
            super().__init__(contents, memory.address)
            self._opened = self._opened.pop_all()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Open `DEVICE`, or `DEVICE?buffer=NAME`."""
        device, _, option = text.partition("?")
        key, _, buffer = option.partition("=")
        if not device:
            raise InputError("name the UIO device, as in uio:systolica or uio:/dev/uio0")
        if option and (key != "buffer" or not buffer):
            raise InputError(f"{option!r} is no option of a UIO device: write buffer=NAME")
        return cls(device, buffer or None)

    def _read_register(self, offset: int) -> int:
        return self._registers[offset // 4]

    def _write_register(self, offset: int, value: int) -> None:
        self._registers[offset // 4] = value

    def _flush(self, part: slice) -> None:
        self._sync(part, _TO_DEVICE)

    def _invalidate(self, part: slice) -> None:
        self._sync(part, _FROM_DEVICE)

    def _sync(self, part: slice, direction: int) -> None:
        if self._syncs:
            # u-dma-buf's one-number form. The size is whole lines, so its low bits are free.
            command = part.start << 32 | part.stop - part.start | direction << 2 | 1
            with _failing(DeviceError, "u-dma-buf could not maintain the cache"):
                os.write(self._syncs[direction], f"{command:#x}\n".encode())

    def _sleep(self, seconds: float) -> None:
        with _failing(DeviceError, f"cannot wait for the interrupt of {self._name}"):
            self._has_interrupt = self._has_interrupt and self._unmask()
            if not self._has_interrupt:
                super()._sleep(seconds)
                return
            events = select.poll()
            events.register(self._file, select.POLLIN)
            if events.poll(seconds * 1000):
                os.read(self._file, _EVENT_COUNT_BYTES)

    def _unmask(self) -> bool:
        """Undo the kernel's masking of the last interrupt, and return whether the device has one.

        `irq` is a level, so one that has risen since the registers were read fires at once.
        """
        try:
            os.write(self._file, _UNMASK)
        except OSError as error:
            if error.errno not in (errno.EIO, errno.ENOSYS):
                raise
            return False
        return True

    def _release(self) -> None:
        self._opened.close()

    def _open(self, path: Path, flags: int) -> int:
        with _failing(InputError, f"cannot open {path}"):
            file = os.open(path, flags)
        self._opened.callback(os.close, file)
        return file

    def _claim(self, path: Path) -> int:
        """Open a device file that no other link may use meanwhile."""
        import fcntl  # Windows has none, and gets as far as finding no device.

        file = self._open(path, os.O_RDWR)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{path} is in use by another program or Device") from None
        # The lock would otherwise last as long as any mapping, or any forked child.
        self._opened.callback(fcntl.flock, file, fcntl.LOCK_UN)
        return file

    def _map(self, file: int, memory: Mapping) -> memoryview:
        with _failing(InputError, f"cannot map {memory.size:,} bytes of {memory.folder.name}"):
            pages = mmap.mmap(file, memory.start + memory.size, offset=memory.file_offset)
        self._opened.enter_context(pages)
        return self._opened.enter_context(memoryview(pages)[memory.start :])


@contextmanager
def _failing(kind: type[Error], message: str) -> Iterator[None]:
    """Turn the system's refusal into one of the library's errors."""
    try:
        yield
    except PermissionError as error:
        raise kind(f"{message}: {error.strerror} (run as root, or add a udev rule)") from None
    except (OSError, OverflowError, ValueError) as error:
        raise kind(f"{message}: {getattr(error, 'strerror', error)}") from None
