"""The part of the instruction set that one configuration implements.

Hardware keeps only the bits of a field that it can use, and faults on a command that sets any
other. The RTL decoder, the model and the runtime all take those bits from here.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from .config import FEATURE_KEYS, Config
from .encoding import Slot, cache, slots
from .geometry import Geometry
from .isa import (
    COMMAND_BYTES,
    COMMANDS,
    OPCODE_BITS,
    TABLES,
    Await,
    Barrier,
    Command,
    Engine,
    Load,
    Matmul,
    Opcode,
    Signal,
    Space,
    Store,
    Sync,
    Transfer,
    Vector,
)
from .registers import Fault, Feature
from .sliding import SLIDING_FIELDS

__all__ = [
    "Limit",
    "Refusal",
    "commands",
    "engine_commands",
    "features_used",
    "forbidden_bits",
    "geometry",
    "limits",
    "missing",
    "opcodes",
    "refusal",
    "spaces",
]


@dataclass(frozen=True)
class Limit:
    """A slot's bits from `low` up to `high` exist, as the configuration's `key` decides."""

    high: int
    key: str = ""
    low: int = 0
    fault: Fault = Fault.NOT_BUILT
    """What a bit from `high` up raises. One below `low` raises `NOT_BUILT`."""


@dataclass(frozen=True)
class Refusal:
    """The fault that the decoder raises for a command, and why."""

    fault: Fault
    reason: str


def engine_commands(config: Config) -> dict[Engine, type[Command]]:
    """The command that each of a configuration's engines runs."""
    kinds = {kind.engine: kind for kind in COMMANDS.values() if not issubclass(kind, Sync)}
    return {engine: kinds[engine] for engine in config.engines}


@cache
def commands(config: Config) -> tuple[type[Command], ...]:
    """The commands that a configuration has."""
    barrier = [Barrier] if config.cores > 1 else []
    signals = [Signal, Await] if config.links else []
    return (*engine_commands(config).values(), *barrier, *signals)


def opcodes(config: Config) -> list[Opcode]:
    """The opcodes that the decoder knows, built or not. Without `links`, two are reserved."""
    return [each for each in Opcode if config.links or COMMANDS[each] not in (Signal, Await)]


def missing(config: Config, kind: type[Command]) -> str | None:
    """Why a configuration lacks a kind of command, or `None` if it has it."""
    if kind in commands(config):
        return None
    if kind is Vector:
        key = "unaligned" if config.vector_lanes else "vector_lanes"
    else:
        key = "cores" if kind is Barrier else "links"
    article = "an" if kind is Await else "a"
    return f"{article} {kind.__name__} is not supported with {_setting(config, key)}"


def geometry(config: Config, space: Space) -> Geometry:
    """The shape of an on-chip memory."""
    if space in TABLES:
        return config.table
    return config.scratchpad if space is Space.SCRATCHPAD else config.accumulator


def spaces(config: Config, kind: type[Transfer]) -> tuple[Space, ...]:
    """The memories that a load may write, or a store may read."""
    if kind is Store:
        built = {Space.ACCUMULATOR: True, Space.SCRATCHPAD: config.scratchpad_stores}
    else:
        built = {Space.SCRATCHPAD: True, Space.ACCUMULATOR: config.accumulator_loads}
        built |= {space: _has_table(config, space) for space in TABLES}
    return tuple(space for space in built if built[space])


@cache
def limits(config: Config, kind: type[Command]) -> dict[Slot, Limit]:
    """The bits of each of a command's slots that this configuration has."""
    found = {slot: _limit(config, kind, slot) for slot in slots(kind)}
    return {
        slot: Limit(min(limit.high, slot.bits.width), limit.key, limit.low, limit.fault)
        for slot, limit in found.items()
    }


@cache
def forbidden_bits(config: Config, kind: type[Command]) -> dict[Fault, int]:
    """The bits that must be zero in a command, by the fault that they raise. The first wins."""
    usable, beyond = (1 << OPCODE_BITS) - 1, 0
    for slot, limit in limits(config, kind).items():
        usable |= _ones(limit.low, limit.high) << slot.offset
        if limit.fault is Fault.BAD_ADDRESS:
            beyond |= _ones(limit.high, slot.bits.width) << slot.offset
    everything = _ones(0, 8 * COMMAND_BYTES)
    return {Fault.NOT_BUILT: everything & ~usable & ~beyond, Fault.BAD_ADDRESS: beyond}


def refusal(config: Config, data: bytes) -> Refusal | None:
    """Why the decoder would fault on an encoded command, or `None` if it would dispatch it."""
    word = int.from_bytes(data, "little")
    opcode = word % (1 << OPCODE_BITS)
    if opcode not in COMMANDS:
        return Refusal(Fault.BAD_OPCODE, f"no command has opcode {opcode}")
    kind = COMMANDS[opcode]
    if reason := missing(config, kind):
        return Refusal(Fault.NOT_BUILT if opcode in opcodes(config) else Fault.BAD_OPCODE, reason)
    if issubclass(kind, Transfer) and (reason := _missing_space(config, kind, word)):
        return Refusal(Fault.NOT_BUILT, reason)
    if config.links and kind in (Store, Signal) and (reason := _missing_core(config, kind, word)):
        return Refusal(Fault.NOT_BUILT, reason)
    for fault, mask in forbidden_bits(config, kind).items():
        if word & mask:
            return Refusal(fault, _explain(config, kind, word, (word & mask).bit_length() - 1))
    return None


def features_used(config: Config, program: Iterable[bytes]) -> int:
    """The `Feature` bits without which some of a configuration's encoded commands would fault."""
    unused = {x: config.with_part(x.key, False) for x in Feature if config.has(x.key)}
    used = 0
    for data in program:
        if not unused:
            break
        for feature in [x for x, without in unused.items() if refusal(without, data)]:
            used |= feature
            del unused[feature]
    return int(used)


def _has_table(config: Config, space: Space) -> bool:
    return config.zero_points if space is Space.B_ZERO else bool(config.rescale_group)


def _ones(low: int, high: int) -> int:
    return max((1 << high) - (1 << low), 0)


def _limit(config: Config, kind: type[Command], slot: Slot) -> Limit:
    whole, index = Limit(slot.bits.width), slot.index or 0
    if slot.field == "waits":
        if kind is Barrier or index not in config.engines:
            return Limit(0)
        return Limit(config.max_unfinished.bit_length(), "queue_depth")
    if slot.field == "notify":
        return whole
    if slot.field in ("remote", "core", "hops") and not config.links:
        return Limit(0, "links")
    if issubclass(kind, Sync):
        return whole
    if issubclass(kind, Transfer):
        return _transfer_limit(config, kind, slot.field, index) or whole
    if kind is Vector:
        return _vector_limit(config, slot.field) or whole
    assert kind is Matmul
    return _matmul_limit(config, slot.field, index) or whole


def _transfer_limit(config: Config, kind: type[Transfer], field: str, index: int) -> Limit | None:
    low = config.alignment.bit_length() - 1
    memories = {space: geometry(config, space) for space in spaces(config, kind)}
    addresses = max(
        memory.size if space is Space.SCRATCHPAD else memory.rows
        for space, memory in memories.items()
    )
    dimension = index + field.endswith("strides")
    if field != "clamp" and dimension >= config.dma_dims:
        return Limit(0, "dma_dims")
    match field:
        case "address" | "strides":
            return Limit(config.addr_bits, "addr_bits", low)
        case "chip_address" | "chip_strides":
            return Limit((addresses - 1).bit_length(), fault=Fault.BAD_ADDRESS)
        case "chip_offset":
            return Limit(
                (config.accumulator.row_bytes - 1).bit_length(), "", low, Fault.BAD_ADDRESS
            )
        case "shape":
            return Limit((max(memory.size for memory in memories.values()) - 1).bit_length())
        case "before" | "after" | "fill" if not config.dma_padding:
            return Limit(0, "dma_padding")
        case "whole_beats" if not config.has("whole_beats"):
            return Limit(0, "whole_beats")
        case "to_scratchpad" if not config.scratchpad_stores:
            return Limit(0, "scratchpad_stores")
        case "bias" | "rescale" | "double_round" | "zero_point" | "clamp" | "table_row" if (
            not config.rescale_group
        ):
            return Limit(0, "rescale_lanes")
        case "table_row":
            return Limit(config.table.row_bits, "rescale_channels", fault=Fault.BAD_ADDRESS)
    return None


def _matmul_limit(config: Config, field: str, index: int) -> Limit | None:
    low = config.alignment.bit_length() - 1
    scratchpad_bits = (config.scratchpad.size - 1).bit_length()
    if field in SLIDING_FIELDS:
        return _sliding_limit(config, field)
    if not config.windows and (index > 0 or field in ("k_strides", "diagonal")):
        return Limit(0, "windows")
    match field:
        case "a_address" | "b_address" | "b_stride" | "m_strides" | "k_strides":
            return Limit(scratchpad_bits, "scratchpad_kib", low, Fault.BAD_ADDRESS)
        case "c_row" | "c_stride":
            return Limit(config.accumulator.row_bits, "accumulator_kib", fault=Fault.BAD_ADDRESS)
        case "m":
            return Limit(config.accumulator.row_bits, "accumulator_kib")
        case "k" | "n":
            return Limit(scratchpad_bits + (config.format.bits < 8), "scratchpad_kib")
        case "transpose_a":
            return Limit(0)
        case "transpose_b" if not config.transposer:
            return Limit(0, "transposer")
        case "a_unsigned" | "b_unsigned" | "a_zero" | "b_zero" | "b_zero_table" | "table_row" if (
            not config.zero_points
        ):
            return Limit(0, "zero_points")
        case "table_row":
            return Limit(config.table.row_bits, "rescale_channels", fault=Fault.BAD_ADDRESS)
    return None


def _sliding_limit(config: Config, field: str) -> Limit | None:
    if not config.has("depthwise"):
        return Limit(0, "depthwise")
    match field:
        case "window" | "steps" | "tap_strides" | "repeat":
            return Limit((config.rows - 1).bit_length(), "rows")
        case "strip_stride":
            return _matmul_limit(config, "a_address", 0)
        case "c_strides":
            return _matmul_limit(config, "c_stride", 0)
    return None


def _vector_limit(config: Config, field: str) -> Limit | None:
    if not field.endswith(("address", "strides")):
        return None
    addresses = max(config.scratchpad.size, config.accumulator.rows)
    return Limit((addresses - 1).bit_length(), "scratchpad_kib", fault=Fault.BAD_ADDRESS)


def _raw(kind: type[Command], word: int, *names: str) -> dict[str, int]:
    """The bits of those of some fields that a kind of command has."""
    wanted = (slot for slot in slots(kind) if slot.field in names)
    return {slot.field: (word >> slot.offset) % (1 << slot.bits.width) for slot in wanted}


def _missing_core(config: Config, kind: type[Command], word: int) -> str | None:
    raw = _raw(kind, word, "core", "remote", "to_scratchpad")
    if raw["core"] >= config.cores:
        return f"core = {raw['core']} is too large with {_setting(config, 'cores')}"
    if raw.get("remote") and not raw["to_scratchpad"]:
        return "a remote store must be to a scratchpad"
    return None


def _missing_space(config: Config, kind: type[Transfer], word: int) -> str | None:
    raw = _raw(kind, word, "space", "bias", "rescale")
    if raw["space"] not in set(Space):
        return f"no memory has the number {raw['space']}"
    space = Space(raw["space"])
    if space not in spaces(config, kind):
        if kind is Load:
            keys = {Space.ACCUMULATOR: "accumulator_loads", Space.B_ZERO: "zero_points"}
            key = keys.get(space, "rescale_lanes")
            return f"loads cannot write {space.name.lower()} memory with {_setting(config, key)}"
        if space in TABLES:
            return f"stores cannot read the {space.name.lower()} table"
        return f"stores cannot read the scratchpad with {_setting(config, 'scratchpad_stores')}"
    if space is Space.SCRATCHPAD and (raw.get("bias") or raw.get("rescale")):
        return "bias and rescale apply only to the accumulator"
    return None


def _explain(config: Config, kind: type[Command], word: int, bit: int) -> str:
    for slot, limit in limits(config, kind).items():
        if slot.offset <= bit < slot.offset + slot.bits.width:
            field = f"{slot.name} = {slot.unpack(word)}"
            if bit - slot.offset < min(limit.low, limit.high):
                return f"{field} is not a multiple of {config.alignment}, with unaligned = false"
            verdict = "is too large" if limit.high else "is not supported"
            return f"{field} {verdict}" + (
                f" with {_setting(config, limit.key)}" if limit.key else ""
            )
    return f"bit {bit} belongs to no field and must be zero"


def _setting(config: Config, key: str) -> str:
    value = config.has(key) if key in FEATURE_KEYS else getattr(config, key)
    return f"{key} = {str(value).lower()}"
