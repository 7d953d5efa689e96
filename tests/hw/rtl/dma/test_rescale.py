import random
from itertools import product

import pytest

from systolica_hw.rtl.dma.rescale import Rescaler, rescale_latency
from systolica_hw.spec.config import Config

from ..bench import bench_test, chance
from ..surroundings import Placed
from .reference import rescale

WIDE_OPEN = {"zero_point": 0, "low": -128, "high": 127}


@pytest.mark.parametrize("multiplier_latency", [1, 3])
def test_rescaler(simulate, multiplier_latency):
    simulate(Placed, Rescaler, Config(multiplier_latency=multiplier_latency))


async def check(bench, config, cases):
    """Feed a case every cycle, and return the results."""
    results, latency = [], rescale_latency(config)
    for value, multiplier, shift, settings in cases + cases[:latency]:
        bench.value.set(value)
        bench.multiplier.set(multiplier)
        bench.shift.set(shift)
        bench.settings.set(settings)
        await bench.tick()
        results.append(bench.result.get())
    for (*numbers, settings), result in zip(cases, results[latency:], strict=True):
        assert result == rescale(*numbers, **settings), (numbers, settings)
    return results[latency:]


@bench_test
async def corners_saturate_and_never_wrap(bench, kind, config):
    values = [-(1 << 31), -(1 << 31) + 1, -513, -1, 0, 1, 511, (1 << 31) - 1]
    corners = product(values, [0, 1, 1 << 30, (1 << 31) - 1], [2, 30, 31, 32, 54, 62], [0, 1])
    cases = [
        (*numbers, WIDE_OPEN | {"double_round": twice, "zero_point": random.choice([-128, 0, 127])})
        for *numbers, twice in corners
    ]
    await check(bench, config, cases)


@bench_test
async def ties_round_up_and_double_rounding_differs(bench, kind, config):
    def around_ties(twice):
        settings = WIDE_OPEN | {"double_round": twice}
        return [(v, 1 << 30, shift, settings) for v in range(-20, 21) for shift in (31, 32, 33)]

    assert await check(bench, config, around_ties(0)) != await check(bench, config, around_ties(1))


@bench_test
async def results_near_the_int8_range_are_exact(bench, kind, config):
    def case():
        value = random.choice([-1, 1]) * random.getrandbits(random.randint(1, 31))
        multiplier = random.getrandbits(random.randint(1, 31))
        shift = min(max((value * multiplier).bit_length() - random.randint(0, 11), 2), 62)
        settings = WIDE_OPEN | {
            name: random.randint(-128, 127) for name in WIDE_OPEN if chance(0.3)
        }
        return value, multiplier, shift, settings | {"double_round": chance(0.5)}

    await check(bench, config, [case() for _ in range(600)])
