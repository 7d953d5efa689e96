"""A controller for single-data-rate SDRAM."""

from .chip import SdramChip
from .controller import Sdram

__all__ = ["Sdram", "SdramChip"]
