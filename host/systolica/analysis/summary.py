"""Parts of an analysis in words, as both the terminal and the page give them."""

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.units import bytes_a_cycle

from .energy import joules
from .layers import LayerSummary
from .losses import label
from .metrics import Metrics

__all__ = [
    "bandwidth_text",
    "cores_note",
    "energy_text",
    "gap_text",
    "imbalance_text",
    "joules",
    "layers_note",
    "loss_text",
    "overlap_text",
    "path_text",
    "phases_note",
]


def phases_note(metrics: Metrics) -> str:
    """Why the breakdown's fill and drain are not the span's, or nothing if they are."""
    fill, drain = metrics.breakdown["fill"], metrics.breakdown["drain"]
    if (fill, drain) == (metrics.fill, metrics.drain):
        return ""
    return (
        f"The span's fill ({metrics.fill:,}) and drain ({metrics.drain:,}) are all its cycles "
        f"before and after peak activity. As causes ({fill:,} and {drain:,}) they count only "
        "a run's first and last wavefront."
    )


def loss_text(layer: LayerSummary, config: Config) -> str:
    """A layer's largest loss, with its share of the layer's own PE-cycles."""
    if (loss := layer.largest_loss) is None:
        return "none"
    return f"{label(loss, config)} {layer.pe_cycles[loss] / (layer.macs + layer.lost):.1%}"


def layers_note(metrics: Metrics) -> str:
    """Why a layer's utilization and losses do not add up to 100%, or nothing if they do."""
    if not any(layer.overlap for layer in metrics.layers):
        return ""
    return (
        "Layers overlap. Utilization is over a layer's cycles, and a loss is a share of its own "
        "PE-cycles, so they need not add up."
    )


def bandwidth_text(metrics: Metrics) -> str:
    """Main memory's limit and how much of it is used, or nothing if it has none."""
    if not (bandwidth := metrics.roofline.bandwidth):
        return ""
    used = (metrics.read.bytes_per_cycle + metrics.write.bytes_per_cycle) / bandwidth
    return f"{min(used, 1):.1%} used of {bytes_a_cycle(bandwidth)}"


def gap_text(metrics: Metrics) -> str:
    """The longest gap of any matrix engine, or nothing if none was identified."""
    gaps = metrics.gaps
    lengths = np.where(gaps.engine == Engine.MATRIX, gaps.stop - gaps.start, 0)
    if not lengths.any():
        return ""
    longest = int(lengths.argmax())
    words = gaps.text(longest, metrics.commands)
    core = f" on core {gaps.core[longest]}" if len(metrics.cores) > 1 else ""
    return f"{lengths[longest]:,} cycles from cycle {gaps.start[longest]:,}{core}: {words}"


def cores_note(metrics: Metrics) -> str:
    """How the figures of several cores are joined, or nothing for one."""
    if (cores := len(metrics.cores)) == 1:
        return ""
    return f"Causes are the mean over the {cores} cores, and the engines' counts are their sum."


def imbalance_text(metrics: Metrics) -> str:
    """How unequal the cores' work is, and what that costs."""
    waiting = sum(core.waiting for core in metrics.cores) / len(metrics.cores)
    return (
        f"the busiest core has {metrics.imbalance:.1%} more MACs than the mean, and cores wait "
        f"for each other in {waiting / metrics.cycles:.1%} of their cycles"
    )


def overlap_text(metrics: Metrics) -> str:
    """How often engines work together."""
    overlap = metrics.overlap
    together = [f"{name} {n:,}" for name, n in overlap.cycles.items() if "+" in name and n]
    detail = f" ({', '.join(together)})" if together else ""
    return f"{overlap.ratio:.1%} of working cycles{detail}"


def path_text(metrics: Metrics) -> str:
    """What the critical path is made of, the largest part first."""
    parts = sorted(metrics.critical_path.cycles.items(), key=lambda part: -part[1])
    return ", ".join(f"{name} {cycles / metrics.cycles:.1%}" for name, cycles in parts if cycles)


def energy_text(metrics: Metrics) -> str:
    """The estimate and its parts."""
    return str(metrics.energy)
