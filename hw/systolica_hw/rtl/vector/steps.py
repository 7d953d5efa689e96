"""From commands to steps: one read each, with all that later stages need to know of it."""

from enum import IntEnum
from typing import Any

from amaranth import C, Cat, Module, Mux, Shape, Signal
from amaranth.lib import data

from ...spec.config import Config
from ...spec.isa import LOOKUP_ENTRIES, Element, Lookup, Operation, Vector
from ...spec.vector import TABLE_WORD_BYTES, word_lanes
from ..engine import command_layout
from ..parts.block import Block, sink, source
from ..parts.counting import Loop, smaller
from ..parts.lanes import select
from ..parts.pipeline import wire
from ..parts.streams import copy_fields, fired
from ..rescale.rounding import ROUNDING

__all__ = ["Pace", "Role", "StepWalker", "is_inverse", "pace_lanes", "step_layout"]


class Role(IntEnum):
    """What a step reads. A step of B serves the steps of A that follow it."""

    A = 0
    B = 1
    TABLE = 2


class Pace(IntEnum):
    """How many lanes a step fills: one, a bus beat of int32, or all."""

    SINGLE = 0
    WORDS = 1
    FULL = 2


def pace_lanes(config: Config) -> list[int]:
    """The lanes of each `Pace`."""
    return [1, word_lanes(config), config.vector_group]


def is_inverse(operation: Any) -> Any:
    """Whether an operation takes the one unit for reciprocals and roots."""
    return operation.matches(Operation.RECIPROCAL, Operation.RSQRT)


def step_layout(config: Config) -> data.StructLayout:
    """A step, with its fields grouped by the stage that uses them last."""
    command = command_layout(config, Vector).members

    def group(*copied: str, **others: Any) -> data.StructLayout:
        return data.StructLayout({name: command[name] for name in copied} | others)

    # Addresses have a spare bit, so that the first to leave its memory is seen before it wraps.
    place = {
        "address": Shape.cast(command["a_address"]).width + 1,
        "type": 2,
        "pace": Pace,
        # The first element's, if it is in the accumulator: a multiple of the pace.
        "column": range(config.cols),
        "span": range(config.vector_group),
    }
    return data.StructLayout(
        {
            "source": group(**place, broadcast=1, constant=1),
            "operand": group("a_shift", offset=command["a_offset"], role=Role),
            "product": group("operation", "multiplier", "shift", *ROUNDING.members),
            "table": group("lookup", loads=1, word=range(LOOKUP_ENTRIES)),
            # The step begins a result or completes one, and so many of its lanes count.
            "joining": group(
                "reduction", "across", begins=1, completes=1, lanes=range(config.vector_group + 1)
            ),
            "target": group(**place, last=1),
        }
    )


class StepWalker(Block):
    """Yields a command's steps: one a cycle, with no latency and no gap between commands.

    The table comes first. B is read once for all the steps that share it, even if it is constant.
    No step crosses a multiple of `cols`, so each lies within one row of the accumulator.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(i=sink(command_layout(config, Vector)), o=source(step_layout(config)))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        command, step = self.i.p, self.o.p
        has_table = Signal()
        has_b = Signal()
        loads = wire(m, (command.lookup != Lookup.NONE) & ~has_table, "loads")
        reads_a = wire(m, ~loads & has_b, "reads_a")

        words = Mux(command.lookup == Lookup.INT32, *(x - 1 for x in _TABLE_WORDS))
        table = Loop(m, fired(self.o) & loads, words, name="table")
        w0 = Loop(m, fired(self.o) & reads_a, command.window[0], name="w0")
        w1 = Loop(m, w0.wraps, command.window[1], name="w1")
        pace = wire(m, self._pace(), "pace")
        run = _Run(m, self._config, w1.wraps, command.n, pace)
        m0 = Loop(m, run.wraps, command.m[0], name="m0")
        m1 = Loop(m, m0.wraps, command.m[1], name="m1")

        stale = Mux(command.b_constant, m1.wraps, Mux(command.b_broadcast, run.wraps, w1.wraps))
        m.d.sync += has_table.eq(has_table & ~m1.wraps | table.wraps)
        m.d.sync += has_b.eq((has_b | fired(self.o) & ~loads) & ~stale)
        m.d.comb += [self.o.valid.eq(self.i.valid), self.i.ready.eq(m1.wraps)]

        def moved(name: str, strides: Any, loops: tuple[Loop, Loop]) -> Any:
            pairs = zip(loops, (strides[0], strides[1]), strict=True)
            return sum(loop.offset(stride, len(stride) + 1, name=name) for loop, stride in pairs)

        def address(name: str, single: Any) -> Any:
            along = Mux(single, 0, run.offset(command[f"{name}_type"]))
            return (
                command[f"{name}_address"]
                + moved(name, command[f"{name}_strides"], (m0, m1))
                + along
            )

        def place(port: Any, address: Any, kind: Any, single: Any) -> list[Any]:
            return [
                port.address.eq(address),
                port.type.eq(kind),
                port.pace.eq(Mux(single, Pace.SINGLE, pace)),
                port.column.eq(Mux(single, 0, run.column)),
                port.span.eq(Mux(single, 0, run.span)),
            ]

        def by_role(a: Any, b: Any, table: Any) -> Any:
            return Mux(loads, table, Mux(has_b, a, b))

        broadcast = by_role(command.a_broadcast, command.b_broadcast, 1)
        window = moved("window", command.window_strides, (w0, w1))
        read = by_role(
            address("a", command.a_broadcast) + window,
            address("b", command.b_broadcast),
            command.table_address + table.index * TABLE_WORD_BYTES,
        )
        kind = by_role(command.a_type, command.b_type, Element.INT32)
        window_begins = ~Cat(w0.index, w1.index).any()
        window_ends = reads_a & w0.last & w1.last
        unmasked = m0.index + command.diagonal + 1 - run.index
        lanes = Mux(command.masked & (unmasked <= run.span), unmasked, run.span + 1)
        m.d.comb += [
            *place(step.source, read, kind, broadcast),
            step.source.broadcast.eq(broadcast),
            step.source.constant.eq(by_role(command.a_constant, command.b_constant, 0)),
            step.operand.role.eq(by_role(Role.A, Role.B, Role.TABLE)),
            step.operand.offset.eq(by_role(command.a_offset, command.b_offset, 0)),
            step.table.loads.eq(loads),
            step.table.word.eq(table.index),
            step.joining.begins.eq(window_begins & ~(command.across & run.index.any())),
            step.joining.completes.eq(window_ends & (run.last | ~command.across)),
            step.joining.lanes.eq(Mux(lanes < 0, 0, lanes)),
            *place(step.target, address("y", command.across), command.y_type, command.across),
            step.target.last.eq(run.last & m0.last & m1.last),
        ]
        for group, field in step.shape():
            copied = [name for name, _ in field.shape if name in command.shape().members]
            m.d.comb += copy_fields(step[group], command, copied)
        return m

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


_TABLE_WORDS = [each.bytes // TABLE_WORD_BYTES for each in (Lookup.INT32, Lookup.INT8)]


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
        self.last = wire(m, left <= most, "run_last")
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
