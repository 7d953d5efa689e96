"""Small ONNX models with random weights, and what ONNX Runtime makes of them."""

import math

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization


class Builder:
    """Each operator takes tensors by name, and returns the name of its result.

    With a `dtype`, inputs, weights and whatever is `rounded` go through QDQ pairs of that type.
    """

    def __init__(self, seed=0, dtype=None, opset=20):
        self.random, self.dtype, self.opset = np.random.default_rng(seed), dtype, opset
        self.nodes, self.inputs, self.constants, self.shapes = [], [], [], {}

    def constant(self, values, dtype=None):
        array = np.asarray(values, dtype)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, kind, *inputs, outputs=1, **attributes):
        given = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        names = [f"{kind}{len(self.nodes)}.{n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(kind, given, names, f"n{len(self.nodes)}", **attributes))
        return names[0] if outputs == 1 else names

    def raw_input(self, *shape, dtype=np.float32):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", kind, shape))
        return self.inputs[-1].name

    def input(self, *shape):
        name = self.rounded(self.raw_input(*shape), 0.02)
        self.shapes[name] = shape
        return name

    def rounded(self, x, scale=0.04):
        if not self.dtype:
            return x
        self.scale = np.float32(scale * self.random.uniform(1, 1.5))
        zero = np.array(
            self.random.integers(-20, 20) + (128 if self.dtype == "uint8" else 0), self.dtype
        )
        return self.node(
            "DequantizeLinear", self.node("QuantizeLinear", x, self.scale, zero), self.scale, zero
        )

    def weights(self, *shape, axis=0):
        """Their scales, which may differ along `axis`, keep a layer's results near 1."""
        spread = math.sqrt(math.prod(shape) / (1 if axis is None else shape[axis]))
        if not self.dtype:
            return self.constant(self.random.normal(0, 1 / spread, shape))
        count = () if axis is None or self.random.integers(2) else shape[axis]
        scales = self.random.uniform(0.7, 1.3, count) / 74 / spread
        unsigned = self.dtype == "uint8"
        zeros = np.asarray(
            self.random.integers(110, 140, count) if unsigned else np.zeros(count), self.dtype
        )
        values = (self.random.integers(-127, 128, shape) + 128 * unsigned).astype(self.dtype)
        return self.node("DequantizeLinear", values, scales, zeros, axis=axis or 0)

    def bias(self, count):
        return self.constant(self.random.normal(0, 0.5, count))

    def conv(self, x, channels, filters, side=3, **attributes):
        weights = self.weights(filters, channels // attributes.get("group", 1), side, side)
        return self.node("Conv", x, weights, self.bias(filters), pads=[side // 2] * 4, **attributes)

    def batch_norm(self, x, channels):
        gain, bias, mean = self.random.normal(0, 1, (3, channels))
        return self.node(
            "BatchNormalization", x, gain, bias / 3, mean / 3, self.random.uniform(1, 2, channels)
        )

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def save(self, path, *outputs):
        path.write_bytes(self.model(*outputs).SerializeToString())
        return path


def classifier(b, batch=1):
    """As PyTorch exports a small network, with a flatten that works from the shape."""
    x = b.node("Relu", b.batch_norm(b.conv(b.input(batch, 3, 12, 12), 3, 8), 8))
    x = b.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = b.node(
        "Relu", b.node("Add", x, b.conv(b.node("HardSwish", b.conv(x, 8, 8, group=8)), 8, 8, 1))
    )
    gate = b.node("Sigmoid", b.conv(b.node("GlobalAveragePool", x), 8, 8, 1))
    x = b.node("Concat", b.node("Mul", x, gate), b.node("LeakyRelu", b.conv(x, 8, 4)), axis=1)
    x = b.node("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
    rows = b.node("Unsqueeze", b.node("Gather", b.node("Shape", x), 0), [0])
    x = b.node("Reshape", x, b.node("Concat", rows, [-1], axis=0))
    x = b.node("Relu", b.node("Gemm", x, b.weights(20, 108), b.bias(20), transB=1))
    return b.node("MatMul", x, b.weights(20, 10, axis=1))


def session(path):
    """One that computes each operator as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(path, options)


def runtime(path, *inputs):
    """A model's outputs from ONNX Runtime."""
    running = session(path)
    names = [each.name for each in running.get_inputs()]
    return running.run(None, dict(zip(names, inputs, strict=True)))


def quantise(path, form, dtype, batches):
    """ONNX Runtime's QDQ or QOperator form of a float model's file, beside it."""
    names = [each.name for each in session(path).get_inputs()]
    feeds = (dict(zip(names, arrays, strict=True)) for arrays in batches)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    # ONNX Runtime saturates sums of uint8 times int8 on some processors, unless weights are small.
    kind = quantization.QuantType.QInt8 if dtype == "int8" else quantization.QuantType.QUInt8
    result = path.with_stem("quantised")
    quantization.quantize_static(
        path,
        result,
        Reader(),
        quantization.QuantFormat[form],
        per_channel=True,
        activation_type=kind,
        reduce_range=dtype == "uint8",
    )
    return result


FLOAT = TensorProto.FLOAT
