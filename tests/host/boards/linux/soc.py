"""A Linux system with an accelerator: files for sysfs and /dev, and a simulator behind them.

The link really opens, locks and maps the files. A plain file has no side effects, so `Soc` is
called around each register access and system call, and does what the bus and the kernel would.
Time is the simulator's: it passes only while the link sleeps.
"""

import errno
import mmap
import os
import select
import struct
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from systolica.boards.linux import mapped, sysfs, uio
from systolica_hw.spec.registers import MAGIC

PAGE = mmap.PAGESIZE
BASE, SIZE = 0x8_0000, 0x1_0000
CLOCK_HZ = 2e6


def write_files(folder, **values):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in values.items():
        (folder / name).write_text(f"{value}\n")


def mapped_file(path, size):
    with path.open("w+b") as file:
        file.truncate(size)
        return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)


class Cache:
    """The worst write-back cache: it holds every line, and drops or writes one only when told."""

    def __init__(self, hardware, contents):
        self._hardware, self._contents = hardware, contents
        self._clean = contents.copy()

    @property
    def dirty(self):
        return bool((self._contents != self._clean).any())

    def flush(self, offset=0, size=SIZE):
        changed = (self._contents != self._clean).reshape(-1, 64).any(axis=1)
        for start in (np.flatnonzero(changed) * 64).tolist():
            if offset <= start < offset + size:
                line = slice(start, start + 64)
                self._clean[line] = self._contents[line]
                self._hardware.write_memory(BASE + start, self._clean[line].tobytes())

    def write_through(self, offset, size):
        """Flush lines that count as written even if they hold what they held before."""
        self._clean[offset:][:size] = ~self._contents[offset:][:size]
        self.flush(offset, size)

    def invalidate(self, offset=0, size=SIZE):
        data = np.frombuffer(self._hardware.read_memory(BASE + offset, size), np.uint8)
        self._contents[offset:][:size] = self._clean[offset:][:size] = data


class Soc:
    """`uio2` is the accelerator. With `cached` its memory is `udmabuf0`, and otherwise its map 1.

    `interrupt` is "wired", "absent" from the device tree, or "unwired".
    """

    def __init__(self, root, monkeypatch, hardware, *, cached=True, interrupt="wired"):
        self.root, self.hardware, self.calls = root, hardware, Counter()
        self.backend = "uio:systolica" + "?buffer=udmabuf0" * cached
        self.device = root / "sys/class/uio/uio2"
        self._cached, self._interrupt = cached, interrupt
        self._masked, self._events, self.seconds = True, 0, 0.0

        (root / "dev").mkdir()
        self.add_uio("uio0", "axi-pmon", 0xFFA0_0000)
        pages = self.add_uio("uio2", "systolica@a0000000", 0xA000_0000)
        self.words = pages[:4096].view(np.uint32)
        self.words[0] = MAGIC
        if cached:
            write_files(
                root / "sys/class/u-dma-buf/udmabuf0",
                phys_addr=f"{BASE:#018x}",
                size=SIZE,
                sync_for_cpu=0,
                sync_for_device=0,
            )
            self.contents = mapped_file(root / "dev/udmabuf0", SIZE)
        else:
            write_files(self.device / "maps/map1", addr=hex(BASE), size=hex(SIZE), offset="0x0")
            self.contents = pages[PAGE:]
        self.cache = Cache(hardware, self.contents)
        self._patch(monkeypatch)

    def add_uio(self, name, node, address):
        folder = self.root / "sys/class/uio" / name
        write_files(folder, name=node)
        write_files(folder / "maps/map0", addr=f"{address:#018x}", size="0x00010000", offset="0x0")
        return mapped_file(self.root / "dev" / name, PAGE + SIZE)

    def _patch(self, monkeypatch):
        read, write = uio.UioLink._read_register, uio.UioLink._write_register

        def read_register(link, offset):
            self.words[offset // 4] = self.run(self.hardware.read_register, offset)
            return read(link, offset)

        def write_register(link, offset, value):
            self.words[offset // 4] = ~value % 2**32
            write(link, offset, value)
            self.run(self.hardware.write_register, offset, int(self.words[offset // 4]))

        def poll():
            return SimpleNamespace(register=lambda file, events: None, poll=self._poll)

        calls = {"write": self._write, "read": self._read}
        clock = SimpleNamespace(monotonic=lambda: self.seconds, sleep=self._sleep)
        monkeypatch.setattr(sysfs, "_ROOT", self.root)
        monkeypatch.setattr(uio.UioLink, "_read_register", read_register)
        monkeypatch.setattr(uio.UioLink, "_write_register", write_register)
        monkeypatch.setattr(uio, "os", SimpleNamespace(**vars(os) | calls))
        monkeypatch.setattr(uio, "select", SimpleNamespace(poll=poll, POLLIN=select.POLLIN))
        monkeypatch.setattr(mapped, "time", clock)

    def run(self, access, *arguments):
        """Let the hardware advance, with the buffer as its memory if no cache lies between."""
        if self._cached:
            assert not self.cache.dirty, "a dirty line could be written back at any time"
            return access(*arguments)
        self.cache.flush()
        result = access(*arguments)
        self.cache.invalidate()
        return result

    def _sleep(self, seconds):
        self.calls["sleep"] += 1
        self._pass(seconds)

    def _pass(self, seconds):
        self.run(self.hardware.wait, round(seconds * CLOCK_HZ))
        self.seconds += seconds

    def _poll(self, milliseconds):
        """As uio_pdrv_genirq does, count a high level as one event, and mask it."""
        listening = self._interrupt == "wired" and not self._masked
        cycles = round(milliseconds / 1000 * CLOCK_HZ)
        if not self._events and listening and self.run(self.hardware.wait, cycles):
            self._masked, self._events = True, 1
            self.calls["interrupt"] += 1
        if self._events:
            return [(0, select.POLLIN)]
        self.calls["timeout"] += 1
        self._pass(milliseconds / 1000)
        return []

    def _read(self, file, size):
        assert (name_of(file), size, self._events) == ("uio2", 4, 1), "this read would block"
        self._events = 0
        return struct.pack("i", self.calls["interrupt"])

    def _write(self, file, data):
        if (name := name_of(file)) == "uio2":
            if self._interrupt == "absent":
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            self._masked = not struct.unpack("i", data)[0]
            return 4
        command = int(data, 0)
        offset, size, direction = command >> 32, command & 0xFFFF_FFF0, command >> 2 & 3
        assert command & 1 and size and offset + size <= SIZE and offset % 64 == size % 64 == 0
        actions = {
            ("sync_for_device", 1): self.cache.write_through,
            ("sync_for_cpu", 2): self.cache.invalidate,
        }
        actions[name, direction](offset, size)
        return len(data)


def name_of(file):
    return Path(f"/proc/self/fd/{file}").readlink().name
