"""A projection's commands. The array fills one chunk while the vector engine finishes another."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from systolica_hw.spec.geometry import ceil_div, round_up
from systolica_hw.spec.isa import LOOKUP_ENTRIES, Space

from ...compiler.builder import Instruction, ProgramBuilder, Recorder
from ...compiler.kernel import Step
from ...compiler.sampled_kernel import SampledKernel
from ...compiler.site import Site
from ...compiler.staging import Slots, blocks, length_of, no_room
from ...runtime.memory.views import Tile
from .blocks import cut_banks
from .epilogue import Epilogue, Sums
from .projection_blocking import SLOTS, FreeSpace, Sizes, best_blocking

__all__ = ["Operands", "ProjectionKernel"]

_TIMED_BLOCKS, _LEAST_TIMED_CHUNKS = 200, 4


class Operands(NamedTuple):
    """Where they lie in main memory."""

    result: Any
    digits: Any
    scales: Any
    weights: Any
    """`[halves, columns, terms]`."""
    residual: Any = None


class _Chunk(NamedTuple):
    tokens: slice
    columns: slice


class _Block(NamedTuple):
    """Some of a chunk's weights."""

    terms: slice
    half: slice
    columns: slice
    """Among those of the chunk."""


class ProjectionKernel(SampledKernel):
    """Cores take consecutive columns."""

    most_emitted = 512

    def __init__(self, site: Site, operands: Operands, epilogue: Epilogue) -> None:
        self.site, self.macs = site, operands.digits.shape[0] * operands.weights.size
        columns = range(operands.weights.shape[1])
        size = round_up(ceil_div(len(columns), site.core_count), site.target.config.cols)
        self._shares = [
            _Share(core, operands, epilogue, columns[start : start + size])
            for core, start in zip(site.cores, columns[::size], strict=False)
        ]
        self.cores, first = len(self._shares), self._shares[0]
        self.length = len(first.chunks) * first.chunk_blocks

    def steps(self) -> Iterator[Step]:
        turns = (share.commands(share.chunks) for share in self._shares)
        return itertools.zip_longest(*turns, fillvalue=())

    def sample(self, core: int) -> tuple[float, Iterable[Instruction]]:
        share = self._shares[core]
        some = share.chunks[: max(_TIMED_BLOCKS // share.chunk_blocks, _LEAST_TIMED_CHUNKS)]
        whole, part = (
            sum(length_of(chunk.tokens) * length_of(chunk.columns) for chunk in chunks)
            for chunks in (share.chunks, some)
        )
        return whole / part, itertools.chain.from_iterable(share.commands(some))

    def __str__(self) -> str:
        blocking = self._shares[0].blocking
        counts = " + ".join(f"{len(share.chunks):,}" for share in self._shares)
        return (
            f"for each of {counts} chunks of {blocking.tokens} tokens × {blocking.width} columns:\n"
            f"  for each block of {blocking.columns} columns × {blocking.terms} terms:\n"
            "    load and multiply\n"
            "  scale and store"
        )


class _Share:
    """One core's columns and tiles.

    The array reads the digits from half of the scratchpad's banks and the weights from a quarter,
    which leaves a quarter to the vector engine. Chunks take turns in the accumulator's halves.
    """

    def __init__(
        self, core: ProgramBuilder, operands: Operands, epilogue: Epilogue, columns: range
    ) -> None:
        self._config, self._operands, self._epilogue = core.config, operands, epilogue
        config, table = core.config, epilogue.table
        (tokens, digits, terms), halves = operands.digits.shape, operands.weights.shape[0]
        shares, narrow = bool(table) and halves == 1, operands.result.dtype == np.int8
        spares = shares, operands.residual is not None
        constants = len(epilogue.constants)
        sizes = Sizes(tokens, digits, terms, halves, len(columns), sum(spares), constants)

        digit_banks, own_banks, weight_banks = cut_banks(len(config.scratchpad.banks), 2, 1, 1)
        sum_banks = cut_banks(len(config.accumulator.banks), 1, 1)
        self._scales = core.scratchpad((tokens, 1), np.int32, own_banks)
        self._entries = core.scratchpad(LOOKUP_ENTRIES, np.int32, own_banks) if table else None

        def free(memory: Space, banks: range | None, share: float) -> int:
            """The bytes in some banks, or a share of all if those are not set apart."""
            return int(core.available(memory, banks) * (1 if banks else share))

        row_bytes = config.scratchpad.row_bytes
        space = FreeSpace(
            min(free(Space.ACCUMULATOR, half, 1 / 2) for half in sum_banks)
            // config.accumulator.row_bytes,
            free(Space.SCRATCHPAD, weight_banks, 3 / 8) - row_bytes,
            free(Space.SCRATCHPAD, digit_banks, 1 / 2) - row_bytes,
            free(Space.SCRATCHPAD, own_banks, 1 / 8) - 2 * row_bytes if narrow else None,
        )
        if not (blocking := best_blocking(sizes, space, config)):
            raise no_room()
        self.blocking, chunk = blocking, (blocking.tokens, blocking.width)
        self._weights = core.scratchpad(
            (SLOTS, blocking.columns * blocking.terms), bank=weight_banks
        )
        held = blocking.digit_slots, blocking.tokens, digits, blocking.held_terms
        self._digits = core.scratchpad(held, bank=digit_banks)
        self._sums = [
            Sums(
                core.accumulator((blocking.tokens, digits, halves, blocking.width), half),
                core.accumulator((constants, halves, blocking.width), half),
                core.accumulator(chunk, half) if spares[0] else None,
                core.accumulator(chunk, half) if spares[1] else None,
                core.scratchpad(chunk, bank=own_banks) if narrow else None,
            )
            for half in sum_banks
        ]
        self._constants = core.buffer(epilogue.constants)
        self._table = core.buffer(table.entries.values) if table else None
        self.chunks = [
            _Chunk(rows, slice(columns.start + part.start, columns.start + part.stop))
            for rows, part in blocks((tokens, len(columns)), chunk)
        ]
        across = ceil_div(blocking.width, blocking.columns)
        self.chunk_blocks = ceil_div(terms, blocking.terms) * halves * across

    def commands(self, chunks: Sequence[_Chunk]) -> Iterator[list[Instruction]]:
        """Those of some chunks, cut after each product.

        An epilogue waits for its products, and holds up the commands behind it. So it comes after
        the next chunk's first product, and after the loads of the blocks that follow that.

        What an epilogue reads is loaded ahead of its chunk's first weights. Any later, the array
        would keep that load out of the bank, and with it all the weights that queue behind it.
        """
        stream = Recorder(self._config)
        loads = self._load_weights(stream, chunks), self._load_digits(stream, chunks)
        # The first weights need not wait for the operator that is still making the digits.
        weights = deque(itertools.islice(loads[0], SLOTS - 1))
        self._prepare(stream, 0, chunks[0])
        digits = deque(itertools.islice(loads[1], SLOTS - 1))
        stream.load(self._scales, self._operands.scales)
        if self._entries and self._table:
            stream.load(self._entries, self._table)
        for number, chunk in enumerate(chunks):
            sums, own = self._tiles(number, chunk).products, list(self._blocks(chunk))
            for index, (terms, half, columns) in enumerate(own):
                products = sums[..., half.start, columns]
                stream.matmul(products, digits.popleft(), weights.popleft().T, terms.start > 0)
                for ahead, each in zip((weights, digits), loads, strict=True):
                    ahead.extend(itertools.islice(each, 1))
                if index == 0 and number > 0:
                    self._finish(stream, number - 1, chunks[number - 1])
                if index == max(len(own) - SLOTS, 0) and number + 1 < len(chunks):
                    self._prepare(stream, number + 1, chunks[number + 1])
                yield stream.take()
        self._finish(stream, len(chunks) - 1, chunks[-1])
        yield stream.take()

    def _blocks(self, chunk: _Chunk) -> Iterator[_Block]:
        halves, _, terms = self._operands.weights.shape
        size = self.blocking.terms, 1, self.blocking.columns
        return itertools.starmap(_Block, blocks((terms, halves, length_of(chunk.columns)), size))

    def _load_weights(self, stream: Recorder, chunks: Sequence[_Chunk]) -> Iterator[Tile]:
        """Each block's, whose load is enqueued as it is asked for."""
        slots = itertools.cycle([self._weights[n] for n in range(SLOTS)])
        for chunk in chunks:
            for terms, half, columns in self._blocks(chunk):
                source = self._operands.weights[half.start, chunk.columns][columns, terms]
                stream.load(tile := next(slots)[: source.size].reshape(source.shape), source)
                yield tile

    def _load_digits(self, stream: Recorder, chunks: Sequence[_Chunk]) -> Iterator[Tile]:
        """Likewise those that each block multiplies, unless they are on chip."""
        held, digits = Slots(self._digits), self._operands.digits
        resident = self.blocking.held_terms == digits.shape[2]

        def load(tokens: slice, terms: slice, slot: Tile) -> None:
            rows = digits[tokens, :, terms]
            stream.load(slot[: rows.shape[0], :, : rows.shape[2]], rows)

        for chunk in chunks:
            for terms, *_ in self._blocks(chunk):
                tokens, loaded = chunk.tokens, slice(None) if resident else terms
                slot = held.get((tokens.start, loaded.start), partial(load, tokens, loaded))
                yield slot[: length_of(tokens), :, terms if resident else slice(length_of(terms))]

    def _tiles(self, number: int, chunk: _Chunk) -> Sums:
        products, constants, *others = self._sums[number % 2]
        tokens, width = map(length_of, chunk)
        rest = (tile and tile[:tokens, :width] for tile in others)
        return Sums(products[:tokens, ..., :width], constants[..., :width], *rest)

    def _prepare(self, stream: Recorder, number: int, chunk: _Chunk) -> None:
        """Load what a chunk's epilogue reads."""
        tiles = self._tiles(number, chunk)
        stream.load(tiles.constants, self._constants[..., chunk.columns])
        if tiles.residual:
            stream.load(tiles.residual, self._operands.residual[tuple(chunk)])

    def _finish(self, stream: Recorder, number: int, chunk: _Chunk) -> None:
        tiles, scales = self._tiles(number, chunk), self._scales[chunk.tokens]
        result = self._epilogue.emit(stream, tiles, scales, self._entries)
        stream.store(self._operands.result[tuple(chunk)], result)
