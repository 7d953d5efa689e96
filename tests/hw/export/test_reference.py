from pathlib import Path

import pytest

from systolica_hw.export.reference import reference_pages

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("page", reference_pages())
def test_the_page_is_current(page):
    assert (DOCS / page).read_text(encoding="utf-8") == reference_pages()[page], "run `make docs`"
