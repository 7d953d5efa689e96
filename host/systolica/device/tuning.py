"""Tuning: measure the best few schedules of each product, and keep the fastest in the cache."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise

from systolica_hw.spec.errors import InputError
from systolica_hw.support import progress

from ..compiler.executable import Executable
from ..compiler.pipeline import compile_graph, run_passes
from ..compiler.product_kernel import ProductKernel
from ..compiler.schedule import Schedule
from ..compiler.target import Target
from ..ir import Graph
from ..runtime.runtime import Runtime

__all__ = ["tuned"]

_TRIALS = 6

Trial = Callable[[Executable], Mapping[int, int]]
"""Runs a program, and returns the cycle in which each of its layers ended."""


def tuned(dev: Runtime, graph: Graph, target: Target, run: Trial) -> Executable:
    """The fastest program among those tried, which include the default.

    Each run tries the next schedule of every product at once, so a whole model takes no more runs
    than a single product. Products that have been tuned before are left as they are.
    """
    if not dev.timed:
        raise InputError("tuning measures cycles, which the model does not count")
    stages = run_passes(graph, target)
    default, work = stages.executable(), stages.last
    kernels: dict[str, ProductKernel] = {}
    layers: dict[str, set[int]] = defaultdict(set)
    for node, (_, _, kernel) in work.kernels.items():
        if isinstance(kernel, ProductKernel) and kernel.searched:
            kernels.setdefault(kernel.entry.key, kernel)
            layers[kernel.entry.key].add(work.layers[node])
    # The best for what the user's own tiles leave free is no choice for later runs.
    for kernel in () if target.taken else kernels.values():
        kernel.entry.prepare()
    if not kernels:
        return default

    def measured(executable: Executable) -> Counter[int]:
        with dev.layer("tuning trial"):
            return _shares(run(executable))

    rivals = {key: kernel.rivals()[:_TRIALS] for key, kernel in kernels.items()}
    cycles: dict[str, dict[Schedule, int]] = defaultdict(dict)
    totals, count = [], max(map(len, rivals.values()))
    with progress.task("Tuning", count) as task:
        for number in range(count):
            trials = {key: each[min(number, len(each) - 1)] for key, each in rivals.items()}
            shares = measured(
                compile_graph(graph, replace(target, trials=trials)) if number else default
            )
            totals.append(shares.total())
            for key, schedule in trials.items():
                cycles[key].setdefault(schedule, sum(shares[layer] for layer in layers[key]))
            task.advance()
    winners = {key: min(each, key=each.__getitem__) for key, each in cycles.items()}
    best = compile_graph(graph, replace(target, trials=winners))
    # Layers overlap, so the winners together may yet be slower than the defaults.
    if graph.nodes[1:] and measured(best).total() > totals[0]:
        return default
    for key, kernel in () if target.taken else kernels.items():
        kernel.entry.write(winners[key])
    return best


def _shares(ends: Mapping[int, int]) -> Counter[int]:
    """The cycles of each layer."""
    steps = pairwise([0, *ends.values()])
    return Counter({layer: end - start for layer, (start, end) in zip(ends, steps, strict=True)})
