"""A rough cycle count for a plan, good enough to rank plans."""

import functools
import math

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.isa import COMMAND_BYTES

from .plan import Job, Plan, ceil_div

__all__ = ["Cost"]

_BUS_CYCLES = 20
"""From a transfer's end on the bus to the start of a command that waits for it."""

_ARRAY_CYCLES = 13
"""Likewise after a product, besides the array's own depth."""

_COMMAND_CYCLES = 2
"""Charged for each command's host time, so that of two equally fast plans the shorter wins."""


class Cost:
    """Prices plans for one job, on one device whose memory has `latency` cycles."""

    def __init__(self, job: Job, config: Config, latency: int) -> None:
        self._job = job
        self._config = config
        self._round_trip = latency + _BUS_CYCLES
        self._drain = config.rows + config.cols + _ARRAY_CYCLES
        self._burst = (latency + _BUS_CYCLES / 4) / config.max_bursts
        self._fetch = COMMAND_BYTES / config.bus_bytes
        self._issue = self._fetch + self._round_trip / (config.prefetch_depth + 1)
        # Thousands of plans share a few dozen block sizes.
        self._compute = functools.cache(self._array_cycles)
        self._row = functools.cache(self._row_cycles)
        self._result_row = functools.cache(self._result_row_cycles)

    def __call__(self, plan: Plan) -> float:
        """The slowest of the engines and of the loops through a pool, plus what cannot overlap."""
        job, shapes = self._job, self._job.shapes
        batch, m, n = shapes.c
        m_blocks, n_blocks = ceil_div(m, plan.mb), ceil_div(n, plan.nb)
        k_blocks = ceil_div(shapes.k, plan.kb)
        blocks = batch * m_blocks * n_blocks
        steps = blocks * k_blocks

        # Cycles to move one whole matrix of each operand, and how often that is done.
        a = m * self._row(shapes.k, plan.kb)
        b = shapes.k * self._row(n, plan.nb)
        a_kept = plan.a.slots >= k_blocks * (1 if plan.m_outer else m_blocks)
        b_kept = plan.b.slots >= k_blocks * (n_blocks if plan.m_outer else 1)
        a_times = batch * (1 if a_kept else n_blocks)
        b_times = batch * (1 if b_kept else m_blocks)
        a_loads, b_loads = a_times * m_blocks * k_blocks, b_times * n_blocks * k_blocks
        tables_kept = not plan.m_outer or plan.channel_slots >= n_blocks
        table_loads = job.tables * (batch * n_blocks if tables_kept else blocks)
        commands = a_loads + b_loads + table_loads + steps + blocks

        compute = batch * self._compute(plan.mb, plan.nb, plan.kb, plan.a.banks == plan.b.banks)
        load = a * a_times + b * b_times + commands * self._fetch
        store = batch * m * self._result_row(plan.nb)
        a_block, b_block = a / m_blocks / k_blocks, b / n_blocks / k_blocks
        step, c_block = compute / steps, store / blocks

        # The first pass of the outer loop has to load all of the inner operand.
        passes, outer, inner = (m_blocks, a, b) if plan.m_outer else (n_blocks, b, a)
        starved = max(inner + outer / passes - a_block - b_block - compute / batch / passes, 0)
        # A slot is busy from the start of what writes it to the end of what last reads it.
        handovers = self._round_trip + self._drain
        depth = self._config.queue_depth + 1
        a_loop = _turns(a_loads, min(plan.a.slots, depth)) * (a_block + step + handovers)
        b_loop = _turns(b_loads, min(plan.b.slots, depth)) * (b_block + step + handovers)
        c_slots = sum(pool.slots for pool in plan.c)
        c_loop = _turns(blocks, c_slots) * (step * k_blocks + c_block + handovers)
        # In one bank, the store and the next block's products take turns to read.
        contended = (store - c_block) / 2 if len(plan.c) == 1 else 0

        middle = max(
            compute + starved + contended,
            load - a_block - b_block + step,
            store - c_block + step * k_blocks,
            commands * self._issue,
            max(a_loop, b_loop, c_loop) + step,
        )
        return a_block + b_block + middle + c_block + commands * _COMMAND_CYCLES

    def _array_cycles(self, mb: int, nb: int, kb: int, shared: bool) -> float:
        """For one matrix. A tile's A and weights are read together, unless they share a bank."""
        config, shapes = self._config, self._job.shapes
        n_tiles = sum(count * ceil_div(n, config.cols) for n, count in _parts(shapes.n, nb))
        return n_tiles * sum(
            m_count * k_count * tiles * (m + weights if shared else max(m, weights))
            for m, m_count in _parts(shapes.m, mb)
            for k, k_count in _parts(shapes.k, kb)
            for weights, tiles in _parts(k, config.rows)
        )

    def _result_row_cycles(self, nb: int) -> float:
        """Of the store engine, for one row of the result."""
        config, n = self._config, self._job.shapes.n
        itemsize = 1 if self._job.rescale else SUM_BYTES
        lanes = config.rescale_group if self._job.tables else config.cols
        reads = sum(count * ceil_div(size, lanes) for size, count in _parts(n, nb))
        return max(self._row(n * itemsize, nb * itemsize), reads)

    def _row_cycles(self, length: int, block: int) -> float:
        """Of the bus, for one row of a matrix, moved in pieces of `block` bytes."""
        config, cycles = self._config, 0.0
        for size, count in _parts(length, block):
            beats = _touched(size, math.gcd(length, block), config.bus_bytes)
            bursts = _touched(size, math.gcd(length, block), config.burst_bytes)
            cycles += count * max(beats, bursts * self._burst + beats / config.max_bursts)
        return cycles


def _parts(total: int, block: int) -> tuple[tuple[int, int], ...]:
    """Each size of block that covers `total`, and how many there are of it."""
    whole, rest = divmod(total, block)
    return ((block, whole), (rest, 1)) if rest else ((block, whole),)


def _touched(size: int, step: int, unit: int) -> float:
    """The mean number of aligned units that `size` bytes touch, from any multiple of `step`."""
    return (size - math.gcd(step, unit)) / unit + 1


def _turns(uses: int, slots: int) -> float:
    """How often each slot is reused."""
    return max(uses / slots - 1, 0)
