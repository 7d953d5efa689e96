"""A model as firmware, on a simulated RISC-V SoC that has the accelerator."""

from .example import example_graph
from .runner import Baseline, SocReport, run_on_soc
from .soc import SimulatedSoC

__all__ = ["Baseline", "SimulatedSoC", "SocReport", "example_graph", "run_on_soc"]
