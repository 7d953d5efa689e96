"""Attention as one pipeline of tiles, whose scores never leave the chip."""

from .op import Attention
from .problem import Problem, Scales

__all__ = ["Attention", "Problem", "Scales"]
