"""The accelerator in Amaranth. `top.Accelerator` is the whole of it."""

from . import top  # noqa: F401
from .patches import Snapshot

AS_IMPORTED = Snapshot()
"""Taken before any program can have patched a part."""
