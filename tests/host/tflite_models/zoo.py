"""Models that between them use every operator, option and way of placing a tensor."""

import functools

import numpy as np

from systolica.workloads.operands import random_array

from .builder import Builder, parse_tflite


def residual(b):
    x = b.conv(b.input(1, 12, 12, 3), 16, activation="RELU")
    x = b.add(x, b.conv(b.conv(x, 16, activation="RELU"), 16), "RELU")
    main = b.conv(b.conv(x, 24, stride=(2, 2), activation="RELU6"), 24)
    x = b.add(b.conv(x, 24, (1, 1), stride=(2, 2)), main)
    return [b.dense(b.reshape(b.pool("AVERAGE", x, (6, 6)), 1, 24), 10, per_channel=False)]


def separable(b):
    x = b.conv(b.input(2, 11, 6, 1), 20, (5, 4), stride=(2, 1), activation="RELU_N1_TO_1")
    x = b.conv(b.depthwise(x, activation="RELU6"), 6, (1, 1), per_channel=False)
    x = b.depthwise(x, 3, (2, 3), stride=(1, 2), bias=False)
    return [b.depthwise(x, 1, (2, 2), dilation=(2, 1), padding="VALID", per_channel=False)]


def windows(b):
    x = b.conv(b.input(2, 9, 10, 4), 6, (2, 3), dilation=(3, 2))
    wide, tall = b.conv(x, 4, (1, 5), groups=2), b.conv(x, 4, (4, 1))
    return [b.conv(b.add(wide, tall), 5, (3, 2), stride=(3, 2), padding="VALID")]


def dense(b):
    x = b.dense(b.input(3, 2, 70), 37, keep=True, activation="RELU")
    x = b.dense(x, 150, k=74, bias=False, per_channel=False)
    return [b.dense(x, 1)]


def pools(b):
    x = b.pool("MAX", b.input(2, 13, 9, 19), (3, 3), (2, 1), "SAME", "RELU6")
    x = b.pool("AVERAGE", x, (2, 4), (1, 2), "SAME", "RELU")
    padded = b.pool("MAX", b.conv(x, 3), (2, 1), (3, 1))
    return [padded, b.pool("AVERAGE", x, (20, 20), (4, 4), "SAME")]


def sums(b):
    x, row = b.input(2, 5, 7, 6), b.input(7, 1)
    y = b.add(b.add(b.constant(6), x), row, "RELU_N1_TO_1")
    y = b.add(b.add(y, x), b.constant())
    return [b.add(y, y), b.add(row, b.constant(3, 1, 40))]


def reshapes(b):
    x = b.conv(b.reshape(b.input(1, 60), 1, 5, 6, 2), 4)
    line = b.conv(b.reshape(b.dense(b.reshape(x, 30, 4), 8), 1, 1, 30, 8), 8, (1, 3))
    folded = b.conv(b.reshape(line, 1, 6, 10, 4), 2)
    return [b.reshape(folded, 120), b.dense(folded, 3, k=120), x]


def wide(b):
    """More channels than small tables hold, and a mean of more than a small scratchpad does."""
    x = b.conv(b.input(1, 36, 36, 2), 2, (1, 1))
    return [b.dense(b.dense(b.pool("AVERAGE", x, (36, 36)), 300), 5), b.pool("MAX", x, (35, 35))]


MODELS = {m.__name__: m for m in (residual, separable, windows, dense, pools, sums, reshapes, wide)}


@functools.cache
def packed(name):
    builder = Builder()
    return builder.pack(*MODELS[name](builder))


@functools.cache
def graph_of(name):
    return parse_tflite(packed(name))


def inputs_for(graph, seed=0):
    random = np.random.default_rng(seed)
    return [random_array(tensor.dtype, random, tensor.shape) for tensor in graph.inputs]
