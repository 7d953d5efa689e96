"""The page in Chromium, with a real pointer and keyboard."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import systolica as sy
from systolica.analysis.causes import MEANINGS
from systolica.analysis.page import payload
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.registers import Activity

from ..browsing import background, clipped, saved_svg
from ..traces import MARKUP

_PLACE = """([label, cycle]) => {
  const { min, max } = document.getElementById("cycle");
  const { left, width } = document.getElementById("plot").getBoundingClientRect();
  const texts = [...document.querySelectorAll("#timeline text")];
  const row = texts.find((each) => each.textContent === label).getBoundingClientRect();
  return [left + width * (cycle + 0.5 - min) / (max - min + 1), row.top + row.height / 2];
}"""
_LIT = """(frame) => {
  const pes = [...document.querySelectorAll("#array .pe")];
  return pes.map((pe) => pe.getAttribute("fill-opacity")).join() === frame.flat().join();
}"""
_COVERED = """([x, y]) => document.elementsFromPoint(x, y).some(
  (each) => each.getAttribute("fill-opacity") === "0.6")"""


@pytest.fixture
def show(open_page, tmp_path):
    def show(analysis, **window):
        analysis.write_html(tmp_path / "page.html")
        return open_page(tmp_path / "page.html", **window)

    return show


def point(page, row, cycle):
    """Moves the pointer to a cycle in the row of the timeline with some label."""
    page.locator("#stage").scroll_into_view_if_needed()
    page.mouse.move(*page.evaluate(_PLACE, [row, int(cycle)]))
    return page.locator("#tooltip")


def click(page, row, cycle):
    point(page, row, cycle)
    page.mouse.down()
    page.mouse.up()


def expect_view(page, first, stop):
    expect(page.locator("#view")).to_have_text(f"Cycles {first:,} to {stop - 1:,}")
    ticks = [int(t.replace(",", "")) for t in page.locator(".tick").all_text_contents()]
    step = ticks[1] - ticks[0]
    assert first <= ticks[0] < first + step and stop - 2 * step < ticks[-1] <= stop


def go_to(page, what, number):
    page.locator(f"#{what}-number").fill(str(number))
    page.keyboard.press("Enter")


def expect_frame(page, analysis, cycle, core=0):
    frame = analysis.pe_activity(slice(cycle, cycle + 1), core)[0].astype(int).tolist()
    assert np.any(frame) and not np.all(frame)
    page.wait_for_function(_LIT, arg=frame)


def test_hovering_and_clicking_on_a_product(show, fst):
    analysis = sy.analyze(fst)
    commands, page = analysis.commands, show(analysis)
    first, second = commands.of_engine(0, Engine.MATRIX)[:2]
    load = commands.awaited[first, Engine.LOAD]

    point(page, "matrix", 0)
    page.mouse.down()
    point(page, "matrix", stop := commands.finish[second])
    page.mouse.up()
    expect_view(page, 0, stop + 1)

    # The second product has the engine, though the first has yet to leave the array.
    assert commands.turn[second] < commands.finish[first]
    tooltip = point(page, "matrix", commands.finish[first])
    expect(tooltip).to_contain_text(re.compile(rf"^{second} matmul .*matmul m=", re.DOTALL))
    expect(tooltip).to_contain_text(f"Starts after {commands.awaited[second, Engine.LOAD]} load")
    assert "waits=" not in tooltip.text_content()

    # The area of the active PEs reaches the middle of its row only while they work.
    full = int(analysis.series.active[:stop].argmax()) + 1
    for cycle, covered in (commands.start[first], False), (full, True):
        assert page.evaluate(_COVERED, page.evaluate(_PLACE, ["PEs", int(cycle)])) == covered

    waiting, sentence = commands.start[first] - 10, f"{first} matmul waits for {load} load"
    for row in "matrix", "cause":
        expect(point(page, row, waiting)).to_contain_text(sentence)
    click(page, "active", waiting)
    expect(page.locator("#readout")).to_contain_text(f"waiting for load: {sentence}")
    click(page, "matrix", waiting)
    expect(page.locator("#command")).to_contain_text(f"{load} load scratchpad")
    expect(page.locator("#outline")).to_be_visible()

    page.locator("#stage").dblclick(position={"x": 300, "y": 60})
    expect_view(page, 0, analysis.cycles)
    assert {"fill 6", "waiting for load", "command on the critical path"} <= set(
        saved_svg(page, "timeline")
    )


def test_the_keyboard_reaches_everything(show, record, monkeypatch):
    monkeypatch.setattr(payload, "_BLOCK_BYTES", 100)
    analysis = sy.analyze(record((23, 17, 19), window=(40, None))[0])
    commands, gaps, page = analysis.commands, analysis.gaps, show(analysis)
    keys, readout = page.keyboard, page.locator("#readout")
    while page.evaluate("document.activeElement.id") != "stage":
        keys.press("Tab")

    keys.press("Home")
    keys.press("ArrowRight")
    whole = sy.analyze(record((23, 17, 19))[0])
    expect(readout).to_contain_text(f"Cycle {whole.runs[0].trace_cycle + 1} of the waveform")
    keys.press("Home")
    keys.press("+")
    expect_view(page, 0, int(analysis.cycles / 2 + 0.5))
    keys.press("n")
    gap = np.flatnonzero(gaps.engine == Engine.MATRIX)[1]
    expect(readout).to_contain_text(gaps.text(gap, commands))
    keys.press("Enter")
    expect(page.locator("#command-number")).to_have_value(str(gaps.blocker[gap]))
    keys.press("0")
    expect_view(page, 0, analysis.cycles)

    go_to(page, "cycle", cycle := analysis.runs[0].lead + 3)
    expect_frame(page, analysis, cycle)
    go_to(page, "command", product := gaps.command[gap])
    expect(page.locator("#command")).to_contain_text(commands.text(product, waits=False))
    page.locator("#command button").press("Enter")
    expect(page.locator("#command")).to_contain_text(f"{gaps.blocker[gap]} load")
    expect(page.locator("#command")).to_be_focused()
    page.get_by_label("Next command").press("Enter")
    expect(page.locator("#command-number")).to_have_value(str(gaps.blocker[gap] + 1))

    page.locator("#overall").press("Space")
    assert "50% of cycles" in saved_svg(page, "array")
    page.locator("#array .pe").first.hover()
    share = analysis.pe_macs[0, 0] / analysis.cycles
    expect(page.locator("#tooltip")).to_contain_text(f"column 0: a useful MAC in {share:.1%}")


def test_a_network_in_a_narrow_dark_window(show, model):
    analysis, _ = model
    page, (stem, spatial, *_) = show(analysis, width=420, theme="dark"), analysis.layers
    names = page.locator("#layers button")
    expect(names).to_have_text([f"{each.number} {each.name}" for each in analysis.worst_layers])
    assert all(
        background(page, chart) < 50 for chart in ("timeline", "array", "losses", "roofline")
    )

    names.first.press("Enter")
    expect_view(page, spatial.start, spatial.start + spatial.cycles)
    expect(page.locator("#layers [aria-current=true]")).to_contain_text("depthwise tiles")
    assert {"Layer 2: spatial", "depthwise tiles"} <= set(saved_svg(page, "losses"))
    page.get_by_text("Show all", exact=True).click()
    expect(point(page, "layer", stem.cycles // 2)).to_contain_text(f"Layer 1: {MARKUP}")
    assert not clipped(page)
    click(page, "layer", stem.cycles // 2)
    expect_view(page, 0, stem.cycles)
    expect(page.locator("#timeline")).to_contain_text(f"1 {MARKUP[:30]}")
    assert not clipped(page) and not page.locator("img").count()
    for table in page.locator(".scrolls").all():
        assert table.evaluate("(each) => each.scrollWidth <= each.clientWidth")

    page.select_option("#order", "time")
    expect(names.first).to_have_text(f"1 {MARKUP}")

    terms = page.locator("#terms").text_content()
    states = {Activity(code) for each in analysis.series.activity.values() for code in set(each)}
    assert all(state.doc in terms for state in states) and "Span" in terms and "Bubbles" in terms
    for cause in sy.Cause:
        assert (MEANINGS[cause] in terms) == bool(analysis.breakdown[cause.key])


def test_a_limited_bandwidth_is_stated_and_sets_the_roofs_slope(show, record):
    path, (run,) = record((23, 17, 19), memory=sy.MemoryModel(bandwidth=2))
    page, moved = show(sy.analyze(path), width=420), (run.bytes_read, run.bytes_written)
    slope = 2 * max(moved) / sum(moved)
    expect(page.locator("#roofline")).to_contain_text(f"slope: {slope:.3g} bytes a cycle")
    expect(page.locator("main")).to_contain_text("% used of 2 bytes a cycle")
    assert not clipped(page)


def test_a_layer_of_a_list_does_not_start_with_the_gap_of_the_one_before(show, vcd):
    analysis = sy.analyze(vcd)
    page, second = show(analysis), analysis.layers[1]
    page.get_by_role("button", name="2 matmul").last.click()
    expect_view(page, second.start, analysis.cycles)
    gap = analysis.gaps.text(analysis.gaps.at(second.start), analysis.commands)
    expect(page.locator("#readout")).to_contain_text(f"waiting for commands: {gap}")


def test_a_blocker_on_another_core_is_a_click_away(show, uneven):
    analysis, _ = uneven
    page, cycle = show(analysis, width=420), analysis.commands.finish[12] - 30
    tooltip = point(page, "core 0", cycle)
    expect(tooltip).to_contain_text("7 matmul waits at a barrier for 12 store of core 1")
    assert not clipped(page)
    click(page, "core 0", cycle)
    expect(page.locator("#core")).to_have_value("1")
    expect(page.locator("#command")).to_contain_text("12 store accumulator")

    page.select_option("#core", "2")
    go_to(page, "cycle", first_mac := int(analysis.cores[2].active.nonzero()[0][0]))
    expect_frame(page, analysis, first_mac, core=2)
    assert "waiting for barrier" in saved_svg(page, "cores")


@pytest.mark.slow
def test_a_thinned_page_of_a_window_keeps_its_names_as_text(show, record, tmp_path, monkeypatch):
    monkeypatch.setattr(payload, "_UNPACKED_BYTES", 400)
    path = record((60, 10, 9), window=(330, 500))[0]
    page = show(sy.analyze(path.rename(tmp_path / f"{MARKUP[9:]}.fst")))
    expect(page.locator("h1")).to_have_text(f"{MARKUP[9:]}.fst")
    go_to(page, "cycle", 0)
    expect(page.locator("#readout")).to_contain_text("Cycle 330 of the waveform")
    go_to(page, "cycle", 10**9)
    expect(page.locator("#readout")).to_contain_text("Cycle 499 of the waveform")
    expect(point(page, "matrix", 50)).to_have_text("working")
    go_to(page, "command", 3)
    expect(page.locator("#command")).to_contain_text("No command of this trace can be identified")
