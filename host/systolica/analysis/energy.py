"""An estimate of energy: counts, times a table of costs."""

import reprlib
import tomllib
from dataclasses import asdict, dataclass, fields, replace
from os import PathLike
from typing import Self

from systolica_hw.spec.config import Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.units import as_clock
from systolica_hw.support.files import as_path, read_file

__all__ = ["PARTS", "Energy", "EnergyTable", "EnergyTableLike", "as_energy_table", "joules"]

PARTS = {
    "arithmetic_pj": "arithmetic",
    "idle_pj": "idle PEs",
    "vector_pj": "vector",
    "sram_pj": "SRAM",
    "dram_pj": "DRAM",
    "clock_pj": "clock",
    "leakage_pj": "leakage",
}
"""The fields of `Energy` that add up to its total, with their labels."""

_OPERATIONS_PER_MAC = 2
_OPERATIONS_PER_ELEMENT = 2
"""The vector engine multiplies and adds for each element, as a MAC does."""
_WORD_BYTES = 8
_MAX_PJ = 1e12
"""A joule: far above any real cost, and low enough that no total overflows."""


@dataclass(frozen=True, kw_only=True)
class EnergyTable:
    """Costs in picojoules and microwatts, whose sources are in `docs/energy.md`.

    A MAC is two operations, whatever the width of its operands.
    """

    integer_operation_pj: float = 1.0
    float_operation_pj: float = 20.0
    sram_64_bits_pj: float = 26.0
    dram_64_bits_pj: float = 1200.0
    idle_pe_pj: float = 0.07
    """For each cycle in which a PE does no useful MAC, besides its clock and its leakage."""
    pe_clock_pj: float = 0.5
    """For each PE and cycle, since no clock is gated."""
    edge_clock_pj: float = 10.0
    """For the rest of a core, in each cycle and for each of its array's rows and columns."""
    pe_leakage_uw: float = 9.0
    edge_leakage_uw: float = 180.0
    sram_kib_leakage_uw: float = 206.0
    clock_mhz: float = 1000.0
    """For how long a cycle leaks, where no other clock is given."""

    def __post_init__(self) -> None:
        for key, cost in asdict(self).items():
            if key == "clock_mhz" and as_clock(cost):
                continue
            is_number = isinstance(cost, int | float) and not isinstance(cost, bool)
            if not (is_number and 0 <= cost <= _MAX_PJ):
                raise InputError(
                    f"{key} = {reprlib.repr(cost)} is not allowed: "
                    f"it must be a number from 0 to {_MAX_PJ:g}"
                )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a TOML file that has any of these keys at its top level."""
        data = read_file(path := as_path(path))
        try:
            costs = tomllib.loads(data.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not TOML: {error}") from error
        keys = [field.name for field in fields(cls)]
        if unknown := [key for key in costs if key not in keys]:
            raise InputError(f"{path} has the unknown key {unknown[0]!r}: use {', '.join(keys)}")
        return cls(**costs)


EnergyTableLike = EnergyTable | str | PathLike[str] | None


def as_energy_table(given: EnergyTableLike, clock_mhz: float | None = None) -> EnergyTable:
    """A table, that of a TOML file, or the default. A clock replaces the table's own."""
    if isinstance(given, str | PathLike):
        given = EnergyTable.load(given)
    if not isinstance(given, EnergyTable | None):
        raise InputError(f"energy must be an EnergyTable or a path, not {type(given).__name__}")
    table = given or EnergyTable()
    return table if clock_mhz is None else replace(table, clock_mhz=clock_mhz)


@dataclass(frozen=True, kw_only=True)
class Energy:
    """An estimate, in picojoules. `total_pj` is the sum of the `PARTS`."""

    total_pj: float
    arithmetic_pj: float
    """Of the arrays' useful MACs."""
    idle_pj: float
    """Of the data that passes through PEs in their other cycles."""
    vector_pj: float
    sram_pj: float
    dram_pj: float
    clock_pj: float
    leakage_pj: float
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
        cycles: int = 0,
        macs: int,
        sram_bytes: int,
        dram_bytes: int,
        vector_elements: int = 0,
    ) -> Self:
        """Price the counts of a run."""
        operations = _OPERATIONS_PER_MAC * macs
        each = table.float_operation_pj if config.format.is_float else table.integer_operation_pj
        vector_operations = _OPERATIONS_PER_ELEMENT * vector_elements
        edges = config.cores * (config.rows + config.cols)
        sram_kib = config.cores * (config.scratchpad_kib + config.accumulator_kib)
        leakage_uw = (
            config.pes * table.pe_leakage_uw
            + edges * table.edge_leakage_uw
            + sram_kib * table.sram_kib_leakage_uw
        )
        parts = {
            "arithmetic_pj": operations * each,
            "idle_pj": max(config.pes * cycles - macs, 0) * table.idle_pe_pj,
            "vector_pj": vector_operations * table.integer_operation_pj,
            "sram_pj": sram_bytes / _WORD_BYTES * table.sram_64_bits_pj,
            "dram_pj": dram_bytes / _WORD_BYTES * table.dram_64_bits_pj,
            "clock_pj": cycles * (config.pes * table.pe_clock_pj + edges * table.edge_clock_pj),
            # A microwatt for a microsecond is a picojoule.
            "leakage_pj": leakage_uw * cycles / table.clock_mhz,
        }
        return cls(
            total_pj=sum(parts.values()),
            **parts,
            operations=operations,
            vector_operations=vector_operations,
            sram_bytes=sram_bytes,
            dram_bytes=dram_bytes,
            table=table,
        )

    def __add__(self, other: Self) -> Self:
        """That of two runs that were priced by one table."""
        names = (field.name for field in fields(self) if field.name != "table")
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})

    def __str__(self) -> str:
        parts = ((label, getattr(self, name)) for name, label in PARTS.items())
        listed = ", ".join(f"{label} {joules(part)}" for label, part in parts if part)
        return f"{joules(self.total_pj)}: {listed}" if listed else joules(self.total_pj)


def joules(picojoules: float) -> str:
    """An energy in the largest unit that it fills."""
    for unit, scale in ("J", 1e12), ("mJ", 1e9), ("µJ", 1e6), ("nJ", 1e3):
        if picojoules >= scale:
            return f"{picojoules / scale:,.1f} {unit}"
    return f"{picojoules:.1f} pJ"
