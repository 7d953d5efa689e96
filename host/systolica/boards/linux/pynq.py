"""The link through PYNQ's `MMIO` and `allocate`. PYNQ itself is never imported."""

from typing import Any

import numpy as np

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.registers import ADDRESS_BITS

from .mapped import MappedLink

__all__ = ["PynqLink"]


class PynqLink(MappedLink):
    """A `Link` through a `pynq.MMIO` of the registers and a buffer from `pynq.allocate`.

    The buffer becomes the device's main memory, and may be cacheable. It stays the caller's, to be
    freed once the link is closed. Waiting polls the registers.
    """

    def __init__(self, mmio: Any, buffer: Any) -> None:
        # An overlay's attribute is a driver, which holds the MMIO.
        mmio = getattr(mmio, "mmio", mmio)
        if not all(hasattr(mmio, name) for name in ("read", "write", "length")):
            raise InputError(f"mmio must be a pynq.MMIO, not {type(mmio).__name__}")
        if mmio.length < 1 << ADDRESS_BITS:
            raise InputError(
                f"the MMIO has {mmio.length:,} bytes, but the registers take {1 << ADDRESS_BITS:,}"
            )
        address = getattr(buffer, "device_address", None)
        if address is None or not isinstance(buffer, np.ndarray):
            raise InputError(
                f"buffer must come from pynq.allocate: this {type(buffer).__name__} has no "
                "device_address"
            )
        if not buffer.flags.c_contiguous:
            raise InputError("buffer must be contiguous: give all of it, or one run of its rows")
        self._mmio = mmio
        self._buffer: Any = buffer.reshape(-1).view(np.uint8)
        super().__init__(self._buffer.data, int(address))

    def _read_register(self, offset: int) -> int:
        return int(self._mmio.read(offset))

    def _write_register(self, offset: int, value: int) -> None:
        self._mmio.write(offset, value)

    def _flush(self, part: slice) -> None:
        self._buffer[part].flush()

    def _invalidate(self, part: slice) -> None:
        self._buffer[part].invalidate()

    def _release(self) -> None:
        self._mmio = self._buffer = None
