"""The analysis page of a whole inference: its size, and how soon Chromium opens and zooms it.

Times are on the clock, as a reader waits for them, so they need an idle machine. The CPU time of
the page's own thread is beside each.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright
from targets import Row, show, systolica

REPEATS = 3
"""Each time is the median of this many."""
TARGETS = {"open": 3, "drag to zoom": 1, "choose a layer": 1, "show all": 1}
"""In seconds."""

PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def read(browser: Browser, path: Path) -> dict[str, tuple[float, float]]:
    """Use the page as a reader does. Each step's seconds and CPU seconds end once it is painted."""
    page = browser.new_page(viewport={"width": 1400, "height": 1500})
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    times = {}

    def cpu_seconds() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return float(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))

    def timed(step: str, action: Callable[[], object], done: str) -> None:
        cpu, start = cpu_seconds(), time.perf_counter()
        action()
        page.wait_for_selector(done)
        page.evaluate(PAINTED)
        times[step] = time.perf_counter() - start, cpu_seconds() - cpu

    def zoom(step: str, action: Callable[[], object]) -> None:
        timed(step, action, f"#view:not(:text-is('{page.text_content('#view')}'))")

    timed("open", lambda: page.goto(path.as_uri()), "body[data-state=drawn]")
    box = page.locator("#stage").bounding_box()
    assert box is not None
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 80)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 80)
    zoom("drag to zoom", page.mouse.up)
    page.locator("#layers button").first.focus()
    zoom("choose a layer", lambda: page.keyboard.press("Enter"))
    page.locator("#stage").focus()
    zoom("show all", lambda: page.keyboard.press("0"))
    page.close()
    return times


def measure(source: Path, folder: Path, chromium: str) -> list[Row]:
    """The figures for a model, which is first traced, or for its trace."""
    trace, page = source, folder / "page.html"
    if source.suffix not in (".fst", ".vcd"):
        systolica("run", str(source), "--trace", str(trace := folder / "trace.fst"))
    report, _ = systolica("analyze", str(trace), "--html", str(page))
    size = page.stat().st_size / 1e6
    name = f"page of {len(report['layers'])} layers and {report['cycles']:,} cycles"
    rows = [(name, f"{size:.1f} MB", "under 15 MB", size < 15)]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        readings = [read(browser, page) for _ in range(REPEATS)]
    for step, target in TARGETS.items():
        seconds, cpu = map(statistics.median, zip(*(each[step] for each in readings), strict=True))
        figure = f"{seconds:.2f} s (CPU {cpu:.2f} s)"
        rows.append((f"  {step}", figure, f"within {target} s", seconds <= target))
    return rows


def main() -> int:
    """Print the table, and return 1 if a target was missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a model such as MobileNetV2, or its trace")
    source = parser.parse_args().source
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        parser.error("Chromium is not installed")
    with tempfile.TemporaryDirectory() as folder:
        return show(measure(source, Path(folder), chromium))


if __name__ == "__main__":
    sys.exit(main())
