"""From a result's lanes to a write of either memory."""

from typing import Any

from amaranth import C, Cat, Module, Mux
from amaranth.lib import data
from amaranth.utils import exact_log2

from ...spec.config import SUM_BYTES, Config
from ...spec.isa import Element
from ...spec.vector import word_lanes
from ..memory.posting import PostedWrites
from ..memory.scratchpad import address_bits
from ..parts.lanes import repeated, select, split, through
from ..parts.stage import Stage
from .operands import INT32
from .steps import pace_lanes

__all__ = ["pack", "write"]


def pack(config: Config, stage: Stage, lanes: list[Any]) -> tuple[Stage, Any]:
    """The stage that has a result laid out as its memory takes it, and that write."""
    target, beat_bytes = stage["target"], config.bus_bytes
    words = target.type == Element.INT32
    octets = split(repeated(Cat(lane[:8] for lane in lanes), config.bus_bits), 32)
    beat = [Mux(words, lanes[n % word_lanes(config)], each) for n, each in enumerate(octets)]
    # Repeating a narrow step along the row puts it in its columns, wherever those are.
    sums = [
        select(target.pace, [lanes[lane % count] for count in pace_lanes(config)])
        for lane in range(len(lanes))
    ]
    span = Mux(words, Cat(C(SUM_BYTES - 1), target.span), target.span)
    beat, sums = stage.keep_all(beat, "beat"), stage.keep_all(sums, "column")
    filled, stage = stage.keep(through(span, beat_bytes), "filled"), stage.next

    target = stage["target"]
    to_sums, first = target.type == Element.SUM, target.address[: exact_log2(beat_bytes)]
    columns = (through(target.span, config.cols) << target.column)[: config.cols]
    strobe = (Cat(filled, filled) << first)[beat_bytes : 2 * beat_bytes]
    values = [
        Mux(to_sums, sums[n % len(sums)].as_unsigned(), _rotated(beat, n % len(beat), first))
        for n in range(max(len(sums), len(beat)))
    ]
    parts = {
        "data": Cat(stage.keep_all(values, "data")),
        "strobe": stage.keep(Mux(to_sums, columns, strobe), "strobe"),
        "address": stage.keep(
            target.address[: max(address_bits(config), config.accumulator.row_bits)], "address"
        ),
        "to_sums": stage.keep(to_sums, "to_sums"),
        "last": stage.keep(target.last, "last"),
    }
    layout = data.StructLayout({name: len(part) for name, part in parts.items()})
    return stage.next, layout(Cat(*parts.values()))


def write(
    m: Module, config: Config, results: Any, posted: PostedWrites, scratchpad: Any, accumulator: Any
) -> None:
    """Send each of a stream of packed results to its memory."""
    result, valid = results.p, posted.unless_draining(results.valid)
    scratchpad = posted.port(scratchpad, "scratchpad")
    accumulator = posted.port(accumulator, "accumulator")
    ready = Mux(result.to_sums, accumulator.ready, scratchpad.ready)
    m.d.comb += [
        scratchpad.valid.eq(valid & ~result.to_sums),
        scratchpad.p.data.eq(result.data),
        scratchpad.p.strobe.eq(result.strobe),
        scratchpad.p.address.eq(result.address),
        accumulator.valid.eq(valid & result.to_sums),
        accumulator.p.data.eq(
            repeated(result.data[: config.vector_group * INT32.width], len(accumulator.p.data))
        ),
        accumulator.p.strobe.eq(Cat(bit.replicate(SUM_BYTES) for bit in result.strobe)),
        accumulator.p.row.eq(result.address),
        results.ready.eq(posted.unless_draining(ready)),
    ]


def _rotated(beat: list[Any], word: int, first: Any) -> Any:
    """One word of a beat whose byte 0 has moved up to byte `first`."""
    high, low = (
        select(first[2:], [beat[(word - back - n) % len(beat)] for n in range(len(beat))])
        for back in (0, 1)
    )
    return (Cat(low[:32], high[:32]) >> (32 - first[:2].shift_left(3))[:6])[:32]
