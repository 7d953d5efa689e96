"""Resets in the middle of things."""

from systolica_hw.spec.isa import Load, Space, Store
from systolica_hw.spec.memory_model import Response
from systolica_hw.spec.registers import Control, Counter, Register, Status

from ..bench import Bench, expect
from ..case import case
from ..commands import transfer
from .faults import prove_alive
from .random import draw

__all__ = ["hard", "soft", "soft_awaits_memory"]


@case(latencies=(3, 10), stalls=(0.0, 0.2))
def soft(bench: Bench) -> None:
    """At any moment, a soft reset completes the bursts in flight and drops everything else."""
    for commands in 0, 3, 7, 10:
        _run_partly(bench, commands)
        bench.reset()
        _expect_dropped(bench)


@case()
def soft_awaits_memory(bench: Bench) -> None:
    """It stays `STOPPING` for as long as memory owes an answer, and keeps the counters."""
    rig, data = bench.rig, bench.layout.arena[-bench.config.bus_bytes :]
    load = transfer(bench.config, Load, Space.SCRATCHPAD, 0, data.start, 1)
    store = transfer(bench.config, Store, Space.ACCUMULATOR, 0, data.start, 1)
    for command, silent in (load, data), (store, data), (load, bench.layout.ring):
        bench.fill(Space.ACCUMULATOR, 0, 1)
        bench.check()
        rig.set_response(silent, Response.SILENCE)
        bench.enqueue(command)
        bench.submit()
        rig.idle(80)
        bench.link.write_register(Register.CONTROL, Control.RESET)
        rig.idle(40)
        bench.expect_registers({Register.STATUS: Status.BUSY | Status.STOPPING})
        rig.set_response(silent, Response.OKAY)
        rig.idle(60)
        beats = bench.observer.period.read_beats
        bench.expect_registers(
            {Register.STATUS: 0, Register.IRQ_STATUS: 0, Counter.READ_BEATS: beats}
        )
        bench.reset()
        _expect_dropped(bench)


@case(latencies=(3, 10), stalls=(0.0, 0.2))
def hard(bench: Bench) -> None:
    """One cycle of `rst` at any moment is as good as power-on."""
    for commands in 2, 7, 10:
        _run_partly(bench, commands)
        bench.rig.pulse(bench.dut.rst)
        bench.expect_registers(dict.fromkeys([Register.STATUS, Register.RING_BASE, *Counter], 0))
        bench.start()
        _expect_dropped(bench)


def _run_partly(bench: Bench, commands: int) -> None:
    """Start a random program, and return a little after some of its commands have finished."""
    program = draw(bench, length=8).commands
    bench.enqueue(*program[:commands])
    event = bench.submit()
    bench.enqueue(*program[commands:])
    bench.submit()
    event.wait()
    bench.rig.idle(bench.rng.randint(1, 20))


def _expect_dropped(bench: Bench) -> None:
    bench.expect_idle()
    expect("irq after a reset", bench.rig.wait(20), False)
    expect("the bus being quiet after a reset", bench.observer.bus.quiet, True)
    prove_alive(bench)
