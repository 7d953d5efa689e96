"""An estimate of energy: measured counts, times a table of costs."""

import reprlib
import tomllib
from dataclasses import asdict, dataclass, fields
from os import PathLike
from typing import Self

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.support.files import as_path

__all__ = ["Energy", "EnergyTable"]

_OPERATIONS_PER_MAC = 2
_OPERATIONS_PER_ELEMENT = 2
"""The vector engine multiplies and adds for each element, as a MAC does."""
_WORD_BYTES = 8
_MAX_PJ = 1e12
"""A joule: far above any real cost, and low enough that no total overflows."""


@dataclass(frozen=True, kw_only=True)
class EnergyTable:
    """Costs in picojoules. A MAC is two operations, whatever the width of its operands."""

    integer_operation_pj: float = 1.0
    float_operation_pj: float = 20.0
    sram_64_bits_pj: float = 26.0
    dram_64_bits_pj: float = 1200.0

    def __post_init__(self) -> None:
        for key, cost in asdict(self).items():
            is_number = isinstance(cost, int | float) and not isinstance(cost, bool)
            if not (is_number and 0 <= cost <= _MAX_PJ):
                raise InputError(
                    f"{key} = {reprlib.repr(cost)} is not allowed: "
                    f"it must be a number from 0 to {_MAX_PJ:g}"
                )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a TOML file that has any of these keys at its top level."""
        path = as_path(path)
        try:
            costs = tomllib.loads(path.read_text("utf-8"))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        except ValueError as error:
            raise InputError(f"{path} is not TOML: {error}") from error
        keys = [field.name for field in fields(cls)]
        if unknown := [key for key in costs if key not in keys]:
            raise InputError(f"{path} has the unknown key {unknown[0]!r}: use {', '.join(keys)}")
        return cls(**costs)


@dataclass(frozen=True, kw_only=True)
class Energy:
    """An estimate, in picojoules. It leaves out clocks, leakage, control and PEs that idle."""

    total_pj: float
    arithmetic_pj: float
    """Of the arrays."""
    vector_pj: float
    sram_pj: float
    dram_pj: float
    operations: int
    vector_operations: int
    sram_bytes: int
    dram_bytes: int
    table: EnergyTable

    @classmethod
    def of(
        cls,
        table: EnergyTable,
        config: Config,
        *,
        macs: int,
        sram_bytes: int,
        dram_bytes: int,
        vector_elements: int = 0,
    ) -> Self:
        """Price the measured counts."""
        operations = _OPERATIONS_PER_MAC * macs
        each = table.float_operation_pj if config.format.is_float else table.integer_operation_pj
        vector_operations = _OPERATIONS_PER_ELEMENT * vector_elements
        vector = vector_operations * table.integer_operation_pj
        sram = sram_bytes / _WORD_BYTES * table.sram_64_bits_pj
        dram = dram_bytes / _WORD_BYTES * table.dram_64_bits_pj
        return cls(
            total_pj=operations * each + vector + sram + dram,
            arithmetic_pj=operations * each,
            vector_pj=vector,
            sram_pj=sram,
            dram_pj=dram,
            operations=operations,
            vector_operations=vector_operations,
            sram_bytes=sram_bytes,
            dram_bytes=dram_bytes,
            table=table,
        )
