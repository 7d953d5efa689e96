"""The `FAULT` register, as the driver reads it from a device and an analysis from a trace."""

from collections.abc import Sequence
from typing import NamedTuple

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.registers import FAULT_CORE_SHIFT, FAULT_ENGINE_SHIFT, Fault

__all__ = ["FaultSite", "first_fault"]

_FAULTS = {fault.value: fault for fault in Fault if fault}
_ENGINES = {0: None} | {engine + 1: engine for engine in Engine}


class FaultSite(NamedTuple):
    """A fault, and where it was met."""

    fault: Fault
    core: int
    """Through all chips."""
    engine: Engine | None
    """`None` if fetch, the decoder or the links met it."""

    @property
    def in_links(self) -> bool:
        """Whether it belongs to no command."""
        return self.engine is None and self.fault in (Fault.LINK, Fault.OVERFLOW)


def first_fault(words: Sequence[int], config: Config) -> FaultSite | None:
    """From each chip's register, the fault of the chip that stopped the others.

    It is `None` if no register holds a fault that this configuration can report.
    """
    sites = []
    for chip, word in enumerate(words):
        core, rest = divmod(word, 1 << FAULT_CORE_SHIFT)
        engine, code = divmod(rest, 1 << FAULT_ENGINE_SHIFT)
        if code in _FAULTS and engine in _ENGINES and core < config.cores:
            sites.append(FaultSite(_FAULTS[code], chip * config.cores + core, _ENGINES[engine]))
    return min(sites, key=lambda site: site.fault is Fault.LINK, default=None)
