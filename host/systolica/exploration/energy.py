"""A workload's energy, from its totals and without a trace."""

from systolica_hw.spec.config import Config

from ..analysis.dataflows import dataflow
from ..analysis.energy import Energy, EnergyTable
from .point import Performance

__all__ = ["estimate_energy"]


def estimate_energy(table: EnergyTable, config: Config, performance: Performance) -> Energy:
    """As `analyze` would, but with the SRAM traffic of whole tiles in place of a count of it."""
    dram = performance.bytes_read + performance.bytes_written
    # Whatever crosses the bus also passes through a memory once.
    sram = dram + round(performance.macs * _array_bytes_per_mac(config))
    return Energy.of(table, config, macs=performance.macs, sram_bytes=sram, dram_bytes=dram)


def _array_bytes_per_mac(config: Config) -> float:
    """The on-chip traffic of one wavefront, divided by its `rows × cols` MACs.

    The wavefront takes an element of A for each row, and `column_bytes` for each column.
    """
    element_bytes = config.format.bits / 8
    return element_bytes / config.cols + dataflow(config).column_bytes / config.rows
