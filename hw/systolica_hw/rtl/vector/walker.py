"""From commands to steps."""

from typing import Any

from amaranth import C, Cat, Module, Mux, Signal

from ...spec.config import Config
from ...spec.isa import Element, Lookup, Vector
from ...spec.vector import TABLE_WORD_BYTES
from ..engine import command_layout
from ..parts.block import Block, sink, source
from ..parts.counting import Loop, smaller
from ..parts.lanes import select
from ..parts.pipeline import delayed, settled, wire
from ..parts.streams import copy_fields, fired
from .steps import Pace, Role, is_inverse, pace_lanes, step_layout

__all__ = ["StepWalker"]

_TABLE_WORDS = [each.bytes // TABLE_WORD_BYTES for each in (Lookup.INT32, Lookup.INT8)]
"""The words in a table of int32, and in one of bytes."""


class StepWalker(Block):
    """Yields a command's steps: one a cycle, with no latency and no gap between commands.

    The table comes first. B is read once for all the steps that share it, even if it is constant.
    No step crosses a multiple of `cols`, so each lies within one row of the accumulator.

    Each command and each step takes `settle_cycles` more, so whatever follows from the command
    alone, or from the loops, may pass a register.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(i=sink(command_layout(config, Vector)), o=source(step_layout(config)))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        command, step, settle = self.i.p, self.o.p, self._config.settle_cycles
        pace = delayed(m, wire(m, self._pace(), "pace"), settle, name="pace")
        nest = _Nest(m, self._config, command, fired(self.o), pace)
        paced = settled(m, self.i.valid, fired(self.i), settle, name="paced")
        m.d.comb += [
            self.o.valid.eq(settled(m, paced, fired(self.o), settle, name="stepped")),
            self.i.ready.eq(nest.m1.wraps),
        ]

        m.d.comb += self._source(nest)
        m.d.comb += [step.table.loads.eq(nest.loads), step.table.word.eq(nest.table.index)]
        m.d.comb += self._joining(nest)
        y = nest.address("y", command.across)
        m.d.comb += nest.place(step.target, y, command.y_type, command.across)
        m.d.comb += step.target.last.eq(nest.run.last & nest.m0.last & nest.m1.last)
        for group, field in step.shape():
            copied = [name for name, _ in field.shape if name in command.shape().members]
            m.d.comb += copy_fields(step[group], command, copied)
        return m

    def _source(self, nest: "_Nest") -> list[Any]:
        """Assignments of what a step reads, which is A, B or a word of the table."""
        command, step, by_role = self.i.p, self.o.p, nest.by_role
        broadcast = by_role(command.a_broadcast, command.b_broadcast, 1)
        window = nest.late(_moved("window", command.window_strides, nest.w0, nest.w1), "window")
        address = by_role(
            nest.address("a", command.a_broadcast) + window,
            nest.address("b", command.b_broadcast),
            nest.late(command.table_address + nest.table.index * TABLE_WORD_BYTES, "table_word"),
        )
        kind = by_role(command.a_type, command.b_type, Element.INT32)
        return [
            *nest.place(step.source, address, kind, broadcast),
            step.source.broadcast.eq(broadcast),
            step.source.constant.eq(by_role(command.a_constant, command.b_constant, 0)),
            step.operand.role.eq(by_role(Role.A, Role.B, Role.TABLE)),
            step.operand.offset.eq(by_role(command.a_offset, command.b_offset, 0)),
        ]

    def _joining(self, nest: "_Nest") -> list[Any]:
        """Assignments of a step's part in its result, and of the lanes that the mask leaves."""
        command, joining, run = self.i.p, self.o.p.joining, nest.run
        window_begins = ~Cat(nest.w0.index, nest.w1.index).any()
        window_ends = nest.reads_a & nest.w0.last & nest.w1.last
        unmasked = nest.late(nest.m0.index + command.diagonal + 1 - run.index, "unmasked")
        lanes = Mux(command.masked & (unmasked <= run.span), unmasked, run.span + 1)
        return [
            joining.begins.eq(window_begins & ~(command.across & run.index.any())),
            joining.completes.eq(window_ends & (run.last | ~command.across)),
            joining.lanes.eq(Mux(lanes < 0, 0, lanes)),
        ]

    def _pace(self) -> Any:
        command = self.i.p
        words = Cat(
            (command.a_type == Element.INT32) & ~command.a_constant & ~command.a_broadcast,
            (command.b_type == Element.INT32) & ~command.b_constant & ~command.b_broadcast,
            (command.y_type == Element.INT32) & ~command.across,
        )
        return Mux(
            is_inverse(command.operation), Pace.SINGLE, Mux(words.any(), Pace.WORDS, Pace.FULL)
        )


class _Nest:
    """A command's loops. After the `table`, they are `w0`, `w1`, the `run`, `m0` and `m1`, from the
    inside out. They stand still for a step that reads B."""

    def __init__(self, m: Module, config: Config, command: Any, step: Any, pace: Any) -> None:
        self._m, self._command, self._pace = m, command, pace
        self._settle = settle = config.settle_cycles
        has_table, self._has_b = Signal(name="has_table"), Signal(name="has_b")
        self.loads = wire(m, (command.lookup != Lookup.NONE) & ~has_table, "loads")
        self.reads_a = wire(m, ~self.loads & self._has_b, "reads_a")

        words = Mux(command.lookup == Lookup.INT32, *(x - 1 for x in _TABLE_WORDS))
        self.table = Loop(m, step & self.loads, words, settle=settle, name="table")
        self.w0 = Loop(m, step & self.reads_a, command.window[0], settle=settle, name="w0")
        self.w1 = Loop(m, self.w0.wraps, command.window[1], settle=settle, name="w1")
        self.run = _Run(m, config, self.w1.wraps, command.n, pace)
        self.m0 = Loop(m, self.run.wraps, command.m[0], settle=settle, name="m0")
        self.m1 = Loop(m, self.m0.wraps, command.m[1], settle=settle, name="m1")

        moves = Mux(command.b_broadcast, self.run.wraps, self.w1.wraps)
        stale = Mux(command.b_constant, self.m1.wraps, moves)
        m.d.sync += has_table.eq(has_table & ~self.m1.wraps | self.table.wraps)
        m.d.sync += self._has_b.eq((self._has_b | step & ~self.loads) & ~stale)

    def late(self, value: Any, name: str) -> Any:
        """Something that follows from the command and the loops, once the step has settled."""
        return delayed(self._m, value, self._settle, name=name)

    def by_role(self, a: Any, b: Any, table: Any) -> Any:
        """One of three values, by what this step reads."""
        return Mux(self.loads, table, Mux(self._has_b, a, b))

    def address(self, operand: str, single: Any) -> Any:
        """Where `a`, `b` or `y` is now, but for the window. A `single` one has no run."""
        start, strides, kind = (
            self._command[f"{operand}_{field}"] for field in ("address", "strides", "type")
        )
        along = self.late(Mux(single, 0, self.run.offset(kind)), f"{operand}_along")
        return (
            self.late(start + _moved(operand, strides, self.m0, self.m1), f"{operand}_run") + along
        )

    def place(self, port: Any, address: Any, kind: Any, single: Any) -> list[Any]:
        """Assignments of a step's source or target."""
        return [
            port.address.eq(address),
            port.type.eq(kind),
            port.pace.eq(Mux(single, Pace.SINGLE, self._pace)),
            port.column.eq(Mux(single, 0, self.run.column)),
            port.span.eq(Mux(single, 0, self.run.span)),
        ]


def _moved(name: str, strides: Any, inner: Loop, outer: Loop) -> Any:
    """How far two loops have moved an address."""
    first, second = (
        loop.offset(strides[n], len(strides[n]) + 1, name=name)
        for n, loop in enumerate((inner, outer))
    )
    return first + second


class _Run:
    """Counts through a run's elements, up to a pace at a time, as a `Loop` would."""

    def __init__(self, m: Module, config: Config, step: Any, span: Any, pace: Any) -> None:
        self.index = Signal(len(span), name="run_index")
        self.column = Signal(range(config.cols), name="run_column")
        self._row = Signal(range((1 << len(span)) // config.cols + 1), name="run_row")

        in_row = (config.cols - 1 - self.column)[: len(self.column)]
        most = select(pace, [C(lanes - 1) for lanes in pace_lanes(config)])
        most = wire(m, smaller(most, in_row), "run_most")
        left = wire(m, (span - self.index)[: len(span)], "run_left")
        settle = config.settle_cycles
        self.last = delayed(m, wire(m, left <= most, "run_last"), settle, name="run_last")
        left, most = (
            delayed(m, left, settle, name="run_left"),
            delayed(m, most, settle, name="most"),
        )
        self.span = wire(m, Mux(self.last, left[: len(most)], most), "run_span")
        self.wraps = step & self.last
        with m.If(self.wraps):
            m.d.sync += [each.eq(0) for each in (self.index, self.column, self._row)]
        with m.Elif(step):
            m.d.sync += [
                self.index.eq(self.index + most + 1),
                self.column.eq(self.column + most + 1),
            ]
            with m.If(most == in_row):
                m.d.sync += [self.column.eq(0), self._row.eq(self._row + 1)]

    def offset(self, kind: Any) -> Any:
        """How far an operand of an `Element` type has come, in the units of its address."""
        return select(kind, [self.index, self.index, self.index * Element.INT32.bytes, self._row])
