"""Simulators: from `PATH` when they are new enough, and otherwise installed into the cache."""

from .search import (
    ICARUS,
    TOOLS,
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
    "TOOLS",
    "VERILATOR",
    "Tool",
    "Toolchain",
    "find",
    "verilator_command",
    "verilator_compiler",
    "verilator_root",
]
