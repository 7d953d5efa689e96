import random
from collections import Counter

import pytest
from cocotb import start_soon

from systolica_hw.rtl.control.decode import Decoder
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.encoding import decode, fields
from systolica_hw.spec.isa import COMMAND_BYTES, COMMANDS, OPCODE_BITS, Store
from systolica_hw.spec.limits import commands, forbidden_bits, refusal
from systolica_hw.spec.registers import Fault

from ..bench import bench_test
from ..surroundings import decoded

BITS = 8 * COMMAND_BYTES
CONFIGS = {
    "icebreaker": PRESETS["icebreaker"].replace(bus_bits=128),
    "one_beat": Config(bus_bits=512),
}


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_decoder(simulate, config):
    simulate(Decoder, config)


def as_bytes(word):
    return word.to_bytes(COMMAND_BYTES, "little")


def legal_word(config, opcode):
    forbidden = sum(forbidden_bits(config, COMMANDS[opcode]).values())
    while True:
        word = (random.getrandbits(BITS) << OPCODE_BITS | opcode) % (1 << BITS) & ~forbidden
        if not refusal(config, as_bytes(word)):
            return word


def beats(config, word):
    return [{"data": word >> start} for start in range(0, BITS, config.bus_bits)]


async def verdict(bench, beats):
    """The fault that a command raises. The decoder is left empty."""
    await bench.i.put(beats)
    await bench.tick(1 + bench.arguments[0].handover_cycles)
    fault = bench.fault.get()
    assert bool(bench.o.valid) == (fault == Fault.NONE)
    await (bench.restart(1) if fault else bench.o.get(1))
    return fault


@bench_test
async def legal_commands_keep_every_field(bench, config):
    words = [
        legal_word(config, opcode)
        for opcode in random.choices([kind.opcode for kind in commands(config)], k=30)
    ]
    start_soon(bench.i.put((beat for word in words for beat in beats(config, word)), idle=0.2))
    for word, found in zip(words, await bench.o.get(len(words), stall=0.4), strict=True):
        command = decode(as_bytes(word))
        assert (found.engine, found.notify) == (command.engine, command.notify)
        assert found.waits == [0 if wait is None else wait + 1 for wait in command.waits]
        assert vars(getattr(found, command.engine.name.lower())) == decoded(command)


@bench_test
async def every_flipped_bit_is_judged_as_the_specification_says(bench, config):
    faults = Counter()
    for opcode in (kind.opcode for kind in commands(config)):
        legal = legal_word(config, opcode)
        pairs = [1 << random.randrange(BITS) | 1 << random.randrange(BITS) for _ in range(40)]
        routes = [flags << fields(Store)["space"].offset for flags in range(64)]
        for flips in [*(1 << bit for bit in range(BITS)), *pairs, *routes]:
            refused = refusal(config, as_bytes(legal ^ flips))
            fault = await verdict(bench, beats(config, legal ^ flips))
            assert fault == (refused.fault if refused else Fault.NONE), (refused, hex(flips))
            faults[fault] += 1
    assert set(faults) == {Fault.NONE, Fault.BAD_OPCODE, Fault.NOT_BUILT, Fault.BAD_ADDRESS}


@bench_test
async def a_bus_error_on_any_beat_outranks_the_rest(bench, config):
    for response, fault in [(0b10, Fault.SLVERR), (0b11, Fault.DECERR)]:
        for number in range(BITS // config.bus_bits):
            blank = beats(config, 0)
            blank[number]["resp"] = response
            assert await verdict(bench, blank) == fault
