"""The stream API without a device: to learn what commands a kernel would take."""

from collections.abc import Iterable

from systolica_hw.spec.config import Config
from systolica_hw.spec.isa import Command

from .calls import Calls
from .memory.memories import Memories

__all__ = ["Sketch"]


class Notebook(Calls):
    """A stream that only notes its commands, without waits."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, None)
        self._commands: list[Command] = []

    def take(self) -> list[Command]:
        """Return the commands so far, and forget them."""
        commands, self._commands = self._commands, []
        return commands

    def _append(self, commands: Iterable[Command]) -> None:
        self._commands += commands


class Sketch(Memories):
    """A device's empty on-chip memories, and a main memory without end. None holds data."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, range(1 << 256))
        self.stream = Notebook(config)
