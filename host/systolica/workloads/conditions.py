"""What decides a workload's time besides the accelerator, in words."""

from collections.abc import Collection

from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.spec.units import bytes_a_cycle

__all__ = ["describe_conditions"]


def describe_conditions(
    memory: MemoryModel | None,
    serial: bool,
    clock_mhz: float | None,
    *,
    without: Collection[str] = (),
) -> list[str]:
    """A phrase for each condition that is set. `without` names fields of the memory to omit."""
    parts = [f"{clock_mhz:,g} MHz"] if clock_mhz else []
    if memory and "latency" not in without:
        parts.append(f"memory latency {memory.latency:,}")
    if memory and memory.bandwidth and "bandwidth" not in without:
        rate = f" ({memory.bandwidth * clock_mhz / 1000:,.4g} GB/s)" if clock_mhz else ""
        parts.append(f"bandwidth {bytes_a_cycle(memory.bandwidth)}{rate}")
    if memory and memory.stall:
        parts.append(f"stall probability {memory.stall:g}")
    if serial:
        parts.append("one command at a time")
    return parts
