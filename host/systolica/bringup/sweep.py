"""Trying every bit of main memory at both levels, in bursts at full speed.

The line would take minutes for that, so the accelerator does it. It fills memory with products of
small operands, and then sums each row of bytes with odd weights, which no single wrong byte
survives. Sums that are small and of either sign switch all data lines at once.
"""

import random
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.geometry import floor_pow2
from systolica_hw.spec.link import Link
from systolica_hw.support import progress

from ..boards.memory_check import listed
from ..device import Device
from ..errors import DeviceError
from ..runtime.memory.memories import dense_layout
from ..runtime.memory.views import Buffer

__all__ = ["sweep_memory"]

_DEPTH = 4
_MOST_SIDE, _LEAST_SIDE = 512, 32
"""A block has at most as many rows as a row has words."""
_PIECE_BYTES = 1 << 16


def sweep_memory(dev: Device, link: Link) -> str:
    """Raise at the first wrong byte, and say what it points to."""
    blocks = list(_blocks(dev))
    edges = [link.memory.start, *(n for each in blocks for n in _ends(each)), link.memory.stop]
    rest = list(filter(None, map(range, edges[::2], edges[1::2])))
    with progress.task("Writing and reading all memory", 4 * (len(blocks) + len(rest))) as task:
        for inverse in False, True:
            # All is written before any is read, so that words have to last, and to stay apart.
            for part in rest:
                link.write_memory(part.start, _noise(part, inverse))
                task.advance()
            for part in rest:
                _compare(link, part.start, _noise(part, inverse))
                task.advance()
            for block in blocks:
                dev.matmul(*_operands(block, inverse), out=block)
                task.advance()
            for block in blocks:
                _check(dev, link, block, inverse)
                task.advance()
    for block in blocks:
        block.free()
    slow = sum(map(len, rest))
    return f"all {len(link.memory):,} bytes at both levels, {len(link.memory) - slow:,} in bursts"


def _blocks(dev: Device) -> Iterator[Buffer]:
    """As much memory as leaves room for the operands. Only int8 can read any byte as a number."""
    side = min(max(floor_pow2(int(dev.available() ** 0.5) // 8), _LEAST_SIDE), _MOST_SIDE)
    spare = (4 * _DEPTH + 12) * side * dev.config.alignment + 512
    if dev.config.dtype != "int8" or dev.available() <= spare:
        return
    with dev.empty(spare, np.uint8):
        while rows := min(dev.available() // (4 * side), side):
            yield dev.empty((rows, side), np.int32)


def _ends(block: Buffer) -> tuple[int, int]:
    return block.address, block.address + 4 * block.size


def _noise(part: range, inverse: bool) -> bytes:
    data = np.frombuffer(random.Random(part.start).randbytes(len(part)), np.uint8)
    return (~data if inverse else data).tobytes()


def _operands(block: Buffer, inverse: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """Their product with `inverse` is minus that without, less one: each bit is the other."""
    generator, (rows, side) = np.random.default_rng(block.address), block.shape
    a, b = (
        generator.integers(-127, 128, size, np.int8) for size in [(rows, _DEPTH), (_DEPTH, side)]
    )
    a[:, -1], b[-1] = inverse, 1
    return -a if inverse else a, b


def _check(dev: Device, link: Link, block: Buffer, inverse: bool) -> None:
    a, b = _operands(block, inverse)
    expected = (a.astype("<i4") @ b).astype("<i4").view(np.int8)
    weights = np.random.default_rng(0).integers(-128, 128, (expected.shape[1], 1), np.int8) | 1
    layout, _ = dense_layout(expected.shape, expected.dtype, dev.config.alignment)
    sums = dev.matmul(Buffer(block._storage, layout, expected.dtype), weights).numpy()
    for row in np.flatnonzero(sums != expected.astype(np.int32) @ weights)[:1]:
        address = block.address + int(row) * expected.shape[1]
        _compare(link, address, expected[row].tobytes(), by_device=True)
        raise DeviceError(
            f"the row at {address:#x} reads rightly a byte at a time, but not in bursts, which "
            "points to marginal read timing or weak power. Build again with another --sdram-delay "
            "or --clock. If that changes nothing, the array itself is wrong"
        )


def _compare(link: Link, address: int, expected: bytes, *, by_device: bool = False) -> None:
    for start in range(0, len(expected), _PIECE_BYTES):
        wanted = np.frombuffer(expected[start : start + _PIECE_BYTES], "<u4")
        found = np.frombuffer(link.read_memory(address + start, wanted.nbytes), "<u4")
        if (found != wanted).any():
            _explain(address + start, wanted, found, by_device)


def _explain(address: int, wanted: NDArray[Any], found: NDArray[Any], by_device: bool) -> NoReturn:
    first, *others = np.flatnonzero(wanted != found).tolist()
    flipped = int(wanted[first] ^ found[first])
    bits = listed("bit", (bit for bit in range(32) if flipped >> bit & 1))
    writer = "the timing of bursts, or the array" if by_device else "or a noisy supply"
    cause = f"missed refreshes, {writer}" if others else "a bad cell in the chip"
    raise DeviceError(
        f"the word at {address + 4 * first:#x} reads {found[first]:#010x}, not "
        f"{wanted[first]:#010x} ({bits}), and {len(others):,} more of the {len(wanted):,} around "
        f"it are wrong. The pins work, so this points to {cause}"
    )
