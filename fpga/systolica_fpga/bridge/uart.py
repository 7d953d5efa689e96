"""A UART: eight data bits, least significant first, no parity and one stop bit."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from systolica_hw.rtl.parts.block import Block, sink

__all__ = ["Receiver", "Transmitter"]


class Receiver(Block):
    """Samples each bit once, at its middle, and yields a byte at the middle of its stop bit.

    `bits` shows each data bit as it arrives. Nothing can hold either stream back. A start bit that
    ends early is a glitch, and is ignored; a missing stop bit is left for a checksum to find.
    """

    def __init__(self, bit_cycles: int) -> None:
        self._bit_cycles = bit_cycles
        super().__init__(pin=In(1, init=1), o=_unstoppable(8), bits=_unstoppable(1))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        level = Signal(init=1)
        active = Signal()
        started = Signal()
        m.submodules.synchronizer = FFSynchronizer(self.pin, level, init=1)
        # Seeing the edge takes a cycle and a half on average, which the first wait leaves out.
        middle = _ticks(m, self._bit_cycles, running=active, first=(self._bit_cycles - 1) // 2)

        # Ones precede the start bit, whose arrival at the far end counts the eight bits.
        shifter = Signal(9, reset_less=True)
        full = ~shifter[0]
        with m.If(~active):
            m.d.sync += [active.eq(~level), started.eq(0), shifter.eq(-1)]
        with m.Elif(middle):
            m.d.sync += [active.eq(~full & (started | ~level)), started.eq(1)]
            m.d.sync += shifter.eq(Cat(shifter[1:], level))
        m.d.comb += [
            self.o.valid.eq(middle & active & full),
            self.o.payload.eq(shifter[1:]),
            self.bits.valid.eq(middle & active & started & ~full),
            self.bits.payload.eq(level),
        ]
        return m


class Transmitter(Block):
    """Sends bytes with no gap between them. `bits` shows each data bit as it leaves.

    It reads a byte in place, and takes it from the stream as its stop bit begins.
    """

    def __init__(self, bit_cycles: int) -> None:
        self._bit_cycles = bit_cycles
        super().__init__(i=sink(8), pin=Out(1, init=1), bits=_unstoppable(1))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        tick = _ticks(m, self._bit_cycles, running=1, first=self._bit_cycles)
        started = Signal()
        position = Signal(4)
        stopping = position[3]
        with m.If(tick):
            with m.If(~started):
                m.d.sync += [started.eq(self.i.valid), self.pin.eq(~self.i.valid)]
            with m.Elif(stopping):
                m.d.sync += [started.eq(0), position.eq(0), self.pin.eq(1)]
            with m.Else():
                m.d.sync += self.pin.eq(self.i.payload.bit_select(position[:3], 1))
                m.d.sync += position.eq(position + 1)
        m.d.sync += self.bits.valid.eq(tick & started & ~stopping)
        m.d.sync += self.i.ready.eq(tick & stopping)
        m.d.comb += self.bits.payload.eq(self.pin)
        return m


def _unstoppable(width: int) -> Any:
    return Out(stream.Signature(width, always_ready=True))


def _ticks(m: Module, period: int, *, running: Any, first: int) -> Any:
    """A pulse in cycle number `first` of `running`, and then in one of every `period`."""
    # The sign of a counter is a register, where a comparison would be logic.
    left = Signal(range(-1, period - 1))
    tick = left[-1]
    with m.If(running == 0):
        m.d.sync += left.eq(first - 2)
    with m.Elif(tick):
        m.d.sync += left.eq(period - 2)
    with m.Else():
        m.d.sync += left.eq(left - 1)
    return tick
