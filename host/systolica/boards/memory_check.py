"""A quick check of a board's memory, and what its wrong words point to."""

import random
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from systolica_hw.spec.batch import ReadMemory, WriteMemory, perform
from systolica_hw.spec.link import Link

from ..errors import DeviceError

__all__ = ["check_memory", "find_fault", "listed"]

_WORD = np.dtype("<u4")
_SWINGS = 0, 0xFFFF_FFFF, 0x0000_FFFF, 0xFFFF_0000, 0x5555_AAAA, 0xAAAA_5555, 0x00FF_00FF
"""All lines switch at once, together and against their neighbours."""
_BLOCK_WORDS = 64
_RETIME = "Build again with {} --sdram-delay or {} --clock"


def check_memory(link: Link) -> None:
    """Raise if `find_fault` finds one."""
    if fault := find_fault(link):
        raise DeviceError(f"the board's memory is faulty: {fault}. `systolica selftest` says more")


def find_fault(link: Link) -> str | None:
    """Try every data line and address line with under a hundred words, which it overwrites."""
    noise = random.Random(0)
    block = [*_SWINGS, *(1 << bit for bit in range(32))]
    block += [noise.getrandbits(32) for _ in range(_BLOCK_WORDS - len(block))]
    far = range((4 * _BLOCK_WORDS).bit_length() - 1, (link.memory.stop - 1).bit_length())
    places = {0: block} | {1 << bit: [noise.getrandbits(32)] for bit in far}
    writes = [WriteMemory(at, np.array(words, _WORD).tobytes()) for at, words in places.items()]
    reads = [ReadMemory(each.address, len(each.data)) for each in writes]

    written = np.frombuffer(b"".join(each.data for each in writes), _WORD)
    found = np.frombuffer(b"".join(perform(link, [*writes, *reads])), _WORD)
    if (found == written).all():
        return None
    if np.isin(found, written).all() and len(set(found.tolist())) > 1:
        addresses = [at + 4 * n for at, words in places.items() for n in range(len(words))]
        return _address_fault(dict(zip(addresses, found.tolist(), strict=True)))
    again = np.frombuffer(b"".join(perform(link, reads)), _WORD)
    return _data_fault(written, found, steady=bool((found == again).all()))


def listed(noun: str, numbers: Iterable[int]) -> str:
    """Such as "bit 3", or "bits 3, 4 and 7"."""
    *others, last = map(str, numbers)
    return f"{noun}s {', '.join(others)} and {last}" if others else f"{noun} {last}"


def _address_fault(words: Mapping[int, int]) -> str:
    """Every word is whole, but some were found at another's address."""
    bits = {at.bit_length() - 1: word for at, word in words.items() if at.bit_count() == 1}
    advice = (
        "Look for an open or shorted pin, of which each carries a bit of the column and one of the "
        "row, or for a chip that is smaller than the board's description says"
    )
    if stuck := [bit for bit, word in bits.items() if word == words[0]]:
        return f"stuck {listed('address bit', stuck)}: different addresses reach one word. {advice}"
    joined = [bit for bit, word in bits.items() if list(bits.values()).count(word) > 1]
    which = f"joined {listed('address bit', joined)}" if joined else "wrong addresses"
    return f"{which}: different addresses reach one word. {advice}"


def _data_fault(written: NDArray[Any], found: NDArray[Any], *, steady: bool) -> str:
    wanted, seen = ((words[:, None] >> np.arange(32) & 1) for words in (written, found))
    wrong = (wanted != seen).any(axis=0)
    stuck = (seen == seen[0]).all(axis=0)
    if stuck.all():
        return (
            f"every word reads {found[0]:#010x}, so the memory does not answer. Check its clock, "
            "its power, and the pins in the board's description"
        )
    if (found == (written >> 24) * 0x0101_0101).all():
        return (
            "writing a byte changes its whole word, so the byte masks have no effect. If the board "
            "ties them low, give its SdramChip byte_masks=False"
        )
    # A word crosses a narrow memory's pins in parts. Off by a cycle, one stands in for another.
    for width in 16, 8:
        if (seen[:, width:] == wanted[:, :-width]).all(axis=0).any():
            advice = _RETIME.format("a shorter", "a slower")
            return f"late read data: it reaches the FPGA after the edge that samples it. {advice}"
        if (seen[:, :-width] == wanted[:, width:]).all(axis=0).any():
            advice = _RETIME.format("a longer", "a faster")
            return f"early read data: it is gone before the edge that samples it. {advice}"
    if (stuck == wrong).all():
        levels = ((level, stuck & (seen[0] == level)) for level in (0, 1))
        which = " and ".join(f"{_lines(bits)} at {level}" for level, bits in levels if bits.any())
        return f"stuck {which}. Look for an open or shorted pin, or a wrong one in the description"
    if not steady:
        return (
            f"unsteady {_lines(wrong)}: the same word reads differently twice, as when read data "
            f"is late or early, or a pin is open. {_RETIME.format('another', 'another')}"
        )
    return (
        f"wrong {_lines(wrong)}, alike in every read. Look for pins that are shorted together, or "
        "for writes that miss the chip's clock"
    )


def _lines(bits: NDArray[Any]) -> str:
    """Bits of a 32-bit word, as the pins of a narrower memory if they repeat as its parts do."""
    if bits.all():
        return "data bits, all 32"
    within = listed("bit", np.flatnonzero(bits).tolist())
    for width in 8, 16:
        if (bits.reshape(-1, width) == bits[:width]).all():
            pins = listed("data bit", np.flatnonzero(bits[:width]).tolist())
            return f"{pins} of {width} ({within} of each word)"
    return f"data {within}"
