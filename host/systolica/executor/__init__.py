"""Jobs spread over this computer's cores, or over a Dask cluster, through one interface."""

from .interface import Attempt, Executor
from .local import cores, execute
from .selection import checked_jobs, open_executor

__all__ = ["Attempt", "Executor", "checked_jobs", "cores", "execute", "open_executor"]
