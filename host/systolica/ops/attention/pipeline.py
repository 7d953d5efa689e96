"""Attention as calls of the stream API, for one core."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ...compiler.builder import Recorder
from ...compiler.staging import Slots
from ...runtime.memory.views import Buffer, Tile
from .blocking import Band, Step
from .keys import Keys
from .scales import FADE_BITS, TOTAL_BITS, Scales
from .tiles import Rows, Tiles

__all__ = ["Job", "Pipeline", "Spills"]

_TABLE_RANGE = 0, 255


class Spills(NamedTuple):
    """What separate operators hand to each other through main memory. `Rows` has their axes."""

    scores: Buffer
    weights: Buffer
    fades: Buffer
    """With a first axis for the blocks of keys."""
    totals: Buffer


class Job(NamedTuple):
    """What all cores share."""

    scales: Scales
    key_block: int
    q: Sequence[Buffer]
    """Each byte of the queries, from the highest."""
    k: Buffer
    v: Buffer
    result: Buffer
    exps: Buffer
    fades: Buffer


class Pipeline:
    """A step is *scored* on the array, *weighed* and *tallied* on the vector engine, and *mixed*.

    After its last step, a band is *finished* on the vector engine.
    """

    def __init__(self, stream: Recorder, job: Job, tiles: Tiles, keys: Keys) -> None:
        self._stream, self._job, self._tiles, self._keys = stream, job, tiles, keys
        self._held_queries = Slots(tiles.queries)
        self._held_keys, self._held_values = Slots(tiles.keys), Slots(tiles.values)
        self._turns, self._stored = itertools.cycle(tiles.rows), 0

    def fused(self, steps: Iterable[Step]) -> Iterator[None]:
        """Enqueue the pipeline, pausing after each step.

        The array scores a step while the vector engine tallies the one before. It mixes that one
        while the vector engine weighs the new scores. So they are never in the same bank of sums.
        """
        self._load_tables()
        weighed: tuple[Step, Rows] | None = None
        for step in steps:
            rows = self._rows(step)
            if self._keys.repeats(step):
                assert weighed
                self._tally_and_mix(*weighed)
                with self._keys.repeating(step):
                    self._score(step, rows)
                    self._values(step)
                    self._weigh(step, rows)
                    self._tally_and_mix(step, rows)
                self._finish(step.band)
                weighed = None
            else:
                self._score(step, rows)
                if weighed:
                    self._tally_and_mix(*weighed)
                # The load starts early, while the commands before its user run.
                self._values(step)
                self._weigh(step, rows)
                if weighed and weighed[0].last:
                    self._finish(weighed[0].band)
                weighed = step, rows
            yield
        if weighed:
            self._tally_and_mix(*weighed)
            self._finish(weighed[0].band)
            yield

    def unfused(self, steps: Callable[[], Iterable[Step]], spills: Spills) -> Iterator[None]:
        """Enqueue the same arithmetic as three operators, each of which has all of the steps."""
        stream = self._stream

        def place(buffer: Buffer, step: Step) -> Buffer:
            return buffer[..., _slice(step.band.heads), _slice(step.queries), :]

        def scores(step: Step, rows: Rows) -> tuple[Buffer, Tile]:
            spilled = place(spills.scores, step)[..., _slice(step.keys)]
            return spilled, rows.scores[..., : len(step.keys)]

        def handed_on(step: Step, rows: Rows) -> Iterator[tuple[Buffer, Tile]]:
            weights = place(spills.weights, step)[..., _slice(step.keys)]
            yield weights, rows.weights[..., : len(step.keys)]
            if step.keys.start:
                yield place(spills.fades[step.keys.start // self._job.key_block], step), rows.fade
            if step.last:
                band = step._replace(queries=step.band.queries)
                yield place(spills.totals, band), self._band_rows(step.band).total

        self._load_tables()
        for step in steps():
            self._score(step, rows := self._rows(step))
            stream.store(*scores(step, rows))
            yield
        for step in steps():
            buffer, tile = scores(step, rows := self._rows(step))
            stream.load(tile, buffer)
            self._weigh(step, rows)
            self._tally(step, rows)
            for buffer, tile in handed_on(step, rows):
                stream.store(buffer, tile)
            yield
        for step in steps():
            for buffer, tile in handed_on(step, rows := self._rows(step)):
                stream.load(tile, buffer)
            self._mix(step, rows)
            if step.last:
                self._finish(step.band)
            yield

    def _score(self, step: Step, rows: Rows) -> None:
        stream, parts = self._stream, self._queries(step)
        load = partial(self._keys.load, step, operand=self._job.k)
        keys = self._held_keys.get(self._keys.name(step), load)

        def multiply(queries: Tile, accumulate: bool, count: int) -> None:
            stream.matmul(rows.products[..., :count], queries, keys[:count].T, accumulate)

        together = rows.products.shape[0]
        self._keys.counted(step, partial(multiply, parts[:together], False))
        if together > 1:
            stream.vector(rows.scores, rows.scores, rows.products[1], a_shift=8)
        elif parts.shape[0] > 1:
            stream.vector(rows.scores, rows.scores, a_shift=8)
            self._keys.counted(step, partial(multiply, parts[1:], True))

    def _weigh(self, step: Step, rows: Rows) -> None:
        """Choose each query's reference for this block, and turn its scores into weights."""
        vector, scales, first = self._stream.vector, self._job.scales, not step.keys.start
        top, reference = (rows.best, rows.reference) if first else (rows.top, rows.next_reference)
        to_grid = scales.to_grid

        def find_top(count: int, tril: int | None) -> None:
            vector(top, rows.scores[..., :count], tril=tril, reduce="max", **to_grid)

        def look_up(byte: int, count: int, tril: int | None) -> None:
            vector(
                rows.weights[byte, ..., :count],
                rows.scores[..., :count],
                reference,
                "sub",
                multiplier=-scales.score_multiplier,
                shift=scales.score_shift,
                zero_point=scales.lead,
                clamp=_TABLE_RANGE,
                table=self._tiles.exps[byte],
                tril=tril,
            )

        self._keys.masked(step, find_top)
        if first:
            vector(reference, top, multiplier=scales.grid)
        else:
            vector(reference, top, rows.best, "max", b_zero=scales.depth, multiplier=scales.grid)
            vector(rows.best, rows.best, top, "max")
        for byte in range(rows.weights.shape[0]):
            self._keys.masked(step, partial(look_up, byte))

    def _tally(self, step: Step, rows: Rows) -> None:
        """Find how the earlier keys fade, and add the weights to the total."""
        vector, scales = self._stream.vector, self._job.scales

        def add_up(total: Tile, count: int) -> None:
            vector(total, rows.weights[..., :count], a_shift=TOTAL_BITS, reduce="sum")

        if not step.keys.start:
            self._keys.counted(step, partial(add_up, rows.total))
            return
        vector(
            rows.fade,
            rows.next_reference,
            rows.reference,
            "sub",
            zero_point=scales.depth,
            clamp=_TABLE_RANGE,
            table=self._tiles.fades,
            **scales.to_grid,
        )
        # In this order, no command reads what the one just before it writes.
        self._keys.counted(step, partial(add_up, rows.added))
        vector(rows.total, rows.total, rows.fade, "mul", shift=FADE_BITS)
        vector(rows.reference, rows.next_reference)
        vector(rows.total, rows.total, rows.added)

    def _mix(self, step: Step, rows: Rows) -> None:
        stream, later, values = self._stream, bool(step.keys.start), self._values(step)
        if later:
            stream.vector(rows.mixed, rows.mixed, rows.fade, "mul", shift=FADE_BITS)
        self._keys.counted(
            step, lambda n: stream.matmul(rows.mixed, rows.weights[..., :n], values[:n], later)
        )

    def _tally_and_mix(self, step: Step, rows: Rows) -> None:
        self._tally(step, rows)
        self._mix(step, rows)

    def _finish(self, band: Band) -> None:
        """Join the bytes of the weights, divide by the total, and store."""
        vector, rows, scales = self._stream.vector, self._band_rows(band), self._job.scales
        total, mixed = rows.total[0], rows.mixed[0]
        if rows.total.shape[0] > 1:
            for tile in rows.total, rows.mixed:
                vector(tile[1], tile[1], shift=8)
            for tile in rows.total, rows.mixed:
                vector(tile[0], tile[0], tile[1])
        vector(total, total, multiplier=scales.total_multiplier, shift=scales.total_shift)
        vector(total, total, op="reciprocal", shift=scales.reciprocal_shift)
        results = mixed
        if slots := self._tiles.results:
            results = slots[self._stored % slots.shape[0], :, : len(band.queries)]
        vector(results, mixed, total, "mul", shift=scales.result_shift)
        self._stream.store(self._job.result[_slice(band.heads), _slice(band.queries)], results)
        self._stored += 1

    def _load_tables(self) -> None:
        self._stream.load(self._tiles.exps, self._job.exps)
        if self._tiles.fades:
            self._stream.load(self._tiles.fades, self._job.fades)

    def _rows(self, step: Step) -> Rows:
        """The part of the next tiles that a step's queries fill."""
        return Rows(*(tile[..., _within(step), :] for tile in next(self._turns)))

    def _band_rows(self, band: Band) -> Rows:
        return Rows(*(tile[..., : len(band.queries), :] for tile in self._tiles.rows[0]))

    def _queries(self, step: Step) -> Tile:
        """With a first axis for their bytes."""
        band = step.band

        def load(tile: Tile) -> None:
            for byte, q in enumerate(self._job.q):
                rows = q[_slice(band.heads), _slice(band.queries)]
                self._stream.load(tile[byte, :, : len(band.queries)], rows)

        return self._held_queries.get(band, load)[:, :, _within(step)]

    def _values(self, step: Step) -> Tile:
        load = partial(self._keys.load, step, operand=self._job.v)
        return self._held_values.get(self._keys.name(step), load)


def _slice(indices: range) -> slice:
    return slice(indices.start, indices.stop)


def _within(step: Step) -> slice:
    """A step's queries, among those of its band."""
    first = step.band.queries.start
    return slice(step.queries.start - first, step.queries.stop - first)
