"""A user's arguments as the operands and per-column parameters of a product."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError

from ..runtime.arrays import as_array, as_integer, as_values
from ..runtime.elements import integer_range, is_float, operand_type, sum_type
from ..runtime.memory.views import Buffer, View
from ..runtime.rescale import Rescale
from .loaded import Operand

__all__ = ["Arguments", "Given", "as_operand", "flags", "on_device_or_host", "on_host"]


class Given(NamedTuple):
    """An operand and its zero point, unchecked, with the name that the user knows them by."""

    name: str
    values: Operand
    zero: ArrayLike


def on_host(name: str, values: Any) -> NDArray[Any]:
    """`values` as an array, without copying one."""
    if isinstance(values, View):
        raise InputError(f"{name} must be an array on the host, not {values!r}")
    return as_array(name, values)


def on_device_or_host(name: str, values: Any) -> Operand:
    """A buffer as it is, and anything else as an array."""
    if isinstance(values, View) and not isinstance(values, Buffer):
        raise InputError(f"{name} must be an array on the host or a Buffer, not {values!r}")
    return values if isinstance(values, Buffer) else as_array(name, values)


def flags(weights: Given, bias: object, rescale: object) -> dict[str, Any]:
    """The keywords that tell an operator which per-column parameters it has."""
    if not isinstance(rescale, Rescale | None):
        raise InputError(f"rescale must be a Rescale, not {type(rescale).__name__}")
    zeros = on_host(f"{weights.name}_zero", weights.zero)
    return {"bias": bias is not None, "rescale": bool(rescale), "column_zeros": zeros.size > 1}


@dataclass(frozen=True)
class Arguments:
    """A product's operands and per-column parameters, checked."""

    a: Operand
    b: Operand
    tables: dict[str, Operand]
    a_zero: int = 0
    b_zero: int = 0
    rescale: Rescale | None = None

    @classmethod
    def of(
        cls,
        config: Config,
        a: Given,
        b: Given,
        bias: ArrayLike | Buffer | None,
        rescale: Rescale | None,
        columns: int,
    ) -> Self:
        """Check every value."""
        given: dict[str, object] = {} if bias is None else {"bias": bias}
        if rescale:
            given |= {"multiplier": rescale.multiplier, "shift": rescale.shift}
        sums = sum_type(config)
        tables = {name: _table(name, each, columns, sums) for name, each in given.items()}
        a_values, b_values = (_operand(config, each) for each in (a, b))
        if config.dtype != "int8":
            for operand in a, b:
                if np.any(on_host(f"{operand.name}_zero", operand.zero) != 0):
                    raise InputError(f'{operand.name}_zero must be 0: it needs dtype = "int8"')
            return cls(a_values, b_values, tables)
        a_zero = as_integer(f"{a.name}_zero", a.zero, *integer_range(a_values.dtype))
        zeros = _per_column(f"{b.name}_zero", b.zero, columns, b_values.dtype)
        if (a_zero or zeros.any()) and not config.zero_points:
            raise InputError("zero points are not built, with zero_points = false")
        if np.size(b.zero) > 1:
            tables["b_zero"] = zeros.astype(np.int32)
        b_zero = int(zeros[0]) if columns and "b_zero" not in tables else 0
        return cls(a_values, b_values, tables, a_zero, b_zero, rescale)


def as_operand(config: Config, name: str, values: NDArray[Any]) -> NDArray[Any]:
    """uint8 as it is where the array takes it, and anything else in the configuration's `dtype`."""
    if values.dtype == np.uint8 and config.zero_points:
        return values
    try:
        return as_values(name, values, operand_type(config))
    except InputError as error:
        if values.dtype == np.uint8 and config.dtype == "int8":
            raise InputError(f"{error}, as uint8 is not built with zero_points = false") from None
        raise


def _operand(config: Config, given: Given) -> Operand:
    name, values, _ = given
    if not isinstance(values, Buffer):
        return as_operand(config, name, values)
    if values.dtype != operand_type(config) and not (
        values.dtype == np.uint8 and config.zero_points
    ):
        raise InputError(
            f"{name} must hold {config.dtype}, not {values.dtype}: no load converts it"
        )
    return values


def _table(name: str, values: object, columns: int, dtype: Any) -> Operand:
    if not isinstance(values, Buffer):
        return _per_column(name, values, columns, dtype)
    if (values.shape, values.dtype) != ((columns,), dtype):
        raise InputError(
            f"{name} must be {dtype}[{columns}], with an entry a column, not {values!r}"
        )
    return values


def _per_column(name: str, values: object, columns: int, dtype: Any) -> NDArray[Any]:
    array = on_host(name, values)
    if array.size != 1 and (array.size != columns or array.shape[-1] != columns):
        kind = "number" if is_float(np.dtype(dtype)) else "integer"
        raise InputError(
            f"{name} has shape {array.shape}: it must be one {kind}, or one for each of the "
            f"result's {columns} columns"
        )
    return np.broadcast_to(as_values(name, array, dtype).reshape(-1), columns)
