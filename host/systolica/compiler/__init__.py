"""The compiler: a graph → passes → an `Executable`. `pipeline.py` is the place to start reading.

`schedule` says how a product is tiled, `cost` is the timing model, and `search` chooses a schedule
with it.
"""

from .cost.replay import Prediction
from .executable import Executable
from .schedule import Conv2d, Gemm, Operator, Schedule, ScheduleError
from .search.predictor import check, default_schedule, predict

__all__ = [
    "Conv2d",
    "Executable",
    "Gemm",
    "Operator",
    "Prediction",
    "Schedule",
    "ScheduleError",
    "check",
    "default_schedule",
    "predict",
]
