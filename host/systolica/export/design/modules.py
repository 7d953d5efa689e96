"""Reading the ports and the RAMs back from generated Verilog, with which they cannot disagree."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

__all__ = ["Port", "Ram", "ports", "rams"]


class Port(NamedTuple):
    """One of the top module's."""

    name: str
    direction: str
    bits: int


class Ram(NamedTuple):
    """One `NAME_ram_*` module, and the path of each of its instances."""

    module: str
    rows: int
    bits: int
    strobes: int
    latency: int
    instances: list[str]


def ports(verilog: str, top: str) -> list[Port]:
    """A module's, the clock and the reset first."""
    module = _modules(verilog)[top]
    declared = re.findall(r"(?m)^  (input|output) (?:\[(\d+):0\] )?(\w+);", module)
    found = (Port(name, direction, int(high or 0) + 1) for direction, high, name in declared)
    return sorted(found, key=lambda port: (port.name not in ("clk", "rst", "rst_n"), port.name))


def rams(verilog: str, top: str) -> list[Ram]:
    """Those under a module, the largest first."""
    placed = {
        name: re.findall(r"(?m)^  (\w+) (\w+) \($", text)
        for name, text in _modules(verilog).items()
    }

    def under(module: str, path: str) -> Iterator[tuple[str, str]]:
        for kind, instance in placed.get(module, ()):
            yield kind, path + instance
            yield from under(kind, f"{path}{instance}.")

    paths = defaultdict(list)
    for kind, path in under(top, ""):
        paths[kind].append(path)
    found = []
    for kind, instances in paths.items():
        if shape := re.fullmatch(rf"{top}_ram_(\d+)x(\d+)_latency(\d+)(_word)?", kind):
            rows, bits, latency = map(int, shape.groups()[:3])
            found.append(Ram(kind, rows, bits, 1 if shape[4] else bits // 8, latency, instances))
    return sorted(found, key=lambda ram: -ram.rows * ram.bits * len(ram.instances))


def _modules(verilog: str) -> dict[str, str]:
    return dict(re.findall(r"(?ms)^module (\w+)(.*?)^endmodule", verilog))
