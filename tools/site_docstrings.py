"""A Griffe extension that documents the members whose meaning is data and not a docstring.

A command's field and an enum's member each have their sentence in one place, from which errors,
reports and the reference pages take it. The API reference shows the same one.
"""

import griffe

from systolica.analysis.causes import MEANINGS, Cause
from systolica_hw.spec.encoding import fields
from systolica_hw.spec.isa import COMMANDS, Command, Transfer
from systolica_hw.spec.registers import Fault


def path(owner: type, member: str) -> str:
    return f"{owner.__module__}.{owner.__qualname__}.{member}"


SENTENCES = {
    **{path(Cause, cause.name): meaning for cause, meaning in MEANINGS.items()},
    **{path(Fault, fault.name): fault.doc for fault in Fault},
    **{
        path(kind, name): bits.doc
        for kind in (Command, Transfer, *COMMANDS.values())
        for name, bits in fields(kind).items()
    },
}
VALUES = {path(Fault, fault.name): str(fault.value) for fault in Fault}
"""In the source, each of these is a pair of its value and its sentence."""


class MemberDocstrings(griffe.Extension):
    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: object) -> None:
        if attr.path in SENTENCES:
            attr.docstring = griffe.Docstring(SENTENCES[attr.path], parent=attr)
            attr.value = VALUES.get(attr.path, attr.value)
