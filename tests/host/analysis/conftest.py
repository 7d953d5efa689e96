import numpy as np
import pytest

import systolica as sy

from ..traces import MARKUP, network, product

SMALL = sy.Config(rows=3, cols=5)


@pytest.fixture(scope="session")
def record(tmp_path_factory):
    """Records a program, or products of some shapes. Returns the trace and each product's `Run`."""

    def record(*shapes, program=None, name="trace.fst", window=None, config=SMALL, **device):
        path, runs = tmp_path_factory.mktemp("trace") / name, []
        random = np.random.default_rng(0)
        with sy.Device(config, trace=sy.Trace(path, window=window), **device) as dev:
            for m, n, k in shapes:
                a, b = (random.integers(-128, 128, each, np.int8) for each in [(m, k), (k, n)])
                dev.matmul(a, b)
                runs.append(dev.last_run)
            if program:
                with dev.measure():
                    program(dev)
                runs.append(dev.last_run)
        return path, runs

    return record


@pytest.fixture(scope="session")
def tile():
    """Makes the program that loads two operands, multiplies them in one command and stores."""

    def tile(m, n, k):
        def program(dev):
            a, b = dev.scratchpad((m, k), bank=0), dev.scratchpad((k, n), bank=1)
            c = dev.accumulator((m, n))
            for operand in a, b:
                dev.stream.load(operand, dev.buffer(np.ones(operand.shape, np.int8)))
            dev.stream.matmul(c, a, b)
            dev.stream.store(dev.empty((m, n), np.int32), c)

        return program

    return tile


@pytest.fixture(scope="session")
def fst(record):
    return record((23, 17, 19))[0]


@pytest.fixture(scope="session")
def vcd(record):
    """Two products, in a file that a test can edit as text."""
    return record((4, 7, 5), (2, 3, 4), name="trace.vcd", backend="cocotb-icarus")[0]


@pytest.fixture(scope="session")
def uneven(record, three_cores):
    """Core 1 has the most work before a barrier, and core 2 after it."""

    def program(dev):
        for core, m in zip(dev.cores, (4, 20, 2), strict=True):
            product(core, m, n=4)
        dev.barrier()
        for core, m in zip(dev.cores, (4, 2, 12), strict=True):
            product(core, m, n=4)

    memory = sy.MemoryModel(latency=4)
    path, (run,) = record(
        program=program, config=three_cores, backend="cocotb-icarus", memory=memory
    )
    return sy.analyze(path), run


@pytest.fixture(scope="session")
def record_model(tmp_path_factory):
    """Records one call of `network`. Returns its analysis, and what the host saw of each layer."""

    def record_model(window=None):
        path = tmp_path_factory.mktemp("trace") / "model.fst"
        with sy.Device(SMALL, trace=sy.Trace(path, window=window)) as dev:
            model = dev.load_model(network(MARKUP))
            model(np.ones((1, 8, 8, 2), np.int8))
            costs = model.last_layers
        return sy.analyze(path), costs

    return record_model


@pytest.fixture(scope="session")
def model(record_model):
    return record_model()
