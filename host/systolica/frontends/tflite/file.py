"""The flatbuffer of a `.tflite` file, as plain records. Only this needs the `tflite` extra."""

import inspect
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError
from systolica_hw.support.names import printable

from ..translation.source import Operator

__all__ = ["Entry", "File", "Options", "default_options", "name_in", "parse_file"]

_SCHEMA_VERSION = 3
_ABSENT = -1
"""The tensor number of an optional operand that is left out."""
_BUILTIN_CODE_SLOT = 10
_EMPTY_TABLE = struct.pack("<HHi", 4, 4, 4), 4


class Entry(NamedTuple):
    """A tensor."""

    name: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    """Its shape with -1 for open sizes, if it has any."""
    kind: str
    """The name of its type."""
    scales: list[float]
    zero_points: list[int]
    axis: int
    data: memoryview | None
    peculiar: str
    """Says if it is sparse or variable."""

    def values(self) -> NDArray[Any] | None:
        """Those of a constant. A tensor without elements is one."""
        if self.data is None and 0 not in self.shape:
            return None
        if not hasattr(np, self.kind):
            raise InputError(f"tensor {self.name!r} is {self.kind}, which is not supported")
        data, dtype = self.data or b"", np.dtype(self.kind).newbyteorder("<")
        if min(self.shape, default=0) < 0 or len(data) != math.prod(self.shape) * dtype.itemsize:
            raise InputError(
                f"the file is damaged: tensor {self.name!r} of shape {self.shape} has "
                f"{len(data):,} bytes"
            )
        return np.frombuffer(data, dtype).reshape(self.shape)


class Options(NamedTuple):
    """An operator's table of options, by the names of the schema's accessors."""

    table: str | None
    fields: Mapping[str, Any]


class File(NamedTuple):
    """A model's main subgraph. A tensor's key is its number."""

    tensors: Sequence[Entry]
    operators: Sequence[Operator]
    inputs: Sequence[str]
    outputs: Sequence[str]


def parse_file(data: bytes) -> File:
    """Read all of it, except the constants' values."""
    if data[4:8] != b"TFL3":
        raise InputError("it is not a .tflite model" if data else "it is empty")
    try:
        return _parse(data)
    except InputError:
        raise
    except (struct.error, ValueError, TypeError, IndexError, OverflowError):
        # The flatbuffers package checks nothing, so a bad offset shows only when it is followed.
        raise InputError("it is damaged or truncated: it points beyond its own end") from None


def name_in(enumeration: str, value: int) -> str:
    """The name of a member of one of the schema's enumerations."""
    # From Python 3.13 a class has a number of its own, `__firstlineno__`.
    members = vars(getattr(tflite, enumeration)).items()
    names = (name for name, each in members if each == value and not name.startswith("_"))
    return next(names, f"number {value}")


def default_options(table: str) -> Mapping[str, Any]:
    """The fields of a table that is left out."""
    return _fields(table, *_EMPTY_TABLE)


def _parse(data: bytes) -> File:
    model = tflite.Model.GetRootAs(data, 0)
    if (version := model.Version()) != _SCHEMA_VERSION:
        raise InputError(f"its schema has version {version}, not {_SCHEMA_VERSION}")
    main = _item(model, "Subgraphs", 0)
    count = main.TensorsLength()
    # Each item takes an offset of four bytes at least.
    if 4 * (count + main.OperatorsLength()) > len(data):
        raise IndexError

    def keys(vector: NDArray[Any] | int, *, optional: bool = False) -> list[str]:
        numbers = _list(vector)
        for number in numbers:
            if not (optional and number == _ABSENT):
                _item(main, "Tensors", number)
        return ["" if number == _ABSENT else str(number) for number in numbers]

    operators = []
    for table in map(main.Operators, range(main.OperatorsLength())):
        kind = _kind(_item(model, "OperatorCodes", table.OpcodeIndex()))
        inputs, outputs = keys(table.InputsAsNumpy(), optional=True), keys(table.OutputsAsNumpy())
        operators.append(Operator(kind, kind, inputs, outputs, _options(table)))
    tensors = [_entry(data, model, main.Tensors(number), number) for number in range(count)]
    return File(tensors, operators, keys(main.InputsAsNumpy()), keys(main.OutputsAsNumpy()))


def _kind(code: Any) -> str:
    # Writers set either of two fields, so the larger counts. The package's accessor picks wrongly.
    number = max(code.DeprecatedBuiltinCode(), code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags))
    kind = name_in("BuiltinOperator", number)
    return f"CUSTOM {_text(code.CustomCode())!r}" if kind == "CUSTOM" else kind


def _options(operator: Any) -> Options:
    table, name = (
        operator.BuiltinOptions(),
        name_in("BuiltinOptions", operator.BuiltinOptionsType()),
    )
    if not table or name == "NONE":
        return Options(None, {})
    return Options(name, _fields(name, table.Bytes, table.Pos) if hasattr(tflite, name) else {})


def _fields(table: str, data: bytes, position: int) -> dict[str, Any]:
    options = getattr(tflite, table)()
    options.Init(data, position)
    accessors = (
        (name, getattr(options, name))
        for name, member in vars(type(options)).items()
        if inspect.isfunction(member) and member.__code__.co_argcount == 1
    )
    return {
        name.removesuffix("AsNumpy"): _list(read()) if name.endswith("AsNumpy") else read()
        for name, read in accessors
    }


def _entry(data: bytes, model: Any, tensor: Any, number: int) -> Entry:
    buffer = _item(model, "Buffers", tensor.Buffer())
    contents = None
    if buffer.DataLength():
        contents = memoryview(buffer.DataAsNumpy())
    elif buffer.Size():
        # A large model keeps its constants after the flatbuffer.
        contents = memoryview(data)[buffer.Offset() : buffer.Offset() + buffer.Size()]
    table = tensor.Quantization()
    return Entry(
        _text(tensor.Name()) or str(number),
        tuple(_list(tensor.ShapeAsNumpy())),
        tuple(_list(tensor.ShapeSignatureAsNumpy())),
        name_in("TensorType", tensor.Type()).lower(),
        _list(table.ScaleAsNumpy()) if table else [],
        _list(table.ZeroPointAsNumpy()) if table else [],
        table.QuantizedDimension() if table else 0,
        contents,
        "sparse" if tensor.Sparsity() else "variable" if tensor.IsVariable() else "",
    )


def _text(name: bytes | None) -> str:
    return printable((name or b"").decode(errors="replace"))


def _list(vector: NDArray[Any] | int) -> list[Any]:
    """The package gives 0 for a vector that is absent."""
    return [] if isinstance(vector, int) else list(vector.tolist())


def _item(table: Any, vector: str, index: int) -> Any:
    if not 0 <= index < getattr(table, f"{vector}Length")():
        raise InputError(f"the file is damaged: its {vector} have no number {index}")
    return getattr(table, vector)(index)
