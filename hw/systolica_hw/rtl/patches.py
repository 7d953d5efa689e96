"""Noticing that a program has patched the RTL, which then differs from its source on disk."""

import sys
from collections.abc import Iterator
from types import ModuleType

__all__ = ["Snapshot"]


class Snapshot:
    """What each name in the RTL's modules and classes stands for."""

    def __init__(self) -> None:
        self._modules = [x for name, x in sys.modules.items() if name.startswith(f"{__package__}.")]
        self._members = dict(self._current())

    def is_outdated(self) -> bool:
        """Whether any name has been added since, or stands for something else."""
        return any(self._members.get(name, self) is not value for name, value in self._current())

    def _current(self) -> Iterator[tuple[tuple[object, str], object]]:
        for module in self._modules:
            values = vars(module).values()
            classes = [x for x in values if isinstance(x, type) and x.__module__ == module.__name__]
            for owner in module, *classes:
                for name, value in list(vars(owner).items()):
                    # Python itself adds submodules, and notes such as `__warningregistry__`.
                    is_note = name.startswith("__") and not callable(value)
                    if not is_note and not isinstance(value, ModuleType):
                        yield (owner, name), value
