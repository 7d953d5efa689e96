import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import systolica_hw
from systolica_hw.export.verilog import generate_verilog
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.probes import PREFIX, probe_names
from systolica_sim.toolchain import ICARUS, VERILATOR, find, verilator_command
from systolica_sim.verilog import cached_verilog

ICEBREAKER = PRESETS["icebreaker"]
ODD = Config(rows=3, cols=5)
SMALLEST = Config(
    rows=1, cols=1, bus_bits=32, scratchpad_kib=1, accumulator_kib=1, max_burst_beats=1
)


def slow(config, name):
    return pytest.param(config, id=name, marks=pytest.mark.slow)


CONFIGS = [
    pytest.param(Config(), id="default"),
    pytest.param(ICEBREAKER, id="icebreaker"),
    pytest.param(ODD, id="3x5"),
    slow(SMALLEST, "smallest"),
    slow(Config(rows=32, cols=8, bus_bits=512, addr_bits=64, id_bits=6), "wide"),
    slow(Config(rows=2, cols=7, ram_latency=3, multiplier_latency=4, adder_latency=3), "deep"),
    slow(Config(rows=5, cols=33, scratchpad_kib=100, rescale_lanes=3, queue_depth=5), "ragged"),
    slow(ICEBREAKER.replace(rows=8, cols=2, rescale_lanes=2, prefetch_depth=1), "aligned"),
    slow(ICEBREAKER.replace(cores=3, dataflow="os", cell_cols=1, retiming=2), "cores"),
    *(
        slow(Config(rows=2, cols=2, bus_bits=32, dtype=dtype, dataflow=dataflow), dtype)
        for dtype, dataflow in [("int4", "os"), ("int16", "ws"), ("float8_e5m2", "ws")]
    ),
]


def modules(text):
    return re.findall(r"(?m)^module (\S+?)\(", text)


def top_module(text):
    return re.search(r"(?ms)^module systolica\(.*?^endmodule", text)[0]


def lint(*arguments):
    verilator = find(VERILATOR)
    return verilator.run("linting", [*verilator_command(verilator), "--lint-only", *arguments])


@pytest.mark.parametrize("config", CONFIGS)
def test_it_passes_verilator_with_all_warnings(config):
    assert "%Warning" not in lint("-Wall", cached_verilog(config))


@pytest.mark.parametrize("config", CONFIGS)
def test_it_compiles_in_icarus(config, tmp_path):
    command = ["iverilog", "-g2005", "-o", tmp_path / "design", cached_verilog(config)]
    assert find(ICARUS).run("compiling", command) == ""


def test_waivers_are_few_and_end_with_the_file(tmp_path):
    text = cached_verilog(ICEBREAKER).read_text()
    waived = {"CMPCONST", "DECLFILENAME", "PROCASSINIT", "UNSIGNED", "UNUSEDSIGNAL", "WIDTHEXPAND"}
    assert set(re.findall(r"lint_off (\w+)", text)) == waived | {"TIMESCALEMOD"}

    (tmp_path / "user.v").write_text(f"{text}module user(input unread);\nendmodule\n")
    assert "%Warning-UNUSEDSIGNAL" in lint(
        "-Wall", "-Wno-fatal", "--top", "user", tmp_path / "user.v"
    )


def test_files_with_a_timescale_raise_no_warning(tmp_path):
    (tmp_path / "user.v").write_text("`timescale 1ns / 1ps\nmodule user;\nendmodule\n")
    files = [cached_verilog(ICEBREAKER), tmp_path / "user.v"]
    for order in files, files[::-1]:
        assert "%Warning" not in lint("-Wall", "--top", "systolica", *order)


@pytest.mark.parametrize("config", CONFIGS)
def test_every_port_and_register_has_a_name(config):
    text = cached_verilog(config).read_text()
    names = re.findall(r"(?m)^ +(?:input|output|reg) (?:signed )?(?:\[\S+\] )?([^\s;]+)", text)
    assert len(names) > 1000
    assert [name for name in names if not re.fullmatch(r"[A-Za-z]\w*", name)] == []


def test_no_signal_takes_its_name_from_a_tuple_assignment():
    """Amaranth then gives it none or its neighbour's, depending on Python's version."""
    root = Path(__file__).parents[3]
    unnamed = [
        f"{path.name}:{each.lineno}"
        for path in [*root.glob("hw/**/*.py"), *root.glob("fpga/**/*.py")]
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple)
        for each in node.value.elts
        if re.fullmatch(r"Signal(\.like)?\((?!.*name=).*\)", ast.unparse(each))
    ]
    assert unnamed == []


def test_every_module_has_its_docstring():
    text = cached_verilog(ODD).read_text()
    assert re.findall(r"(?m)^/// .*\nmodule (\S+?)\(", text) == modules(text)
    assert "/// Part of" not in text
    comment = re.search(r"(?m)(^///.*\n)+module systolica_pe\(", text)[0]
    assert comment.startswith("/// Multiplies what passes from west to east")


def test_it_is_reproducible_and_holds_no_path(tmp_path):
    code = (
        "from systolica_hw.export.verilog import generate_verilog\n"
        "from systolica_hw.spec.config import Config\n"
        "print(generate_verilog(Config(rows=3, cols=5)), end='')"
    )
    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    again = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=tmp_path)
    assert again == cached_verilog(ODD).read_bytes()
    for trace in Path(systolica_hw.__file__).parent, sys.prefix, ".py":
        assert os.fsencode(trace) not in again


def test_there_is_one_pe_module_for_each_width_of_sums():
    text = cached_verilog(Config()).read_text()
    rows = {"_sum16": 1, "_sum17": 1, "_sum18": 2, "_sum19": 4, "": 8}
    kinds = [name for name in modules(text) if re.search(r"_pe(_|$)", name)]
    placed = {kind: len(re.findall(rf"(?m)^ +{kind} ", text)) for kind in kinds}
    assert placed == {f"systolica_pe{suffix}": 16 * count for suffix, count in rows.items()}


def test_nothing_waits_for_an_event_at_time_zero():
    blocks = set(re.findall(r"always @\S*(?: clk\))?", cached_verilog(ODD).read_text()))
    assert blocks == {"always @(posedge clk)"}


def test_ports_have_the_standard_names():
    address = "id addr len size burst lock cache prot valid ready"
    channels = {
        "m_axi_aw": address,
        "m_axi_ar": address,
        "m_axi_w": "data strb last valid ready",
        "m_axi_b": "id resp valid ready",
        "m_axi_r": "id data resp last valid ready",
        "s_axil_aw": "addr prot valid ready",
        "s_axil_ar": "addr prot valid ready",
        "s_axil_w": "data strb valid ready",
        "s_axil_b": "resp valid ready",
        "s_axil_r": "data resp valid ready",
    }
    expected = {prefix + name for prefix, names in channels.items() for name in names.split()}
    top = top_module(cached_verilog(ICEBREAKER).read_text())
    assert set(re.findall(r"(?m)^ +(?:in|out)put .*?(\w+);", top)) == expected | {
        "clk",
        "rst",
        "irq",
    }


@pytest.mark.parametrize("config", [ICEBREAKER, ODD], ids=["icebreaker", "3x5"])
def test_the_probes_are_those_of_the_specification(config):
    top = top_module(cached_verilog(config).read_text())
    assert set(re.findall(rf"(?m)^ +wire .*?\b{PREFIX}(\w+);", top)) == set(probe_names(config))


def test_vivado_is_told_of_every_port():
    top = top_module(cached_verilog(ICEBREAKER).read_text())
    ports = re.findall(
        r'INFO = "(\S+) (\w+) (\w+)" \*\)\n(?:.*PARAMETER.*\n)? +\w+put .*?(\w+);', top
    )
    assert len(ports) == len(re.findall(r"(?m)^ +(?:in|out)put ", top))
    assert ("xilinx.com:interface:aximm:1.0", "m_axi", "ARLEN", "m_axi_arlen") in ports
    assert ("xilinx.com:signal:reset:1.0", "rst", "RST", "rst") in ports
    assert "ASSOCIATED_BUSIF m_axi:s_axil, ASSOCIATED_RESET rst" in top


def test_two_named_designs_share_a_project(tmp_path):
    text = generate_verilog(ICEBREAKER.replace(rows=2), "tiny")
    assert all(re.fullmatch(r"tiny(_\w+)?", name) for name in modules(text))
    (tmp_path / "tiny.v").write_text(text)
    sources = [tmp_path / "tiny.v", cached_verilog(ICEBREAKER)]
    assert find(ICARUS).run("compiling", ["iverilog", "-o", tmp_path / "both", *sources]) == ""


@pytest.mark.parametrize(
    "name", ["", "2fast", "a b", "a;b", "../x", "é", "x\n", "wire", "logic", "irq", "rst_n"]
)
def test_a_name_that_is_no_identifier_is_refused(name):
    with pytest.raises(InputError, match="cannot name a design"):
        generate_verilog(ICEBREAKER, name)
