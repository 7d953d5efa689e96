"""What `systolica.analysis` offers."""

from .causes import Cause
from .energy import EnergyTable
from .measure import analyze
from .result import Analysis

__all__ = ["Analysis", "Cause", "EnergyTable", "analyze"]
