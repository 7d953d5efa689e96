"""A `.tflite` model, ready to be translated."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from systolica_hw.spec.errors import InputError

from ...errors import naming
from ..translation.source import Call, Declared, Operator, Source
from ..translation.values import Numbers, Pending, Real, Stored, Value, constant
from . import elementwise, layers, movement  # noqa: F401 (They enter their converters.)
from .call import CONVERTERS, TfliteCall
from .file import Entry, parse_file
from .shapes import FOLDS

__all__ = ["CONVERTERS", "TfliteSource"]

_BYTES = "int8", "uint8"
_SIMPLE_NAME = re.compile(r"\w[\w/.:-]{0,39}")
"""Advice gives a tensor's number in place of any other."""


class TfliteSource(Source):
    """A tensor's key is its number."""

    ties_even = False

    def __init__(self, data: bytes) -> None:
        tensors, self.operators, self.inputs, self.outputs = parse_file(data)
        self._entries = {str(number): entry for number, entry in enumerate(tensors)}

    def declared(self, key: str) -> Declared:
        entry = self._entries[key]
        dtype = np.dtype(entry.kind) if hasattr(np, entry.kind) else entry.kind
        single = entry.kind in (*_BYTES, "int16") and len(entry.scales) == 1
        numbers = (entry.scales[0], [*entry.zero_points, 0][0]) if single else (1.0, 0)
        signature = entry.signature if len(entry.signature) == len(entry.shape) else entry.shape
        shape = tuple(None if s < 0 else n for s, n in zip(signature, entry.shape, strict=True))
        return Declared(entry.name, shape, Numbers(*numbers, dtype), entry.shape)

    def constant(self, key: str) -> Value | None:
        entry = self._entries[key]
        if entry.peculiar:
            raise InputError(
                f"tensor {entry.name!r} is {entry.peculiar} {entry.kind}, which is not supported"
            )
        if (values := entry.values()) is None or entry.kind not in _BYTES or not values.size:
            return values
        if not entry.scales[1:]:
            return constant(entry.name, values, self.declared(key).numbers)
        numbers = Numbers(entry.scales, entry.zero_points or 0, values.dtype)
        return constant(entry.name, values, numbers, entry.axis)

    def check_kind(self, operator: Operator) -> None:
        if operator.kind not in CONVERTERS:
            only = " on anything but constants" if operator.kind in FOLDS else ""
            raise InputError(f"it is not supported{only}")

    def convert(self, call: Call) -> Sequence[Value]:
        operator = call.operator
        entries = [self._entries.get(key) for key in operator.inputs]
        outputs = [self.declared(key) for key in operator.outputs]
        own = TfliteCall(call.b, operator, call.inputs, entries, outputs[0])
        if operator.kind in FOLDS and all(isinstance(x, np.ndarray) for x in call.inputs):
            results: Value | list[Value] = _folded(FOLDS[operator.kind], own)
        else:
            self.check_kind(operator)
            results = CONVERTERS[operator.kind](own)
        listed = results if isinstance(results, list) else [results]
        if len(listed) != len(outputs):
            raise InputError(f"it has {len(outputs)} outputs, and must have {len(listed)}")
        keys = zip(listed, operator.outputs, strict=True)
        return [self._as_declared(own, value, key) for value, key in keys]

    def find(self, name: str) -> str | None:
        keys = [key for key, entry in self._entries.items() if entry.name == name]
        if keys[1:]:
            raise InputError(f"tensors {', '.join(keys)} are all called {name!r}: give a number")
        number = name.removeprefix("#")
        return keys[0] if keys else number if number in self._entries else None

    def spelled(self, key: str) -> str:
        name = self._entries[key].name
        if _SIMPLE_NAME.fullmatch(name) and self._names[name] == 1:
            return name
        return f"#{key}" if key in self._names else key

    @property
    def float_remedy(self) -> str | None:
        written = (self._entries[key] for each in self.operators for key in each.outputs)
        if any(entry.scales for entry in written):
            return None
        return (
            "It is a float model: convert it with full integer quantisation, or export it to ONNX "
            "and give --calibrate"
        )

    @cached_property
    def _names(self) -> Mapping[str, int]:
        return Counter(entry.name for entry in self._entries.values())

    def _as_declared(self, call: TfliteCall, value: Value, key: str) -> Value:
        """A converter's result with the type and the numbers that the file gives its output."""
        entry: Entry = self._entries[key]
        numbers = self.declared(key).numbers
        if entry.scales[1:]:
            raise InputError(
                f"tensor {entry.name!r} has {len(entry.scales)} scales, and must have one"
            )
        if isinstance(value, Stored):
            return call.b.relabelled(value, numbers)
        if isinstance(value, Real | Pending) and entry.kind != "float32":
            if entry.kind in _BYTES and not entry.scales:
                raise InputError(f"tensor {entry.name!r} has no scale")
            return call.b.quantised(value, numbers)
        return value


def _folded(fold: Callable[..., Any], call: TfliteCall) -> Value:
    with naming("its constants do not suit it"):
        try:
            with np.errstate(divide="raise"):
                return np.asarray(fold(call, *call.inputs)).astype(call.output.numbers.dtype)
        except (ValueError, TypeError, IndexError, ArithmeticError, MemoryError) as error:
            raise InputError(str(error)) from None
