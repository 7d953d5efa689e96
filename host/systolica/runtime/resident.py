"""Commands that stay in main memory, for a device behind a slow line.

A run then sends no command. It points each core's ring at the program, and rings the doorbell. A
program that is longer than a ring runs in *legs*, each of which finishes before the next begins.
"""

from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from systolica_hw.spec.batch import (
    Access,
    Pause,
    ReadMemory,
    ReadRegister,
    WriteMemory,
    WriteRegister,
    perform,
)
from systolica_hw.spec.isa import COMMAND_BYTES, Command, Engine
from systolica_hw.spec.registers import (
    SHARED_COUNTERS,
    Control,
    Counter,
    Interrupt,
    Register,
    Status,
    core_offset,
    counter_offsets,
    finished_register,
)

from .control.counters import Run
from .control.diagnosis import fault_error, timeout_error
from .control.ring import ring_base
from .control.timeout import Timeout
from .loader import Batch, Commands
from .runtime import Runtime

__all__ = ["Resident"]

_FIRST_PAUSE = 2.5
"""Of the predicted cycles, as a board's memory is slower than the one that they assume."""
_PAUSE = 1.02
"""Of the cycles that a leg took before."""


@dataclass
class _Leg:
    """Each core's commands between two positions, which lie within one turn of its ring."""

    starts: list[int]
    stops: list[int]
    layer: int
    """Of its last command."""
    pause: int
    """How long to let it run before the first look."""


class Resident:
    """A program that holds main memory until `free`, at fixed `addresses` of its segments.

    Raises `CapacityError` if there is no room for it. `cycles` are those predicted for a run.
    """

    def __init__(
        self, dev: Runtime, batches: Iterable[Batch], addresses: Sequence[int], cycles: int
    ) -> None:
        self._dev, self._slots, config = dev, dev.config.ring_commands, dev.config
        steps, places = list(batches), np.array(addresses, np.uint64)
        self._programs = [
            Commands.joined([part for step in steps for part in step.cores[core : core + 1]])
            for core in range(config.cores)
        ]
        self._programs = [each.relocated(places, config.addr_bits) for each in self._programs]
        data = b"".join(each.data for each in self._programs)
        self._buffer, self.held = dev.empty(len(data), np.uint8), True
        self._buffer.write(np.frombuffer(data, np.uint8))
        sizes = [0, *(len(each.data) for each in self._programs[:-1])]
        self._addresses = (self._buffer.address + np.cumsum(sizes, dtype=object)).tolist()
        pace = _FIRST_PAUSE * cycles / max(*(each.length for each in self._programs), 1)
        self._whole, self._layered = (list(self._legs(steps, pace, by)) for by in (False, True))
        # Whatever handing over takes is paid now, and not by the first run.
        dev._count()
        with dev._driver.lending():
            pass

    def run(
        self, writes: Sequence[WriteMemory], reads: Sequence[ReadMemory], macs: int, by_layer: bool
    ) -> tuple[list[bytes], dict[int, int]]:
        """Write, run once the device is idle, and read. It sets the device's `last_run`.

        Return what was read, and the cycles up to the end of each layer that a leg ended in.
        With `by_layer` every layer ends one, so that none overlaps the next.
        """
        dev, config = self._dev, self._dev.config
        # Each further counter costs as much of the line as 22 bytes of input.
        offsets = counter_offsets(config) if by_layer or dev._measuring else SHARED_COUNTERS
        words = range(0, config.counter_bits, 32)
        counters = [ReadRegister(offset + bit // 8) for offset in offsets for bit in words]
        counts, ends = Tally(dict.fromkeys(map(int, offsets), 0)), {}
        legs = self._layered if by_layer else self._whole
        if not dev._driver.lent:
            dev._count()
        with dev._driver.lending():
            for leg in legs:
                first, last = leg is legs[0], leg is legs[-1]
                perform(dev._link, [*self._preparation(leg, first), *(writes if first else ())])
                found = iter(self._finish(leg, [*counters, *(reads if last else ())]))
                rises = {each: sum(next(found) << bit for bit in words) for each in offsets}
                leg.pause = round(_PAUSE * rises[Counter.CYCLES]) or leg.pause
                counts.update(rises)
                ends[leg.layer] = counts[Counter.CYCLES]
        if by_layer:
            self._shorten_pauses()
        dev._counted.update(counts)
        dev.stream._macs += macs
        for core, program in zip(dev.cores, self._programs, strict=True):
            core.stream._commands += program.length
        commands = sum(program.length for program in self._programs)
        dev._last_run = Run.of(config, counts, macs=macs, commands=commands, timed=dev.timed)
        return list(found), ends

    def free(self) -> None:
        """Return its main memory."""
        self.held = False
        self._buffer.free()

    def _shorten_pauses(self) -> None:
        """A whole leg takes no longer than its layers have just taken one after another."""
        for leg in self._whole:
            parts = (each for each in self._layered if leg.starts <= each.starts < leg.stops)
            leg.pause = min(leg.pause, sum(each.pause for each in parts))

    def _legs(self, batches: Sequence[Batch], pace: float, by_layer: bool) -> Iterator[_Leg]:
        """A barrier is a batch of its own, so no leg ends between two cores' parts of one."""
        starts = stops = [0] * len(self._programs)
        layer = 0

        def leg() -> _Leg:
            longest = max(stop - start for start, stop in zip(starts, stops, strict=True))
            return _Leg(starts, stops, layer, round(pace * longest))

        for batch in batches:
            left = [each.length for each in batch.cores] + [0] * (len(stops) - len(batch.cores))
            while any(left):
                pairs = zip(starts, stops, strict=True)
                turned = any(stop > start and not stop % self._slots for start, stop in pairs)
                if turned or (by_layer and batch.layer != layer and stops != starts):
                    yield leg()
                    starts = stops
                rooms = (self._slots - stop % self._slots for stop in stops)
                taken = list(map(min, left, rooms))
                stops = [stop + count for stop, count in zip(stops, taken, strict=True)]
                left = [each - count for each, count in zip(left, taken, strict=True)]
                layer = batch.layer
        yield leg()

    def _preparation(self, leg: _Leg, first: bool) -> Iterator[Access]:
        """All that must have happened before the doorbell, so it is a batch of its own."""
        if first:
            yield WriteRegister(Register.CONTROL, Control.RESET | Control.CLEAR_COUNTERS)
        else:
            yield WriteRegister(Register.CONTROL, Control.CLEAR_COUNTERS)
            yield WriteRegister(Register.IRQ_STATUS, sum(Interrupt))
        for core, start in enumerate(leg.starts):
            if not start % self._slots:
                writes = ring_base(core, self._addresses[core] + start * COMMAND_BYTES)
                yield from writes if self._dev.config.addr_bits > 32 else writes[:1]

    def _finish(self, leg: _Leg, reads: Sequence[Access]) -> list[Any]:
        """Start a leg, and make some reads once it has finished."""
        link = self._dev._link
        # A doorbell that is written twice announces nothing more.
        before: list[Access] = [
            WriteRegister(core_offset(core) + Register.DOORBELL, stop % (2 * self._slots))
            for core, stop in enumerate(leg.stops)
        ]
        before.append(Pause(leg.pause))
        while True:
            status, *found = perform(link, [*before, ReadRegister(Register.STATUS), *reads])
            if not status & sum(Status):
                return found
            if status & Status.FAULTED:
                raise fault_error([link], self._dev.config, self._oldest(leg))
            if not link.wait(cycles := self._timeout_cycles(leg)):
                raise timeout_error([link], self._dev.config, self._oldest(leg), cycles)
            before = [WriteRegister(Register.IRQ_STATUS, sum(Interrupt))]

    def _timeout_cycles(self, leg: _Leg) -> int:
        timeout = Timeout(self._dev.config, self._dev.memory)
        parts = map(Commands.part, self._programs, leg.starts, leg.stops)
        commands = [command for part in parts for command in part.decoded()]
        return timeout.overhead * (len(commands) + 1) + sum(map(timeout.cycles, commands))

    def _oldest(self, leg: _Leg) -> list[dict[Engine, Command]]:
        """Each core's oldest unfinished command of each engine, in program order."""
        found = []
        for core, (program, stop) in enumerate(zip(self._programs, leg.stops, strict=True)):
            commands, places = program.part(0, stop).decoded(), []
            for engine in self._dev.config.engines:
                own = [place for place, each in enumerate(commands) if each.engine is engine]
                count = self._dev._link.read_register(core_offset(core) + finished_register(engine))
                if unfinished := (len(own) - count) % (2 * self._slots):
                    places += own[-unfinished:][:1]
            found.append({commands[place].engine: commands[place] for place in sorted(places)})
        return found
