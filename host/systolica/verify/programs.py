"""Random legal programs that crowd into small windows of each memory, so that they collide."""

import math
import random
from dataclasses import dataclass
from typing import Any

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.geometry import Geometry
from systolica_hw.spec.isa import TABLES, Command, Load, Matmul, Space, Store, Transfer
from systolica_hw.spec.limits import spaces

__all__ = ["ARENA_BYTES", "Program", "random_program"]

PAGE_BYTES = 4096

ARENA_BYTES = 6 * PAGE_BYTES
"""The main memory that a program owns. It must start on a page."""

# The arena: what fills the on-chip windows, the shared middle, and where the windows are dumped.
_SEED = range(0, 2 * PAGE_BYTES)
_SHARED = range(2 * PAGE_BYTES + 3072, 3 * PAGE_BYTES + 1024)
_DUMP = range(4 * PAGE_BYTES, ARENA_BYTES)

_WINDOW_BYTES = 2048
_EXTREMES = (0x80, 0x7F, 0xFF, 0x00)


@dataclass(frozen=True)
class Program:
    """Commands without waits, and what the arena holds before they run."""

    seed: int
    arena: bytes
    commands: tuple[Command, ...]


def random_program(config: Config, seed: int, *, base: int, length: int = 24) -> Program:
    """`length` random commands for an arena at `base`, between a prologue and an epilogue.

    The prologue writes every on-chip byte that the program may read, and the epilogue brings them
    all out again, so comparing the arena afterwards compares everything.
    """
    writer = _Writer(config, random.Random(seed), base)
    arena, prologue = writer.arena(), writer.prologue()
    makers = (writer.load, writer.matmul, writer.store)
    body = [writer.rng.choice(makers)() for _ in range(length)]
    return Program(seed, arena, (*prologue, *body, *writer.epilogue()))


class _Writer:
    """Draws commands. On-chip places are flat byte offsets until `_transfer` encodes them."""

    def __init__(self, config: Config, rng: random.Random, base: int) -> None:
        self.config, self.rng, self.base = config, rng, base
        self.scratchpad = self._window(config.scratchpad)
        self.accumulator = self._window(config.accumulator)
        self.table = self._window(config.table)

    def arena(self) -> bytes:
        data = bytearray(self.rng.randbytes(ARENA_BYTES))
        for _ in range(ARENA_BYTES // 8):
            data[self.rng.randrange(ARENA_BYTES)] = self.rng.choice(_EXTREMES)
        # Most shifts bring a product near int8, where rounding and clamping are both seen.
        for entry in range(_SEED.stop - _WINDOW_BYTES, _SEED.stop, SUM_BYTES):
            if self.rng.random() < 0.8:
                data[entry] = self.rng.randint(50, 58)
        return bytes(data)

    def prologue(self) -> list[Command]:
        config, rows = self.config, len(self.accumulator) // self.config.accumulator.row_bytes
        commands = self._copy(Load, Space.SCRATCHPAD, self.scratchpad, _SEED.start)
        if config.accumulator_loads and self.rng.random() < 0.7:
            commands += self._copy(Load, Space.ACCUMULATOR, self.accumulator, _SEED.start + 1024)
        else:
            commands.append(self._spread(self.scratchpad.start, rows, accumulate=False))
        for number, space in enumerate(TABLES if config.rescale_group else (), start=1):
            commands += self._copy(Load, space, self.table, _SEED.start + number * _WINDOW_BYTES)
        return commands

    def epilogue(self) -> list[Command]:
        config, spare = self.config, _DUMP.start + _WINDOW_BYTES
        commands = self._copy(Store, Space.ACCUMULATOR, self.accumulator, _DUMP.start)
        if config.scratchpad_stores:
            return commands + self._copy(Store, Space.SCRATCHPAD, self.scratchpad, spare)
        # Without a way out of the scratchpad, its bytes show in a product.
        row_bytes = config.accumulator.row_bytes
        first_row = range(self.accumulator.start, self.accumulator.start + row_bytes)
        vectors = len(self.scratchpad) // config.rows
        for start in range(0, vectors, config.accumulator.rows):
            count = min(config.accumulator.rows, vectors - start)
            address = self.scratchpad.start + start * config.rows
            commands.append(self._spread(address, count, accumulate=True))
        return commands + self._copy(Store, Space.ACCUMULATOR, first_row, spare)

    def load(self) -> Command:
        space = self.rng.choice([*spaces(self.config, Load), *[Space.SCRATCHPAD] * 2])
        fill = self.rng.randrange(256) if self.config.dma_padding else 0
        return self._box(Load, space, self._window_of(space), _SHARED, fill=fill)

    def store(self) -> Command:
        config, rng = self.config, self.rng
        space = rng.choice([*spaces(config, Store), Space.ACCUMULATOR])
        source, target = self._window_of(space), _SHARED
        options: dict[str, Any] = {}
        if config.scratchpad_stores and rng.random() < 0.3:
            options["to_scratchpad"], target = True, self.scratchpad
            if space is Space.SCRATCHPAD:
                half = len(source) // 2
                source, target = rng.sample([source[:half], source[half:]], 2)
        if config.rescale_group and space is Space.ACCUMULATOR:
            options |= {"bias": rng.random() < 0.5, "rescale": rng.random() < 0.5}
            options |= {"double_round": rng.random() < 0.5, "zero_point": rng.randint(-128, 127)}
            bounds = sorted(rng.randint(-128, 127) for _ in range(2))
            options["clamp"] = rng.choice([(-128, 127), tuple(bounds)])
        return self._box(Store, space, source, target, **options)

    def matmul(self) -> Command:
        config, rng = self.config, self.rng
        rows = len(self.accumulator) // config.accumulator.row_bytes
        while True:
            outer = config.windows and rng.random() < 0.4
            m = (
                self._size(min(rows, 20), config.rows),
                rng.randint(1, min(3, rows)) if outer else 1,
            )
            k = (
                self._size(3 * config.rows, config.rows),
                *(rng.randint(1, 2 + outer) ** outer for _ in range(2)),
            )
            n = self._size(3 * config.cols, config.cols)
            tiles = -(-n // config.cols)
            c_stride = rng.choice([tiles, tiles, tiles + 1, 1, 0])
            m_strides = [self._stride(k[0], config.alignment) * (size > 1) for size in m]
            k_strides = [self._stride(k[0], config.alignment) * (size > 1) for size in k[1:]]
            b_stride = self._stride(n, config.alignment)
            a = self._place(self.scratchpad, k[0], [*m, *k[1:]], m_strides + k_strides)
            b = self._place(self.scratchpad, n, [math.prod(k)], [b_stride])
            c = self._place(range(rows), tiles, [math.prod(m)], [c_stride], step=1)
            if a is not None and b is not None and c is not None and c_stride < rows:
                return Matmul(
                    a_address=a,
                    b_address=b,
                    b_stride=b_stride * (math.prod(k) > 1),
                    c_row=self.accumulator.start // config.accumulator.row_bytes + c,
                    c_stride=c_stride,
                    m=m,
                    k=k,
                    n=n,
                    m_strides=tuple(m_strides),
                    k_strides=tuple(k_strides),
                    accumulate=c_stride < tiles or rng.random() < 0.6,
                )

    def _box(
        self, kind: type[Transfer], space: Space, chip: range, far: range, **options: Any
    ) -> Command:
        config, rng = self.config, self.rng
        unit = 1 if space is Space.SCRATCHPAD else config.accumulator.row_bytes
        scale = SUM_BYTES if options.get("rescale") else 1
        edge = rng.choice([config.bus_bytes, config.burst_bytes, config.accumulator.row_bytes])
        while True:
            dims = rng.randint(1, config.dma_dims)
            run = self._size(min(3 * edge, len(chip) // scale), edge)
            counts = [rng.randint(1, 4) if dim < dims else 1 for dim in range(1, 4)]
            strides = [self._stride(run, config.alignment) * (count > 1) for count in counts]
            chip_strides = [
                self._stride(run * scale, max(unit, config.alignment)) * (count > 1)
                for count in counts
            ]
            address = self._place(far, run, counts, strides)
            start = self._place(chip, run * scale, counts, chip_strides, config.alignment * scale)
            if address is None or start is None:
                continue
            if options.get("bias") or options.get("rescale"):
                table = self._place(self.table, start % unit + run * scale, [], [], unit)
                if table is None:
                    continue
                options["table_row"] = table // unit
            shape = (run, *counts)
            if config.dma_padding and rng.random() < 0.4:
                for side in ("before", "after"):
                    options[side] = tuple(self._padding(size) for size in shape)
            return kind(
                space=space,
                address=address + (0 if options.get("to_scratchpad") else self.base),
                strides=tuple(strides),
                chip_address=start // unit,
                chip_offset=start % unit,
                chip_strides=tuple(stride // unit for stride in chip_strides),
                shape=shape,
                **options,
            )

    def _copy(self, kind: type[Transfer], space: Space, chip: range, offset: int) -> list[Command]:
        unit = 1 if space is Space.SCRATCHPAD else self.config.accumulator.row_bytes
        shape = (len(chip), 1, 1, 1)
        address = self.base + offset
        return [kind(space=space, address=address, chip_address=chip.start // unit, shape=shape)]

    def _spread(self, address: int, vectors: int, *, accumulate: bool) -> Command:
        """A product into every row of the accumulator's window, or else summed into its first."""
        config = self.config
        return Matmul(
            a_address=address,
            b_address=self.scratchpad.start,
            b_stride=config.alignment,
            c_row=self.accumulator.start // config.accumulator.row_bytes,
            c_stride=int(not accumulate),
            m=(vectors, 1),
            m_strides=(config.rows if accumulate else config.alignment, 0),
            k=(config.rows, 1, 1),
            n=config.cols,
            accumulate=accumulate,
        )

    def _window(self, memory: Geometry) -> range:
        """Whole rows at the start or the end of a memory, or around the edge of a bank."""
        rows = min(memory.rows, _WINDOW_BYTES // memory.row_bytes)
        if memory is not self.config.scratchpad and memory.row_bytes < 64:
            rows = min(rows, max(32, 512 // memory.row_bytes))
        edge = self.rng.choice([*(bank.start for bank in memory.banks), memory.rows])
        first = min(max(edge - rows // 2, 0), memory.rows - rows)
        return range(first * memory.row_bytes, (first + rows) * memory.row_bytes)

    def _window_of(self, space: Space) -> range:
        if space in TABLES:
            return self.table
        return self.scratchpad if space is Space.SCRATCHPAD else self.accumulator

    def _size(self, most: int, edge: int) -> int:
        """From 1 to `most`, and often tiny or within one of a multiple of `edge`."""
        near = edge * self.rng.randint(1, 2) + self.rng.randint(-1, 1)
        size = self.rng.choice([self.rng.randint(1, 3), near, *[self.rng.randint(1, most)] * 2])
        return min(max(size, 1), most)

    def _stride(self, run: int, step: int) -> int:
        """A multiple of `step` that makes runs abut, leave gaps, overlap or coincide."""
        gap = self.rng.choice([0, 0, self.rng.randint(0, 40), -self.rng.randint(0, run)])
        return -(-(run + gap) // step) * step

    def _padding(self, size: int) -> int:
        return self.rng.choice([0, 0, 0, size > 1, self.rng.randint(0, size) * (size > 1)]) + 0

    def _place(
        self, window: range, run: int, counts: list[int], strides: list[int], step: int = 0
    ) -> int | None:
        """Where a box may start within a window, at times touching either end, if it fits."""
        reach = run + sum((n - 1) * stride for n, stride in zip(counts, strides, strict=True))
        starts = range(window.start, window.stop - reach + 1, step or self.config.alignment)
        if not starts:
            return None
        return self.rng.choice([starts[0], starts[-1], *self.rng.choices(starts, k=6)])
