"""How a product is tiled: its shapes → a schedule → a plan → actions → calls of the stream API."""

from .shapes import Conv2d, Gemm, Operator
from .steps import Schedule
from .structure import RUN, STEP, ScheduleError, Staging

__all__ = ["RUN", "STEP", "Conv2d", "Gemm", "Operator", "Schedule", "ScheduleError", "Staging"]
