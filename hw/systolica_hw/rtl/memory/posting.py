"""Skid buffers before a memory that several engines write."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import connect, flipped

from ...spec.config import Config
from ..parts.streams import Queue, chain

__all__ = ["PostedWrites"]


class PostedWrites:
    """An engine's writes on chip, which wait in skid buffers if `config.posts_writes`.

    The banks then choose between registers, and no engine waits within a cycle for another that
    lies far off. A command must not finish before its writes are visible, so the engine pauses
    after each until the buffers are empty. Without `posts_writes`, all of this is wires.
    """

    def __init__(self, m: Module, config: Config) -> None:
        self._m, self._waiting = m, list[Any]()
        self._draining = Signal(name="draining") if config.posts_writes else None

    def port(self, port: Any, name: str, *, late: bool = False) -> Any:
        """The stream to drive in place of one of the engine's write ports.

        A payload that is formed `late` in its cycle has a register before its way to the memory.
        """
        if self._draining is None:
            return port
        queues = [Queue(port.payload.shape(), depth=depth) for depth in ([1, 2] if late else [2])]
        for number, queue in enumerate(queues):
            self._m.submodules[f"posted_{name}{number}"] = queue
            self._waiting.append(queue.o.valid)
        chain(self._m, *queues)
        connect(self._m, queues[-1].o, flipped(port))
        return queues[0].i

    def unless_draining(self, condition: Any) -> Any:
        """A condition, but never during the pause."""
        return condition if self._draining is None else condition & ~self._draining

    def drain(self, ending: Any) -> Any:
        """Pause once a command is `ending`, and tell when all its writes have been made."""
        if self._draining is None:
            return ending
        waiting = Cat(self._waiting).any()
        self._m.d.sync += self._draining.eq(ending | self._draining & waiting)
        return self._draining & ~waiting
