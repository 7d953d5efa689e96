from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest

import systolica as sy
from systolica.compiler import pipeline
from systolica.workloads import estimate_workload

from ..tflite_models.zoo import graph_of, inputs_for

FOUR_CORES = sy.Config(rows=8, cols=8, cores=4)


def dense_graph(m, n, k):
    x, y = sy.Tensor("x", (m, k), 0.05), sy.Tensor("y", (m, n), 0.5)
    weights = np.random.default_rng(0).integers(-127, 128, (n, k))
    return sy.Graph.of(sy.ops.Dense("dense", x, y, weights, 0.01))


def test_every_pass_prints_what_it_decided():
    passes = sy.compile(graph_of("reshapes"), sy.Config(cores=2)).passes
    assert list(passes) == list(pipeline.PASSES)
    assert "= Conv(" in passes["fold"] and "= Conv(" not in passes["legalise"]
    assert "lies in" in passes["layout"]
    assert "layer 2 (CONV_2D): " in passes["partition"]
    assert "scratchpad + 0x" in passes["memory"]
    assert "c += a @ b" in passes["schedule"]
    assert "waits=" in passes["waits"] and "in constants" in passes["waits"]


def test_a_node_of_constants_is_computed_when_compiling(check_graph):
    x, table = sy.Tensor("x", (5,), 0.1), sy.Tensor.of("table", np.int8([1, 2, 3, 4, 5]), 0.1)
    square = sy.ops.Activation("square", table, sy.Tensor.unshaped("s", 0.01), np.square)
    add = sy.ops.Add("add", x, sy.Tensor.unshaped("y", 0.1), square.output)
    model = check_graph(sy.Graph([x], [square, add], [add.output]))
    assert [layer.commands > 0 for layer in model.last_layers] == [False, True]


def test_a_node_without_room_makes_its_neighbours_spill(check_graph):
    x, hidden = (sy.Tensor(name, (8, 128), 0.05) for name in ("x", "hidden"))
    y = sy.Tensor("y", x.shape, 1 / 256, -128)
    nodes = [sy.ops.Activation("tanh", x, hidden, "tanh"), sy.ops.Softmax("softmax", hidden, y)]
    check_graph(sy.Graph([x], nodes, [y]), sy.Config(rows=4, cols=4, scratchpad_kib=4))


@pytest.mark.parametrize("length", [1, 5, 6])
def test_rows_of_int4_are_copied_whatever_their_length(check_graph, length):
    x = sy.Tensor("x", (4, 3, length), dtype="int4")
    node = sy.ops.Gather("pick", x, x.like("y"), [2, 0], axis=1)
    check_graph(sy.Graph.of(node), sy.Config(dtype="int4"))


def test_a_layer_on_four_cores_is_as_fast_as_its_product():
    executable = sy.compile(dense_graph(256, 256, 256), FOUR_CORES)
    assert all(executable.commands(core) for core in range(4))
    assert (
        executable.predict().cycles <= 1.03 * sy.predict(sy.Gemm(256, 256, 256), FOUR_CORES).cycles
    )


@pytest.mark.parametrize("name", ["residual", "sums", "reshapes"])
def test_cores_share_a_model_without_races(name):
    graph, config = graph_of(name), sy.Config(rows=2, cols=2, cores=3)
    with sy.Device(config, "model") as dev, dev.load_model(graph) as model:
        a, b, c = (core.stream.recording() for core in dev.cores)
        with a as first, b as second, c as third:
            model(*inputs_for(graph))
    assert first and second and third
    assert not sy.find_races([first, second, third], config)


@pytest.mark.parametrize("held", [0, 64, 4096 + 192])
@pytest.mark.parametrize("base", [0, 0x8000_0000])
def test_an_executable_loads_at_any_address(held, base):
    graph = graph_of("windows")
    executable, (x,) = sy.compile(graph, fuse=False), inputs_for(graph)
    with sy.Device(backend="model", memory=sy.MemoryModel(base=base)) as dev:
        with dev.empty(held, np.int8):
            models = [dev.load_model(executable) for _ in range(2)]
        for model in models:
            assert (model(x) == sy.evaluate(graph, x)[graph.outputs[0]]).all()


def test_an_inference_compiles_nothing(dev, monkeypatch):
    graph = graph_of("separable")
    model = dev.load_model(graph)
    for module in pipeline.PASSES.values():
        monkeypatch.delattr(module, "run")
    monkeypatch.delattr(pipeline.waits, "ordered")
    for seed in range(2):
        (x,) = inputs_for(graph, seed)
        assert (model(x) == sy.evaluate(graph, x)[graph.outputs[0]]).all()


def test_a_graph_and_its_executable_are_workloads():
    graph = dense_graph(40, 30, 20)
    executable = sy.compile(graph, FOUR_CORES)
    cycles = executable.predict().cycles
    assert estimate_workload(graph, FOUR_CORES).total.cycles == cycles
    assert estimate_workload(executable).total.cycles == cycles


@dataclass(frozen=True, eq=False)
class Unregistered(sy.Op):
    def check(self):
        return self.x.shape

    def reference(self, x):
        return x


@sy.register
class Doubled(Unregistered):
    def reference(self, x):
        return np.clip(2 * x, -128, 127)

    def lower(self, config):
        return [sy.ops.Add(self.name, self.x, self.output, self.x)]


@sy.register
class Silent(Unregistered):
    pass


@sy.register
class Demanding(Doubled):
    needs = {"cores": 2, "dataflow": "os"}  # noqa: RUF012


def graph_with(kind):
    return sy.Graph.of(kind("mine", sy.Tensor("x", (9,)), sy.Tensor("y", (9,))))


def test_an_operator_may_be_made_of_others(check_graph):
    assert sy.ops.REGISTRY["Doubled"] is Doubled
    check_graph(graph_with(Doubled))


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Unregistered, "mine: Unregistered is no registered operator"),
        (Silent, "mine: a Silent has neither `emit` nor `lower`"),
        (Demanding, 'mine: it needs dataflow = "os", and the configuration has dataflow = "ws"'),
    ],
)
def test_an_operator_that_cannot_be_compiled_is_named(kind, message):
    with pytest.raises(sy.InputError, match=message):
        sy.compile(graph_with(kind))


def test_only_a_new_operator_can_be_registered():
    with pytest.raises(sy.InputError, match="already has an operator called Add"):
        sy.register(type("Add", (Doubled,), {"__module__": __name__}))
    with pytest.raises(sy.InputError, match="eq=False"):
        sy.register(dataclass(frozen=True)(type("Compared", (Doubled,), {})))
    with pytest.raises(sy.InputError, match="subclass of Op"):
        sy.register(int)


@pytest.mark.parametrize(
    ("config", "dtype", "shapes"),
    [
        ("icebreaker", "int8", [(2, 4), (4, 2)]),
        ("icebreaker", "int8", [(64,), (64, 1)]),
        ("default", "int4", [(3, 2), (2, 3)]),
    ],
)
def test_an_output_is_no_view_where_its_rows_would_lie_elsewhere(config, dtype, shapes):
    x, y = (sy.Tensor(name, shape, dtype=dtype) for name, shape in zip("xy", shapes, strict=True))
    with pytest.raises(
        sy.InputError, match=r"its elements have to be copied|two elements to a byte"
    ):
        sy.compile(sy.Graph.of(sy.ops.Reshape("r", x, y)), config)


def test_a_long_chain_of_views_moves_nothing():
    tensors = [sy.Tensor(f"t{n}", (2, 3) if n % 2 else (6,)) for n in range(1200)]
    nodes = [sy.ops.Reshape("r", *pair) for pair in pairwise(tensors)]
    assert not sy.compile(sy.Graph(tensors[:1], nodes, tensors[-1:])).commands()


@sy.register
@dataclass(frozen=True, eq=False)
class Negations(sy.Op):
    others: list

    def check(self):
        return [tensor.shape for tensor in self.inputs]

    def reference(self, *inputs):
        return [np.minimum(-x, 127) for x in inputs]

    def emit(self, core, *places):
        core.stream.load(core.channels(100).shift, core.buffer(3, np.int32))
        count = len(places) // 2
        for y, x in zip(places[:count], places[count:], strict=True):
            for result, tile, sums in sy.ops.blockwise(core, y, x, sums=1):
                core.stream.vector(sums, tile, multiplier=-1)
                core.stream.vector(result, sums)


def test_an_operator_may_have_lists_of_operands_and_a_loop_for_each(check_graph):
    x, *others = (sy.Tensor(name, (64, 64)) for name in "abc")
    node = Negations("mine", x, [sy.Tensor.unshaped(name) for name in "xyz"], others)
    model = check_graph(sy.Graph.of(node), sy.Config(accumulator_kib=8))
    tables = [x for x in model.executable.commands() if getattr(x, "space", 0) is sy.Space.SHIFT]
    assert (len(node.inputs), len(tables)) == (3, 1)
