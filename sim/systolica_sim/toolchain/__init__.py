"""Simulators: from `PATH` when they are new enough, and otherwise installed into the cache."""

from .search import (
    ICARUS,
    VERILATOR,
    Tool,
    Toolchain,
    find,
    verilator_command,
    verilator_compiler,
    verilator_root,
)

__all__ = [
    "ICARUS",
    "VERILATOR",
    "Tool",
    "Toolchain",
    "find",
    "verilator_command",
    "verilator_compiler",
    "verilator_root",
]
