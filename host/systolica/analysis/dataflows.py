"""What an analysis must know of each dataflow."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.config import Config

__all__ = ["Dataflow", "dataflow", "pe_delays"]


@dataclass(frozen=True, kw_only=True)
class Dataflow:
    """How work crosses one configuration's array."""

    qualifier: str
    """What a heading adds to the array's size and type. The default dataflow needs nothing."""
    row_axis: str
    """The dimension of a product that lies along the rows."""
    crossing_cycles: int
    """From a wavefront's MAC in the first PE to its MAC in the last."""
    row_cycles: int
    """From a wavefront's MAC in one row to its MAC in the next."""
    reports_conflicts: bool
    """The matrix engine's activity tells a bank conflict from any other wait for weights."""
    holds_sums: bool
    """Sums stay in the PEs, so a tile lasts as long as K and must drain before the next."""


def dataflow(config: Config) -> Dataflow:
    """The facts for a configuration."""
    across = config.cols // config.cell_cols - 1
    if config.dataflow == "os":
        return Dataflow(
            qualifier="output-stationary",
            row_axis="M",
            crossing_cycles=config.rows - 1 + across,
            row_cycles=1,
            reports_conflicts=True,
            holds_sums=True,
        )
    return Dataflow(
        qualifier="",
        row_axis="K",
        crossing_cycles=(config.rows - 1) * config.adder_latency + across,
        row_cycles=config.adder_latency,
        reports_conflicts=False,
        holds_sums=False,
    )


def pe_delays(config: Config) -> NDArray[np.intp]:
    """By row and column, the cycles from a wavefront's MAC in the first PE to its MAC there."""
    down = np.arange(config.rows) * dataflow(config).row_cycles
    return np.add.outer(down, np.arange(config.cols) // config.cell_cols)
