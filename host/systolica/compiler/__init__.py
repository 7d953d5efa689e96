"""The scheduling compiler: operator → schedule → plan → actions → stream commands.

The predictor times the same actions without a device, and so chooses the default schedule.
"""

from .operators import Conv2d, Gemm, Operator
from .prediction.replay import Prediction
from .predictor import check, default_schedule, predict
from .schedule import Schedule, ScheduleError

__all__ = [
    "Conv2d",
    "Gemm",
    "Operator",
    "Prediction",
    "Schedule",
    "ScheduleError",
    "check",
    "default_schedule",
    "predict",
]
