"""What holds for every engine and each of its loops, watched cycle by cycle."""

import dataclasses
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from systolica_hw.spec.encoding import encode
from systolica_hw.spec.isa import (
    Command,
    Engine,
    Matmul,
    Operation,
    Space,
    Vector,
)
from systolica_hw.spec.limits import refusal
from systolica_hw.spec.probes import PREFIX
from systolica_hw.spec.registers import (
    Activity,
    Interrupt,
    Register,
    Status,
    finished_register,
)

from ..bench import Bench, expect
from ..case import case
from ..short_commands import (
    SETTLE_CYCLES,
    array_cycles,
    await_count,
    command_cycles,
    short_load,
    short_store,
)

__all__ = ["high_sizes", "lone_commands", "notify_in_a_rush"]


@case()
def lone_commands(bench: Bench) -> None:
    """An engine is never idle within its command, and alone it waits for no other client."""
    rig, alone = bench.rig, {Activity.WORKING, Activity.PIPELINE}
    excuses = {
        Engine.LOAD: {Activity.BUS},
        Engine.MATRIX: {Activity.WEIGHTS, Activity.HAZARD, Activity.BANK},
        Engine.STORE: {Activity.BUS},
    }
    for engine, (looping, *_) in _loops(bench).items():
        name = engine.name.lower()
        doing, finished = (
            getattr(bench.dut, f"{PREFIX}{name}_{x}") for x in ("activity", "command")
        )
        bench.reset()
        bench.announce(looping(min(bench.config.accumulator.rows, 3)))
        seen, deadline = [], rig.cycle + command_cycles(bench.config)
        while not int(finished.value) and rig.cycle < deadline:
            seen.append(Activity(int(doing.value)))
            rig.idle(1)
        during = list(itertools.dropwhile(lambda activity: activity is Activity.IDLE, seen))
        expect(f"the {name} engine's first activity", during[:1], [Activity.PIPELINE])
        expect(f"what the {name} engine did", set(during) - excuses.get(engine, set()), alone)


@case()
def notify_in_a_rush(bench: Bench) -> None:
    """Where commands crowd an engine's pipeline, `irq` rises a cycle after the one that asks."""
    config, rig = bench.config, bench.rig
    count = min(config.max_unfinished + 2, config.ring_commands, 12)
    for engine, (looping, *_) in _loops(bench).items():
        finished = getattr(bench.dut, f"{PREFIX}{engine.name.lower()}_command")
        for asking in bench.rng.sample(range(count), min(count, 6)):
            bench.reset()
            rig.write_register(Register.IRQ_ENABLE, Interrupt.NOTIFY)
            # The others pile up behind the first.
            commands = [looping(min(config.accumulator.rows, 48)), *[looping(1)] * (count - 1)]
            commands[asking] = dataclasses.replace(commands[asking], notify=True)
            bench.announce(*commands)
            deadline = rig.cycle + count * command_cycles(config)
            while int(finished.value) <= asking and rig.cycle < deadline:
                rig.idle(1)
                expect(
                    f"irq before {engine.name.lower()} command {asking} ends", rig.wait(0), False
                )
            rig.idle(1)
            expect(f"irq after {engine.name.lower()} command {asking}", rig.wait(0), True)
            rig.write_register(Register.IRQ_STATUS, Interrupt.NOTIFY)
            await_count(bench, engine, count, commands=count)
            expect(f"irq after later {engine.name.lower()} commands", rig.wait(2), False)


@case()
def high_sizes(bench: Bench) -> None:
    """A size with one of its high bits set keeps its command going. Its end is too far to await."""
    config = bench.config
    for engine, loops in _loops(bench).items():
        wait = SETTLE_CYCLES + (array_cycles(config) if engine is Engine.MATRIX else 0)
        for looping, bit in itertools.product(loops, range(10, 16)):
            if refusal(config, encode(long := looping(2**bit + 1))) or 2**bit < 2 * wait:
                continue
            bench.reset()
            # Commands that go first decide which places of the queue it passes.
            first = [loops[0](min(config.accumulator.rows, 16))] * bench.rng.randint(1, 2)
            bench.announce(*first, long)
            await_count(bench, engine, len(first), commands=len(first))
            bench.rig.idle(wait)
            going = {Register.STATUS: Status.BUSY, finished_register(engine): len(first)}
            bench.expect_registers(going)


def _loops(bench: Bench) -> dict[Engine, list[Callable[[int], Command]]]:
    """For each engine and each of its loops, what makes a command repeat one step so many times.

    The model is not to see them. They use the start of each memory, which this fills.
    """
    config = bench.config
    bench.fill(Space.ACCUMULATOR, 0, 1)
    bench.fill(Space.SCRATCHPAD, 0, 1)
    bench.check()

    def along(command: Command, field: str, *places: int) -> list[Callable[[int], Command]]:
        def looping(place: int, count: int) -> Command:
            sizes = tuple(count if n == place else x for n, x in enumerate(getattr(command, field)))
            changes: dict[str, Any] = {field: sizes}
            return dataclasses.replace(command, **changes)

        return [partial(looping, place) for place in places]

    vector = Vector(a_constant=True, b_constant=True, across=True)
    loops = {
        Engine.LOAD: along(short_load(bench), "shape", 1, 2, 3),
        Engine.MATRIX: along(Matmul(), "m", 0, 1) + along(Matmul(), "k", 1, 2),
        Engine.VECTOR: [
            *along(vector, "window", 0, 1),
            *along(vector, "m", 0, 1),
            lambda count: dataclasses.replace(vector, n=count, operation=Operation.RSQRT),
        ],
        Engine.STORE: along(short_store(bench, bench.target(4)), "shape", 1, 2, 3),
    }
    return {engine: loops[engine] for engine in config.engines}
