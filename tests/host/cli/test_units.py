import csv
from pathlib import Path

import pytest

SMALL = ("--config", "icebreaker")
COMMANDS = ["run", "estimate", "explore --sweep latency=8 --predict --jobs 1 --record r"]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_clock_gives_time_and_a_bandwidth_takes_some(cli, command):
    arguments = *command.split(), "20x24x28", *SMALL
    units = "--clock", "12.5", "--bandwidth", "0.5"
    plain, timed = (cli(*arguments, *more, "--json").json for more in ((), units))
    plain, timed = (each.get("points", [each])[0] for each in (plain, timed))
    assert (plain["seconds"], timed["seconds"]) == (None, timed["cycles"] / 12.5e6)
    assert timed["cycles"] >= 2 * (timed["bytes_read"] + timed["bytes_written"]) > plain["cycles"]
    out = cli(*arguments, *units).out
    assert f"{timed['seconds'] * 1e6:.1f} µs" in out and "(0.00625 GB/s)" in out


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("value", ["0", "-4", "nan", "inf", "1e8"])
@pytest.mark.parametrize(("name", "unit"), [("clock", "MHz"), ("bandwidth", "bytes a cycle")])
def test_a_bad_clock_or_bandwidth_is_refused_with_the_cause(cli, command, value, name, unit):
    ended = cli(*command.split(), "8x8x8", f"--{name}", value)
    assert (ended.status, ended.out) == (2, "")
    assert f"{name} = " in ended.err and f"a positive number of {unit}" in ended.err


@pytest.mark.parametrize("command", ["run --jobs 1", "estimate"])
def test_the_csv_has_each_layers_time_energy_accesses_and_bottleneck(cli, command):
    Path("a.csv").write_text("Layer,M,N,K\n=deep,32,8,64\nwide,32,32,1\n")
    Path("e.toml").write_text("\ufeffdram_64_bits_pj = 8\r\n", encoding="utf-8")
    options = "--clock", "10", "--energy", "e.toml", "--csv", "out.csv", "--json"
    total = cli(*command.split(), "a.csv", *SMALL, *options).json
    with Path("out.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [(row["name"], row["bottleneck"]) for row in rows] == [
        ("'=deep", "array"),
        ("wide", "store"),
    ]
    for key in "seconds", "energy_pj", "sram_bytes_read", "sram_bytes_written", "dram_reads":
        assert sum(float(row[key]) for row in rows) == pytest.approx(total[key]) != 0
    assert total["dram_pj"] == 4 * (total["dram_reads"] + total["dram_writes"])
    parts = (value for key, value in total.items() if key.endswith("_pj"))
    assert sum(parts) == pytest.approx(2 * total["energy_pj"])
    assert total["inferences_per_second"] == pytest.approx(10e6 / total["cycles"])


@pytest.mark.parametrize("command", ["run", "estimate"])
def test_the_energy_table_is_not_overwritten(cli, command):
    Path("e.toml").write_text("idle_pe_pj = 1")
    ended = cli(command, "8x8x8", "--energy", "e.toml", "--csv", "e.toml")
    assert (ended.status, Path("e.toml").read_text()) == (2, "idle_pe_pj = 1")
