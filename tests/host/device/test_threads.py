import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import systolica as sy

from ..tflite_models.zoo import graph_of, inputs_for


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("backend", ["model", "verilator"])
def test_threads_share_a_device(backend, int8):
    pairs = int8(24, 2, 48, 48)
    with sy.Device(backend=backend) as dev, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda pair: dev.matmul(*pair), pairs))
    np.testing.assert_array_equal(results, pairs[:, 0].astype(int) @ pairs[:, 1])


def test_threads_share_a_model_beside_kernels_of_their_own(dev):
    graph = graph_of("dense")
    model = dev.load_model(graph)

    def work(seed):
        (x,) = inputs_for(graph, seed)
        with dev.scratchpad(x.shape) as tile, dev.empty(x.shape, np.int8) as copy:
            dev.stream.load(tile, dev.buffer(x))
            dev.stream.store(copy, tile)
            result = model(copy.numpy())
        return (result == sy.evaluate(graph, x)[graph.outputs[0]]).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(12)))
