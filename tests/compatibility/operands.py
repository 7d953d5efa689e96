"""Calling `Device` so that it runs a given operator."""

import numpy as np

import systolica as sy


def run(dev, operator, **options):
    """The result of a `Gemm` or a `Conv2d` on random operands, which are the same in every call."""
    random = np.random.default_rng(0)

    def int8(*shape):
        return random.integers(-128, 128, shape, dtype=np.int8)

    columns = operator.n if isinstance(operator, sy.Gemm) else operator.filters
    zeros = int8(columns) if operator.column_zeros else 0
    options["bias"] = int8(columns) if operator.bias else None
    options["rescale"] = sy.Rescale(1 << 30, 40) if operator.rescale else None
    if isinstance(operator, sy.Gemm):
        a = int8(*operator.a_batch, operator.m, operator.k)
        b = int8(*operator.b_batch, columns, operator.k).swapaxes(-1, -2)
        return dev.matmul(a, b if operator.transpose_b else b.copy(), b_zero=zeros, **options)
    x = int8(operator.batch, operator.height, operator.width, operator.channels)
    w = int8(columns, *operator.kernel, operator.channels // operator.groups)
    window = operator.stride, operator.padding, operator.dilation, operator.groups
    return dev.conv2d(x, w, *window, w_zero=zeros, **options)
