"""What wrong words are taken to mean. test_sdram has faults in the simulated chip."""

import random

import pytest

from systolica.boards.memory_check import find_fault


class Memory:
    """Words, with a function on the way to each address, and one on the way in and out."""

    memory = range(1 << 20)

    def __init__(self, place=int, store=int, load=int):
        self.words, self.place, self.store, self.load = {}, place, store, load

    def write_memory(self, address, data):
        for at in range(0, len(data), 4):
            word = int.from_bytes(data[at : at + 4], "little")
            self.words[self.place(address + at)] = self.store(word)

    def read_memory(self, address, size):
        words = (self.load(self.words[self.place(at)]) for at in range(address, address + size, 4))
        return b"".join((word % (1 << 32)).to_bytes(4, "little") for word in words)


def noise(bits, generator=random.Random(0)):  # noqa: B008
    return generator.getrandbits(bits)


def test_a_sound_memory_has_no_fault():
    assert find_fault(Memory()) is None


@pytest.mark.parametrize("bit", range(2, 20))
def test_every_address_bit_is_tried(bit):
    assert f"stuck address bit {bit}:" in find_fault(Memory(place=lambda at: at | 1 << bit))


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ({"load": lambda word: word & ~(1 << 30)}, "stuck data bit 30 at 0"),
        ({"load": lambda word: word | 0x0020_0020}, "stuck data bit 5 of 16 (bits 5 and 21 of"),
        ({"load": lambda word: word & ~1 | 6}, "data bit 0 at 0 and data bits 1 and 2 at 1"),
        ({"load": lambda word: -1}, "every word reads 0xffffffff"),
        ({"load": lambda word: word << 16 | noise(16)}, "late read data"),
        ({"load": lambda word: word << 8 | noise(8)}, "late read data"),
        ({"load": lambda word: word & ~(1 << 19) | (word & 8) << 16}, "late read data"),
        ({"load": lambda word: word >> 16 | noise(16) << 16}, "early read data"),
        ({"load": lambda word: word ^ noise(1) << 7}, "unsteady data bit 7"),
        ({"load": lambda word: noise(32)}, "unsteady data bits, all 32"),
        ({"store": lambda word: (word >> 24) * 0x0101_0101}, "byte_masks=False"),
        ({"store": lambda word: word | 3 if word & 3 else word}, "wrong data bits 0 and 1"),
        ({"place": lambda at: at | 0x3000 if at & 0x3000 else at}, "address bits 12 and 13"),
        ({"place": lambda at: at % (1 << 18)}, "stuck address bits 18 and 19"),
    ],
)
def test_a_fault_is_named(fault, finding):
    assert finding in find_fault(Memory(**fault))
