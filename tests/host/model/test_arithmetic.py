import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from systolica.model.arithmetic import product, rescale

INT8 = st.integers(-128, 127)


@given(
    st.integers(-(2**31), 2**31 - 1),
    st.integers(0, 2**31 - 1),
    st.integers(0, 63),
    INT8,
    st.tuples(INT8, INT8),
    st.booleans(),
)
@example(2**31 - 1, 2**31 - 1, 63, 0, (-128, 127), True)
@example(-(2**31), 2**31 - 1, 62, 0, (-128, 127), True)
@example(-3, 1, 1, 0, (-128, 127), False)
@example(5, 3, 0, 0, (-128, 127), False)
@example(1, 2**30, 32, 0, (-128, 127), True)
@example(-2, 2**30, 32, 0, (-128, 127), True)
def test_rescale_equals_the_definition_in_unbounded_integers(
    value, multiplier, shift, zero_point, clamp, double
):
    scaled = value * multiplier + (1 << shift >> 1)
    if double and shift > 31:
        scaled += 2**30 if value >= 0 else -(2**30)
    expected = min(max((scaled >> shift) + zero_point, clamp[0]), clamp[1])
    options = {"zero_point": zero_point, "clamp": clamp, "double_round": double}
    assert rescale(value, multiplier, shift, **options) == expected


def test_sums_wrap_as_int32():
    a = np.full((1, 131072), -128, np.int8)
    assert product(a[:, 1:], a.T[1:]) == 2**31 - 2**14
    assert product(a, a.T) == -(2**31)
