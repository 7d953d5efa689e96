import numpy as np
import pytest

from systolica import evaluate

from ...tflite_models.builder import Builder, litert, parse_tflite
from ...tflite_models.zoo import MODELS, graph_of, inputs_for, packed


@pytest.mark.parametrize("name", MODELS)
def test_it_equals_litert(name):
    graph = graph_of(name)
    for seed in range(5):
        inputs = inputs_for(graph, seed)
        values = evaluate(graph, *inputs)
        for tensor, expected in zip(graph.outputs, litert(packed(name), *inputs), strict=True):
            np.testing.assert_array_equal(values[tensor], expected, strict=True)
    # Saturated results would hide mistakes.
    assert len(np.unique(values[graph.outputs[0]])) >= min(graph.outputs[0].size // 2, 10)


@pytest.mark.parametrize("length", [1, 10, 300])
@pytest.mark.parametrize(("scale", "beta"), [(0.004, 1), (0.17, 1), (0.05, 2.5), (3, 1)])
def test_softmax_is_within_a_step_of_litert(length, scale, beta):
    b = Builder()
    graph = parse_tflite(data := b.pack(b.softmax(b.input(200, length, scale=scale), beta)))
    (x,) = inputs_for(graph)
    assert abs(evaluate(graph, x)[graph.outputs[0]].astype(int) - litert(data, x)[0]).max() <= 1


@pytest.mark.parametrize("kind", ["dense", "conv"])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("out_scale", [0.5, 2, 4, 6, 10, 2.0**40])
def test_ties_round_as_in_litert(kind, per_channel, out_scale):
    b = Builder()
    x = b.input(1, 1, 256, 1, scale=1, zero=0)
    y = b.dense(x, 2, per_channel=per_channel) if kind == "dense" else b.conv(x, 2, (1, 1))
    *_, weights, bias = b.main.tensors
    b.main.tensors[y].quantization.scale = [out_scale]
    for tensor, values in (weights, np.int8([1, 3])), (bias, np.int32([0, 0])):
        tensor.quantization.scale = [1.0] * len(tensor.quantization.scale)
        b.model.buffers[tensor.buffer].data = values.view(np.uint8)
    data, ramp = b.pack(y), np.arange(-128, 128, dtype=np.int8).reshape(1, 1, 256, 1)
    graph = parse_tflite(data)
    np.testing.assert_array_equal(evaluate(graph, ramp)[graph.outputs[0]], *litert(data, ramp))
