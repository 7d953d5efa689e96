import pytest

import systolica as sy
from systolica.workloads import parse_workload


@pytest.mark.parametrize(
    "words",
    [
        ["2x30x4"],
        ["2X30X4"],
        ["2×30×4"],
        ["2*30*4"],
        [" 2 x 30 × 04 "],
        ["2 30 4"],
        ["2", "30", "4"],
        ["2", "x", "30", "x", "4"],
    ],
)
def test_a_shape_is_m_by_n_by_k_however_it_is_typed(words):
    (layer,) = parse_workload(*words).layers.values()
    assert (layer.name, layer.a.shape, layer.b.shape) == ("2x30x4", (2, 4), (4, 30))


@pytest.mark.parametrize(
    "text", ["64", "8x8", "8x8x8x8", "8x8x", "8xx8x8", "8x-8x8", "1.5x8x8", "1,024x8x8", "1 024x8"]
)
def test_a_malformed_shape_is_never_guessed_at(text):
    with pytest.raises(sy.InputError, match="is not a shape"):
        parse_workload(*text.split())


@pytest.mark.parametrize(
    "words", [[], [""], ["a.npy"], ["a.npy", "b.npy", "c.npy"], ["MxNxK"], ["a.csv", "b.csv"]]
)
def test_anything_else_is_told_the_forms(words):
    with pytest.raises(sy.InputError, match=r"MxNxK.*A\.npy B\.npy"):
        parse_workload(*words)


def test_an_absurd_side_is_refused_even_if_the_product_is_empty():
    with pytest.raises(sy.InputError, match="too large"):
        parse_workload(f"0x0x{'9' * 5000}")
