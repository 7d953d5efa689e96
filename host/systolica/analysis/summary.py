"""Parts of an analysis in words, as both the terminal and the page give them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.units import bytes_a_cycle

from .bubbles import BubbleKind, by_kind, by_sender
from .layers import LayerSummary
from .losses import label
from .metrics import Metrics

__all__ = [
    "Table",
    "bandwidth_text",
    "cores_note",
    "energy_text",
    "gap_text",
    "imbalance_text",
    "layers_note",
    "link_tables",
    "loss_text",
    "overlap_text",
    "path_text",
    "phases_note",
]


class Table(NamedTuple):
    """Cells of text. The first column names each row."""

    title: str
    headings: list[str]
    rows: list[list[str]]


def link_tables(metrics: Metrics) -> list[Table]:
    """The bubbles, the transfers and the links, as far as the trace has any."""
    tables = (_bubble_table, _transfer_table, _link_table) if metrics.uses_links else ()
    return [table for each in tables if (table := each(metrics)).rows]


def _bubble_table(metrics: Metrics) -> Table:
    rows, on_path = [], metrics.critical_path.by_core(len(metrics.cores))
    for core, cycles in zip(metrics.cores, on_path, strict=True):
        bubbles = metrics.bubbles_of(core.number)
        most = [metrics.cores[sender].name for sender in by_sender(bubbles)][:1]
        counts = (f"{count:,}" for count in by_kind(bubbles).values())
        rows.append([core.name, *counts, *(most or [""]), f"{cycles / metrics.cycles:.1%}"])
    kinds = (kind.label.capitalize() for kind in BubbleKind)
    return Table("Bubbles", ["Bubbles of", *kinds, "Waits most for", "Path"], rows)


def _transfer_table(metrics: Metrics) -> Table:
    names, pairs = [*(core.name for core in metrics.cores), "another chip"], defaultdict(list)
    for each in metrics.transfers:
        pairs[each.source, len(metrics.cores) if each.target is None else each.target].append(each)
    rows = []
    for (source, target), transfers in sorted(pairs.items()):
        times = [x.arrived + 1 - x.sent for x in transfers if x.arrived is not None]
        figures = len(transfers), sum(each.bytes for each in transfers)
        mean = f"{np.mean(times):,.0f}" if times else ""
        rows.append([f"{names[source]} to {names[target]}", *(f"{x:,}" for x in figures), mean])
    return Table("Transfers", ["Transfers from", "Stores", "Bytes", "Mean cycles"], rows)


def _link_table(metrics: Metrics) -> Table:
    rows = [
        [link.name, f"{link.bytes:,}", f"{link.bytes / metrics.cycles:.2f}", f"{link.busy:.1%}"]
        for link in metrics.links
    ]
    return Table("Links", ["Link", "Bytes", "Bytes a cycle", "Busy"], rows)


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
    moved = (metrics.read.bytes_per_cycle + metrics.write.bytes_per_cycle) / metrics.chips
    where = " on each chip" if metrics.chips > 1 else ""
    return f"{min(moved / bandwidth, 1):.1%} used of {bytes_a_cycle(bandwidth)}{where}"


def gap_text(metrics: Metrics) -> str:
    """The longest gap of any matrix engine, or nothing if none was identified."""
    gaps = metrics.gaps
    lengths = np.where(gaps.engine == Engine.MATRIX, gaps.stop - gaps.start, 0)
    if not lengths.any():
        return ""
    longest = int(lengths.argmax())
    words = gaps.text(longest, metrics.commands)
    core = f" on {metrics.cores[gaps.core[longest]].name}" if len(metrics.cores) > 1 else ""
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
