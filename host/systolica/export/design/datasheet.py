"""What a design's datasheet says."""

import inspect
import re
from typing import Any

from systolica_hw.rtl.matrix.array import array_class
from systolica_hw.spec import isa, packets
from systolica_hw.spec.config import Config
from systolica_hw.spec.encoding import Slot
from systolica_hw.spec.limits import Limit, commands, geometry, limits, spaces
from systolica_hw.spec.registers import features

from .design import Design
from .modules import Port, Ram, rams

__all__ = ["datasheet"]


def datasheet(design: Design, verilog: str, ports: list[Port]) -> dict[str, Any]:
    """The context of its template."""
    config = design.config
    if design.is_array:
        kind, sums = array_class(config), next(port for port in ports if port.name == "sums")
        return {
            "protocol": inspect.getdoc(kind),
            "latency": kind.latency_of(config),
            "sum_bits": sums.bits // config.cols,
        }
    readable = spaces(config, isa.Store)
    writable = spaces(config, isa.Load)
    return {
        "features": features(config),
        "rams": [(ram, _users(ram)) for ram in rams(verilog, design.name)],
        "memories": [
            (space.name.lower(), geometry(config, space), space in writable, space in readable)
            for space in sorted({*readable, *writable})
        ],
        "commands": {kind.__name__: _fields(config, kind) for kind in commands(config)},
        "isa": isa,
        "packets": packets,
    }


def _users(ram: Ram) -> list[str]:
    """The blocks that hold a RAM's instances, once for all cores, banks and lanes."""
    noise = r"^accelerator\.(core\d+\.)?|\.(bank\d+_lane\d+|fifo\.storage)$"
    return list(dict.fromkeys(re.sub(noise, "", path) for path in ram.instances))


def _fields(config: Config, kind: type[isa.Command]) -> tuple[list[Any], list[str]]:
    """The narrowed fields, each with its values and the key that decides, and the absent ones."""
    narrowed, absent = [], []
    for slot, limit in limits(config, kind).items():
        if limit.high <= limit.low:
            absent.append(slot.name)
        elif slot.field == "core":
            narrowed.append((slot.name, f"0 to {config.cores - 1}", "cores"))
        elif limit.low or limit.high < slot.bits.width:
            narrowed.append((slot.name, _values(slot, limit), limit.key))
    return narrowed, absent


def _values(slot: Slot, limit: Limit) -> str:
    bits, step = slot.bits, 1 << limit.low
    least, most = bits.optional - bits.bias, (1 << limit.high) - step - bits.bias
    return f"{least} to {most:,}" + (f", in steps of {step}" if limit.low else "")
