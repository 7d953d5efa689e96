"""Loads and stores at the edges of beats, bursts, pages and boxes."""

import itertools
from collections.abc import Iterator
from typing import Any

from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import fields
from systolica_hw.spec.isa import Load, Space, Store, Transfer
from systolica_hw.spec.limits import geometry, spaces

from ..arena import SEAM
from ..bench import Bench
from ..case import case
from ..commands import can_start, round_up, transfer

__all__ = [
    "around_a_burst",
    "load_offsets",
    "local_stores",
    "long_loops",
    "margins",
    "padding",
    "page_straddles",
    "store_offsets",
    "whole_beats",
]

_ROOM = 768
"""Bytes that every scratchpad and every accumulator has."""

_LOADS_A_COLUMN = 32


@case()
def load_offsets(bench: Bench) -> None:
    """Every offset in a beat with every length up to three beats, between guard bytes.

    Without `scratchpad_stores`, each load is checked by way of the array. A narrow one would take
    millions of cycles for those of a wide bus, so it gets a sample.
    """
    config, step = bench.config, bench.config.alignment
    loads = list(_offsets_and_lengths(config))
    if not config.scratchpad_stores and len(loads) > _LOADS_A_COLUMN * config.cols:
        loads = bench.rng.sample(loads, _LOADS_A_COLUMN * config.cols)
    bench.fill(Space.SCRATCHPAD, 0, _ROOM)
    for length, offset, rows in loads:
        stride, pitch = config.bus_bytes + step, round_up(length + 1, step)
        address = bench.source(offset + rows * stride + length) + offset
        walk: dict[str, Any] = {"strides": [stride], "chip_strides": [pitch]}
        bench.enqueue(transfer(config, Load, Space.SCRATCHPAD, step, address, length, rows, **walk))
        bench.reveal(Space.SCRATCHPAD, 0, step + rows * pitch)
    bench.check()


@case(needs=lambda config: config.has("whole_beats"))
def whole_beats(bench: Bench) -> None:
    """Loads that keep their beats, at every offset in a beat, and some with padding."""
    config, beat = bench.config, bench.config.bus_bytes
    bench.fill(Space.SCRATCHPAD, 0, _ROOM)
    for length in 1, beat, beat + 2:
        pitch = length + 2 * beat
        rows = min(beat, (_ROOM - beat) // pitch)
        walk: dict[str, Any] = {"strides": [beat + 1], "chip_strides": [pitch], "whole_beats": True}
        if config.dma_padding and length > beat:
            walk |= {"before": (1, 1, 0, 0), "after": (1, 0, 0, 0), "fill": 7}
        address = bench.source(rows * (beat + 1) + pitch) + bench.rng.randrange(beat)
        bench.enqueue(transfer(config, Load, Space.SCRATCHPAD, beat, address, length, rows, **walk))
        bench.reveal(Space.SCRATCHPAD, 0, rows * pitch)
    bench.check()


@case()
def store_offsets(bench: Bench) -> None:
    """Likewise for stores."""
    config, step = bench.config, bench.config.alignment
    for space in spaces(config, Store):
        bench.fill(space, 0, _ROOM)
    for length, offset, rows in _offsets_and_lengths(config):
        space = bench.rng.choice(spaces(config, Store))
        stride = round_up(length, config.bus_bytes) + step
        starts = range(0, _ROOM - length, step)
        chip = bench.rng.choice([each for each in starts if can_start(config, space, each)])
        address = bench.target(offset + rows * stride) + offset
        bench.enqueue(transfer(config, Store, space, chip, address, length, rows, strides=[stride]))
    bench.check()


@case(needs=lambda config: config.scratchpad_stores)
def local_stores(bench: Bench) -> None:
    """Stores to the scratchpad at every offset in a beat, before the bus has carried any."""
    config, beat, half = bench.config, bench.config.bus_bytes, _ROOM // 2
    bench.fill(Space.ACCUMULATOR, 0, half)
    bench.fill(Space.SCRATCHPAD, 0, _ROOM)
    for offset in range(0, beat, config.alignment):
        for space in Space.SCRATCHPAD, Space.ACCUMULATOR:
            target, length = half + offset, bench.rng.randint(1, 3 * beat)
            bench.enqueue(transfer(config, Store, space, 0, target, length, to_scratchpad=True))
            bench.reveal(Space.SCRATCHPAD, half, half + 4 * beat)
    bench.check()


@case(stalls=(0.0, 0.1))
def around_a_burst(bench: Bench) -> None:
    """Rows a byte shorter than a burst, as long and a byte longer, with fill or clipped."""
    config, burst = bench.config, bench.config.burst_bytes
    for length, offset in itertools.product((burst - 1, burst, burst + 1), (0, config.alignment)):
        for kind, space in (Load, Space.SCRATCHPAD), (Store, Space.ACCUMULATOR):
            margins = bench.rng.randint(1, 5), bench.rng.randint(1, 5)
            before, after = margins if config.dma_padding else (0, 0)
            options: dict[str, Any] = {"before": (before, 0, 0, 0), "after": (after, 0, 0, 0)}
            if kind is Load and config.dma_padding:
                options["fill"] = bench.rng.randrange(1, 256)
            size = min(before + length + after, geometry(config, space).size)
            address = bench.layout.arena.start + SEAM + offset - before
            bench.exercise(transfer(config, kind, space, 0, address, size, **options))
        bench.check()


@case(stalls=(0.0, 0.1))
def page_straddles(bench: Bench) -> None:
    """Rows that end at a 4 KiB boundary, or run over it by a byte or by more than a beat."""
    config, beat = bench.config, bench.config.bus_bytes
    for back in config.alignment, beat, 2 * beat + config.alignment:
        for over in 0, 1, beat + 1:
            for kind, space in (Load, Space.SCRATCHPAD), (Store, Space.ACCUMULATOR):
                address = bench.layout.arena.start + SEAM - back
                bench.exercise(transfer(config, kind, space, 0, address, back + over))
            bench.check()


@case(needs=lambda config: config.dma_padding)
def padding(bench: Bench) -> None:
    """Each side of each dimension is padded by a little, by all of it, and by every larger bit."""
    config = bench.config
    amounts = [1, 3, *(1 << bit for bit in range(1, fields(Transfer)["before"].width))]
    size = 3 * len(amounts)
    bench.fill(Space.ACCUMULATOR, 0, 3)
    bench.fill(Space.SCRATCHPAD, 0, size)
    for dim, side in itertools.product(range(config.dma_dims), ("before", "after")):
        # Three bytes, which lie along this dimension.
        shape, steps = _along(dim, 3, others=1), _along(dim, 1)[1:]
        target = bench.target(size)
        for place, amount in zip(range(0, size, 3), amounts, strict=True):
            box: dict[str, Any] = {side: _along(dim, amount), "strides": steps}
            filled: dict[str, Any] = box | {"chip_strides": steps, "fill": bench.rng.randrange(256)}
            bench.enqueue(
                transfer(config, Load, Space.SCRATCHPAD, place, bench.source(3), *shape, **filled),
                transfer(config, Store, Space.ACCUMULATOR, 0, target + place, *shape, **box),
            )
        bench.reveal(Space.SCRATCHPAD, 0, size)
    bench.check()


@case(needs=lambda config: config.dma_padding)
def margins(bench: Bench) -> None:
    """In the accumulator, data goes on just where its padding ends, at any place of a row."""
    config, rng, space = bench.config, bench.rng, Space.ACCUMULATOR
    most = min(config.accumulator.row_bytes + 2, 40)
    for kind in [Load, Store] if config.accumulator_loads else [Store]:
        for before in range(1, most, most // 8 + 1):
            data, after, chip = (rng.randint(1, most) for _ in range(3))
            size = before + data + after
            address = bench.source(size, 1) if kind is Load else bench.target(size)
            box: dict[str, Any] = {"before": _along(0, before), "after": _along(0, after)}
            bench.exercise(transfer(config, kind, space, chip, address, size, **box))
    bench.check()


@case()
def long_loops(bench: Bench) -> None:
    """Each dimension counts into its tenth bit, which every configuration has."""
    config, step = bench.config, bench.config.alignment
    for dim in range(config.dma_dims):
        count = bench.rng.randint(513, _ROOM)
        shape = _along(dim, count, others=1)
        box: dict[str, Any] = {"strides": _along(dim, step if step <= 8 else 0)[1:]}
        if config.dma_padding:
            before = bench.rng.randrange(count // 2)
            after = bench.rng.randrange(count - before)
            box |= {"before": _along(dim, before), "after": _along(dim, after)}
        source, target = bench.source(8 * count), bench.target(8 * count)
        bench.exercise(transfer(config, Load, Space.SCRATCHPAD, 0, source, *shape, **box))
        bench.exercise(transfer(config, Store, Space.ACCUMULATOR, 0, target, *shape, **box))
    bench.check()


def _along(dim: int, value: int, others: int = 0) -> tuple[int, ...]:
    """One number for each of a box's four dimensions."""
    return tuple(value if each == dim else others for each in range(4))


def _offsets_and_lengths(config: Config) -> Iterator[tuple[int, int, int]]:
    """Lengths, each with a first offset and a number of rows that start one step further each."""
    step = config.alignment
    offsets = range(0, config.bus_bytes, step)
    for length in range(1, 3 * config.bus_bytes + 1):
        rows = (_ROOM - step) // round_up(length + 1, step)
        for first in range(0, len(offsets), rows):
            yield length, offsets[first], len(offsets[first : first + rows])
