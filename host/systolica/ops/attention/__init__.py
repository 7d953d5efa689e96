"""Attention as one pipeline of tiles, whose scores never leave the chip."""

from .op import Attention
from .problem import Problem
from .scales import Scales

__all__ = ["Attention", "Problem", "Scales"]
