"""Small `.tflite` models with random weights, and what LiteRT's reference kernels make of them."""

import math

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from systolica.frontends.tflite.source import TfliteSource
from systolica.frontends.translation.translate import translate


class Builder:
    """Each operator takes tensors by number, and returns the number of its result."""

    def __init__(self, seed=0, dtype="int8"):
        self.random, self.dtype = np.random.default_rng(seed), np.dtype(dtype)
        self.middle = 128 if self.dtype == np.uint8 else 0
        self.main = schema.SubGraphT()
        self.main.tensors, self.main.operators, self.main.inputs = [], [], []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.main]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []

    def shape(self, x):
        return tuple(self.main.tensors[x].shape)

    def numbers(self, x):
        quantisation = self.main.tensors[x].quantization
        return quantisation.scale[0], quantisation.zeroPoint[0]

    def tensor(self, shape, scale=None, zero=None, values=None, kind=None, axis=0):
        kind = kind or self.dtype.name.upper()
        tensor, quantisation = schema.TensorT(), schema.QuantizationParametersT()
        scale = self.random.uniform(0.02, 0.1) if scale is None else scale
        zero = self.random.integers(-60, 60) + 128 * (kind == "UINT8") if zero is None else zero
        quantisation.scale = np.atleast_1d(scale).astype(np.float32).tolist()
        quantisation.zeroPoint = [int(zero)] * len(quantisation.scale)
        quantisation.quantizedDimension = axis
        tensor.name, tensor.shape = f"t{len(self.main.tensors)}", list(shape)
        tensor.type, tensor.quantization = getattr(schema.TensorType, kind), quantisation
        if values is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        self.main.tensors.append(tensor)
        return len(self.main.tensors) - 1

    def input(self, *shape, **numbers):
        self.main.inputs.append(self.tensor(shape, **numbers))
        return self.main.inputs[-1]

    def constant(self, *shape):
        return self.tensor(shape, values=self.values(shape))

    def values(self, shape, low=-128):
        return self.random.integers(low + self.middle, 128 + self.middle, shape, self.dtype)

    def plain(self, shape, kind, values=None):
        """A tensor that has no scale."""
        number = self.tensor(shape, 1, 0, values, kind)
        self.main.tensors[number].quantization = None
        return number

    def integers(self, values):
        return self.plain(np.shape(values), "INT32", np.array(values, np.int32))

    def like(self, x, shape=()):
        """One with the same numbers. By default its shape is left for the reader to infer."""
        return self.tensor(shape, *self.numbers(x))

    def operator(self, kind, inputs, output, table=None, activation=None, padding=None, **options):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if kind == "BROADCAST_TO" else 1
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = inputs, np.ravel(output).tolist()
        if activation:
            options["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, activation)
        if padding:
            options["padding"] = getattr(schema.Padding, padding)
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, f"{table}T")()
            vars(operator.builtinOptions).update(options)
        self.model.operatorCodes.append(code)
        self.main.operators.append(operator)
        return output

    def conv(self, x, filters, kernel=(3, 3), groups=1, **options):
        shape = filters, *kernel, self.shape(x)[3] // groups
        return self._convolve("CONV_2D", "Conv2DOptions", x, shape, 0, **options)

    def depthwise(self, x, multiplier=1, kernel=(3, 3), **options):
        shape, names = (1, *kernel, self.shape(x)[3] * multiplier), "DepthwiseConv2DOptions"
        options["depthMultiplier"] = multiplier
        return self._convolve("DEPTHWISE_CONV_2D", names, x, shape, 3, **options)

    def dense(self, x, n, k=None, keep=False, activation=None, **weights):
        shape, k = self.shape(x), k or self.shape(x)[-1]
        y = self.tensor((*shape[:-1], n) if keep else (math.prod(shape) // k, n))
        inputs = [x, *self.weights(x, y, (n, k), 0, **weights)]
        table = "FullyConnectedOptions"
        return self.operator("FULLY_CONNECTED", inputs, y, table, activation, keepNumDims=keep)

    def add(self, a, b, activation=None):
        y = self.tensor(np.broadcast_shapes(self.shape(a), self.shape(b)))
        return self.operator("ADD", [a, b], y, "AddOptions", activation)

    def pool(self, kind, x, window, stride=(1, 1), padding="VALID", activation=None):
        y = self.tensor(self._slid(x, window, stride, padding, self.shape(x)[3]), *self.numbers(x))
        options = dict(zip(("filterHeight", "filterWidth"), window, strict=True))
        options |= {"strideH": stride[0], "strideW": stride[1]}
        table = "Pool2DOptions"
        return self.operator(f"{kind}_POOL_2D", [x], y, table, activation, padding, **options)

    def reshape(self, x, *shape):
        return self.operator("RESHAPE", [x, self.integers(shape)], self.like(x, np.abs(shape)))

    def softmax(self, x, beta=1.0):
        y = self.tensor(self.shape(x), 1 / 256, self.middle - 128)
        return self.operator("SOFTMAX", [x], y, "SoftmaxOptions", beta=beta)

    def pack(self, *outputs):
        self.main.outputs = list(outputs)
        packer = flatbuffers.Builder()
        packer.Finish(self.model.Pack(packer), b"TFL3")
        return bytes(packer.Output())

    def _convolve(self, kind, table, x, shape, axis, *, stride=(1, 1), dilation=(1, 1), **options):
        weights = {key: options.pop(key) for key in ("bias", "per_channel") if key in options}
        options = {"padding": "SAME", "strideH": stride[0], "strideW": stride[1], **options}
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        spans = [(size - 1) * step + 1 for size, step in zip(shape[1:3], dilation, strict=True)]
        y = self.tensor(self._slid(x, spans, stride, options["padding"], shape[axis]))
        inputs = [x, *self.weights(x, y, shape, axis, **weights)]
        return self.operator(kind, [each for each in inputs if each >= 0], y, table, **options)

    def _slid(self, x, spans, stride, padding, channels):
        batch, *image, _ = self.shape(x)
        axes = zip(image, spans if padding == "VALID" else (1, 1), stride, strict=True)
        return batch, *((size - span) // step + 1 for size, span, step in axes), channels

    def weights(self, x, y, shape, axis, bias=True, per_channel=True):
        """Weights and a bias whose scales spread the results over int8."""
        count, spread = shape[axis], 4000 * math.sqrt(math.prod(shape) / shape[axis])
        (x_scale, _), (y_scale, _) = self.numbers(x), self.numbers(y)
        scales = (
            self.random.uniform(20, 50, count if per_channel and not self.middle else 1) / spread
        )
        scales *= y_scale / x_scale
        values, zero = self.values(shape, -127), self.middle and self.random.integers(100, 156)
        biases = self.random.normal(0, spread / 2, count).astype(np.int32)
        return (
            self.tensor(shape, scales, zero, values, axis=axis),
            self.tensor([count], scales * x_scale, 0, biases, "INT32") if bias else -1,
        )


def parse_tflite(data):
    """A model's graph, without a file."""
    source = TfliteSource(data)
    return translate(source, source.outputs, {}).whole()


def litert(data, *inputs):
    """A model's outputs from LiteRT's reference kernels."""
    interpreter = Interpreter(
        model_content=data, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
