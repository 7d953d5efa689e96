"""How to add an extra to this very installation, whether it came from a folder, a wheel or git."""

import shlex
import sys
from importlib.metadata import PackageNotFoundError, requires
from importlib.util import find_spec

from systolica_hw.spec.errors import MissingExtraError

__all__ = ["explain_missing"]


def explain_missing(error: MissingExtraError) -> str:
    """The error's message, and a command that needs neither the source nor an active environment.

    It names the extra's own packages, as no index has a `systolica[extra]` to fetch.
    """
    _, extra = error.args
    try:
        requirements = [line.partition(";") for line in requires("systolica") or ()]
    except PackageNotFoundError:
        return str(error)
    packages = [name.strip() for name, _, marker in requirements if extra in shlex.split(marker)]
    if find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return f"{error}\nOr, from any folder: {shlex.join([*installer, *packages])}"
