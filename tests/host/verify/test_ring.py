"""The regression of a configuration with `links`: that it passes, and that it can fail."""

import json
import random
import re
import shlex

import pytest

import systolica as sy
from systolica.cli import main
from systolica.model.link import ModelLink
from systolica.runtime.ordering.signals import Signals
from systolica.verify import regression, ring, verify
from systolica.verify.traffic import Traffic
from systolica_sim.verilog import cached_verilog


def explained(report):
    return [report.explain(each, program=False) for each in report.failures]


@pytest.mark.parametrize("chips", [2, 3])
def test_programs_pass(linked, chips):
    report = verify(linked, "verilator", seeds=range(chips, chips + 1), chips=chips, jobs=1)
    assert explained(report) == []
    assert report.coverage["remote stores"]["to the next chip"] == 1


def test_a_program_follows_a_fault_that_came_before_its_submit():
    """With rings this short, about one program in forty faults with steps yet to be submitted."""
    config, chips = sy.Config(rows=2, cols=3, links=True, ring_commands=4), sy.Chips(3)
    arenas = ring._arenas(config)
    memory = sy.MemoryModel(size=arenas[-1].stop)
    for rng in map(random.Random, range(40)):
        model = ring._Ring("model", ModelLink(config, memory, chips).links, config, memory, chips)
        traffic = Traffic(config, chips, rng, arenas, 4096)
        model.start(traffic, [core.arena() for core in traffic.cores])
        model.play(traffic.prologue())
        model.stop("a full counter", list(traffic.body(20, exchanges=True)), rng)
        assert model.runtime.submit().poll()


def test_the_ports_show_no_x(linked):
    report = verify(linked, "icarus", only=["links.hard_reset"], jobs=1)
    assert explained(report) == []


@pytest.mark.slow
def test_a_device_opens_in_cocotb_with_its_links_down(linked, int8):
    with sy.Device(linked, "cocotb-icarus") as dev:
        x, far = int8(9), dev.cores[1]
        near, tile, result = dev.scratchpad(9), far.scratchpad(9), far.empty(9, "i1")
        dev.stream.load(near, dev.buffer(x))
        dev.stream.store(tile, near)
        far.stream.store(result, tile)
        assert (result.numpy() == x).all()


@pytest.mark.slow
def test_programs_hit_every_bin(linked):
    report = verify(linked, "verilator", chips=4)
    assert (explained(report), report.missed) == ([], [])


@pytest.mark.slow
def test_whole_regression_of_one_chip_passes_and_hits_every_bin(linked):
    report = verify(linked, "verilator", seeds=range(48))
    assert (explained(report), report.missed) == ([], [])


@pytest.mark.slow
def test_links_bring_no_x_to_an_asic(linked):
    report = verify(
        linked, "icarus", seeds=range(3), only=["links", "random.program"], target="asic"
    )
    assert explained(report) == []


def test_a_lost_await_is_a_race_and_the_report_tells_how_to_see_it_again(
    linked, monkeypatch, capsys, tmp_path
):
    monkeypatch.setattr(Signals, "follow", lambda *_: None)
    report = verify(linked, "verilator", seeds=range(4, 8), chips=2, jobs=1)
    failed = report.failures[0]
    assert re.match(r"the derived programs have a \w+ race on .* of main memory", failed.failure)
    assert re.search(r"core 1 of chip 1, \d+: load", failed.program)

    # Tracing would take a build of its own.
    monkeypatch.setattr(regression, "_TRACED_FAILURES", 0)
    with pytest.raises(SystemExit, match="1"):
        main([*shlex.split(report.command(failed.run))[1:], "--jobs", "1", "--json"])
    (again,) = json.loads(capsys.readouterr().out)["failures"]
    assert again["message"] == failed.failure


@pytest.mark.slow
@pytest.mark.parametrize("method", ["follow", "_order"])
def test_a_lost_await_gives_wrong_bytes_even_unchecked(linked, monkeypatch, method):
    monkeypatch.setattr(Signals, method, lambda *_: None)
    monkeypatch.setattr(ring, "find_races", lambda *_: [])
    report = verify(linked, "verilator", seeds=range(8), chips=2, jobs=1)
    assert "differ from the model's" in report.failures[0].failure


@pytest.mark.slow
def test_a_broken_port_fails_and_is_traced(linked, tmp_path):
    old, text = "assign m_axis_next_tkeep = ", cached_verilog(linked).read_text()
    assert old in text
    (design := tmp_path / "broken.v").write_text(text.replace(old, f"{old}4'h3 | "))
    options = {"seeds": range(3), "chips": 3, "verilog": design, "waveforms": tmp_path}
    failed = verify(linked, "verilator", **options).failures[0]
    assert re.match(r"on the RTL, in .* differ from the model's", failed.failure)
    assert failed.waveform.stat().st_size > 1000
