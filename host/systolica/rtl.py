"""The hardware as Amaranth components, and the cells that a design of your own can replace.

`generate`, `verify` and `Device` take a function as `cells`. It is called with one `Cell` of each
variant, and returns a `Module` that drives that cell's outputs, or `None` to leave it as it is.
"""

from systolica_hw.rtl.matrix.array import Array, OutputStationaryArray, WeightStationaryArray
from systolica_hw.rtl.matrix.output_stationary.pe import ProcessingElement as OutputStationaryPE
from systolica_hw.rtl.matrix.weight_stationary.pe import ProcessingElement as WeightStationaryPE
from systolica_hw.rtl.memory.ram import Ram
from systolica_hw.rtl.parts.block import Cell
from systolica_hw.rtl.parts.multiplier import Multiplier, PairMultiplier
from systolica_hw.rtl.parts.pipeline import delayed
from systolica_hw.rtl.top import Accelerator

__all__ = [
    "Accelerator",
    "Array",
    "Cell",
    "Multiplier",
    "OutputStationaryArray",
    "OutputStationaryPE",
    "PairMultiplier",
    "Ram",
    "WeightStationaryArray",
    "WeightStationaryPE",
    "delayed",
]
