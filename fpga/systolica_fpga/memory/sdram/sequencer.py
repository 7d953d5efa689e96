"""Turning accesses into the chip's commands, at the times that it allows."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import Out

from systolica_hw.rtl.parts.block import Block, sink
from systolica_hw.rtl.parts.pipeline import delayed, delayed_tag, taps
from systolica_hw.rtl.parts.streams import fired
from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div

from .access import HalfQueue, access_layout, results
from .chip import ALL_BANKS, CAS_LATENCY, POWER_UP_REFRESHES, Command, SdramChip, Timing

__all__ = ["Sequencer"]

_PIN_CYCLES = 3
"""What a read takes besides the chip's time: a register here, and the board's in each direction."""


class Sequencer(Block):
    """Does accesses in order, one every two cycles or every burst, while they hit an open row.

    A row stays open until its bank needs another, or a refresh closes all. Each access has a
    result, a fixed time after its command, which nothing can hold back. After a reset it first
    initialises the chip, which takes under 0.3 ms.
    """

    def __init__(
        self, config: Config, chip: SdramChip, timing: Timing, *, sample_early: bool
    ) -> None:
        self._pin_cycles = _PIN_CYCLES - 1 if sample_early else _PIN_CYCLES
        self._chip, self._timing = chip, timing
        super().__init__(
            i=sink(access_layout(config, chip)),
            results=Out(results(config)),
            pins=Out(chip.pins),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pins, chip = self.pins, self._chip
        issue = {command: Signal(name=command.name.lower()) for command in Command if command}
        may = self._pace(m, issue)
        refresh_due, warm = self._schedule_refresh(m, issue[Command.REFRESH])
        offered = self._compare_rows(m)
        access: Any = Signal(self.i.payload.shape(), reset_less=True)
        open_banks = Signal(1 << chip.bank_bits)
        initialised = Signal()
        column = access.place.word << chip.burst_bits

        def attempt(command: Command, address: Any, then: str) -> None:
            m.d.sync += pins.a.eq(address)
            with m.If(may[command]):
                m.d.comb += issue[command].eq(1)
                m.next = then

        with m.FSM():
            with m.State("IDLE"):
                m.d.sync += access.eq(offered.p.access)
                with m.If(refresh_due):
                    m.next = "CLOSE_ALL"
                with m.Elif(initialised):
                    m.d.comb += offered.ready.eq(1)
                    with m.If(offered.valid):
                        with m.If((offered.p.same_row & open_banks).any()):
                            m.next = "ACCESS"
                        with m.Elif(open_banks.bit_select(offered.p.access.place.bank, 1)):
                            m.next = "CLOSE"
                        with m.Else():
                            m.next = "OPEN"
                with m.Elif(warm):
                    m.next = "SET_MODE"
            with m.State("CLOSE"):
                attempt(Command.PRECHARGE, 0, then="OPEN")
            with m.State("OPEN"):
                m.d.sync += open_banks.bit_select(access.place.bank, 1).eq(1)
                attempt(Command.ACTIVATE, access.place.row, then="ACCESS")
            with m.State("ACCESS"):
                with m.If(access.write):
                    attempt(Command.WRITE, column, then="IDLE")
                with m.Else():
                    attempt(Command.READ, column, then="IDLE")
            with m.State("CLOSE_ALL"):
                m.d.sync += open_banks.eq(0)
                attempt(Command.PRECHARGE, ALL_BANKS, then="REFRESH")
            with m.State("REFRESH"):
                attempt(Command.REFRESH, 0, then="IDLE")
            with m.State("SET_MODE"):
                attempt(Command.SET_MODE, chip.mode, then="IDLE")

        with m.If(issue[Command.SET_MODE]):
            m.d.sync += initialised.eq(1)
        for bit, pin in enumerate([pins.we, pins.cas, pins.ras]):
            m.d.sync += pin.eq(Cat(now for code, now in issue.items() if code >> bit & 1).any())
        m.d.sync += [pins.cke.eq(1), pins.cs.eq(1)]
        m.d.sync += pins.ba.eq(Mux(initialised, access.place.bank, 0))
        self._move_data(m, access, issue[Command.READ], issue[Command.WRITE], initialised)
        return m

    def _compare_rows(self, m: Module) -> Any:
        """The accesses, each with its bank's bit set if the last one there had the same row."""
        banks = 1 << self._chip.bank_bits
        layout = data.StructLayout({"access": self.i.payload.shape(), "same_row": banks})
        m.submodules.compared = compared = HalfQueue(layout)
        place = self.i.p.place
        m.d.comb += [
            compared.i.valid.eq(self.i.valid),
            compared.i.p.access.eq(self.i.payload),
            self.i.ready.eq(compared.i.ready),
        ]
        for bank in range(banks):
            row = Signal(len(place.row), name=f"row{bank}", reset_less=True)
            m.d.comb += compared.i.p.same_row[bank].eq((place.bank == bank) & (place.row == row))
            with m.If(fired(self.i) & (place.bank == bank)):
                m.d.sync += row.eq(place.row)
        return compared.o

    def _pace(self, m: Module, issue: dict[Command, Signal]) -> dict[Command, Any]:
        """Whether each command may be issued now. The banks share their timers."""
        timing, burst = self._timing, self._chip.burst_cycles
        busy = {Command.REFRESH: timing.rc, Command.SET_MODE: timing.mrd}

        def after(name: str, gaps: dict[Command, int]) -> Any:
            # A row of ones that shifts out needs neither an adder nor a comparison.
            ones = Signal(max(gaps.values()), name=f"until_{name}")
            longest: Any = ones >> 1
            for command, cycles in gaps.items():
                longest |= Mux(issue[command], (1 << cycles - 1) - 1, 0)
            m.d.sync += ones.eq(longest)
            return ~ones[0]

        # Commands are two cycles apart anyway, so only a longer burst has to be waited for.
        moving = dict.fromkeys([Command.READ, Command.WRITE], burst) if burst > 2 else {}
        in_use = moving | {Command.ACTIVATE: timing.ras, Command.WRITE: burst - 1 + timing.wr}
        closed = after("open", busy | {Command.PRECHARGE: timing.rp, Command.ACTIVATE: timing.rc})
        # The data pins rest for a cycle between the chip's driving them and ours.
        turned = {Command.READ: CAS_LATENCY + burst + 1}
        return {
            Command.PRECHARGE: after("close", busy | in_use),
            Command.READ: after("read", {Command.ACTIVATE: timing.rcd} | moving),
            Command.WRITE: after("write", {Command.ACTIVATE: timing.rcd} | moving | turned),
            **dict.fromkeys([Command.ACTIVATE, Command.REFRESH, Command.SET_MODE], closed),
        }

    def _schedule_refresh(self, m: Module, refreshed: Signal) -> tuple[Any, Any]:
        """Whether a refresh is due, and whether the chip has had those that power-up needs."""
        interval = self._timing.refresh_interval
        left = Signal(range(-1, interval - 1), init=interval - 2)
        tick = left[-1]
        m.d.sync += left.eq(Mux(tick, left.init, left - 1))

        pause = ceil_div(self._timing.power_up, interval)
        age = Signal(range(pause + POWER_UP_REFRESHES + 1))
        due = Signal()
        awake = Signal()
        warm = Signal()
        m.d.sync += due.eq(tick & awake | due & ~refreshed)
        m.d.sync += [awake.eq(age >= pause), warm.eq(age == pause + POWER_UP_REFRESHES)]
        with m.If(tick & ~warm):
            m.d.sync += age.eq(age + 1)
        return due, warm

    def _move_data(self, m: Module, access: Any, read: Any, write: Any, initialised: Any) -> None:
        """Each word crosses the pins in parts, the lowest first."""
        pins, result, chip = self.pins, self.results.p, self._chip
        writing = taps(m, write, chip.burst_cycles - 1, name="write", reset=True)
        m.d.sync += [pins.dq_oe.eq(Cat(*writing).any()), pins.dqm.eq(0)]
        m.d.sync += pins.dq_o.eq(access.data)
        for part, now in enumerate(writing):
            value = access.data.word_select(part, chip.data_bits)
            masks = ~access.strobe.word_select(part, len(pins.dqm))
            # The next access takes this one's place two cycles after its command.
            both = delayed(m, Cat(value, masks), max(part - 1, 0), name=f"part{part}")
            with m.If(now):
                m.d.sync += Cat(pins.dq_o, pins.dqm).eq(both)
        with m.If(~initialised):
            m.d.sync += pins.dqm.eq(-1)

        word = Signal(32, reset_less=True)
        m.d.sync += word.eq(Cat(word[chip.data_bits :], pins.dq_i))
        cycles = self._pin_cycles + CAS_LATENCY + chip.burst_cycles
        valid, tag = delayed_tag(m, read | write, access.tag, cycles, name="tag")
        m.d.comb += [
            self.results.valid.eq(valid),
            result.tag.eq(tag),
            result.write.eq(delayed(m, access.write, cycles, name="wrote")),
            result.data.eq(word),
        ]
