"""Released names, which now live in `systolica_hw.spec.memory_model`."""

from systolica_hw.spec.memory_model import (
    MAX_BURSTS,
    MAX_LATENCY,
    PAGE_BYTES,
    MemoryModel,
    Response,
)

__all__ = ["MAX_BURSTS", "MAX_LATENCY", "PAGE_BYTES", "MemoryModel", "Response"]
