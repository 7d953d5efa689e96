import random
from collections import Counter, deque
from dataclasses import dataclass

import pytest
from cocotb import start_soon

from systolica_hw.rtl.control.dispatch import Dispatcher
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.isa import Engine
from systolica_hw.spec.registers import Activity

from ..bench import bench_test, chance

TAGS = {
    Engine.LOAD: "chip_address",
    Engine.MATRIX: "c_row",
    Engine.VECTOR: "y_address",
    Engine.STORE: "chip_address",
}
"""A field of each engine's commands, which carries their place in the program."""


@pytest.mark.parametrize(("queue_depth", "vector_lanes", "retiming"), [(1, 0, 1), (3, 1, 2)])
def test_dispatcher(simulate, queue_depth, vector_lanes, retiming):
    keys = {"queue_depth": queue_depth, "vector_lanes": vector_lanes, "unaligned": True}
    simulate(Dispatcher, PRESETS["icebreaker"].replace(retiming=retiming, **keys))


@dataclass
class Command:
    number: int
    engine: Engine
    waits: dict
    notify: bool = False

    def payload(self):
        return {
            "engine": self.engine,
            "waits": {engine: distance + 1 for engine, distance in self.waits.items()},
            "notify": self.notify,
            self.engine.name.lower(): {TAGS[self.engine]: self.number},
        }


def port(bench, engine):
    return getattr(bench, engine.name.lower())


@bench_test
async def no_command_starts_before_its_waits_are_met(bench, config):
    def random_command(number):
        waits = {e: random.choice([0, 0, 1, config.max_unfinished - 1]) for e in config.engines}
        waits = {engine: distance for engine, distance in waits.items() if chance(0.3)}
        return Command(number, random.choice(config.engines), waits, chance(0.3))

    program = [random_command(number) for number in range(200)]
    unfinished = {e: deque(c for c in program if c.engine is e) for e in config.engines}
    running, finishing = Counter(), []
    start_soon(bench.i.put((command.payload() for command in program), idle=0.1))
    while any(unfinished.values()):
        finishing = [engine for engine in config.engines if running[engine] and chance(0.2)]
        for engine in config.engines:
            port(bench, engine).commands.ready.set(chance(0.6))
            port(bench, engine).finished.set(engine in finishing)
        await bench.tick()

        for engine in config.engines:
            if (commands := port(bench, engine).commands).fired():
                command = unfinished[engine][running[engine]]
                assert getattr(commands.payload.get(), TAGS[engine]) == command.number
                for other, distance in command.waits.items():
                    assert sum(c.number < command.number for c in unfinished[other]) <= distance
                running[engine] += 1
                assert running[engine] <= config.max_unfinished
        running.subtract(finishing)
        finished = [unfinished[engine].popleft() for engine in finishing]
        assert bool(bench.notify) == any(command.notify for command in finished)


@bench_test
async def a_blocked_command_names_its_blocker_and_lets_others_pass(bench, config):
    program = [
        Command(0, Engine.LOAD, {}),
        Command(1, Engine.MATRIX, {Engine.LOAD: 0}),
        Command(2, Engine.STORE, {Engine.LOAD: 1}),
    ]
    await bench.i.put(command.payload() for command in program)
    await bench.load.commands.get(1)
    await bench.store.commands.get(1)
    await bench.tick(5)
    assert bench.matrix.activity.get() == Activity.WAIT_LOAD and not bench.matrix.commands.valid
    bench.load.finished.set(1)
    await bench.tick()
    bench.load.finished.set(0)
    await bench.tick(1 + config.handover_cycles)
    assert bench.matrix.commands.valid and bench.load.activity.get() == Activity.IDLE
