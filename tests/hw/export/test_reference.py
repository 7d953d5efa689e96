import re
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from systolica.model.arithmetic import rescale
from systolica_hw.export.reference import reference_pages

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("page", reference_pages())
def test_the_page_is_current(page):
    assert (DOCS / page).read_text(encoding="utf-8") == reference_pages()[page], "run `make docs`"


@given(
    st.integers(-(2**31), 2**31 - 1), st.integers(0, 2**31 - 1), st.integers(0, 63), st.booleans()
)
@example(3 << 29, 1 << 1, 32, True)
@example(-1 << 29, 3, 32, True)
def test_the_rescale_formula_is_what_the_model_computes(s, multiplier, shift, double_round):
    formula = re.search(r"(?s)```text\n(p = .*?)```", reference_pages()["isa.md"])[1]
    options = {"zero_point": 3, "clamp": (-100, 120), "double_round": double_round}
    names = {"s": s, "multiplier": multiplier, "shift": shift, **options}
    exec(formula, names)
    assert names["byte"] == rescale(s, multiplier, shift, **options)
