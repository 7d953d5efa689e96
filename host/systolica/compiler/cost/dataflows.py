"""What the compiler must know of each dataflow: how a product is tiled, and what that costs."""

import functools
import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import Matmul
from systolica_hw.spec.sliding import stream_shape

__all__ = ["Accesses", "Dataflow", "ProductCost", "accumulator_read_cycles", "dataflow"]


class ProductCost(NamedTuple):
    """A matrix command."""

    cycles: float
    """For which it holds the array."""
    lead: float
    """To bring in its first weights."""
    last: float
    """Of its last tile, which the array has yet to run when the command leaves its queue."""
    slack: float
    """How much earlier than `cycles` and the drain after them its last sums are written."""
    clash: float
    """The cycles more, if A and B are in one bank."""
    reads: tuple[tuple[float, float, float], ...]
    """When it reads the accumulator: from, until, and in what share of those cycles."""


class Accesses(NamedTuple):
    """What a matrix command reads and writes on chip: vectors of operands, and rows of sums."""

    a_vectors: int
    b_vectors: int
    sums_read: int
    sums_written: int
    wavefronts: int
    """The cycles that it needs if weights take no time to enter."""


class Dataflow(ABC):
    """A matrix engine takes B in tiles of `tile_depth` × `cols`, each with a band of A's rows."""

    row_unit: int
    """The rows of A of which a product should have a multiple."""
    drain: int
    """From a vector's entering the array to its sums' being written."""
    tiles_ahead: int
    """The tiles on their way to the array, when a command leaves its queue."""

    def __init__(self, config: Config) -> None:
        self._config = config

    @abstractmethod
    def bands(self, m: Any) -> list[tuple[Any, Any]]:
        """The heights of the bands that `m` rows make, and how many have each. Takes arrays."""

    @abstractmethod
    def least_cycles(self, m: int, n: int, k: int) -> int:
        """What the array needs for a product, if its operands are always ready."""

    @abstractmethod
    def reading(self, terms: int, commands: Any) -> Any:
        """The share of its cycles in which it reads the accumulator, with K in so many commands."""

    @abstractmethod
    def product(self, command: Matmul) -> ProductCost:
        """The cost of a command."""

    @abstractmethod
    def accesses(self, command: Matmul) -> Accesses:
        """Those of a command."""

    def _tiling(self, command: Matmul) -> tuple[int, int, int, int]:
        """A command's rows, its tiles along K and along N, and the vectors of B in all tiles."""
        windows, width = math.prod(command.k[1:]), ceil_div(command.n, self._config.cols)
        depth = windows * ceil_div(command.k[0], self._config.tile_depth)
        vectors = depth * command.n if command.transpose_b else windows * command.k[0] * width
        return math.prod(command.m), depth, width, vectors


class _WeightStationary(Dataflow):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.row_unit, self.tiles_ahead = 1, 5 if config.transposer else 2
        optional = (2 if config.transposer else 0) + (
            config.handover_cycles - 1 if config.zero_points else 0
        )
        self.drain = config.array_latency + config.ram_latency + 6 + optional
        self._hazard = accumulator_read_cycles(config) + config.adder_latency
        """The least cycles between two updates of one accumulator row."""

    def bands(self, m: Any) -> list[tuple[Any, Any]]:
        return [(m, 1)]

    def least_cycles(self, m: int, n: int, k: int) -> int:
        return m * ceil_div(k, self._config.rows) * ceil_div(n, self._config.cols)

    def reading(self, terms: int, commands: Any) -> Any:
        return 1 - 1 / np.ceil(terms / self._config.rows)

    def product(self, command: Matmul) -> ProductCost:
        if command.sliding:
            return self._filtering(command)
        config, m = self._config, math.prod(command.m)
        windows = math.prod(command.k[1:])
        depths, widths = _tiles(command.k[0], config.rows), _tiles(command.n, config.cols)
        tiles = windows * sum(depths.values())
        # Only the first tile along K need not wait for the sums of the one before.
        late = config.handover_cycles
        least = max(m + late, self._hazard * (tiles - 1) / tiles)
        cycles = clashing = 0.0
        for k, k_count in depths.items():
            for n, n_count in widths.items():
                vectors, count = n if command.transpose_b else k, windows * k_count * n_count
                cycles += count * max(least, max(k, vectors) + 2 * late)
                clashing += count * max(least, k + 2 * late, m + late + vectors)
        first = max(widths) if command.transpose_b else max(depths)
        last = max(m, min(depths))
        return ProductCost(
            cycles=cycles,
            lead=first + (max(depths) if config.transposer else 0),
            last=last,
            slack=last - m,
            clash=clashing - cycles,
            reads=_reads(cycles, m, tiles, sum(widths.values()), command.accumulate),
        )

    def accesses(self, command: Matmul) -> Accesses:
        m, depth, width, vectors = self._tiling(command)
        if command.sliding:
            tiles = width * command.strips
            reads, updates = tiles * math.prod(stream_shape(command)), tiles * m
            added = updates if command.accumulate else 0
            return Accesses(reads, vectors * command.strips, added, updates, reads)
        updates = m * depth * width
        overwritten = 0 if command.accumulate else m * width
        return Accesses(updates, vectors, updates - overwritten, updates, updates)

    def _filtering(self, command: Matmul) -> ProductCost:
        """A sliding tile's weights take a cycle for every row of the array."""
        config, late = self._config, self._config.handover_cycles
        stream = math.prod(stream_shape(command))
        least = stream + (self._hazard - 1 if command.accumulate else late)
        widths = _tiles(command.n, config.cols)
        cycles = clashing = 0.0
        for n, count in widths.items():
            vectors, tiles = n if command.transpose_b else command.k[0], count * command.strips
            alone = max(least, max(config.rows, vectors) + 2 * late)
            cycles += tiles * alone
            clashing += tiles * max(alone, stream + late + vectors)
        last = max(stream, config.rows)
        share = math.prod(command.m) * command.strips * sum(widths.values()) / cycles
        return ProductCost(
            cycles=cycles,
            lead=(max(widths) if command.transpose_b else command.k[0]) + config.rows,
            last=last,
            slack=last - stream,
            clash=clashing - cycles,
            reads=((0, cycles, share),) if command.accumulate else (),
        )


class _OutputStationary(Dataflow):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.row_unit, self.tiles_ahead = config.rows, 4
        stages = config.multiplier_latency + config.adder_latency**2 + config.ram_latency
        self.drain = config.rows + config.cols + stages + (12 if config.zero_points else 11)

    def bands(self, m: Any) -> list[tuple[Any, Any]]:
        full, rest = divmod(m, self._config.rows)
        return [(self._config.rows, full), (rest, rest > 0)]

    def least_cycles(self, m: int, n: int, k: int) -> int:
        # A short K leaves the array waiting for its sums to shift out, a row a cycle.
        return max(ceil_div(m, self._config.rows) * k, m) * ceil_div(n, self._config.cols)

    def reading(self, terms: int, commands: Any) -> Any:
        return np.minimum((commands - 1) * self._config.rows / terms, 1)

    def product(self, command: Matmul) -> ProductCost:
        config, rows = self._config, math.prod(command.m)
        windows, depths = math.prod(command.k[1:]), _tiles(command.k[0], config.tile_depth)
        heights = _tiles(rows, config.rows if command.c_stride else 1)
        widths = _tiles(command.n, config.cols)
        late = 2 * config.handover_cycles
        cycles = clashing = 0.0
        for m, m_count in heights.items():
            for n, n_count in widths.items():
                apart = together = 0
                for k, count in depths.items():
                    vectors = n if command.transpose_b else k
                    apart += count * max(k + late, m, vectors)
                    together += count * max(k + late, m + vectors)
                cycles += m_count * n_count * max(windows * apart, config.adder_latency)
                clashing += m_count * n_count * max(windows * together, config.adder_latency)
        first = max(*heights, *(widths if command.transpose_b else depths))
        m, k = min(heights), min(depths)
        last = max(m, k, min(widths) if command.transpose_b else 0)
        share = rows * sum(widths.values()) / cycles
        return ProductCost(
            cycles=cycles,
            lead=first,
            last=last,
            slack=last - k - m,
            clash=clashing - cycles,
            reads=((0, cycles, share),) if command.accumulate else (),
        )

    def accesses(self, command: Matmul) -> Accesses:
        m, depth, width, vectors = self._tiling(command)
        bands = ceil_div(m, self._config.rows if command.c_stride else 1)
        read = m * width if command.accumulate else 0
        # No weight stays in the array, so it never waits for one to enter.
        cycles = round(self.product(command).cycles)
        return Accesses(m * depth * width, bands * vectors, read, m * width, cycles)


def accumulator_read_cycles(config: Config) -> int:
    """From asking for a row of sums to having it. Choosing among banks takes a cycle."""
    return config.ram_latency + (2 if len(config.accumulator.banks) > 1 else 1)


@functools.lru_cache(maxsize=64)
def dataflow(config: Config) -> Dataflow:
    """That of a configuration."""
    return {"ws": _WeightStationary, "os": _OutputStationary}[config.dataflow](config)


def _reads(
    cycles: float, m: int, depth: int, width: int, accumulate: bool
) -> tuple[tuple[float, float, float], ...]:
    """`ProductCost.reads`, for `depth × width` tiles of weights."""
    tile = cycles / (depth * width)
    if accumulate:
        return ((0, cycles, m / tile),)
    # Each column's first tile overwrites. Between the first and the last, that is averaged.
    column, share = depth * tile, m / tile
    last = cycles - column
    times = (
        [(tile, column, share), (column, last, share * (depth - 1) / depth)] if width > 1 else []
    )
    times.append((last + tile, cycles, share))
    return tuple(time for time in times if time[0] < time[1] and depth > 1)


def _tiles(size: int, side: int) -> dict[int, int]:
    """How many tiles of each extent cover `size`."""
    full, rest = divmod(size, side)
    return {extent: count for extent, count in {side: full, rest: 1}.items() if extent and count}
