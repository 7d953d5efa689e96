import pytest
from hypothesis import given
from hypothesis import strategies as st

from systolica import CapacityError
from systolica.runtime.memory.allocator import Allocator


@given(st.lists(st.tuples(st.integers(0, 40), st.booleans()), max_size=30), st.randoms())
def test_blocks_never_overlap_and_all_memory_comes_back(requests, random):
    allocator, blocks = Allocator("it", range(3, 260), 4), []
    for size, release in requests:
        if size <= allocator.available():
            blocks.append(allocator.allocate(size))
            assert len(blocks[-1].addresses) >= size and not blocks[-1].addresses.start % 4
        if release and blocks:
            blocks.pop(random.randrange(len(blocks))).free()
        held = [address for block in blocks for address in block.addresses]
        assert len(held) == len(set(held))
    blocks.clear()
    assert allocator.available() == 256


def test_a_block_stays_within_the_part_that_was_asked_for():
    allocator = Allocator("the store", range(64), 4)
    block = allocator.allocate(5, range(16, 32))
    assert block.addresses == range(16, 24)
    with pytest.raises(CapacityError, match=r"9 bytes .* that part of the store: .* has 8"):
        allocator.allocate(9, range(16, 32))
