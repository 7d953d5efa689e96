"""Timing the paths that leave DSP blocks again, from the delays that nextpnr writes as SDF."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from .errors import BuildError
from .report import CriticalPath
from .timing import source_name

__all__ = ["slowest_from"]

_SLOWEST = r"\([-\d.]+:[-\d.]+:([-\d.]+)\)"
_STATEMENT = re.compile(
    r'\(CELLTYPE "(?P<type>\w+)"\)\s*\(INSTANCE ?(?P<cell>(?:\\.|[^)])*)\)'
    rf"|\((?P<kind>INTERCONNECT|IOPATH) (?P<start>\S+) (?P<end>\S+) {_SLOWEST}"
    rf"|\(SETUPHOLD \(posedge (?P<pin>\S+)\) \(\w+ \S+\) {_SLOWEST}"
)


def slowest_from(sdf: Path, output_ns: Mapping[str, float]) -> CriticalPath | None:
    """The slowest path from a cell of some types, given each type's time from clock to output."""
    if not sdf.is_file():
        raise BuildError("nextpnr wrote no delays, so the DSP blocks cannot be timed")
    # From each pin: the next pin, the time to it, and whether the way there is a wire.
    steps = defaultdict[str, list[tuple[str, float, bool]]](list)
    setups: dict[str, float] = {}
    starts: dict[str, float] = {}
    kind = cell = ""
    for found in _STATEMENT.finditer(sdf.read_text("utf-8")):
        if found["type"]:
            kind, cell = found["type"], found["cell"]
            continue
        nanoseconds = float(found[found.lastindex or 0]) / 1e3
        if found["pin"]:
            setups[f"{cell}/{found['pin']}"] = nanoseconds
        elif found["kind"] == "INTERCONNECT":
            steps[found["start"]].append((found["end"], nanoseconds, True))
        elif kind in output_ns:
            starts[f"{cell}/{found['end']}"] = output_ns[kind]
        else:
            steps[f"{cell}/{found['start']}"].append((f"{cell}/{found['end']}", nanoseconds, False))

    @cache
    def slowest(pin: str) -> tuple[float, float, int, str] | None:
        """To a register: the time, the part of it in wires, their number, and the last pin."""
        ways = [(setups[pin], 0.0, 0, pin)] if pin in setups else []
        for following, time, wire in steps.get(pin, ()):
            if rest := slowest(following):
                total, routing, wires, end = rest
                ways.append((total + time, routing + (time if wire else 0), wires + wire, end))
        return max(ways, default=None)

    paths = [
        (way[0] + time, *way[1:], pin) for pin, time in starts.items() if (way := slowest(pin))
    ]
    if not paths:
        return None
    total, routing, wires, end, start = max(paths)
    first, last = (source_name(pin.rpartition("/")[0].replace("\\", "")) for pin in (start, end))
    return CriticalPath(first, last, round(total - routing, 2), round(routing, 2), wires - 1)
