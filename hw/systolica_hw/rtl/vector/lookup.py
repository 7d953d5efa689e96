"""Table lookup, in a copy of the table for each lane."""

from typing import Any

from amaranth import Module, Mux

from ...spec.config import Config
from ...spec.isa import LOOKUP_ENTRIES, Lookup
from ...spec.vector import TABLE_WORD_BYTES
from ..memory.ram import Ram
from ..parts.lanes import select, split
from ..parts.stage import Stage
from .operands import widened

__all__ = ["look_up"]


def look_up(
    m: Module, config: Config, stage: Stage, values: list[Any], word: Any
) -> tuple[Stage, list[Any]]:
    """The stage that has each lane's entry, or its value if there is no table, and those.

    A step that brings a `word` of the table ends here. It passes the RAMs in its turn, so one
    command's table loads while the last one's values are still on their way.
    """
    table, late = stage["table"], stage.after(config.ram_latency)
    kept = stage.keep_all(values, "index", config.ram_latency)
    kind, entries = late["table"].lookup, []
    for lane, (value, index) in enumerate(zip(values, kept, strict=True)):
        ram = Ram(rows=LOOKUP_ENTRIES, row_bytes=TABLE_WORD_BYTES, latency=config.ram_latency)
        m.submodules[f"table{lane}"] = ram
        m.d.comb += [
            ram.write_strobe.eq((stage.valid & table.loads).replicate(TABLE_WORD_BYTES)),
            ram.write_row.eq(table.word),
            ram.write_data.eq(word),
            ram.read_enable.eq(stage.valid & (table.lookup != Lookup.NONE)),
            ram.read_row.eq(Mux(table.lookup == Lookup.INT32, value[:8], value[2:8])),
        ]
        octets = [widened(each, kind == Lookup.INT8) for each in split(ram.read_data, 8)]
        octet = select(index[:2], octets)
        entry = Mux(kind == Lookup.INT32, ram.read_data.as_signed(), octet)
        entries.append(Mux(kind == Lookup.NONE, index, entry))
    return late.passing(~late["table"].loads), late.keep_all(entries, "entry")
