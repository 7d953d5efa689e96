import random

import pytest

from systolica.model.executor import Executor
from systolica.model.memory import MainMemory
from systolica.runtime.ordering.legality import checked
from systolica.runtime.ordering.regions import Region
from systolica.verify.arena import ARENA_BYTES, SEAM, Layout
from systolica.verify.programs import random_program
from systolica_hw.spec.config import Config
from systolica_hw.spec.config_file import PRESETS

BASE = 0x3000
CONFIGS = [
    Config(),
    PRESETS["icebreaker"],
    Config(rows=1, cols=1, scratchpad_kib=1, accumulator_kib=1, bus_bits=32, addr_bits=16),
    Config(rows=64, cols=64, bus_bits=512, addr_bits=64),
    Config(rows=1, cols=63, scratchpad_kib=1, accumulator_kib=1, scratchpad_stores=False),
    Config(rows=64, cols=1, accumulator_kib=1, accumulator_loads=False, bus_bits=32),
    Config(rows=2, cols=6, dtype="int4", scratchpad_stores=False),
    Config(rows=3, cols=40, dtype="int16", dataflow="os"),
    PRESETS["icebreaker"].replace(dtype="bfloat16", cell_cols=1),
]


def result(config, program, garbage):
    memory = MainMemory(range(BASE, BASE + ARENA_BYTES))
    memory.write(BASE, program.arena)
    model = Executor(config, memory, garbage)
    for command in program.commands:
        model.execute(command)
    return memory.read(BASE, ARENA_BYTES)


@pytest.mark.parametrize("config", CONFIGS, ids=str)
def test_programs_are_legal_and_read_only_what_they_wrote(config):
    ring = Region.box(None, 0, [1], [BASE], writes=False)
    for seed in range(10):
        program = random_program(config, seed, base=BASE)
        for command in program.commands:
            checked(command, config, ring)
        assert result(config, program, 1) == result(config, program, 2) != program.arena


def test_a_seed_decides_the_program():
    first, again, other = (random_program(Config(), seed, base=BASE) for seed in (1, 1, 2))
    assert first == again
    assert first.commands != other.commands


@pytest.mark.parametrize("addr_bits", [16, 32, 64])
def test_layouts_fit_and_use_every_address_bit(addr_bits):
    config, rng = Config(addr_bits=addr_bits, scratchpad_kib=16), random.Random(0)
    ones = zeros = 0
    for _ in range(100):
        layout = Layout.draw(config, rng)
        assert layout.memory.start <= layout.arena.start < layout.arena.stop <= layout.ring.start
        assert layout.ring.stop <= layout.memory.stop <= 1 << addr_bits
        assert layout.ring.start // 4096 != layout.ring[-1] // 4096
        ones, zeros = ones | layout.arena[SEAM], zeros | ~layout.arena[SEAM]
    assert ones & zeros == (1 << addr_bits) - 4096
