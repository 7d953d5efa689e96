import random
from itertools import product

import pytest
from amaranth import signed, unsigned
from amaranth.sim import Simulator

from systolica_hw.rtl.parts.multiplier import Multiplier


def samples(shape, draw):
    """The ends of a range and of its halves, and some others."""
    low = -(1 << shape.width - 1) if shape.signed else 0
    patterns = [
        0,
        1,
        0xFFFF,
        0x10000,
        -0x10000,
        -1,
        (1 << shape.width - 1) - 1,
        1 << shape.width - 1,
    ]
    patterns += [draw.getrandbits(shape.width) for _ in range(4)]
    return [(each - low) % (1 << shape.width) + low for each in patterns]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (signed(32), signed(32)),
        (signed(32), unsigned(31)),
        (signed(32), unsigned(32)),
        (unsigned(32), unsigned(32)),
        (unsigned(25), signed(33)),
    ],
    ids=repr,
)
def test_a_wide_product_is_exact(a, b):
    cell, draw = Multiplier(a, b, latency=2), random.Random(0)

    async def bench(context):
        for x, y in product(samples(a, draw), samples(b, draw)):
            context.set(cell.a, x)
            context.set(cell.b, y)
            await context.tick().repeat(2)
            assert context.get(cell.product) == x * y, (x, y)

    simulator = Simulator(cell)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
