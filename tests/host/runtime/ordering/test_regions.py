import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from systolica import Config, Load, Matmul, Space, Store
from systolica.runtime.ordering.regions import Region, regions

STEPS = st.lists(st.tuples(st.integers(0, 24), st.integers(1, 5)), min_size=1, max_size=4)
BOXES = st.tuples(st.integers(0, 40), STEPS)


def region(start, steps, space=None):
    return Region.box(space, start, *zip(*steps, strict=True), writes=True)


def members(start, steps):
    axes = [[index * stride for index in range(size)] for stride, size in steps]
    return {start + sum(offsets) for offsets in itertools.product(*axes)}


@settings(max_examples=400)
@given(BOXES, BOXES)
def test_overlap_is_exact(one, other):
    assert region(*one).overlaps(region(*other)) == bool(members(*one) & members(*other))


def test_neighbouring_blocks_of_a_large_matrix_are_apart():
    left, right = (region(start, [(1, 64), (10**6, 60000)]) for start in (0, 64))
    assert not left.overlaps(right)


def test_a_search_that_runs_long_assumes_an_overlap():
    even, odd = region(0, [(6, 60000), (1000, 60000)]), region(10**7 + 1, [(14, 60000)])
    assert even.overlaps(odd)


def test_memories_are_apart():
    assert not region(0, [(1, 8)], Space.BIAS).overlaps(region(0, [(1, 8)], Space.SHIFT))


def test_a_stride_that_wraps_steps_backwards():
    _, source = regions(Load(address=64, shape=(4, 3, 1, 1), strides=(2**32 - 16, 0, 0)), Config())
    assert (source.start, source.steps) == (32, ((1, 4), (16, 3)))


def test_a_run_that_wraps_may_touch_anything():
    _, target = regions(Store(address=2**32 - 2, shape=(4, 1, 1, 1)), Config())
    assert (target.start, target.stop) == (0, 2**32)


@pytest.mark.parametrize(
    ("dtype", "by_rows", "by_columns"),
    [("int4", [2, 3, 20], [2, 4, 20]), ("int16", [6, 10, 40], [6, 12, 40])],
)
def test_a_product_touches_the_bytes_of_its_format(dtype, by_rows, by_columns):
    for transposed, stops in enumerate([by_rows, by_columns]):
        command = Matmul(k=(3, 2, 1), n=5, transpose_b=bool(transposed))
        assert [each.stop for each in regions(command, Config(dtype=dtype))] == stops
