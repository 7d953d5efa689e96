"""The model's main memory, which costs only the pages that are touched."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.errors import InputError

__all__ = ["MainMemory"]

_PAGE_BYTES = 1 << 20


class MainMemory:
    """The bytes at `addresses`, which start as garbage from `seed`."""

    def __init__(self, addresses: range, seed: int = 0) -> None:
        self.addresses = addresses
        self._garbage = np.frombuffer(np.random.default_rng(seed).bytes(_PAGE_BYTES), np.uint8)
        self._pages: dict[int, NDArray[np.uint8]] = {}

    def holds(self, first: int, last: int) -> bool:
        """Whether every address from `first` to `last` exists."""
        return self.addresses.start <= first and last < self.addresses.stop

    def read(self, address: int, size: int) -> bytes:
        """Return consecutive bytes."""
        return b"".join(piece.data for piece in self._pieces(address, size))

    def write(self, address: int, data: bytes) -> None:
        """Replace consecutive bytes."""
        rest = np.frombuffer(data, np.uint8)
        for piece in self._pieces(address, rest.size):
            piece[:], rest = rest[: piece.size], rest[piece.size :]

    def gather(self, addresses: NDArray[np.uint64]) -> NDArray[np.uint8]:
        """Return the byte at each address."""
        data = np.empty(addresses.size, np.uint8)
        for page, run in self._runs(addresses):
            data[run] = page[addresses[run] % _PAGE_BYTES]
        return data

    def scatter(self, addresses: NDArray[np.uint64], data: NDArray[np.uint8]) -> None:
        """Write a byte at each address, in order."""
        for page, run in self._runs(addresses):
            page[addresses[run] % _PAGE_BYTES] = data[run]

    def _page(self, number: int) -> NDArray[np.uint8]:
        if number not in self._pages:
            self._pages[number] = self._garbage.copy()
        return self._pages[number]

    def _pieces(self, address: int, size: int) -> Iterator[NDArray[np.uint8]]:
        if size and not self.holds(address, address + size - 1):
            raise InputError(
                f"{size:,} bytes at {address:#x} lie outside the memory, which is "
                f"{self.addresses.start:#x} to {self.addresses.stop:#x}"
            )
        while size:
            number, offset = divmod(address, _PAGE_BYTES)
            piece = self._page(number)[offset : offset + size]
            yield piece
            address, size = address + piece.size, size - piece.size

    def _runs(self, addresses: NDArray[np.uint64]) -> Iterator[tuple[NDArray[np.uint8], slice]]:
        """Each run of addresses that stays within one page, with that page."""
        numbers = addresses // _PAGE_BYTES
        stops = [*np.flatnonzero(numbers[1:] != numbers[:-1]) + 1, numbers.size]
        for start, stop in zip([0, *stops], stops, strict=False):
            if start < stop:
                yield self._page(int(numbers[start])), slice(start, stop)
