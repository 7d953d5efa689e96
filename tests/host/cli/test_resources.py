"""Standard cells, for `resources` and `explore`. Only the slow test runs Yosys."""

import csv
import shutil
from functools import partial
from pathlib import Path

import pytest

import systolica as sy
from systolica.boards import cells

SMALL = "--config", "icebreaker", "--set", "rows=2", "--set", "cols=2"


@pytest.fixture
def synthesised(cli, tiny_liberty, empty_cache, monkeypatch):
    """A PE takes 1,000 µm², and each row adds 1 ns to the critical path."""
    configs = []

    def measure(config, library, native=False):
        configs.append(config)
        path = {"start": "here", "end": "there", "delay_ns": config.rows, "gates": 3}
        return {
            "library": library.name,
            "blocks": [
                {"name": "pe", "count": config.pes, "area_um2": 1000 * config.pes, "flip_flops": 9}
            ],
            "memories": [{"block": "scratchpad", "count": 2, "rows": 125, "width": 8}],
            "critical_path": path if library.timed else None,
        }

    monkeypatch.setattr(cells, "measure_cells", measure)
    shutil.copy(tiny_liberty, "tiny.lib")
    untimed = tiny_liberty.read_text().replace("timing ()", "internal_power ()")
    Path("untimed.lib").write_text(untimed)
    return configs


@pytest.fixture
def explore(cli, synthesised):
    return partial(cli, "explore", "32x32x32", "--predict", "-j1", "--area", "tiny.lib")


def test_the_report_has_blocks_memories_their_price_and_its_stage(cli, synthesised):
    lines = [
        line.split() for line in cli("resources", "--target=tiny.lib", *SMALL).out.splitlines()
    ]
    text = "\n".join(map(" ".join, lines))
    assert "pe 4 9 4,000 22.2%" in text
    assert "scratchpad 2 125 × 8 2,000 14,000 77.8%" in text
    assert "2,000 bits at 7 µm², a third of a flip-flop" in text
    assert "Area 18,000 µm² (0.01800 mm²)" in text
    assert "Fmax 500.0 MHz" in text
    assert "before layout" in text

    report = cli("resources", "--target=tiny.lib", *SMALL, "--bit-area=0.5", "--json").json
    assert (report["area_um2"], report["fmax_mhz"], report["stage"]) == (5000, 500, "before layout")
    assert (report["memories"][0]["bits"], report["memories"][0]["area_um2"]) == (2000, 1000)


def test_a_library_without_delays_gives_an_area_alone(cli, explore):
    assert "the library has no delays" in cli("resources", "--target=untimed.lib").out
    assert cli("resources", "--target=untimed.lib", "--json").json["fmax_mhz"] is None
    points = explore("--sweep=rows=4,8", "--area=untimed.lib", "--json").json["points"]
    assert [(each["pareto"], each["seconds"]) for each in points] == [(True, None)] * 2


def test_a_front_is_of_time_at_each_points_own_fmax(explore):
    sweep = "--sweep=rows=4,8", "--host-share=0"
    small, large = explore(*sweep, "--json").json["points"]
    assert (small["area_um2"], small["logic_um2"], small["fmax_mhz"]) == (78_000, 64_000, 250)
    assert large["seconds"] == pytest.approx(large["cycles"] * 8e-9)
    assert large["cycles"] < small["cycles"]
    assert (small["pareto"], large["pareto"]) == (True, False)
    assert large["speedup"] == pytest.approx(small["seconds"] / large["seconds"])

    out = explore(*sweep, "--csv=points.csv", "--html=page.html").out
    assert "no other beats in time and Area" in out
    assert "tiny before layout, with RAM at 7 µm² a bit" in out
    assert out.splitlines()[1].split()[:6] == ["*", "1", "4", "0.07800", "0.06400", "250.0"]
    assert (
        next(csv.DictReader(Path("points.csv").read_text().splitlines()))["area_um2"] == "78000.0"
    )
    assert "<option>Area before layout, mm²" in Path("page.html").read_text()


def test_a_point_leaks_for_as_long_as_it_runs_at_its_fmax(cli, explore):
    for point in explore("--sweep=rows=4,8", "--json").json["points"]:
        same = f"--set=rows={point['config']['rows']}", f"--clock={point['fmax_mhz']}"
        alone = cli("estimate", "32x32x32", *same, "--json").json
        assert point["energy_pj"] == pytest.approx(alone["energy_pj"])


def test_a_clock_replaces_fmax_and_a_point_that_is_slower_says_so(explore):
    points = explore("--sweep=rows=4,8", "--clock=200", "--json").json["points"]
    assert [each["seconds"] for each in points] == [each["cycles"] / 200e6 for each in points]
    assert [each["reason"] for each in points] == [None, "its Fmax is below the clock"]


def test_a_synthesis_is_recorded_for_its_library_whatever_the_price(explore, synthesised):
    explore("--sweep=latency=1,2")
    again = explore("--sweep=latency=1,2", "--bit-area=1", "--json").json
    assert (len(synthesised), again["points"][0]["area_um2"]) == (1, 258_000)
    Path("tiny.lib").write_text(Path("tiny.lib").read_text().replace("area : 9", "area : 8"))
    explore("--sweep=latency=1,2")
    assert len(synthesised) == 2


def test_a_large_sweep_keeps_to_a_budget_and_times_its_baseline(explore, synthesised):
    sweep = "--sweep=rows=16,2,4,8", "--sweep=cols=2,4,8,16", "--host-share=0.5"
    points = explore(*sweep, "--budget=logic_um2=40000", "--json").json["points"]
    assert len(synthesised) < len(points)
    assert points[0]["speedup"] == 1
    assert "which has too much logic" in points[3]["reason"]
    assert max(each["pes"] for each in points if each["pareto"]) <= 32


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("resources --target sky130", "choose ecp5, ice40, xc7, or a Liberty file"),
        ("resources --target gone.lib", "cannot read gone.lib"),
        ("resources --target tiny.lib --bit-area 0", "positive number of µm²"),
        ("resources --target tiny.lib --bit-area nan", "positive number of µm²"),
        ("resources --target ecp5 --bit-area 2", "needs a Liberty file"),
        ("explore --bit-area 2", "needs a Liberty file"),
        ("explore --area tiny.lib --board ulx3s", "not standard cells"),
        ("explore --area tiny.lib --budget luts=9", "choose an FPGA"),
        ("explore --area ecp5 --cost area_um2", "choose a Liberty file"),
        ("explore --area tiny.lib --csv tiny.lib", "it is an input"),
    ],
)
def test_bad_input_is_refused_before_any_synthesis(cli, synthesised, arguments, cause):
    words = arguments.replace("explore", "explore 8x8x8 --predict --sweep rows=4").split()
    ended = cli(*words)
    assert (ended.status, synthesised) == (2, [])
    assert cause in ended.err


@pytest.mark.slow
def test_an_accelerator_is_synthesised_once_and_its_memories_are_its_configurations(
    cli, tiny_liberty, monkeypatch
):
    report = cli("resources", "--target", tiny_liberty, *SMALL, "--set=cores=2", "--json").json
    config, blocks = (
        sy.Config(**report["config"]),
        {each["name"]: each for each in report["blocks"]},
    )
    assert blocks["pe"]["count"] == config.pes // config.cell_cols
    assert (blocks["load"]["count"], blocks["registers"]["count"]) == (2, 1)
    assert all(each["area_um2"] > 21 * each["flip_flops"] for each in blocks.values())
    for name in "scratchpad", "accumulator":
        bits = sum(each["bits"] for each in report["memories"] if each["block"] == name)
        assert bits == 2 * 8192 * getattr(config, f"{name}_kib")
    assert 100 < report["fmax_mhz"] < 1000

    monkeypatch.setattr(cells, "synthesise", None)
    assert sy.estimate_cells(config, tiny_liberty).area_um2 == report["area_um2"]
