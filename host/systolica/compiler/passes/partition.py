"""Partitioning: which nodes are shared among the cores, and which run on core 0 alone.

Cores meet only in main memory, so a shared node starts and ends at a barrier and moves all its
operands over the bus. Nodes on core 0 overlap, and hand tensors on in the scratchpad. The choice
is the cheapest path through the nodes, in which each change between the two costs a barrier too.
"""

from dataclasses import replace

from ..compilation import Compilation
from ..cost.timing import Timing
from ..op import Op

__all__ = ["is_free", "run", "show"]


def run(work: Compilation) -> Compilation:
    """Give every node its number of cores."""
    config = work.target.config
    shares = config.cores > 1 and not work.pinning
    most = {op: op.most_cores(config) if shares else 1 for op in work.ops}
    if len(most) == 1 or not shares:
        return replace(work, cores=most)
    timing = Timing(config, work.target.memory)
    # The pipeline drains before a barrier, and fills again after it.
    barrier = 1.5 * timing.latency

    def beats(op: Op, *, constants: bool) -> float:
        tensors = (t for t in (*op.inputs, *op.outputs) if t.constant == constants)
        return sum(t.size * t.dtype.itemsize for t in tensors) * timing.beat / config.bus_bytes

    moving = [op for op in work.ops if not is_free(op, work)]
    # The least cycles so far that end on core 0 alone, and those that end shared. For each node
    # and each of those two, `came_from` says whether the node before is shared.
    totals, came_from = (0.0, 0.0), []
    for op in moving:
        weights, cycles = beats(op, constants=True), op.cycles(config)
        alone = max(cycles, weights)
        shared = max(cycles / most[op], weights + beats(op, constants=False) / 2) + barrier
        ways = [(totals[0] + alone, totals[1] + alone + barrier), [t + shared for t in totals]]
        came_from.append([way[1] < way[0] for way in ways])
        totals = min(ways[0]), min(ways[1]) if most[op] > 1 else float("inf")

    cores, spread = dict.fromkeys(work.ops, 1), totals[1] < totals[0]
    for op, earlier in zip(reversed(moving), reversed(came_from), strict=True):
        cores[op], spread = most[op] if spread else 1, earlier[spread]
    return replace(work, cores=cores)


def show(work: Compilation) -> str:
    """The most cores that each node may use."""
    return "\n".join(f"{work.label(op)}: {work.cores[op]}" for op in work.ops)


def is_free(op: Op, work: Compilation) -> bool:
    """Whether all its operands share their memory, so that it moves nothing."""
    return len({work.storages[tensor] for tensor in (*op.inputs, *op.outputs)}) == 1
