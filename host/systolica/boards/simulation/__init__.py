"""A whole board in Verilator, reached as a real one is: through a serial port."""

from .board import SimulatedBoard
from .design import Design
from .faults import SdramFaults
from .noise import Noise

__all__ = ["Design", "Noise", "SdramFaults", "SimulatedBoard"]
