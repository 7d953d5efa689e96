"""SCALE-Sim's `.cfg` files as configuration keys: the array, its dataflow and its memories."""

import configparser
import re
from collections.abc import Container, Mapping
from pathlib import Path

from .config import KEYS, Config
from .errors import ConfigError

__all__ = ["SECTION", "SOURCES", "is_scale_sim", "read_scale_sim"]

SECTION = "architecture_presets"

SOURCES = {
    "rows": ("ArrayHeight",),
    "cols": ("ArrayWidth",),
    "dataflow": ("Dataflow",),
    "scratchpad_kib": ("IfmapSramSzkB", "FilterSramSzkB"),
    "accumulator_kib": ("OfmapSramSzkB",),
}
"""Each key that carries over, and the keys of SCALE-Sim whose sum it is."""


def is_scale_sim(path: Path, text: str) -> bool:
    """Whether a file has SCALE-Sim's section. A configuration in TOML has no sections."""
    if not text.strip():
        # As TOML, an empty `.cfg` file would silently give the default array.
        return path.suffix.lower() == ".cfg"
    return any(re.match(rf"\s*\[ *{SECTION} *\]", line) for line in text.lower().splitlines())


def read_scale_sim(
    path: Path, text: str, overridden: Container[str]
) -> tuple[dict[str, object], str]:
    """The keys that a file gives, and a line on what it loses. Overridden keys are not read."""
    given, ignored = _parse(path, text)
    keys: dict[str, object] = {}
    problems, settings = [], []
    for key in (key for key in SOURCES if key not in overridden):
        try:
            keys[key] = _value(key, given)
        except _UnusableError as error:
            problems.append(error.args[0])
            settings.append(f"--set {key}={error.args[1]}")
    if problems:
        raise ConfigError(
            f"{path}: {'; '.join(problems)}. Edit the file, or add {' '.join(settings)}"
        )
    lost = ["separate ifmap and filter SRAMs (they share one scratchpad)", *ignored]
    return keys, f"{path}: not carried over: {', '.join(lost)}"


class _UnusableError(Exception):
    """Why a key cannot be taken from the file, and a value that would do in its place."""


def _value(key: str, given: Mapping[str, str]) -> object:
    names, allowed, default = SOURCES[key], KEYS[key].values, Config.model_fields[key].default
    for name in names:
        if not given.get(name):
            raise _UnusableError(f"[{SECTION}] gives no {name}", default)
        if key != "dataflow" and not re.fullmatch(r"\d{1,15}", given[name]):
            raise _UnusableError(f"{name} is {given[name][:40]!r}, not a whole number", default)
    if key == "dataflow":
        dataflow = given["Dataflow"].lower()
        if dataflow not in allowed:
            shown = "'is' (input-stationary)" if dataflow == "is" else repr(dataflow[:40])
            raise _UnusableError(f"Dataflow is {shown}, but only ws and os can be built", default)
        return dataflow
    size, least, most = sum(int(given[name]) for name in names), allowed[0], allowed[-1]
    if size not in allowed:
        problem = f"{' + '.join(names)} is {size}, but only {least} to {most} can be built"
        raise _UnusableError(problem, most if size else default)
    return size


def _parse(path: Path, text: str) -> tuple[dict[str, str], list[str]]:
    """The values that carry over by SCALE-Sim's names, and the other keys and sections."""
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    # Keys keep their letter case, so that messages show them as the file does.
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        # An indented line would otherwise continue the value above it.
        parser.read_file(map(str.strip, text.splitlines()), path.name)
    except configparser.Error as error:
        raise ConfigError(f"{path} is not a .cfg file: {' '.join(str(error).split())}") from None

    names = {name.lower(): name for sources in SOURCES.values() for name in sources}
    # SCALE-Sim's first version leaves the unit out of its keys for the SRAMs.
    names |= {spelling.removesuffix("kb"): name for spelling, name in names.items()}
    given: dict[str, str] = {}
    ignored = []
    for section in parser.sections():
        if section.strip().lower() != SECTION:
            ignored.append(f"[{section}]")
            continue
        for spelling, value in parser[section].items():
            if not (name := names.get(spelling.lower())):
                ignored.append(spelling)
            elif name in given:
                raise ConfigError(f"{path}: {name} is given twice")
            else:
                given[name] = value.strip("\"'")
    return given, ignored
