"""The planner: it tries block sizes, loop orders and banks, and keeps the cheapest."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from systolica_hw.spec.config import SUM_BYTES, Config

from ...errors import CapacityError
from .cost import Cost
from .plan import Job, Plan, Pool, Room, Span, ceil_div, round_up

__all__ = ["choose_plan"]

_MAX_C_SLOTS = 4
"""Enough to hide a store's latency behind small blocks."""


@functools.lru_cache(maxsize=256)
def choose_plan(job: Job, room: Room, config: Config, latency: int) -> Plan:
    """The plan with the fewest predicted cycles, among those that fit the room."""
    # Blocks smaller than the array waste it, so they are tried only when nothing else fits.
    for n_unit, k_unit in [(config.cols, config.rows), (config.alignment, config.alignment)]:
        plans = _candidates(job, room, config, n_unit, k_unit)
        if best := min(plans, key=Cost(job, config, latency), default=None):
            return best
    raise CapacityError(
        "a product needs room in the scratchpad and the accumulator, and in the channel tables "
        "for bias or rescale: free some tiles"
    )


def _candidates(job: Job, room: Room, config: Config, n_unit: int, k_unit: int) -> Iterator[Plan]:
    shapes = job.shapes
    # M has no unit to respect, so its blocks are made as equal as can be.
    heights = [ceil_div(shapes.m, ceil_div(shapes.m, size)) for size in _sizes(shapes.m, 1)]
    for mb, nb in itertools.product(dict.fromkeys(heights), _sizes(shapes.n, n_unit)):
        width, n_blocks = round_up(nb, config.cols), ceil_div(shapes.n, nb)
        channel_slots = min(room.channels // width, n_blocks) if job.tables else 0
        c = _sum_pools(room, mb * width * SUM_BYTES)
        if not c or (job.tables and not channel_slots):
            continue
        for kb in _sizes(shapes.k, k_unit):
            k_blocks = ceil_div(shapes.k, kb)
            sizes = mb * round_up(kb, config.alignment), kb * round_up(nb, config.alignment)
            counts = (
                shapes.a[0] * ceil_div(shapes.m, mb) * k_blocks,
                shapes.b[0] * n_blocks * k_blocks,
            )
            for a, b in _operand_pools(room, config, sizes, counts):
                yield Plan(mb, nb, kb, True, a, b, c, channel_slots)
                yield Plan(mb, nb, kb, False, a, b, c, channel_slots)


def _sizes(total: int, unit: int) -> list[int]:
    """`unit` doubled any number of times, up to `total`."""
    return [
        min(unit << step, total) for step in range((ceil_div(total, unit) - 1).bit_length() + 1)
    ]


def _sum_pools(room: Room, size: int) -> tuple[Pool, ...]:
    """Pools for blocks of C of `size` bytes: in two sets of banks if they fit there."""
    for spans in sorted(room.accumulator, key=len, reverse=True):
        if slots := min(_MAX_C_SLOTS // len(spans), *(span.size // size for span in spans)):
            return tuple(Pool(span.banks, slots) for span in spans)
    return ()


def _operand_pools(
    room: Room, config: Config, sizes: Sequence[int], counts: Sequence[int]
) -> Iterator[tuple[Pool, Pool]]:
    """Pools for A and B, given the bytes of a block of each and the number of blocks."""

    def pool(operand: int, span: Span) -> Pool:
        return Pool(span.banks, min(span.size // sizes[operand], counts[operand]))

    def sharing(span: Span, first: int) -> list[Pool]:
        """One operand takes what it can while leaving the other two blocks, or half the span."""
        second, granule = 1 - first, config.scratchpad.row_bytes
        left = min(sizes[second] * min(counts[second], 2), max(span.size // 2, sizes[second]))
        share = max(span.size - round_up(left, granule), 0)
        pools = {first: pool(first, Span(span.banks, share))}
        rest = span.size - round_up(pools[first].slots * sizes[first], granule)
        pools[second] = pool(second, Span(span.banks, rest))
        return [pools[0], pools[1]]

    for spans in room.scratchpad:
        if len(spans) == 2:
            choices = [[pool(0, spans[0]), pool(1, spans[1])]]
        else:
            choices = [sharing(spans[0], 0), sharing(spans[0], 1)]
        for a, b in choices:
            if a.slots and b.slots:
                yield a, b
