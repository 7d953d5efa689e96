"""Elaborating a block to RTLIL in which every port and register has a telling name.

Amaranth gives a module a port for each run of nets that crosses its edge, and calls one that is no
whole signal `port$12$0`. It tells signals of one name apart as `o__valid$7`. It has no option for
either, so this is the one module that steps into its netlist.
"""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

from amaranth import Fragment, Value
from amaranth.back import rtlil
from amaranth.hdl import _ir
from amaranth.lib import wiring

__all__ = ["Netlist", "Port", "convert", "describe", "ports_of"]

Path = tuple[str, ...]


class Port(NamedTuple):
    """One signal of a component's signature."""

    name: str
    flow: wiring.Flow
    signal: Any


@dataclass(frozen=True)
class Netlist:
    """Modules in Yosys's own format."""

    rtlil: str
    comments: dict[str, str]
    """What each module is, by its name."""


def ports_of(component: Any) -> list[Port]:
    """A component's ports, under the names that its module gives them."""
    return [
        Port("__".join(map(str, path)), member.flow, Value.cast(value))
        for path, member, value in component.signature.flatten(component)
    ]


def describe(elaboratable: object) -> str:
    """The docstring of its class. Those of Amaranth's library are manuals, so only their start."""
    kind = type(elaboratable)
    text = inspect.getdoc(kind) or ""
    return text.partition("\n\n")[0] if kind.__module__.startswith("amaranth.") else text


def convert(fragment: Fragment, name: str, ports: list[Port]) -> Netlist:
    """The module `name`, and those under it, which are named for their places in it."""
    directions = {wiring.In: _ir.PortDirection.Input, wiring.Out: _ir.PortDirection.Output}
    pins = [(port.name, port.signal, directions[port.flow]) for port in ports]
    _name_modules(fragment, {"clk", "rst", *(port.name for port in ports)})
    design: Any = fragment.prepare(pins, hierarchy=(name,))  # type: ignore[no-untyped-call]
    for info in design.fragments.values():
        # Where a submodule and a signal have one name, it is the signal that gets another.
        info.name = tuple(part.partition("$")[0] for part in info.name)
    _name_signals(design)
    netlist: Any = _ir.build_netlist(design)  # type: ignore[no-untyped-call]
    for module in netlist.modules:
        _name_ports(netlist, module)
    return Netlist(_emitted(netlist), dict(_comments(design)))


def _blocks(fragment: Any) -> list[Any]:
    """The classes that elaborated to a fragment, without the language's own."""
    origins = fragment.origins or ()
    return [each for each in origins if not type(each).__module__.startswith("amaranth.hdl")]


def _comments(design: Any) -> Iterator[tuple[str, str]]:
    for fragment, info in design.fragments.items():
        found = filter(None, map(describe, _blocks(fragment)))
        yield "__".join(info.name), next(found, f"Part of {'__'.join(info.name[:-1])}.")


def _name_modules(fragment: Any, taken: set[str]) -> None:
    """Make each submodule's name an identifier, and give one to those that have none."""
    for index, (child, name, source) in enumerate(fragment.subfragments):
        fragment.subfragments[index] = child, _unique(name or f"part{index}", taken), source
        _name_modules(child, set())


def _name_signals(design: Any) -> None:
    """Outside the module where it is at home, a signal's name starts with the way there."""
    homes: dict[int, Path] = {}
    for info in sorted(design.fragments.values(), key=lambda info: info.depth):
        homes |= dict.fromkeys(map(id, info.signal_names), info.name)
    for fragment, info in design.fragments.items():
        for block in _blocks(fragment):
            if isinstance(block, wiring.Component):
                homes |= {id(port.signal): info.name for port in ports_of(block)}
    shared = {id(signal) for _, signal, _ in design.ports}
    for domain in design.fragment.domains.values():
        shared |= {id(domain.clk), id(domain.rst)}

    for fragment, info in design.fragments.items():
        depth, names = len(info.name), {}
        for signal in info.signal_names:
            home = homes[id(signal)]
            way = home[depth:] if home[:depth] == info.name else home[-1:]
            names[id(signal)] = signal, () if id(signal) in shared else way
        taken = {design.fragments[each].name[-1] for each, *_ in fragment.subfragments}
        outer = {id(signal): name for name, signal, _ in design.ports if not info.depth}
        taken.update(outer.values())
        info.signal_names.clear()
        # Of the signals on one net, the first names its port or its register.
        for key, (signal, way) in sorted(names.items(), key=lambda item: len(item[1][1])):
            name = outer.get(key) or _unique("__".join([*way, signal.name]), taken)
            info.signal_names[signal] = name


def _name_ports(netlist: Any, module: Any) -> None:
    """A port that is no whole signal takes the name of the field that it is, or is part of."""
    candidates: dict[Any, list[tuple[str, Any]]] = {
        net: []
        for name, (nets, _) in module.ports.items()
        if name.startswith("port$")
        for net in (nets[0], nets[-1])
    }
    for signal, name in module.signal_names.items() if candidates else ():
        for path, field in netlist.signal_fields[signal].items():
            for net in candidates.keys() & set(field.value):
                candidates[net].append(("__".join(map(str, [name, *path])), field.value))
    taken = {*module.signal_names.values(), *module.ports}
    taken.update(netlist.modules[each].name[-1] for each in module.submodules)
    ports = {}
    for name, (nets, flow) in module.ports.items():
        if name.startswith("port$"):
            first, last = (_name_of(nets, candidates[nets[end]]) for end in (0, -1))
            name = _unique(_common(first, last) or f"{first}_to_{last}", taken)
        ports[name] = nets, flow
    if module.parent is not None:
        ports = dict(
            sorted(ports.items(), key=lambda port: (port[0] not in ("clk", "rst"), port[0]))
        )
    module.ports = ports


def _common(first: str, last: str) -> str:
    """The parts that two names start with."""
    pairs = zip(first.split("__"), last.split("__"), strict=False)
    return "__".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _name_of(nets: Any, fields: list[tuple[str, Any]]) -> str:
    """That of the smallest field among those that hold most of the nets."""
    wanted = set(nets)
    name, held = min(fields, key=lambda each: (len(wanted - set(each[1])), len(each[1])))
    if wanted >= set(held):
        return name
    bits = [bit for bit, net in enumerate(held) if net in wanted]
    return f"{name}_bit{bits[0]}" if len(bits) == 1 else f"{name}_bits{bits[0]}to{bits[-1]}"


def _unique(name: str, taken: set[str]) -> str:
    name = unique = re.sub(r"(?a)\W", "_", name.replace("$", ""))
    count = 1
    while unique in taken:
        unique = f"{name}_{(count := count + 1)}"
    taken.add(unique)
    return unique


def _emitted(netlist: Any) -> str:
    backend: Any = rtlil
    empty, text = backend.EmptyModuleChecker(netlist), backend.Design(emit_src=False)
    for index, module in enumerate(netlist.modules):
        if not empty.is_empty(index):
            builder = text.module(".".join(module.name))
            backend.ModuleEmitter(builder, netlist, module, _Unread(), empty).emit()
    # Amaranth joins a module's path with dots, which Verilog would have to escape.
    return re.sub(r"(?m)^(module|\s+cell) \\\w.*", lambda x: x[0].replace(".", "__"), str(text))


class _Unread:
    """Takes the emitter's map of names, which is slow to fill and of no use here."""

    def __setitem__(self, signal: object, name: object) -> None:
        pass
