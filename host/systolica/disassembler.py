"""Commands as text, from the field tables that also encode them."""

import dataclasses
from collections.abc import Iterable
from enum import Enum
from typing import Any

from systolica_hw.spec.encoding import decode
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMAND_BYTES, Command, Engine

__all__ = ["disassemble"]

_LEADING = ("space", "operation", "shape", "m", "k", "n")
"""Fields that say what a command is, and so are shown first, even at their defaults."""


def disassemble(program: bytes | bytearray | memoryview | Command | Iterable[Command]) -> str:
    """One line for each command of a program, encoded or not.

    Fields at their defaults are left out, as are the defaults at the end of a tuple. Bytes that
    are no command show as `invalid`, with the reason.
    """
    if isinstance(program, Command):
        return _line(program)
    if not isinstance(program, bytes | bytearray | memoryview):
        return "\n".join(map(_line, program if isinstance(program, Iterable) else [program]))
    data = bytes(program)
    starts = range(0, len(data), COMMAND_BYTES)
    return "\n".join(_decoded_line(data[start : start + COMMAND_BYTES]) for start in starts)


def _decoded_line(data: bytes) -> str:
    try:
        return _line(decode(data))
    except InputError as error:
        return f"invalid ({error}) {data.hex()}"


def _line(command: Command) -> str:
    if not isinstance(command, Command):
        raise InputError(f"a program must be bytes or commands, not {type(command).__name__}")
    defaults = {field.name: field.default for field in dataclasses.fields(command)}
    shared = [field.name for field in dataclasses.fields(Command)]
    leading = [name for name in _LEADING if name in defaults]
    others = [name for name in defaults if name not in (*leading, *shared)]
    changed = [name for name in (*others, *shared) if getattr(command, name) != defaults[name]]
    words = [_word(name, getattr(command, name), defaults[name]) for name in (*leading, *changed)]
    return f"{command.opcode.name.lower():6} {' '.join(words)}".rstrip()


def _word(name: str, value: Any, default: Any) -> str:
    if name == "waits":
        waits = zip(Engine, value, strict=False)
        return "waits=" + ",".join(f"{e.name.lower()}:{d}" for e, d in waits if d is not None)
    if isinstance(default, bool):
        return name
    if isinstance(value, Enum):
        return value.name.lower() if name in _LEADING else f"{name}={value.name.lower()}"
    if isinstance(default, tuple):
        shown = list(value)
        while len(shown) > 1 and shown[-1] == default[0] and name != "clamp":
            shown.pop()
        return f"{name}={('x' if default[0] else ',').join(map(str, shown))}"
    return f"{name}={value:#x}" if name.endswith("address") else f"{name}={value}"
