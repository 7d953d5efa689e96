"""Traces that are foreign, damaged or partial."""

import multiprocessing
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

import systolica as sy
from systolica_hw.spec.encoding import encode
from systolica_sim.toolchain import ICARUS, find
from systolica_sim.verilog import cached_verilog
from systolica_sim.waveform import probes

COUNTER = b"""$timescale 1ns $end
$scope module counter $end
$var wire 1 ! clk $end
$upscope $end
$enddefinitions $end
#0
0!
#5
1!
"""


def code_of(data, name):
    return re.search(rb"(\S+) %b " % name.encode(), data)[1]


def blurred(data, name, since=0):
    """A VCD in which every change of a signal from some time on is to X."""
    code, at = code_of(data, name), data.index(b"#%d\n" % since)
    change = rb"(?m)^([01]|b[01]+ )" + re.escape(code) + b"$"
    return data[:at] + re.sub(change, lambda _: b"bx " + code, data[at:])


def edited(path, folder, edit):
    (folder / path.name).write_bytes(edit(path.read_bytes()))
    return folder / path.name


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"M,N,K\n1,2,3\n", "is not a VCD or FST waveform"),
        (bytes(range(256)) * 9, "is not a VCD or FST waveform"),
        (bytes(4096), "is not a VCD or FST waveform"),
        (COUNTER, "holds no accelerator"),
        (COUNTER[:50], "is damaged or was cut short"),
    ],
    ids=["missing", "empty", "text", "binary", "zeros", "no probes", "half a header"],
)
@pytest.mark.parametrize("name", ["a.vcd", "a.fst"])
def test_what_is_no_trace_is_refused_with_a_remedy(tmp_path, capfd, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(sy.TraceError, match=f"{name} {cause}.*systolica run .* --trace"):
        sy.analyze(tmp_path / name)
    assert capfd.readouterr() == ("", "")


def test_a_folder_and_a_non_path_are_refused(tmp_path):
    with pytest.raises(sy.TraceError, match="is not a file"):
        sy.analyze(tmp_path)
    with pytest.raises(sy.InputError, match="must be a path"):
        sy.analyze(3)


@pytest.mark.parametrize(
    ("key", "value"), [("run", "0"), ("run", 1.0), ("run", True), ("energy", {}), ("scope", 1)]
)
def test_an_argument_of_the_wrong_type_is_named(vcd, key, value):
    with pytest.raises(sy.InputError, match=f"{key} must be .*, not {type(value).__name__}"):
        sy.analyze(vcd, **{key: value})


@pytest.mark.parametrize("name", ["clk", "m_axi_rvalid", "probe_command", "probe_config_rows"])
def test_a_missing_signal_is_named(vcd, tmp_path, name):
    path = edited(vcd, tmp_path, lambda data: data.replace(f" {name} ".encode(), b" other "))
    with pytest.raises(
        sy.TraceError, match=f"lacks the signal systolica.{name}.*--trace-max-width"
    ):
        sy.analyze(path)


def test_another_version_of_the_probes_is_refused(vcd, tmp_path):
    def change_version(data):
        code = re.search(rb"(\S+) probe_version ", data)[1]
        return re.sub(rb"(?m)^(1|b[01]+ )" + re.escape(code) + b"$", lambda _: b"b0 " + code, data)

    with pytest.raises(sy.TraceError, match="has version 0 of the probes"):
        sy.analyze(edited(vcd, tmp_path, change_version))


def test_a_trace_without_commands_is_refused(record):
    with pytest.raises(sy.TraceError, match="no cycle in which a command ran"):
        sy.analyze(record()[0])
    with pytest.raises(sy.TraceError, match="no rising edge"):
        sy.analyze(record((1, 1, 1), window=(10**6, None))[0])


def test_a_vcd_cut_anywhere_is_never_whole(vcd, tmp_path, capfd):
    data, whole, analysed = vcd.read_bytes(), sy.analyze(vcd), 0
    for size in np.linspace(1, len(data) - 2, 40, dtype=int):
        for end in size, data.rfind(b"\n", 0, size) + 1:
            try:
                part = sy.analyze(edited(vcd, tmp_path, lambda data, end=end: data[:end]))
            except sy.TraceError:
                continue
            analysed += 1
            assert not part.complete and "The file was cut short." in part.warnings
            assert np.array_equal(part.series.active, whole.series.active[: part.cycles])
            assert sum(part.breakdown.values()) == part.cycles
    assert analysed > 30
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("end", [b"", b"\n\n", b"\r\n  "])
def test_white_space_at_the_end_is_no_cut(vcd, tmp_path, end):
    assert sy.analyze(edited(vcd, tmp_path, lambda data: data.rstrip() + end)).complete


def test_time_that_runs_backwards_is_a_warning(vcd, tmp_path, capfd):
    stamp = b"#%d\n" % (10_000 * sy.analyze(vcd).runs[1].trace_cycle)
    part = sy.analyze(edited(vcd, tmp_path, lambda data: data.replace(stamp, b"#5\n")))
    assert not part.complete and "Time runs backwards" in part.warnings[0]
    assert capfd.readouterr() == ("", "")


def test_a_corrupt_fst_is_refused_in_silence(fst, tmp_path, capfd):
    data = fst.read_bytes()
    # The top bytes of the lengths that end the first block of changes.
    end = 331 + int.from_bytes(data[331:339])
    for at in end - 24, end - 23, end - 16, end - 8:
        with pytest.raises(sy.TraceError, match="is damaged"):
            sy.analyze(edited(fst, tmp_path, lambda d, at=at: d[:at] + b"\x7f" + d[at + 1 :]))
    assert capfd.readouterr() == ("", "")


def test_a_decoder_that_is_killed_is_an_error(fst, monkeypatch):
    monkeypatch.setattr(probes, "_decode", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(sy.TraceError, match="its decoder was killed"):
        sy.analyze(fst)


def test_a_trace_is_read_in_a_worker_of_the_callers_own_pool(fst):
    # Such a worker is daemonic, so `multiprocessing` refuses to give it a child.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(probes.read_probes, [fst]).cycles == probes.read_probes(fst).cycles


def test_a_dump_that_stays_off_is_not_whole(vcd, tmp_path):
    first, second = sy.analyze(vcd).runs

    def turn_off(data):
        kept = data[data.index(b"$date") : data.index(b"#%d\n" % (10_000 * second.trace_cycle))]
        return kept + b"#99999999\n$dumpoff\nx%b\n$end\n" % code_of(data, "clk")

    part = sy.analyze(edited(vcd, tmp_path, turn_off))
    assert (part.macs, part.complete) == (first.macs, False)
    assert "The dump was turned off" in part.warnings[0]


def test_a_cut_is_noticed_without_our_marks(vcd, tmp_path):
    time = 10_000 * (sy.analyze(vcd).runs[0].trace_cycle + 60)
    path = edited(vcd, tmp_path, lambda d: d[d.index(b"$date") : d.index(b"#%d\n" % time)])
    part = sy.analyze(path)
    assert not part.complete and part.runs[0].ending == "cut"
    assert part.warnings == ("The trace ends while commands are still running.",)


def test_an_fst_cut_anywhere_is_refused(fst, tmp_path):
    for size in np.linspace(20, fst.stat().st_size - 1, 25, dtype=int):
        with pytest.raises(sy.TraceError, match="cut short"):
            sy.analyze(edited(fst, tmp_path, lambda data, size=size: data[:size]))


@pytest.mark.parametrize("backend", ["verilator", "cocotb-icarus"])
def test_a_window_holds_exactly_its_cycles(record, backend):
    whole = sy.analyze(record((9, 10, 9), backend=backend)[0])
    run = whole.runs[0]
    start, cycles = run.lead + 10, 30
    window = run.trace_cycle + start, run.trace_cycle + start + cycles
    part = sy.analyze(record((9, 10, 9), backend=backend, window=window)[0])
    assert np.array_equal(part.pe_activity(), whole.pe_activity(slice(start, start + cycles)))
    causes, unseen = whole.series.cause[start : start + cycles], part.probes.array_delay
    assert np.array_equal(part.series.cause[unseen:], causes[unseen:])
    assert np.array_equal(part.series.cause == sy.Cause.COMPUTING, causes == sy.Cause.COMPUTING)
    assert not part.complete and len(part.warnings) == 2


def test_a_window_that_misses_an_earlier_run_is_not_whole(record):
    second = sy.analyze(record((4, 4, 4), (5, 5, 5))[0]).runs[1]
    part = sy.analyze(record((4, 4, 4), (5, 5, 5), window=(second.trace_cycle - 2, None))[0])
    assert (part.cycles, part.macs, part.complete) == (second.cycles, 125, False)
    assert part.commands.finished.all() and len(part.commands)


@pytest.mark.parametrize(
    ("backend", "name"),
    [
        ("verilator", "a.fst"),
        ("cocotb-icarus", "a.vcd"),
        pytest.param("cocotb-icarus", "a.fst", marks=pytest.mark.slow),
    ],
)
def test_a_window_that_misses_a_later_run_is_not_whole(record, backend, name):
    shapes, how = [(1, 1, 1), (1, 1, 2)], {"backend": backend, "name": name}
    whole = sy.analyze(record(*shapes, window=(0, 10**6), **how)[0])
    assert whole.complete
    part = sy.analyze(record(*shapes, window=(9, whole.runs[1].trace_cycle - 2), **how)[0])
    assert (part.macs, part.complete, part.runs[0].ending) == (1, False, "finished")
    assert len(part.warnings) == 1 and "The window closed" in part.warnings[0]


def test_a_window_counts_bursts_from_before_it_and_gives_no_advice(record):
    whole = sy.analyze(record((16, 5, 30))[0])
    start = int(whole.series.read_bursts.argmax()) + 1
    window = whole.runs[0].trace_cycle + start, None
    part = sy.analyze(record((16, 5, 30), window=window)[0])
    assert np.array_equal(part.series.read_bursts, whole.series.read_bursts[start:])
    assert part.bottleneck.setting is None and "incomplete" in part.bottleneck.sentence


@pytest.mark.parametrize("name", ["probe_busy", "probe_command", "probe_mac_0", "m_axi_rlast"])
def test_a_run_with_unknown_values_is_not_finished(vcd, tmp_path, name):
    since = 10_000 * (sy.analyze(vcd).runs[1].trace_cycle + 20)
    part = sy.analyze(edited(vcd, tmp_path, lambda data: blurred(data, name, since)))
    assert not part.complete and part.warnings == (f"X or Z was read as 0 on {name}.",)
    assert [run.ending for run in part.runs] == ["finished", "unknown"]


@pytest.mark.parametrize("name", ["probe_array_delay", "probe_config_transposer", "probe_version"])
def test_an_unknown_constant_is_refused(vcd, tmp_path, name):
    with pytest.raises(sy.TraceError, match=f"X or Z on the constant {name}"):
        sy.analyze(edited(vcd, tmp_path, lambda data: blurred(data, name)))


def test_unknown_values_are_reported(vcd, tmp_path):
    def blur(data):
        code = re.escape(re.search(rb"(\S+) probe_mac_1 ", data)[1])
        return re.sub(rb"(?m)^b1 (?=" + code + b"$)", b"bx ", data)

    analysis = sy.analyze(edited(vcd, tmp_path, blur))
    assert not analysis.complete and "probe_mac_1" in analysis.warnings[0]


def test_a_users_own_testbench(tmp_path):
    icarus, design = find(ICARUS), cached_verilog(sy.Config(rows=3, cols=5))
    bench = Path(__file__).with_name("testbench.v")
    icarus.run("compiling", ["iverilog", "-g2005", "-s", "tb", bench, design], tmp_path)
    command = encode(sy.Matmul(m=(11, 1), k=(3, 1, 1), n=5))[::-1].hex()
    icarus.run("simulating", ["vvp", "a.out", f"+command={command}"], tmp_path)
    path = tmp_path / "own.vcd"

    analysis = sy.analyze(path, scope="npu0.core")
    assert (analysis.macs, analysis.span, analysis.read.bytes) == (165, 17, 64)
    assert (analysis.scope, analysis.clock_period_ns) == ("tb.soc.npu0.core", 7000)
    assert analysis.complete
    with pytest.raises(sy.TraceError, match=r"--scope, from tb.soc.npu0.core, tb.soc.npu1.core"):
        sy.analyze(path)
    with pytest.raises(sy.TraceError, match="no accelerator at npu2"):
        sy.analyze(path, scope="npu2")
    with pytest.raises(sy.TraceError, match="no cycle in which a command ran"):
        sy.analyze(path, scope="tb.soc.npu1.core")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dram = 3", "unknown key 'dram'"),
        ("dram_64_bits_pj = -1", "must be a number"),
        ("dram_64_bits_pj = 1e308", "must be a number"),
        pytest.param(f"dram_64_bits_pj = {10**400}", "must be a number", id="400 digits"),
        ("dram_64_bits_pj = nan", "must be a number"),
        ("dram_64_bits_pj = 'a lot'", "must be a number"),
        ("dram_64_bits_pj =", "is not TOML"),
        pytest.param("clock_mhz = " + "[" * 5000, "is not TOML", id="deep nest"),
        ("clock_mhz = 0", "positive number of MHz"),
    ],
)
def test_a_bad_energy_table_is_refused(tmp_path, text, cause):
    (tmp_path / "costs.toml").write_text(text)
    with pytest.raises(sy.InputError, match=cause):
        sy.EnergyTable.load(tmp_path / "costs.toml")
