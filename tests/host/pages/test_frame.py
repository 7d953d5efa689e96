"""What all pages share, on the smallest page that uses it."""

import pytest
from playwright.sync_api import expect

from systolica.pages import write_offline

from ..browsing import background, clipped, saved_svg

MARKUP = "</script><b>&amp;{{7*7}}<img src=x>"
PAGE = """{% extends "frame.html" %}{% import "parts.html" as parts %}
{% block title %}{{ data.name }}{% endblock %}
{% block main %}<section>
  {{ parts.heading("Bars", "A note.", chart="bars") }}<div id="bars" style="height: 200px"></div>
  {% call parts.table("Wide") %}<tr>{% for n in range(40) %}<td>{{ n }}{% endfor %}{% endcall %}
</section>{% endblock %}"""
SCRIPT = """await keepDrawn(() => plot("bars", [
  { type: "bar", x: [plain(data.name)], y: [1], hovertext: [data.name.repeat(3)] },
], { margin: { l: 40, r: 0, t: 0, b: 40 } }));"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    (package := tmp_path / "bars_page").mkdir()
    for name, text in {"__init__.py": "", "page.html": PAGE, "bars.js": SCRIPT}.items():
        (package / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    write_offline(tmp_path / "page.html", "bars_page", ["bars.js"], data={"name": MARKUP})
    return tmp_path / "page.html"


def test_a_page_keeps_text_as_text_fits_its_window_and_follows_the_theme(open_page, path):
    page = open_page(path, theme="dark")
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert MARKUP in saved_svg(page, "bars")

    assert background(page, "bars") < 50
    page.select_option("#theme", "light")
    assert background(page, "bars") == 255

    page.set_viewport_size({"width": 420, "height": 700})
    expect(page.locator("#bars svg").first).to_have_attribute("width", "382")
    page.locator("#bars").hover(position={"x": 320, "y": 100})
    expect(page.locator("#tooltip")).to_have_text(MARKUP * 3)
    assert not clipped(page)
    page.evaluate("document.querySelector('h2').style.width = '500px'")
    assert "Bars" in clipped(page)
