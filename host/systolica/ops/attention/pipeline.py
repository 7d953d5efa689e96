"""Attention as calls of the stream API, for one core."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from systolica_hw.spec.config import Config

from ...runtime.calls import Calls
from ...runtime.memory.views import Buffer, Tile
from .blocking import SIDES, Bands, Blocking, Step, steps
from .problem import FADE_BITS, Problem, Scales
from .tiles import Side, Slots, Tiles

__all__ = ["Job", "Pipeline", "Spills"]

_TABLE_RANGE = 0, 255


class Spills(NamedTuple):
    """What separate operators hand to each other through main memory."""

    scores: Buffer
    weights: Buffer
    fades: Buffer
    """For each head, block of keys and query."""
    totals: Buffer


class Job(NamedTuple):
    """What all cores share."""

    problem: Problem
    scales: Scales
    blocking: Blocking
    q: Buffer
    k: Buffer
    v: Buffer
    result: Buffer
    exps: Buffer
    fades: Buffer


class Pipeline:
    """A step is *scored* on the array, *weighed* on the vector engine and *mixed* on the array.

    After their last step, its queries are *finished* on the vector engine.
    """

    def __init__(
        self,
        config: Config,
        stream: Calls,
        job: Job,
        tiles: Tiles,
        bands: Bands,
        numbers: Sequence[int],
    ) -> None:
        self._config, self._stream, self._job, self._tiles = config, stream, job, tiles
        self._bands, self._numbers = bands, numbers
        self._held_queries, self._held_keys, self._held_values = (
            Slots(stream, each) for each in (tiles.queries, tiles.keys, tiles.values)
        )
        self._stored = 0

    def fused(self) -> Iterator[None]:
        """Enqueue the pipeline, pausing after each side's turn.

        In a turn, the vector engine catches up with a side, and the array then mixes that step and
        scores the next. Each engine so always has the other side to work on.
        """
        self._load_tables()
        turns: deque[Step | None] = deque([None] * 2 * SIDES)
        for step in itertools.chain(self._steps(), list(turns)):
            mixed, scored = turns[0], turns[SIDES]
            # Loads go first, so that they start while the commands before their users run.
            if scored:
                self._values(scored)
            if step:
                self._queries(step)
                self._keys(step)
            if mixed and mixed.last:
                self._finish(mixed)
            if scored:
                self._weigh(scored)
                self._mix(scored)
            if step:
                self._score(step)
            turns.popleft()
            turns.append(step)
            yield

    def unfused(self, spills: Spills) -> Iterator[None]:
        """Enqueue the same arithmetic as three operators, from main memory to main memory."""
        stream, block = self._stream, self._job.blocking.keys

        def places(step: Step) -> Spills:
            head, rows, keys = step.band.head, _slice(step.queries), _slice(step.keys)
            matrices = spills.scores[head, rows, keys], spills.weights[head, rows, keys]
            fades = spills.fades[head, step.keys.start // block, rows]
            return Spills(*matrices, fades, spills.totals[head, rows])

        def handed_on(step: Step) -> list[tuple[Buffer, Tile]]:
            side, place = self._side(step), places(step)
            pairs = [(place.weights, side.weights)]
            if step.keys.start:
                pairs.append((place.fades, side.fade))
            if step.last:
                pairs.append((place.totals, side.total))
            return pairs

        self._load_tables()
        for step in filter(None, self._steps()):
            self._score(step)
            stream.store(places(step).scores, self._side(step).scores)
            yield
        for step in filter(None, self._steps()):
            stream.load(self._side(step).scores, places(step).scores)
            self._weigh(step)
            for buffer, tile in handed_on(step):
                stream.store(buffer, tile)
            yield
        for step in filter(None, self._steps()):
            for buffer, tile in handed_on(step):
                stream.load(tile, buffer)
            self._mix(step)
            if step.last:
                self._finish(step)
            yield

    def _score(self, step: Step) -> None:
        self._stream.matmul(self._side(step).scores, self._queries(step), self._keys(step))

    def _weigh(self, step: Step) -> None:
        """Raise the running maximum, turn scores into weights, and add those to the total."""
        vector, side, scales = self._stream.vector, self._side(step), self._job.scales
        fewest, first = self._job.problem.seen(step.queries[0]), not step.keys.start
        tril = fewest - 1 - step.keys.start if fewest < step.keys.stop else None
        vector(side.top if first else side.spare, side.scores, tril=tril, reduce="max")
        if not first:
            self._raise_top(side, self._tiles.fades[step.side])
        vector(
            side.weights,
            side.scores,
            side.top,
            "sub",
            multiplier=-scales.score_multiplier,
            shift=scales.score_shift,
            clamp=_TABLE_RANGE,
            table=self._tiles.exps[step.side],
            tril=tril,
        )
        if not first:
            vector(side.total, side.total, side.fade, "mul", shift=FADE_BITS)
        vector(
            side.total if first else side.spare,
            side.weights,
            multiplier=scales.total_multiplier,
            shift=scales.total_shift,
            reduce="sum",
        )
        if not first:
            vector(side.total, side.total, side.spare)

    def _raise_top(self, side: Side, fades: Tile) -> None:
        """Join the block's maximum, in `spare`, to `top`, and find how earlier keys fade.

        Both maxima are rounded to steps before they are subtracted, so errors do not add up over
        many small rises.
        """
        vector, scales = self._stream.vector, self._job.scales
        multiplier, shift = scales.score_multiplier, scales.score_shift
        vector(side.fade, side.top, multiplier=multiplier, shift=shift)
        vector(side.top, side.top, side.spare, "max")
        vector(side.spare, side.top, multiplier=multiplier, shift=shift)
        vector(side.fade, side.spare, side.fade, "sub", clamp=_TABLE_RANGE, table=fades)

    def _mix(self, step: Step) -> None:
        side, later = self._side(step), bool(step.keys.start)
        if later:
            self._stream.vector(side.mixed, side.mixed, side.fade, "mul", shift=FADE_BITS)
        self._stream.matmul(side.mixed, side.weights, self._values(step), accumulate=later)

    def _finish(self, step: Step) -> None:
        """Divide by the total, and store the band if these are its last queries."""
        stream, side, scales, band = self._stream, self._side(step), self._job.scales, step.band
        slots = self._tiles.results
        results = slots[self._stored % slots.shape[0], : len(band.queries)]
        stream.vector(side.total, side.total, op="reciprocal", shift=scales.reciprocal_shift)
        stream.vector(
            results[_within(step)], side.mixed, side.total, "mul", shift=scales.result_shift
        )
        if step.queries.stop == band.queries.stop:
            stream.store(self._job.result[band.head, _slice(band.queries)], results)
            self._stored += 1

    def _load_tables(self) -> None:
        for tile in self._tiles.exps:
            self._stream.load(tile, self._job.exps)
        for tile in self._tiles.fades:
            self._stream.load(tile, self._job.fades)

    def _steps(self) -> Iterable[Step | None]:
        bands = map(self._bands.__getitem__, self._numbers)
        return steps(self._job.problem, self._job.blocking, self._config, bands)

    def _side(self, step: Step) -> Side:
        """The part of its side's tiles that a step fills."""
        side = Side(*(tile[: len(step.queries)] for tile in self._tiles.sides[step.side]))
        keys = len(step.keys)
        return side._replace(scores=side.scores[:, :keys], weights=side.weights[:, :keys])

    def _queries(self, step: Step) -> Tile:
        band = step.band
        block = self._job.q[band.head, _slice(band.queries)]
        return self._held_queries.get(band, block)[_within(step)]

    def _keys(self, step: Step) -> Tile:
        name, block = self._block(self._job.k, step)
        return self._held_keys.get(name, block.T)[:, : len(step.keys)]

    def _values(self, step: Step) -> Tile:
        return self._held_values.get(*self._block(self._job.v, step))[: len(step.keys)]

    def _block(self, operand: Buffer, step: Step) -> tuple[tuple[int, int], Buffer]:
        """The name and the rows of a whole block of keys, which later queries may see more of."""
        head, start = step.band.head, step.keys.start
        return (head, start), operand[head, start : start + self._job.blocking.keys]


def _slice(indices: range) -> slice:
    return slice(indices.start, indices.stop)


def _within(step: Step) -> slice:
    """A step's queries, among those of its band."""
    first = step.band.queries.start
    return slice(step.queries.start - first, step.queries.stop - first)
