"""What `systolica.ops` offers. Importing it registers every operator."""

from ..compiler.builder import ProgramBuilder
from ..compiler.conversions import Dequantise, Quantise
from ..compiler.op import REGISTRY, Op, register
from ..compiler.staging import blockwise, copy, fill
from .add import Add, SquaredDifference, Sub
from .attention import Attention
from .binary import Maximum, Minimum
from .fixed_point import fixed_point
from .gather import Gather
from .joining import Concat, Pad, Repeat
from .layer_norm import LayerNorm
from .layers import Conv, Dense
from .lookup import Activation, Lookup
from .matmul import MatMul
from .movement import Reshape, Slice, Split, Transpose
from .multiply import Mul, PRelu
from .pooling import AveragePool, MaxPool
from .reduction import ArgMax, Mean, ReduceMax, Sum
from .resize import Resize
from .softmax import Softmax
from .transposed_conv import TransposedConv
from .wide import Append, Embedding, Projection, RMSNorm, Rotary, SplitRows, WideArgMax

__all__ = [
    "REGISTRY",
    "Activation",
    "Add",
    "Append",
    "ArgMax",
    "Attention",
    "AveragePool",
    "Concat",
    "Conv",
    "Dense",
    "Dequantise",
    "Embedding",
    "Gather",
    "LayerNorm",
    "Lookup",
    "MatMul",
    "MaxPool",
    "Maximum",
    "Mean",
    "Minimum",
    "Mul",
    "Op",
    "PRelu",
    "Pad",
    "ProgramBuilder",
    "Projection",
    "Quantise",
    "RMSNorm",
    "ReduceMax",
    "Repeat",
    "Reshape",
    "Resize",
    "Rotary",
    "Slice",
    "Softmax",
    "Split",
    "SplitRows",
    "SquaredDifference",
    "Sub",
    "Sum",
    "Transpose",
    "TransposedConv",
    "WideArgMax",
    "blockwise",
    "copy",
    "fill",
    "fixed_point",
    "register",
]
