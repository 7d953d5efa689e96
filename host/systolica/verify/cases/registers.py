"""The register map, the interrupts, the counters and the ring."""

import dataclasses
import itertools

from systolica_hw.spec.geometry import ceil_div
from systolica_hw.spec.isa import (
    COMMAND_BYTES,
    ENGINES,
    Barrier,
    Engine,
    Load,
    Matmul,
    Space,
    Store,
)
from systolica_hw.spec.memory_model import Response
from systolica_hw.spec.registers import (
    ACTIVITY_BITS,
    ADDRESS_BITS,
    Activity,
    Control,
    Counter,
    Interrupt,
    Register,
    Status,
    core_offset,
    counters,
    finished_register,
)

from ...model.link import ModelLink
from ..bench import Bench, expect
from ..case import case
from ..commands import transfer
from ..short_commands import (
    SETTLE_CYCLES,
    await_count,
    short_load,
    short_store,
)

__all__ = [
    "activities",
    "barriers",
    "counts",
    "interrupts",
    "notifications",
    "register_map",
    "ring_wrap",
]

_FINISH_CYCLES = 4
"""From a write response to the end of its store, at most, without `retiming`."""


@case()
def register_map(bench: Bench) -> None:
    """Values after `rst`, writable bits and unmapped offsets are the model's, under stalls."""
    rig, rng, model = bench.rig, bench.rng, ModelLink(bench.config)
    mapped = range(0, max(Counter) + 8, 4)
    aliases = [
        1 << bit for bit in range(ADDRESS_BITS) if 1 << bit >= core_offset(bench.config.cores)
    ]

    def compare(offsets: range) -> None:
        bench.expect_registers({offset: model.read_register(offset) for offset in offsets})

    def write(offset: int, values: list[int]) -> None:
        rig.write_registers(offset, values)
        for number, value in enumerate(values):
            model.write_register(offset + 4 * number, value)

    rig.pulse(bench.dut.rst)
    compare(mapped)
    for channel in "ar", "r", "aw", "w", "b":
        rig.pause_registers(channel, iter(lambda: rng.random() < 0.4, None))
    noise = rng.getrandbits(32)
    for value in noise, ~noise % (1 << 32):
        # Everything but CONTROL and DOORBELL, which would start something.
        write(Register.MAGIC, [value] * 3)
        write(Register.STATUS, [value] * 6)
        write(Register.ACTIVITY, [value] * 5)
        compare(mapped[:16])
        for base in map(core_offset, range(1, bench.config.cores)):
            write(base + Register.RING_BASE, [value] * 2)
            compare(range(base, base + Register.FEATURES, 4))
    for alias in *aliases, Counter.CYCLES, Counter.CYCLES // 2:
        write(alias, [noise | Control.RESET] * 11)
        compare(range(alias, alias + 12, 4))
        compare(range(Register.STATUS, Register.ACTIVITY, 4))
    compare(mapped)


@case()
def interrupts(bench: Bench) -> None:
    """Each cause is raised, masked and cleared by itself, and `irq` is a level."""
    rig, load = bench.rig, short_load(bench)
    bench.announce(load)
    expect("irq after a command", rig.wait(SETTLE_CYCLES), True)
    bench.expect_registers({Register.STATUS: 0, Register.IRQ_STATUS: Interrupt.IDLE})
    rig.write_register(Register.IRQ_STATUS, Interrupt.IDLE)

    bench.announce(dataclasses.replace(load, notify=True))
    rig.idle(SETTLE_CYCLES)
    bench.tap.damage[bench.issued.total()] = load.opcode
    bench.announce(load)
    rig.idle(SETTLE_CYCLES)

    pending = sum(Interrupt)
    for cause in *bench.rng.sample(list(Interrupt), len(Interrupt)), 0:
        for enabled in 0, *Interrupt:
            rig.write_register(Register.IRQ_ENABLE, enabled)
            bench.expect_registers({Register.IRQ_STATUS: pending, Register.IRQ_ENABLE: enabled})
            what = f"irq with causes {pending:03b} and enables {int(enabled):03b}"
            expect(what, rig.wait(0), bool(pending & enabled))
        rig.write_register(Register.IRQ_STATUS, cause)
        pending &= ~int(cause)


@case()
def notifications(bench: Bench) -> None:
    """`notify` is raised by the finish of just the commands that ask, deep in each queue."""
    config, rig = bench.config, bench.rig
    steps = min(config.queue_depth + 3, config.ring_commands // len(ENGINES))
    rig.main_memory.reordering = 0.5
    for engine in ENGINES:
        bench.fill(Space.SCRATCHPAD, 0, 1)
        bench.fill(Space.ACCUMULATOR, 0, 1)
        bench.check()
        bench.reset()
        rig.write_register(Register.IRQ_ENABLE, Interrupt.NOTIFY)
        # Each step is a load, a product and a store, which wait until memory answers that load.
        gates = [bench.target(1) for _ in range(steps)]
        flags = [bench.rng.random() < 0.5 for _ in range(steps)]
        flags[0] = not flags[-1]
        for gate, flag in zip(gates, flags, strict=True):
            rig.set_response(range(gate, gate + 1), Response.SILENCE)
            chain = [
                transfer(config, Load, Space.SCRATCHPAD, 0, gate, 1),
                Matmul(waits=_after(Engine.LOAD)),
                short_store(bench, bench.layout.arena.start, waits=_after(Engine.MATRIX)),
            ]
            bench.announce(
                *(dataclasses.replace(c, notify=flag and c.engine is engine) for c in chain)
            )
        rig.idle(SETTLE_CYCLES)
        for step, (gate, flag) in enumerate(zip(gates, flags, strict=True), start=1):
            rig.set_response(range(gate, gate + 1), Response.OKAY)
            # With a deep prefetch, every later command may cross the bus before this load.
            await_count(bench, Engine.STORE, step, commands=len(ENGINES) * steps)
            bench.expect_registers({finished_register(each): step for each in ENGINES})
            expect(f"irq after {engine.name.lower()} command {step}", rig.wait(0), flag)
            rig.write_register(Register.IRQ_STATUS, Interrupt.NOTIFY)
        # The model did not see those stores.
        bench.write(bench.layout.arena.start, bytes(4))
        rig.write_register(Register.IRQ_ENABLE, sum(Interrupt))
        bench.reset()


@case()
def activities(bench: Bench) -> None:
    """While memory keeps an engine waiting, `ACTIVITY` says who waits for whom."""
    cores = range(bench.config.cores)
    for core, space in itertools.product(cores, (Space.ACCUMULATOR, Space.SCRATCHPAD)):
        bench.fill(space, 0, 1, core=core)
    bench.check()
    bench.rig.main_memory.reordering = 0.5
    gate = bench.target(4)
    load = transfer(bench.config, Load, Space.SCRATCHPAD, 0, gate, 1)
    store, product = short_store(bench, gate), Matmul()
    chains = (load, product, store), (load, store, product), (store, product, load)
    for core, chain in itertools.product(cores, chains):
        bench.reset()
        bench.rig.set_response(range(gate, gate + 1), Response.SILENCE)
        commands, wanted = [chain[0]], {chain[0].engine: Activity.BUS}
        for earlier, later in itertools.pairwise(chain):
            commands.append(dataclasses.replace(later, waits=_after(earlier.engine)))
            wanted[later.engine] = Activity[f"WAIT_{earlier.engine.name}"]
        bench.announce(*commands, core=core)
        bench.rig.idle(2 * SETTLE_CYCLES)
        packed = sum(activity << ACTIVITY_BITS * engine for engine, activity in wanted.items())
        bench.expect_registers({Register.STATUS: Status.BUSY})
        bench.expect_registers({Register.ACTIVITY: packed}, core)
        bench.rig.set_response(range(gate, gate + 1), Response.OKAY)
        await_count(bench, chain[-1].engine, 1, core)
        bench.expect_idle()


@case(needs=lambda config: config.cores > 1)
def barriers(bench: Bench) -> None:
    """At a barrier, every engine of every core says so until the last core has finished."""
    config, gate = bench.config, bench.target(1)
    waiting = sum(Activity.BARRIER << ACTIVITY_BITS * engine for engine in config.engines)
    bench.rig.main_memory.reordering = 0.5
    for last in range(config.cores):
        bench.reset()
        bench.rig.set_response(range(gate, gate + 1), Response.SILENCE)
        others = [core for core in range(config.cores) if core != last]
        bench.announce(transfer(config, Load, Space.SCRATCHPAD, 0, gate, 1), Barrier(), core=last)
        for core in others:
            bench.announce(Barrier(), core=core)
        bench.rig.idle(2 * SETTLE_CYCLES)
        for core in others:
            bench.expect_registers({Register.ACTIVITY: waiting, Register.STORE_FINISHED: 0}, core)
        bench.rig.set_response(range(gate, gate + 1), Response.OKAY)
        await_count(bench, Barrier.engine, 1, last)
        bench.expect_idle()


@case(latencies=(2, 7), stalls=(0.0, 0.3))
def counts(bench: Bench) -> None:
    """The counters of one tile are those worked out on paper, and `CYCLES` is the ports' span."""
    config = bench.config
    m, k, n = min(config.accumulator.rows, 5), config.rows, config.cols
    size = config.format.bytes(max(k, n)) + (max(m, k) - 1) * config.alignment
    sums = m * config.accumulator.row_bytes
    step = config.alignment
    bench.enqueue(
        transfer(config, Load, Space.SCRATCHPAD, 0, bench.source(size), size),
        Matmul(m=(m, 1), m_strides=(step, 0), k=(k, 1, 1), b_stride=step, n=n, c_stride=1),
    )
    # `CYCLES` runs on through a gap between submissions.
    bench.submit().wait()
    bench.enqueue(transfer(config, Store, Space.ACCUMULATOR, 0, bench.target(sums), sums))
    period = bench.observer.period
    found = bench.check()

    loaded, stored = (ceil_div(each, config.bus_bytes) for each in (size, sums))
    on_paper = {
        Counter.READ_BEATS: loaded + 3 * COMMAND_BYTES // config.bus_bytes,
        Counter.WRITE_BEATS: stored,
        Counter.MACS: m * k * n,
        Counter.LOAD_BUSY: loaded,
        Counter.MATRIX_BUSY: m if config.dataflow == "ws" else ceil_div(m, config.rows) * k,
    }
    for counter in on_paper.keys() & found.keys():
        expect(counter.name, found[counter], on_paper[counter])
    span = period.last_response - (period.first_doorbell or 0)
    near = span <= found[Counter.CYCLES] <= span + _FINISH_CYCLES + config.handover_cycles
    expect(f"CYCLES = {found[Counter.CYCLES]} being near the ports' {span}", near, True)
    bench.expect_registers({each + half: 0 for each in counters(config) for half in (0, 4)})


@case()
def ring_wrap(bench: Bench) -> None:
    """The ring, which straddles 4 KiB, is refilled until the doorbell and every count wrap."""
    config, row = bench.config, bench.config.accumulator.row_bytes
    width = config.scratchpad.row_bytes
    bench.fill(Space.ACCUMULATOR, 0, 2 * row)
    bench.fill(Space.SCRATCHPAD, 0, 2 * width)
    targets = itertools.cycle(bench.layout.arena[-4096 :: max(config.alignment, 4)])
    for _ in range(2 * config.ring_commands + 1):
        # None waits for another, and each leaves a trace.
        bench.enqueue(
            transfer(config, Load, Space.SCRATCHPAD, width, bench.source(1), 1),
            Matmul(
                c_row=1, accumulate=True, a_address=bench.rng.randrange(0, width, config.alignment)
            ),
            short_store(bench, next(targets)),
        )
    bench.reveal(Space.ACCUMULATOR, 0, 2 * row)
    bench.reveal(Space.SCRATCHPAD, 0, 2 * width)
    bench.check()


def _after(engine: Engine) -> tuple[int | None, ...]:
    return tuple(0 if each is engine else None for each in Engine)
