"""What the page's terms and colours mean."""

from typing import NamedTuple

import numpy as np

from systolica_hw.spec.registers import Activity

from ..bubbles import BUBBLE_MEANINGS
from ..causes import MEANINGS, Cause
from ..losses import LOSS_MEANINGS, label, meaning, ranked
from ..metrics import Metrics

__all__ = ["LINK_TERMS", "TERMS", "Colour", "colours"]

TERMS = {
    "PE": "One processing element of the array. It can do one multiply-accumulate (MAC) a cycle.",
    "PE-cycle": "One PE for one cycle: either a useful MAC, or a loss.",
    "Useful MACs": "Those that the products ask for, without the padding of any tile. A trace "
    "cannot tell the pairs that a causal mask discards later, so they count too.",
    "Utilization": "Useful MACs ÷ (PEs × cycles). Over the span, only the span's cycles count.",
    "Span": "The cycles from the first useful MAC to the last, summed over the runs.",
    "Fill": "The cycles from a layer's first MAC until it has the most PEs at work, within the "
    "time that one vector takes to cross the array.",
    "Drain": "Likewise, the cycles from its last such peak to its last MAC.",
    "Vector": "What enters the array in one cycle. It crosses the PEs as a diagonal wavefront.",
    "Tile": "The part of a product that the array holds at once.",
    "Run": "One operator or model, from its first doorbell to its last command's finish. The "
    "timeline leaves out the idle time between runs.",
    "Layer": "Its cycles are from the end of the layer before to its own. Its PE-cycles are those "
    "of its own vectors, which may overlap the layer before, and of the bubbles in its cycles.",
    "Of all losses": "A layer's share of the PE-cycles that the whole trace loses.",
    "Command": "A load, matmul, vector operation, store or barrier, numbered in program order.",
    "Gap": "Cycles in which an engine cannot start its next command. That waits for its blocker.",
    "Busy, stalled, idle": "An engine's cycles that move data, that wait, and without a command.",
    "Bubbles": "The share without work of the cycles from an engine's first work to its last.",
    "Overlap": "Of the cycles in which an engine works, the share in which several do.",
    "Critical path": "The chain of commands, each waiting for the last, that decided the cycles. "
    "Fetch is the time in which it waited for a command to arrive.",
    "Roofline": "The most MACs a cycle that the bus (the slope) and the array (the level) allow, "
    "for some MACs a byte of traffic. Where main memory has a bandwidth, the slope is at most "
    "the busier direction's part of that.",
    "Bandwidth": "The bytes a cycle that main memory can move, reads and writes together.",
    "Imbalance": "By what share the core with the most MACs exceeds the mean.",
    "Cycle of the waveform": "Counted from the end of reset, as a trace's window is.",
}
LINK_TERMS = {
    "Signal, await": "Two more commands. An await holds its core up until a signal has come.",
    "Transfer": "A store to another core's scratchpad. Its cycles are from its first beat's "
    "leaving to its last's arrival.",
    "Bubbles of a core": "Its cycles of waiting for a signal, or for the other cores to end.",
    "Path": "A core's share of the critical path. The rest is of signals in flight.",
    "Link": "One direction between two chips. It is busy while its port has a beat to send. Its "
    "bytes are whole beats, with headers.",
}
"""Those of a trace whose cores send to each other."""


class Colour(NamedTuple):
    """One entry of the legend."""

    key: str
    """The colour's name in the style sheet."""
    label: str
    meaning: str
    opacity: float = 1


_TIMELINE = (
    Colour("blue", "mean", "The active PEs, averaged over the cycles of one pixel.", 0.6),
    Colour("blue", "most", "The most that are active in any of those cycles.", 0.18),
    Colour("fill", "fill", "Behind the active PEs, each layer's fill.", 0.55),
    Colour("drain", "drain", "Likewise its drain.", 0.55),
    Colour("critical", "on the critical path", "A command on the critical path, in its turn."),
    Colour("command", "other command", "Any other command, while its engine is at work on it."),
)
_BETWEEN_CORES = (
    *(Colour(kind.value, kind.label, meaning) for kind, meaning in BUBBLE_MEANINGS.items()),
    Colour("onward", "transfer onward", "To a core of a higher number, and so downwards.", 0.7),
    Colour(
        "back", "transfer back", "To a core of a lower number. Either is paler past a lane.", 0.7
    ),
    Colour("critical", "critical path", "The line over the lane of the core that it is on."),
)
_BUSY_LINK = Colour("busy", "busy link", "The share of a pixel's cycles in which a link is busy.")


def colours(metrics: Metrics) -> dict[str, list[Colour]]:
    """The colours that a trace's page uses, under their headings."""
    cores = metrics.cores
    states = sum(
        np.bincount(each, minlength=len(Activity)) for c in cores for each in c.activity.values()
    )
    between = (
        [*_BETWEEN_CORES, _BUSY_LINK]
        if any(link.bytes for link in metrics.links)
        else list(_BETWEEN_CORES)
    )
    return {
        "PEs and commands": list(_TIMELINE),
        "Between cores": between if metrics.uses_links else [],
        "Cause": [
            Colour(cause.key, cause.label, MEANINGS[cause])
            for cause in Cause
            if any(core.breakdown[cause.key] for core in cores)
        ],
        "Activity": [
            Colour(key := state.name.lower(), key.replace("_", " "), state.doc.replace("`", ""))
            for state in map(Activity, np.flatnonzero(states).tolist())
        ],
        "Losses of PE-cycles, besides the causes": [
            Colour(key, label(key, metrics.config), meaning(key, metrics.config))
            for key in ranked(metrics.pe_cycles)
            if key in LOSS_MEANINGS
        ],
    }
