import random
from itertools import product

from systolica_hw.rtl.dma.serial_reader import SerialRescaler
from systolica_hw.spec.config import SERIAL_RESCALE_CYCLES

from ..bench import bench_test, chance
from .reference import rescale


def test_serial_rescaler(simulate):
    simulate(SerialRescaler)


async def check(bench, value, multiplier, shift, **settings):
    settings = {"zero_point": 0, "low": -128, "high": 127, "double_round": chance(0.5)} | settings
    inputs = {"value": value, "multiplier": multiplier, "shift": shift, "run": 1} | settings
    for name, given in inputs.items():
        getattr(bench, name).set(given)
    await bench.tick(SERIAL_RESCALE_CYCLES)
    assert not bench.done
    await bench.tick(random.randint(1, 3))
    assert bench.done
    assert bench.result.get() == rescale(value, multiplier, shift, **settings) & 0xFF, inputs
    bench.run.set(0)
    await bench.tick(3)


@bench_test
async def corners_saturate_and_never_wrap(bench):
    for numbers in product(
        [-(1 << 31), -1, 513, (1 << 31) - 1], [0, 1, (1 << 31) - 1], [2, 54, 62]
    ):
        await check(bench, *numbers, zero_point=random.choice([-128, 0, 127]))


@bench_test
async def ties_round_up_once_or_twice(bench):
    for value, shift, twice in product([-6, -3, -2, -1, 1, 2, 3], [31, 32], [0, 1]):
        await check(bench, value, 1 << 30, shift, double_round=twice)


@bench_test
async def every_shift_is_exact_near_the_int8_range(bench):
    for shift in range(2, 63):
        bits = min(shift + random.randint(4, 11), 62)
        share = random.randint(max(bits - 31, 1), min(bits - 1, 31))
        value, multiplier = random.getrandbits(share), random.getrandbits(bits - share)
        names = [name for name in ("zero_point", "low", "high") if chance(0.3)]
        settings = {name: random.randint(-128, 127) for name in names}
        await check(bench, random.choice([-value, value]), multiplier, shift, **settings)
