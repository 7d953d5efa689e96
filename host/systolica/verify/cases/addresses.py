"""Every bit of every address and stride, which programs in small windows cannot reach."""

import dataclasses
import itertools
from typing import Any

from systolica_hw.spec.config import SUM_BYTES
from systolica_hw.spec.isa import Element, Load, Matmul, Space, Store, Vector
from systolica_hw.spec.limits import spaces

from ..bench import Bench
from ..case import case
from ..commands import transfer

__all__ = ["accumulator", "main_memory", "scratchpad", "tables", "vectors"]


@case()
def main_memory(bench: Bench) -> None:
    """Boxes whose rows lie far apart, forwards and backwards, along every dimension at once."""
    config, outer = bench.config, bench.config.dma_dims - 1
    pitch, shape = max(config.alignment, SUM_BYTES), (SUM_BYTES, *[2] * outer)
    places = range(0, 8 * (pitch << outer), pitch << outer)
    packed = [pitch << dim for dim in range(outer)]
    commands = []
    for kind, place in itertools.product((Load, Store), places):
        address, strides = _far_box(bench)
        box: dict[str, Any] = {"strides": strides, "chip_strides": packed if kind is Load else ()}
        space, chip = (Space.SCRATCHPAD, place) if kind is Load else (Space.ACCUMULATOR, 0)
        commands.append(transfer(config, kind, space, chip, address, *shape, **box))
    bench.fill(Space.ACCUMULATOR, 0, SUM_BYTES)
    bench.fill(Space.SCRATCHPAD, 0, places.stop)
    # Run one at a time they pile up, and so pass through every place in their queue.
    bench.enqueue(*commands, serial=True)
    bench.reveal(Space.SCRATCHPAD, 0, places.stop)
    bench.check()


@case()
def scratchpad(bench: Bench) -> None:
    """Each address bit, in each field that holds a scratchpad address or stride."""
    config, size = bench.config, max(bench.config.alignment, 2, bench.config.format.bytes(2))
    places = _powers(config.alignment, config.scratchpad.size - size)
    sums = 2 * config.accumulator.row_bytes
    bench.fill(Space.ACCUMULATOR, 0, sums)
    # All are written before any is read, so two that fall together are seen.
    for place in 0, *places:
        bench.enqueue(transfer(config, Load, Space.SCRATCHPAD, place, bench.source(size), size))
    product = Matmul(k=(2, 1, 1), n=min(config.cols, 2), accumulate=True)
    for place in places:
        variants: list[dict[str, Any]] = [
            {"a_address": place},
            {"b_address": place},
            {"b_stride": place},
            {"m": (2, 1), "m_strides": (place, 0)},
        ]
        if config.windows:
            variants += [
                {"m": (1, 2), "m_strides": (0, place)},
                {"k": (2, 2, 1), "k_strides": (place, 0)},
                {"k": (2, 1, 2), "k_strides": (0, place)},
            ]
        if config.transposer:
            variants.append({"b_stride": place, "transpose_b": True})
        if config.has("depthwise"):
            strips = {"sliding": True, "k": (1, 1, 1), "strips": 2, "c_strides": (0, 1)}
            variants.append(strips | {"strip_stride": place})
        bench.enqueue(*(dataclasses.replace(product, **variant) for variant in variants))
    bench.reveal(Space.ACCUMULATOR, 0, sums)

    for place in places:
        _two_rows(bench, Space.SCRATCHPAD, place, size)
        if config.scratchpad_stores:
            local = transfer(config, Store, Space.ACCUMULATOR, 0, place, size, to_scratchpad=True)
            shown = transfer(config, Store, Space.SCRATCHPAD, place, bench.target(size), size)
            bench.enqueue(local, shown)
        bench.enqueue(dataclasses.replace(product, a_address=place))
    bench.reveal(Space.ACCUMULATOR, 0, 1)
    bench.check()


@case()
def accumulator(bench: Bench) -> None:
    """Each bit of a row's number, in each field that holds one."""
    config, width = bench.config, bench.config.accumulator.row_bytes
    rows = _powers(1, config.accumulator.rows - 1)
    for row in 0, *rows:
        bench.fill(Space.ACCUMULATOR, row * width, row * width + 1)
    bench.fill(Space.SCRATCHPAD, 0, config.cols)
    for row in rows:
        bench.enqueue(
            Matmul(c_row=row, n=config.cols, accumulate=True),
            Matmul(m=(2, 1), c_stride=row, accumulate=True),
        )
        if config.has("depthwise"):
            bench.enqueue(
                Matmul(sliding=True, m=(1, 2), c_strides=(row, 0), accumulate=True),
                Matmul(sliding=True, strips=2, c_strides=(0, row), accumulate=True),
            )
        if config.vector_group:
            bench.enqueue(
                Vector(a_type=Element.SUM, a_address=row, y_type=Element.SUM, multiplier=3),
                Vector(b_type=Element.SUM, y_type=Element.SUM, y_address=row, multiplier=3),
            )
    for row in 0, *rows:
        bench.reveal(Space.ACCUMULATOR, row * width, row * width + 1)
    for row in rows:
        _two_rows(bench, Space.ACCUMULATOR, row * width, SUM_BYTES)
    bench.check()


@case(needs=lambda config: config.rescale_group or config.zero_points)
def tables(bench: Bench) -> None:
    """Each bit of a table row's number, and the last row."""
    config, width = bench.config, bench.config.table.row_bytes
    rows = sorted({0, *_powers(1, config.table.rows - 1), config.table.rows - 1})
    bench.fill(Space.ACCUMULATOR, 0, 1)
    bench.fill(Space.SCRATCHPAD, 0, config.cols)
    for space in Space.BIAS, Space.B_ZERO:
        for row in rows if space in spaces(config, Load) else ():
            bench.fill(space, row * width, row * width + 1)
    for row in rows:
        if config.zero_points:
            bench.enqueue(Matmul(n=config.cols, b_zero_table=True, table_row=row, accumulate=True))
        options: dict[str, Any] = {"bias": True, "table_row": row} if config.rescale_group else {}
        target = bench.target(width)
        bench.enqueue(transfer(config, Store, Space.ACCUMULATOR, 0, target, width, **options))
    bench.check()


@case(needs=lambda config: config.vector_group)
def vectors(bench: Bench) -> None:
    """Each address bit, in each field of a vector command that holds an address or a stride."""
    config = bench.config
    places, sums = _powers(1, config.scratchpad.size - 1), 2 * config.accumulator.row_bytes
    bench.fill(Space.ACCUMULATOR, 0, sums)
    for place in 0, *places:
        bench.fill(Space.SCRATCHPAD, place, place + 1)
    for place in places:
        # Each reads a byte into the first two rows of sums, or writes one of those to a byte.
        reads = Vector(multiplier=1, y_type=Element.SUM)
        adds_a = dataclasses.replace(reads, b_type=Element.SUM)
        adds_b = dataclasses.replace(reads, a_type=Element.SUM)
        writes = Vector(multiplier=1, a_type=Element.SUM, b_constant=True)
        commands = [
            dataclasses.replace(writes, y_address=place),
            dataclasses.replace(adds_a, a_address=place),
            dataclasses.replace(adds_b, b_address=place),
        ]
        for two, far, near in ((2, 1), (place, 0), (1, 0)), ((1, 2), (0, place), (0, 1)):
            commands += [
                dataclasses.replace(writes, m=two, a_strides=near, y_strides=far),
                dataclasses.replace(adds_a, m=two, a_strides=far, b_strides=near, y_strides=near),
                dataclasses.replace(adds_b, m=two, a_strides=near, b_strides=far, y_strides=near),
                dataclasses.replace(reads, window=two, window_strides=far, y_address=1),
            ]
        bench.enqueue(*commands)
        bench.reveal(Space.ACCUMULATOR, 0, sums)
    bench.check()


def _powers(least: int, most: int) -> list[int]:
    return [1 << bit for bit in range(least.bit_length() - 1, most.bit_length())]


def _along(dim: int, value: int, others: int = 0) -> list[int]:
    """For dimensions 1 to 3."""
    return [value if each == dim else others for each in range(1, 4)]


def _two_rows(bench: Bench, space: Space, chip_stride: int, size: int) -> None:
    """Load and then store `size` bytes at 0 and at `chip_stride`, along every outer dimension."""
    config, pitch = bench.config, bench.config.bus_bytes
    for dim in range(1, config.dma_dims):
        box: dict[str, Any] = {
            "strides": _along(dim, pitch),
            "chip_strides": _along(dim, chip_stride),
        }
        shape = (size, *_along(dim, 2, 1))
        if space in spaces(config, Load):
            bench.enqueue(transfer(config, Load, space, 0, bench.source(2 * pitch), *shape, **box))
        if space in spaces(config, Store):
            bench.enqueue(transfer(config, Store, space, 0, bench.target(2 * pitch), *shape, **box))


def _far_box(bench: Bench) -> tuple[int, list[int]]:
    """Claim two rows along each outer dimension, and return the first's address and the strides."""
    config, layout, beat = bench.config, bench.layout, bench.config.bus_bytes
    ring = range(layout.ring.start - 2 * beat, layout.ring.stop + beat)
    usable = layout.memory[beat : -2 * beat : config.alignment]
    longest = min(len(layout.memory) // 2, 1 << 32)
    # A stride has 32 bits, so it steps backwards only where addresses wrap there or sooner.
    steps = range(-longest + beat if config.addr_bits <= 32 else 0, longest, config.alignment)
    while True:
        rows = [bench.rng.choice(usable)]
        strides = [bench.rng.choice(steps) for _ in range(1, config.dma_dims)]
        for stride in strides:
            rows += [row + stride for row in rows]
        if all(row in usable and row not in ring for row in rows):
            for row in rows:
                bench.claim(range(row - 1, row + SUM_BYTES + 1))
            return rows[0], strides
