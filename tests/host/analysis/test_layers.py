"""A trace carries its layers, wherever it goes and however it ends."""

import re
import shutil

import numpy as np
import pytest

import systolica as sy
from systolica_hw.spec.memory_model import Response
from systolica_sim.backends import open_link

from ..traces import MARKUP, network

ONES = np.ones((3, 3), np.int8)


def named(analysis):
    return [(layer.number, layer.name) for layer in analysis.layers]


def test_a_model_has_the_layers_that_the_host_saw(model):
    analysis, costs = model
    assert named(analysis) == list(enumerate([MARKUP, "spatial", "mix", "flatten", "double"], 1))
    assert [layer.cycles for layer in analysis.layers] == [cost.cycles for cost in costs]
    assert sum(layer.cycles for layer in analysis.layers) == analysis.cycles
    assert [layer.macs for layer in analysis.layers] == [64 * 15 * k for k in (2, 9, 15, 0, 0)]


def test_a_layer_ends_just_after_its_last_command_does_in_the_waveform(model):
    analysis, costs = model
    finishes = np.maximum.accumulate(analysis.commands.finish)
    lasts = np.cumsum([cost.commands for cost in costs]) - 1
    for layer, last in zip(analysis.layers, lasts, strict=True):
        assert 0 < layer.start + layer.cycles - finishes[last] < 50


def test_each_layer_has_its_own_losses_fill_and_drain(model):
    analysis, _ = model
    stem, spatial, mix, flatten, double = analysis.layers
    assert stem.pe_cycles["empty_rows"] == 64 * 15 and not stem.pe_cycles["depthwise"]
    assert (spatial.largest_loss, double.largest_loss) == ("depthwise", "waiting_for_vector")
    assert (flatten.cycles, flatten.lost, flatten.largest_loss) == (0, 0, None)
    assert analysis.worst_layers[0] is spatial
    for layer in analysis.layers:
        assert sum(layer.pe_cycles.values()) + layer.overlap == 15 * layer.cycles
    assert sum(layer.overlap for layer in analysis.layers) == 0
    # A tile of k × n PEs fills in k + n − 2 cycles. The array is first full in the third layer.
    assert (stem.fill, stem.drain, mix.fill, mix.drain) == (5, 5, 6, 6)
    assert analysis.fill == analysis.breakdown["fill"] == 5


def test_a_window_in_mid_run_has_the_layers_within_it(model, record_model):
    whole, _ = model
    _, spatial, mix, *_ = whole.layers
    first = whole.runs[0].trace_cycle + mix.start - 300
    part, _ = record_model(window=(first, first + 500))
    assert part.runs[0].trace_cycle == first
    assert named(part) == [(2, "spatial"), (3, "mix")]
    assert [layer.cycles for layer in part.layers] == [300, 200]
    assert part.layers[0].largest_loss == spatial.largest_loss
    assert sum(part.pe_cycles.values()) == 15 * 500 and part.pe_cycles["useful"] == part.macs


@pytest.mark.parametrize(("backend", "name"), [("verilator", "a.fst"), ("cocotb-icarus", "a.vcd")])
def test_any_name_travels_in_the_file_alone(record, tmp_path, backend, name):
    spoof = "Systolica's window closes after 1 cycles. $end\n#0"

    def program(dev):
        with dev.layer(f"{spoof}\x1b[2J\ud800{MARKUP}", 7):
            dev.matmul(ONES, ONES)

    analysis = sy.analyze(
        shutil.move(record(program=program, name=name, backend=backend)[0], tmp_path)
    )
    assert analysis.complete
    assert named(analysis) == [(7, f"{' '.join(spoof.split())}[2J{MARKUP}")]


def test_operators_blocks_and_bare_commands_are_each_a_layer(record, tile):
    def program(dev):
        dev.matmul(ONES, ONES)
        with dev.layer("outer", 9):
            with dev.layer("inner"), dev.measure():
                tile(2, 2, 2)(dev)
            dev.matmul(ONES, ONES)
        tile(2, 2, 2)(dev)

    path, _ = record(program=program)
    assert named(sy.analyze(path)) == [(1, "matmul"), (2, "inner"), (9, "outer"), (4, "run 3")]
    assert named(sy.analyze(path, run=2)) == [(9, "outer")]


def test_trials_are_told_from_the_tuned_run(record, tmp_path, monkeypatch):
    def program(dev):
        monkeypatch.setenv("SYSTOLICA_CACHE", str(tmp_path))
        dev.matmul(np.ones((20, 20), np.int8), np.ones((20, 20), np.int8), tune=True)

    *trials, last = sy.analyze(record(program=program)[0]).layers
    assert {layer.name for layer in trials} == {"tuning trial"} and last.name == "matmul"


def test_a_fault_ends_the_layers_where_it_strikes(tmp_path):
    config, path = sy.Config(rows=3, cols=5), tmp_path / "a.fst"
    with (
        open_link("verilator", config, sy.MemoryModel(), sy.Trace(path)) as link,
        sy.Device(config, link) as dev,
    ):
        loaded = dev.load_model(network())._loaded
        place = loaded.view(loaded.executable.inputs[0]).address
        link.set_response(range(place, place + 1), Response.SLVERR)
        with pytest.raises(sy.FaultError):
            loaded.run([np.ones((1, 8, 8, 2), np.int8)], {})
    analysis = sy.analyze(path)
    assert named(analysis) == [(1, "stem")] and analysis.layers[0].cycles == analysis.cycles
    assert sum(analysis.pe_cycles.values()) == 15 * analysis.cycles


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        (r"\$comment Systolica's notes.*\n", "", None),
        ('"version":1', '"version":2', "from another release"),
        ('"version":1', '"version', "damaged"),
        ('"name":"matmul"', '"name":[]', "damaged"),
        ('"bandwidth":null', '"bandwidth":-1', "damaged"),
        (r"notes: \S+", "notes: " + "[" * 100_000, "damaged"),
    ],
    ids=["none", "newer", "torn", "mistyped", "negative", "deep"],
)
def test_without_usable_notes_each_run_is_a_layer(vcd, tmp_path, old, new, warning):
    (path := tmp_path / "a.vcd").write_text(re.sub(old, new, vcd.read_text()))
    analysis = sy.analyze(path)
    assert named(analysis) == [(1, "run 0"), (2, "run 1")]
    assert analysis.pe_cycles == sy.analyze(vcd).pe_cycles
    assert [warning in each for each in analysis.warnings] == ([True] if warning else [])


@pytest.mark.parametrize("number", [-5, 10**30])
def test_notes_with_impossible_numbers_still_cover_every_cycle(vcd, tmp_path, number):
    odd = f'"stop":{number},"commands":[{number}]}},{{"name":"more"'
    (path := tmp_path / "a.vcd").write_text(
        vcd.read_text().replace('"stop":null,"commands":null', odd)
    )
    analysis = sy.analyze(path)
    assert len(analysis.layers) == 4
    assert sum(layer.cycles for layer in analysis.layers) == analysis.cycles
    assert analysis.pe_cycles == sy.analyze(vcd).pe_cycles


def test_a_layer_needs_a_name_and_a_whole_number(dev):
    for arguments in [(3,), ("a", 1.5), ("a", -1)]:
        with pytest.raises(sy.InputError, match=r"must be"), dev.layer(*arguments):
            pass
