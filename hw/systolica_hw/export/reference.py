"""The reference pages, as Markdown. `python -m systolica_hw.export.reference DIR` writes them."""

import inspect
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..spec import isa, registers, scale_sim
from ..spec.config import FEATURE_KEYS, KEYS
from ..spec.config_file import FORMAT_VERSION, PRESETS
from ..spec.encoding import fields

__all__ = ["reference_pages"]

_BANNER = "<!-- Generated from hw/systolica_hw/spec by `make docs`. -->"

_CONFIGURATION = f"""
A key is the same in a TOML file, in `--set key=value` and as a keyword of `Config`. `--config`
takes a preset or a file with these keys at its top level; `--set` then overrides it. In a file or
a setting, letter case does not matter. `generate` writes such a file, with
`format_version = {FORMAT_VERSION}`. `--config` also takes
[SCALE-Sim's files](#scale-sims-cfg-files).

With a `dtype` other than int8, the keys that it [cannot have](formats.md#what-is-supported) default
to off, and floats default to `multiplier_latency = 2` and `adder_latency = 3`.

From the default, any `rows` and `cols` give a working design. A part that is switched off costs
no logic, and a command that needs it is refused. Without `unaligned`, the alignment is the
greatest common divisor of `rows`, `cols`, the bus's bytes and the rescale lanes; the runtime then
rounds the row pitch of every buffer up to it.

The table has a column for each preset. An empty cell means the value in the `default` column.
"""

_SCALE_SIM = f"""
## SCALE-Sim's `.cfg` files

A file with the section `[{scale_sim.SECTION}]` is read as
[SCALE-Sim](https://github.com/scalesim-project/SCALE-Sim)'s, by `--config`, `load_config` and
`Device` alike. That section gives the keys below, and all others keep their defaults.
"""

_SCALE_SIM_RULES = """
The SRAMs keep their size in bytes, and a sum of int8 products takes four. Their keys may leave out
`kB`. Letter case, indentation, and comments after `#` or `;` do not matter.

Nothing else carries over: not the offsets, bandwidth, banks, layouts or sparsity. The command line
names these keys and sections in one warning. `--bandwidth`
[limits main memory](simulators.md#bandwidth).

A missing key, `Dataflow: is`, or a size beyond the allowed values is refused, with the settings
that override it. So a 256×256 array needs `--set rows=64 --set cols=64`, or in Python
`load_config(path, ["rows=64", "cols=64"])`.
"""

_ISA = f"""
Version {isa.ISA_VERSION}. A command is {isa.COMMAND_BYTES} bytes, little-endian, with its opcode in
bits 0 to {isa.OPCODE_BITS - 1}. Tuples list the innermost dimension first. A field that a command
does not use is zero, as are reserved fields and bits that belong to no field. A configuration keeps
only the bits that it can use, and faults on a command that sets any other. The datasheet that
[`systolica generate`](generating.md) writes has each field's limits.
"""

_WAITS = """
Each engine starts and finishes its own commands in order, and overlaps the others. `waits` is all
that orders commands across engines; "earlier" is program order, so no wait can deadlock. Dispatch
pauses while an engine has `max_unfinished` commands (3 with `queue_depth = 1`, up to 31), so a
command that far back needs no wait. Within one engine, only a store or a vector command that reads
what an earlier one wrote needs one.
"""

_RESCALE = """
With `rescale`, a sum `s` (after any bias) becomes this byte, which is TOSA's 32-bit RESCALE. The
arithmetic is exact, and `>>` rounds down.

```text
p = s * multiplier
r = 2**shift // 2
if double_round and shift > 31:
    r += 2**30 if p >= 0 else -2**30
byte = min(max(((p + r) >> shift) + zero_point, clamp[0]), clamp[1])
```
"""

_DRIVING = """
To run commands: check `MAGIC`, `ISA_VERSION`, `CONFIG_ID` and the bits of `FEATURES` that they
use; set `RING_BASE`; write command *n*
into slot *n* mod `ring_commands`; and write the number written so far to `DOORBELL`. A slot is free
again once its command has finished. Then wait for `irq`, or poll.
"""


def reference_pages() -> dict[str, str]:
    """Each page's text, by file name."""
    pages = {"configuration.md": _configuration(), "isa.md": _isa(), "registers.md": _registers()}
    return {
        name: "\n\n".join(part.strip() for part in [_BANNER, *parts]) + "\n"
        for name, parts in pages.items()
    }


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _doc(thing: object) -> str:
    return inspect.getdoc(thing) or ""


def _configuration() -> list[str]:
    def values(key: str) -> list[str]:
        default, *others = (getattr(config, key) for config in PRESETS.values())
        shown = [default, *("" if value == default else value for value in others)]
        unset = "automatic" if key in FEATURE_KEYS else "`cols`"
        return [unset if value is None else json.dumps(value).strip('"') for value in shown]

    rows = (
        [f"`{name}`", *values(name), key.allowed.removeprefix("an integer from "), key.doc]
        for name, key in KEYS.items()
    )
    header = ["Key", *(f"`{name}`" for name in PRESETS), "Allowed", "Meaning"]
    sources = (
        [f"`{key}`", " + ".join(f"`{name}`" for name in names)]
        for key, names in scale_sim.SOURCES.items()
    )
    cfg = [_SCALE_SIM, _table(["Key", "From"], sources), _SCALE_SIM_RULES]
    return ["# Configuration", _CONFIGURATION, _table(header, rows), *cfg]


def _fields(kind: type[isa.Command], inherited: type[isa.Command] | None) -> str:
    rows = []
    for name, bits in sorted(fields(kind).items(), key=lambda item: item[1].offset):
        if inherited and name in fields(inherited):
            continue
        width = f"{bits.count} × {bits.width}" if bits.count else bits.width
        encoding = {-1: "minus 1", 0: "signed" if bits.signed else "", 1: "plus 1"}[bits.bias]
        if bits.optional:
            encoding += "; 0 for none"
        rows.append([f"`{name}`", bits.offset, width, encoding, bits.doc])
    return _table(["Field", "First bit", "Bits", "Encoded", "Meaning"], rows)


def _numbers(*kinds: Any) -> str:
    def line(kind: Any) -> str:
        listed = ", ".join(f"{member.name.lower()} {member.value}" for member in kind)
        return f"- **{kind.__name__}:** {listed}. {' '.join(_doc(kind).split())}"

    return "\n".join(map(line, kinds))


def _command(kind: type[isa.Command]) -> list[str]:
    formulas = [_RESCALE] if kind is isa.Store else []
    return [f"## {kind.__name__}", _doc(kind), *formulas, _fields(kind, kind.__bases__[0])]


def _isa() -> list[str]:
    tables = ", ".join(f"{bits} of `{space.name.lower()}`" for space, bits in isa.TABLES.items())
    return [
        "# Instruction set",
        _ISA,
        _numbers(isa.Opcode, isa.Engine, isa.Space),
        "A table's rows are like the "
        f"accumulator's, with four bytes a column, of which the low bits count: {tables}.",
        "## Every command",
        _fields(isa.Command, None),
        _WAITS,
        "## Boxes",
        _doc(isa.Transfer),
        _fields(isa.Transfer, isa.Command),
        *(
            part
            for kind in (isa.Load, isa.Store, isa.Matmul, isa.Vector)
            for part in _command(kind)
        ),
        _numbers(isa.Operation, isa.Reduction, isa.Element, isa.Lookup),
        "## Barrier",
        _doc(isa.Barrier),
        *_command(isa.Signal),
        *_command(isa.Await),
    ]


def _registers() -> list[str]:
    parts = ["# Registers", _doc(registers).partition("\n\n")[2], _DRIVING]
    kinds: Any = (
        registers.Register,
        registers.Feature,
        registers.Control,
        registers.Status,
        registers.Interrupt,
        registers.Fault,
        registers.Activity,
        registers.Counter,
    )
    for kind in kinds:
        rows = ([f"0x{each.value:02X}", f"`{each.name}`", each.doc] for each in kind)
        parts += [f"## {kind.__name__}", _doc(kind), _table(["Value", "Name", "Meaning"], rows)]
    return parts


if __name__ == "__main__":
    for page, text in reference_pages().items():
        Path(sys.argv[1], page).write_text(text, encoding="utf-8")
