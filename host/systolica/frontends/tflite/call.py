"""One operator of a `.tflite` file, as its converter sees it, and the table of converters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from systolica_hw.spec.errors import InputError

from ..translation.arithmetic import clipped
from ..translation.source import Call, Converters, Declared
from ..translation.values import Real, Stored, Value, as_quantised
from .file import Entry, default_options, name_in

__all__ = ["BOUNDS", "CONVERTERS", "TfliteCall"]

BOUNDS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0, math.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
    "RELU_0_TO_1": (0, 1),
}
"""The real values to which each activation clamps."""


@dataclass(frozen=True)
class TfliteCall(Call):
    """A converter gives integers, which take the numbers of its output, or else real numbers."""

    entries: Sequence[Entry | None]
    """Those of its inputs."""
    output: Declared

    def options(self, table: str, *, optional: bool = True) -> Mapping[str, Any]:
        """Its table of options. One that may be absent then has every default."""
        found, fields = self.operator.options
        if found != table and (found or not optional):
            instead = f", but {found}" if found else ""
            raise InputError(f"the file is damaged: the operator has no {table}{instead}")
        return fields if found else default_options(table)

    def quantised(self, position: int = 0, role: str = "input") -> Stored:
        """An operand of int8 or uint8 that has a scale."""
        value = self.value(position)
        entry = self.entries[position]
        assert entry
        if entry.kind.startswith(("float", "bfloat")):
            raise InputError("it computes in floats")
        if entry.kind not in ("int8", "uint8") or not isinstance(value, Stored):
            raise InputError(f"it computes in {entry.kind}")
        if not entry.scales:
            raise InputError(f"tensor {entry.name!r} has no scale")
        return as_quantised(role, Real(value))

    def activated(self, value: Value, options: Mapping[str, Any]) -> Value:
        """Real numbers after the fused activation of some options."""
        name = name_in("ActivationFunctionType", options["FusedActivationFunction"])
        if name not in BOUNDS:
            raise InputError(f"the fused activation {name} is not supported")
        return clipped(value, BOUNDS[name])


CONVERTERS = Converters[TfliteCall]()
