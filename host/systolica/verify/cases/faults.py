"""Every way to stop the device. Each time it stops cleanly, names the command, and recovers."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from systolica_hw.spec.config import SUM_BYTES, Config
from systolica_hw.spec.encoding import decode, encode, fields
from systolica_hw.spec.isa import (
    COMMAND_BYTES,
    OPCODE_BITS,
    TABLES,
    Command,
    Element,
    Engine,
    Load,
    Lookup,
    Matmul,
    Signal,
    Space,
    Store,
    Vector,
)
from systolica_hw.spec.limits import commands as built_commands
from systolica_hw.spec.limits import forbidden_bits, geometry, limits, refusal, spaces
from systolica_hw.spec.memory_model import Response
from systolica_hw.spec.registers import (
    FAULT_CORE_SHIFT,
    FAULT_ENGINE_SHIFT,
    Fault,
    Interrupt,
    Register,
    Status,
    finished_register,
)

from ...errors import FaultError
from ...runtime.control.timeout import Timeout
from ...runtime.ordering.dependencies import serial_waits
from ..bench import Bench, MismatchError, expect
from ..case import case
from ..commands import transfer

__all__ = [
    "bad_opcode",
    "fetch_errors",
    "load_addresses",
    "load_errors",
    "matrix_addresses",
    "not_built",
    "other_cores",
    "prove_alive",
    "refusals",
    "store_addresses",
    "store_errors",
    "vector_addresses",
]

_ERRORS = {Response.SLVERR: Fault.SLVERR, Response.DECERR: Fault.DECERR}
_SLOW: dict[str, Any] = {"latencies": (4, 12), "stalls": (0.0, 0.2)}


@case(**_SLOW)
def fetch_errors(bench: Bench) -> None:
    """SLVERR and DECERR on the first, the last or any beat of a command."""
    offsets = 0, COMMAND_BYTES - 1, bench.rng.randrange(COMMAND_BYTES)
    for offset, response in zip(offsets, [*_ERRORS, *_ERRORS], strict=False):
        _traffic(bench)
        slot = bench.issued.total() % bench.config.ring_commands
        address = bench.layout.ring[slot * COMMAND_BYTES + offset]
        # In a short ring the slot may still hold a command of the traffic.
        if bench.issued.total() >= bench.config.ring_commands:
            bench.submit().wait()
        _bus_fault(bench, Matmul(), address, response, None)


@case(**_SLOW)
def load_errors(bench: Bench) -> None:
    """SLVERR and DECERR on the first, the last or any beat of a load."""
    _data_errors(bench, Load, Space.SCRATCHPAD)


@case(**_SLOW)
def store_errors(bench: Bench) -> None:
    """Likewise for a store."""
    _data_errors(bench, Store, Space.ACCUMULATOR)


@case(**_SLOW)
def bad_opcode(bench: Bench) -> None:
    """A command whose opcode has become zero in the ring."""
    _traffic(bench)
    _fault(bench, Matmul(), Fault.BAD_OPCODE, None, damage=Matmul.opcode)


@case(**_SLOW)
def not_built(bench: Bench) -> None:
    """A well-formed command for each optional part that is off, and for a reserved one."""
    address = bench.layout.arena.start
    commands = [
        Matmul(transpose_a=True),
        Matmul(transpose_b=True),
        Matmul(a_zero=1),
        Matmul(sliding=True),
        Matmul(k=(1, 2, 1)),
        Load(address=address + 1),
        Load(address=address, space=Space.ACCUMULATOR),
        Load(address=address, before=(1, 0, 0, 0)),
        Load(address=address, shape=(1, 1, 1, 2)),
        Store(address=address, space=Space.SCRATCHPAD),
        Store(address=address, space=Space.ACCUMULATOR, rescale=True),
        Store(space=Space.ACCUMULATOR, remote=True),
        Store(space=Space.ACCUMULATOR, remote=True, to_scratchpad=True, core=7),
    ]
    for command in commands:
        if refusal(bench.config, encode(command)):
            _traffic(bench)
            _fault(bench, command, Fault.NOT_BUILT, None)


@case(**_SLOW, needs=lambda config: config.cores > 1)
def other_cores(bench: Bench) -> None:
    """A fault of any core names it, and stops the others in the middle of their loads."""
    config, rig = bench.config, bench.rig
    broken = bench.layout.arena[-config.bus_bytes :]
    rig.set_response(broken, Response.SLVERR)
    long_load = transfer(config, Load, Space.SCRATCHPAD, 0, bench.source(1), 1, 1024)
    culprits: dict[int, Command] = {
        Fault.NOT_BUILT: Matmul(transpose_a=True),
        Fault.SLVERR | Engine.LOAD + 1 << FAULT_ENGINE_SHIFT: Load(address=broken.start),
    }
    for core, (fault, culprit) in itertools.product(range(config.cores), culprits.items()):
        others = [each for each in range(config.cores) if each != core]
        for other in others:
            bench.announce(long_load, core=other)
        bench.announce(culprit, core=core)
        expect("irq after a fault", rig.wait(_patience(bench) * config.cores), True)
        expect("the bus being quiet at the interrupt", bench.observer.bus.quiet, True)
        stopped = Status.BUSY | Status.FAULTED
        bench.expect_registers(
            {Register.STATUS: stopped, Register.FAULT: fault | core << FAULT_CORE_SHIFT}
        )
        for other in others:
            bench.expect_registers({Register.LOAD_FINISHED: 0}, other)
        bench.reset()
    prove_alive(bench)


@case()
def refusals(bench: Bench) -> None:
    """Every opcode and route, and each end of every run of forbidden bits, as the ISA says."""
    rig, ring = bench.rig, bench.layout.ring.start
    for word in _damaged(bench.config):
        data = word.to_bytes(COMMAND_BYTES, "little")
        if refused := refusal(bench.config, data):
            rig.write_memory(ring, data)
            bench.link.write_register(Register.DOORBELL, 1)
            rig.wait(100)
            found = rig.read_register(Register.FAULT)
            expect(f"FAULT after {data.hex()} ({refused.reason})", found, int(refused.fault))
            bench.reset()
    prove_alive(bench)


@case(**_SLOW)
def load_addresses(bench: Bench) -> None:
    """Loads that leave each memory by one byte, at once or after some rows."""
    for space in spaces(bench.config, Load):
        _strays(bench, _stray_transfers(bench, Load, space))


@case(**_SLOW)
def store_addresses(bench: Bench) -> None:
    """Stores that leave their source, their tables or the scratchpad."""
    config, address = bench.config, bench.layout.arena.stop - 4096
    commands = [
        each for space in spaces(config, Store) for each in _stray_transfers(bench, Store, space)
    ]
    sums = Store(space=Space.ACCUMULATOR, address=address)
    if config.rescale_group:
        last, over = config.table.rows - 1, config.table.row_bytes + 1
        columns = (config.cols + 1, 1, 1, 1)
        commands += [
            dataclasses.replace(sums, bias=True, table_row=last, shape=(over, 1, 1, 1)),
            dataclasses.replace(sums, rescale=True, table_row=last, shape=columns),
            dataclasses.replace(
                sums, rescale=True, chip_address=config.accumulator.rows - 1, shape=columns
            ),
        ]
    if config.scratchpad_stores:
        end, over = config.scratchpad.size - config.alignment, config.alignment + 1
        beyond = dataclasses.replace(sums, to_scratchpad=True, address=end, shape=(over, 1, 1, 1))
        commands += [beyond, dataclasses.replace(beyond, remote=True)] if config.links else [beyond]
    _strays(bench, commands)


@case(**_SLOW)
def matrix_addresses(bench: Bench) -> None:
    """Products in which A, B, C or the zero points leave their memory by one element."""
    config, step = bench.config, bench.config.alignment
    end, last_row = config.scratchpad.size - step, config.accumulator.rows - 1
    over = 8 * step // config.format.bits + 1
    commands = [
        Matmul(a_address=end, k=(over, 1, 1)),
        Matmul(a_address=end, m=(2, 1), m_strides=(step, 0), accumulate=True),
        Matmul(b_address=end, n=over),
        Matmul(b_address=end, k=(2, 1, 1), b_stride=step),
        Matmul(c_row=last_row, n=config.cols + 1),
        Matmul(c_row=last_row, m=(2, 1), c_stride=1),
    ]
    if config.windows:
        commands += [
            Matmul(a_address=end, m=(1, 2), m_strides=(0, end), accumulate=True),
            Matmul(a_address=end, k=(1, 2, 1), k_strides=(end, 0)),
        ]
    if config.transposer:
        commands += [
            Matmul(b_address=end, k=(over, 1, 1), transpose_b=True),
            Matmul(b_address=end, n=2, b_stride=1, transpose_b=True),
        ]
    if config.has("depthwise") and config.rows > 1:
        commands += [
            Matmul(sliding=True, a_address=end, window=(2, 1), m_strides=(1, 0)),
            Matmul(sliding=True, c_row=last_row, strips=2, c_strides=(0, 1)),
            Matmul(sliding=True, k=(config.rows + 1, 1, 1)),
            Matmul(sliding=True, window=(2, 1), tap_strides=(1, 0)),
            Matmul(sliding=True, m=(2, 1), c_stride=1, window=(1, config.rows)),
        ]
    if config.zero_points:
        commands.append(
            Matmul(b_zero_table=True, table_row=config.table.rows - 1, n=config.cols + 1)
        )
    _strays(bench, commands)


@case(**_SLOW, needs=lambda config: config.vector_group)
def vector_addresses(bench: Bench) -> None:
    """Vector commands in which an operand, the result or the table leaves its memory by a byte."""
    config, end = bench.config, bench.config.scratchpad.size - 1
    last_row, over = config.accumulator.rows - 1, config.cols + 1
    constants: dict[str, Any] = {"a_constant": True, "b_constant": True}
    commands: list[Command] = [
        Vector(a_address=end, window=(2, 1), window_strides=(1, 0), b_constant=True),
        Vector(lookup=Lookup.INT8, table_address=end - Lookup.INT8.bytes + 2, **constants),
    ]
    cases: list[tuple[dict[str, Any], dict[str, Any]]] = [
        ({"address": end}, {"n": 2}),
        ({"address": end - 2, "type": Element.INT32}, {}),
        ({"address": end, "strides": (0, end)}, {"m": (1, 2)}),
        ({"address": last_row, "type": Element.SUM}, {"n": over}),
    ]
    for name in "aby":
        for place, shape in cases:
            options = {f"{name}_{field}": value for field, value in place.items()}
            others = {flag: value for flag, value in constants.items() if flag[0] != name}
            commands.append(Vector(**options | others | shape))
    _strays(bench, commands)


def prove_alive(bench: Bench) -> None:
    """Check that every engine gives right answers."""
    config, size = bench.config, bench.config.accumulator.row_bytes
    width, target = config.format.bytes(config.cols), bench.target(size)
    sums: dict[str, Any] = dict.fromkeys(["a_type", "y_type"], Element.SUM)
    bench.enqueue(
        transfer(config, Load, Space.SCRATCHPAD, 0, bench.source(size), 2 * width),
        Matmul(k=(2, 1, 1), b_stride=width, n=config.cols),
    )
    if config.vector_group:
        bench.enqueue(Vector(n=config.cols, multiplier=3, **sums))
    bench.enqueue(transfer(config, Store, Space.ACCUMULATOR, 0, target, size))
    bench.check()


def _traffic(bench: Bench) -> None:
    """Add commands that keep every engine and both directions of the bus busy for a while."""
    config, beat, rng = bench.config, bench.config.bus_bytes, bench.rng
    width, target = config.scratchpad.row_bytes, bench.target(16 * beat)
    bench.fill(Space.ACCUMULATOR, 0, SUM_BYTES)
    bench.fill(Space.SCRATCHPAD, 0, 1)
    commands = [
        transfer(config, Store, Space.ACCUMULATOR, 0, target, SUM_BYTES, 16, strides=[beat]),
        transfer(config, Load, Space.SCRATCHPAD, width, bench.source(2 * beat), 2 * beat, 8),
        Matmul(c_row=1, n=config.cols),
    ]
    bench.enqueue(*rng.sample(commands, len(commands)))


def _data_errors(bench: Bench, kind: type[Load | Store], space: Space) -> None:
    config, rows = bench.config, 6
    size = min(3 * config.bus_bytes, 64)
    stride = 3 * config.bus_bytes
    responses = bench.rng.sample(list(_ERRORS), 2) * 2
    offsets = 0, (rows - 1) * stride + size - 1, bench.rng.randrange(rows) * stride
    for offset, response in zip(offsets, responses, strict=False):
        bench.fill(Space.ACCUMULATOR, 0, size)
        _traffic(bench)
        address = bench.target(rows * stride)
        culprit = transfer(config, kind, space, 0, address, size, rows, strides=[stride])
        # It must not run into the product of the traffic, but may overtake the rest.
        waits = tuple(0 if engine is Engine.MATRIX else None for engine in Engine)
        culprit = dataclasses.replace(culprit, waits=waits)
        _bus_fault(bench, culprit, address + offset, response, kind.engine)


def _bus_fault(
    bench: Bench, culprit: Command, address: int, response: Response, engine: Engine | None
) -> None:
    broken = range(address, address + 1)
    bench.rig.set_response(broken, response)
    _stop(bench, culprit, _ERRORS[response], engine)
    bench.rig.set_response(broken, Response.OKAY)
    prove_alive(bench)


def _stray_transfers(bench: Bench, kind: type[Load | Store], space: Space) -> list[Command]:
    config, step = bench.config, bench.config.alignment
    memory, address = geometry(config, space), bench.layout.arena.stop - 4096
    unit = step if space is Space.SCRATCHPAD else memory.row_bytes
    last = memory.size - unit
    commands: list[Command] = [transfer(config, kind, space, last, address, unit + 1)]
    if space in TABLES:
        return commands
    if kind is Load and space is Space.SCRATCHPAD and config.has("whole_beats"):
        commands += (
            transfer(config, kind, space, chip, address, 1, whole_beats=True)
            for chip in (config.bus_bytes - 1, memory.size - config.bus_bytes)
        )
    # The second row is either just outside, or would wrap around to inside.
    outer = bench.rng.randrange(1, config.dma_dims)
    for dim, stride in (1, unit), (outer, last):
        shape, strides = [1] * dim + [2], [0] * (dim - 1) + [stride]
        commands.append(transfer(config, kind, space, last, address, *shape, chip_strides=strides))
    if space is Space.ACCUMULATOR and unit < 1 << fields(kind)["chip_offset"].width:
        commands.append(kind(space=space, address=address, chip_offset=unit))
    if space is Space.SCRATCHPAD and step > 1:
        commands.append(kind(space=space, address=address, chip_address=step // 2))
    return commands


def _strays(bench: Bench, commands: Sequence[Command]) -> None:
    """Each of these has an address out of range, which the decoder or else its engine finds."""
    config = bench.config
    # An engine carries out the part of a command that comes before the bad address. What that part
    # read from unwritten memory would be X, which the traffic's store could then bring to the bus.
    for command in commands:
        bench.prepare(command)
    # These commands have no waits, so they would overtake the fills.
    bench.check()
    for command in commands:
        refused = refusal(config, encode(command))
        if bench.rng.random() < 0.5:
            _traffic(bench)
        _fault(bench, command, Fault.BAD_ADDRESS, None if refused else command.engine)


def _fault(
    bench: Bench, culprit: Command, fault: Fault, engine: Engine | None, damage: int = 0
) -> None:
    _stop(bench, culprit, fault, engine, damage)
    prove_alive(bench)


def _stop(
    bench: Bench, culprit: Command, fault: Fault, engine: Engine | None, damage: int = 0
) -> None:
    """Run what has been added and then `culprit`, which `engine` or else the decoder stops at."""
    config, rig, earlier = bench.config, bench.rig, bench.issued.copy()
    # A store that waits for the culprit, and so must never write.
    waits = serial_waits(config)
    witness = transfer(config, Store, Space.ACCUMULATOR, 0, bench.target(1), 1, waits=waits)
    untouched = rig.read_memory(witness.address, 1)
    if earlier.total() + 2 > config.ring_commands:
        bench.submit().wait()
    slot = bench.smuggle(culprit)
    bench.smuggle(witness)
    bench.tap.damage[slot] = damage
    rig.write_register(Register.IRQ_ENABLE, Interrupt.FAULT)
    event = bench.submit()

    expect(f"irq after {fault.name}", rig.wait(_patience(bench)), True)
    expect("the bus being quiet at the interrupt", bench.observer.bus.quiet, True)
    # The decoder lets every earlier command finish, and an engine its own.
    finishers = earlier if engine is None else {engine: earlier[engine]}
    bench.expect_registers(
        {
            Register.STATUS: Status.BUSY | Status.FAULTED,
            Register.FAULT: fault | (0 if engine is None else engine + 1) << FAULT_ENGINE_SHIFT,
            **{finished_register(e): n % (2 * config.ring_commands) for e, n in finishers.items()},
        }
    )
    expect("the bus staying quiet", bench.observer.bus.quiet, True)
    expect("the byte of a later store", rig.read_memory(witness.address, 1), untouched)
    if engine is None:
        bench.compare_memory()

    rig.write_register(Register.IRQ_ENABLE, sum(Interrupt))
    try:
        event.wait()
    except FaultError as error:
        expect("the error's fault", error.fault, fault)
        named = dataclasses.replace(decode(error.command), notify=False)
        expect("the command that the error names", named, culprit)
    else:
        raise MismatchError(f"the driver raised no error for {fault.name}")
    bench.abandon()


def _patience(bench: Bench) -> int:
    """The cycles within which a fault must have stopped the device."""
    return 2 * Timeout(bench.config, bench.memory).overhead + 2000


def _damaged(config: Config) -> Iterator[int]:
    """Commands as numbers, most of which the decoder must refuse."""
    yield from range(1 << OPCODE_BITS)
    for kind in Load, Store:
        (slot,) = (slot for slot in limits(config, kind) if slot.field == "space")
        yield from (kind.opcode | space << slot.offset for space in range(1 << slot.bits.width))
    cores = range(1 << fields(Signal)["core"].width) if config.links else ()
    remote = [each for n in cores for each in (Signal(core=n), Store(remote=True, core=n))]
    for routed in Store(bias=True), Store(rescale=True), *remote:
        yield int.from_bytes(encode(routed), "little")
    for built in built_commands(config):
        legal = Store(space=Space.ACCUMULATOR) if built is Store else built()
        for mask in forbidden_bits(config, type(legal)).values():
            ends = mask & ~(mask << 1 & mask >> 1)
            for bit in range(ends.bit_length()):
                if ends >> bit & 1:
                    yield int.from_bytes(encode(legal), "little") | 1 << bit
