"""Commands to bytes and back."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from .errors import InputError
from .isa import COMMAND_BYTES, COMMANDS, OPCODE_BITS, Bits, Command

__all__ = [
    "Slot",
    "cache",
    "decode",
    "encode",
    "fields",
    "kind_of",
    "slots",
    "with_notify",
    "with_waits",
]

_Function = TypeVar("_Function", bound=Callable[..., object])


def cache(function: _Function) -> _Function:
    """`functools.cache`, keeping the signature that it would hide from the type checker."""
    return cast(_Function, functools.cache(function))


@dataclass(frozen=True)
class Slot:
    """One number in a command: a field, or one element of a tuple."""

    field: str
    index: int | None
    bits: Bits

    @property
    def name(self) -> str:
        """Such as `address` or `shape[1]`."""
        return self.field if self.index is None else f"{self.field}[{self.index}]"

    @functools.cached_property
    def offset(self) -> int:
        """The position of its lowest bit in the command."""
        return self.bits.offset + (self.index or 0) * self.bits.width

    @functools.cached_property
    def _ends(self) -> tuple[int, int]:
        """The least and the greatest value."""
        bits = self.bits
        low = (-(1 << bits.width - 1) if bits.signed else 0) - bits.bias
        return low + bits.optional, low + (1 << bits.width) - 1

    def value(self, command: Command) -> Any:
        """What `command` has here."""
        value = getattr(command, self.field)
        return value if self.index is None else value[self.index]

    def pack(self, value: Any) -> int:
        """The bits that stand for a value."""
        bits = self.bits
        if value is None and bits.optional:
            return 0
        low, high = self._ends
        if not hasattr(value, "__index__") or not low <= value <= high:
            raise InputError(f"{self.name} = {value!r} does not fit: it must be {low} to {high}")
        return (int(value) + bits.bias) % (1 << bits.width)

    def unpack(self, word: int) -> int | None:
        """The value in a whole command's bits."""
        bits = self.bits
        raw = (word >> self.offset) % (1 << bits.width)
        if bits.optional and not raw:
            return None
        if bits.signed and raw >> bits.width - 1:
            raw -= 1 << bits.width
        try:
            return bits.kind(raw - bits.bias)
        except ValueError:
            raise InputError(f"{self.name} = {raw} has no meaning") from None


@cache
def fields(kind: type[Command]) -> dict[str, Bits]:
    """A command's fields, by name."""
    return {field.name: field.metadata[Bits] for field in dataclasses.fields(kind)}


@cache
def slots(kind: type[Command]) -> tuple[Slot, ...]:
    """Every number in a command, with tuples spread out."""

    def spread(name: str, bits: Bits) -> Iterator[Slot]:
        for index in range(bits.count) if bits.count else [None]:
            yield Slot(name, index, bits)

    return tuple(slot for name, bits in fields(kind).items() for slot in spread(name, bits))


@cache
def _groups(kind: type[Command]) -> list[tuple[str, object, list[Slot]]]:
    """Each field's name, default and slots."""
    return [
        (field.name, field.default, [slot for slot in slots(kind) if slot.field == field.name])
        for field in dataclasses.fields(kind)
    ]


def encode(command: Command) -> bytes:
    """The command's 64 little-endian bytes."""
    word = int(command.opcode)
    for name, default, members in _groups(type(command)):
        value = getattr(command, name)
        # Most fields are left at their default, which encodes as zero.
        if value is default:
            continue
        if not (count := members[0].bits.count):
            word |= members[0].pack(value) << members[0].offset
        elif isinstance(value, Sized) and len(value) == count:
            for slot in members:
                word |= slot.pack(slot.value(command)) << slot.offset
        else:
            raise InputError(f"{name} = {value} must have {count} elements")
    return word.to_bytes(COMMAND_BYTES, "little")


def kind_of(data: bytes) -> type[Command]:
    """The class of an encoded command."""
    opcode = data[0] % (1 << OPCODE_BITS)
    if opcode not in COMMANDS:
        raise InputError(f"no command has opcode {opcode}")
    return COMMANDS[opcode]


def with_notify(data: bytes) -> bytes:
    """An encoded command with `notify` set."""
    word = int.from_bytes(data, "little") | 1 << fields(Command)["notify"].offset
    return word.to_bytes(COMMAND_BYTES, "little")


def with_waits(data: bytes, waits: tuple[int | None, ...]) -> bytes:
    """An encoded command with other waits."""
    bits = fields(Command)["waits"]
    mask = (1 << bits.width * len(waits)) - 1 << bits.offset
    word = int.from_bytes(data, "little") & ~mask | _wait_bits(waits)
    return word.to_bytes(COMMAND_BYTES, "little")


@cache
def _wait_bits(waits: tuple[int | None, ...]) -> int:
    members = (slot for slot in slots(Command) if slot.field == "waits")
    return sum(slot.pack(wait) << slot.offset for slot, wait in zip(members, waits, strict=True))


def decode(data: bytes) -> Command:
    """The command in 64 bytes. Bits that belong to no field are ignored."""
    if len(data) != COMMAND_BYTES:
        raise InputError(f"a command has {COMMAND_BYTES} bytes, not {len(data)}")
    word, kind = int.from_bytes(data, "little"), kind_of(data)
    values: dict[str, Any] = {}
    for slot in slots(kind):
        value = slot.unpack(word)
        values[slot.field] = value if slot.index is None else (*values.get(slot.field, ()), value)
    return kind(**values)
