import re

import numpy as np
import pytest
from amaranth import Module, Signal, signed
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

import systolica as sy
from systolica_fpga.cells.hierarchy import TOP, partition
from systolica_fpga.cells.liberty import read_liberty
from systolica_fpga.cells.synthesis import synthesise
from systolica_fpga.flow.tools import find_tool
from systolica_hw.export.verilog import block_rtlil
from systolica_hw.rtl.parts.block import Block
from systolica_hw.rtl.top import Accelerator

TABLE = [5, 0, 7, 2]


class Products(Block):
    def __init__(self):
        wide = signed(32)
        ports = {
            "a": In(16),
            "b": In(16),
            "plain": Out(32),
            "signed": Out(wide),
            "again": Out(wide),
        }
        super().__init__(**ports, entry=Out(3))

    def elaborate(self, platform):
        m, a, b, inverse = Module(), self.a, self.b, Signal(signed(16))
        m.submodules.table = table = Memory(shape=3, depth=len(TABLE), init=TABLE)
        read = table.read_port()
        m.d.comb += [inverse.eq(~b), read.addr.eq(a), self.entry.eq(read.data)]
        m.d.sync += [
            self.plain.eq(a * b),
            self.signed.eq(a.as_signed() * b.as_signed()),
            self.again.eq(a.as_signed() * inverse),
        ]
        return m


class Top(Products):
    def elaborate(self, platform):
        m = Module()
        m.submodules.products = inner = Products()
        for name, member in self.signature.members.items():
            ours, theirs = getattr(self, name), getattr(inner, name)
            m.d.comb += theirs.eq(ours) if member.flow == In else ours.eq(theirs)
        return m


def clock_once(netlist, **inputs):
    """The outputs of the gates, for each column of inputs, after one rising edge."""
    ports, driver = netlist.instances[0].module.ports, netlist.driver
    values = np.zeros((netlist.net_count, len(inputs["a"])), int)
    for name, numbers in inputs.items():
        for bit, net in enumerate(ports[name]["bits"]):
            values[net] = numbers >> bit & 1
    cells = [
        (netlist.types[kind], driver[each.first_net + nets])
        for each in netlist.instances
        for kind, nets in each.module.cells.items()
    ]
    # A flip-flop is a buffer here, since nothing feeds back.
    before = None
    while not np.array_equal(before, values):
        before = values.copy()
        for gate, nets in cells:
            case = sum(values[nets[:, pin]] << pin for pin in range(len(gate.inputs)))
            values[nets[:, -1]] = np.array(gate.truth)[case]
    return {
        name: sum(values[driver[net]] << bit for bit, net in enumerate(port["bits"]))
        for name, port in ports.items()
    }


def test_cores_and_cells_are_each_one_module():
    config = sy.load_config("icebreaker").replace(rows=1, cols=2, cores=2)
    design = partition(block_rtlil(Accelerator(config), TOP))
    assert not any("core1" in name for name in re.findall(r"(?m)^module .*", design.rtlil))
    assert design.rtlil.count("cell \\systolica__core0 ") == 2
    assert {"systolica__core0__matrix", "systolica__interconnect"} < set(design.blocks)
    assert not any("dataflow" in name for name in design.blocks)
    assert {name.split("_")[1] for name in design.cells} == {"pe", "ram"}


@pytest.mark.slow
def test_the_gates_compute_what_the_design_does_and_wide_multipliers_are_shared(
    tiny_liberty, tmp_path
):
    design = partition(block_rtlil(Top(), TOP))
    netlist = synthesise(design, read_liberty(tiny_liberty), find_tool("yosys"), tmp_path)
    multipliers = [each.kind for each in netlist.instances if "multiplier" in each.kind]
    assert (len(multipliers), len(set(multipliers))) == (3, 2)
    assert not any(each.module.memories for each in netlist.instances)

    a, b = np.random.default_rng(0).integers(1 << 16, size=(2, 64))
    outputs = clock_once(netlist, a=a, b=b)
    left, right = (each.astype(np.int16).astype(int) for each in (a, b))
    assert list(outputs["plain"]) == list(a * b)
    assert list(outputs["signed"].astype(np.int32)) == list(left * right)
    assert list(outputs["again"].astype(np.int32)) == list(left * ~right)
    assert list(outputs["entry"]) == [TABLE[row] for row in a % 4]
