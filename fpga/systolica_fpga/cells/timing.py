"""Static timing analysis: the slowest path between registers, with an ideal clock and no wires.

Yosys and ABC time one module's logic at a time, and leave out the flip-flops. This follows paths
through the whole hierarchy, from the clock's edge to the set-up time, and keeps the latest arrival
and the worst slew of each edge of each net.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ..flow.errors import BuildError
from .library import Edge, Gate
from .netlist import CONSTANT, Netlist, Nets

__all__ = ["SlowestPath", "slowest_path"]


@dataclass(frozen=True)
class SlowestPath:
    """The path that sets the clock's period."""

    start: str
    end: str
    delay_ns: float
    """With the first register's own delay, and the last one's set-up time."""
    gates: int


def slowest_path(netlist: Netlist) -> SlowestPath:
    """Memories and the design's ports are timed as if they were flip-flops."""
    flip_flop = netlist.library.flip_flop
    gates, registers = _gates(netlist), _registers(netlist)
    data, outputs = netlist.driver[registers[:, 0]], registers[:, 1]

    signals = _Signals(netlist.net_count)
    for gate, cells in [*gates, (flip_flop, np.column_stack([data, outputs]))]:
        signals.add_loads(gate, cells)
    signals.launch(flip_flop, outputs[outputs != CONSTANT])
    signals.propagate(gates)

    needed = np.array(
        [
            signals.arrival[edge, data] + flip_flop.setup[edge](signals.slew[edge, data], 0.0)
            for edge in Edge
        ]
    )
    edge, register = np.unravel_index(needed.argmax(), needed.shape)
    end = outputs[register] or registers[register, 0]
    return SlowestPath(
        start=_name(netlist, signals.start[edge, data[register]]),
        end=_name(netlist, end),
        delay_ns=round(float(needed[edge, register]), 4),
        gates=int(signals.depth[edge, data[register]]),
    )


class _Signals:
    """What is known of each edge of each net. One that never changes arrives at minus infinity."""

    def __init__(self, nets: int) -> None:
        shape = len(Edge), nets
        self.load, self.slew = np.zeros(shape), np.zeros(shape)
        self.arrival = np.full(shape, -np.inf)
        self.start, self.depth = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        """Of the path that arrives last: its first net, and the gates on it."""

    def add_loads(self, gate: Gate, cells: Nets) -> None:
        for column, capacitances in enumerate(gate.inputs.values()):
            for edge in Edge:
                np.add.at(self.load[edge], cells[:, column], capacitances[edge])

    def launch(self, flip_flop: Gate, nets: Nets) -> None:
        self.start[:, nets] = nets
        for arc in flip_flop.arcs:
            at = arc.effect, nets
            self.arrival[at] = np.maximum(self.arrival[at], arc.delay(0.0, self.load[at]))
            self.slew[at] = np.maximum(self.slew[at], arc.slew(0.0, self.load[at]))

    def propagate(self, gates: list[tuple[Gate, Nets]]) -> None:
        """In rounds, each of which takes the gates whose inputs have settled."""
        settled = np.ones(self.load.shape[1], bool)
        for _, cells in gates:
            settled[cells[:, -1]] = False
        while gates:
            ready = [settled[cells[:, :-1]].all(axis=1) for _, cells in gates]
            if not any(map(np.any, ready)):
                raise BuildError("the netlist has a loop without a register")
            waiting = []
            for (gate, cells), now in zip(gates, ready, strict=True):
                if now.any():
                    self._pass(gate, cells[now])
                    settled[cells[now, -1]] = True
                if not now.all():
                    waiting.append((gate, cells[~now]))
            gates = waiting

    def _pass(self, gate: Gate, cells: Nets) -> None:
        inputs = dict(zip(gate.inputs, cells.T, strict=False))
        for arc in gate.arcs:
            cause, effect = (arc.cause, inputs[arc.pin]), (arc.effect, cells[:, -1])
            slew, load = self.slew[cause], self.load[effect]
            arrival = self.arrival[cause] + arc.delay(slew, load)
            later = arrival > self.arrival[effect]
            self.arrival[effect] = np.where(later, arrival, self.arrival[effect])
            self.start[effect] = np.where(later, self.start[cause], self.start[effect])
            self.depth[effect] = np.where(later, self.depth[cause] + 1, self.depth[effect])
            self.slew[effect] = np.maximum(self.slew[effect], arc.slew(slew, load))


def _gates(netlist: Netlist) -> list[tuple[Gate, Nets]]:
    """Each type of gate, with a row of nets for each of its cells in the whole design."""
    parts = defaultdict(list)
    for instance in netlist.instances:
        for kind, cells in instance.module.cells.items():
            parts[kind].append(instance.first_net + cells)
    return [
        (gate, netlist.driver[np.concatenate(parts[gate.name])])
        for gate in netlist.library.gates
        if gate.name in parts
    ]


def _registers(netlist: Netlist) -> Nets:
    """The data net and the output net of each. A bit of a memory or of a port has only one."""
    parts, ends, starts = [], [netlist.port_nets("output")], [netlist.port_nets("input")]
    for instance in netlist.instances:
        module, first_net = instance.module, instance.first_net
        if (cells := module.cells.get(netlist.library.flip_flop.name)) is not None:
            parts.append(first_net + cells)
        ends += [first_net + memory.inputs for memory in module.memories]
        starts += [first_net + memory.outputs for memory in module.memories]
    parts += [np.column_stack([nets, np.full_like(nets, CONSTANT)]) for nets in ends]
    parts += [np.column_stack([np.full_like(nets, CONSTANT), nets]) for nets in starts]
    return np.concatenate(parts)


def _name(netlist: Netlist, net: int) -> str:
    instance, local = netlist.locate(int(net))
    name = instance.module.net_name(local)
    return ".".join([*instance.path, name] if name else instance.path)
