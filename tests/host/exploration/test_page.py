"""The page of a sweep, in a browser."""

from itertools import combinations

import pytest
from playwright.sync_api import expect

import systolica as sy
from systolica.exploration import explore

from ..browsing import background, clipped, saved_svg

MARKUP = "</script><img src=x>"
BOXES = "(all) => all.map((each) => each.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Equal PEs take nearly equal cycles here, so beaten points lie under the front."""
    folder = tmp_path_factory.mktemp("sweep")
    found = explore(
        "128x64x64",
        {"rows": [4, 8, 16, MARKUP], "cols": [4, 8, 16]},
        sy.Config(dtype="int16"),
        sy.MemoryModel(latency=100),
        measure="none",
        budget={"pes": 128},
        jobs=1,
        record=folder / "record",
    )
    found.write_html(folder / "page.html")
    return found, folder / "page.html"


def labels(page):
    return page.locator("#front .annotation-text")


def chosen(page):
    return int(page.input_value("#number"))


@pytest.mark.parametrize(
    ("width", "theme"), [pytest.param(1400, "light", marks=pytest.mark.slow), (420, "dark")]
)
def test_all_can_be_read_on_every_axis(open_page, swept, width, theme):
    page = open_page(swept[1], width=width, theme=theme)
    assert (background(page, "front") < 50) == (theme == "dark")
    for title in "Energy estimate, µJ", "Memory KiB", "PEs":
        page.select_option("#x", label=title)
        expect(page.locator("#front .xtitle")).to_have_text(title)
        expect(labels(page).nth(3)).to_be_visible()
        for a, b in combinations(labels(page).evaluate_all(BOXES), 2):
            beside = a["right"] <= b["left"] or b["right"] <= a["left"]
            assert beside or a["bottom"] <= b["top"] + 1 or b["bottom"] <= a["top"] + 1
        assert not clipped(page)
    assert {"Cycles", "PEs", "Beaten, predicted"} < set(saved_svg(page, "front"))


def test_it_states_what_is_fixed_and_gives_any_points_configuration(open_page, swept, tmp_path):
    found, path = swept
    page = open_page(path)
    fixed = page.locator("#fixed").inner_text()
    assert "dtype=int16" in fixed
    assert "memory latency 100" in fixed
    assert "rows=" not in page.locator("#fixed").text_content()
    columns = set(page.locator("#points th").all_inner_texts()) - {"#", ""}
    assert columns < set(page.locator("#terms dt").all_inner_texts())
    assert chosen(page) == found.front[0].number

    page.locator("#points tr").nth(2).click()
    expect(page.locator("#options")).to_have_text(
        "--set rows=4 --set cols=8 --set dtype=int16 --latency 100"
    )
    expect(page.locator("#figures")).to_contain_text(f"{found.points[1].performance.cycles:,}")
    with page.expect_download() as saving:
        page.locator("#save").press("Enter")
    saving.value.save_as(saved := tmp_path / saving.value.suggested_filename)
    assert (saved.name, sy.load_config(saved)) == ("point-2.toml", found.points[1].config)

    page.fill("#number", "10")
    expect(page.locator("#figures dd").first).to_have_text(MARKUP)
    expect(page.locator("#configuration")).to_be_hidden()


@pytest.mark.slow
def test_a_point_under_another_can_be_seen_and_chosen(open_page, swept):
    page = open_page(swept[1])
    (best,) = (each.number for each in swept[0].front if each.config.pes == 32)
    (beaten,) = {2, 4} - {best}
    page.fill("#number", str(best))
    expect(labels(page).first).to_have_text(f"#{best} +1")
    (ring,) = page.locator("#front .scatterlayer .trace").last.locator(".point").evaluate_all(BOXES)
    centre = ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2
    page.mouse.move(*centre)
    expect(page.locator("#tooltip")).to_contain_text("Also here: #")
    page.mouse.click(*centre)
    expect(page.locator("#number")).to_have_value(str(beaten))
    expect(page.locator("#kind")).to_contain_text("Beaten")


def test_the_keyboard_reaches_every_point_and_zooms(open_page, swept):
    page = open_page(swept[1])
    chart, seen = page.locator("#front"), []
    page.fill("#number", "1")
    for _ in range(9):
        seen.append(chosen(page))
        chart.press("ArrowRight")
    assert sorted(seen) == list(range(1, 10))
    assert [swept[0].points[number - 1].config.pes for number in seen[::4]] == [16, 64, 256]
    expect(page.locator("#kind")).to_contain_text("Over budget")

    everything = labels(page).count()
    for _ in range(3):
        chart.press("+")
    expect(labels(page)).to_have_text(["#9"])
    chart.press("0")
    expect(labels(page)).to_have_count(everything)

    for key in "End", "ArrowUp":
        page.get_by_role("region", name="Points").press(key)
    expect(page.locator("#points [aria-current] td").first).to_have_text("11")


@pytest.mark.slow
def test_a_sweep_with_no_valid_point_still_has_a_page(open_page, explore, tmp_path):
    explore({"rows": [0]}, measure="none").write_html(tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    for key in "ArrowRight", "+":
        page.locator("#front").press(key)
    expect(page.locator("#figures")).to_contain_text("from 1 to 64")
