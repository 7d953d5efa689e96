"""What an engine is connected to: its commands, its status, the bus and the on-chip memories."""

import logging
import random
from itertools import count

from amaranth import Module, Value
from amaranth.lib.wiring import Out, connect, flipped
from cocotb import start_soon

from systolica_hw.rtl.parts.block import Block
from systolica_hw.rtl.rescale.rescaler import Rescaler
from systolica_hw.spec.encoding import fields, slots
from systolica_hw.spec.isa import Command

from .bench import chance, now

__all__ = [
    "Placed",
    "WithAxiPins",
    "WithRescaler",
    "answer_reads",
    "attach_ram",
    "decoded",
    "finishes",
    "write_bytes",
]


def decoded(command):
    """A command as its engine takes it: each field encoded, with its sign if it has one."""
    payload = {}
    for slot in slots(type(command)):
        if slot.field not in fields(Command):
            name, value = slot.field.replace("shape", "spans"), slot.value(command)
            raw = value if slot.bits.signed else slot.pack(value)
            payload[name] = raw if slot.index is None else [*payload.get(name, []), raw]
    return payload


async def finishes(bench, commands):
    """Yields each command in the cycle in which the engine reports that it has finished."""
    for command in commands:
        await bench.tick()
        while not bench.status.finished:
            assert not bench.status.fault, command
            await bench.tick()
        yield command


class Placed(Block):
    """A cell under a top module of its own, since the Verilog has cells only as instances."""

    def __init__(self, kind, config):
        self._cell = kind(config)
        super().__init__(**self._cell.signature.members)

    def elaborate(self, platform):
        m = Module()
        m.submodules.cell = self._cell
        connect(m, flipped(self), self._cell)
        return m


class WithRescaler(Block):
    """An engine that is the only client of a rescaler."""

    def __init__(self, kind, client, config):
        self._engine, self._client, self._config = kind(config), client, config
        members = self._engine.signature.members
        super().__init__(**{name: members[name] for name in members if name != "rescaler"})

    def elaborate(self, platform):
        m = Module()
        m.submodules.engine = engine = self._engine
        if engine.rescaler.lanes.result:
            m.submodules.rescaler = rescaler = Rescaler(self._config)
            connect(m, engine.rescaler, getattr(rescaler, self._client))
        for name in self.signature.members:
            connect(m, flipped(getattr(self, name)), getattr(engine, name))
        return m


class WithAxiPins(Block):
    """A block whose `bus` has become pins of the standard names, which cocotbext-axi finds."""

    def __init__(self, kind, config):
        self._block = block = kind(config)
        self._pins, members = {}, dict(block.signature.members)
        del members["bus"]
        self._others = list(members)
        for (channel, part), member, port in block.bus.signature.flatten(block.bus):
            names = [name for name, _ in port.shape()] if part == "payload" else [part]
            for name in names:
                pin = f"m_axi_{channel}{name}"
                self._pins[pin] = Value.cast(port[name] if part == "payload" else port)
                members[pin] = member.flow(len(self._pins[pin]))
        super().__init__(**members)

    def elaborate(self, platform):
        m = Module()
        m.submodules.block = self._block
        inner = self._pins | {name: getattr(self._block, name) for name in self._others}
        for name, member in self.signature.members.items():
            mine = getattr(self, name)
            if member.is_signature:
                connect(m, flipped(mine), inner[name])
            else:
                m.d.comb += mine.eq(inner[name]) if member.flow == Out else inner[name].eq(mine)
        return m


def attach_ram(bench, model, bus, contents, *, stall):
    """One of cocotbext-axi's RAMs on the block's pins, stalling each of its channels by chance."""
    dut = bench.dut
    logging.getLogger(f"cocotb.{dut._name}.m_axi").setLevel(logging.WARNING)
    ram = model(bus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, size=len(contents))
    ram.write(0, bytes(contents))
    for name in ("ar", "r", "aw", "w", "b"):
        if stall and (channel := getattr(ram, f"{name}_channel", None)):
            channel.set_pause_generator(chance(stall) for _ in count())
    return ram


def answer_reads(bench, port, latency, read, *, stall):
    """Serve a read port with `read(request)`, exactly `latency` cycles late, and else garbage."""
    due = {}

    async def answer():
        while True:
            port.request.ready.set(not chance(stall))
            await bench.tick()
            if port.request.fired():
                port.request.cycles.append(now())
                due[now() + latency - 1] = read(port.request.payload.get())
            port.data.set(due.pop(now(), random.getrandbits(port.data.width)))

    start_soon(answer())


def write_bytes(memory, address, write, lanes):
    """Apply a strobed write that reaches `lanes` bytes from `address`, each in its own lane."""
    for place in range(address, address + lanes):
        if write.strobe >> place % lanes & 1:
            memory[place] = write.data >> 8 * (place % lanes) & 0xFF
