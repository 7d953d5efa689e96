"""Traces that are foreign, damaged or partial."""

import re
from pathlib import Path

import numpy as np
import pytest

import systolica as sy
from systolica_hw.spec.encoding import encode
from systolica_sim.toolchain import ICARUS, find
from systolica_sim.verilog import cached_verilog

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


@pytest.mark.parametrize("signal", ["clk", "m_axi_rvalid", "probe_mac_2", "probe_config_rows"])
def test_a_missing_signal_is_named(vcd, tmp_path, signal):
    path = edited(vcd, tmp_path, lambda data: data.replace(f" {signal} ".encode(), b" other "))
    with pytest.raises(sy.TraceError, match=f"lacks the signal systolica.{signal}"):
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
        ("dram_64_bits_pj = nan", "must be a number"),
        ("dram_64_bits_pj = 'a lot'", "must be a number"),
        ("dram_64_bits_pj =", "is not TOML"),
    ],
)
def test_a_bad_energy_table_is_refused(tmp_path, text, cause):
    (tmp_path / "costs.toml").write_text(text)
    with pytest.raises(sy.InputError, match=cause):
        sy.EnergyTable.load(tmp_path / "costs.toml")
