"""Remote stores, signals, and the ports to other chips, with a `Neighbour` on each side.

The driver knows of one chip, so commands that involve another are announced without it.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from systolica_hw.spec.chips import Route
from systolica_hw.spec.isa import (
    MAX_SIGNALS,
    SIGNAL_COUNTERS,
    Await,
    Command,
    Engine,
    Load,
    Signal,
    Space,
    Store,
)
from systolica_hw.spec.memory_model import Response
from systolica_hw.spec.packets import HEADER_BITS, SEND_BEATS, SIDES, Packet
from systolica_hw.spec.registers import (
    ACTIVITY_BITS,
    FAULT_CORE_SHIFT,
    FAULT_ENGINE_SHIFT,
    Activity,
    Control,
    Fault,
    Register,
    Status,
)

from ...model.executor import Executor
from ...runtime.control.timeout import Timeout
from ..bench import Bench, MismatchError, expect, expect_bytes
from ..case import case
from ..commands import transfer, whole_rows
from ..neighbour import STOP, Message, Neighbour
from ..programs import Writer
from ..windows import Windows
from .faults import prove_alive

__all__ = [
    "counters",
    "hard_reset",
    "incoming",
    "link_down",
    "no_link",
    "offsets",
    "outgoing",
    "overflow",
    "stops",
    "transit",
    "turns",
]

_linked = case(latencies=(2, 6), stalls=(0.0, 0.2), needs=lambda config: config.links)

_WINDOW = range(512)
"""Of the scratchpad."""
_MOST_HOPS = 1 << HEADER_BITS["onward"]
_FLOOD_ROUNDS = MAX_SIGNALS // 2
_PATIENCE_CYCLES = 4000
"""For the links to empty. A command's own time comes on top."""


@_linked
def offsets(bench: Bench) -> None:
    """Every offset in a beat, with lengths around one and two beats, to each core of the chip."""
    config, beat, half = bench.config, bench.config.bus_bytes, len(_WINDOW) // 2
    for core in range(config.cores):
        load = transfer(config, Load, Space.SCRATCHPAD, 0, bench.source(len(_WINDOW)), len(_WINDOW))
        bench.enqueue(load, core=core)
    starts = range(half, half + beat, config.alignment)
    for start, core in zip(starts, itertools.cycle(range(config.cores)), strict=False):
        size = bench.rng.choice([1, beat, 2 * beat]) + bench.rng.randrange(2)
        shown = transfer(config, Store, Space.SCRATCHPAD, half, bench.target(4 * beat), 4 * beat)
        bench.enqueue(_remote(bench, start, size, core=core))
        bench.enqueue(shown, core=core)
    bench.check()


@_linked
def counters(bench: Bench) -> None:
    """Each counter holds its own signals, up to the most. An await passes at its last, only."""
    neighbours, rng = _connect(bench), bench.rng
    for counter in range(SIGNAL_COUNTERS):
        neighbours[counter % 2].send(*[_signal(counter)] * MAX_SIGNALS)
    _drain(bench, neighbours)
    waiting = sum(Activity.SIGNAL << ACTIVITY_BITS * engine for engine in bench.config.engines)
    for counter in rng.sample(range(SIGNAL_COUNTERS), SIGNAL_COUNTERS):
        first = rng.randint(1, MAX_SIGNALS)
        _run(bench, Await(counter=counter, count=first))
        for count in MAX_SIGNALS - first + 1, 1:
            bench.announce(Await(counter=counter, count=count))
            _until(bench, "an await's waiting", Register.ACTIVITY, waiting)
            bench.expect_registers({Register.STATUS: Status.BUSY})
            neighbours[0].send(_signal(counter))
            _until(bench, "an await's passing", Register.STATUS, 0)
            bench.compared += [Await(counter=counter, count=count)]
    _recover(bench)


@_linked
def outgoing(bench: Bench) -> None:
    """Any store of any core leaves by its route as packets of just its bytes, then its signal."""
    config, rng = bench.config, bench.rng
    writer, far = (
        Writer(config, rng, bench.layout.arena.start),
        Executor(config, bench.model.memory),
    )
    bench.write(bench.layout.arena.start, writer.arena())
    # Every core holds the same bytes, so the first one's model stands for them all.
    prologue = writer.prologue()
    for core in range(config.cores):
        bench.enqueue(*prologue, core=core)
    neighbours = dict(zip(SIDES.values(), _connect(bench), strict=True))
    image, linked = far.chip[Space.SCRATCHPAD], bench.model.linked
    bench.model.linked = lambda route: far
    for hops in filter(None, [*range(-_MOST_HOPS, _MOST_HOPS), *[1, -1] * 8]):
        route = Route(hops, rng.randrange(config.cores))
        neighbour, found = neighbours[1 if hops > 0 else -1], bytearray(image)
        store = writer.store(route, Windows(config, rng))
        signal = Signal(**route._asdict(), counter=rng.randrange(SIGNAL_COUNTERS))
        bench.model.execute(store)
        _run(bench, store, signal, core=rng.randrange(config.cores))
        _wait(bench, "a signal's leaving", _has(neighbour, Packet.SIGNAL))
        *packets, last = neighbour.received
        wanted = Message(Packet.SIGNAL, abs(hops) - 1, route.core, signal.counter)
        expect("the packet after a store's", last, wanted)
        for packet in packets:
            expect("a packet's kind and route", packet[:3], (Packet.DATA, *wanted[1:3]))
            found[packet.address : packet.address + len(packet.data)] = packet.data
        expect_bytes(range(len(image)), bytes(found), image.tobytes(), "on the far chip, ")
        neighbour.received.clear()
    bench.model.linked = linked
    _recover(bench)


@_linked
def incoming(bench: Bench) -> None:
    """Packets from both sides land before their signals count, while loads take the same bank."""
    config, half = bench.config, len(_WINDOW) // 2
    neighbours = _connect(bench)
    load = transfer(config, Load, Space.SCRATCHPAD, len(_WINDOW), bench.source(64), 64, 40)
    address = bench.target(len(_WINDOW))
    commands: list[Command] = [load]
    for counter, start in enumerate([0, half]):
        shown = transfer(config, Store, Space.SCRATCHPAD, start, address + start, half)
        commands += Await(counter=counter), shown
    bench.announce(*commands[:3])
    for counter, neighbour in enumerate(neighbours):
        packets = list(_packets(bench, _WINDOW[counter * half :][:half], 24))
        _land(bench, packets)
        neighbour.send(*packets, _signal(counter))
    _run(bench)
    _run(bench, *commands[3:])
    for command in commands:
        bench.model.execute(command)
    bench.compare_memory()
    _recover(bench)


@_linked
def transit(bench: Bench) -> None:
    """Packets for chips further on pass whole and in order, between the chip's own."""
    config, rng = bench.config, bench.rng
    neighbours = _connect(bench)
    passing = []
    for neighbour in neighbours:
        messages = [*_packets(bench, _WINDOW, 12), *map(_signal, range(4))]
        routed = [
            each._replace(onward=rng.randrange(2, _MOST_HOPS), core=rng.randrange(config.cores))
            for each in rng.sample(messages, len(messages))
        ]
        neighbour.send(*routed)
        passing.append([each._replace(onward=each.onward - 1) for each in routed])
    own = [_remote(bench, 0, 64, 3, hops=hops) for hops in SIDES.values()]
    _run(bench, *own, *(Signal(hops=hops) for hops in SIDES.values()))
    _drain(bench, neighbours)
    wanted = 3 * bench.model.chip[Space.SCRATCHPAD][:64].tobytes()
    _recover(bench)
    for neighbour, messages in zip(neighbours, reversed(passing), strict=True):
        expect("what passed through", [x for x in neighbour.received if x.onward], messages)
        sent = b"".join(each.data for each in neighbour.received if not each.onward)
        expect("what the chip itself sent", sent, wanted)


@_linked
def turns(bench: Bench) -> None:
    """Each output of the switch takes its inputs in turn, so no flood shuts another sender out."""
    cores = range(bench.config.cores)
    neighbours = _connect(bench)
    for neighbour in neighbours:
        neighbour.stall = 0.0
    # Each signal takes a beat. Spread over all counters, they fill none.
    flood = [_signal(counter) for counter in range(SIGNAL_COUNTERS)] * _FLOOD_ROUNDS
    for route in *(Route(0, core) for core in cores), *(Route(hops, 0) for hops in SIDES.values()):
        far = dict(zip(SIDES.values(), neighbours, strict=True)).get(route.hops)
        senders = [each for each in neighbours if each is not far]
        for sender in senders:
            sender.send(*(each._replace(core=route.core, onward=abs(route.hops)) for each in flood))
        for core in cores:
            bench.announce(_remote(bench, 0, 1, 8, **route._asdict()), core=core)
        _wait(bench, "the cores' stores", lambda: not _status(bench))
        left = [each.unsent for each in senders]
        fair = 0 < min(left) >= max(left) - 4
        expect(f"the floods' going on at one pace, with {left} beats left,", fair, True)
        for sender in senders:
            sender.withdraw()
        _drain(bench, neighbours)
        bench.reset()
    _recover(bench)


@_linked
def overflow(bench: Bench) -> None:
    """One signal too many is a fault of the core that it is for, and a reset clears the counter."""
    neighbours = _connect(bench)
    for core in sorted({0, bench.config.cores - 1}):
        for neighbour in neighbours:
            neighbour.received.clear()
        signal = _signal(bench.rng.randrange(SIGNAL_COUNTERS))._replace(core=core)
        neighbours[0].send(*[signal] * MAX_SIGNALS)
        _drain(bench, neighbours)
        bench.expect_registers({Register.STATUS: 0})
        neighbours[1].send(signal)
        _expect_fault(bench, Fault.OVERFLOW | core << FAULT_CORE_SHIFT)
        _expect_stopped(neighbours)
        bench.reset()
        _expect_no_signal(bench, signal.address)


@_linked
def no_link(bench: Bench) -> None:
    """A store or a signal for a link that is down is a fault, however much is still to send."""
    bench.fill(Space.SCRATCHPAD, 0, len(_WINDOW))
    bench.check()
    for hops in SIDES.values():
        for command in _flood(bench, hops), Signal(hops=hops):
            bench.reset()
            bench.announce(command)
            _expect_fault(bench, Fault.LINK)
            _recover(bench)


@_linked
def stops(bench: Bench) -> None:
    """A reset, a fault or a `STOP` ends the packets under way, and waits for both neighbours."""
    neighbours, rig = _connect(bench), bench.rig
    broken = bench.layout.arena[-1:]
    rig.set_response(broken, Response.DECERR)
    causes: dict[int, Callable[[], object]] = {
        Fault.NONE: lambda: bench.link.write_register(Register.CONTROL, Control.RESET),
        Fault.DECERR | Engine.LOAD + 1 << FAULT_ENGINE_SHIFT: lambda: bench.announce(
            Load(address=broken.start // bench.config.bus_bytes * bench.config.bus_bytes)
        ),
        Fault.LINK: lambda: neighbours[0].send(STOP),
    }
    for fault, cause in causes.items():
        _crowd(bench, neighbours)
        neighbours[1].answers = False
        cause()
        rig.idle(100)
        for neighbour in neighbours:
            neighbour.listens = True
        for neighbour in neighbours:
            _wait(bench, "a STOP's leaving", _has(neighbour, Packet.STOP))
        _drain(bench, neighbours)
        expect("STOPPING", _status(bench) & Status.STOPPING, Status.STOPPING)
        _expect_stopped(neighbours)
        # What follows a `STOP` is of the next run, and so must outlive the reset.
        neighbours[1].send(STOP, _signal(1))
        neighbours[1].answers = True
        if fault:
            _expect_fault(bench, fault)
            bench.link.write_register(Register.CONTROL, Control.RESET)
        _until(bench, "the reset", Register.STATUS, 0)
        bench.issued.clear()
        _run(bench, Await(counter=1))
        _expect_no_signal(bench, 0)


@_linked
def link_down(bench: Bench) -> None:
    """A link that fails within packets stops the chip. A `STOP` over it then is not lost."""
    neighbours = _connect(bench)
    for failing, other in itertools.permutations(neighbours):
        _crowd(bench, neighbours)
        for neighbour in neighbours:
            neighbour.listens = True
        bench.rig.idle(bench.rng.randint(1, 30))
        failing.up = False
        bench.rig.idle(bench.rng.choice([1, 5]))
        failing.up = True
        failing.send(STOP)
        _expect_fault(bench, Fault.LINK)
        _expect_stopped([other])
        bench.link.write_register(Register.CONTROL, Control.RESET)
        _wait(bench, "the answer to a STOP", _has(failing, Packet.STOP))
        _expect_fault(bench, Fault.LINK)
        bench.reset()
        _expect_no_signal(bench, 0)


@_linked
def hard_reset(bench: Bench) -> None:
    """One cycle of `rst`, within packets, leaves none of them and no signal."""
    neighbours = _connect(bench)
    _crowd(bench, neighbours)
    bench.rig.pulse(bench.dut.rst)
    for neighbour in neighbours:
        neighbour.received.clear()
        neighbour.listens = True
    bench.start()
    expect("what was sent after rst", [each.received for each in neighbours], [[STOP]] * 2)
    _expect_no_signal(bench, 0)


def _connect(bench: Bench) -> list[Neighbour]:
    """Fill every core's window alike, bring both links up, and leave the ring to `announce`."""
    window = whole_rows(bench.config, Space.SCRATCHPAD, 0, len(_WINDOW))
    load = transfer(bench.config, Load, Space.SCRATCHPAD, 0, bench.source(len(window)), len(window))
    for core in range(bench.config.cores):
        bench.enqueue(load, core=core)
    bench.check()
    neighbours = [bench.rig.connect(bench.dut, side, bench.rng) for side in SIDES]
    for neighbour, stall in zip(neighbours, bench.rng.sample([0.0, 0.5], 2), strict=True):
        neighbour.stall = stall
    bench.rig.idle(2)
    bench.reset()
    for neighbour in neighbours:
        neighbour.received.clear()
    return neighbours


def _remote(bench: Bench, address: int, *shape: int, **route: Any) -> Command:
    """From the start of the scratchpad, whose one row it repeats."""
    options = {"remote": True, "to_scratchpad": True, **route}
    return transfer(bench.config, Store, Space.SCRATCHPAD, 0, address, *shape, **options)


def _flood(bench: Bench, hops: int) -> Command:
    """More beats than a port holds."""
    return _remote(bench, 0, 3 * bench.config.bus_bytes, SEND_BEATS // 2, hops=hops)


def _signal(counter: int) -> Message:
    return Message(Packet.SIGNAL, address=counter)


def _packets(bench: Bench, window: range, count: int) -> Iterator[Message]:
    """Of any bytes within a window, and each within a burst."""
    config, rng = bench.config, bench.rng
    for address in rng.choices(window[:: config.alignment], k=count):
        most = min(window.stop - address, config.burst_bytes - address % config.burst_bytes)
        size = rng.choice([1, most, rng.randint(1, most)])
        yield Message(Packet.DATA, address=address, data=rng.randbytes(size))


def _land(bench: Bench, packets: Sequence[Message]) -> None:
    """Tell the model of packets."""
    scratchpad = bench.model.chip[Space.SCRATCHPAD]
    for packet in packets:
        scratchpad[packet.address :][: len(packet.data)] = list(packet.data)


def _crowd(bench: Bench, neighbours: Sequence[Neighbour]) -> None:
    """Fill a port with the chip's own packets, and the other with some that pass through."""
    for neighbour in neighbours:
        neighbour.received.clear()
        neighbour.listens = False
        neighbour.send(_signal(0))
    bench.announce(_flood(bench, bench.rng.choice([1, -1])))
    _until(
        bench, "a store's waiting", Register.ACTIVITY, Activity.LINK << ACTIVITY_BITS * Store.engine
    )
    for neighbour in neighbours:
        neighbour.send(*(each._replace(onward=1) for each in _packets(bench, _WINDOW, 16)))
    bench.rig.idle(bench.rng.randint(10, 30))


def _run(bench: Bench, *commands: Command, core: int = 0) -> None:
    """Announce at most a ring of commands, and wait until the chip is idle."""
    bench.announce(*commands, core=core)
    work = sum(map(Timeout(bench.config, bench.memory).cycles, commands))
    _wait(bench, "the commands' finishing", lambda: not _status(bench), work)
    bench.compared += commands


def _has(neighbour: Neighbour, kind: Packet) -> Callable[[], bool]:
    return lambda: any(each.kind is kind for each in neighbour.received)


def _wait(bench: Bench, what: str, happened: Callable[[], object], work: int = 0) -> None:
    start = bench.rig.cycle
    while not happened():
        if (waited := bench.rig.cycle - start) > _PATIENCE_CYCLES + work:
            raise MismatchError(f"{what} has not happened within {waited:,} cycles")
        bench.rig.idle(8)


def _status(bench: Bench) -> int:
    return bench.rig.read_register(Register.STATUS)


def _until(bench: Bench, what: str, register: Register, value: int) -> None:
    _wait(bench, what, lambda: bench.rig.read_register(register) == value)


def _drain(bench: Bench, neighbours: Sequence[Neighbour]) -> None:
    beats = sum(each.unsent for each in neighbours)
    _wait(
        bench, "the packets' being taken", lambda: not any(x.unsent for x in neighbours), beats * 2
    )
    bench.rig.idle(20)


def _expect_fault(bench: Bench, fault: int) -> None:
    _wait(bench, "a fault", lambda: _status(bench) & Status.FAULTED)
    bench.expect_registers({Register.FAULT: fault})


def _expect_stopped(neighbours: Sequence[Neighbour]) -> None:
    for received in (each.received for each in neighbours):
        expect("the last packet", received[-1:], [STOP])
        expect("the number of STOPs", received.count(STOP), 1)
        received.clear()


def _expect_no_signal(bench: Bench, counter: int) -> None:
    bench.announce(Await(counter=counter))
    bench.rig.idle(150)
    bench.expect_registers({Register.STATUS: Status.BUSY})
    _recover(bench)


def _recover(bench: Bench) -> None:
    """Give the ring back to the driver, see that it works, and leave it to `announce` again."""
    bench.reset()
    prove_alive(bench)
    bench.reset()
