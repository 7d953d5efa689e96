"""Assembling beats into commands, and refusing those that this configuration cannot run."""

from typing import Any

from amaranth import C, Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import Out
from amaranth.utils import exact_log2

from ...spec.config import Config
from ...spec.isa import (
    COMMAND_BYTES,
    OPCODE_BITS,
    Await,
    Barrier,
    Command,
    Engine,
    Opcode,
    Space,
    Store,
    Transfer,
)
from ...spec.limits import commands, engine_commands, forbidden_bits, opcodes, spaces
from ...spec.registers import Fault
from ..axi import bus_fault, read_beat_layout
from ..engine import command_bits, command_layout, slot_bits
from ..links.signals import AWAITED
from ..parts.block import Block, probe, sink, source
from ..parts.counting import Loop
from ..parts.lanes import select, split
from ..parts.pipeline import delayed, held, settled, wire
from ..parts.streams import fired

__all__ = ["Decoder", "decoded_layout"]


def decoded_layout(config: Config) -> data.StructLayout:
    """A command, read in the way of each engine at once. `engine` says which is meant."""
    return data.StructLayout(
        {
            "engine": Engine,
            # Encoded: zero for no wait, or else the distance plus one.
            "waits": data.ArrayLayout(range(config.max_unfinished + 1), len(Engine)),
            "notify": 1,
            # It is for no engine.
            "barrier": int(Barrier in commands(config)),
            **({"awaited": AWAITED} if config.links else {}),
            **{
                engine.name.lower(): command_layout(config, kind)
                for engine, kind in engine_commands(config).items()
            },
        }
    )


class Decoder(Block):
    """Takes a beat a cycle, and offers a command a cycle after its last.

    A command that cannot run is never offered: it stays, and `fault` says why. Forbidden bits are
    checked as they pass, so only the bits in use cost a register. With `retiming`, the verdict
    takes a cycle more, and the next command's first beat waits until this one has left.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            i=sink(read_beat_layout(config)), o=source(decoded_layout(config)), fault=Out(Fault)
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, retimed = self._config, self._config.handover_cycles
        count = COMMAND_BYTES // config.bus_bytes
        beat = Loop(m, fired(self.i), C(count - 1, exact_log2(count)), name="beat")
        beats = [
            held(m, self.i.p.data, fired(self.i) & (beat.index == n), name=f"beat{n}")
            for n in range(count)
        ]
        word = wire(m, Cat(*beats), "word")
        full = Signal()
        m.d.sync += full.eq(full & ~fired(self.o) | beat.wraps)
        m.d.comb += self.i.ready.eq(~full if retimed else ~full | fired(self.o))

        self._decode(m, word)
        fault = self._judge(m, word, beat)

        runnable = settled(m, full & (fault == Fault.NONE), fired(self.o), retimed, name="runnable")
        refused = delayed(m, Mux(full, fault, Fault.NONE), retimed, name="refused", reset=True)
        m.d.comb += [self.o.valid.eq(runnable), self.fault.eq(refused)]
        probe(m, platform, command=word, dispatch=fired(self.o))
        return m

    def _decode(self, m: Module, word: Any) -> None:
        config, decoded = self._config, self.o.p
        for engine, kind in engine_commands(config).items():
            m.d.comb += decoded[engine.name.lower()].eq(command_bits(config, kind, word))
        for kind in commands(config):
            with m.If(word[:OPCODE_BITS] == kind.opcode):
                m.d.comb += decoded.engine.eq(kind.engine)
        waits = zip(decoded.waits, slot_bits(config, Command, word, "waits"), strict=True)
        m.d.comb += [
            *(wait.eq(bits) for wait, bits in waits),
            decoded.notify.eq(Cat(*slot_bits(config, Command, word, "notify"))),
            decoded.barrier.eq(word[:OPCODE_BITS] == Opcode.BARRIER),
        ]
        if config.links:
            self._decode_sync(m, word)

    def _decode_sync(self, m: Module, word: Any) -> None:
        """A signal's route lies where a store's does, and so is decoded already."""
        opcode, store, awaited = word[:OPCODE_BITS], self.o.p.store, self.o.p.awaited
        (counter,) = slot_bits(self._config, Await, word, "counter")
        (span,) = slot_bits(self._config, Await, word, "count")
        m.d.comb += [
            store.signal.eq(opcode == Opcode.SIGNAL),
            store.blank.eq(store.signal | awaited.wanted),
            store.counter.eq(counter),
            awaited.wanted.eq(opcode == Opcode.AWAIT),
            awaited.counter.eq(counter),
            awaited.span.eq(span),
        ]

    def _judge(self, m: Module, word: Any, beat: Loop) -> Signal:
        """Why a whole command cannot run. Each check below overrides those before it."""
        config, incoming, opcode = self._config, self.i.p, word[:OPCODE_BITS]

        def first_seen(value: Any, name: str) -> Signal:
            """The first of a command's beats' values that is not zero."""
            seen = Signal(value.shape(), name=name, reset_less=True)
            with m.If(fired(self.i) & ((beat.index == 0) | ~seen.any())):
                m.d.sync += seen.eq(value)
            return seen

        fault = Signal(Fault, name="found_fault")
        known = opcode.matches(*opcodes(config))
        m.d.comb += fault.eq(Mux(known, Fault.NOT_BUILT, Fault.BAD_OPCODE))
        for kind in commands(config):
            name, command = kind.opcode.name.lower(), self.o.p[kind.engine.name.lower()]
            verdict: Any = Fault.NONE
            for raised, mask in reversed(forbidden_bits(config, kind).items()):
                forbidden = select(beat.index, split(C(mask, len(word)), config.bus_bits))
                seen = first_seen(
                    (incoming.data & forbidden).any(), f"{name}_{raised.name.lower()}"
                )
                verdict = Mux(seen, raised, verdict)
            with m.If(opcode == kind.opcode):
                m.d.comb += fault.eq(Mux(self._has_route(kind, command), verdict, Fault.NOT_BUILT))

        unreadable = first_seen(bus_fault(incoming.resp), "unreadable")
        with m.If(unreadable.any()):
            m.d.comb += fault.eq(unreadable)
        return fault

    def _has_route(self, kind: type[Command], command: Any) -> Any:
        """Whether the memory and the core that a command names are there, as `refusal` decides."""
        if kind.opcode is Opcode.SIGNAL:
            return command.core < self._config.cores
        if not issubclass(kind, Transfer):
            return C(1, 1)
        built = command.space.matches(*spaces(self._config, kind))
        if kind is Store:
            uses_tables = Cat(command.bias, command.rescale).any()
            built &= (command.space == Space.ACCUMULATOR) | ~uses_tables
            if self._config.links:
                built &= command.core < self._config.cores
                built &= command.to_scratchpad | ~command.remote
        return built
