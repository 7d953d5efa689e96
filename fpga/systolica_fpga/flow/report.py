"""What a build found out, and the count of primitives in Yosys's statistics."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from systolica_hw.spec.config import Config

from ..resources import Resources

__all__ = ["Build", "CriticalPath", "read_primitives"]


@dataclass(frozen=True)
class CriticalPath:
    """The slowest way from one register to another."""

    start: str
    end: str
    logic_ns: float
    """With the registers' own delays."""
    routing_ns: float
    cells: int
    """LUTs and links of carry chains on the way."""


@dataclass(frozen=True)
class Build:
    """A design on a board. After synthesis alone it has no bitstream and no timing."""

    board: str
    config: Config
    clock_mhz: float
    seed: int
    resources: Resources
    """As Yosys counts them."""
    capacity: Resources
    warnings: tuple[str, ...]
    bitstream: Path | None = None
    fmax_mhz: float | None = None
    critical_path: CriticalPath | None = None
    placed: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each kind of site that nextpnr filled, how many of how many."""

    @property
    def macs_per_cycle(self) -> int:
        """With every PE at work."""
        return self.config.pes

    @property
    def peak_gops(self) -> float:
        """At `clock_mhz`, counting a MAC as two operations."""
        return 2 * self.macs_per_cycle * self.clock_mhz / 1e3

    @property
    def meets_timing(self) -> bool | None:
        """Whether Fmax reaches the clock."""
        return None if self.fmax_mhz is None else self.fmax_mhz >= self.clock_mhz

    def to_dict(self) -> dict[str, object]:
        """What `systolica build --json` prints."""
        return asdict(self) | {
            "config": self.config.model_dump(exclude_none=True),
            "bitstream": self.bitstream and str(self.bitstream),
            "macs_per_cycle": self.macs_per_cycle,
            "peak_gops": self.peak_gops,
            "meets_timing": self.meets_timing,
        }


def read_primitives(statistics: Path) -> dict[str, int]:
    """How many primitives of each type there are, from the output of Yosys's `stat -json`."""
    return dict(json.loads(statistics.read_text("utf-8"))["design"]["num_cells_by_type"])
