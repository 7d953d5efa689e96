import random
from itertools import chain, product

import pytest
from cocotb import start_soon

from systolica_hw.rtl.rescale.rescaler import Rescaler, rescale_latency, turn_lead
from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Engine

from ..bench import bench_test, chance, now
from ..dma.reference import rescale

WIDE_OPEN = {"zero_point": 0, "low": -128, "high": 127}
INT32 = {"low": -(1 << 31), "high": (1 << 31) - 1}

# Lane 0 is shared, and only stores use lane 1.
SMALL = Config(rows=2, cols=2, vector_lanes=1)


@pytest.mark.parametrize(
    "config",
    [SMALL, SMALL.replace(multiplier_latency=3, scratchpad_banks=1, retiming=2)],
    ids=["one", "three, retimed"],
)
def test_rescaler(simulate, config):
    simulate(Rescaler, config)


async def serve(bench, config, client, cases, *, idle=0.0):
    """Take a turn for each case, check every lane's result, and return those of the last lane."""
    port, operands, due, results = getattr(bench, client), {}, {}, []
    lanes, waiting = port.lanes, list(cases)
    lead = turn_lead(config, Engine[client.upper()])
    while len(results) < len(cases):
        port.turn.valid.set(bool(waiting) and not chance(idle))
        await bench.tick()
        if port.turn.fired():
            port.turn.cycles.append(now())
            operands[now() + lead - 1] = waiting.pop(0)
        if now() in due:
            *numbers, settings = due[now()]
            for result in lanes.result:
                assert result.get() == rescale(*numbers, **settings), due[now()]
            results.append(result.get())
        ports = [lanes.value, lanes.multiplier, lanes.shift]
        for each in [*chain(*ports), lanes.rounding]:
            each.scramble()
        if now() in operands:
            *numbers, settings = due[now() + 1 + rescale_latency(config)] = operands[now()]
            for row, number in zip(ports, numbers, strict=True):
                for each in row:
                    each.set(number)
            clamp = [settings["low"], settings["high"]]
            same = {name: settings[name] for name in ("double_round", "zero_point")}
            lanes.rounding.set(same | {"clamped": clamp[1] < 256, "clamp": clamp})
    return results


async def check(bench, config, cases):
    return await serve(bench, config, "store", cases)


@bench_test
async def corners_saturate_and_never_wrap(bench, config):
    values = [-(1 << 31), -(1 << 31) + 1, -513, -1, 0, 1, 511, (1 << 31) - 1]
    corners = product(values, [0, 1, 1 << 30, (1 << 31) - 1], [2, 30, 31, 32, 54, 62], [0, 1])
    cases = [
        (*numbers, WIDE_OPEN | {"double_round": twice, "zero_point": random.choice([-128, 0, 127])})
        for *numbers, twice in corners
    ]
    await check(bench, config, cases)


@bench_test
async def ties_round_up_and_double_rounding_differs(bench, config):
    def around_ties(twice):
        settings = WIDE_OPEN | {"double_round": twice}
        return [(v, 1 << 30, shift, settings) for v in range(-20, 21) for shift in (31, 32, 33)]

    assert await check(bench, config, around_ties(0)) != await check(bench, config, around_ties(1))


def near(bits, settings, *, signs=(1,)):
    """A case whose result has about so many bits."""
    value = random.choice([-1, 1]) * random.getrandbits(random.randint(1, 31))
    multiplier = random.choice(signs) * random.getrandbits(random.randint(1, 31))
    shift = min(max((value * multiplier).bit_length() - bits + random.randint(-3, 3), 0), 63)
    return value, multiplier, shift, settings | {"double_round": chance(0.5)}


def int8_case():
    drawn = {name: random.randint(-128, 127) for name in WIDE_OPEN if chance(0.3)}
    return near(random.choice([3, 8]), WIDE_OPEN | drawn)


def int32_case():
    return near(32, INT32 | {"zero_point": random.randint(-256, 255)}, signs=(-1, 1))


@bench_test
async def results_near_the_ends_of_each_range_are_exact_while_both_clients_ask(bench, config):
    stores = start_soon(serve(bench, config, "store", [int8_case() for _ in range(400)], idle=0.4))
    await serve(bench, config, "vector", [int32_case() for _ in range(400)], idle=0.4)
    await stores


@bench_test
async def two_busy_clients_share_equally_and_waste_no_cycle(bench, config):
    stores = start_soon(serve(bench, config, "store", [int8_case() for _ in range(60)]))
    await serve(bench, config, "vector", [int32_case() for _ in range(60)])
    await stores
    for turns in bench.store.turn.cycles, bench.vector.turn.cycles:
        assert 110 <= turns[-1] - turns[0] <= 122
