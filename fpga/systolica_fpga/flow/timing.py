"""Reading Fmax, the critical path and the sites in use from nextpnr's report."""

import json
import re
from pathlib import Path
from typing import Any

from .errors import BuildError
from .report import CriticalPath

__all__ = ["read_timing", "source_name"]

# Yosys names a cell after a signal near it, and appends the types and ports on the way there.
_GENERATED_SUFFIX = re.compile(
    r"(_(SB_[A-Z]|TRELLIS_|LUT4_|CCU2C_|PFUMX_|L6MUX21_|DP16KD_|MULT18X18D_|DFFLC|RAM$|DSP$)|\$).*"
)
_FLIP_FLOP = re.compile(r"FF\w*_Q(_\d+)?(_DFFLC)?$")


def read_timing(report: Path) -> dict[str, Any]:
    """The fields of a `Build` that nextpnr's report gives."""
    found = json.loads(report.read_text("utf-8"))
    if not found["fmax"]:
        raise BuildError("nextpnr reports no Fmax, so it did not route the design: see its options")
    clock, fmax = min(found["fmax"].items(), key=lambda item: item[1]["achieved"])
    steps = next(
        path["path"]
        for path in found["critical_paths"]
        if path["from"] == path["to"] == f"posedge {clock}"
    )
    nets = [step for step in steps if step["type"] == "routing"]
    routing_ns = sum(step["delay"] for step in nets)
    # nextpnr names a net after an arbitrary alias, so the first cell's name says more, unless that
    # cell is named after the LUT that it was packed with.
    first = steps[0]["to"]["cell"]
    start = first if _FLIP_FLOP.search(first) else nets[0]["net"]
    return {
        "fmax_mhz": fmax["achieved"],
        "critical_path": CriticalPath(
            start=source_name(start),
            end=source_name(steps[-1]["to"]["cell"]),
            logic_ns=round(sum(step["delay"] for step in steps) - routing_ns, 2),
            routing_ns=round(routing_ns, 2),
            cells=len(nets) - 1,
        ),
        "placed": {
            site: (count["used"], count["available"])
            for site, count in found["utilization"].items()
            if count["used"]
        },
    }


def source_name(name: str) -> str:
    """The signal that a cell or a net was named after."""
    return _GENERATED_SUFFIX.sub("", name).removeprefix("system.") or name
