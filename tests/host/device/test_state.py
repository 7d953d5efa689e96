"""Tensors that last from one inference to the next."""

import numpy as np
import pytest

import systolica as sy


def state(name, values=None):
    return sy.Tensor(name, (3, 50), values=values, state=True)


def delay_line():
    """Its updates read each other's old values, and one of those is an output too."""
    x, first, second = (
        sy.Tensor("x", (3, 50)),
        state("first"),
        state("second", np.ones((3, 50), int)),
    )
    add = sy.ops.Add("add", x, sy.Tensor.unshaped("y"), second)
    return sy.Graph([x], [add], [add.output, first], updates={first: add.output, second: first})


def follow(model, graph, int8, values=None):
    for _ in range(4):
        x = int8(3, 50)
        values = sy.evaluate(graph, x, after=values)
        for result, tensor in zip(model(x), graph.outputs, strict=True):
            np.testing.assert_array_equal(result, values[tensor])
    return values


@pytest.mark.parametrize("keys", [{}, {"cores": 2}, {"scratchpad_kib": 1, "rows": 4}], ids=str)
def test_state_is_kept_until_a_reset(keys, int8):
    graph = delay_line()
    with sy.Device(sy.Config(**keys), "model") as dev, dev.load_model(graph) as model:
        follow(model, graph, int8)
        model.reset()
        follow(model, graph, int8)


def test_each_load_of_a_file_has_state_of_its_own(dev, int8, tmp_path):
    graph = delay_line()
    sy.compile(graph).save(tmp_path / "m.sy")
    first, second = (dev.load_model(tmp_path / "m.sy") for _ in range(2))
    values = follow(first, graph, int8)
    follow(second, graph, int8)
    follow(first, graph, int8, values)


def test_state_survives_compiling_around_new_tiles(dev, int8):
    graph = delay_line()
    model = dev.load_model(graph)
    values = follow(model, graph, int8)
    with dev.scratchpad(1000):
        follow(model, graph, int8, values)
