import numpy as np
import pytest

from systolica.ops import reference
from systolica.ops.reference import reference_conv2d, reference_matmul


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


@pytest.mark.parametrize(
    ("groups", "stride", "padding", "dilation"),
    [
        (1, (1, 1), ((0, 0), (0, 0)), (1, 1)),
        (2, (2, 3), ((1, 0), (2, 4)), (1, 1)),
        (4, (1, 2), ((0, 3), (0, 0)), (2, 3)),
    ],
)
def test_a_convolution_equals_its_definition(int8, monkeypatch, groups, stride, padding, dilation):
    monkeypatch.setattr(reference, "_BLOCK_ELEMENTS", 200)
    x, w = int8(2, 7, 6, 4), int8(8, 3, 2, 4 // groups)
    y, wrapped = reference_conv2d(x, w, stride, padding, dilation)

    padded = np.pad(x.astype(int), [(0, 0), *padding, (0, 0)])
    tops = range(0, padded.shape[1] - 2 * dilation[0], stride[0])
    lefts = range(0, padded.shape[2] - dilation[1], stride[1])
    expected = np.zeros((2, len(tops), len(lefts), 8), np.int32)
    for image, row, column, f in np.ndindex(expected.shape):
        for i, j, c in np.ndindex(w.shape[1:]):
            pixel = padded[image, tops[row] + i * dilation[0], lefts[column] + j * dilation[1]]
            first = f // (8 // groups) * (4 // groups)
            expected[image, row, column, f] += pixel[first + c] * w[f, i, j, c]
    np.testing.assert_array_equal(y, expected, strict=True)
    assert wrapped == 0


def test_a_convolutions_sums_wrap_and_are_counted():
    x = np.full((1, 1, 1, 131_072), -128, np.int8)
    y, wrapped = reference_conv2d(x, x, (1, 1), ((0, 1), (0, 0)), (1, 1))
    assert (y.ravel().tolist(), wrapped) == ([-(2**31), 0], 1)
