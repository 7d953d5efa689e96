import random

import numpy as np
import pytest

from systolica_hw.rtl.matrix.weight_stationary.array import SystolicArray
from systolica_hw.spec.config import Config

from ...bench import bench_test

CONFIGS = {
    "1x1": Config(rows=1, cols=1, transposer=False),
    "4x2_addressed": Config(rows=4, cols=2, transposer=False),
    "3x5": Config(rows=3, cols=5),
    "4x2_pipelined": Config(rows=4, cols=2, multiplier_latency=3, adder_latency=2),
}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_array(simulate, config):
    simulate(SystolicArray, config, testcase="ragged_tiles_follow_with_no_gap")


def test_every_product(simulate):
    simulate(SystolicArray, Config(rows=1, cols=16), testcase="all_int8_pairs_multiply")


async def check(bench, config, tiles):
    """Stream pairs of A and B through, each B loading behind the A before it."""
    latency = config.rows * config.adder_latency + config.cols + config.multiplier_latency
    cycles = latency + config.rows + sum(max(len(a), config.rows) for a, _ in tiles)
    inputs = [[{} for _ in range(config.rows)] for _ in range(cycles)]
    weights = np.zeros((cycles, config.cols), int)
    expected, loading, free = {}, 0, 0
    for a, b in tiles:
        k, n = b.shape
        start = max(loading + k, free)
        for cycle, row in enumerate(range(k)[:: -1 if config.transposer else 1], loading):
            weights[cycle, :n] = b[row]
            for lane in inputs[cycle][0 if config.transposer else row : row + 1]:
                lane["load"] = 1
        for lane in inputs[start]:
            lane["swap"] = 1
        for cycle, vector in enumerate(a, start):
            for lane, value in zip(inputs[cycle], vector, strict=False):
                lane |= {"value": value, "valid": 1}
            expected[cycle + latency] = np.pad(vector @ b, (0, config.cols - n)).tolist()
        loading, free = start, start + len(a)

    for cycle in range(max(expected) + 1):
        for port, lane in zip(bench.inputs, inputs[cycle], strict=True):
            port.set(lane)
        if not cycle or (weights[cycle] != weights[cycle - 1]).any():
            for port, value in zip(bench.weights, weights[cycle], strict=True):
                port.set({"value": value, "valid": 1})
        await bench.tick()
        if cycle in expected:
            assert [port.get() for port in bench.sums] == expected[cycle], cycle


@bench_test
async def ragged_tiles_follow_with_no_gap(bench, config):
    def tile():
        m, k, n = (random.randint(1, most) for most in (6, config.rows, config.cols))
        return rng.integers(-128, 128, (m, k)), rng.integers(-128, 128, (k, n))

    rng, full = np.random.default_rng(0), (config.rows, config.cols)
    extremes = [(np.full((1, config.rows), -128), np.full(full, b)) for b in (-128, 127)]
    tiles = extremes + [tile() for _ in range(40)]
    await check(bench, config, tiles)


@bench_test
async def all_int8_pairs_multiply(bench, config):
    values = np.arange(-128, 128)
    tiles = [(values[:, None], b) for b in values.reshape(-1, 1, config.cols)]
    await check(bench, config, tiles)
