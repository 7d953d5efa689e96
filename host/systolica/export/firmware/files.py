"""Writing an exported model's header and source."""

import re
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from systolica_hw.spec import isa, registers
from systolica_hw.spec.encoding import fields
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support import progress
from systolica_hw.support.files import as_path, check_writable, make_folder, replacing

from ...compiler.executable import Executable
from ...runtime.control.timeout import Timeout
from ..sources import DESIGN_BANNER, starts_with
from .arena import Arena, Base
from .templates import c_templates

__all__ = ["check_export", "export_c"]

_TAKEN = "features", "limits", "stddef", "stdint", "stdio", "stdlib", "string", "systolica"
"""A header of such a name would hide the C library's, or the generated design's."""

_SLOW_MEMORY = MemoryModel(latency=1000, stall=0.5)
"""The default time-out allows for a memory this slow."""


def check_export(directory: str | PathLike[str], name: str) -> list[Path]:
    """The files that `export_c` would write, or its refusal of the name or the folder."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise InputError(
            f"{name!r} cannot name a model in C: use a letter, then up to 47 letters, digits or _"
        )
    if name.lower() in _TAKEN:
        raise InputError(f"{name!r} cannot name a model in C: another header is called that")
    paths = [as_path(directory) / f"{name}.{suffix}" for suffix in "hc"]
    for path in paths if paths[0].parent.exists() else ():
        check_writable(path)
        if starts_with(path, DESIGN_BANNER):
            raise InputError(f"{path} is a generated design's: choose another name or folder")
    return paths


def export_c(executable: Executable, directory: str | PathLike[str], *, name: str) -> list[Path]:
    """Write `NAME.h` and `NAME.c`, which run a compiled model from firmware. Return their paths.

    The folder is made if it is missing, and neither file is replaced until both are complete.
    """
    if not isinstance(executable, Executable):
        raise InputError(f"only an Executable exports, not {type(executable).__name__}: compile it")
    executable.check_fixed("exported")
    paths = check_export(directory, name)
    environment = c_templates(__package__)
    make_folder(paths[0].parent)
    with progress.task("Writing the C"), ExitStack() as staged:
        context = _context(executable._kept(), name)
        for path in paths:
            file = staged.enter_context(replacing(path))
            template = environment.get_template(f"model{path.suffix}.j2")
            template.stream(context).dump(file, "ascii")
            file.flush()
    return paths


def _context(executable: Executable, name: str) -> dict[str, Any]:
    config, arena = executable.config, Arena(executable)
    timeout = Timeout(config, _SLOW_MEMORY)
    commands = (each for core in range(config.cores) for each in executable.commands(core))
    longest = max(map(timeout.cycles, commands), default=0)
    engines = {int(code): kind.engine for code, kind in isa.COMMANDS.items()}
    return {
        "name": name,
        "NAME": name.upper(),
        "executable": executable,
        "config": config,
        "arena": arena,
        "programs": list(arena.programs()),
        "inputs": [(port, arena.rows(port)) for port in executable.inputs],
        "outputs": [(port, arena.rows(port)) for port in executable.outputs],
        "polls": min(timeout.overhead + len(config.engines) * longest, 2**32 - 1),
        "engine_of": [int(engines.get(code, 0)) for code in range(1 << isa.OPCODE_BITS)],
        "notify_bit": fields(isa.Command)["notify"].offset,
        "address_byte": fields(isa.Transfer)["address"].offset // 8,
        "isa": isa,
        "registers": registers,
        "Base": Base,
    }
