"""Turning a row of sums into a store's bytes: a group of int32, with bias, or of rescaled int8."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ...spec.config import SUM_BYTES, Config
from ...spec.isa import Engine, Store
from ..memory.tables import CHANNEL, channel_group, table_read_port
from ..parts.block import Block
from ..parts.lanes import select, split
from ..parts.pipeline import delayed, wire
from ..parts.stage import Stage
from ..parts.streams import copy_fields
from ..rescale.rescaler import lanes_port, rescale_latency
from .chunker import group_bytes
from .runs import chunk_layout

__all__ = ["Epilogue", "first_sum"]

_SUM_BITS = 8 * SUM_BYTES


def first_sum(chunk: Any) -> Any:
    """The column of the first int32 sum in a store's chunk."""
    column = chunk.cursor.column
    return Mux(chunk.options.rescale.any(), column, column[exact_log2(SUM_BYTES) :])


class Epilogue(Block):
    """Takes a chunk with its row of `sums` every cycle, and never stalls.

    Its group of `channels` comes a cycle later or, with `retiming`, at the same time. `latency`
    cycles later, `group` is the aligned group that holds the chunk, which starts at its byte
    `first`. A chunk with `rescale` must have a turn at the `rescaler`. Without rescale lanes, all
    that is left is the choice of group, and a sum may be of any size.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self.latency = 1 + rescale_latency(config) if config.rescale_group else 0
        super().__init__(
            valid=In(1),
            chunk=In(chunk_layout(config, Store)),
            sums=In(8 * config.accumulator.row_bytes),
            channels=In(table_read_port(config).members["data"].shape),
            rescaler=Out(lanes_port(config, Engine.STORE)),
            group=Out(config.bus_bits),
            first=Out(range(config.bus_bytes)),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, chunk = self._config, self.chunk
        plain, lanes = group_bytes(config) // SUM_BYTES, config.rescale_group
        rescale, column = chunk.options.rescale.any(), chunk.cursor.column
        element = wire(m, first_sum(chunk), "element")
        first = (column & Mux(rescale, lanes - 1, group_bytes(config) - 1))[: len(self.first)]
        m.d.comb += self.first.eq(delayed(m, first, self.latency, name="first"))
        sums = split(self.sums, _SUM_BITS)
        if not lanes:
            m.d.comb += self.group.eq(Cat(*_group(sums, element, plain)))
            return m

        # Narrow to the wider of the two kinds of group.
        wide, stage = channel_group(config), Stage(m, self.valid, chunk)
        channels = [CHANNEL(channel) for channel in split(self.channels, CHANNEL.size)]
        sums = stage.keep_all(_group(sums, element, wide), "sum")
        early = config.handover_cycles
        biases, multipliers, shifts = (
            stage.keep_all((channel[name] for channel in channels), name, early)
            for name in ("bias", "multiplier", "shift")
        )
        place = stage.keep(element[: exact_log2(wide)], "place")
        options = stage.next["options"]

        for n, bias in enumerate(biases):
            sums[n] = wire(m, (sums[n] + Mux(options.bias, bias, 0))[:_SUM_BITS], f"biased{n}")
        rescaler = self.rescaler
        for ports, row in (
            (rescaler.value, sums),
            (rescaler.multiplier, multipliers),
            (rescaler.shift, shifts),
        ):
            m.d.comb += [x.eq(y) for x, y in zip(ports, _group(row, place, lanes), strict=True)]
        m.d.comb += [
            *copy_fields(rescaler.rounding, options, ["double_round", "zero_point"]),
            *(rescaler.rounding.clamp[end].eq(options.clamp[end]) for end in (0, 1)),
            rescaler.rounding.clamped.eq(1),
        ]

        unscaled = delayed(m, Cat(*_group(sums, place, plain)), self.latency - 1, name="unscaled")
        rescaled = Cat(result[:8] for result in rescaler.result)
        rescales = delayed(m, rescale, self.latency, name="rescale")
        m.d.comb += self.group.eq(Mux(rescales, rescaled, unscaled))
        return m


def _group(row: list[Any], index: Any, size: int) -> list[Any]:
    """The aligned group of `size` elements of a row that holds element `index`."""
    return [select(index[exact_log2(size) :], row[n::size]) for n in range(min(size, len(row)))]
