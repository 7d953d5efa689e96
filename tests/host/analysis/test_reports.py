"""The page, the Perfetto file and the documentation."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
import zlib
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import systolica as sy
from systolica.analysis.causes import MEANINGS
from systolica.analysis.page import payload
from systolica_hw.spec.probes import PREFIX, PROBES

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<img src=x onerror=document.title=1>{{7*7}}&amp;"

# Runs after the page's own script: it zooms, moves the slider and hovers, as a reader would.
READER = """<script type="module">
const pause = () => new Promise((resolve) => setTimeout(resolve, 100));
while (document.body.dataset.state !== "drawn") await pause();
const ids = ["timeline", "cycle", "array"];
const [timeline, slider, array] = ids.map((id) => document.getElementById(id));
await Plotly.relayout(timeline, { "xaxis.range": [%(cycle)d - 20, %(cycle)d + 20] });
await pause();
slider.value = %(cycle)d;
slider.dispatchEvent(new Event("input"));
await pause();
const bars = timeline.data.map((trace, index) => trace.type === "bar" && index).filter(Boolean);
Plotly.Fx.hover(timeline, [{ curveNumber: bars[1], pointNumber: 0 }], "xy2");
await pause();
document.body.dataset.seen = JSON.stringify({
  slider: [slider.min, slider.max], frame: array.data[0].z, active: timeline.data[1].y,
  hover: timeline.querySelector(".hoverlayer").textContent,
  marks: timeline.layout.annotations.map((each) => each.text),
  plots: document.querySelectorAll(".js-plotly-plot").length,
  heading: document.querySelector("header").textContent, images: document.images.length,
});
</script>"""


def open_in_chromium(page):
    """The document after its scripts have run, which they must do without a complaint."""
    command = [
        *(CHROMIUM, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *(f"--user-data-dir={page.parent / 'profile'}", "--enable-logging=stderr"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *("--virtual-time-budget=600000", "--dump-dom", page.as_uri()),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    assert not re.findall(r".*:CONSOLE.*", done.stderr)
    return done.stdout


def page_data(page):
    return json.loads(re.search(r'<script id="data".*?>(.*?)</script>', page.read_text())[1])


def unpacked(text):
    return zlib.decompress(base64.b64decode(text))


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_draws_and_answers_in_a_browser(vcd, tmp_path):
    trace, scope = tmp_path / f"{MARKUP}.vcd", "</script><img>"
    trace.write_text(vcd.read_text().replace("module systolica ", f"module {scope} "))
    analysis, page = sy.analyze(trace), tmp_path / "page.html"
    analysis.write_html(page)
    cycle = analysis.runs[0].lead + 3
    page.write_text(page.read_text() + READER % {"cycle": cycle})

    seen = json.loads(html.unescape(re.search(r'data-seen="(.*?)"', open_in_chromium(page))[1]))
    assert seen["plots"] == 4
    assert seen["slider"] == [str(cycle - 20), str(cycle + 19)]
    assert seen["frame"] == analysis.pe_activity()[cycle].tolist()
    assert max(seen["active"]) == analysis.series.active[cycle - 20 : cycle + 20].max()
    assert "matmul m=" in seen["hover"]
    assert f"fill {analysis.runs[0].fill}" in seen["marks"]
    assert MARKUP in seen["heading"] and scope in seen["heading"] and seen["images"] == 0


def test_the_page_of_a_partial_trace_says_so(record, fst, tmp_path):
    for trace, partial in (fst, False), (record((9, 9, 9), window=(0, 250))[0], True):
        sy.analyze(trace).write_html(tmp_path / "page.html")
        assert ("Incomplete trace" in (tmp_path / "page.html").read_text()) == partial


@pytest.mark.parametrize("budget", ["_PACKED_BYTES", "_UNPACKED_BYTES"])
def test_a_page_over_budget_thins_its_pictures_and_says_so(fst, tmp_path, monkeypatch, budget):
    monkeypatch.setattr(payload, budget, 400)
    monkeypatch.setattr(payload, "_COMMANDS", 3)
    analysis, page = sy.analyze(fst), tmp_path / "page.html"
    analysis.write_html(page)
    data = page_data(page)
    assert data["stride"] > 1 and f"one cycle in {data['stride']}" in page.read_text()
    active = np.frombuffer(unpacked(data["series"]["active"]), "<u2")
    assert np.array_equal(active, analysis.series.active[:: data["stride"]])
    assert len(json.loads(unpacked(data["commands"]))) == 3
    assert "The 3 longest" in page.read_text()


@pytest.mark.slow
def test_a_million_cycles_are_exact_and_fit_a_small_page(record, tmp_path):
    path, (run,) = record((250, 250, 250), memory=sy.MemoryModel(stall=0.5))
    analysis, page = sy.analyze(path), tmp_path / "page.html"
    assert (analysis.cycles, analysis.macs) == (run.cycles, 250**3) and run.cycles > 10**6
    analysis.write_html(page)
    assert page.stat().st_size < 15e6 and page_data(page)["stride"] == 1
    if CHROMIUM:
        page.write_text(page.read_text() + READER % {"cycle": 500_000})
        assert "data-seen=" in open_in_chromium(page)


def test_perfetto_gets_every_cycle_and_command(fst, tmp_path):
    analysis = sy.analyze(fst)
    analysis.write_perfetto(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[names[event["tid"]]].append(event)
    # Perfetto drops a slice that partly overlaps another on its track.
    for slices in tracks.values():
        assert all(one["ts"] + one["dur"] <= other["ts"] for one, other in pairwise(slices))

    causes = Counter()
    for event in tracks["cause"]:
        causes[event["name"].replace(" ", "_")] += event["dur"]
    assert causes == +Counter(analysis.breakdown)
    for name, use in analysis.engines.items():
        assert len(tracks[f"{name} commands"]) == use.commands
        assert sum(e["dur"] for e in tracks[f"{name} activity"]) == use.busy + use.stall
    levels = [event for event in events if event["ph"] == "C"]
    assert sum(a["args"]["PEs"] * (b["ts"] - a["ts"]) for a, b in pairwise(levels)) == analysis.macs


def test_the_documentation_has_every_probe_and_cause():
    text = (Path(__file__).parents[3] / "docs" / "analysis.md").read_text()
    probes = [f"| `{PREFIX}{name}` | {meaning} |" for name, meaning in PROBES.items()]
    assert re.findall(rf"(?m)^\| `{PREFIX}.*", text) == probes
    assert "\n".join(f"| `{cause.key}` | {MEANINGS[cause]} |" for cause in sy.Cause) in text
