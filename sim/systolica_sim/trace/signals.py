"""The signals that a default trace holds, read from the design itself."""

import re
from pathlib import Path

from systolica_hw.spec.errors import InputError
from systolica_hw.spec.probes import PREFIX

__all__ = ["ports_and_probes"]

_DECLARATION = re.compile(
    r"\b(input|output|wire)(?: +(?:wire|reg|signed))* *(\[[^\]]+\])? *(\w+(?:, *\w+(?=[,;\n]))*)"
)


def ports_and_probes(verilog: Path, top: str) -> dict[str, str]:
    """The ports and probes of the module `top`, each with its range, as `[7:0]`, or else `""`."""
    pattern = rf"(?ms)^module {re.escape(top)}\b.*?^endmodule"
    module = re.search(pattern, verilog.read_text("utf-8"))
    if module is None:
        raise InputError(f"{verilog} has no module called {top}")
    return {
        name: bits
        for kind, bits, names in _DECLARATION.findall(module[0])
        for name in re.findall(r"\w+", names)
        if kind != "wire" or name.startswith(PREFIX)
    }
