import numpy as np
import pytest

from systolica.workloads.reference import reference_matmul


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((1025, 3), (3, 1030)),
        ((2, 2049), (2049, 3)),
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 5), (4, 5, 1)),
        ((3, 0), (0, 2)),
        ((0,), (0,)),
        ((0, 2, 3), (3, 4)),
    ],
)
def test_it_equals_the_product_in_integers(int8, a_shape, b_shape):
    a, b = int8(*a_shape), int8(*b_shape)
    c, wrapped = reference_matmul(a, b)
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b, strict=True)
    assert wrapped == 0


def test_sums_wrap_in_both_directions_and_are_counted():
    k = 200_001
    b = np.tile(np.array([127, -128, 1], np.int8), (k, 1))
    c, wrapped = reference_matmul(np.full(k, 127, np.int8), b)
    assert c.tolist() == [127 * 127 * k - 2**32, 2**32 - 127 * 128 * k, 127 * k]
    assert wrapped == 2
