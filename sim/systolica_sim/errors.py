"""What goes wrong with a simulator, as opposed to with the device that it simulates."""

from systolica_hw.spec.errors import Error, InputError, ToolError

__all__ = ["MissingToolError", "SimulationError", "ToolError", "tail"]

TAIL_LINES = 60


class MissingToolError(ToolError, InputError):
    """A simulator is not there, and could not be installed."""


class SimulationError(Error):
    """A simulation crashed, failed its bench, or saw a port break its protocol."""


def tail(log: str) -> str:
    """The end of a log, indented to stand below a message."""
    return "".join(f"\n  {line}" for line in log.rstrip().splitlines()[-TAIL_LINES:])
