"""A mapped design, from Yosys's JSON: each module once, and the nets of all their instances."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .library import Gate, Library

__all__ = ["CONSTANT", "Instance", "Module", "Netlist", "Nets"]

Nets = NDArray[np.int64]

CONSTANT = 0
"""The net that stands for 0, 1 and no connection. Yosys numbers the others from 2."""

_MEMORY = "$mem_v2"
_MEMORY_INPUTS = ("RD_ADDR", "RD_EN", "WR_ADDR", "WR_EN", "WR_DATA")


@dataclass(frozen=True)
class _Memory:
    name: str
    rows: int
    width: int
    inputs: Nets
    outputs: Nets


class Module:
    """One module, in its own numbering of nets."""

    def __init__(self, description: dict[str, Any], cells: Mapping[str, Gate]) -> None:
        self.ports: dict[str, Any] = description["ports"]
        self.memories: list[_Memory] = []
        self.children: dict[str, Any] = {}
        """Yosys's description of each instance of another module."""
        self._names: dict[str, Any] = description["netnames"]
        rows: dict[str, list[int | str]] = defaultdict(list)
        for name, cell in description["cells"].items():
            kind, pins = cell["type"], cell["connections"]
            if gate := cells.get(kind):
                rows[kind] += [pins[pin][0] for pin in (*gate.inputs, gate.output)]
            elif kind == _MEMORY:
                depth, width = (int(cell["parameters"][each], 2) for each in ("SIZE", "WIDTH"))
                inputs = np.unique(_nets([bit for pin in _MEMORY_INPUTS for bit in pins[pin]]))
                self.memories.append(_Memory(name, depth, width, inputs, _nets(pins["RD_DATA"])))
            else:
                self.children[name] = cell
        self.cells = {
            kind: _nets(bits).reshape(-1, len(cells[kind].inputs) + 1)
            for kind, bits in rows.items()
        }
        """By type, a row for each cell: the nets on its inputs, and then on its output."""
        bits = [bit for wire in self._names.values() for bit in wire["bits"]]
        self.net_count = int(_nets(bits).max(initial=CONSTANT)) + 1

    def net_name(self, net: int) -> str | None:
        """The memory that a net belongs to, or the shortest name that the design gave it."""
        for memory in self.memories:
            if net in memory.outputs:
                return memory.name
        names = (
            f"{name}[{wire['bits'].index(net)}]" if len(wire["bits"]) > 1 else name
            for name, wire in self._names.items()
            if not wire["hide_name"] and net in wire["bits"]
        )
        return min(names, key=lambda name: ("$" in name, len(name)), default=None)


@dataclass(frozen=True)
class Instance:
    """A module in its place. Its net `n` is the design's net `first_net + n`."""

    path: tuple[str, ...]
    kind: str
    module: Module
    first_net: int


class Netlist:
    """The whole design. A net that crosses ports has a number in each instance that it touches."""

    def __init__(self, design: dict[str, Any], top: str, library: Library) -> None:
        self.library = library
        self.types = {cell.name: cell for cell in (*library.gates, library.flip_flop)}
        self._modules = {name: Module(each, self.types) for name, each in design["modules"].items()}
        self.instances: list[Instance] = []
        self.net_count = 0
        links = list(self._place((), top))

        self.driver: Nets = np.arange(self.net_count)
        """For each net, its number in the instance that drives it."""
        for driven, driving in links:
            self.driver[driven] = driving
        while not np.array_equal(self.driver, further := self.driver[self.driver]):
            self.driver = further

    def port_nets(self, direction: str) -> Nets:
        """Those of the top module's inputs or outputs."""
        ports = self.instances[0].module.ports.values()
        return _nets(
            [bit for port in ports if port["direction"] == direction for bit in port["bits"]]
        )

    def locate(self, net: int) -> tuple[Instance, int]:
        """The instance that a net's number belongs to, and its number in there."""
        instance = next(each for each in reversed(self.instances) if each.first_net <= net)
        return instance, net - instance.first_net

    def _place(self, path: tuple[str, ...], kind: str) -> Iterator[tuple[Nets, Nets]]:
        """Add an instance and those inside it. Yield the nets that ports join, driven first."""
        module, first_net = self._modules[kind], self.net_count
        self.instances.append(Instance(path, kind, module, first_net))
        self.net_count += module.net_count
        for name, child in module.children.items():
            for pin, bits in child["connections"].items():
                port = self._modules[child["type"]].ports[pin]
                inner, outer = self.net_count + _nets(port["bits"]), first_net + _nets(bits)
                if bits:
                    yield (inner, outer) if port["direction"] == "input" else (outer, inner)
            yield from self._place((*path, name), child["type"])


def _nets(bits: list[int | str]) -> Nets:
    return np.array([CONSTANT if isinstance(bit, str) else bit for bit in bits], np.int64)
