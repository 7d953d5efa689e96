"""The bench: it gives the device and the NumPy model the same commands, and compares them."""

import dataclasses
import random
from collections import Counter as Tally
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from systolica_hw.spec.chips import ONE_CHIP
from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import encode
from systolica_hw.spec.errors import Error
from systolica_hw.spec.isa import COMMAND_BYTES, Barrier, Command, Engine, Space, Sync
from systolica_hw.spec.limits import geometry
from systolica_hw.spec.link import Link
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.spec.registers import (
    Control,
    Counter,
    Register,
    core_offset,
    counter_offsets,
    finished_register,
)

from ..model.executor import Executor
from ..model.memory import MainMemory
from ..runtime.control.driver import Driver
from ..runtime.control.event import Event
from ..runtime.exchanges import LinkedCore
from ..runtime.linking import Linking
from ..runtime.memory.memories import Memories
from ..runtime.ordering.dependencies import serial_waits
from ..runtime.ordering.regions import Region, regions
from ..runtime.stream import Stream
from . import commands as shorthand
from .arena import SOURCE_BYTES, Layout, random_bytes
from .observer import Observer
from .rig import Rig, Tap

__all__ = ["Bench", "MismatchError", "expect", "expect_bytes"]

_NAMES = {each.value: each.name for each in (*Register, *Counter)}


class MismatchError(Error):
    """The device did something else than it should."""


def expect(what: str, found: object, wanted: object) -> None:
    """Raise unless the two are equal."""
    if found != wanted:
        raise MismatchError(f"{what} is {found!r}, and should be {wanted!r}")


def expect_bytes(addresses: range, found: bytes, wanted: bytes, where: str = "") -> None:
    """Raise unless the bytes at some addresses are the model's."""
    wrong = np.flatnonzero(np.frombuffer(found, np.uint8) != np.frombuffer(wanted, np.uint8))
    if wrong.size:
        shown = slice(wrong[0], wrong[0] + 8)
        raise MismatchError(
            f"{where}{wrong.size:,} bytes from {addresses[wrong[0]]:#x} to "
            f"{addresses[wrong[-1]]:#x} differ from the model's: they begin "
            f"{found[shown].hex(' ')}, and should begin {wanted[shown].hex(' ')}"
        )


class Bench:
    """One device, fresh from reset, and its twin. Call `start` first, under `cocotb.task.bridge`.

    On-chip memory starts as X or garbage, so a case writes whatever it is going to read.
    """

    def __init__(
        self,
        dut: Any,
        rig: Rig,
        observer: Observer,
        config: Config,
        memory: MemoryModel,
        layout: Layout,
        rng: random.Random,
    ) -> None:
        self.dut, self.rig, self.observer = dut, rig, observer
        self.config, self.memory, self.layout, self.rng = config, memory, layout, rng
        self.tap = Tap(rig, config.ring_commands)
        self.link = cast(Link, self.tap)
        """The link for drivers."""
        shared = MainMemory(layout.memory)
        self._models = [Executor(config, shared, core) for core in range(config.cores)]
        self.model = self._models[0]
        for model in self._models:
            model.linked = lambda route: self._models[route.core]
        self.compared: list[Command] = []
        """The commands whose results have been found right."""
        self._issued = [Tally[Engine]() for _ in range(config.cores)]
        self.issued = self._issued[0]
        """Each engine's commands since a reset, on the first core."""
        self._pending: list[Command] = []
        self._claimed: list[range] = []
        self._free = layout.arena[SOURCE_BYTES:]
        for arena in layout.arena, *layout.other_arenas:
            self.claim(arena)

    def start(self) -> None:
        """Attach a new driver, which resets the device."""
        ring = self.layout.ring
        self._driver = Driver([self.link], self.config, [ring.start], self.memory)
        region = Region.box(None, ring.start, [1], [len(ring)], writes=False)
        self._driver.linking = linking = (
            Linking(self.config, ONE_CHIP) if self.config.links else None
        )
        self._streams = [
            Stream(self._driver, self.config, region, serial=False, core=core, linking=linking)
            for core in range(self.config.cores)
        ]
        if linking:
            linking.cores += map(self._linked, range(self.config.cores))
        self.abandon()

    def claim(self, addresses: range) -> None:
        """Fill main memory with random bytes, and compare it from now on."""
        self.write(addresses.start, random_bytes(self.rng, len(addresses)))
        self._claimed.append(addresses)

    def write(self, address: int, data: bytes) -> None:
        """Write main memory, for both."""
        self.rig.write_memory(address, data)
        self.model.memory.write(address, data)

    def source(self, size: int, step: int = 0) -> int:
        """A random place to read, at a multiple of `step`, which is by default a beat."""
        starts = range(0, SOURCE_BYTES - size + 1, step or self.config.bus_bytes)
        return self.layout.arena.start + self.rng.choice(starts)

    def target(self, size: int) -> int:
        """A place to write, at the start of a beat. If none is left, `check` frees them all."""
        size = shorthand.round_up(size + 1, self.config.bus_bytes)
        if size > len(self._free):
            self.check()
        address, self._free = self._free.start, self._free[size:]
        return address

    def enqueue(self, *commands: Command, serial: bool = False, core: int = 0) -> None:
        """Add legal commands, with the waits that the runtime derives or else one at a time."""
        waits = serial_waits(self.config)
        for command in commands:
            self.issue(
                core, dataclasses.replace(command, waits=waits) if serial else command, serial
            )

    def issue(self, core: int, command: Command, keep_waits: bool) -> None:
        """Add a legal command, with the waits that the runtime derives or else with its own."""
        self._streams[core].enqueue(command, keep_waits=keep_waits)
        self._models[core].execute(command)
        self._note(core, command)

    def announce(self, *commands: Command, core: int = 0) -> None:
        """Write a ring and its doorbell without the driver, and for the device alone."""
        slots, issued = self.config.ring_commands, self._issued[core]
        for command in commands:
            address = self.layout.ring[(core * slots + issued.total() % slots) * COMMAND_BYTES]
            self.rig.write_memory(address, encode(command))
            issued[command.engine] += 1
        doorbell = core_offset(core) + Register.DOORBELL
        self.link.write_register(doorbell, issued.total() % (2 * slots))

    def barrier(self) -> None:
        """Add a barrier on every core."""
        for core, stream in enumerate(self._streams):
            stream.barrier()
            self._note(core, Barrier())

    def smuggle(self, command: Command) -> int:
        """Add any command as it is, for the device alone, and return its slot in the ring."""
        self._driver.append(encode(command), ())
        self._note(0, command)
        return (self.issued.total() - 1) % self.config.ring_commands

    def fill(self, space: Space, start: int, stop: int, core: int = 0) -> None:
        """Add the commands that give random values to the rows under some on-chip bytes."""
        window = shorthand.whole_rows(self.config, space, start, stop)
        most = SOURCE_BYTES - SOURCE_BYTES % geometry(self.config, space).row_bytes
        for piece in (window[first : first + most] for first in range(0, len(window), most)):
            address = self.source(shorthand.loaded_bytes(self.config, space, piece))
            self.enqueue(*shorthand.fill(self.config, space, piece, address), core=core)

    def reveal(self, space: Space, start: int, stop: int) -> None:
        """Add the commands that bring out the rows under some on-chip bytes."""
        window = shorthand.whole_rows(self.config, space, start, stop)
        address = self.target(shorthand.revealed_bytes(self.config, space, window))
        self.enqueue(*shorthand.reveal(self.config, space, window, address))

    def prepare(self, command: Command) -> None:
        """Add the commands that fill all that a command touches within the on-chip memories."""
        touched = [
            (each.space, each) for each in regions(command, self.config) if each.space is not None
        ]
        # Filling the accumulator may use the scratchpad, so that comes last.
        for space, region in sorted(touched, key=lambda each: -each[0]):
            guard = 1 if region.writes else 0
            if region.start < geometry(self.config, space).size:
                self.fill(space, region.start - guard, region.stop + guard)

    def exercise(self, command: Command, *, wait: bool = False) -> None:
        """Add a command, with all that it touches on chip filled before and revealed after.

        With `wait`, it finishes before any later one is announced.
        """
        self.prepare(command)
        self.enqueue(command)
        if wait:
            self.submit().wait()
        for region in regions(command, self.config):
            if region.space is not None and region.writes:
                self.reveal(region.space, region.start - 1, region.stop + 1)

    def submit(self) -> Event:
        """Announce what has been added."""
        return self._streams[0].submit()

    def check(self) -> dict[Counter, int]:
        """Run until idle, compare memory, registers and counters, and return the counters."""
        self.submit().wait()
        expect("the bus being quiet after the last command", self.observer.bus.quiet, True)
        self.compare_memory()
        self.expect_idle()
        counts = self._compare_counters()
        self.compared += self._pending
        self._begin()
        return counts

    def compare_memory(self) -> None:
        """Raise unless every claimed byte is the model's."""
        for claim in self._claimed:
            found, wanted = (
                read(claim.start, len(claim))
                for read in (self.rig.read_memory, self.model.memory.read)
            )
            expect_bytes(claim, found, wanted)

    def expect_registers(self, wanted: Mapping[Any, int], core: int = 0) -> None:
        """Raise unless registers, by their offsets from a core's, have these values."""
        base, whose = core_offset(core), f" of core {core}" if core else ""
        found = self.rig.read_registers(range(base + min(wanted), base + max(wanted) + 4, 4))
        for offset, value in wanted.items():
            name = _NAMES.get(offset, hex(offset))
            expect(f"register {name}{whose}", found[base + offset], int(value))

    def expect_idle(self) -> None:
        """Raise unless the registers say that every command has finished."""
        laps = 2 * self.config.ring_commands
        self.expect_registers({Register.STATUS: 0, Register.FAULT: 0})
        for core, issued in enumerate(self._issued):
            wanted = {Register.ACTIVITY: 0, Register.DOORBELL: issued.total() % laps}
            wanted |= {finished_register(engine): issued[engine] % laps for engine in Engine}
            self.expect_registers(wanted, core)

    def abandon(self) -> None:
        """After a reset, accept whatever the dropped commands left where they were to write."""
        for command in self._pending:
            for region in regions(command, self.config):
                if region.space is None and region.writes:
                    size = region.stop - region.start
                    self.model.memory.write(region.start, self.rig.read_memory(region.start, size))
        for issued in self._issued:
            issued.clear()
        self._begin()

    def reset(self) -> None:
        """Drop every command by a soft reset, through the driver."""
        self._streams[0].cancel()
        self._driver.check_ready()
        self.abandon()

    def _note(self, core: int, command: Command) -> None:
        self._pending.append(command)
        self._issued[core][command.engine] += 1

    def _linked(self, core: int) -> LinkedCore:
        """One that also counts the signals and awaits which the runtime adds."""
        linked = self._streams[core]._linked(Memories(self.config, range(0)))

        def issue(command: Sync) -> None:
            linked.issue(command)
            self._note(core, command)

        return linked._replace(issue=issue)

    def _begin(self) -> None:
        self._pending.clear()
        self.tap.announced.clear()
        self._free = self.layout.arena[SOURCE_BYTES:]
        self.link.write_register(Register.CONTROL, Control.CLEAR_COUNTERS)
        self.observer.start_period()
        for model in self._models:
            model.counts.clear()

    def _compare_counters(self) -> dict[Counter, int]:
        config, watched = self.config, self.observer.period.counters()
        modelled = sum((model.counts for model in self._models), Tally[Counter]())
        fetched = len(self._pending) * COMMAND_BYTES
        reads = modelled[Counter.READ_BEATS] + fetched // config.bus_bytes
        expect("the number of read beats", watched[Counter.READ_BEATS], reads)
        writes = modelled[Counter.WRITE_BEATS]
        expect("the number of write beats", watched[Counter.WRITE_BEATS], writes)

        for core, model in enumerate(self._models):
            watched[core_offset(core) + Counter.MACS] = model.counts[Counter.MACS]
        if (probed := self.observer.period.macs) is not None:
            expect("the number of MACs that the probes show", probed, watched[Counter.MACS])
        counts = [self._compare_counts(watched, core) for core in range(config.cores)]
        return counts[0]

    def _compare_counts(self, watched: Tally[int], core: int) -> dict[Counter, int]:
        """Check one core's counters, and return what they hold."""
        base, offsets = core_offset(core), counter_offsets(self.config)
        counts = {
            counter: watched[base + counter] % (1 << self.config.counter_bits)
            for counter in Counter
            if base + counter in offsets
        }
        if counts:
            low = {counter: count % (1 << 32) for counter, count in counts.items()}
            high = {counter + 4: count >> 32 for counter, count in counts.items()}
            self.expect_registers(low | high, core)
        return counts
