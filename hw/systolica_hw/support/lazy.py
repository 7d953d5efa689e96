"""Packages that import what they offer only when some of it is used."""

import sys
from collections.abc import Callable
from importlib import import_module

__all__ = ["forwarding"]


def forwarding(package: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, for the `__all__` of its module `exports`.

    One of the package's modules can then be imported without all the others.
    """

    def find(name: str) -> object:
        # Tools probe every module for such names as `__wrapped__`.
        if name == "__all__" or not name.startswith("_"):
            exports = import_module(".exports", package)
            known = vars(sys.modules[package])
            if name in ("__all__", *exports.__all__):
                known[name] = getattr(exports, name)
            # Importing them has also bound the package's modules, as an eager package's are.
            if name in known:
                return known[name]
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: list(import_module(".exports", package).__all__)
