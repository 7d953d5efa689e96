import numpy as np
import pytest

import systolica as sy

from .vector_calls import check_random_call, fetch, tile

OTHERS = [
    sy.Config(rows=3, cols=5, bus_bits=32, scratchpad_kib=64, ram_latency=2, multiplier_latency=2),
    sy.Config(rows=2, cols=12, vector_lanes=2, scratchpad_banks=1, accumulator_banks=1),
]
each_config = pytest.mark.parametrize(
    "config", [sy.Config(), *(pytest.param(each, marks=pytest.mark.slow) for each in OTHERS)]
)


@each_config
def test_random_calls_give_what_integers_do(config):
    random = np.random.default_rng(1)
    with sy.Device(config) as dev:
        for _ in range(60):
            check_random_call(dev, random)


def chained_program(dev):
    """Every engine at once on a few tiles, so that most commands wait or meet in a bank."""
    random, stream = np.random.default_rng(2), dev.stream
    data = dev.buffer(random.integers(-128, 128, (20, 20), dtype=np.int8))
    table = tile(dev, random.integers(-128, 128, 256, dtype=np.int8))
    small = [tile(dev, data.numpy()) for _ in range(4)]
    wide = [tile(dev, data.numpy().astype(np.int32), sums=n > 0) for n in range(4)]
    outputs = []
    for _ in range(150):
        x, y, z = (small[n] for n in random.permutation(4)[:3])
        u, v = (wide[n] for n in random.permutation(4)[:2])
        match random.integers(8):
            case 0:
                stream.load(x, data)
            case 1:
                stream.matmul(wide[random.integers(1, 4)], x, y, accumulate=True)
            case 2:
                stream.vector(x, u, y, "sub", shift=9, table=table)
            case 3:
                stream.vector(u, u, x[:, :1], "mul", shift=6)
            case 4:
                stream.vector(u[:, :1], x, y, "squared_difference", reduce="sum", tril=2)
            case 5:
                stream.vector(u, v, op=random.choice(["reciprocal", "rsqrt"]), shift=24)
            case 6:
                stream.vector(x[1:-1, 1:-1], z.windows((3, 3)), reduce="max", axis=(2, 3))
            case 7:
                outputs += [dev.empty(each.shape, each.dtype) for each in (x, u)]
                stream.store(outputs[-2], x)
                stream.store(outputs[-1], u)
    return [each.numpy() for each in outputs] + [fetch(dev, each) for each in small + wide]


@each_config
@pytest.mark.parametrize("serial", [False, True])
def test_a_program_for_every_engine_equals_the_model(config, serial):
    with sy.Device(config, backend="model") as model, sy.Device(config, serial=serial) as dev:
        for got, expected in zip(chained_program(dev), chained_program(model), strict=True):
            np.testing.assert_array_equal(got, expected)


def test_it_overlaps_a_product_in_other_banks_and_takes_the_predicted_cycles():
    with sy.Device() as dev:
        a, b, p = (dev.scratchpad((64, 64), bank=bank) for bank in range(3))
        c, scores = (dev.accumulator((64, 64), bank=bank) for bank in range(2))

        def run(*, product, steps):
            with dev.measure(), dev.stream.recording() as program:
                if product:
                    dev.stream.matmul(c, a, b)
                for _ in range(steps):
                    dev.stream.vector(scores, scores, p, "max")
            return dev.last_run, sy.CommandGraph(program, dev.config).cycles

        (one, predicted_one), (two, predicted_two) = (run(product=False, steps=n) for n in (1, 2))
        assert one.counters["vector_busy"] == 2 * 64 * 64 // 16
        assert two.cycles - one.cycles == predicted_two - predicted_one
        alone, both = (run(product=True, steps=n)[0].cycles for n in (0, 1))
        assert both == alone


@pytest.mark.parametrize(("op", "shares"), [("max", True), ("reciprocal", False)])
def test_turns_at_the_rescaler_are_predicted(op, shares):
    with sy.Device() as dev:
        sums, y = dev.accumulator((128, 64), bank=0), dev.empty((128, 64), np.int8)
        x = dev.scratchpad((128, 64) if shares else (8, 64), bank=0)
        channels = dev.channels(64)
        for table in channels.multiplier, channels.shift:
            dev.stream.load(table, dev.buffer(2, np.int32))
        dev.stream.submit().wait()
        rescale = sy.Rescale(channels.multiplier, channels.shift)

        def run(stores, steps):
            with dev.measure(), dev.stream.recording() as program:
                for step in range(max(stores, steps)):
                    if step < stores:
                        dev.stream.store(y, sums, rescale=rescale)
                    if step < steps:
                        dev.stream.vector(x, x, op=op)
            assert sy.CommandGraph(program, dev.config).cycles == pytest.approx(
                dev.last_run.cycles, rel=0.05
            )
            return dev.last_run.cycles

        assert (run(4, 4) > 1.5 * max(run(4, 0), run(0, 4))) == shares
