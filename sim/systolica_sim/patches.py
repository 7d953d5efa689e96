"""Noticing that a program has patched the RTL, which then differs from its source on disk."""

import sys
from collections.abc import Iterator

__all__ = ["rtl_is_patched"]

_RTL = "systolica_hw.rtl"
_OURS = {"systolica_hw", "amaranth", *sys.stdlib_module_names} - {"unittest"}


def rtl_is_patched() -> bool:
    """Whether a module or a class of the RTL holds a function or a class from somewhere else."""
    return any(_package(value) not in _OURS for value in _members() if callable(value))


def _members() -> Iterator[object]:
    for name, module in list(sys.modules.items()):
        if name.startswith(_RTL):
            for value in vars(module).values():
                yield value
                if isinstance(value, type) and value.__module__ == name:
                    yield from vars(value).values()


def _package(value: object) -> str:
    # A wrapper copies the `__module__` of what it wraps, but keeps its own globals.
    module = getattr(value, "__globals__", {}).get("__name__") or getattr(value, "__module__", None)
    return str(module or "builtins").partition(".")[0]
