"""What an analysis must know of each dataflow."""

from dataclasses import dataclass

from systolica_hw.spec.config import Config

__all__ = ["Dataflow", "dataflow"]


@dataclass(frozen=True, kw_only=True)
class Dataflow:
    """How work crosses one configuration's array."""

    qualifier: str
    """What a heading adds to the array's size and type. The default dataflow needs nothing."""
    row_axis: str
    """The dimension of a product that lies along the rows."""
    crossing_cycles: int
    """From a wavefront's MAC in the first PE to its MAC in the last."""
    diagonal_pes: int
    """The PEs that a wavefront of a depthwise product uses."""
    reports_conflicts: bool
    """The matrix engine's activity tells a bank conflict from any other wait for weights."""
    holds_sums: bool
    """Sums stay in the PEs, so a tile lasts as long as K and must drain before the next."""
    column_bytes: float
    """The on-chip memory traffic that one wavefront causes for each column of the array."""


def dataflow(config: Config) -> Dataflow:
    """The facts for a configuration."""
    across = config.cols // config.cell_cols - 1
    if config.dataflow == "os":
        return Dataflow(
            qualifier="output-stationary",
            row_axis="M",
            crossing_cycles=config.rows - 1 + across,
            diagonal_pes=config.rows,
            reports_conflicts=True,
            holds_sums=True,
            # An element of B enters each column.
            column_bytes=config.format.bits / 8,
        )
    return Dataflow(
        qualifier="",
        row_axis="K",
        crossing_cycles=(config.rows - 1) * config.adder_latency + across,
        diagonal_pes=min(config.rows, config.cols),
        reports_conflicts=False,
        holds_sums=False,
        # Each column's sum is read from the accumulator and written back.
        column_bytes=2 * config.format.sum_bytes,
    )
