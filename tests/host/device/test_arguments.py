"""Odd arguments raise the library's own errors."""

import math

import numpy as np
import pytest

import systolica as sy
from systolica.exploration import explore
from systolica.workloads import parse_workload

X = np.ones((1, 2, 4), np.int8)
HUGE = 10**400

TAKING_A_PATH = {
    "config": lambda path: sy.Device(path, "model"),
    "generate": lambda path: sy.generate(None, path),
    "trace": lambda path: sy.Trace(f"{path}.fst"),
    "analyze": sy.analyze,
    "energy": sy.EnergyTable.load,
    "load": sy.Schedule.load,
    "save": sy.Schedule(sy.Gemm(1, 1, 1)).save,
    "list": lambda path: parse_workload(f"{path}.csv"),
    "arrays": lambda path: parse_workload(f"{path}.npy", f"{path}.npy"),
    "record": lambda path: explore("1x1x1", {"rows": [2]}, measure="none", record=path),
}


@pytest.mark.parametrize("path", ["a\0b", "\ud800"], ids=["nul", "surrogate"])
@pytest.mark.parametrize("name", TAKING_A_PATH)
def test_a_name_that_no_file_can_have_is_refused(name, path):
    with pytest.raises(sy.InputError, match="is not a path"):
        TAKING_A_PATH[name](path)


@pytest.mark.parametrize(
    "call",
    [
        lambda dev: dev.softmax(X, HUGE),
        lambda dev: dev.add(X, X, scales=(1, HUGE, 1)),
        lambda dev: dev.layer_norm(X, epsilon=HUGE),
        lambda dev: dev.attention(X, X, X, HUGE),
        lambda dev: explore("1x1x1", {"rows": [2]}, host_share=HUGE),
    ],
)
def test_a_number_beyond_any_float_is_refused(dev, call):
    with pytest.raises(sy.InputError, match="must be"):
        call(dev)


def test_an_activation_must_take_an_array(dev):
    with pytest.raises(sy.InputError, match="must take an array"):
        dev.activation(X, math.exp)


GRAPH = sy.Graph.of(sy.ops.Reshape("same", sy.Tensor("x", (2, 4)), sy.Tensor("y", (8,))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda dev: sy.disassemble("load"), "must be bytes or commands, not str"),
        (lambda dev: sy.disassemble(5), "must be bytes or commands, not int"),
        (lambda dev: sy.find_races(sy.Load(), dev.config), "must be a list of them, not Load"),
        (lambda dev: sy.read_model(GRAPH, shapes=(2, 4)), "shape"),
        (lambda dev: sy.read_model(GRAPH, shapes=2), "shapes = 2 is not allowed"),
        (lambda dev: dev.available("scratchpad"), "give a Space"),
        (lambda dev: dev.measure("many").__enter__(), "macs = 'many' is not allowed"),
        (lambda dev: dev.empty((2, 3), np.int8).transpose((0,), 1), "axes is not an array"),
    ],
)
def test_an_argument_of_another_kind_is_refused(dev, call, message):
    with pytest.raises(sy.InputError, match=message):
        call(dev)
