"""Released names, which now live in `systolica_hw.support.progress`."""

from systolica_hw.support.progress import Reporter, Task, notice, reporting, task

__all__ = ["Reporter", "Task", "notice", "reporting", "task"]
