import functools
import gc
import io
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from amaranth import ClockSignal, Elaboratable, Fragment, Instance, Module
from amaranth.sim import Simulator

import systolica as sy
from systolica import rtl
from systolica.verify.regression import verify
from systolica_hw.export.platform import Platform
from systolica_hw.rtl import AS_IMPORTED
from systolica_hw.rtl.matrix.weight_stationary.dataflow import WeightStationary
from systolica_hw.rtl.numbers import integers
from systolica_hw.spec.registers import Register

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/approximate_multiplier.py"
TINY = sy.load_config("icebreaker").replace(rows=2, cols=1, cell_cols=1, multiplier_latency=1)
A, B = np.array([[3, -5], [7, 100]]), np.array([[11], [-13]])


def simulate(component, bench):
    simulator = Simulator(component)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


def product(**options):
    with sy.Device(TINY, "cocotb-icarus", **options) as dev:
        return dev.matmul(A, B)


def test_the_accelerator_is_a_component():
    accelerator = rtl.Accelerator(TINY)

    async def bench(context):
        port = accelerator.s_axil
        context.set(port.ar.payload.addr, Register.CONFIG_ID)
        context.set(port.ar.valid, 1)
        (found,) = await context.tick().sample(port.r.payload.data).until(port.r.valid)
        assert found == TINY.id

    simulate(accelerator, bench)


def test_the_array_is_a_component():
    array = rtl.Array(TINY)
    assert isinstance(array, rtl.WeightStationaryArray)

    async def bench(context):
        for row, weights in enumerate(B.tolist()):
            context.set(array.load, 1 << row)
            context.set(array.b, weights)
            await context.tick()
        context.set(array.load, 0)
        context.set(array.swap, 1)
        context.set(array.a, A[0].tolist())
        await context.tick().repeat(array.latency)
        assert context.get(array.sums[0]) == A[0] @ B[:, 0]

    simulate(array, bench)


def test_the_example_is_simulated_and_is_the_one_in_the_manual(capsys):
    runpy.run_path(str(EXAMPLE))["main"]("cocotb-icarus")
    assert re.fullmatch(r"RMS error: [1-4]\.\d%\n", capsys.readouterr().out)
    definition = re.search(r"def map_cell.*?(?=\n\n\n)", EXAMPLE.read_text(), re.S)[0]
    assert definition in (ROOT / "docs/parts.md").read_text()


def negating(build):
    @functools.wraps(build)
    def negated(pe):
        m = build(pe)
        m.d.comb += pe.south[0].value.eq(-rtl.delayed(m, pe.north[0].value, 1, name="negated"))
        return m

    return negated


def test_a_pe_of_the_users_own_is_simulated():
    def cells(cell):
        is_pe = isinstance(cell, rtl.WeightStationaryPE)
        return negating(rtl.WeightStationaryPE.build)(cell) if is_pe else None

    assert (product(cells=cells) == A @ (B * [[1], [-1]])).all()


def test_a_users_cells_all_have_the_ports_of_the_first_release():
    seen = []
    platform = Platform("top", cells=lambda cell: seen.append(cell) or cell.build())
    Fragment.get(WeightStationary(sy.Config(rows=4, cols=1)), platform)
    (pe,) = (cell for cell in seen if isinstance(cell, rtl.WeightStationaryPE))
    assert len(pe.sum_in[0]) == len(pe.sum_out[0]) == 19
    assert "multiplier_s8xs8_latency1" in [cell.variant for cell in seen]


def test_a_patched_pe_is_simulated(monkeypatch):
    assert not AS_IMPORTED.is_outdated()
    monkeypatch.setattr(rtl.WeightStationaryPE, "build", negating(rtl.WeightStationaryPE.build))
    assert (product() == A @ (B * [[1], [-1]])).all()


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (integers, "Multiplier", rtl.PairMultiplier),
        (integers.IntegerArithmetic, "nothing", 1),
        (rtl.Multiplier, "build", functools.partialmethod(rtl.Multiplier.build)),
        (rtl.Multiplier, "elaborate", rtl.Multiplier.build),
        (rtl.Multiplier, "__init__", rtl.PairMultiplier.__init__),
    ],
)
def test_any_patch_is_noticed_while_it_lasts(owner, name, value, monkeypatch):
    monkeypatch.setattr(owner, name, value)
    assert AS_IMPORTED.is_outdated()
    monkeypatch.undo()
    assert not AS_IMPORTED.is_outdated()


class Handwritten(Elaboratable):
    def __init__(self, cell):
        self.cell = cell

    def elaborate(self, platform):
        platform.add_file(
            "doubled.v",
            io.StringIO(
                "module doubled(input clk, input signed [7:0] a, b, output reg signed [15:0] p);\n"
                "  always @(posedge clk) p <= 16'sd2 * a * b;\nendmodule\n"
            ),
        )
        cell = self.cell
        ports = {"i_clk": ClockSignal(), "i_a": cell.a, "i_b": cell.b, "o_p": cell.product}
        return Instance("doubled", **ports)


def test_verilog_of_the_users_own_is_simulated():
    found = product(cells=lambda c: Handwritten(c) if isinstance(c, rtl.Multiplier) else None)
    assert (found == 2 * A @ B).all()


def test_any_names_within_a_cell_become_identifiers(tmp_path):
    def cells(cell):
        if not isinstance(cell, rtl.Multiplier):
            return None
        m, anonymous = Module(), Module()
        product = rtl.delayed(anonymous, cell.a * cell.b, 1, name="a × b")
        m.submodules["stage [0]"] = inner = Module()
        inner.submodules += anonymous
        m.submodules.product = namesake = Module()
        namesake.d.comb += cell.product.eq(product)
        return m

    sy.generate(TINY, tmp_path, part="array", cells=cells)
    runpy.run_path(str(tmp_path / "sim/systolica_tb.py"), run_name="__main__")
    assert "_latency1__stage__0___part0(" in (tmp_path / "systolica.v").read_text()


EXTENDED = "def map_cell(cell):\n if cell.variant == 'pe':\n  m = cell.build()\n  {}\n  return m"


def test_the_regression_runs_on_the_users_cells():
    only = ["random.program"]
    report = verify(TINY, "icarus", only=only, seeds=range(1), cells=EXAMPLE, jobs=1)
    assert "differ from the model's" in report.failures[0].failure
    assert f"--cells {EXAMPLE} " in report.command(report.failures[0].run)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def map_cell(cell):\n    return None", "replaced none. This design has multiplier_s8x"),
        ("def map_cell(cell):\n    return cell", "replaced by an object of type Processing"),
        ("def map_cell(cell):\n    return 3", "pe cannot be replaced by an object of type int"),
        ("from amaranth import *\nmap_cell = lambda cell: Module()", "nothing drives its output"),
        (EXTENDED.format("m.d.comb += cell.west.eq(0)"), "it drives its input west"),
        (EXTENDED.format("m.d.fast += cell.useful.like(cell.useful).eq(1)"), "the domain fast"),
        ("def map_cell(cell):\n    return cell.c", r"cells\.py, line 2: AttributeError"),
        ("import absent_module", r"cells\.py, line 1: ModuleNotFoundError"),
        ("def map_cell(", r"cells\.py: SyntaxError.*line 1"),
    ],
)
def test_bad_cells_are_refused_and_write_nothing(source, cause, tmp_path):
    (tmp_path / "cells.py").write_text(source)
    with pytest.raises(sy.InputError, match=cause):
        sy.generate(TINY, tmp_path, part="array", cells=tmp_path / "cells.py")
    assert [path.name for path in tmp_path.iterdir()] == ["cells.py"]
    # The half-made blocks go now, since pytest drops the filter that keeps them quiet.
    gc.collect()


def test_a_backend_without_verilog_refuses_cells():
    with pytest.raises(sy.InputError, match="'model' cannot take cells"):
        sy.Device(TINY, "model", cells=EXAMPLE)
