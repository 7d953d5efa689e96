"""Commands whose addresses and lengths depend on a program's inputs, so that it compiles once.

A *parameter* is an int32 element of an input that the host reads, such as a token's id. Before a
run, the host *binds* the program: it patches fields by *terms* of the parameters, and repeats the
commands of each loop as often as its term says.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from systolica_hw.spec.encoding import Slot, slots
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.isa import COMMAND_BYTES, Command

from ..runtime.loader import Commands
from ..runtime.memory.views import Buffer

__all__ = ["Parameter", "Patch", "Segments", "Template", "Term", "patches_between"]

Segments = Mapping[int, bytes]
"""The contents of the segments that hold parameters."""

_AFFINE_FIELDS = "address", "shape", "n", "k", "diagonal"


class Parameter(NamedTuple):
    """Where an int32 lies, and the values with which the program stays within its buffers."""

    name: str
    segment: int
    offset: int
    allowed: range

    @classmethod
    def at(cls, name: str, element: Buffer, allowed: range) -> Self:
        """That of one element of an operand."""
        assert element._storage.segment is not None
        return cls(name, element._storage.segment, element.address, allowed)

    def value(self, segments: Segments) -> int:
        """What it is in a run."""
        value = int(np.frombuffer(segments[self.segment], "<i4", 1, self.offset)[0])
        if value not in self.allowed:
            raise InputError(
                f"tensor {self.name!r} holds {value:,}, and must be from {self.allowed[0]:,} to "
                f"{self.allowed[-1]:,}"
            )
        return value


class Term(NamedTuple):
    """`(parameter + offset + step * turn) // divisor`, kept within `limits`.

    `turn` counts the repetitions of a loop, from 0.
    """

    parameter: Parameter | None
    limits: range
    offset: int = 0
    step: int = 0
    divisor: int = 1

    @classmethod
    def of(cls, parameter: Parameter) -> Self:
        """The parameter itself."""
        return cls(parameter, parameter.allowed)

    def value(self, segments: Segments, turn: int = 0) -> int:
        """What it is in a run."""
        given = self.parameter.value(segments) if self.parameter else 0
        value = (given + self.offset + self.step * turn) // self.divisor
        return min(max(value, self.limits[0]), self.limits[-1])


class Patch(NamedTuple):
    """A number in a command, which rises by `slope` for each 1 by which a term exceeds `origin`."""

    slot: Slot
    term: Term
    origin: int
    slope: int

    def applied(self, word: int, segments: Segments, turn: int) -> int:
        """A command's bits, with this number as it is in a run."""
        offset, modulus = self.slot.offset, 1 << self.slot.bits.width
        old = (word >> offset) % modulus
        new = old + self.slope * (self.term.value(segments, turn) - self.origin)
        return word + (new % modulus - old << offset)


def patches_between(
    command: Command, other: Command, term: Term, origin: int, distance: int
) -> Iterator[Patch]:
    """Those that turn a command for `origin` into the one for a value that is 1 more or less."""
    for slot in slots(type(command)):
        if getattr(command, slot.field) == getattr(other, slot.field):
            continue
        if slot.field not in _AFFINE_FIELDS:
            raise InputError(f"a command's {slot.field} cannot follow a parameter")
        if change := slot.value(other) - slot.value(command):
            yield Patch(slot, term, origin, change * distance)


class Template(NamedTuple):
    """What varies among some commands of one core, which are numbered from 0."""

    patches: Mapping[int, Sequence[Patch]]
    loops: Sequence[tuple[range, Term]]

    @property
    def parameters(self) -> set[Parameter]:
        """Those that it reads."""
        terms = [patch.term for patches in self.patches.values() for patch in patches]
        terms += (term for _, term in self.loops)
        return {term.parameter for term in terms if term.parameter}

    def bound(self, commands: Commands, segments: Segments) -> Commands:
        """The commands of one run."""
        parts, done = [], 0
        for numbers, count in self.loops:
            parts.append(self._patched(commands, range(done, numbers.start), segments, 0))
            turns = range(count.value(segments))
            parts += (self._patched(commands, numbers, segments, turn) for turn in turns)
            done = numbers.stop
        parts.append(self._patched(commands, range(done, commands.length), segments, 0))
        return Commands.joined(parts)

    def _patched(
        self, commands: Commands, numbers: range, segments: Segments, turn: int
    ) -> Commands:
        part = commands.part(numbers.start, numbers.stop)
        encoded = list(part.each())
        for position, number in enumerate(numbers):
            if patches := self.patches.get(number):
                word = int.from_bytes(encoded[position], "little")
                for patch in patches:
                    word = patch.applied(word, segments, turn)
                encoded[position] = word.to_bytes(COMMAND_BYTES, "little")
        return part._replace(data=b"".join(encoded))
