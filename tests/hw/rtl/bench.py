"""A block's Verilog ports inside a cocotb test, under their Amaranth names and layouts.

Everything happens at rising edges: after `tick`, a port reads as the edge sampled it, and what is
set then is sampled by the next.
"""

import os
import pickle
import random
import warnings
from types import SimpleNamespace

import cocotb
from amaranth import Shape
from amaranth.hdl import UnusedElaboratable
from amaranth.lib import data, stream
from amaranth.lib.wiring import In
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles

__all__ = ["RECIPE_VARIABLE", "Bench", "Port", "Stream", "bench_test", "chance", "now"]

RECIPE_VARIABLE = "BENCH_RECIPE"
PERIOD_NS = 10
MAX_CYCLES = 100_000


def bench_test(function):
    """A cocotb test that is given a `Bench` just out of reset, and fails rather than hangs."""

    async def test(dut):
        bench = Bench(dut)
        Clock(dut.clk, PERIOD_NS, "ns").start(start_high=False)
        await bench.restart()
        await function(bench, *bench.arguments, **bench.keywords)

    test.__name__ = test.__qualname__ = function.__name__
    test.__module__ = function.__module__
    return cocotb.test(timeout_time=MAX_CYCLES * PERIOD_NS, timeout_unit="ns")(test)


def now():
    """The number of this cycle."""
    return int(get_sim_time("ns")) // PERIOD_NS


def chance(probability):
    return random.random() < probability


class Bench:
    """Has an attribute for each port of the block. `arguments` and `keywords` built the block."""

    def __init__(self, dut):
        self.dut, self._inputs = dut, []
        build, self.arguments, self.keywords = pickle.loads(
            bytes.fromhex(os.environ[RECIPE_VARIABLE])
        )
        # This copy of the block only lends its signature.
        warnings.simplefilter("ignore", UnusedElaboratable)
        vars(self).update(self._members(build(*self.arguments, **self.keywords).signature, ()))

    async def tick(self, cycles=1):
        await ClockCycles(self.dut.clk, cycles)

    async def restart(self, cycles=4):
        """Zero every input, and reset the block."""
        for port in self._inputs:
            port.set(0)
        self.dut.rst.value = 1
        await self.tick(cycles)
        self.dut.rst.value = 0

    def _members(self, signature, path):
        return {
            name: self._member(member, (*path, name), member.dimensions)
            for name, member in signature.members.items()
        }

    def _member(self, member, path, dimensions):
        if dimensions:
            indices = range(dimensions[0])
            return [self._member(member, (*path, str(n)), dimensions[1:]) for n in indices]
        if member.is_port:
            port = Port(self.dut, "__".join(path), member.shape)
            self._inputs += [port] * (member.flow == In)
            return port
        members = self._members(member.signature, path)
        if isinstance(member.signature, stream.Signature):
            return Stream(self.dut.clk, **members)
        return SimpleNamespace(**members)


class Port:
    """Takes integers, dicts and lists, and gives integers, namespaces and lists."""

    def __init__(self, dut, name, shape):
        self.shape, self.width = shape, Shape.cast(shape).width
        self._handle = getattr(dut, name) if self.width else None

    def set(self, value):
        if self.width:
            self._handle.value = _pack(self.shape, value)

    def scramble(self):
        """Set garbage, for a cycle in which the value must not matter."""
        self.set(random.getrandbits(self.width))

    def get(self):
        """The value, with `None` for any field that holds an X."""
        return _unpack(self.shape, self.bits())

    def get_bytes(self):
        return _unpack(data.ArrayLayout(8, self.width // 8), self.bits())

    def bits(self):
        """As text, from bit 0 up."""
        return str(self._handle.value)[::-1] if self.width else ""

    def __bool__(self):
        """Raises on an X."""
        return bool(int(self.bits(), 2))


class Stream:
    """Either end of a stream. `cycles` lists when its transfers happened."""

    def __init__(self, clock, payload, valid, ready):
        self._edge = clock.rising_edge
        self.payload, self.valid, self.ready = payload, valid, ready
        self.cycles = []

    async def put(self, payloads, *, idle=0.0):
        """Send payloads, with garbage in between where chance leaves a cycle `idle`."""
        for payload in payloads:
            while chance(idle):
                self.withdraw()
                await self._edge
            self.offer(payload)
            await self._edge
            while not self.ready:
                await self._edge
            self.cycles.append(now())
        self.withdraw()

    async def get(self, count, *, stall=0.0):
        """Receive payloads, and check that each stays on offer for as long as chance stalls it."""
        payloads, refused = [], None
        while len(payloads) < count:
            self.ready.set(ready := not chance(stall))
            await self._edge
            offered = self.payload.bits() if self.valid else None
            assert refused in (None, offered), "an offer was withdrawn or changed"
            refused = None if ready else offered
            if ready and offered is not None:
                payloads.append(self.payload.get())
                self.cycles.append(now())
        self.ready.set(0)
        return payloads

    async def serve(self, accept, *, stall=0.0):
        """Call `accept` with every payload, for ever. An offer may change while it is stalled."""
        while True:
            self.ready.set(ready := not chance(stall))
            await self._edge
            if ready and self.valid:
                self.cycles.append(now())
                accept(self.payload.get())

    def offer(self, payload):
        self.valid.set(1)
        self.payload.set(payload)

    def withdraw(self):
        self.valid.set(0)
        self.payload.scramble()

    def fired(self):
        return bool(self.valid and self.ready)

    def gapless(self):
        """Whether the transfers so far took consecutive cycles."""
        return self.cycles == list(range(self.cycles[0], self.cycles[-1] + 1))


def _pack(shape, value):
    if isinstance(value, bytes):
        return int.from_bytes(value, "little")
    if not isinstance(value, dict | list | tuple):
        return int(value) % (1 << Shape.cast(shape).width)
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return sum(_pack(shape[key].shape, item) << shape[key].offset for key, item in items)


def _unpack(shape, bits):
    if isinstance(shape, data.Layout):
        fields = {key: _unpack(f.shape, bits[f.offset : f.offset + f.width]) for key, f in shape}
        is_struct = isinstance(shape, data.StructLayout)
        return SimpleNamespace(**fields) if is_struct else list(fields.values())
    if bits.strip("01"):
        return None
    value = int(bits[::-1] or "0", 2)
    return value - (1 << len(bits)) if Shape.cast(shape).signed and bits[-1:] == "1" else value
