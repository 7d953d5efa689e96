"""Checking a row against the on-chip memory."""

from typing import Any

from amaranth import C, Cat, Module, Mux
from amaranth.lib import data
from amaranth.utils import exact_log2

from ...spec.config import Config
from ...spec.isa import Load, Space, Store, Transfer
from ...spec.limits import geometry, spaces
from ..parts.block import Block, sink, source
from ..parts.counting import reaches
from ..parts.streams import copy_fields
from .runs import is_space
from .walker import row_layout

__all__ = ["RowChecker", "checked_row_layout"]


_UNCHANGED = (
    *("address", "chip_address", "column", "table_row"),
    *("before", "after", "blank", "last", "options"),
)


def checked_row_layout(config: Config, kind: type[Transfer]) -> data.StructLayout:
    """A row whose `data_span` covers all of it if it is blank, with nothing before or after."""
    members = row_layout(config, kind).members
    row = {name: members[name] for name in (*_UNCHANGED, "data_span")}
    # `strays` says that it leaves its memory.
    return data.StructLayout({**row, "has_before": 1, "has_after": 1, "strays": 1})


class RowChecker(Block):
    """Decides all that the splitter needs to know of a row, with no latency."""

    def __init__(self, config: Config, kind: type[Transfer]) -> None:
        self._config, self._kind = config, kind
        super().__init__(
            i=sink(row_layout(config, kind)), o=source(checked_row_layout(config, kind))
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        row, checked = self.i.p, self.o.p
        m.d.comb += [
            self.o.valid.eq(self.i.valid),
            self.i.ready.eq(self.o.ready),
            *copy_fields(checked, row, _UNCHANGED),
            checked.data_span.eq(Mux(row.blank, row.span, row.data_span)),
            checked.has_before.eq(row.before.any() & ~row.blank),
            checked.has_after.eq(row.after.any() & ~row.blank),
            checked.strays.eq(self._strays(row)),
        ]
        return m

    def _strays(self, row: Any) -> Any:
        config, kind = self._config, self._kind
        low = exact_log2(config.alignment)
        rescale = row.options.rescale.any() if kind is Store else C(0, 1)
        # With `rescale`, the last byte of the last sum.
        reach = Mux(rescale, Cat(C(-1, 2), row.last_column), row.last_column)

        def beyond(space: Space, first_row: Any) -> Any:
            memory = geometry(config, space)
            return reaches(first_row * memory.row_bytes + reach, memory.size)

        cases = []
        for space in spaces(config, kind):
            if space is Space.SCRATCHPAD:
                bad = reaches(row.chip_address + row.span, config.scratchpad.size)
                bad |= row.chip_address[:low].any()
                if kind is Load and config.has("whole_beats"):
                    bad |= row.options.whole_beats & self._near_an_end(row)
            else:
                bad = beyond(space, row.chip_address) | row.column[:low].any()
                bad |= reaches(row.chip_offset, config.accumulator.row_bytes)
            cases.append(is_space(config, kind, row.options, space) & bad)
        if kind is Store:
            options = row.options
            cases.append(Cat(options.bias, rescale).any() & beyond(Space.BIAS, row.table_row))
            past_end = reaches(row.address + row.data_span, config.scratchpad.size)
            cases.append(options.to_scratchpad.any() & ~row.blank & past_end)
        return Cat(*cases).any()

    def _near_an_end(self, row: Any) -> Any:
        """Whether less than a beat of the scratchpad is left on either side of a row."""
        size, beat = self._config.scratchpad.size, self._config.bus_bytes
        return ~reaches(row.chip_address, beat) | reaches(row.chip_address + row.span, size - beat)
