import pytest

import systolica as sy

from ..traces import network

SMALL = "--set", "rows=3", "--set", "cols=5"


def test_a_traced_run_is_explained(cli, tmp_path):
    run = cli("run", "13x9x11", *SMALL, "--stall", 0.3, "--trace", "[red]a.fst", "--json").json
    ended = cli("analyze", "[red]a.fst", "--json", "--html", "a.html", "--perfetto", "a.json")
    assert (ended.status, ended.json["complete"]) == (0, True) and "warning" not in ended.err
    for key in "cycles", "macs", "utilization", "bytes_read", "bytes_written":
        assert ended.json[key] == run[key]
    assert ended.json.keys() >= {"span", "fill", "drain"}
    assert sum(ended.json["breakdown"].values()) == run["cycles"]
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"[red]a.fst", "[red]a.gtkw", "a.html", "a.json"}

    out = cli("analyze", "[red]a.fst").out
    for text in "[red]a.fst", "1,287", "waiting for load", "Energy estimate":
        assert text in out
    assert ended.json["bottleneck"]["sentence"] in out
    assert "Bandwidth" not in out


def test_a_limited_bandwidth_is_named_in_the_run_and_in_its_trace(cli):
    ran = cli("run", "13x9x11", *SMALL, "--bandwidth", 0.5, "--trace", "a.fst").out
    assert "that array, bus and bandwidth allow" in ran
    assert "% used of 0.5 bytes a cycle" in cli("analyze", "a.fst").out


@pytest.mark.parametrize(
    "workload",
    [
        ["list.csv", "--layers", "2-"],
        ["attention:2x8x4"],
        ["attention:2x8x4", "--no-fuse"],
        ["model.sy"],
    ],
    ids=" ".join,
)
def test_a_trace_has_the_layers_of_its_run(cli, tmp_path, workload):
    (tmp_path / "list.csv").write_text("Layer,M,N,K\nskipped,2,2,2\n[red]<b>,9,8,7\nlast,3,4,5\n")
    sy.compile(network(), sy.Config(rows=3, cols=5)).save(tmp_path / "model.sy")
    run = cli("run", *workload, *SMALL, "--trace", "a.fst", "--json").json
    report = cli("analyze", "a.fst", "--json").json
    ran, seen = (
        [(layer["number"], layer["name"], layer["cycles"]) for layer in each["layers"]]
        for each in (run, report)
    )
    assert seen == ran and sum(cycles for *_, cycles in seen) == report["cycles"]
    assert sum(report["pe_cycles"].values()) == 15 * report["cycles"]
    out = cli("analyze", "a.fst").out
    worst_first = sorted(report["layers"], key=lambda layer: -layer["lost"])
    places = [out.index(f"  {layer['name']}") for layer in worst_first]
    assert places == sorted(places)
    assert ("Layers overlap" in out) == any(layer["overlap"] for layer in report["layers"])


@pytest.mark.slow
def test_one_tile_on_the_default_array_spans_46_cycles(cli):
    assert cli("run", "16x16x16", "--trace", "a.fst").status == 0
    report = cli("analyze", "a.fst", "--json").json
    assert (report["macs"], report["span"], report["complete"]) == (4096, 46, True)


def test_two_figures_of_one_name_are_told_apart(cli, tmp_path):
    assert cli("run", "1x40x30", *SMALL, "--trace", "a.fst").status == 0
    out = cli("analyze", "a.fst", "--html", "a.html").out
    for text in " ".join(out.split()), (tmp_path / "a.html").read_text():
        assert "they count only a run" in text


def test_a_window_is_reported_as_incomplete(cli):
    assert cli("run", "13x9x11", *SMALL, "--trace", "a.fst", "--trace-window", ":300").status == 0
    ended = cli("analyze", "a.fst")
    assert ended.status == 0 and "incomplete" in ended.out
    assert "warning: The trace ends while commands are still running" in ended.err
    assert cli("analyze", "a.fst", "--run", 1).status == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--trace", "a.txt"], "must end in .fst or .vcd"),
        (["--trace", "nowhere/a.fst"], "there is no folder nowhere"),
        (["--trace", "a.fst", "--backend", "model"], "cannot record a trace"),
        (["--trace", "a.fst", "--trace-window", "9:3"], "a later stop"),
        (["--trace", "a.fst", "--trace-window", "9"], "write it as 1000:2000"),
        (["--trace-all"], "need --trace"),
    ],
)
def test_a_bad_trace_is_refused_before_anything_is_built(
    cli, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.setenv("SYSTOLICA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SYSTOLICA_NO_INSTALL", "1")
    ended = cli("run", "4x4x4", *arguments)
    assert ended.status == 2 and cause in ended.err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.fst", "--html", "old.html"], "--trace FILE.fst"),
        (["a.vcd", "--html", "old.html"], "is not a VCD or FST"),
        (["a.vcd", "--html", "nowhere/a.html"], "there is no folder"),
        (["a.vcd", "--perfetto", "./a.vcd"], "it is an input"),
        (["a.vcd", "--html", "b", "--perfetto", "b"], "another output too"),
        (["a.vcd", "--energy", "missing.toml"], "cannot read missing.toml"),
    ],
)
def test_bad_input_leaves_files_alone(cli, tmp_path, arguments, cause):
    for name in "a.vcd", "old.html":
        (tmp_path / name).write_text("old")
    ended = cli("analyze", *arguments, "--json")
    assert (ended.status, ended.out) == (2, "") and cause in ended.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]
