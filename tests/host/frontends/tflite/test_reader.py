import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import systolica as sy
from systolica.frontends.tflite.file import name_in
from systolica_hw.spec.errors import MissingExtraError

from ...tflite_models.builder import Builder, parse_tflite
from ...tflite_models.zoo import inputs_for


def test_a_classs_own_attributes_are_no_members_of_an_enumeration(monkeypatch):
    members = {"__firstlineno__": 5, "Pool2DOptions": 5}
    monkeypatch.setattr("tflite.BuiltinOptions", type("BuiltinOptions", (), members))
    assert name_in("BuiltinOptions", 5) == "Pool2DOptions"


def small():
    """Tensors: the input, the convolution's output, its weights and bias, and then the rest."""
    b = Builder()
    x = b.conv(b.input(1, 4, 4, 2), 2, activation="RELU")
    x = b.pool("AVERAGE", b.add(x, b.depthwise(x)), (2, 2), (2, 2), "SAME")
    return b, b.dense(b.reshape(x, 1, 8), 3)


def tensor(number, **fields):
    return lambda b: vars(b.main.tensors[number]).update(fields)


def quantisation(number, **fields):
    return lambda b: vars(b.main.tensors[number].quantization).update(fields)


def options(number, **fields):
    return lambda b: vars(b.main.operators[number].builtinOptions).update(fields)


def operator(number, **fields):
    return lambda b: vars(b.main.operators[number]).update(fields)


def code(number, **fields):
    return lambda b: vars(b.model.operatorCodes[number]).update(fields)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (code(2, builtinCode=18), r"operator 3 \(MUL\).*no MulOptions, but AddOptions"),
        (code(0, deprecatedBuiltinCode=32, customCode="My\x1bOp"), r"CUSTOM 'MyOp'"),
        (code(0, builtinCode=9999), "number 9999"),
        (tensor(0, type=schema.TensorType.FLOAT32), r"CONV_2D\): it computes in floats"),
        (tensor(1, type=schema.TensorType.INT16), "(?s)its result is int16.*computes in int16"),
        (tensor(2, type=schema.TensorType.INT4), "'t2' is int4"),
        (tensor(3, type=schema.TensorType.FLOAT32), "its bias is float32, and must be int32"),
        (tensor(0, quantization=None), "'t0' has no scale"),
        (tensor(0, shape=[1, -1, 4, 2]), "'t0'.*negative"),
        (tensor(0, shape=[4, 4, 2]), "NHWC"),
        (tensor(2, buffer=0), "'t2' is used before it has values"),
        (tensor(2, buffer=99), "damaged"),
        (tensor(2, shape=[2, 3, 3, 3]), "damaged: tensor 't2'"),
        (tensor(2, sparsity=schema.SparsityParametersT()), "sparse"),
        (quantisation(0, scale=[0.0]), "'t0': scale"),
        (quantisation(0, scale=[float("nan")]), "'t0': scale"),
        (quantisation(0, zeroPoint=[128]), "'t0': zero_point"),
        (quantisation(1, scale=[1e-30]), "too large"),
        (quantisation(2, quantizedDimension=3), "each output channel"),
        (quantisation(2, scale=[1.0] * 3), "'t2': scale has shape"),
        (options(0, fusedActivationFunction=schema.ActivationFunctionType.TANH), "TANH"),
        (options(0, strideH=0), "stride"),
        (options(0, dilationWFactor=0), "dilation"),
        (options(0, padding=7), "padding number 7"),
        (options(5, weightsFormat=1), "shuffled"),
        (operator(0, builtinOptions=None), "no Conv2DOptions"),
        (operator(0, outputs=[1, 4]), "2 outputs"),
        (operator(0, inputs=[0]), "damaged"),
        (lambda b: b.main.operators.reverse(), "used before it has values"),
        (lambda b: b.main.operators.clear(), "used before it has values"),
        (lambda b: vars(b.model).update(version=4), "version 4"),
    ],
)
def test_a_refusal_names_the_cause(spoil, message):
    b, y = small()
    spoil(b)
    with pytest.raises(sy.InputError, match=message):
        parse_tflite(b.pack(y))


def test_options_that_are_absent_have_their_defaults():
    b, y = small()
    for number in 2, 5:
        operator(number, builtinOptions=None, builtinOptionsType=0)(b)
    graph = parse_tflite(b.pack(y))
    assert graph.nodes[2].clamp == graph.nodes[5].clamp == (-128, 127)


def test_constants_may_follow_the_flatbuffer():
    b, y = small()
    expected = parse_tflite(b.pack(y)).nodes[0].weights
    vars(b.model.buffers[1]).update(data=None, offset=8192, size=expected.size)
    data = b.pack(y).ljust(8192) + expected.tobytes()
    np.testing.assert_array_equal(parse_tflite(data).nodes[0].weights, expected)
    with pytest.raises(sy.InputError, match="damaged"):
        parse_tflite(data[:-1])


def test_a_truncated_file_is_refused():
    b, y = small()
    data = b.pack(y)
    for size in range(0, len(data) - 16, 7):
        with pytest.raises(sy.InputError):
            parse_tflite(data[:size])


@pytest.mark.parametrize("trials", [60, pytest.param(3000, marks=pytest.mark.slow)])
def test_a_damaged_file_is_refused_or_runs_as_it_reads(dev, trials):
    b, y = small()
    whole, random, refused = b.pack(y), np.random.default_rng(0), 0
    for _ in range(trials):
        data = np.frombuffer(whole, np.uint8).copy()
        data[random.integers(len(data), size=3)] = random.choice([0, 1, 4, 127, 128, 255], 3)
        try:
            model = dev.load_model(graph := parse_tflite(data.tobytes()))
        except sy.InputError:
            refused += 1
            continue
        with model:
            inputs = inputs_for(graph)
            assert (model(*inputs) == sy.evaluate(graph, *inputs)[graph.outputs[0]]).all()
    assert trials / 4 < refused < trials


def test_what_is_no_model_is_named(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("not a flatbuffer")
    causes = {"empty": "is empty", "text": "not a .tflite", "absent": "No such", ".": "regular"}
    for name, cause in causes.items():
        with pytest.raises(sy.InputError, match=f"{tmp_path / name}.*{cause}"):
            sy.read_model(tmp_path / name)


def test_the_extra_is_named_if_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite", None)
    with pytest.raises(MissingExtraError, match=r"\[tflite\]"):
        sy.read_model("model.tflite")
