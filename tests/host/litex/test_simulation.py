"""Firmware on the simulated SoC, and the parts of that which need no simulator."""

import ctypes
import subprocess
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import systolica as sy
from systolica.litex.simulation import SimulatedSoC, example_graph, run_on_soc
from systolica.litex.simulation.sources import Job, PlainLayer, from_console, write_sources
from systolica.workloads import ModelLayer, compile_workload

from ..tflite_models.zoo import graph_of, inputs_for


@pytest.mark.parametrize(
    ("name", "number"), [("separable", 0), ("windows", 0), ("windows", 1), ("dense", 0)]
)
def test_the_plain_loop_computes_its_layer(name, number, tmp_path):
    graph = graph_of(name)
    values, node = sy.evaluate(graph, *inputs_for(graph)), graph.nodes[number]
    layer = PlainLayer.choose(sy.Graph.of(node), values, sy.Config())
    *_, plain = write_sources(tmp_path, [layer.job], layer)
    subprocess.run(
        ["cc", "-Wall", "-Werror", "-shared", "-fPIC", plain, "-o", tmp_path / "plain.so"],
        check=True,
    )
    x, y = np.ascontiguousarray(values[node.x]), np.zeros(node.output.shape, np.int8)
    ctypes.CDLL(tmp_path / "plain.so").plain_layer(x.ctypes, y.ctypes)
    np.testing.assert_array_equal(y, values[node.output])
    assert len(np.unique(y)) > 2


@pytest.mark.parametrize(
    ("dtype", "numbers", "values"),
    [
        (np.int32, [-70_000, 0, 1, 2, 3, 4], [[-70_000, 0, 1], [2, 3, 4]]),
        (ml_dtypes.int4, [0xF1, 0x08, 0x32, 0x07], [[1, -1, -8], [2, 3, 7]]),
        (ml_dtypes.bfloat16, [0x80, 0x3F] * 6, [[1] * 3] * 2),
    ],
)
def test_outputs_of_any_type_are_read_from_the_console(dtype, numbers, values):
    assert from_console(numbers, sy.Tensor("y", (2, 3), dtype=dtype)).tolist() == values


def test_int4_inputs_start_each_row_at_a_byte():
    executable = compile_workload("2x2x3", sy.Config(dtype="int4"))
    a = np.array([[1, -1, -8], [2, 3, 7]], ml_dtypes.int4)
    stored = Job("model", executable, [a, a.T]).stored_inputs
    assert stored == [bytes([0xF1, 0x08, 0x32, 0x07]), bytes([0x21, 0x3F, 0x78])]


def test_a_model_beyond_the_memory_is_refused(tmp_path):
    make_soc = partial(SimulatedSoC, integrated_main_ram_size=1024)
    with pytest.raises(sy.CapacityError, match="main_ram, which has 1,024"):
        run_on_soc(
            ModelLayer("example", example_graph()), None, tmp_path / "soc", make_soc=make_soc
        )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_without_dram_the_accelerator_shares_an_axi_bus(tmp_path):
    config = sy.Config(rows=2, cols=2, bus_bits=64, addr_bits=20, vector_lanes=0)
    make_soc = partial(SimulatedSoC, integrated_main_ram_size=1 << 16, bus_standard="axi")
    report = run_on_soc(ModelLayer("example", example_graph()), config, tmp_path, make_soc=make_soc)
    assert report.correct
    assert report.interrupts
    assert len(np.unique(report.outputs[0])) > 5
